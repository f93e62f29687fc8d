"""Flat patches of points: found by sequential RANSAC in each group, then merged between groups."""

from functools import partial

import cv2
import numpy as np

from neuralplane.base.config import MapConfig
from neuralplane.base.geometry import plane_axes, unit
from neuralplane.base.jit import kernel
from neuralplane.base.parallel import core_count, parallel_map
from neuralplane.base.ransac import Patch, PatchRule, extract_patches, fit_patch
from neuralplane.fitting.points import VOXEL_M, SurfacePoints

MIN_POINTS = 20
POINTS_PER_THREAD = 100_000  # with fewer, threads mostly wait for the interpreter lock
MERGE_REACH_M = 0.5
NORMAL_TRUST_M = 0.25  # in patches narrower than this, the points' normals say more than their positions


def _largest_piece(spacing: np.ndarray, patch: Patch, indices: np.ndarray) -> np.ndarray:
    """Which points belong to the largest piece of a plane, across gaps of about 10 cm or between far pixels."""
    flat = patch.points @ plane_axes(patch.normal).T
    x, y = ((flat - flat.min(axis=0)) / max(2 * VOXEL_M, 1.2 * np.quantile(spacing[indices], 0.75))).astype(int).T
    image = np.zeros((y.max() + 1, x.max() + 1), np.uint8)
    image[y, x] = 1
    piece = cv2.connectedComponents(image)[1][y, x]
    return piece == np.bincount(piece).argmax()


def ransac(
    points: np.ndarray, normals: np.ndarray, spacing: np.ndarray, config: MapConfig, rng: np.random.Generator
) -> list[Patch]:
    largest = partial(_largest_piece, spacing)
    rule = PatchRule(config.max_distance_m, config.max_angle_deg, MIN_POINTS, largest, NORMAL_TRUST_M)
    return [patch for patch, _ in extract_patches(points, normals, rule, rng)]


def find_patches(cloud: SurfacePoints, config: MapConfig, seed: int) -> list[Patch]:
    def in_group(number: int) -> list[Patch]:
        own = cloud.group == number
        rng = np.random.default_rng([seed, number])
        return ransac(cloud.points[own], cloud.normals[own], cloud.spacing[own], config, rng)

    workers = min(core_count(), 1 + len(cloud.points) // POINTS_PER_THREAD)
    return [patch for found in parallel_map(in_group, np.unique(cloud.group), workers=workers) for patch in found]


@kernel
def _any_within(points: np.ndarray, sample: np.ndarray, reach_m: float) -> bool:
    for i in range(len(points)):
        x, y, z, near = points[i, 0], points[i, 1], points[i, 2], False
        for j in range(len(sample)):
            near |= (x - sample[j, 0]) ** 2 + (y - sample[j, 1]) ** 2 + (z - sample[j, 2]) ** 2 < reach_m**2
        if near:
            return True
    return False


def merge(patches: list[Patch], config: MapConfig) -> list[Patch]:
    """Join each patch to a larger one near it on whose plane it lies."""
    kept: list[Patch] = []
    planes = np.zeros((len(patches), 4))
    for patch in sorted(patches, key=lambda patch: -len(patch.points)):
        sample = patch.points[:: max(1, len(patch.points) // 200)]
        parallel = np.flatnonzero(planes[: len(kept), :3] @ patch.normal > np.cos(np.radians(15)))
        gaps = np.sort(np.abs(planes[parallel, :3] @ sample.T + planes[parallel, 3:]))[:, int(0.6 * len(sample))]
        for index in parallel[np.argsort(gaps)[: np.count_nonzero(gaps < 0.7 * config.max_distance_m)]]:
            other = kept[index]
            if _any_within(other.points[::4].copy(), sample.copy(), MERGE_REACH_M):
                prior = unit(len(other.points) * other.prior + len(patch.points) * patch.prior)
                kept[index] = fit_patch(np.concatenate([other.points, patch.points]), prior, NORMAL_TRUST_M)
                planes[index] = *kept[index].normal, kept[index].offset
                break
        else:
            planes[len(kept)] = *patch.normal, patch.offset
            kept.append(patch)
    return kept
