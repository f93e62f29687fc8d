"""Bundle adjustment, held near the given cameras.

Each view may turn and shift, and its image may shear and stretch along its height, which is what a rolling shutter
does while the camera turns. All views share a focal factor and a radial distortion.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse import bsr_matrix, coo_matrix
from scipy.spatial.transform import Rotation

from neuralplane.base.records import Cameras, Keypoints
from neuralplane.cameras.triangulation import points_in_cameras, residuals, sum_by

OWN, SHARED = 8, 2
# From the unknowns to what a further cost adds to each view's block (V, 10, 10) and gradient (V, 10, 1).
Term = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Deviations(NamedTuple):
    """How far the given cameras may be off, against one pixel of reprojection error."""

    turn: float  # radians
    shift: float
    shutter: float  # share of the image's height
    focal: float  # share of the focal length
    distortion: float
    stride: float  # of a point in one step; short ones of thousands of points hold the whole room in its shape


def _blocks(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> bsr_matrix:
    order = np.lexsort((columns, rows))
    starts = np.searchsorted(rows[order], np.arange(shape[0] + 1))
    size = shape[0] * values.shape[1], shape[1] * values.shape[2]
    return bsr_matrix((values[order], columns[order], starts), shape=size)


def _jacobians(keypoints: Keypoints) -> tuple[np.ndarray, np.ndarray]:
    """Of the pixels: by the camera's unknowns, in the order of `Deviations`, and by the point."""
    cameras, view = keypoints.cameras, keypoints.view
    points = points_in_cameras(keypoints)
    depth = points[:, 2:].clip(1e-3)
    focal, flat = cameras.intrinsics[view][:, [0, 1], [0, 1]], (points[:, :2] / depth).clip(-3, 3)
    by_camera_point = np.concatenate([np.broadcast_to(np.eye(2), (len(view), 2, 2)), -flat[..., None]], axis=2)
    by_camera_point *= (focal / depth)[..., None]
    by_point = by_camera_point @ cameras.rotations[view].transpose(0, 2, 1)
    by_turn, by_focal = np.cross(by_camera_point, points[:, None]), (focal * flat)[..., None]
    by_shutter, by_distortion = by_focal[:, 1:] * np.eye(2), by_focal * (flat**2).sum(axis=1)[:, None, None]
    return np.concatenate([by_turn, -by_point, by_shutter, by_focal, by_distortion], axis=2), by_point


def moved(given: Cameras, unknowns: np.ndarray) -> Cameras:
    own, (focal, distortion) = unknowns[:-SHARED].reshape(-1, OWN), unknowns[-SHARED:]
    poses, intrinsics = given.world_from_camera.copy(), given.intrinsics.copy()
    poses[:, :3, :3] = given.rotations @ Rotation.from_rotvec(own[:, :3]).as_matrix()
    poses[:, :3, 3] += own[:, 3:6]
    intrinsics[:, :2, :2] *= np.exp(focal)
    intrinsics[:, :2, 1] += own[:, 6:] * intrinsics[:, 1:2, 1]
    return replace(given, intrinsics=intrinsics, world_from_camera=poses, distortion=np.array(distortion))


def no_change(given: Cameras) -> np.ndarray:
    return np.zeros(OWN * len(given) + SHARED)


def tightened(deviations: Deviations, unknowns: np.ndarray) -> Deviations:
    """No looser than the corrections have proved to be, so poorly matched views stay near a good tracker's poses."""
    own = unknowns[:-SHARED].reshape(-1, OWN)
    turn, shift = (float(np.median(np.abs(x))) + 1e-4 for x in (own[:, :3], own[:, 3:6]))
    return deviations._replace(turn=min(turn, deviations.turn), shift=min(shift, deviations.shift))


def adjust(
    keypoints: Keypoints,
    given: Cameras,
    unknowns: np.ndarray,
    deviations: Deviations,
    steps: int,
    more: Term | None = None,
) -> tuple[Keypoints, np.ndarray]:
    """Damped Gauss-Newton steps under a Cauchy loss. `unknowns` say how the keypoints' cameras differ from `given`."""
    views, points, view, point = len(given), len(keypoints.points_world), keypoints.view, keypoints.point
    prior = 1 / np.r_[np.tile(np.repeat(deviations[:3], (3, 3, 2)), views), deviations[3:5]] ** 2
    # Each camera is given its own copy of the shared unknowns, and `tie` joins the copies.
    tied = np.c_[np.arange(OWN * views).reshape(-1, OWN), np.tile(OWN * views + np.arange(SHARED), (views, 1))].ravel()
    tie = coo_matrix((np.ones(len(tied)), (np.arange(len(tied)), tied))).tocsr()
    for _ in range(steps):
        error = residuals(keypoints)
        squared = (error**2).sum(axis=1)
        root = ((1 + squared / max(1.0, np.median(squared))) ** -0.5 * (squared < 1e5))[:, None, None]
        by_camera, by_point = (root * jacobian for jacobian in _jacobians(keypoints))
        error = root * error[..., None]
        camera_t, point_t = by_camera.transpose(0, 2, 1), by_point.transpose(0, 2, 1)
        inverse = np.linalg.inv(sum_by(point, point_t @ by_point, points) + np.eye(3) / deviations.stride**2)
        coupling = camera_t @ by_point
        reduced = _blocks(coupling @ inverse[point], view, point, (views, points))
        coupled = _blocks(coupling.transpose(0, 2, 1), point, view, (points, views))
        more_blocks, more_gradient = more(unknowns) if more else (0, 0)
        blocks = sum_by(view, camera_t @ by_camera, views) + more_blocks
        own = _blocks(blocks, np.arange(views), np.arange(views), (views, views))
        point_gradient = sum_by(point, point_t @ error, points).ravel()
        camera_gradient = (sum_by(view, camera_t @ error, views) + more_gradient).ravel()
        gradient = tie.T @ (camera_gradient - reduced @ point_gradient)
        hessian = (tie.T @ (own - reduced @ coupled) @ tie).toarray()
        hessian[np.diag_indices_from(hessian)] += prior
        step = -solve(hessian, gradient + prior * unknowns, assume_a="pos", overwrite_a=True)
        shift = inverse @ (point_gradient + coupled @ (tie @ step)).reshape(-1, 3, 1)
        unknowns = unknowns + step
        keypoints = replace(
            keypoints, cameras=moved(given, unknowns), points_world=keypoints.points_world - shift[..., 0]
        )
    return replace(keypoints, error=np.linalg.norm(residuals(keypoints), axis=1)), unknowns


def realign(keypoints: Keypoints, given: Cameras) -> Keypoints:
    """Move and scale everything so that each point lies where its given cameras would put it, on average.

    A tracker's errors of turn and of position largely cancel at the surfaces that it tracked, so those tie the
    refined cameras to the user's frame better than the camera centres do.
    """
    view, local = keypoints.view, points_in_cameras(keypoints)
    weight = 1 / np.bincount(view)[view] / (1 + (local[:, 2] / np.median(local[:, 2])) ** 2)

    def centred(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = np.average(values, axis=0, weights=weight)
        return values - mean, mean

    points, points_mean = centred(keypoints.points_world[keypoints.point])
    reach, reach_mean = centred(np.einsum("mij,mj->mi", given.rotations[view], local))
    centres, centres_mean = centred(given.centres[view])
    scale, turn = 1.0, np.eye(3)
    for _ in range(3):
        turn = Rotation.align_vectors(centres + scale * reach, points, weight)[0].as_matrix()
        implied = points @ turn.T - reach
        scale = weight @ (centres**2).sum(axis=1) / (weight @ (implied * centres).sum(axis=1))
    shift = centres_mean + scale * (reach_mean - turn @ points_mean)
    poses = keypoints.cameras.world_from_camera.copy()
    poses[:, :3, :3] = turn @ poses[:, :3, :3]
    poses[:, :3, 3] = scale * poses[:, :3, 3] @ turn.T + shift
    cameras = replace(keypoints.cameras, world_from_camera=poses)
    return replace(keypoints, cameras=cameras, points_world=scale * keypoints.points_world @ turn.T + shift)
