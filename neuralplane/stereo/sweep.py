"""Dense matching: a guessed surface is swept in depth, and compared with other views at each step.

Sweeping the guess, not a plane that faces the camera, gives every matching window the surface's own slant. It also
turns "follow the predicted shape" into "keep the same step as the neighbours", which semi-global matching can enforce.
"""

from typing import NamedTuple

import cv2
import numpy as np
import torch

from neuralplane.base.jit import kernel
from neuralplane.stereo.correlation import correlate
from neuralplane.stereo.correlation.comparison import Comparison

f32 = np.float32
CHANCE = 0.08  # the score that noise alone can reach
# Costs, against a best match of 1: of leaving the guess and of sloping away from it, per unit of log depth; of a jump.
GUESS_COST, SLOPE_COST, JUMP_COST = 0.15, 16.0, 4.0


class Matches(NamedTuple):
    depth: np.ndarray  # (h, w)
    distinctness: np.ndarray  # (h, w) how much better that depth fits than any a few percent away


def matching_image(image: np.ndarray, shrink: int) -> np.ndarray:
    grey = cv2.cvtColor(image.astype(f32), cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(grey, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(grey, (3, 3), 0.7 / shrink**0.5)


@kernel
def _aggregate_rows(cost: np.ndarray, jump: np.ndarray, small: float, total: np.ndarray) -> None:
    """Semi-global matching along each row of `cost` (h, w, steps), in both directions."""
    height, width, steps = cost.shape
    before, after = np.full(steps + 2, f32(1e9)), np.full(steps + 2, f32(1e9))
    for y in range(height):
        for backward in range(2):
            before[1:-1] = 0
            least = f32(0)
            for i in range(width):
                x = width - 1 - i if backward else i
                here, out, anywhere = cost[y, x], total[y, x], least + jump[y, x]
                for k in range(steps):
                    value = (
                        here[k] + min(min(before[k + 1], anywhere), min(before[k], before[k + 2]) + f32(small)) - least
                    )
                    after[k + 1] = value
                    out[k] += value
                least = after[1]
                for k in range(1, steps):
                    least = min(least, after[k + 1])
                before, after = after, before


@kernel
def _peaks(score: np.ndarray, chosen: np.ndarray, apart: int) -> tuple[np.ndarray, np.ndarray]:
    """The peak of `score` (h, w, steps) next to each chosen step, and its lead over the steps `apart` or more away."""
    height, width, steps = score.shape
    position, lead = chosen.astype(f32), np.zeros((height, width), f32)
    for y in range(height):
        for x in range(width):
            s, k = score[y, x], min(max(chosen[y, x], 1), steps - 2)
            k += 1 if s[k + 1] > max(s[k], s[k - 1]) else -1 if s[k - 1] > s[k] else 0
            if 0 < k < steps - 1 and s[k] > s[k - 1] and s[k] >= s[k + 1]:
                position[y, x] = k + 0.5 * (s[k + 1] - s[k - 1]) / (2 * s[k] - s[k - 1] - s[k + 1])
                lead[y, x] = s[k] - max(s[max(k - apart, 0)], s[min(k + apart, steps - 1)])
                # Sensor noise has peaks too, and views that share a wrong guess would confirm each other's.
                lead[y, x] *= min(max(s[k] / CHANCE - 1, 0), 1)
    return position, lead


def sweep(comparison: Comparison, guess: np.ndarray, steps: np.ndarray, device: torch.device) -> Matches:
    """The best of the depths guess · exp(step), at which `comparison` was made."""
    score = correlate(comparison, device)
    cost = (GUESS_COST * np.abs(steps)).astype(f32) - score
    jump = (JUMP_COST / (1 + np.sqrt(comparison.moments[2]) / 10) + 0.3).astype(f32)
    total, small = np.zeros_like(cost), SLOPE_COST * float(steps[1] - steps[0])
    _aggregate_rows(cost, jump, small, total)
    across = np.zeros((guess.shape[1], guess.shape[0], len(steps)), f32)
    _aggregate_rows(np.ascontiguousarray(cost.transpose(1, 0, 2)), np.ascontiguousarray(jump.T), small, across)
    chosen = (total + across.transpose(1, 0, 2)).argmin(axis=2)
    position, lead = _peaks(score, chosen, round(0.04 / (steps[1] - steps[0])))
    return Matches((guess * np.exp(steps[0] + position * (steps[1] - steps[0]))).astype(f32), lead)
