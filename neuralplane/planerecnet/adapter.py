"""The small variant's backbone: a few trained blocks that turn frozen DINOv2 features into a ResNet's four stages."""

from torch import Tensor, nn
from torch.nn import functional

from neuralplane.planerecnet.heads import resize
from neuralplane.priors.network import Block

FEATURES = 1536


class Adapter(nn.Module):
    def __init__(self, fine_width: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(FEATURES, width)
        self.blocks = nn.ModuleList(Block(width, dilation) for dilation in (1, 2, 4, 1))
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 4 * fine_width)

    def forward(self, features: Tensor, rays: Tensor) -> list[Tensor]:
        """From (B, rows, columns, 1536) to maps at 2, 1, 1/2 and 1/4 times that grid."""
        rays = functional.normalize(resize(rays.permute(0, 3, 1, 2), features.shape[1:3]).permute(0, 2, 3, 1), dim=-1)
        x = self.project(features)
        for block in self.blocks:
            x = block(x, 3 * rays)
        x = self.norm(x)
        stages = [functional.pixel_shuffle(self.expand(x).permute(0, 3, 1, 2), 2), x.permute(0, 3, 1, 2)]
        for _ in range(2):
            stages.append(functional.avg_pool2d(stages[-1], 2, ceil_mode=True))
        return stages
