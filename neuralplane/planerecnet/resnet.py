"""ResNet with deformable convolutions. Here and in the heads, attributes are named as in the authors' checkpoints."""

from torch import Tensor, nn
from torch.nn import functional

from neuralplane.planerecnet.extras import import_extra


class DeformableConv(nn.Module):
    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.deform = import_extra("torchvision.ops", "a ResNet PlaneRecNet").deform_conv2d
        self.offset_conv = nn.Conv2d(width, 18, 3, stride, 1)
        self.modulator_conv = nn.Conv2d(width, 9, 3, stride, 1)
        self.regular_conv = nn.Conv2d(width, width, 3, stride, 1)
        # It starts as the plain convolution.
        for parameter in (*self.offset_conv.parameters(), *self.modulator_conv.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        reach, conv = max(x.shape[2:]) / 4, self.regular_conv
        offsets, strengths = self.offset_conv(x).clamp(-reach, reach), 2 * self.modulator_conv(x).sigmoid()
        return self.deform(x, offsets, conv.weight, conv.bias, conv.stride, conv.padding, mask=strengths)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, deformable: bool) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, width, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = DeformableConv(width, stride) if deformable else nn.Conv2d(width, width, 3, stride, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = nn.Conv2d(width, 4 * width, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(4 * width)
        self.downsample = nn.Sequential()
        if inputs != 4 * width:
            self.downsample = nn.Sequential(
                nn.Conv2d(inputs, 4 * width, 1, stride, bias=False), nn.BatchNorm2d(4 * width)
            )

    def forward(self, x: Tensor) -> Tensor:
        inner = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()
        return (self.bn3(self.conv3(inner)) + self.downsample(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, blocks: tuple[int, ...], deform_every: int) -> None:
        super().__init__()
        self.layers, inputs = nn.ModuleList(), 64
        for stage, count in enumerate(blocks):
            layer, width = nn.Sequential(), 64 << stage
            for index in range(count):
                stride = 2 if stage and not index else 1
                layer.append(Bottleneck(inputs, width, stride, deformable=stage > 0 and index % deform_every == 0))
                inputs = 4 * width
            self.layers.append(layer)
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)

    def forward(self, pixels: Tensor, rays: Tensor) -> list[Tensor]:
        """Features at strides 4, 8, 16 and 32. Unlike the adapter, it is not told the camera."""
        stages = [functional.max_pool2d(self.bn1(self.conv1(pixels)).relu_(), 3, 2, 1)]
        for layer in self.layers:
            stages.append(layer(stages[-1]))
        return stages[1:]
