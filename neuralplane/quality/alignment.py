"""Refusal of meshes that plainly do not share a frame or a unit. A map that is merely poor or partial passes."""

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.quality.sampling import Samples
from neuralplane.quality.search import Cloud

GLANCE = 5000  # samples of each mesh that are looked at
LARGEST_TRUTH_M = 200.0
TOO_LARGE, TOO_SMALL = 8.0, 30.0  # ratios of sizes
MARGIN_M = 0.5
NEAR_M = 0.25


def check_alignment(predicted: Samples, truth: Samples) -> None:
    points, true_points = predicted.points[:GLANCE], truth.points[:GLANCE]
    size, true_size = _size(points), _size(true_points)
    if true_size > LARGEST_TRUTH_M:
        raise NeuralPlaneError(
            f"the truth is {true_size:.0f} units across, so its unit is not the metre; scale both meshes to metres"
        )

    covered = (Cloud(predicted.points).nearest(true_points, NEAR_M)[0] < NEAR_M).mean()
    if covered > 3 / 4:
        return
    is_miniature = size < true_size / TOO_SMALL and len(np.unique(predicted.plane_ids)) > 2
    if is_miniature or size > true_size * TOO_LARGE:
        raise NeuralPlaneError(
            f"the meshes do not share a unit: the prediction is {size:.4g} across and the truth {true_size:.4g}; "
            "scale both to metres"
        )
    low, high = true_points.min(axis=0) - MARGIN_M, true_points.max(axis=0) + MARGIN_M
    outside = ((points < low) | (points > high)).any(axis=1).mean()
    # A room scaled about its corner keeps its floor and two walls in place, but nearly all of it lies outside.
    if outside > (0.5 if covered < 1 / 3 else 0.8):
        raise NeuralPlaneError(
            f"the meshes do not share a frame: {outside:.0%} of the prediction lies outside the true room; check that "
            "they show the same scene, with the same up axis and unit, and that both or neither are axis-aligned"
        )


def _size(points: np.ndarray) -> float:
    """A diameter that does not depend on the axes or on a few stray points."""
    return 2 * float(np.quantile(np.linalg.norm(points - np.median(points, axis=0), axis=1), 0.9))
