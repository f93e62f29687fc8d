"""The pyramid and the two SOLOv2 heads. A cell's mask is the sigmoid of its kernel times the mask features."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from neuralplane.planerecnet.variants import Variant


def resize(maps: Tensor, shape: Sequence[int]) -> Tensor:
    """(B, C, H, W) bilinearly to `shape`, which is (rows, columns)."""
    return maps if maps.shape[2:] == tuple(shape) else functional.interpolate(maps, tuple(shape), mode="bilinear")


def with_coordinates(maps: Tensor) -> Tensor:
    batch, _, height, width = maps.shape
    spans = (torch.linspace(-1, 1, count, device=maps.device) for count in (width, height))
    coordinates = torch.stack(torch.meshgrid(*spans, indexing="xy"), dim=-1).expand(batch, -1, -1, -1)
    return torch.cat([maps.permute(0, 2, 3, 1), coordinates], dim=-1).permute(0, 3, 1, 2)


def _units(widths: Sequence[int], groups: int, side: int = 3) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        conv = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
        layers.extend([conv, nn.GroupNorm(groups, outputs), nn.ReLU(inplace=True)])
    return layers


class Pyramid(nn.Module):
    """It runs from fine to coarse, the reverse of a usual feature pyramid."""

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        width = variant.width
        self.lateral_convs = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in variant.stage_widths)
        self.fpn_convs = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in variant.stage_widths)

    def forward(self, stages: list[Tensor]) -> list[Tensor]:
        sums = [self.lateral_convs[0](stages[0])]
        for lateral, stage in zip(self.lateral_convs[1:], stages[1:], strict=True):
            sums.append(lateral(stage) + resize(sums[-1], stage.shape[2:]))
        return [conv(x).relu_() for conv, x in zip(self.fpn_convs, sums, strict=True)]


class InstanceHead(nn.Module):
    def __init__(self, variant: Variant) -> None:
        super().__init__()
        self.grids, width, tower = variant.grids, variant.width, [variant.width] * variant.tower_depth
        self.cate_tower = _units([width, *tower], variant.groups)
        self.kernel_tower = _units([width + 2, *tower], variant.groups)
        self.cate_pred = nn.Conv2d(width, 2, 3, padding=1)
        self.kernel_pred = nn.Conv2d(width, variant.kernel_width, 3, padding=1)

    def forward(self, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Logits (B, N, 2) and kernels (B, N, C) of the cells, by level, then row, then column."""
        finest = resize(levels[0], [side // 2 for side in levels[0].shape[2:]])
        logits, kernels = [], []
        for level, grid in zip([finest, *levels[1:]], self.grids, strict=True):
            cells = resize(with_coordinates(level), (grid, grid))
            logits.append(self.cate_pred(self.cate_tower(cells[:, :-2])).flatten(2).mT)
            kernels.append(self.kernel_pred(self.kernel_tower(cells)).flatten(2).mT)
        return torch.cat(logits, dim=1), torch.cat(kernels, dim=1)


class MaskHead(nn.Module):
    def __init__(self, variant: Variant) -> None:
        super().__init__()
        width, self.convs_all_levels = variant.mask_width, nn.ModuleList()
        for level in range(4):
            inputs = [variant.width + 2 * (level == 3), *[width] * (level - 1)]
            units = {f"conv{index}": _units([count, width], variant.groups) for index, count in enumerate(inputs)}
            self.convs_all_levels.append(nn.ModuleDict(units))
        self.conv_pred = _units([width, variant.kernel_width], variant.groups, side=1)

    def forward(self, levels: list[Tensor]) -> Tensor:
        """The mask features, at the size of the finest level."""
        ends = []
        for level, x in enumerate([*levels[:3], with_coordinates(levels[3])]):
            for index, unit in enumerate(self.convs_all_levels[level].children()):
                x = unit(resize(x, levels[level - index].shape[2:]))
            ends.append(x)
        # The last enlargement is linear and the same for three levels, so they share it.
        return self.conv_pred(ends[0] + resize(ends[1] + ends[2] + ends[3], levels[0].shape[2:]))
