"""Features that agree on one plane and differ between planes."""

from torch import Tensor, nn
from torch.nn import functional

from neuralplane.neural_field.hash_grid import HashGrid

FEATURES = 4


class CoplanarityField(nn.Module):
    def __init__(self, area_m2: float) -> None:
        super().__init__()
        self.grid = HashGrid(8, 2.0, 0.06, area_m2)
        self.layers = nn.Sequential(
            nn.Linear(self.grid.width, 48), nn.ReLU(), nn.Linear(48, 48), nn.ReLU(), nn.Linear(48, FEATURES)
        )

    def forward(self, points: Tensor) -> Tensor:
        """Unit features (N, 4) of surface points, which get no gradient: this field never moves the geometry."""
        return functional.normalize(self.layers(functional.normalize(self.grid(points).T, dim=1)), dim=1)
