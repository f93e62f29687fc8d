"""Features that agree on one plane, and differ between planes and between a plane and what is set into it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuralplane.field.hash_grid import Grid, Space

LEVELS, FEATURES = 8, 5


class CoplanarityField(nn.Module):
    def __init__(self, space: Space, grid: Grid) -> None:
        super().__init__()
        self.grid, self.sides = grid(LEVELS, 2.0, 0.06, space), grid(4, 0.4, 0.05, space)
        self.layers = nn.Sequential(
            nn.Linear(2 * LEVELS, 48), nn.ReLU(), nn.Linear(48, 48), nn.ReLU(), nn.Linear(48, FEATURES - 1)
        )

    def plane(self, points: Tensor) -> Tensor:
        """Unit features (..., 4) of surface points, which get no gradient: this field never moves the geometry."""
        encoded = self.grid(points.flatten(0, -2))
        features = self.layers((encoded * (encoded.square().sum(dim=0) + 1e-20).rsqrt()).T)
        return functional.normalize(features, dim=1).unflatten(0, points.shape[:-1])

    def side(self, points: Tensor) -> Tensor:
        """The log odds (N,) that each point is set into its plane."""
        return self.sides(points).sum(dim=0)

    def forward(self, points: Tensor) -> Tensor:
        """Both, as unit features (N, 5)."""
        return functional.normalize(torch.cat([self.plane(points), self.side(points)[:, None].tanh()], dim=1), dim=1)
