"""Sampling along rays, and compositing. Here rays have unit length, and distances are measured along them.

Arrays of S samples on each of R rays are (S, R), so that sums along the rays run in vector registers.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from neuralplane.field.density import DensityField
from neuralplane.field.kernels import march
from neuralplane.field.kernels.constants import OCCUPANCY_CELL_M
from neuralplane.field.kernels.reference import hash_cells

NEAR_M = 0.15
HALF_LIGHT = 0.6931  # the optical depth that stops half of it


class Samples(NamedTuple):
    distance: Tensor  # (S, R), rising
    length: Tensor  # (S, R) of ray that each sample stands for

    def points(self, origins: Tensor, directions: Tensor) -> Tensor:
        """(3, S, R)"""
        return torch.addcmul(origins.T.contiguous()[:, None], directions.T.contiguous()[:, None], self.distance)


class Rendering(NamedTuple):
    samples: Samples
    weights: Tensor  # (S, R)
    features: Tensor  # (HIDDEN, R)

    def expected_distance(self) -> Tensor:
        return (self.weights * self.samples.distance).sum(dim=0) / (self.weights.sum(dim=0) + 1e-6)


def median_distance(samples: Samples, optical_depth: Tensor) -> Tensor:
    """Where half the light has been stopped; 0 on a ray that never gets so opaque."""
    after, half = optical_depth.cumsum(dim=0), HALF_LIGHT
    k = (half - after).sign_().relu_().sum(dim=0, keepdim=True).long().clamp(max=len(after) - 1)
    beyond = (after.gather(0, k) - half) / optical_depth.gather(0, k).clamp(min=1e-9)
    distance = samples.distance.gather(0, k) + (0.5 - beyond) * samples.length.gather(0, k)
    return torch.where(after[-1] >= half, distance[0], 0)


def occupancy(points: Tensor) -> Tensor:
    """The hashed set of cells near any of `points`: the only space in which the field has density."""
    occupied = torch.zeros(2**24, dtype=torch.bool, device=points.device)
    corners = torch.cartesian_prod(*[torch.tensor([-1, 1], device=points.device)] * 3)
    for piece in points.split(2**13 if points.is_cpu else 2**20):
        fine = (piece.T.contiguous() / (OCCUPANCY_CELL_M / 2)).floor().long()
        occupied[hash_cells(((fine[:, None] + corners.T[..., None]) >> 1).movedim(0, -1), len(occupied))] = True
    return occupied


def sample_free_space(origins: Tensor, directions: Tensor, far: Tensor, occupied: Tensor, jitter: Tensor) -> Samples:
    """Samples before `far`, wherever some view believes that there is a surface."""
    spans = torch.stack([far.clamp(max=NEAR_M), far], dim=1)
    distance, length = march(origins, directions, spans, occupied, jitter)
    return Samples(distance, length.expand_as(distance))


def sample_window(centre: Tensor, reach: Tensor, jitter: Tensor) -> Samples:
    length = 2 * reach / len(jitter)
    distance = torch.addcmul(centre - reach, torch.arange(len(jitter), device=jitter.device)[:, None] + jitter, length)
    return Samples(distance, length.expand_as(distance))


def render(field: DensityField, origins: Tensor, directions: Tensor, *parts: Samples) -> Rendering:
    samples = Samples(*(torch.cat(values) for values in zip(*parts, strict=True)))
    return Rendering(samples, *field(samples.points(origins, directions), samples.length))
