"""Sequential RANSAC: the connected flat patches of points with normals, in any one unit of length."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from neuralplane.base.geometry import fit_plane, unit
from neuralplane.base.jit import kernel

TRIALS = 64
PROBES = 2000
REFITS = 4
MAX_FAILURES = 3


class Patch(NamedTuple):
    normal: np.ndarray
    offset: float
    points: np.ndarray  # (n, 3)
    prior: np.ndarray  # (3,) the mean of the points' own normals


class PatchRule(NamedTuple):
    """What counts as one patch."""

    tolerance: float | np.ndarray  # how far a point may lie from its plane: one for all points, or (N,)
    max_angle_deg: float  # between the normals of a point and of its plane
    min_points: int
    largest_piece: Callable[[Patch, np.ndarray], np.ndarray]  # of a plane's inliers and their indices, as a mask
    normal_trust: float = 0.0  # in patches narrower than this, the points' normals say more than their positions


def fit_patch(points: np.ndarray, prior: np.ndarray, normal_trust: float) -> Patch:
    return Patch(*fit_plane(points, prior, trust_m=normal_trust), points, prior)


@kernel
def _votes(probes: np.ndarray, seeds: np.ndarray, min_cos: float) -> np.ndarray:
    """How well the plane of each seed fits the probes. Both are (7, n): points, their normals, their tolerances."""
    x, y, z, u, v, w, per_length = probes[0], probes[1], probes[2], probes[3], probes[4], probes[5], 1 / probes[6]
    votes = np.zeros(seeds.shape[1])
    for k in range(len(votes)):
        a, b, c, total = seeds[3, k], seeds[4, k], seeds[5, k], 0.0
        height = a * seeds[0, k] + b * seeds[1, k] + c * seeds[2, k]
        for i in range(len(x)):
            gap = (a * x[i] + b * y[i] + c * z[i] - height) * per_length[i]
            total += max(1 - gap * gap, 0.0) * (a * u[i] + b * v[i] + c * w[i] > min_cos)
        votes[k] = total
    return votes


def extract_patches(
    points: np.ndarray, normals: np.ndarray, rule: PatchRule, rng: np.random.Generator
) -> Iterator[tuple[Patch, np.ndarray]]:
    """Patches that share no point, roughly from large to small, each with the indices of its points."""
    min_cos, failures, indices = np.cos(np.radians(rule.max_angle_deg)), 0, np.arange(len(points))
    left = np.empty((7, len(points)))
    left[:3], left[3:6], left[6] = points.T, normals.T, rule.tolerance

    def patch_of(members: np.ndarray) -> Patch:
        own = left[:6].take(members, axis=1)
        return fit_patch(own[:3].T, unit(own[3:].sum(axis=1)), rule.normal_trust)

    while (count := len(indices)) >= rule.min_points and failures < MAX_FAILURES:
        seeds = left.take(rng.integers(count, size=TRIALS), axis=1)
        probes = left if count <= PROBES else left.take(rng.integers(count, size=PROBES), axis=1)
        seed = seeds[:, _votes(probes, seeds, min_cos).argmax()]
        normal, offset, inliers = seed[3:6], float(-seed[3:6] @ seed[:3]), np.zeros(0, int)
        for _ in range(REFITS):
            before = inliers
            near = np.abs(normal @ left[:3] + offset) < left[6]
            inliers = np.flatnonzero(near & (normal @ left[3:6] > min_cos))
            if len(inliers) < rule.min_points or np.array_equal(inliers, before):
                break
            patch = patch_of(inliers)
            normal, offset = patch.normal, patch.offset
        if len(inliers) < rule.min_points:
            failures += 1
            continue
        piece = inliers[rule.largest_piece(patch, indices[inliers])]
        if len(piece) >= rule.min_points:
            yield patch if len(piece) == len(inliers) else patch_of(piece), indices[piece]
            inliers = piece  # the other pieces stay in play: this plane may only graze the surfaces that they belong to
        stays = np.bincount(inliers, minlength=count) == 0
        left, indices = left.compress(stays, axis=1), indices[stays]
