"""A depth for every pixel of one view: the surface that has the predicted normals and passes through the matches."""

from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.geometry import dot
from neuralplane.stereo.grid_solver import solve_grid

OCCLUSION_SLOPE = 2.2  # log depth per radian, beyond what the normals explain, at which an occlusion is likely
COLOUR_EDGE = 20.0  # levels of difference at which two neighbours are half as bound
MATCH_WEIGHT, PRIOR_WEIGHT = 0.07, 5e-6  # against a weight of 1 between two sure neighbours
OUTLIER_SCALES = 0.3, 0.08, 0.03, 0.02  # in log depth, one for each round of reweighting
TEAR_SHARE = 0.04  # of the outlier scale: the misfit between neighbours at which their bond halves


class Slopes(NamedTuple):
    """The expected change of log depth from each pixel to its next neighbour along one axis."""

    change: np.ndarray
    weight: np.ndarray


def expected_slopes(
    normals: np.ndarray, rays: np.ndarray, trust: np.ndarray, log_depth: np.ndarray, colour: np.ndarray
) -> tuple[Slopes, Slopes]:
    """Down the columns and along the rows. `normals` and `rays` share a frame; `log_depth` is the network's."""

    def along(axis: int) -> Slopes:
        n, r, t, guess, c = (np.moveaxis(x, axis, 0) for x in (normals, rays, trust, log_depth, colour))
        middle, step, edge = (r[1:] + r[:-1]) / 2, r[1:] - r[:-1], c[1:] - c[:-1]
        facing = -dot(n, r)
        # Each pixel's plane holds up to the border between the two; a ray along a plane has no finite depth.
        first = np.log(facing[:-1].clip(0.08) / (-dot(n[:-1], middle)).clip(0.08))
        second = np.log((-dot(n[1:], middle)).clip(0.08) / facing[1:].clip(0.08))
        change, predicted = first + second, guess[1:] - guess[:-1]
        # Normals say nothing of occlusion. It shows where the network's depth changes faster than they allow.
        excess = (predicted - change) / np.sqrt(dot(step, step))
        smooth = 1 / (1 + (excess / OCCLUSION_SLOPE) ** 2) ** 2
        weight = np.minimum(t[1:], t[:-1]) * (smooth + 0.003) / (1 + dot(edge, edge) / COLOUR_EDGE**2)
        change = change + (1 - smooth) * (excess**2 > OCCLUSION_SLOPE**2) * (predicted - change)
        return Slopes(np.moveaxis(change, 0, axis), np.moveaxis(weight, 0, axis))

    return along(0), along(1)


def _solve(down: Slopes, right: Slopes, weight: np.ndarray, weighted_target: np.ndarray) -> np.ndarray:
    load = weighted_target.astype(float)
    for slopes, first, second in ((down, np.s_[:-1], np.s_[1:]), (right, np.s_[:, :-1], np.s_[:, 1:])):
        pull = slopes.weight * slopes.change
        load[first] -= pull
        load[second] += pull
    return solve_grid(down.weight, right.weight, weight, load)


def integrate(slopes: tuple[Slopes, Slopes], matched: np.ndarray, weight: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Reweighted least squares, in which wrong matches drop out and the surface may tear. `prior` is a log depth."""
    target = np.log(matched.clip(1e-6))
    weight = MATCH_WEIGHT * weight * (matched > 0)
    # A window just behind an occluding edge has usually matched that edge.
    behind = prior - cv2.erode(prior, np.ones((5, 5), np.uint8))
    behind -= cv2.erode(behind, np.ones((11, 11), np.uint8))
    weight = weight / (1 + (behind / 0.07) ** 2)
    estimate, robust = prior, slopes
    for scale in OUTLIER_SCALES:
        data = weight / (1 + ((estimate - target) / np.where(estimate > target, 0.7 * scale, scale)) ** 2)
        estimate = _solve(*robust, data + PRIOR_WEIGHT, data * target + PRIOR_WEIGHT * prior)
        down, right = (
            Slopes(x.change, x.weight / (1 + ((np.diff(estimate, axis=axis) - x.change) / (TEAR_SHARE * scale)) ** 2))
            for axis, x in enumerate(slopes)
        )
        robust = down, right
    return np.exp(estimate).astype(np.float32)
