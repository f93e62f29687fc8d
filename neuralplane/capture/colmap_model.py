"""The cameras of one COLMAP model, text or binary, through pycolmap."""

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
    names: dict[int, str] = {}
    with quiet_pycolmap() as pycolmap:
        model = pycolmap.Reconstruction()
        try:
            if binary:
                _check_binary(folder)
                model.read_binary(folder)
            else:
                with tempfile.TemporaryDirectory() as plain:
                    names = _copy_as_plain_text(folder, Path(plain))
                    model.read_text(plain)
            lenses = {index: _lens(camera, folder) for index, camera in model.cameras.items()}
            registered = [
                Registered(
                    (names.get(index) or image.name).replace("\\", "/"),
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


def _check_binary(folder: Path) -> None:
    for name in "cameras.bin", "images.bin", "points3D.bin":
        if not (folder / name).is_file():
            raise NeuralPlaneError(f"the COLMAP model in {folder} lacks {name}; copy the whole model")
    with (folder / "images.bin").open("rb") as file:
        check_frame_count(int.from_bytes(file.read(8), "little"), folder)


def _copy_as_plain_text(folder: Path, plain: Path) -> dict[int, str]:
    """Write the cameras and poses in the one spelling that COLMAP's parser reads, and return the images' names.

    That parser splits at single spaces, cuts a name at its first space and counts blank lines. Points are left out.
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
        (plain / name).write_text("".join(lines), encoding="utf-8")
    return names
