"""Plain PyTorch twins of the kernels, written to be read. Tests hold the fused versions to these."""

import itertools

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


def hash_cells(cells: Tensor, entries: int) -> Tensor:
    """The slot of each integer cell (..., 3). Space has no bounds: any cell has a slot."""
    x, y, z = (cells + CELL_BIAS).unbind(-1)
    return (x ^ (y * PRIME_Y) ^ (z * PRIME_Z)) & (entries - 1)


def hash_encode(points: Tensor, table: Tensor, scales: Tensor) -> Tensor:
    """Trilinear features (L · 2, N) of points (N, 3), from a table (L, T, 2) of grids with `scales` cells a metre."""
    position = points * scales[:, None, None]
    cell = position.floor()
    fraction = position - cell
    level = torch.arange(len(table), device=points.device)[:, None]
    features = torch.zeros(len(table), len(points), 2, device=points.device)
    for corner in torch.tensor(list(itertools.product((0, 1), repeat=3)), device=points.device):
        weight = torch.where(corner == 1, fraction, 1 - fraction).prod(dim=-1, keepdim=True)
        features = features + weight * table[level, hash_cells(cell.long() + corner, table.shape[1])]
    return features.transpose(1, 2).flatten(0, 1)


def touched_adam(values: Tensor, gradient: Tensor, moments: Tensor, rate: float) -> None:
    """One Adam step, in place, on the entries that have a gradient; then clear the gradient.

    Entries are touched at different times, so there is no common step count and no bias correction. With these two
    decay rates the first step has the usual size all the same.
    """
    touched = gradient != 0
    moments[0] = torch.where(touched, BETA_1 * moments[0] + (1 - BETA_1) * gradient, moments[0])
    moments[1] = torch.where(touched, BETA_2 * moments[1] + (1 - BETA_2) * gradient**2, moments[1])
    values -= touched * rate * moments[0] / (moments[1].sqrt() + EPSILON)
    gradient.zero_()


def march(
    origins: Tensor, directions: Tensor, spans: Tensor, occupied: Tensor, jitter: Tensor
) -> tuple[Tensor, Tensor]:
    """Spread S samples evenly over the occupied parts of each ray's span (near, far).

    `occupied` is a hashed set of cells and `jitter` (N, S) lies in [0, 1). Returns the samples' distances (N, S) in
    rising order, and the length (N,) that each stands for, which is 0 for a ray that meets nothing.
    """
    near, far = spans[:, :1], spans[:, 1:]
    steps = ((far - near) / MARCH_STEP_M).ceil().clamp(1, MARCH_STEPS)
    step = (far - near).clamp(min=0) / steps
    index = torch.arange(MARCH_STEPS, device=origins.device)
    points = origins[:, None] + directions[:, None] * (near + (index + 0.5) * step)[..., None]
    hit = occupied[hash_cells((points / OCCUPANCY_CELL_M).floor().long(), len(occupied))] & (index < steps)
    hits_so_far = hit.cumsum(dim=1)
    hits, samples = hits_so_far[:, -1:], jitter.shape[1]
    along = (torch.arange(samples, device=origins.device) + jitter) * hits / samples
    nth = torch.minimum(along.floor(), hits - 1)
    distances = near + (torch.searchsorted(hits_so_far, nth.long() + 1) + along - nth) * step
    return torch.where(hits > 0, distances, near), (hits * step / samples)[:, 0]
