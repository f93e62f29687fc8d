"""A multi-resolution hash grid over unbounded metric space, with its own sparse optimiser."""

import math

import torch
from torch import Tensor, nn

from neuralplane.base.kernels import hash_encode, touched_adam


class HashGrid(nn.Module):
    scales: Tensor
    moments: Tensor

    def __init__(self, levels: int, coarsest_m: float, finest_m: float, area_m2: float) -> None:
        """The table grows with the area of the surfaces, so that cells collide as seldom in ten rooms as in one."""
        super().__init__()
        entries = 2 ** min(max(math.ceil(math.log2(1 + area_m2 / finest_m**2)), 14), 21)
        self.table = nn.Parameter(torch.empty(levels, entries, 2).uniform_(-1e-4, 1e-4))
        self.register_buffer("scales", torch.logspace(-math.log10(coarsest_m), -math.log10(finest_m), levels))
        self.register_buffer("moments", torch.zeros(2, levels, entries, 2), persistent=False)

    @property
    def width(self) -> int:
        return 2 * len(self.table)

    def forward(self, points: Tensor) -> Tensor:
        """Features (width, N). With the points along the last axis, narrow layers multiply much faster."""
        return hash_encode(points, self.table, self.scales)

    def step(self, rate: float) -> None:
        if self.table.grad is not None:
            touched_adam(self.table.data, self.table.grad, self.moments, rate)
