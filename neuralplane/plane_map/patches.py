"""Flat patches of points: found by sequential RANSAC in each group, then merged between groups."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from neuralplane.base.config import MapConfig
from neuralplane.base.geometry import fit_plane, plane_axes, unit
from neuralplane.plane_map.points import VOXEL_M

TRIALS = 64
PROBES = 2000
MIN_POINTS = 20
MERGE_REACH_M = 0.5
NORMAL_TRUST_M = 0.25  # in patches narrower than this, the points' normals say more than their positions


class Patch(NamedTuple):
    normal: np.ndarray
    offset: float
    points: np.ndarray  # (n, 3)
    prior: np.ndarray  # (3,) the mean of the points' own normals


def _patch(points: np.ndarray, prior: np.ndarray) -> Patch:
    return Patch(*fit_plane(points, prior, trust_m=NORMAL_TRUST_M), points, prior)


def _connected(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The piece that each point of a plane belongs to, across gaps of about 10 cm."""
    flat = points @ plane_axes(normal).T
    x, y = ((flat - flat.min(axis=0)) / (2 * VOXEL_M)).astype(int).T
    image = np.zeros((y.max() + 1, x.max() + 1), np.uint8)
    image[y, x] = 1
    return cv2.connectedComponents(image)[1][y, x]


def ransac(points: np.ndarray, normals: np.ndarray, config: MapConfig, rng: np.random.Generator) -> list[Patch]:
    min_cos, patches, failures = np.cos(np.radians(config.max_angle_deg)), [], 0
    while len(points) >= MIN_POINTS and failures < 3:
        seeds = rng.integers(len(points), size=TRIALS)
        probes = rng.permutation(len(points))[:PROBES]
        gaps = np.abs(points[probes] @ normals[seeds].T - (points[seeds] * normals[seeds]).sum(axis=1))
        votes = (1 - (gaps / config.max_distance_m) ** 2).clip(0) * (normals[probes] @ normals[seeds].T > min_cos)
        seed = seeds[votes.sum(axis=0).argmax()]
        normal, offset = normals[seed], -normals[seed] @ points[seed]
        for _ in range(4):
            inside = (np.abs(points @ normal + offset) < config.max_distance_m) & (normals @ normal > min_cos)
            if inside.sum() < MIN_POINTS:
                break
            normal, offset, _, _ = _patch(points[inside], unit(normals[inside].mean(axis=0)))
        if inside.sum() < MIN_POINTS:
            failures += 1
            continue
        inliers = np.flatnonzero(inside)
        piece = _connected(points[inliers], normal)
        sizes = np.bincount(piece)
        if sizes.max() >= MIN_POINTS:
            # The other pieces stay in play: this plane may only graze the surfaces that they belong to.
            inliers = inliers[piece == sizes.argmax()]
            patches.append(_patch(points[inliers], unit(normals[inliers].mean(axis=0))))
        points, normals = np.delete(points, inliers, axis=0), np.delete(normals, inliers, axis=0)
    return patches


def merge(patches: list[Patch], config: MapConfig) -> list[Patch]:
    """Join each patch to a larger one near it on whose plane it lies."""
    kept: list[Patch] = []
    for patch in sorted(patches, key=lambda patch: -len(patch.points)):
        sample = patch.points[:: max(1, len(patch.points) // 200)]
        planes = np.array([[*other.normal, other.offset] for other in kept]).reshape(-1, 4)
        gaps = np.quantile(np.abs(sample @ planes[:, :3].T + planes[:, 3]), 0.6, axis=0) if kept else np.zeros(0)
        close = np.flatnonzero(
            (gaps < 0.7 * config.max_distance_m) & (planes[:, :3] @ patch.normal > np.cos(np.radians(15)))
        )
        for index in close[np.argsort(gaps[close])]:
            other = kept[index]
            if KDTree(sample).query(other.points[::4], distance_upper_bound=MERGE_REACH_M)[0].min() < MERGE_REACH_M:
                prior = unit(len(other.points) * other.prior + len(patch.points) * patch.prior)
                kept[index] = _patch(np.concatenate([other.points, patch.points]), prior)
                break
        else:
            kept.append(patch)
    return kept
