"""The given poses, as motion between neighbours. A tracker drifts and jumps; it does not scatter about the truth."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from neuralplane.cameras.solver.estimate import CENTRE, TURN, Estimate
from neuralplane.cameras.solver.least_squares import Rows, Term

BEST_TRACKER = 5e-5  # radians, and share of the depth
POOR_TRACKER, POOR_SCALE = 0.02, 0.1  # errors as shares of a link's motion, and of its length
JUMP_NOISES, LEAST_JUMP = 6, np.array([np.radians(1.5), 0.04])  # a turn, and a shift as a share of the depth
FREE_GAIN = 24  # of cost, that freeing a link may earn from noise alone: four for each of its six numbers
REACH = 8  # of six numbers together


class Links(NamedTuple):
    first: np.ndarray  # (n,) views
    second: np.ndarray  # (n,)
    spread: np.ndarray  # (n,) a link's expected error over the typical one's


class Tracker(NamedTuple):
    """How a tracker errs from one view to the next. It holds what it looks at stiller than the camera itself."""

    turn: float  # radians
    shift: float  # at the pivot
    pivot: float  # how far ahead of the camera its errors of turn and of shift cancel best


def link_neighbours(trusted: np.ndarray, times: np.ndarray) -> Links:
    """Each trusted view to the next. A tracker's error grows with the root of the time between two."""
    views = np.flatnonzero(trusted)
    apart = np.diff(times[views])
    return Links(views[:-1], views[1:], np.sqrt(apart / np.median(apart)).clip(1) if len(apart) else np.zeros(0))


def disagreement(estimate: Estimate, links: Links) -> np.ndarray:
    """For each link (n, 6), the turn and the shift by which the estimate's motion differs, in the world's axes."""
    given, (a, b, _) = estimate.given, links
    turns = estimate.rotations @ given.rotations.mT
    expected = np.einsum("nij,nj->ni", (turns[a] + turns[b]) / 2, given.centres[b] - given.centres[a])
    turn = Rotation.from_matrix(turns[b] @ turns[a].mT).as_rotvec() if len(a) else np.zeros((0, 3))
    return np.c_[turn, estimate.centres[b] - estimate.centres[a] - expected]


def jumps(estimate: Estimate, links: Links, depth: float) -> np.ndarray:
    """The turn and the shift (n, 2) of each link at which the given path jumps, and 0 for the others."""
    sizes = np.linalg.norm(disagreement(estimate, links).reshape(-1, 2, 3), axis=2)
    usual = np.outer(links.spread, np.median(sizes / links.spread[:, None], axis=0))
    return sizes * (sizes > np.maximum(JUMP_NOISES * usual, LEAST_JUMP * [1, depth])).any(axis=1, keepdims=True)


def _at_pivot(estimate: Estimate, links: Links, pivot: float) -> np.ndarray:
    """For each link, the matrix (n, 6, 6) that takes a motion of the camera to that of the pivot."""
    matrices, ahead = np.tile(np.eye(6), (len(links.first), 1, 1)), estimate.rotations[links.second, :, 2]
    matrices[:, 3:, :3] = pivot * np.cross(ahead[:, None], np.eye(3))
    return matrices


def poor_tracker(estimate: Estimate, links: Links, depth: float) -> Tracker:
    """What to expect until the capture has shown better: errors of a fixed share of the motion."""
    given, (a, b, _) = estimate.given, links
    turns = np.linalg.norm(given.rotations[b] - given.rotations[a], axis=(1, 2)) / 2**0.5
    shifts = np.linalg.norm(given.centres[b] - given.centres[a], axis=1) / depth
    turn, shift = np.median([turns + shifts, turns + POOR_SCALE / POOR_TRACKER * shifts], axis=1) if len(a) else (1, 1)
    return Tracker(POOR_TRACKER * turn + BEST_TRACKER, (POOR_TRACKER * shift + BEST_TRACKER) * depth, 0)


def learn_tracker(estimate: Estimate, links: Links, depth: float) -> Tracker:
    errors = disagreement(estimate, links)[..., None] / links.spread[:, None, None]

    def about(pivot: float) -> Tracker:
        summed = np.r_[np.zeros((1, 6, 1)), _at_pivot(estimate, links, pivot) @ errors].cumsum(axis=0).reshape(-1, 2, 3)
        # Drift errs the same way link after link, so it adds up to more than single links would suggest.
        spans = [span for span in (1, 4, 8) if span == 1 or 4 * span <= len(errors)]
        sizes = [np.median(np.linalg.norm(summed[x:] - summed[:-x], axis=2), axis=0) / x**0.5 for x in spans]
        turn, shift = np.max(sizes, axis=0) / 1.54
        return Tracker(max(turn, BEST_TRACKER), max(shift, BEST_TRACKER * depth), pivot)

    return min(map(about, np.linspace(0, depth, 9)), key=lambda tracker: tracker.shift)


def motion(links: Links, tracker: Tracker, reach: float = REACH) -> Term:
    a, b, deviations = links.first, links.second, np.outer(links.spread, np.repeat(tracker[:2], 3))

    def term(estimate: Estimate) -> Rows:
        given, slopes = estimate.given, np.tile(np.c_[-np.eye(6), np.eye(6)], (len(a), 1, 1))
        for start, view in (0, a), (6, b):
            turns = estimate.rotations[view] @ given.rotations[view].mT
            step = np.einsum("nij,nj->ni", turns, given.centres[b] - given.centres[a])
            slopes[:, 3:, start : start + 3] = np.cross(np.eye(3), step[:, None]) / 2
        columns = np.c_[estimate.view_columns(a, TURN, CENTRE), estimate.view_columns(b, TURN, CENTRE)]
        whiten = _at_pivot(estimate, links, tracker.pivot) / deviations[..., None]
        return Rows((whiten @ disagreement(estimate, links)[..., None])[..., 0], columns, whiten @ slopes, reach=reach)

    return term


def exact_motion(estimate: Estimate, links: Links, depth: float) -> Term:
    """The given motion, held fast but for its jumps."""
    unbroken = ~jumps(estimate, links, depth).any(axis=1)
    return motion(Links(*(x[unbroken] for x in links)), Tracker(BEST_TRACKER / 5, BEST_TRACKER / 5 * depth, 0), 1e6)
