"""Plain PyTorch twins of the kernels, written to be read. Tests hold the fused versions to these."""

import itertools

import torch
from torch import Tensor

from neuralplane.field.kernels.constants import (
    BETA_1,
    BETA_2,
    CELL_BIAS,
    EPSILON,
    MARCH_STEP_M,
    MARCH_STEPS,
    MAX_LOG_DENSITY,
    MIN_LIGHT,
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

    `occupied` is a hashed set of cells and `jitter` (S, N) lies in [0, 1). Returns the samples' distances (S, N) in
    rising order, and the length (N,) that each stands for, which is 0 for a ray that meets nothing.
    """
    near, far = spans[:, :1], spans[:, 1:]
    steps = ((far - near) / MARCH_STEP_M).ceil().clamp(1, MARCH_STEPS)
    step = (far - near).clamp(min=0) / steps
    index = torch.arange(MARCH_STEPS, device=origins.device)
    points = origins[:, None] + directions[:, None] * (near + (index + 0.5) * step)[..., None]
    hit = occupied[hash_cells((points / OCCUPANCY_CELL_M).floor().long(), len(occupied))] & (index < steps)
    hits_so_far = hit.cumsum(dim=1)
    hits, samples = hits_so_far[:, -1:], len(jitter)
    along = (torch.arange(samples, device=origins.device) + jitter.T).contiguous() * hits / samples
    nth = torch.minimum(along.floor(), hits - 1)
    distances = near + (torch.searchsorted(hits_so_far, nth.long() + 1) + along - nth) * step
    return torch.where(hits > 0, distances, near).T, (hits * step / samples)[:, 0]


def _hidden(encoded: Tensor, first: Tensor) -> Tensor:
    return torch.addmm(first[:, -1:], first[:, :-1], encoded.flatten(1)).relu()


def _optical_depths(hidden: Tensor, lengths: Tensor, last: Tensor) -> Tensor:
    raw = torch.addmm(last[:, -1:], last[:, :-1], hidden).view(lengths.shape)
    # Capped, but with a gradient past the cap, so that a cell that has become solid can still be cleared.
    return (raw - (raw - MAX_LOG_DENSITY).relu().detach()).exp() * lengths


def optical_depths(encoded: Tensor, lengths: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """Density times length (S, R), for S samples on each of R rays.

    Log density comes from their features `encoded` (F, S, R) through the layers `first` (H, F + 1), a ReLU and
    `last` (1, H + 1). A layer's last column is its bias.
    """
    return _optical_depths(_hidden(encoded, first), lengths, last)


def composite(encoded: Tensor, lengths: Tensor, first: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's share (S, R) of its ray's light, and the hidden layer summed with those weights (H, R)."""
    hidden = _hidden(encoded, first)
    optical = _optical_depths(hidden, lengths, last)
    weights = -torch.expm1(-optical) * torch.exp(optical - optical.cumsum(dim=0)).clamp(min=MIN_LIGHT)
    return weights, (hidden.view(-1, *weights.shape) * weights).sum(dim=1)
