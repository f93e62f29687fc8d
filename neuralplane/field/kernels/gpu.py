"""Triton kernels, for CUDA."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from neuralplane.field.kernels import constants

BLOCK = 256
PRIME_Y, PRIME_Z = tl.constexpr(constants.PRIME_Y), tl.constexpr(constants.PRIME_Z)
CELL_BIAS = tl.constexpr(constants.CELL_BIAS)
BETA_1, BETA_2, EPSILON = (
    tl.constexpr(constants.BETA_1),
    tl.constexpr(constants.BETA_2),
    tl.constexpr(constants.EPSILON),
)


@triton.jit
def hash_kernel(
    points: tl.tensor,
    table: tl.tensor,
    scales: tl.tensor,
    features: tl.tensor,
    count: tl.tensor,
    entries: tl.tensor,
    scatter: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Gather `features` from `table`; or, with `scatter`, add them to it. One program takes one level of one block."""
    level = tl.program_id(1).to(tl.int64)
    index = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    live = index < count
    scale = tl.load(scales + level)
    x = tl.load(points + 3 * index, live, other=0.0) * scale
    y = tl.load(points + 3 * index + 1, live, other=0.0) * scale
    z = tl.load(points + 3 * index + 2, live, other=0.0) * scale
    cx, cy, cz = tl.floor(x), tl.floor(y), tl.floor(z)
    ix, iy, iz = cx.to(tl.int64) + CELL_BIAS, cy.to(tl.int64) + CELL_BIAS, cz.to(tl.int64) + CELL_BIAS
    pair = tl.arange(0, 2)[None, :]
    where = features + (2 * level + pair) * count + index[:, None]
    values = tl.zeros((block, 2), tl.float32)
    if scatter:
        values = tl.load(where, live[:, None], other=0.0)
    for corner in tl.static_range(8):
        dx, dy, dz = corner & 1, (corner >> 1) & 1, corner >> 2
        weight = tl.abs(1 - dx - (x - cx)) * tl.abs(1 - dy - (y - cy)) * tl.abs(1 - dz - (z - cz))
        slot = (ix + dx) ^ ((iy + dy) * PRIME_Y) ^ ((iz + dz) * PRIME_Z)
        entry = table + 2 * (level * entries + (slot & (entries - 1)))[:, None] + pair
        if scatter:
            tl.atomic_add(entry, weight[:, None] * values, live[:, None], sem="relaxed")
        else:
            values += weight[:, None] * tl.load(entry, live[:, None], other=0.0)
    if not scatter:
        tl.store(where, values, live[:, None])


@triton.jit
def adam_kernel(
    values: tl.tensor, gradient: tl.tensor, moments: tl.tensor, count: tl.tensor, rate: tl.tensor, block: tl.constexpr
) -> None:
    index = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    g = tl.load(gradient + index, index < count, other=0.0)
    touched = g != 0
    mean = BETA_1 * tl.load(moments + index, touched, other=0.0) + (1 - BETA_1) * g
    square = BETA_2 * tl.load(moments + count + index, touched, other=0.0) + (1 - BETA_2) * g * g
    value = tl.load(values + index, touched, other=0.0) - rate * mean / (tl.sqrt(square) + EPSILON)
    tl.store(values + index, value, touched)
    tl.store(moments + index, mean, touched)
    tl.store(moments + count + index, square, touched)
    tl.store(gradient + index, 0.0, touched)


def _hash(points: Tensor, table: Tensor, scales: Tensor, features: Tensor, scatter: bool) -> None:
    grid = triton.cdiv(len(points), BLOCK), len(table)
    with torch.cuda.device_of(points):
        hash_kernel[grid](points.contiguous(), table, scales, features, len(points), table.shape[1], scatter, BLOCK)


def hash_encode(points: Tensor, table: Tensor, scales: Tensor) -> Tensor:
    out = points.new_empty(2 * len(table), len(points))
    _hash(points, table, scales, out, scatter=False)
    return out


def hash_scatter(points: Tensor, upstream: Tensor, scales: Tensor, gradient: Tensor) -> None:
    _hash(points, gradient, scales, upstream, scatter=True)


def touched_adam(values: Tensor, gradient: Tensor, moments: Tensor, rate: float) -> None:
    with torch.cuda.device_of(values):
        adam_kernel[(triton.cdiv(len(values), 1024),)](values, gradient, moments, len(values), rate, 1024)
