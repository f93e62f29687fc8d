"""Matches joined into tracks, and tracks turned into points at fixed cameras."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from neuralplane.base.geometry import distort
from neuralplane.base.records import Cameras, Keypoints
from neuralplane.cameras.epipolar import bearings, ray_gap
from neuralplane.cameras.matching import Pair
from neuralplane.cameras.sift import Features


def sum_by(index: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Sums of the rows of `values` that share an index."""
    gather = coo_matrix((np.ones(len(index)), (index, np.arange(len(index)))), (count, len(index)))
    return (gather @ values.reshape(len(index), int(np.prod(values.shape[1:])))).reshape(count, *values.shape[1:])


def points_in_cameras(keypoints: Keypoints) -> np.ndarray:
    cameras, view = keypoints.cameras, keypoints.view
    return np.einsum(
        "mij,mi->mj", cameras.rotations[view], keypoints.points_world[keypoints.point] - cameras.centres[view]
    )


def residuals(keypoints: Keypoints) -> np.ndarray:
    """Projected minus observed pixels (M, 2); very large for a point behind its camera."""
    points, intrinsics = points_in_cameras(keypoints), keypoints.cameras.intrinsics[keypoints.view]
    flat = distort(points[:, :2] / points[:, 2:].clip(1e-3), float(keypoints.cameras.distortion))
    pixels = np.einsum("mij,mj->mi", intrinsics[:, :2, :2], flat) + intrinsics[:, :2, 2]
    return np.where(points[:, 2:] > 1e-3, pixels - keypoints.pixel, 1e3)


def select(keypoints: Keypoints, kept: np.ndarray) -> Keypoints:
    """The chosen observations, less those of points that are then seen only once."""
    kept = kept & (np.bincount(keypoints.point, kept)[keypoints.point] >= 2)
    used, point = np.unique(keypoints.point[kept], return_inverse=True)
    view, pixel, error = keypoints.view[kept], keypoints.pixel[kept], keypoints.error[kept]
    return Keypoints(keypoints.cameras, keypoints.points_world[used], point, view, pixel, error)


def parallax(keypoints: Keypoints) -> np.ndarray:
    """For each point, about the angle in radians between its outermost rays."""
    rays = keypoints.points_world[keypoints.point] - keypoints.cameras.centres[keypoints.view]
    rays /= np.linalg.norm(rays, axis=1, keepdims=True).clip(1e-9)
    mean = sum_by(keypoints.point, rays, len(keypoints.points_world)) / np.bincount(keypoints.point)[:, None]
    return 2 * np.sqrt((1 - (mean**2).sum(axis=1)).clip(0))


def _intersect(keypoints: Keypoints) -> Keypoints:
    """The point nearest to each track's rays, reweighted so that a stray ray has little say."""
    rays = bearings(keypoints.cameras, keypoints.view, keypoints.pixel)
    across = np.eye(3) - rays[:, :, None] * rays[:, None, :]
    moment = across @ keypoints.cameras.centres[keypoints.view, :, None]
    weight, count = np.ones((len(rays), 1, 1)), len(keypoints.points_world)
    for _ in range(3):
        normal = sum_by(keypoints.point, weight * across, count) + 1e-12 * np.eye(3)
        points = np.linalg.solve(normal, sum_by(keypoints.point, weight * moment, count))[..., 0]
        keypoints = replace(keypoints, points_world=points)
        error = np.linalg.norm(residuals(keypoints), axis=1)
        weight = (1 / (4 + error.clip(max=50) ** 2))[:, None, None]
    return replace(keypoints, error=error)


def triangulate(features: list[Features], pairs: list[Pair], cameras: Cameras, max_error_px: float) -> Keypoints:
    counts = [len(found.pixels) for found in features]
    starts, view = np.cumsum([0, *counts]), np.repeat(np.arange(len(features)), counts)
    pixel = np.concatenate([found.pixels for found in features])
    rays, max_gap = bearings(cameras, view, pixel), max_error_px / cameras.intrinsics[:, 0, 0].mean()
    edges = [np.zeros((0, 2), int)]
    for first, second, matches in pairs:
        ends = matches + starts[[first, second]]
        gap = ray_gap(rays[ends[:, 0]], rays[ends[:, 1]], cameras.centres[second] - cameras.centres[first])
        edges.append(ends[gap < max_gap])
    a, b = np.concatenate(edges).T
    count, track = connected_components(coo_matrix((np.ones(len(a)), (a, b)), (len(view),) * 2), directed=False)
    _, slot, sharing = np.unique(track.astype(int) * len(features) + view, return_inverse=True, return_counts=True)
    keypoints = Keypoints(cameras, np.zeros((count, 3)), track, view, pixel, np.zeros(len(view)))
    keypoints = _intersect(select(keypoints, sharing[slot] == 1))
    keypoints = _intersect(select(keypoints, keypoints.error < max_error_px))
    return select(keypoints, (keypoints.error < max_error_px) & (parallax(keypoints) > 0.025)[keypoints.point])
