"""Normals from another estimator: a folder of maps, or a MoGe-2 ONNX file."""

from collections.abc import Callable
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import unit
from neuralplane.base.records import MAP_STRIDE, Views
from neuralplane.base.upright import turned_from_camera

SUPPLIED_ERROR = 0.08  # radians; other estimators do not say how sure they are
MOGE_TOKENS = 1200
SUFFIXES = ".npy", ".png", ".jpg", ".jpeg", ".tif", ".tiff"


def _read_map(path: Path) -> np.ndarray:
    try:
        if path.suffix.lower() == ".npy":
            values = np.squeeze(np.load(path, allow_pickle=False))
            values = np.moveaxis(values, 0, -1) if values.ndim == 3 and len(values) == 3 else values
        else:
            image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
            if image is None or image.ndim != 3:
                raise ValueError("not a colour image")
            values = image[..., 2::-1]
        if values.ndim != 3 or values.shape[2] != 3:
            raise ValueError(f"its shape is {values.shape}")
    except (OSError, EOFError, ValueError, cv2.error) as error:
        raise NeuralPlaneError(f"cannot read the normal map {path} ({error}); save it as height × width × 3") from error
    values = values / np.iinfo(values.dtype).max * 2 - 1 if values.dtype.kind == "u" else values
    return np.nan_to_num(values, posinf=0, neginf=0).astype(np.float32)


def _from_folder(folder: Path, views: Views) -> Callable[[int], np.ndarray]:
    files = {
        x.relative_to(folder).with_suffix("").as_posix(): x
        for x in sorted(folder.rglob("*"), reverse=True)
        if x.suffix.lower() in SUFFIXES
    }

    def read(view: int) -> np.ndarray:
        name = PurePosixPath(str(views.names[view]))
        found = next((files[key] for key in (str(name), str(name.parent / name.stem), name.stem) if key in files), None)
        if found is None:
            raise NeuralPlaneError(f"{folder} has no normal map for the frame {name}; add {name.stem}.npy or .png")
        return _read_map(found)

    return read


def _from_moge(path: Path, views: Views, turns: np.ndarray) -> Callable[[int], np.ndarray]:
    try:
        import onnxruntime
    except ImportError as error:
        raise NeuralPlaneError(f"{path} needs an extra; install neuralplane with [moge]") from error
    try:
        session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no narrower common class
        raise NeuralPlaneError(f"{path} is not an ONNX model; give a MoGe-2 model.onnx or a folder of maps") from error
    inputs, outputs = ({x.name for x in ends} for ends in (session.get_inputs(), session.get_outputs()))
    if inputs != {"image", "num_tokens"} or not {"normal", "mask"} <= outputs:
        raise NeuralPlaneError(f"{path} is not a MoGe-2 model with normals; use one named moge-2-*-normal-onnx")

    def predict(view: int) -> np.ndarray:
        width, height = views.filled_size[view]
        image = np.rot90(views.images[view, :height, :width], turns[view]).transpose(2, 0, 1)[None] / np.float32(255)
        feed = {"image": np.ascontiguousarray(image), "num_tokens": np.array(MOGE_TOKENS, np.int64)}
        normal, mask = session.run(["normal", "mask"], feed)
        return np.rot90(normal[0] * (mask[0, ..., None] > 0.5), -turns[view]) @ turned_from_camera(turns[view])

    return predict


def supplied_normals(source: str, views: Views, turns: np.ndarray) -> np.ndarray:
    """Unit normals (V, h, w, 3) in the cameras' frames; 0 where the source has none."""
    path = Path(source)
    if not path.exists():
        raise NeuralPlaneError(f"{path} does not exist; give a folder of normal maps or a MoGe-2 ONNX file")
    read = _from_folder(path, views) if path.is_dir() else _from_moge(path, views, turns)
    normals = np.zeros((*views.valid.shape, 3), np.float16)
    for view, (width, height) in enumerate(views.filled_size // MAP_STRIDE):
        values = read(view)
        length = np.linalg.norm(values, axis=2, keepdims=True)
        values = values * (np.abs(length - 1) < 0.5)  # black and mid-grey both mean "unknown" in saved pictures
        small = cv2.resize(np.ascontiguousarray(values), (int(width), int(height)), interpolation=cv2.INTER_AREA)
        normals[view, :height, :width] = unit(small) * (np.linalg.norm(small, axis=2, keepdims=True) > 0.5)
    return normals


def put_in(maps: np.ndarray, supplied: np.ndarray | None) -> None:
    """Where normals were supplied, they replace the first three channels of `maps`, and their error the fourth."""
    if supplied is not None:
        known = supplied.any(axis=3)
        maps[known, :3], maps[known, 3] = supplied[known], SUPPLIED_ERROR
