"""Numba kernels. Each thread owns what it writes, so results do not depend on the number of threads."""

import numba
import numpy as np
import torch
from torch import Tensor

from neuralplane.base.kernels.constants import (
    BETA_1,
    BETA_2,
    CELL_BIAS,
    EPSILON,
    MARCH_STEP_M,
    MARCH_STEPS,
    OCCUPANCY_CELL_M,
    PRIME_Y,
    PRIME_Z,
)

f32 = np.float32
kernel = numba.njit(parallel=True, cache=True, fastmath={"contract", "nsz"}, error_model="numpy")
helper = numba.njit(cache=True, forceinline=True, fastmath={"contract", "nsz"}, error_model="numpy")
BLOCK = 256  # points whose cells are worked out together, in vector registers, before the table is read


@helper
def _locate(axes: np.ndarray, start: int, count: int, scale: float, cells: np.ndarray, fractions: np.ndarray) -> None:
    for axis in range(3):
        values, cell, fraction = axes[axis, start:], cells[axis], fractions[axis]
        for i in range(count):
            whole = np.floor(values[i] * scale)
            cell[i], fraction[i] = np.int32(whole) + CELL_BIAS, values[i] * scale - whole


@helper
def _corner(cells: np.ndarray, fractions: np.ndarray, i: int, corner: int, mask: int) -> tuple[np.uint64, np.float32]:
    dx, dy, dz, one = corner & 1, (corner >> 1) & 1, corner >> 2, f32(1)
    x, y, z = fractions[0, i], fractions[1, i], fractions[2, i]
    slot = (cells[0, i] + dx) ^ ((cells[1, i] + dy) * PRIME_Y) ^ ((cells[2, i] + dz) * PRIME_Z)
    return np.uint64(slot & mask), (x if dx else one - x) * ((y if dy else one - y) * (z if dz else one - z))


@kernel
def _encode(axes: np.ndarray, table: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    points, mask = axes.shape[1], table.shape[1] - 1
    for level in numba.prange(len(table)):
        cells, fractions, entries = np.empty((3, BLOCK), np.int32), np.empty((3, BLOCK), f32), table[level]
        for start in range(0, points, BLOCK):
            count = min(BLOCK, points - start)
            _locate(axes, start, count, scales[level], cells, fractions)
            first, second = out[2 * level, start:], out[2 * level + 1, start:]
            for i in range(count):
                a, b = f32(0), f32(0)
                for corner in range(8):
                    slot, weight = _corner(cells, fractions, i, corner, mask)
                    a += weight * entries[slot].real
                    b += weight * entries[slot].imag
                first[i], second[i] = a, b


@kernel
def _scatter(axes: np.ndarray, upstream: np.ndarray, scales: np.ndarray, gradient: np.ndarray) -> None:
    points, mask = axes.shape[1], gradient.shape[1] - 1
    for level in numba.prange(len(gradient)):
        cells, fractions, entries = np.empty((3, BLOCK), np.int32), np.empty((3, BLOCK), f32), gradient[level]
        for start in range(0, points, BLOCK):
            count = min(BLOCK, points - start)
            _locate(axes, start, count, scales[level], cells, fractions)
            first, second = upstream[2 * level, start:], upstream[2 * level + 1, start:]
            for i in range(count):
                a, b = first[i], second[i]
                for corner in range(8):
                    slot, weight = _corner(cells, fractions, i, corner, mask)
                    entries[slot] += np.complex64(complex(weight * a, weight * b))


@kernel
def _adam(values: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, rate: np.float32) -> None:
    for i in numba.prange(len(values)):
        g = gradient[i]
        m = f32(BETA_1) * mean[i] + f32(1 - BETA_1) * g
        v = f32(BETA_2) * square[i] + f32(1 - BETA_2) * g * g
        step = rate * m / (np.sqrt(v) + f32(EPSILON))
        # Selecting, not branching, lets the loop run in vector registers.
        mean[i], square[i] = m if g != 0 else mean[i], v if g != 0 else square[i]
        values[i] -= step if g != 0 else f32(0)
        gradient[i] = 0


@kernel
def _march(
    origins: np.ndarray,
    directions: np.ndarray,
    spans: np.ndarray,
    occupied: np.ndarray,
    jitter: np.ndarray,
    distances: np.ndarray,
    lengths: np.ndarray,
) -> None:
    rays, samples = jitter.shape
    for block in numba.prange((rays + 63) // 64):
        hit = np.empty(MARCH_STEPS + 1, np.int32)
        for ray in range(block * 64, min(rays, block * 64 + 64)):
            near, span = spans[ray, 0], spans[ray, 1] - spans[ray, 0]
            steps = min(max(int(np.ceil(span / f32(MARCH_STEP_M))), 1), MARCH_STEPS)
            step, hits, cell = max(span, f32(0)) / f32(steps), 0, f32(OCCUPANCY_CELL_M)
            for index in range(steps):
                t = near + (f32(index) + f32(0.5)) * step
                x = np.int64(np.floor((origins[ray, 0] + directions[ray, 0] * t) / cell)) + CELL_BIAS
                y = np.int64(np.floor((origins[ray, 1] + directions[ray, 1] * t) / cell)) + CELL_BIAS
                z = np.int64(np.floor((origins[ray, 2] + directions[ray, 2] * t) / cell)) + CELL_BIAS
                hit[hits] = index
                hits += occupied[(x ^ (y * PRIME_Y) ^ (z * PRIME_Z)) & (len(occupied) - 1)]
            lengths[ray] = f32(hits) * step / f32(samples)
            for k in range(samples):
                along = (f32(k) + jitter[ray, k]) * f32(hits) / f32(samples)
                nth = min(int(along), hits - 1)
                distances[ray, k] = near + (f32(hit[nth]) + along - f32(nth)) * step if hits else near


def _pairs(table: Tensor) -> np.ndarray:
    """An entry's two features as one complex number, which is one load."""
    return torch.view_as_complex(table).numpy()


def hash_encode(points: Tensor, table: Tensor, scales: Tensor) -> Tensor:
    out = torch.empty(2 * len(table), len(points))
    _encode(points.T.contiguous().numpy(), _pairs(table), scales.numpy(), out.numpy())
    return out


def hash_scatter(points: Tensor, upstream: Tensor, scales: Tensor, gradient: Tensor) -> None:
    _scatter(points.T.contiguous().numpy(), upstream.numpy(), scales.numpy(), _pairs(gradient))


def touched_adam(values: Tensor, gradient: Tensor, moments: Tensor, rate: float) -> None:
    _adam(values.numpy(), gradient.numpy(), moments[0].numpy(), moments[1].numpy(), f32(rate))


def march(
    origins: Tensor, directions: Tensor, spans: Tensor, occupied: Tensor, jitter: Tensor
) -> tuple[Tensor, Tensor]:
    distances, lengths = torch.empty_like(jitter), torch.empty(len(jitter))
    _march(*(x.numpy() for x in (origins, directions, spans, occupied, jitter, distances, lengths)))
    return distances, lengths
