"""`transforms.json`, as nerfstudio, instant-ngp and the Blender data sets write it."""

import math
import os
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from neuralplane.base.capture import Dropped
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import OPENGL_FROM_OPENCV
from neuralplane.capture.description import NO_POSE, Description, Layer, Shot, UnusableFrame, check_frame_count
from neuralplane.capture.images import depth_file, mask_file, open_picture
from neuralplane.capture.lens import BROWN, Lens
from neuralplane.capture.listing import Finder, natural_order, unlisted_images
from neuralplane.capture.panoramas import EQUIRECTANGULAR
from neuralplane.capture.poses import as_matrix, rigid_pose
from neuralplane.capture.text import read_json_object

DISTORTION_KEYS = ["k1", "k2", "k3", "k4", "p1", "p2"]
PERSPECTIVE_MODELS = ["SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV"]
NGP_MASK_PREFIX = "dynamic_mask_"

Entry = dict[str, Any]  # a frame's keys, laid over those at the top of the file


def find(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() == ".json" else None
    return next((path / name for name in ("transforms.json", "transforms_train.json") if (path / name).is_file()), None)


def describe(path: Path, image_folder: Path | None = None, with_masks: bool = True) -> Description:
    """`image_folder` is where the images' paths start from, if not the file's own folder."""
    entries, notes = _entries(path)
    finder, root = Finder(), path.parent.absolute()
    files = [_image(finder, image_folder or root, entry["file_path"]) for entry in entries]
    found = [file for file in files if file]
    common = Path(os.path.commonpath([file.parent for file in found])) if found else root

    shots, dropped, attached = [], [], []
    for entry, file in zip(entries, files, strict=True):
        name = file.relative_to(common).as_posix() if file else PureWindowsPath(entry["file_path"]).name
        try:
            if file is None:
                raise UnusableFrame(f"its image file is missing ({entry['file_path']})")
            mask, mask_path = _mask(entry, file, root, finder) if with_masks else (None, None)
            depth, depth_path = _depth(entry, root, finder)
            lens = _lens(entry, file, path)
        except UnusableFrame as error:
            dropped.append(Dropped(name, str(error)))
            continue
        except (TypeError, ValueError, ArithmeticError) as error:
            raise NeuralPlaneError(
                f"{path} has a value that is not a usable number for {name} ({error}); correct it"
            ) from error
        attached += [mask_path, depth_path]
        shots.append(Shot(name, partial(open_picture, file), lens, partial(_pose, entry), mask, depth))
    shots.sort(key=lambda shot: natural_order(shot.name))
    unposed = set(unlisted_images(found)) - set(attached)
    dropped += [Dropped(file.relative_to(common).as_posix(), NO_POSE) for file in unposed]
    return Description("transforms.json", path, shots, False, dropped, notes, calibrated_as_stored=True)


def _entries(path: Path) -> tuple[list[Entry], list[str]]:
    top = read_json_object(path)
    frames, test_frames = top.pop("frames", None), top.pop("test_frames", None)
    if not isinstance(frames, list):
        raise NeuralPlaneError(f"{path} has no list of 'frames'; name a transforms.json or the capture's folder")
    frames += test_frames if isinstance(test_frames, list) else []
    check_frame_count(len(frames), path)
    for index, frame in enumerate(frames):
        if not isinstance(frame, dict) or not isinstance(frame.get("file_path"), str):
            raise NeuralPlaneError(
                f"entry {index} of 'frames' in {path} has no 'file_path'; add it or remove the entry"
            )
    entries = [top | {key: value for key, value in frame.items() if value is not None} for frame in frames]
    repeated = sorted(
        {key for entry in entries for key in top if entry[key] is not top[key] and entry[key] != top[key]}
    )
    note = f"frames have their own {', '.join(repeated)}; these were used, though nerfstudio would use those at the top"
    return entries, [note] if repeated else []


def _image(finder: Finder, root: Path, written: str) -> Path | None:
    """Where the path leads; failing that, the same name in the folders that people keep when they move a project."""
    parts = PureWindowsPath(written)
    kept = [f"{parts.parent.name}{reduction}" for reduction in ("", "_2", "_4", "_8")]
    places = [written, *(f"{folder}/{parts.name}" for folder in [*kept, "images"] if folder)]
    return next(filter(None, (finder.find(root, place) for place in places)), None)


def _mask(entry: Entry, image: Path, root: Path, finder: Finder) -> tuple[Layer | None, Path | None]:
    if entry.get("mask_path"):
        file = finder.find(root, str(entry["mask_path"]))
        if file is None:
            raise UnusableFrame(f"its mask is missing ({entry['mask_path']})")
        return mask_file(file), file
    file = finder.find(image.parent, f"{NGP_MASK_PREFIX}{image.stem}.png")
    return mask_file(file, usable=range(1)), file


def _depth(entry: Entry, root: Path, finder: Finder) -> tuple[Layer | None, Path | None]:
    written = entry.get("depth_file_path") or entry.get("depth_path")
    file = finder.find(root, str(written)) if written else None
    scale = entry.get("integer_depth_scale", 0.001 if entry.get("depth_file_path") else None)
    return depth_file(file, float(scale)) if scale else None, file


def _pose(entry: Entry) -> np.ndarray:
    if entry.get("transform_matrix") is None:
        raise UnusableFrame(NO_POSE)
    return rigid_pose(as_matrix(entry["transform_matrix"])) @ OPENGL_FROM_OPENCV


def _lens(entry: Entry, image: Path, path: Path) -> Lens:
    model = str(entry.get("camera_model") or "OPENCV").upper()
    if model == "EQUIRECTANGULAR":
        return EQUIRECTANGULAR
    fisheye = model == "OPENCV_FISHEYE" or entry.get("is_fisheye") in (True, "true")
    other = next((key for key in ("latlong", "equirectangular", "ftheta_p0") if entry.get(key)), None)
    if other or not (fisheye or model in PERSPECTIVE_MODELS):
        raise NeuralPlaneError(f"{path} has an unsupported camera ({other or model}); export perspective views")

    stated = entry.get("w") is not None and entry.get("h") is not None
    in_pixels = all(entry.get(key) is not None for key in ("fl_x", "cx", "cy"))
    width, height = (round(float(entry["w"])), round(float(entry["h"]))) if stated else open_picture(image).size
    fx, fy = _focal_length(entry, "x", width), _focal_length(entry, "y", height)
    fx, fy = fy if fx is None else fx, fx if fy is None else fy
    if fx is None or fy is None:
        raise NeuralPlaneError(f"{path} gives no focal length for {image.name}; add 'fl_x' or 'camera_angle_x'")
    cx, cy = float(entry.get("cx", width / 2)) - 0.5, float(entry.get("cy", height / 2)) - 0.5
    listed = entry.get("distortion_params") or [entry.get(key) or 0 for key in DISTORTION_KEYS]
    distortion = tuple(float(value) for value in [*listed, *[0] * 6][:6])
    size = (width, height) if stated or not in_pixels else None
    return Lens(fx, fy, cx, cy, size, *(("OPENCV_FISHEYE", distortion[:4]) if fisheye else (BROWN, distortion)))


def _focal_length(entry: Entry, axis: str, length: int) -> float | None:
    if (degrees := entry.get(f"{axis}_fov")) is not None:
        return length / 2 / math.tan(math.radians(float(degrees)) / 2)
    if (pixels := entry.get(f"fl_{axis}")) is not None:
        return float(pixels)
    if (radians := entry.get(f"camera_angle_{axis}")) is not None:
        return length / 2 / math.tan(float(radians) / 2)
    # Many writers turn a failed calibration's NaN into null, so that is not the same as leaving the key out.
    if null := entry.keys() & {f"{axis}_fov", f"fl_{axis}", f"camera_angle_{axis}"}:
        raise ValueError(f"'{min(null)}' is null")
    return None
