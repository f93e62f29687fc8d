"""Each plane fitted again, to all the matches that the views have on it."""

from typing import NamedTuple

import numpy as np

from neuralplane.base.geometry import closeness, fit_plane
from neuralplane.base.records import DenseDepth
from neuralplane.local_depth.directions import nearest_direction
from neuralplane.plane_map.sheets import Sheet

ALIGNED_DEG = 7
DIRECTION_TRUST_M, OWN_TRUST_M = 0.4, 0.1  # how far matches must spread to count as much as the prior normal
MIN_WEIGHT = 30
MAX_MATCHES = 20_000


class Matches(NamedTuple):
    points: np.ndarray
    weight: np.ndarray
    tolerance: np.ndarray

    def closeness(self, normal: np.ndarray, offset: float, scale: float = 1) -> np.ndarray:
        return self.weight * closeness(self.points @ normal + offset, scale * self.tolerance)


def matches_by_plane(labels: np.ndarray, dense: DenseDepth, count: int) -> list[Matches]:
    rows, owners = [], []
    for view, depth in enumerate(dense.matched):
        found = (labels[view] >= 0) & (dense.weight[view] > 0)
        rows.append(
            np.c_[dense.cameras.lift(view, depth)[found], dense.weight[view][found], dense.tolerance(depth[found])]
        )
        owners.append(labels[view][found])
    owner = np.concatenate(owners)
    groups = np.split(
        np.concatenate(rows)[np.argsort(owner, kind="stable")], np.cumsum(np.bincount(owner, minlength=count))
    )
    thinned = (group[:: 1 + len(group) // MAX_MATCHES].astype(float) for group in groups[:count])
    return [Matches(x[:, :3], x[:, 3], x[:, 4]) for x in thinned]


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
