"""The whole network, and what turns images into its input."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from neuralplane.base.config import NormalsConfig
from neuralplane.planerecnet.adapter import Adapter
from neuralplane.planerecnet.depth_decoder import DepthDecoder
from neuralplane.planerecnet.heads import InstanceHead, MaskHead, Pyramid
from neuralplane.planerecnet.resnet import ResNet
from neuralplane.planerecnet.variants import Variant
from neuralplane.priors.backbone import PATCH, Backbone
from neuralplane.priors.network import UPSAMPLING, patch_grid

Size = tuple[int, int]  # width, height
PATCHES = 28 * 21
LONG_SIDE = 640
# The authors' statistics of R, G and B.
MEAN, DEVIATION = np.array([123.68, 116.78, 103.94]), np.array([58.40, 57.12, 57.38])


class Outputs(NamedTuple):
    logits: Tensor  # (B, N, 2); channel 0 is "plane", and channel 1 is only trained towards zero
    kernels: Tensor  # (B, N, C)
    mask_features: Tensor  # (B, C, h, w)
    depth: Tensor  # (B, 1, h', w')
    normal_map: Tensor | None = None  # (B, 4, h, w) a unit normal that faces the camera, and its error in radians


class PlaneRecNet(nn.Module):
    def __init__(self, variant: Variant, metric: bool = True) -> None:
        """`metric` is whether its depth is in metres, or has a free scale in each image."""
        super().__init__()
        self.variant, self.metric = variant, metric
        self.backbone = (
            Adapter(*variant.stage_widths[:2]) if variant.is_small else ResNet(variant.blocks, variant.deform_every)
        )
        self.fpn = Pyramid(variant)
        self.depth_decoder = DepthDecoder(variant)
        self.inst_head = InstanceHead(variant)
        self.mask_head = MaskHead(variant)
        self.normal_pred = nn.Conv2d(variant.stage_widths[0], 4, 3, padding=1) if variant.normal_map else None
        for name, module in self.named_modules():
            if isinstance(module, nn.Conv2d) and not name.startswith("backbone"):
                nn.init.xavier_uniform_(module.weight)
                if module.bias is not None:
                    nn.init.constant_(module.bias, -math.log(99) if name.endswith("cate_pred") else 0)

    def forward(self, inputs: Tensor, rays: Tensor) -> Outputs:
        """`inputs` are an `Encoder`'s. `rays` (B, h, w, 3) are at depth 1, on a grid finer than the patches'."""
        stages = self.backbone(inputs, rays)
        levels = self.fpn(stages)
        logits, kernels = self.inst_head(levels)
        mask_features = self.mask_head(levels)
        outputs = Outputs(logits, kernels, mask_features, self.depth_decoder(stages, kernels, mask_features))
        if self.normal_pred is None:
            return outputs
        normals, error = self.normal_pred(functional.gelu(stages[0])).split(3, dim=1)
        return outputs._replace(
            normal_map=torch.cat([functional.normalize(normals), functional.softplus(error - 1)], 1)
        )


def input_size(variant: Variant, size: Size) -> Size:
    """The size to which an image is stretched. It keeps the aspect ratio as nearly as the network's stride allows."""
    if variant.is_small:
        # The decoder's reflection needs two cells at a quarter of the grid.
        columns, rows = (min(max(count, 5), PATCHES // 5) for count in patch_grid(size, PATCHES))
        return columns * PATCH, rows * PATCH
    width, height = (32 * max(2, round(side * LONG_SIDE / max(size) / 32)) for side in size)
    return width, height


def target_size(variant: Variant, size: Size) -> Size:
    """The size at which the losses compare depth, for an input of `size`."""
    return (size[0] // PATCH * UPSAMPLING, size[1] // PATCH * UPSAMPLING) if variant.is_small else size


def stretch(image: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_LINEAR)


class Encoder:
    """The part that is never trained: DINOv2 for the small variant, and only normalisation for a ResNet."""

    def __init__(self, variant: Variant, device: torch.device, backbone: str = NormalsConfig.backbone) -> None:
        self.device = device
        self.frozen = Backbone(backbone).to(device) if variant.is_small else None

    def __call__(self, images: np.ndarray) -> Tensor:
        """From RGB (B, H, W, 3), 0 to 255, at an `input_size`."""
        if self.frozen is not None:
            grid = images.shape[2] // PATCH, images.shape[1] // PATCH
            return self.frozen(images.clip(0, 255).astype(np.uint8), grid)
        return torch.from_numpy(((images - MEAN) / DEVIATION).astype(np.float32)).to(self.device).permute(0, 3, 1, 2)
