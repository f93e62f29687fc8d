"""Most edges of a room run along three directions at right angles, which the solver takes as its world's axes.

Matches alone barely fix the focal length, and 2% of error in it bends a half turn of the camera by over 3°.
"""

import numpy as np

from neuralplane.base.geometry import dot, unit
from neuralplane.base.records import Edges
from neuralplane.cameras.solver.estimate import SHUTTER, TURN, Estimate
from neuralplane.cameras.solver.least_squares import Rows, Term

AMBIGUOUS = 0.1  # the sine by which an edge must miss the other two axes
INDEPENDENT_EDGES = 10  # of a view: the edges of one thing are all askew together
NUDGE = 1e-6


def _misses(estimate: Estimate, edges: Edges, axis: np.ndarray) -> np.ndarray:
    """The angle, in the image, between each edge and its axis. No change of the lens can shrink all of these."""
    first, second = (estimate.rays(edges.view, edges.ends[:, end])[:, :2] for end in range(2))
    direction = estimate.rotations[edges.view, axis]
    towards, along = unit(direction[:, :2] - direction[:, 2:] * (first + second) / 2), unit(second - first)
    return (towards[:, 0] * along[:, 1] - towards[:, 1] * along[:, 0]) * np.sign(dot(towards, along))


def straight_edges(estimate: Estimate, edges: Edges, axes: np.ndarray, within: float) -> Term:
    """The edges that now lie `within` that angle of one of the `axes` (3,) bool, held to it as well as they fit."""
    sines = np.abs(unit(edges.planes(estimate)))
    axis, second = sines.argmin(axis=1), np.sort(sines)[:, 1]
    kept = axes[axis] & (np.abs(_misses(estimate, edges, axis)) < within) & (second > AMBIGUOUS)
    edges, axis = edges.take(kept), axis[kept]
    whiten = np.linalg.norm(edges.ends[:, 1] - edges.ends[:, 0], axis=1) ** 0.5
    if kept.any():
        whiten /= 1.48 * np.median(np.abs(_misses(estimate, edges, axis)) * whiten) + 1e-3
    weight = (INDEPENDENT_EDGES / np.bincount(edges.view)[edges.view]).clip(max=1)

    def term(at: Estimate) -> Rows:
        error, views, lenses = _misses(at, edges, axis), np.arange(len(at.lens)), np.arange(len(at.lenses))
        # An edge depends on one view and one lens, so one unknown of all of them can be nudged at once.
        nudged = [*at.view_columns(views, TURN, SHUTTER).T, *at.lens_columns(lenses).T[:4]]
        steps = (NUDGE * np.bincount(columns, minlength=at.size) for columns in nudged)
        slopes = np.stack([_misses(at.stepped(step), edges, axis) - error for step in steps], axis=1) / NUDGE
        columns = np.c_[at.view_columns(edges.view, TURN, SHUTTER), at.lens_columns(at.lens[edges.view])[:, :4]]
        return Rows((error * whiten)[:, None], columns, (slopes * whiten[:, None])[:, None], reach=1.5, weight=weight)

    return term
