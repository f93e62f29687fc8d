"""Posed indoor video in, a compact metric map of the room's planes out."""

import importlib
from typing import TYPE_CHECKING, Any

from neuralplane.base.version import __version__ as __version__

if TYPE_CHECKING:
    from neuralplane.base.capture import Capture as Capture
    from neuralplane.base.config import Config as Config
    from neuralplane.base.config import load_config as load_config
    from neuralplane.base.errors import NeuralPlaneError as NeuralPlaneError
    from neuralplane.capture import capture_from_arrays as capture_from_arrays
    from neuralplane.capture import read_capture as read_capture
    from neuralplane.pipeline import reconstruct as reconstruct
    from neuralplane.pipeline.exporting import export_run as export_run
    from neuralplane.plane_map.model import Plane as Plane
    from neuralplane.plane_map.model import PlaneMap as PlaneMap
    from neuralplane.quality import evaluate as evaluate

# Each name is imported when first used, so that importing the package costs nothing.
_HOMES = {
    "Capture": "base.capture",
    "Config": "base.config",
    "NeuralPlaneError": "base.errors",
    "Plane": "plane_map.model",
    "PlaneMap": "plane_map.model",
    "capture_from_arrays": "capture",
    "evaluate": "quality",
    "export_run": "pipeline.exporting",
    "load_config": "base.config",
    "read_capture": "capture",
    "reconstruct": "pipeline",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'neuralplane' has no attribute '{name}'")
    return getattr(importlib.import_module(f"neuralplane.{_HOMES[name]}"), name)
