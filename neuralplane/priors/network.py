"""A small head on frozen DINOv2 features that predicts normals, their error and relative depth."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from neuralplane.base.geometry import pixel_rays, resize_intrinsics, unit

HEAD_WEIGHTS = Path(__file__).with_name("normal_head.safetensors")
UPSAMPLING = 4


class Prediction(NamedTuple):
    """At `UPSAMPLING` times the patch grid."""

    normals: Tensor  # (B, H, W, 3), unit, in the camera's frame, facing the camera
    log_depth: Tensor  # (B, H, W), up to a constant for each image
    error: Tensor  # (B, H, W), the expected error of the normal in radians


def patch_grid(size: tuple[int, int], patches: int) -> tuple[int, int]:
    """Columns and rows of about `patches` patches at the aspect ratio of `size` (width, height)."""
    scale = (patches / (size[0] * size[1])) ** 0.5
    return max(2, round(size[0] * scale)), max(2, round(size[1] * scale))


def patch_rays(intrinsics: np.ndarray, size: tuple[int, int], grid: tuple[int, int]) -> Tensor:
    return torch.from_numpy(unit(pixel_rays(resize_intrinsics(intrinsics, size, grid), grid)))


class Block(nn.Module):
    """Mixes neighbouring patches, then channels. Each block sees the rays, which fix the perspective."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.spatial = nn.Conv2d(width, width, 3, padding=1, groups=width)
        self.rays = nn.Linear(3, width)
        self.norm = nn.LayerNorm(width)
        self.channels = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))

    def forward(self, x: Tensor, rays: Tensor) -> Tensor:
        step = self.dilation
        weight, bias = self.spatial.weight, self.spatial.bias
        mixed = functional.conv2d(x.permute(0, 3, 1, 2), weight, bias, padding=step, dilation=step, groups=len(weight))
        context = x.mean(dim=(1, 2), keepdim=True)
        return x + self.channels(self.norm(mixed.permute(0, 2, 3, 1) + x + context) + self.rays(rays))


class NormalHead(nn.Module):
    def __init__(self, features: int = 1536, width: int = 128) -> None:
        super().__init__()
        self.project = nn.Linear(features, width)
        self.blocks = nn.ModuleList(Block(width, dilation) for dilation in (1, 2, 4, 8, 1))
        self.expand = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * 32))
        self.decode = nn.Sequential(
            nn.PixelShuffle(2),
            nn.GELU(),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.GELU(),
            nn.Conv2d(32, 4 * 5, 3, padding=1),
            nn.PixelShuffle(2),
        )

    def forward(self, features: Tensor, rays: Tensor) -> Prediction:
        x = self.project(features)
        for block in self.blocks:
            x = block(x, 3 * rays)
        maps = self.decode(self.expand(x).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        normals = functional.normalize(maps[..., :3], dim=-1)
        return Prediction(normals, maps[..., 3], functional.softplus(maps[..., 4] - 1))
