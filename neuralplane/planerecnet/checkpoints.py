"""Weights on disk: the authors' `.pth` files and our safetensors. Neither can run code as it loads."""

import json
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import write_atomically
from neuralplane.planerecnet.network import PlaneRecNet
from neuralplane.planerecnet.variants import RESNET_50, RESNET_101, SMALL, Variant

SHIPPED_WEIGHTS = Path(__file__).with_name("small.safetensors")
REMEDY = "give one of the authors' PlaneRecNet checkpoints, or one from `neuralplane planerecnet train`"


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A state dict, and the notes saved with it."""
    if not path.is_file():
        raise NeuralPlaneError(f"there is no file {path}; {REMEDY}")
    try:
        if path.suffix == ".safetensors":
            with safe_open(path, "pt") as file:
                return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
        tensors = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise NeuralPlaneError(f"{path} is damaged, or holds more than tensors; {REMEDY}") from error
    if not isinstance(tensors, dict) or not all(type(k) is str and isinstance(x, Tensor) for k, x in tensors.items()):
        raise NeuralPlaneError(f"{path} is not a plain table of tensors; {REMEDY}")
    return tensors, {}


def _variant_of(tensors: dict[str, Tensor]) -> Variant:
    deep = "backbone.layers.2.22.conv1.weight" in tensors
    variant = SMALL if "backbone.project.weight" in tensors else RESNET_101 if deep else RESNET_50
    normal_map = variant.normal_map and "normal_pred.weight" in tensors
    return replace(variant, attention="depth_decoder.conv1x1.0.weight" in tensors, normal_map=normal_map)


def first_mismatch(found: dict[str, Tensor], wanted: dict[str, Tensor]) -> str | None:
    for name, tensor in wanted.items():
        if name not in found:
            return f"it lacks {name}"
        if found[name].shape != tensor.shape:
            return f"its {name} is {list(found[name].shape)}, not {list(tensor.shape)}"
        if not found[name].isfinite().all():
            return f"its {name} is not finite"
    return next((f"it also has {name}" for name in found if name not in wanted), None)


def load_network(path: str | Path | None = None) -> PlaneRecNet:
    """On the CPU, ready for inference. Without a path, the shipped model."""
    path = Path(path or SHIPPED_WEIGHTS)
    tensors, notes = read_tensors(path)
    network = PlaneRecNet(_variant_of(tensors), metric=notes.get("metric") != "false")
    if mismatch := first_mismatch(tensors, network.state_dict()):
        raise NeuralPlaneError(f"{path} does not fit the {network.variant.name} PlaneRecNet ({mismatch}); {REMEDY}")
    network.load_state_dict(tensors)
    return network.eval()


def save_network(network: PlaneRecNet, path: Path) -> None:
    tensors = {name: x.cpu().contiguous() for name, x in network.state_dict().items()}
    write_atomically(path, save(tensors, {"metric": json.dumps(network.metric)}))
