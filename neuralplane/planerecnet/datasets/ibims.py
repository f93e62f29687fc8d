"""iBims-1 (Koch et al., 2018): one MATLAB file an image, with its depth's edges and a few labelled planes."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import unit
from neuralplane.planerecnet.examples import Dataset, Example, Truth


def _example(data: dict[str, np.ndarray]) -> Example:
    depth = np.nan_to_num(data["depth"] * (data["mask_invalid"] == 1) * (data["mask_transp"] == 1)).astype(np.float32)
    intrinsics = data["calib"].T - np.array([[0, 0, 1.0], [0, 0, 1], [0, 0, 0]])  # its pixels count from 1
    masks, normals = [], []
    for kind in ("wall", "table", "floor"):
        rows = np.atleast_2d(data[f"mask_{kind}_paras"])
        for number, row in enumerate(rows if rows.size else (), 1):
            right, forward, up = row[4:7]
            masks.append(data[f"mask_{kind}"] == number)
            normals.append([right, -up, forward])
    planes = np.array(masks, bool).reshape(-1, *depth.shape), unit(np.array(normals, np.float32).reshape(-1, 3))
    image, edges = data["rgb"].astype(np.uint8).reshape(*depth.shape, 3), data["edges"].reshape(depth.shape) > 0
    return Example(np.ascontiguousarray(image), Truth(depth, intrinsics, *planes, planes[0].sum(axis=0) > 0, edges))


def _read(path: Path) -> Example:
    try:
        return _example(loadmat(path, simplify_cells=True)["data"])
    except Exception as error:  # SciPy's reader has no one class for a damaged file
        raise NeuralPlaneError(f"{path} is not a file of iBims-1 ({error!r}); remove it from the folder") from error


def read_ibims(files: list[Path]) -> Dataset:
    stamps = [(file.name, file.stat().st_size) for file in files]
    return Dataset([partial(_read, file) for file in files], True, repr(stamps), complete=False)
