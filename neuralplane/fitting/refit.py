"""Each plane fitted again, to all the matches that the views have on it."""

from typing import NamedTuple

import numpy as np

from neuralplane.base.geometry import closeness, fit_plane, nearest_direction
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras, Stereo
from neuralplane.fitting.sheets import Sheet

ALIGNED_DEG = 7
DIRECTION_TRUST_M, OWN_TRUST_M = 0.25, 0.1  # how far matches must spread to count as much as the prior normal
FRONT_DOUBT = 1.15  # skirting, pictures and the edges of furniture draw a bare wall's matches into the room
MIN_WEIGHT = 30
MAX_MATCHES = 20_000


class Matches(NamedTuple):
    points: np.ndarray
    weight: np.ndarray
    tolerance: np.ndarray

    def closeness(self, normal: np.ndarray, offset: float, scale: float = 1) -> np.ndarray:
        gaps = self.points @ normal + offset
        return self.weight * closeness(gaps * np.where(gaps > 0, FRONT_DOUBT, 1), scale * self.tolerance)


class MatchedPixels(NamedTuple):
    """All views' matches, lifted once."""

    pixels: np.ndarray  # (V, h, w) bool
    rows: np.ndarray  # (n, 5) each one's point, weight and tolerance

    def by_plane(self, labels: np.ndarray, count: int) -> list[Matches]:
        owner = (labels[self.pixels] + 1).astype(np.min_scalar_type(count))  # short keys are sorted in linear time
        groups = np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner, minlength=count + 1)))[1:-1]
        thinned = (self.rows.take(group[:: 1 + len(group) // MAX_MATCHES], axis=0).astype(float) for group in groups)
        return [Matches(x[:, :3], x[:, 3], x[:, 4]) for x in thinned]


def lift_matches(cameras: Cameras, stereo: Stereo) -> MatchedPixels:
    dense = stereo.depth
    pixels = dense.weight > 0

    def lift(view: int) -> np.ndarray:
        depth, found = dense.matched[view], pixels[view]
        return np.c_[cameras.lift(view, depth)[found], dense.weight[view][found], stereo.noise.tolerance(depth[found])]

    return MatchedPixels(pixels, np.concatenate(parallel_map(lift, range(len(pixels)))))


def refit(sheet: Sheet, matches: Matches, directions: np.ndarray) -> Sheet:
    """A robust fit. One of the room's directions is the prior if it is near, and widely spread matches overrule it."""
    normal, offset = sheet.normal, sheet.offset
    aligned = nearest_direction(directions, normal, ALIGNED_DEG)
    prior = normal if aligned is None else aligned
    if matches.weight.sum() < MIN_WEIGHT:
        return sheet.moved_to(prior, -prior @ sheet.points().mean(axis=0))
    for scale in (1.2, 0.8, 0.5, 0.5):
        weights = matches.closeness(normal, offset, scale)
        normal, offset = fit_plane(
            matches.points, prior, weights, OWN_TRUST_M if aligned is None else DIRECTION_TRUST_M
        )
    return sheet.moved_to(normal, offset)
