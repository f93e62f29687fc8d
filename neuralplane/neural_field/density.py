"""Density and colour."""

import torch
from torch import Tensor, nn

from neuralplane.neural_field.hash_grid import HashGrid

HIDDEN = 16
STEEPNESS = 3.0  # lets density cross its ten or so powers of e within a short schedule


class DensityField(nn.Module):
    def __init__(self, views: int, area_m2: float) -> None:
        super().__init__()
        self.grid = HashGrid(6, 0.8, 0.05, area_m2)
        self.hidden = nn.Linear(self.grid.width, HIDDEN)
        self.log_density = nn.Linear(HIDDEN, 1)
        self.exposure = nn.Parameter(torch.zeros(views, 3))
        self.colour = nn.Sequential(nn.Linear(HIDDEN + 3, 32), nn.ReLU(), nn.Linear(32, 3))

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Density per metre (R, S) and features (HIDDEN, R, S) at points (R, S, 3)."""
        hidden = torch.addmm(self.hidden.bias[:, None], self.hidden.weight, self.grid(points.flatten(0, 1))).relu_()
        raw = STEEPNESS * (self.log_density.weight @ hidden + self.log_density.bias)
        # Capped, but with a gradient past the cap, so that a cell that has become solid can still be cleared.
        density = (raw - (raw - 7).relu().detach()).exp()
        return density.view(points.shape[:2]), hidden.view(HIDDEN, *points.shape[:2])

    def shade(self, features: Tensor, directions: Tensor, view: Tensor) -> Tensor:
        """The colour of each ray from its composited features: one small network pass a ray, not one a sample."""
        return torch.sigmoid(self.colour(torch.cat([features, directions], dim=1)) + self.exposure[view])
