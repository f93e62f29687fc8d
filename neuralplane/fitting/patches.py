"""Flat patches of points: found by sequential RANSAC in each group, then merged between groups."""

from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.config import MapConfig
from neuralplane.base.geometry import fit_plane, plane_axes, unit
from neuralplane.base.jit import kernel
from neuralplane.base.parallel import core_count, parallel_map
from neuralplane.fitting.points import VOXEL_M, SurfacePoints

TRIALS = 64
PROBES = 2000
MIN_POINTS = 20
POINTS_PER_THREAD = 100_000  # with fewer, threads mostly wait for the interpreter lock
MERGE_REACH_M = 0.5
NORMAL_TRUST_M = 0.25  # in patches narrower than this, the points' normals say more than their positions


class Patch(NamedTuple):
    normal: np.ndarray
    offset: float
    points: np.ndarray  # (n, 3)
    prior: np.ndarray  # (3,) the mean of the points' own normals


@kernel
def _votes(probes: np.ndarray, seeds: np.ndarray, distance_m: float, min_cos: float) -> np.ndarray:
    """How well the plane of each seed fits the probes. Both are (6, n): points, then their normals."""
    x, y, z, u, v, w = probes[0], probes[1], probes[2], probes[3], probes[4], probes[5]
    votes = np.zeros(seeds.shape[1])
    for k in range(len(votes)):
        a, b, c, total = seeds[3, k], seeds[4, k], seeds[5, k], 0.0
        height = a * seeds[0, k] + b * seeds[1, k] + c * seeds[2, k]
        for i in range(len(x)):
            gap = (a * x[i] + b * y[i] + c * z[i] - height) / distance_m
            total += max(1 - gap * gap, 0.0) * (a * u[i] + b * v[i] + c * w[i] > min_cos)
        votes[k] = total
    return votes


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
    left = np.ascontiguousarray(np.hstack([points, normals]).T, float)

    def patch_of(members: np.ndarray) -> Patch:
        own = left.take(members, axis=1)
        return _patch(own[:3].T, unit(own[3:].sum(axis=1)))

    while (count := left.shape[1]) >= MIN_POINTS and failures < 3:
        seeds = left.take(rng.integers(count, size=TRIALS), axis=1)
        probes = left if count <= PROBES else left.take(rng.integers(count, size=PROBES), axis=1)
        seed = seeds[:, _votes(probes, seeds, config.max_distance_m, min_cos).argmax()]
        normal, offset, inliers = seed[3:], -seed[3:] @ seed[:3], np.zeros(0, int)
        for _ in range(4):
            before = inliers
            near = np.abs(normal @ left[:3] + offset) < config.max_distance_m
            inliers = np.flatnonzero(near & (normal @ left[3:] > min_cos))
            if len(inliers) < MIN_POINTS or np.array_equal(inliers, before):
                break
            normal, offset, members, prior = patch_of(inliers)
        if len(inliers) < MIN_POINTS:
            failures += 1
            continue
        piece = _connected(members, normal)
        sizes = np.bincount(piece)
        if sizes.max() == len(inliers):
            patches.append(Patch(normal, offset, members, prior))
        elif sizes.max() >= MIN_POINTS:
            # The other pieces stay in play: this plane may only graze the surfaces that they belong to.
            inliers = inliers[piece == sizes.argmax()]
            patches.append(patch_of(inliers))
        left = left.compress(np.bincount(inliers, minlength=count) == 0, axis=1)
    return patches


def find_patches(cloud: SurfacePoints, config: MapConfig, seed: int) -> list[Patch]:
    def in_group(number: int) -> list[Patch]:
        own = cloud.group == number
        return ransac(cloud.points[own], cloud.normals[own], config, np.random.default_rng([seed, number]))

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
                kept[index] = _patch(np.concatenate([other.points, patch.points]), prior)
                planes[index] = *kept[index].normal, kept[index].offset
                break
        else:
            planes[len(kept)] = *patch.normal, patch.offset
            kept.append(patch)
    return kept
