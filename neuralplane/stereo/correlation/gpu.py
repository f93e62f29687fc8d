"""The Triton kernel, for CUDA."""

import numpy as np
import torch
import triton
import triton.language as tl

from neuralplane.stereo.correlation import comparison as given

TILE = 16  # cells along a side, of which the outermost only serve their neighbours' windows
NOISE, SILENT, INSIDE = tl.constexpr(given.NOISE), tl.constexpr(given.SILENT), tl.constexpr(given.INSIDE)


@triton.jit
def _window_sums(cells: tl.tensor, tile: tl.constexpr) -> tl.tensor:
    band = (tl.abs(tl.arange(0, tile)[:, None] - tl.arange(0, tile)[None, :]) <= 1).to(tl.float32)
    return tl.dot(tl.dot(band, cells, input_precision="ieee"), band, input_precision="ieee")


@triton.jit
def _image_row(matrix: tl.tensor, shift: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    return tl.load(matrix) * x + tl.load(matrix + 1) * y + tl.load(matrix + 2) * z + tl.load(shift)


@triton.jit
def _sample(image: tl.tensor, u: tl.tensor, v: tl.tensor, height: tl.tensor, width: tl.tensor) -> tl.tensor:
    """Bilinear, at places within the image."""
    left, top = tl.minimum(u.to(tl.int32), width - 2), tl.minimum(v.to(tl.int32), height - 2)
    corner = image + top * width + left
    a, b, c, d = tl.load(corner), tl.load(corner + 1), tl.load(corner + width), tl.load(corner + width + 1)
    upper, lower = a + (b - a) * (u - left), c + (d - c) * (u - left)
    return upper + (lower - upper) * (v - top)


@triton.jit(do_not_specialize=["partners"])
def correlate_kernel(
    grey: tl.tensor,
    level: tl.tensor,
    moments: tl.tensor,
    points: tl.tensor,
    others: tl.tensor,
    matrices: tl.tensor,
    shifts: tl.tensor,
    trust: tl.tensor,
    out: tl.tensor,
    partners: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    side: tl.constexpr,
    tile: tl.constexpr,
) -> None:
    """One program takes one step of one tile through all partners."""
    step, steps, height, width = tl.program_id(0), tl.num_programs(0), side * rows, side * columns
    down, across = tl.arange(0, tile)[:, None], tl.arange(0, tile)[None, :]
    row, column = tl.program_id(1) * (tile - 2) + down - 1, tl.program_id(2) * (tile - 2) + across - 1
    live, cell = (row >= 0) & (row < rows) & (column >= 0) & (column < columns), row * columns + column
    share = tl.load(moments + cell, live, other=0.0)
    mean = tl.load(moments + rows * columns + cell, live, other=0.0)
    variance = tl.load(moments + 2 * rows * columns + cell, live, other=0.0)
    zeros = tl.zeros((tile, tile), tl.float32)
    score, count, partner = zeros, zeros, 0
    while partner < partners:
        matrix, shift = matrices + 9 * partner, shifts + 3 * (partner * steps + step)
        total, square, product, inside = zeros, zeros, zeros, zeros
        for within in range(side * side):
            pixel = (side * row + within // side) * width + side * column + within % side
            x = tl.load(points + pixel, live, other=0.0)
            y = tl.load(points + height * width + pixel, live, other=0.0)
            z = tl.load(points + 2 * height * width + pixel, live, other=0.0)
            depth = tl.maximum(_image_row(matrix + 6, shift + 2, x, y, z), 1e-6)
            u, v = _image_row(matrix, shift, x, y, z) / depth, _image_row(matrix + 3, shift + 1, x, y, z) / depth
            near_u, near_v = tl.minimum(tl.maximum(u, 0.0), width - 1.0), tl.minimum(tl.maximum(v, 0.0), height - 1.0)
            seen = _sample(others + partner * height * width, near_u, near_v, height, width) - tl.load(level)
            seen = tl.where(live, seen, 0.0)
            total += seen
            square += seen * seen
            product += seen * tl.load(grey + pixel, live, other=0.0)
            inside += tl.where(live & (near_u == u) & (near_v == v), 1.0, 0.0)
        other_mean = share * _window_sums(total, tile)
        covariance = tl.maximum(share * _window_sums(product, tile) - other_mean * mean, 0.0)
        other_variance = tl.maximum(share * _window_sums(square, tile) - other_mean * other_mean, 0.0)
        squared = covariance * covariance / ((variance + NOISE) * (other_variance + NOISE))
        sees = live & (share * _window_sums(inside, tile) > INSIDE)
        weight = tl.load(trust + partner * rows * columns + cell, sees, other=0.0)
        score += weight * 0.5 * squared * (1 + squared)
        count += weight
        partner += 1
    inner = (down > 0) & (down < tile - 1) & (across > 0) & (across < tile - 1)
    tl.store(out + cell * steps + step, score / (count + SILENT), live & inner)


def correlate(comparison: given.Comparison, device: torch.device) -> np.ndarray:
    (partners, rows, columns), steps = comparison.trust.shape, comparison.shifts.shape[1]
    inputs = [torch.as_tensor(x, device=device).contiguous() for x in comparison]
    out, side = torch.empty(rows, columns, steps, device=device), len(comparison.grey) // rows
    grid = steps, triton.cdiv(rows, TILE - 2), triton.cdiv(columns, TILE - 2)
    with torch.cuda.device_of(out):
        correlate_kernel[grid](*inputs, out, partners, rows, columns, side, TILE)
    return out.cpu().numpy()
