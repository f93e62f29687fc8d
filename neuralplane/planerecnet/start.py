"""The network that a training run starts from."""

import re
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.planerecnet.checkpoints import first_mismatch, load_network, read_tensors
from neuralplane.planerecnet.network import PlaneRecNet
from neuralplane.planerecnet.variants import Variant
from neuralplane.priors.weights import weights_file

IMAGENET = {"resnet50": "timm/resnet50.tv_in1k", "resnet101": "timm/resnet101.tv_in1k"}


def _imagenet_file(source: str) -> Path:
    if Path(source).exists():
        return Path(source)
    try:
        return weights_file(source)
    except Exception as error:  # the hub client and its HTTP library share no base class
        raise NeuralPlaneError(
            f"cannot get the ImageNet weights '{source}' ({type(error).__name__}); "
            "give --imagenet another hub name or a file, or pass --from-scratch"
        ) from error


def load_imagenet(network: PlaneRecNet, source: str) -> None:
    """From a file or a hub model with torchvision's names. A deformable convolution starts as the plain one."""
    own, renamed = network.backbone.state_dict(), {}
    for name, tensor in read_tensors(_imagenet_file(source))[0].items():
        name = re.sub(r"^layer(\d)", lambda found: f"layers.{int(found[1]) - 1}", name)
        if not name.startswith("fc."):
            renamed[name if name in own else name.replace("conv2.", "conv2.regular_conv.")] = tensor
    added = {name: x for name, x in own.items() if re.search(r"offset_conv|modulator_conv|conv\.bias|tracked", name)}
    tensors = {name: x * 0 for name, x in added.items()} | renamed
    if mismatch := first_mismatch(tensors, own):
        raise NeuralPlaneError(f"{source} is not a {network.variant.name} ({mismatch}); give --imagenet one that is")
    network.backbone.load_state_dict(tensors)


def starting_network(variant: Variant, imagenet: str | None, from_scratch: bool) -> PlaneRecNet:
    """The small variant starts as the shipped model, and a ResNet from ImageNet."""
    if variant.is_small and imagenet:
        raise NeuralPlaneError("the small variant has no ResNet; leave out --imagenet, or choose a --variant")
    if variant.is_small and not from_scratch:
        return load_network()
    network = PlaneRecNet(variant)
    if not from_scratch:
        load_imagenet(network, imagenet or IMAGENET[variant.name])
    return network
