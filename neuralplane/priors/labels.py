"""A small head on frozen DINOv2 features that says what each pixel of an upright image shows.

The shipped weights were trained by `scripts/training/labels.py` on NYU Depth V2 (Silberman, Hoiem, Kohli and Fergus).
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from neuralplane.base.labels import Label

LABEL_WEIGHTS = Path(__file__).with_name("label_head.safetensors")
CHANNELS = 768  # the last of the backbone's channels: layers 9 and 12
UPSAMPLING = 2


class _Block(nn.Module):
    """Mixes neighbouring patches and the mean of the image, then channels."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation, groups=width)
        self.context = nn.Parameter(torch.zeros(width))
        self.channels = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.spatial(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return x + self.channels(x + mixed + self.context * x.mean(dim=(1, 2), keepdim=True))


class LabelHead(nn.Module):
    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.project = nn.Linear(CHANNELS, width)
        self.blocks = nn.Sequential(*(_Block(width, dilation) for dilation in (1, 3, 1)))
        self.classify = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, len(Label) * UPSAMPLING**2))

    def forward(self, features: Tensor) -> Tensor:
        """Features (B, rows, columns, 1536) to logits (B, len(Label), 2 rows, 2 columns), for a softmax over axis 1."""
        x = self.blocks(self.project(features[..., -CHANNELS:].float()))
        return functional.pixel_shuffle(self.classify(x).permute(0, 3, 1, 2), UPSAMPLING)


def load_label_head(device: torch.device | str = "cpu", weights: Path = LABEL_WEIGHTS) -> LabelHead:
    """The trained head, frozen and in float32."""
    head = LabelHead()
    head.load_state_dict(load_file(weights))
    return head.to(device).eval().requires_grad_(False)


def surest_labels(logits: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The label of each pixel of a map of this size, from one image's logits (len(Label), rows, columns)."""
    return cv2.resize(np.ascontiguousarray(logits.transpose(1, 2, 0)), size).argmax(axis=2).astype(np.uint8)
