"""The device on which the networks and the field run."""

import importlib.util
import re
from typing import TYPE_CHECKING

from neuralplane.base.errors import NeuralPlaneError

if TYPE_CHECKING:
    import torch


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", name):
        raise NeuralPlaneError(f"there is no device '{name}'; choose auto, cpu, cuda or cuda:N")
    import torch

    usable = name != "cpu" and torch.cuda.is_available() and importlib.util.find_spec("triton") is not None
    if name in ("auto", "cpu"):
        return torch.device("cuda" if usable else "cpu")
    if not usable or int(name.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise NeuralPlaneError(f"the device '{name}' is not available to PyTorch and Triton here; use --device cpu")
    return torch.device("cuda", int(name.partition(":")[2] or 0))
