"""Each plane of the map fitted to all that the views have on it, and how far off it may still be."""

from typing import NamedTuple

import numpy as np

from neuralplane.base.geometry import closeness, fit_plane, nearest_direction
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras, Primitives, Stereo
from neuralplane.fitting.sheets import Sheet

ALIGNED_DEG = 2
DIRECTION_TRUST_M, OWN_TRUST_M = 0.25, 0.1  # how far matches must spread to count as much as the prior normal
PLACED_WEIGHT, PLACED_STRIDE = 0.02, 3  # of a pixel of a primitive's plane, against a sure match
MAX_MATCHES = 20_000
MATCHES_AS_ONE, MOST_IN_A_VIEW = 30, 4  # neighbouring matches share their errors, and so do all those of one view
GUESS_ERROR = 0.04  # share of the depth, where no view has a match


class Matches(NamedTuple):
    points: np.ndarray
    weight: np.ndarray
    tolerance: np.ndarray
    view: np.ndarray

    def closeness(self, normal: np.ndarray, offset: float, scale: float = 1) -> np.ndarray:
        return self.weight * closeness(self.points @ normal + offset, scale * self.tolerance)


class MatchedPixels(NamedTuple):
    """All views' depths of one kind, lifted once."""

    pixels: np.ndarray  # (V, h, w) bool
    rows: np.ndarray  # (n, 6) each one's point, weight, tolerance and view

    def by_plane(self, labels: np.ndarray, count: int) -> list[Matches]:
        def thinned(group: np.ndarray) -> Matches:
            step = 1 + len(group) // MAX_MATCHES
            rows = self.rows.take(group[::step], axis=0).astype(float)
            return Matches(rows[:, :3], step * rows[:, 3], rows[:, 4], rows[:, 5].astype(int))

        owner = (labels[self.pixels] + 1).astype(np.min_scalar_type(count))  # short keys are sorted in linear time
        groups = np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner, minlength=count + 1)))[1:-1]
        return list(map(thinned, groups))


def _lift(cameras: Cameras, stereo: Stereo, depths: np.ndarray, weight: np.ndarray) -> MatchedPixels:
    pixels = weight > 0

    def lift(view: int) -> np.ndarray:
        found, tolerance = pixels[view], stereo.noise.tolerance(depths[view][pixels[view]])
        return np.c_[
            cameras.lift(view, depths[view])[found], weight[view][found], tolerance, np.full_like(tolerance, view)
        ]

    return MatchedPixels(pixels, np.concatenate(parallel_map(lift, range(len(pixels)))))


def lift_matches(cameras: Cameras, stereo: Stereo) -> MatchedPixels:
    return _lift(cameras, stereo, stereo.depth.matched, stereo.depth.weight)


def lift_primitives(cameras: Cameras, stereo: Stereo, primitives: Primitives) -> MatchedPixels:
    """They outweigh the few matches of a bare wall, most of which belong to what stands or hangs before it."""
    weight, some = np.zeros(primitives.labels.shape, np.float32), np.s_[:, ::PLACED_STRIDE, ::PLACED_STRIDE]
    weight[some] = PLACED_WEIGHT * PLACED_STRIDE**2 * (primitives.labels[some] >= 0)
    return _lift(cameras, stereo, primitives.depths(cameras), weight)


def refit(sheet: Sheet, matches: Matches, placed: Matches, directions: np.ndarray) -> Sheet:
    """A robust fit. One of the room's directions is the prior if it is near, and widely spread matches overrule it."""
    both, normal, offset = Matches(*map(np.concatenate, zip(matches, placed, strict=True))), sheet.normal, sheet.offset
    if not len(both.points):
        return sheet
    for scale in (1.2, 0.8, 0.5, 0.5):
        aligned = nearest_direction(directions, normal, ALIGNED_DEG)
        prior, trust_m = (sheet.normal, OWN_TRUST_M) if aligned is None else (aligned, DIRECTION_TRUST_M)
        normal, offset = fit_plane(both.points, prior, both.closeness(normal, offset, scale), trust_m)
    return sheet.moved_to(normal, offset)


def offset_error(sheet: Sheet, matches: Matches, views: np.ndarray, cameras: Cameras) -> float:
    """The standard deviation of the plane's place, in metres. `views` are those that see it."""
    near = matches.closeness(sheet.normal, sheet.offset)
    on_it, weight = (np.bincount(matches.view, x, len(cameras)) for x in (near, matches.weight))
    tolerance = np.bincount(matches.view, near * matches.tolerance, len(cameras)) / on_it.clip(1e-9)
    counts = (on_it**2 / weight.clip(1e-9) / MATCHES_AS_ONE).clip(max=MOST_IN_A_VIEW)
    certainty = (counts / tolerance.clip(1e-3) ** 2).sum() / np.sqrt(max(counts.sum() / MOST_IN_A_VIEW, 1))
    distance = np.linalg.norm(cameras.centres[views] - sheet.centre, axis=1).min(initial=100)
    return float((certainty + (GUESS_ERROR * max(distance, 1)) ** -2) ** -0.5)
