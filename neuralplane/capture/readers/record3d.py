"""A recording of the Record3D app: its "EXR + JPG sequence" export, or the contents of a `.r3d` file."""

import io
import math
import re
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from neuralplane.base.capture import Dropped
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import OPENGL_FROM_OPENCV
from neuralplane.capture.description import NO_POSE, Description, Layer, Shot, UnusableFrame, check_frame_count
from neuralplane.capture.digests import file_digest
from neuralplane.capture.images import confident_depth, open_picture, scaled_depth
from neuralplane.capture.lens import Lens, Size
from neuralplane.capture.listing import IMAGE_SUFFIXES, by_frame, list_files
from neuralplane.capture.poses import as_matrix, pose_from_quaternion, rigid_pose
from neuralplane.capture.text import read_json_object

IMAGES = {"metadata.json": "rgb", "metadata": "rgbd"}
# The keys come in any order, but these are the only long ones, so one of them starts near the top of the file.
OWN_KEYS = re.compile(rb'"(frameTimestamps|perFrameIntrinsicCoeffs)"|"poses"\s*:\s*\[\s*\[([^][,]+,){6}[^][,]+]')
UNTRACKED = [0, 0, 0, 1, 0, 0, 0]
MAX_DEPTH_SIDE = 4096


def find(path: Path) -> Path | None:
    """The metadata file."""
    files = [path] if path.name in IMAGES and path.is_file() else [path / name for name in IMAGES]
    return next(filter(_is_metadata, files), None)


def describe(path: Path) -> Description:
    metadata, folder = read_json_object(path), path.parent / IMAGES[path.name]
    poses = metadata.get("poses")
    if not isinstance(poses, list) or all(pose == UNTRACKED for pose in poses):
        raise NeuralPlaneError(
            f"{path} has no camera poses, which Record3D gives only for the LiDAR camera; "
            f"record with that, or name {folder} to recover the cameras from the images"
        )
    check_frame_count(len(poses), path)
    try:
        size = round(float(metadata["w"])), round(float(metadata["h"]))
        proportions = float(metadata.get("dw", size[0])), float(metadata.get("dh", size[1]))
        lenses, notes = _lenses(metadata, size, len(poses))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise NeuralPlaneError(
            f"{path} has no usable image size or intrinsics in 'w', 'h' and 'K' ({error}); export it again"
        ) from error

    images = by_frame(list_files(folder, IMAGE_SUFFIXES))
    depths = _lzfse_depths(folder, proportions) if folder.name == "rgbd" else _exr_depths(path.parent / "depth")
    shots = []
    for number, (pose, lens) in enumerate(zip(poses, lenses, strict=True)):
        image = images.pop(str(number), None)
        name, depth = image.name if image else f"{number}.jpg", depths.get(str(number))
        shots.append(Shot(name, partial(open_picture, image), lens, partial(_pose, pose), depth=depth))
    dropped = [Dropped(image.name, NO_POSE) for image in images.values()]
    return Description("Record3D", path, shots, True, dropped, notes, calibrated_as_stored=True)


def _is_metadata(path: Path) -> bool:
    if not (path.is_file() and (path.parent / IMAGES[path.name]).is_dir()):
        return False
    with path.open("rb") as file:  # many data sets have a metadata.json beside rgb/
        return path.name == "metadata" or OWN_KEYS.search(file.read(4096)) is not None


def _lenses(metadata: dict[str, Any], size: Size, count: int) -> tuple[list[Lens], list[str]]:
    """Focus and stabilisation change the intrinsics from frame to frame, which older versions do not record."""
    rows = metadata.get("perFrameIntrinsicCoeffs") or []
    if len(rows) == count:
        return [Lens(float(fx), float(fy), float(cx), float(cy), size) for fx, fy, cx, cy in rows], []
    first = Lens.from_matrix(np.array(metadata["K"], float).reshape(3, 3).T, size)  # stored column by column
    note = f"there are intrinsics for {len(rows)} frames and poses for {count}, so the first frame's serve for all"
    return [first] * count, [note] if rows else []


def _pose(entry: object) -> np.ndarray:
    values = as_matrix(entry)
    if values.shape != (7,):
        raise UnusableFrame("its pose is not a quaternion and a position")
    return rigid_pose(pose_from_quaternion(values[4:], values[:4])) @ OPENGL_FROM_OPENCV


def _exr_depths(folder: Path) -> dict[str, Layer | None]:
    return {frame: _layer(file, _read_exr) for frame, file in by_frame(list_files(folder, [".exr"])).items()}


def _lzfse_depths(folder: Path, proportions: tuple[float, float]) -> dict[str, Layer | None]:
    depths, confidences = (by_frame(list_files(folder, [suffix])) for suffix in (".depth", ".conf"))
    return {
        frame: confident_depth(
            _layer(file, lambda path: scaled_depth(_read_lzfse(path, "<f4", proportions), 1.0)),
            _layer(confidences.get(frame), lambda path: _read_lzfse(path, "u1", proportions) > 0),
        )
        for frame, file in depths.items()
    }


def _layer(path: Path | None, read: Callable[[Path], np.ndarray]) -> Layer | None:
    return None if path is None else Layer(partial(read, path), partial(file_digest, path), depth_scale=1)


def _library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise NeuralPlaneError("Record3D's depth needs an extra; install neuralplane with [record3d]") from error


def _read_exr(path: Path) -> np.ndarray:
    """Metres, in the only channel or else in the red one."""
    exr = _library("OpenEXR")
    try:
        content = path.read_bytes()
        first, last = exr.File(io.BytesIO(content), header_only=True).header()["dataWindow"]
        if (last.astype(int) - first).max() >= MAX_DEPTH_SIDE:
            raise ValueError("no depth map is so large")
        channels = exr.File(io.BytesIO(content), separate_channels=True).channels()
        (channel,) = [channels["R"]] if "R" in channels else channels.values()
    except (OSError, RuntimeError, ValueError, KeyError) as error:
        raise _corrupt(path) from error
    return scaled_depth(channel.pixels, 1.0)


def _read_lzfse(path: Path, dtype: str, proportions: tuple[float, float]) -> np.ndarray:
    """A map without a header. Older versions do not state its size, but it has the image's proportions."""
    lzfse = _library("lzfse")
    try:
        values = np.frombuffer(lzfse.decompress(path.read_bytes()), dtype)
        return values.reshape(-1, round(math.sqrt(len(values) * proportions[0] / proportions[1])))
    except (OSError, ValueError, ArithmeticError, MemoryError, lzfse.error) as error:
        # lzfse takes some damage for a lack of room, and reserves more, unused, until that fails.
        raise _corrupt(path) from error


def _corrupt(path: Path) -> UnusableFrame:
    return UnusableFrame(f"the depth file {path.name} is corrupt or unreadable; copy or export it again")
