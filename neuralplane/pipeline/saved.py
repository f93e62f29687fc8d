"""What a run keeps so that its map can be textured and regrouped later, without the capture or the stage cache."""

import json
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.config import MapConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import atomic_file
from neuralplane.base.parallel import parallel_map
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.pipeline.saved_layout import FORMAT_VERSION, from_arrays, to_arrays
from neuralplane.plane_map.model import PlaneMap

SAVED = "reconstruction.npz"
JPEG_QUALITY = 92
REMEDY = "run neuralplane reconstruct into that folder again"


class SavedRun(NamedTuple):
    reconstruction: Reconstruction
    map_config: MapConfig
    seed: int


def _equations(folder: Path) -> np.ndarray:
    return np.reshape([[*plane.normal, plane.offset] for plane in PlaneMap.load(folder).planes], (-1, 4))


def _encode(image: np.ndarray) -> np.ndarray:
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]


def _decode(jpeg: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)  # type: ignore[arg-type]


def save_reconstruction(folder: Path, reconstruction: Reconstruction, map_config: MapConfig, seed: int) -> None:
    """Call it once the run's planes.json is in `folder`: the file records which planes it belongs to."""
    jpegs = parallel_map(_encode, reconstruction.views.images)
    arrays = to_arrays(reconstruction) | {
        "planes": _equations(folder),
        "map_config": np.array(json.dumps(asdict(map_config))),
        "seed": np.array(seed),
        "jpegs": np.concatenate(jpegs),
        "jpeg_ends": np.cumsum([len(jpeg) for jpeg in jpegs]),
    }
    with atomic_file(folder / SAVED) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _check_owner(folder: Path, own: np.ndarray) -> None:
    """Planes may have been taken out of planes.json, but none that it holds may be foreign."""
    listed = _equations(folder)
    known = np.isclose(listed[:, None], own, rtol=1e-9, atol=1e-9).all(axis=2).any(axis=1)
    if not known.all() or (len(own) and not len(listed)):
        raise NeuralPlaneError(f"{folder / SAVED} is not from the run that wrote the planes.json beside it; {REMEDY}")


def load_reconstruction(folder: str | Path) -> SavedRun:
    file = Path(folder) / SAVED
    if not file.is_file():
        raise NeuralPlaneError(f"{file}, which holds the run's keyframes and depth, is missing; {REMEDY}")
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            if not 1 <= arrays["format_version"] <= FORMAT_VERSION:
                raise NeuralPlaneError(f"{file} is in the format of another version of neuralplane; {REMEDY}")
            _check_owner(Path(folder), arrays["planes"])
            images = np.stack(parallel_map(_decode, np.split(arrays["jpegs"], arrays["jpeg_ends"][:-1])))
            reconstruction = from_arrays(arrays, images)
            return SavedRun(reconstruction, MapConfig(**json.loads(str(arrays["map_config"]))), int(arrays["seed"]))
    except (OSError, EOFError, KeyError, ValueError, TypeError, zipfile.BadZipFile, cv2.error) as error:
        raise NeuralPlaneError(f"{file} is damaged; {REMEDY}") from error
