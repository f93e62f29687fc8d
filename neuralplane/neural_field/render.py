"""Sampling along rays, and compositing. Here rays have unit length, and distances are measured along them."""

from typing import NamedTuple

import torch
from torch import Tensor

from neuralplane.base.kernels import march
from neuralplane.base.kernels.constants import OCCUPANCY_CELL_M
from neuralplane.base.kernels.reference import hash_cells
from neuralplane.neural_field.density import DensityField

NEAR_M = 0.15


class Samples(NamedTuple):
    distance: Tensor  # (R, S), rising
    length: Tensor  # (R, S) of ray that each sample stands for


class Rendering(NamedTuple):
    samples: Samples
    optical_depth: Tensor  # (R, S) of each sample's own interval
    weights: Tensor  # (R, S)
    features: Tensor  # (HIDDEN, R, S)

    def expected_distance(self) -> Tensor:
        return (self.weights * self.samples.distance).sum(dim=1) / (self.weights.sum(dim=1) + 1e-6)

    def median_distance(self) -> Tensor:
        """Where half the light has been stopped; 0 on a ray that never gets so opaque."""
        with torch.no_grad():
            after, half = self.optical_depth.cumsum(dim=1), 0.6931
            k = (after < half).sum(dim=1, keepdim=True).clamp(max=after.shape[1] - 1)
            beyond = (after.gather(1, k) - half) / self.optical_depth.gather(1, k).clamp(min=1e-9)
            distance = self.samples.distance.gather(1, k) + (0.5 - beyond) * self.samples.length.gather(1, k)
            return torch.where(after[:, -1] >= half, distance[:, 0], 0)


def occupancy(points: Tensor) -> Tensor:
    """The hashed set of cells near any of `points`: the only space in which the field has density."""
    fine = (points / (OCCUPANCY_CELL_M / 2)).floor().long()
    occupied = torch.zeros(2**24, dtype=torch.bool, device=points.device)
    for corner in torch.cartesian_prod(*[torch.tensor([-1, 1], device=points.device)] * 3):
        occupied[hash_cells((fine + corner) >> 1, len(occupied))] = True
    return occupied


def sample_free_space(origins: Tensor, directions: Tensor, far: Tensor, occupied: Tensor, jitter: Tensor) -> Samples:
    """Samples before `far`, wherever some view believes that there is a surface."""
    spans = torch.stack([far.clamp(max=NEAR_M), far], dim=1)
    distance, length = march(origins, directions, spans, occupied, jitter)
    return Samples(distance, length[:, None].expand_as(distance))


def sample_window(centre: Tensor, reach: Tensor, jitter: Tensor) -> Samples:
    count = jitter.shape[1]
    length = (2 * reach / count)[:, None]
    distance = (centre - reach)[:, None] + (torch.arange(count, device=jitter.device) + jitter) * length
    return Samples(distance, length.expand_as(distance))


def composite(optical_depth: Tensor) -> Tensor:
    before = optical_depth.cumsum(dim=1) - optical_depth
    return -torch.expm1(-optical_depth) * torch.exp(-before.clamp(max=30))


def render(field: DensityField, origins: Tensor, directions: Tensor, *parts: Samples) -> Rendering:
    samples = Samples(*(torch.cat(values, dim=1) for values in zip(*parts, strict=True)))
    density, features = field(torch.addcmul(origins[:, None], directions[:, None], samples.distance[..., None]))
    optical_depth = density * samples.length
    return Rendering(samples, optical_depth, composite(optical_depth), features)
