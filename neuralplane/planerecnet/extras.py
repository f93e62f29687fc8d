"""Libraries that only the ResNets, the annotation files and the evaluation need."""

import importlib
from types import ModuleType

from neuralplane.base.errors import NeuralPlaneError


def import_extra(module: str, purpose: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NeuralPlaneError(f"{purpose} needs {module}; install neuralplane with [planerecnet]") from error
