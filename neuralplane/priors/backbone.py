"""DINOv2-small, frozen. It is run from its weights alone, since importing transformers costs as much as 25 frames."""

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.networks import low_precision
from neuralplane.priors.weights import loading, network_input, weights_file

PATCH = 14
WIDTH, HEADS = 384, 6
LAYERS = (3, 6, 9, 12)


def _frozen(weights: dict[str, Tensor], *names: str) -> nn.ParameterList:
    """Weight and bias, of several layers side by side."""
    joined = (torch.cat([weights[f"{name}.{kind}"] for name in names]) for kind in ("weight", "bias"))
    return nn.ParameterList(nn.Parameter(values, requires_grad=False) for values in joined)


class Layer(nn.Module):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.norms = nn.ModuleList(_frozen(weights, name) for name in ("norm1", "norm2"))
        self.attend = _frozen(weights, *(f"attention.attention.{name}" for name in ("query", "key", "value")))
        self.mix, self.widen, self.narrow = (
            _frozen(weights, name) for name in ("attention.output.dense", "mlp.fc1", "mlp.fc2")
        )
        self.gains = nn.Buffer(torch.stack([weights[f"layer_scale{k}.lambda1"] for k in (1, 2)]))

    def forward(self, x: Tensor) -> Tensor:
        def normed(step: int) -> Tensor:
            return functional.layer_norm(x, (WIDTH,), *self.norms[step], eps=1e-6)  # type: ignore[misc]

        heads = functional.linear(normed(0), *self.attend).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        x = torch.addcmul(x, functional.linear(attended, *self.mix), self.gains[0])
        hidden = functional.gelu(functional.linear(normed(1), *self.widen))
        return torch.addcmul(x, functional.linear(hidden, *self.narrow), self.gains[1])


def _within(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): values.float() for name, values in weights.items() if name.startswith(prefix)}


class Backbone(nn.Module):
    def __init__(self, name: str = "facebook/dinov2-small") -> None:
        super().__init__()
        with loading(name):
            weights = load_file(weights_file(name))
        start = _within(weights, "embeddings.")
        if "register_tokens" in start or start.get("position_embeddings", torch.zeros(0)).shape != (1, 1370, WIDTH):
            raise NeuralPlaneError(f"'{name}' is not DINOv2-small, which the shipped heads need; name that model")
        self.project = _frozen(start, "patch_embeddings.projection")
        self.class_token = nn.Buffer(start["cls_token"] + start["position_embeddings"][:, :1])
        self.positions = nn.Buffer(start["position_embeddings"][:, 1:].transpose(1, 2).unflatten(2, (37, 37)))
        self.layers = nn.ModuleList(Layer(_within(weights, f"encoder.layer.{k}.")) for k in range(LAYERS[-1]))

    @torch.no_grad()
    def forward(self, images: np.ndarray, grid: tuple[int, int]) -> Tensor:
        """RGB bytes (B, H, W, 3) to features (B, rows, columns, 1536)."""
        device = self.positions.device
        pixels = torch.from_numpy(network_input(images, (grid[0] * PATCH, grid[1] * PATCH))).to(device)
        x = functional.conv2d(pixels, self.project[0], self.project[1], stride=PATCH)
        x += functional.interpolate(self.positions, grid[::-1], mode="bicubic")
        x = torch.cat([self.class_token.expand(len(x), -1, -1), x.flatten(2).transpose(1, 2)], dim=1)
        features = []
        with low_precision(device):
            for number, layer in enumerate(self.layers, 1):
                x = layer(x)
                if number in LAYERS:
                    features.append(functional.layer_norm(x[:, 1:], (WIDTH,)))
        return torch.cat(features, dim=-1).unflatten(1, grid[::-1])
