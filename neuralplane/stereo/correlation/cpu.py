"""The Numba kernels."""

import numpy as np

from neuralplane.base.jit import kernel
from neuralplane.stereo.correlation.comparison import INSIDE, NOISE, SILENT, Comparison

f32 = np.float32
GREY_SCALE = 128  # sub-levels kept for each grey level: faint shading survives the shrinking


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
            seen = weight[i] if s3[i] * share[i] > f32(INSIDE) else f32(0)
            scores[i] += seen * f32(0.5) * squared * (f32(1) + squared)
            counts[i] += seen


def correlate(comparison: Comparison) -> np.ndarray:
    grey, level, moments, points, *partners = comparison
    score, count = np.zeros((2, comparison.shifts.shape[1], *moments.shape[1:]), f32)
    for other, matrix, shifts, trust in zip(*partners, strict=True):
        reach = (matrix @ points).reshape(3, *grey.shape)
        _correlate(grey, level, moments, _pack(other), reach, shifts, trust, score, count)
    return np.ascontiguousarray((score / (count + f32(SILENT))).transpose(1, 2, 0))
