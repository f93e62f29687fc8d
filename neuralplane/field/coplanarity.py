"""Features that agree on one plane and differ between planes."""

from torch import Tensor, nn
from torch.nn import functional

from neuralplane.field.hash_grid import Grid, Space

LEVELS, FEATURES = 8, 4


class CoplanarityField(nn.Module):
    def __init__(self, space: Space, grid: Grid) -> None:
        super().__init__()
        self.grid = grid(LEVELS, 2.0, 0.06, space)
        self.layers = nn.Sequential(
            nn.Linear(2 * LEVELS, 48), nn.ReLU(), nn.Linear(48, 48), nn.ReLU(), nn.Linear(48, FEATURES)
        )

    def forward(self, points: Tensor) -> Tensor:
        """Unit features (..., 4) of surface points, which get no gradient: this field never moves the geometry."""
        encoded = self.grid(points.flatten(0, -2))
        features = self.layers((encoded * (encoded.square().sum(dim=0) + 1e-20).rsqrt()).T)
        return functional.normalize(features, dim=1).unflatten(0, points.shape[:-1])
