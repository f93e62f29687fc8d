"""Numba kernels."""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor

from neuralplane.field.kernels.constants import (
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
from neuralplane.field.kernels.numba_settings import f32, helper, kernel, serial

u32 = np.uint32
BLOCK = 256  # points whose corners are worked out together, in vector registers, before the table is read
PIECES = 8  # of each level's points, so that more cores than levels have work
ADAM_BLOCK, ADAM_GLANCE = 4096, 64


def _define_add_scaled(typing: Any, total: Any, weight: Any, pair: Any) -> Any:
    """total + weight · pair, where each float64 holds an entry's two float32 features: one load, one operation."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        two = ir.VectorType(ir.FloatType(), 2)
        weights = ir.Constant(two, None)
        for lane in range(2):
            weights = builder.insert_element(weights, arguments[1], ir.IntType(32)(lane))
        product = builder.fmul(weights, builder.bitcast(arguments[2], two), flags=["contract"])
        result = builder.fadd(builder.bitcast(arguments[0], two), product, flags=["contract"])
        return builder.bitcast(result, ir.DoubleType())

    return numba.float64(numba.float64, numba.float32, numba.float64), generate


_add_scaled: Any = intrinsic(_define_add_scaled)


@helper
def _corners(
    axes: np.ndarray, start: int, count: int, scale: float, mask: int, slots: np.ndarray, weights: np.ndarray
) -> None:
    """The slots and weights of a block of points. Corner c of point i is at c · BLOCK + i."""
    xs, ys, zs = axes[0, start:], axes[1, start:], axes[2, start:]
    for i in range(min(count, BLOCK)):
        x, y, z = xs[i] * scale, ys[i] * scale, zs[i] * scale
        cx, cy, cz = np.floor(x), np.floor(y), np.floor(z)
        ix, iy, iz = np.int32(cx) + CELL_BIAS, np.int32(cy) + CELL_BIAS, np.int32(cz) + CELL_BIAS
        x, y, z = x - cx, y - cy, z - cz
        hy, hz = u32(u32(iy) * u32(PRIME_Y)), u32(u32(iz) * u32(PRIME_Z))
        for corner in range(8):
            dx, dy, dz = corner & 1, (corner >> 1) & 1, corner >> 2
            slot = u32(ix + dx) ^ u32(hy + u32(dy * PRIME_Y)) ^ u32(hz + u32(dz * PRIME_Z))
            slots[corner * BLOCK + i] = u32(slot) & u32(mask)
            weights[corner * BLOCK + i] = (x if dx else f32(1) - x) * (
                (y if dy else f32(1) - y) * (z if dz else f32(1) - z)
            )


@helper
def _encode_piece(axes: np.ndarray, entries: np.ndarray, scale: float, piece: int, out: np.ndarray) -> None:
    slots, weights, pairs = np.empty(8 * BLOCK, u32), np.empty(8 * BLOCK, f32), np.empty(BLOCK)
    points, halves = axes.shape[1], pairs.view(f32)
    end = points * (piece + 1) // PIECES
    for start in range(points * piece // PIECES, end, BLOCK):
        count = min(BLOCK, end - start)
        _corners(axes, start, count, scale, len(entries) - 1, slots, weights)
        for i in range(count):
            total = 0.0
            for corner in range(8):
                total = _add_scaled(total, weights[corner * BLOCK + i], entries[slots[corner * BLOCK + i]])
            pairs[i] = total
        first, second = out[0, start:], out[1, start:]
        for i in range(count):
            first[i], second[i] = halves[2 * i], halves[2 * i + 1]


@helper
def _scatter_level(axes: np.ndarray, upstream: np.ndarray, scale: float, entries: np.ndarray) -> None:
    slots, weights, pairs = np.empty(8 * BLOCK, u32), np.empty(8 * BLOCK, f32), np.empty(BLOCK)
    points, halves = axes.shape[1], pairs.view(f32)
    for start in range(0, points, BLOCK):
        count = min(BLOCK, points - start)
        _corners(axes, start, count, scale, len(entries) - 1, slots, weights)
        first, second = upstream[0, start:], upstream[1, start:]
        for i in range(count):
            halves[2 * i], halves[2 * i + 1] = first[i], second[i]
        for i in range(count):
            pair = pairs[i]
            for corner in range(8):
                slot = slots[corner * BLOCK + i]
                entries[slot] = _add_scaled(entries[slot], weights[corner * BLOCK + i], pair)


@kernel
def _encode(axes: np.ndarray, table: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    for job in numba.prange(len(table) * PIECES):
        level, piece = np.int64(job) // PIECES, np.int64(job) % PIECES
        _encode_piece(axes, table[level], scales[level], piece, out[level])


@kernel
def _scatter(axes: np.ndarray, upstream: np.ndarray, scales: np.ndarray, gradient: np.ndarray) -> None:
    for level in numba.prange(len(gradient)):
        _scatter_level(axes, upstream[level], scales[level], gradient[level])


@serial
def _adam_block(
    all_values: np.ndarray, all_gradient: np.ndarray, moments: np.ndarray, rate: np.float32, first: int
) -> None:
    for start in range(first, min(first + ADAM_BLOCK, len(all_values)), ADAM_GLANCE):
        gradient, touched = all_gradient[start : start + ADAM_GLANCE], False
        for i in range(len(gradient)):
            touched |= gradient[i] != 0
        if not touched:  # most of a large scene's table, whose other three arrays need not be read
            continue
        values, mean, square = all_values[start:], moments[0, start:], moments[1, start:]
        for i in range(len(gradient)):
            g = gradient[i]
            m = f32(BETA_1) * mean[i] + f32(1 - BETA_1) * g
            v = f32(BETA_2) * square[i] + f32(1 - BETA_2) * g * g
            step = rate * m / (np.sqrt(v) + f32(EPSILON))
            # Selecting, not branching, lets the loop run in vector registers.
            mean[i], square[i] = m if g != 0 else mean[i], v if g != 0 else square[i]
            values[i] -= step if g != 0 else f32(0)
            gradient[i] = 0


@kernel
def _adam(values: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: np.float32) -> None:
    for block in numba.prange((len(values) + ADAM_BLOCK - 1) // ADAM_BLOCK):
        _adam_block(values, gradient, moments, rate, block * ADAM_BLOCK)


@helper
def _march_block(
    origins: np.ndarray,
    directions: np.ndarray,
    spans: np.ndarray,
    occupied: np.ndarray,
    jitter: np.ndarray,
    distances: np.ndarray,
    lengths: np.ndarray,
    start: int,
) -> None:
    samples, rays = jitter.shape
    slots, hit = np.empty(MARCH_STEPS + 32, u32), np.empty(MARCH_STEPS + 1, f32)
    for ray in range(start, min(rays, start + BLOCK)):
        near, span = spans[ray, 0], spans[ray, 1] - spans[ray, 0]
        steps = min(max(int(np.ceil(span / f32(MARCH_STEP_M))), 1), MARCH_STEPS)
        step, hits, cell = max(span, f32(0)) / f32(steps), 0, f32(OCCUPANCY_CELL_M)
        ox, oy, oz = origins[ray, 0] / cell, origins[ray, 1] / cell, origins[ray, 2] / cell
        dx, dy, dz = directions[ray, 0] / cell, directions[ray, 1] / cell, directions[ray, 2] / cell
        for index in range(-(-steps // 32) * 32):  # whole vector registers
            t = near + (f32(np.int32(index)) + f32(0.5)) * step
            x = np.int32(np.floor(ox + dx * t)) + CELL_BIAS
            y = np.int32(np.floor(oy + dy * t)) + CELL_BIAS
            z = np.int32(np.floor(oz + dz * t)) + CELL_BIAS
            slots[index] = (u32(x) ^ u32(u32(y) * u32(PRIME_Y)) ^ u32(u32(z) * u32(PRIME_Z))) & u32(len(occupied) - 1)
        for index in range(steps):
            hit[np.uint64(hits)] = index
            hits += occupied[slots[index]]
        share = f32(hits) / f32(samples)
        lengths[ray] = share * step
        for k in range(samples):
            along = (f32(k) + jitter[k, ray]) * share
            nth = min(int(along), hits - 1)
            distances[k, ray] = near + (hit[nth] + along - f32(nth)) * step if hits else near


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
    for block in numba.prange((len(lengths) + BLOCK - 1) // BLOCK):
        _march_block(origins, directions, spans, occupied, jitter, distances, lengths, np.int64(block) * BLOCK)


def _pairs(table: Tensor) -> np.ndarray:
    """The table (L, T) as `_add_scaled` takes it."""
    return table.numpy().view(np.float64)[..., 0]


def hash_encode(points: Tensor, table: Tensor, scales: Tensor) -> Tensor:
    out = torch.empty(2 * len(table), len(points))
    _encode(points.T.contiguous().numpy(), _pairs(table), scales.numpy(), out.unflatten(0, (-1, 2)).numpy())
    return out


def hash_scatter(points: Tensor, upstream: Tensor, scales: Tensor, gradient: Tensor) -> None:
    _scatter(points.T.contiguous().numpy(), upstream.unflatten(0, (-1, 2)).numpy(), scales.numpy(), _pairs(gradient))


def touched_adam(values: Tensor, gradient: Tensor, moments: Tensor, rate: float) -> None:
    arguments = values.numpy(), gradient.numpy(), moments.numpy(), f32(rate)
    if len(values) <= ADAM_BLOCK:  # a small layer, for which waking the other threads costs more than the work
        _adam_block(*arguments, 0)
    else:
        _adam(*arguments)


def march(
    origins: Tensor, directions: Tensor, spans: Tensor, occupied: Tensor, jitter: Tensor
) -> tuple[Tensor, Tensor]:
    distances, lengths = torch.empty(jitter.shape), torch.empty(len(origins))
    _march(*(x.contiguous().numpy() for x in (origins, directions, spans, occupied, jitter, distances, lengths)))
    return distances, lengths
