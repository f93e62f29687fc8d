"""Depth from the backbone's stages, guided by the masks through Plane Prior Attention."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuralplane.planerecnet.variants import Variant


def shrunk_masks(kernels: Tensor, mask_features: Tensor, shape: Sequence[int]) -> Tensor:
    """The soft masks (B, N, *shape) of all cells, as a bilinear shrink by 4 would give them.

    That shrink reads only the central 2 × 2 pixels of each block, so the others are never computed.
    """
    rows, columns = (
        ((torch.arange(new, device=kernels.device) + 0.5) * old / new - 0.5).long().clamp(0, old - 2)
        for old, new in zip(mask_features.shape[2:], shape, strict=True)
    )
    total = kernels.new_zeros(len(kernels), len(rows) * len(columns), kernels.shape[1])
    for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
        total += (mask_features[:, :, rows[:, None] + down, columns + right].flatten(2).mT @ kernels.mT).sigmoid_()
    return total.div_(4).unflatten(1, tuple(shape)).permute(0, 3, 1, 2)


def _block(inputs: int, outputs: int) -> nn.Sequential:
    norm = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.01)
    return nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(inputs, outputs, 3), norm, nn.ReLU(inplace=True))


class _Enlarging(nn.Sequential):
    """The checkpoints count the enlargement as layer 0. It takes a shape here, since a patch grid may be odd."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(nn.Identity(), *_block(inputs, outputs))

    def to_shape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return self(x if x.shape[2:] == tuple(shape) else functional.interpolate(x, tuple(shape)))


class DepthDecoder(nn.Module):
    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.zoom, (wide, middle, narrow) = variant.depth_zoom, variant.decoder_widths
        laterals = (nn.Conv2d(inputs, wide, 1) for inputs in variant.stage_widths[::-1])
        self.latlayer1, self.latlayer2, self.latlayer3, self.latlayer4 = laterals
        self.conv1, self.conv2, self.conv3, self.conv4 = (_block(wide, x) for x in (wide, middle, middle, middle))
        self.deconv1 = _Enlarging(wide, wide)
        self.deconv2, self.deconv3, self.deconv4 = (_Enlarging(2 * middle, x) for x in (middle, middle, narrow))
        self.depth_pred = nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(narrow, 1, 3), nn.Softplus())
        cells = sum(grid**2 for grid in variant.grids)
        self.conv1x1 = nn.Sequential(nn.Conv2d(cells, wide, 1)) if variant.attention else None
        self.refine_conv = _block(2 * wide if variant.attention else wide, middle)

    def forward(self, stages: list[Tensor], kernels: Tensor, mask_features: Tensor) -> Tensor:
        c2, c3, c4, c5 = stages
        x = self.deconv1.to_shape(self.conv1(self.latlayer1(c5)), c4.shape[2:])
        if self.conv1x1 is not None:
            attention = self.conv1x1(shrunk_masks(kernels.detach(), mask_features.detach(), c4.shape[2:]))
            x = torch.cat([x, x * attention], dim=1)
        x = self.deconv2.to_shape(torch.cat([self.conv2(self.latlayer2(c4)), self.refine_conv(x)], 1), c3.shape[2:])
        x = self.deconv3.to_shape(torch.cat([self.conv3(self.latlayer3(c3)), x], 1), c2.shape[2:])
        shape = [self.zoom * side for side in c2.shape[2:]]
        return self.depth_pred(self.deconv4.to_shape(torch.cat([self.conv4(self.latlayer4(c2)), x], 1), shape))
