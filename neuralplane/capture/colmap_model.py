"""The cameras of one COLMAP model, text or binary, through pycolmap."""

import mmap
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import check_frame_count
from neuralplane.capture.lens import Lens
from neuralplane.capture.listing import natural_order
from neuralplane.capture.poses import pose_from_quaternion
from neuralplane.capture.text import parse_numbers, read_lines

MODEL_FILES = [f"{part}.{form}" for part in ("cameras", "images", "points3D") for form in ("bin", "txt")]
IMAGE_HEADER = 64  # bytes in images.bin: id, pose and camera id; then come the name and the keypoints
KEYPOINT = 24


@dataclass(frozen=True)
class Registered:
    name: str
    lens: Lens
    translation: np.ndarray  # of camera from world, like the rotation
    xyzw: np.ndarray

    def read_pose(self) -> np.ndarray:
        rotation = pose_from_quaternion(np.zeros(3), self.xyzw)[:3, :3].T
        with np.errstate(invalid="ignore"):  # a pose that is not finite is dropped later
            return np.column_stack([rotation, -rotation @ self.translation])


def is_model(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("cameras.bin", "cameras.txt"))


def read_model(path: Path) -> list[Registered]:
    """The posed images, by name. `path` is the model's folder, or one of its files to choose text or binary."""
    folder = path.parent if path.is_file() else path
    binary = path.suffix == ".bin" if path.is_file() else (folder / "cameras.bin").is_file()
    with quiet_pycolmap() as pycolmap, tempfile.TemporaryDirectory() as bare:
        try:
            # pycolmap is given a copy without points, which are most of a model and of no use here.
            names = (_copy_binary if binary else _copy_text)(folder, Path(bare))
            model = pycolmap.Reconstruction(bare)
            length = 8 + sum(24 + 8 * len(camera.params) for camera in model.cameras.values())
            if binary and length > (folder / "cameras.bin").stat().st_size:
                raise ValueError("cameras.bin ends early")
            lenses = {index: _lens(camera, folder) for index, camera in model.cameras.items()}
            registered = [
                Registered(
                    names[index].replace("\\", "/"),
                    lenses[image.camera_id],
                    np.array(image.cam_from_world().translation),
                    np.array(image.cam_from_world().rotation.quat),
                )
                for index, image in model.images.items()
                if image.has_pose
            ]
        except (ValueError, LookupError, RuntimeError, MemoryError) as error:  # C++ exceptions, as pybind11 maps them
            cause = re.sub(r"^\[.*?\]", "", " ".join(str(error).split())).strip()
            raise NeuralPlaneError(
                f"the COLMAP model in {folder} is truncated or corrupt ({cause}); copy or export it again"
            ) from error
    return sorted(registered, key=lambda image: natural_order(image.name))


@contextmanager
def quiet_pycolmap() -> Iterator[Any]:
    """The pycolmap module, kept from logging to the terminal."""
    import pycolmap

    level, pycolmap.logging.minloglevel = pycolmap.logging.minloglevel, int(pycolmap.logging.Level.FATAL)
    try:
        yield pycolmap
    finally:
        pycolmap.logging.minloglevel = level


def _lens(camera: Any, folder: Path) -> Lens:
    if not camera.is_perspective():
        raise NeuralPlaneError(
            f"the COLMAP model in {folder} has a panoramic camera ({camera.model_name}); "
            "cut the panoramas into perspective views and run COLMAP on those"
        )
    distortion = tuple(float(camera.params[index]) for index in camera.extra_params_idxs())
    centre = camera.principal_point_x - 0.5, camera.principal_point_y - 0.5
    size = camera.width, camera.height
    return Lens(camera.focal_length_x, camera.focal_length_y, *centre, size, camera.model_name, distortion)


def _copy_binary(folder: Path, bare: Path) -> dict[int, str]:
    """Write the cameras and poses, and return the images' names. COLMAP itself reads past the end of a short file."""
    cameras, names, images = (folder / "cameras.bin").read_bytes(), {}, []
    if len(cameras) < 8 + 24 * int.from_bytes(cameras[:8], "little"):
        raise ValueError("cameras.bin ends early")
    with (folder / "images.bin").open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        count, start = int.from_bytes(content[:8], "little"), 8
        check_frame_count(count, folder)
        for _ in range(count):
            posed, name_end = content[start : start + IMAGE_HEADER], content.find(b"\0", start + IMAGE_HEADER)
            names[int.from_bytes(posed[:4], "little")] = os.fsdecode(content[start + IMAGE_HEADER : name_end])
            images.append(posed + b"unnamed\0" + bytes(8))
            start = name_end + 9 + KEYPOINT * int.from_bytes(content[name_end + 1 : name_end + 9], "little")
            if name_end < 0 or start > len(content):
                raise ValueError("images.bin ends early")
    (bare / "cameras.bin").write_bytes(cameras)
    (bare / "images.bin").write_bytes(count.to_bytes(8, "little") + b"".join(images))
    (bare / "points3D.bin").write_bytes(bytes(8))
    return names


def _copy_text(folder: Path, bare: Path) -> dict[int, str]:
    """Write the cameras and poses in the one spelling that COLMAP's parser reads, and return the images' names.

    That parser splits at single spaces, cuts a name at its first space and counts blank lines.
    """
    cameras = [" ".join(line.split()) + "\n" for _, line in read_lines(folder / "cameras.txt")]
    images, names = [], {}
    for number, line in read_lines(folder / "images.txt"):
        fields = line.split(maxsplit=9)
        # A line of keypoints holds triples that end in a point's id; an image's line has ten fields or a longer name.
        if len(fields) % 3 == 0 or re.search(r"\s-?[0-9]+$", fields[-1][-32:]):
            continue
        values = parse_numbers(fields[:-1], 9, folder / "images.txt", number)
        pose = values[1:8] if np.isfinite(values).all() else [0.0] * 7  # the parser refuses 'inf'
        images.append(f"{fields[0]} {' '.join(map(repr, pose))} {fields[8]} {fields[0]}\n\n")
        names[int(fields[0])] = fields[9]
    check_frame_count(len(images), folder)
    for name, lines in ("cameras.txt", cameras), ("images.txt", images), ("points3D.txt", []):
        (bare / name).write_text("".join(lines), encoding="utf-8")
    return names
