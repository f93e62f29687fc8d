"""Multi-resolution hash grids: this package's own, over unbounded metric space, and tinycudann's, over a box."""

import math
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor, nn

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.field.kernels import hash_encode, table_zeros


class Space(NamedTuple):
    """How much there is to encode."""

    area_m2: float  # of the surfaces
    corner: Tensor  # (3,) the lowest of a cube around them
    side_m: float


def table_bits(area_m2: float, finest_m: float) -> int:
    """The table grows with the area of the surfaces, so that cells collide as seldom in ten rooms as in one."""
    return min(max(math.ceil(math.log2(1 + area_m2 / finest_m**2)), 14), 21)


class HashGrid(nn.Module):
    scales: Tensor

    def __init__(self, levels: int, coarsest_m: float, finest_m: float, space: Space) -> None:
        super().__init__()
        self.table = nn.Parameter(
            table_zeros((levels, 2 ** table_bits(space.area_m2, finest_m), 2)).uniform_(-1e-4, 1e-4)
        )
        self.register_buffer("scales", torch.logspace(-math.log10(coarsest_m), -math.log10(finest_m), levels))

    def forward(self, points: Tensor) -> Tensor:
        """Features (2 · levels, N) of points (N, 3). With points along the last axis, narrow layers run much faster."""
        return hash_encode(points, self.table, self.scales)


def import_tinycudann(device: torch.device) -> ModuleType:
    remedy = "or leave the setting field.tinycudann false"
    if device.type != "cuda":
        raise NeuralPlaneError(f"tinycudann runs only on a CUDA device; use --device cuda, {remedy}")
    try:
        import tinycudann
    except (ImportError, OSError) as error:  # it raises OSError if it was not built for this GPU
        cause = " ".join(str(error).split())
        raise NeuralPlaneError(f"cannot load tinycudann ({cause}); install tiny-cuda-nn, {remedy}") from error
    return tinycudann


class TinyCudaGrid(nn.Module):
    """The same cell sizes and table from tinycudann, which takes points in the unit cube."""

    def __init__(self, levels: int, coarsest_m: float, finest_m: float, space: Space) -> None:
        super().__init__()
        self.space, coarsest = space, math.ceil(space.side_m / coarsest_m) + 1
        settings = {
            "otype": "HashGrid",
            "n_levels": levels,
            "n_features_per_level": 2,
            "log2_hashmap_size": table_bits(space.area_m2, finest_m),
            "base_resolution": coarsest,
            "per_level_scale": ((space.side_m / finest_m + 1) / coarsest) ** (1 / (levels - 1)),
        }
        tinycudann, seed = import_tinycudann(space.corner.device), int(torch.randint(2**31, ()))
        with torch.cuda.device_of(space.corner):  # in half precision, most gradients here would round to zero
            self.encoding = tinycudann.Encoding(3, settings, seed=seed, dtype=torch.float32)

    def forward(self, points: Tensor) -> Tensor:
        if not len(points):  # CUDA cannot launch a kernel on nothing
            return points.new_zeros(self.encoding.n_output_dims, 0)
        return self.encoding(((points.detach() - self.space.corner) / self.space.side_m).clamp(0, 1)).T


Grid = type[HashGrid] | type[TinyCudaGrid]
