"""Data for training and evaluation, one reader a format."""

from pathlib import Path

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.planerecnet.datasets.annotations import read_annotations
from neuralplane.planerecnet.datasets.captures import read_depth_capture
from neuralplane.planerecnet.datasets.ibims import read_ibims
from neuralplane.planerecnet.examples import Dataset


def read_dataset(
    path: Path, root: Path | None = None, intrinsics: np.ndarray | None = None, depth_unit_m: float | None = None
) -> Dataset:
    """An annotation file, a folder of iBims-1's files, or a capture with depth. The options are for the first."""
    if not path.exists():
        raise NeuralPlaneError(f"{path} does not exist; give an annotation file or a capture with depth")
    if path.suffix.lower() == ".json" and not path.name.startswith("transforms"):
        return read_annotations(path, root or path.parent, intrinsics, depth_unit_m or 0.001)
    if root is not None or intrinsics is not None or depth_unit_m is not None:
        raise NeuralPlaneError(f"{path} is not an annotation file; leave out --root, --intrinsics and --depth-unit")
    files = sorted(path.glob("[!.]*.mat"))
    return read_ibims(files) if files else read_depth_capture(path)
