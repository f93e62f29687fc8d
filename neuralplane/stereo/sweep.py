"""Dense matching: a guessed surface is swept in depth, and compared with other views at each step.

Sweeping the guess, not a plane that faces the camera, gives every matching window the surface's own slant. It also
turns "follow the predicted shape" into "keep the same step as the neighbours", which semi-global matching can enforce.
"""

from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.jit import kernel
from neuralplane.base.records import Cameras

f32 = np.float32
GREY_SCALE = 128  # sub-levels kept for each grey level: faint shading survives the shrinking
NOISE = 0.03  # variance, in grey levels squared, below which a window has no texture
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


def _pack(grey: np.ndarray) -> np.ndarray:
    """Each pixel with its three bilinear neighbours in one word, so that a sample is one load."""
    padded = np.pad((grey * GREY_SCALE).astype(np.uint16), ((0, 1), (0, 1)), "edge")
    return np.dstack([padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]]).view(np.uint64)[..., 0]


@kernel
def _window_sums(cells: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Sums over 3 × 3 cells; `cells` has a border of zeros."""
    for y in range(out.shape[0]):
        for x in range(cells.shape[1]):
            rows[x] = cells[y, x] + cells[y + 1, x] + cells[y + 2, x]
        for x in range(out.shape[1]):
            out[y, x] = rows[x] + rows[x + 1] + rows[x + 2]


@kernel
def _warp_sums(
    grey: np.ndarray, level: np.ndarray, other: np.ndarray, reach: np.ndarray, shift: np.ndarray, cells: np.ndarray
) -> None:
    """Warp `other` by reach + shift. For each cell, sum the sample, its square, its product with `grey`, and 1."""
    height, width = grey.shape
    side = width // (cells.shape[2] - 2)
    words = other.ravel()
    index, word = np.empty(width, np.uint32), np.empty(width, np.uint64)
    fx, fy, inside = np.empty(width, f32), np.empty(width, f32), np.empty(width, f32)
    sums = np.zeros((4, width), f32)
    s0, s1, s2, s3 = sums[0], sums[1], sums[2], sums[3]
    right, bottom, sx, sy, sz = f32(width - 1), f32(height - 1), shift[0], shift[1], shift[2]
    for y in range(height):
        rx, ry, rz, row = reach[0, y], reach[1, y], reach[2, y], grey[y]
        for x in range(width):
            inverse = f32(1) / max(rz[x] + sz, f32(1e-6))
            u, v = (rx[x] + sx) * inverse, (ry[x] + sy) * inverse
            cu, cv = min(max(u, f32(0)), right), min(max(v, f32(0)), bottom)
            inside[x] = f32(1) if (cu == u) & (cv == v) else f32(0)
            iu, iv = np.floor(cu), np.floor(cv)
            fx[x], fy[x], index[x] = cu - iu, cv - iv, np.int32(iv * f32(width) + iu)
        for x in range(width):
            word[x] = words[index[x]]
        halves = word.view(np.int32)
        for x in range(width):
            top, low = halves[2 * x], halves[2 * x + 1]
            a, b = f32(np.int32(top & 0xFFFF)), f32(np.int32(top >> 16))
            c, d = f32(np.int32(low & 0xFFFF)), f32(np.int32(low >> 16))
            upper, lower = a + (b - a) * fx[x], c + (d - c) * fx[x]
            sample = (upper + (lower - upper) * fy[x]) * f32(1 / GREY_SCALE) - level[0]
            s0[x] += sample
            s1[x] += sample * sample
            s2[x] += sample * row[x]
            s3[x] += inside[x]
        if y % side == side - 1:
            for k in range(4):
                line, out = sums[k], cells[k, y // side + 1, 1:]
                if side == 2:
                    for x in range(width // 2):
                        out[x] = line[2 * x] + line[2 * x + 1]
                else:
                    for x in range(width // 4):
                        out[x] = line[4 * x] + line[4 * x + 1] + line[4 * x + 2] + line[4 * x + 3]
            sums[:] = 0


@kernel
def _correlate(
    grey: np.ndarray,
    level: np.ndarray,
    moments: np.ndarray,
    other: np.ndarray,
    reach: np.ndarray,
    shifts: np.ndarray,
    trust: np.ndarray,
    score: np.ndarray,
    count: np.ndarray,
) -> None:
    """Add one partner's normalised cross-correlation, at every step, to `score` and `count` (steps, h, w)."""
    steps, height, width = score.shape
    cells, sums = np.zeros((4, height + 2, width + 2), f32), np.empty((4, height, width), f32)
    rows = np.empty(width + 2, f32)
    for step in range(steps):
        _warp_sums(grey, level, other, reach, shifts[step], cells)
        for k in range(4):
            _window_sums(cells[k], rows, sums[k])
        share, mean, variance, weight = moments[0].ravel(), moments[1].ravel(), moments[2].ravel(), trust.ravel()
        s0, s1, s2, s3 = sums[0].ravel(), sums[1].ravel(), sums[2].ravel(), sums[3].ravel()
        scores, counts = score[step].ravel(), count[step].ravel()
        for i in range(height * width):
            other_mean = s0[i] * share[i]
            covariance = max(s2[i] * share[i] - other_mean * mean[i], f32(0))
            other_variance = max(s1[i] * share[i] - other_mean * other_mean, f32(0))
            squared = covariance * covariance / ((variance[i] + f32(NOISE)) * (other_variance + f32(NOISE)))
            seen = weight[i] if s3[i] * share[i] > f32(0.99) else f32(0)
            # A convex reward: a partner in which the point is hidden adds nothing, and takes nothing away.
            scores[i] += seen * f32(0.5) * squared * (f32(1) + squared)
            counts[i] += seen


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


def _window_mean(values: np.ndarray, side: int) -> np.ndarray:
    cells = cv2.resize(values, None, fx=1 / side, fy=1 / side, interpolation=cv2.INTER_AREA)
    return cv2.blur(cells, (3, 3), borderType=cv2.BORDER_CONSTANT)


def sweep(
    greys: dict[int, np.ndarray],
    cameras: Cameras,
    view: int,
    partners: dict[int, np.ndarray],
    guess: np.ndarray,
    steps: np.ndarray,
) -> Matches:
    """Try the depths guess · exp(step). `partners` gives, for each other view, its weight at each map pixel.

    `greys` and `cameras` are two or four times the size of the map.
    """
    level = greys[view].mean(keepdims=True)[0]  # taken off both images, or float32 would lose small variances
    grey, side = greys[view] - level, cameras.size[0] // guess.shape[1]
    filled = _window_mean(np.ones_like(grey), side)
    mean = _window_mean(grey, side) / filled
    moments = np.stack([1 / (9 * side**2 * filled), mean, (_window_mean(grey**2, side) / filled - mean**2).clip(0)])
    points = (cameras.rays(view) / cv2.resize(1 / guess, cameras.size)[..., None]).reshape(-1, 3).T
    score, count = np.zeros((2, len(steps), *guess.shape), f32)
    for other, trust in partners.items():
        image_from_world = cameras.intrinsics[other] @ cameras.rotations[other].T
        reach = ((image_from_world @ cameras.rotations[view]).astype(f32) @ points).reshape(3, *grey.shape)
        shifts = np.outer(np.exp(-steps), image_from_world @ (cameras.centres[view] - cameras.centres[other]))
        _correlate(grey, level, moments, _pack(greys[other]), reach, shifts.astype(f32), trust, score, count)
    score /= count + f32(0.4)

    score = np.ascontiguousarray(score.transpose(1, 2, 0))
    cost = (GUESS_COST * np.abs(steps)).astype(f32) - score
    jump = (JUMP_COST / (1 + np.sqrt(moments[2]) / 10) + 0.3).astype(f32)
    total, small = np.zeros_like(cost), SLOPE_COST * float(steps[1] - steps[0])
    _aggregate_rows(cost, jump, small, total)
    across = np.zeros((guess.shape[1], guess.shape[0], len(steps)), f32)
    _aggregate_rows(np.ascontiguousarray(cost.transpose(1, 0, 2)), np.ascontiguousarray(jump.T), small, across)
    chosen = (total + across.transpose(1, 0, 2)).argmin(axis=2)
    position, lead = _peaks(score, chosen, round(0.04 / (steps[1] - steps[0])))
    return Matches((guess * np.exp(steps[0] + position * (steps[1] - steps[0]))).astype(f32), lead)
