"""Density and colour."""

import torch
from torch import Tensor, nn

from neuralplane.field import kernels
from neuralplane.field.hash_grid import Grid, Space

LEVELS, HIDDEN = 6, 16
STEEPNESS = 3.0  # lets density cross its ten or so powers of e within a short schedule


def _layer(inputs: int, outputs: int) -> nn.Parameter:
    """Weights as `nn.Linear` starts them, with the bias as the last column."""
    return nn.Parameter(torch.empty(outputs, inputs + 1).uniform_(-(inputs**-0.5), inputs**-0.5))


class DensityField(nn.Module):
    """Samples are given as their points (3, S, R) and the lengths of ray (S, R) that they stand for."""

    def __init__(self, views: int, space: Space, grid: Grid) -> None:
        super().__init__()
        self.grid = grid(LEVELS, 0.8, 0.05, space)
        self.hidden, self.log_density = _layer(2 * LEVELS, HIDDEN), _layer(HIDDEN, 1)
        self.exposure = nn.Parameter(torch.zeros(views, 3))
        self.colour = nn.Sequential(nn.Linear(HIDDEN + 3, 32), nn.ReLU(), nn.Linear(32, 3))

    def _encoded(self, points: Tensor) -> Tensor:
        return self.grid(points.flatten(1).T).unflatten(1, points.shape[1:])

    def forward(self, points: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The samples' weights (S, R), and each ray's composited features (HIDDEN, R)."""
        return kernels.composite(self._encoded(points), lengths, self.hidden, STEEPNESS * self.log_density)

    def optical_depths(self, points: Tensor, lengths: Tensor) -> Tensor:
        return kernels.optical_depths(self._encoded(points), lengths, self.hidden, STEEPNESS * self.log_density)

    def shade(self, features: Tensor, directions: Tensor, view: Tensor) -> Tensor:
        """The colour of each ray from its composited features: one small network pass a ray, not one a sample."""
        exposure = self.exposure.index_select(0, view)
        return torch.sigmoid(self.colour(torch.cat([features, directions.T]).T) + exposure)
