"""The primitives' planes as the field learns them: each may tilt about its own centre, and slide."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from neuralplane.base.records import Primitives

TILT = 0.15  # radians that a plane tilts, at the pace at which it slides a metre


class LearnedPlanes(nn.Module):
    normals: Tensor
    centres: Tensor

    def __init__(self, primitives: Primitives, centres: Tensor) -> None:
        super().__init__()
        self.residuals = nn.Parameter(torch.zeros(len(centres), 4))
        self.register_buffer("normals", torch.tensor(primitives.normals_world))
        self.register_buffer("centres", centres)

    def forward(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """The unit normals of these primitives, and a point on each."""
        residuals, normals = self.residuals[index], self.normals[index]
        tilted = functional.normalize(normals + TILT * residuals[:, :3], dim=1)
        return tilted, self.centres[index] + residuals[:, 3:] * normals

    @torch.no_grad()
    def refined(self, primitives: Primitives, camera_centres: np.ndarray) -> Primitives:
        normals, centres = (x.cpu().numpy() for x in self(torch.arange(len(self.centres), device=self.centres.device)))
        distance = ((camera_centres[primitives.view] - centres) * normals).sum(axis=1).astype(np.float32)
        return replace(primitives, normals_world=normals, distance=distance)
