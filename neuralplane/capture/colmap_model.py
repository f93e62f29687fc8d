"""The cameras of one COLMAP model, text or binary.

The files are parsed here, since COLMAP's own parser reads past the end of a short file, cuts a name at its first space
and loads the points, which are most of a model. pycolmap says what the parameters of each camera model mean.
"""

import mmap
import os
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import check_frame_count
from neuralplane.capture.lens import Lens
from neuralplane.capture.listing import natural_order
from neuralplane.capture.poses import pose_from_quaternion
from neuralplane.capture.text import parse_numbers, read_lines

MODEL_FILES = [f"{part}.{form}" for part in ("cameras", "images", "points3D") for form in ("bin", "txt")]
COUNT = struct.Struct("<Q")
CAMERA_HEADER = struct.Struct("<IiQQ")  # id, model, width and height; then come the parameters
IMAGE_HEADER = struct.Struct("<I7dI")  # id, pose and camera id; then come the name and the keypoints
KEYPOINT_BYTES = 24

Image = tuple[str, list[float], int]  # name, camera from world as (qw, qx, qy, qz, tx, ty, tz), camera id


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
    read_cameras, read_images = (_binary_cameras, _binary_images) if binary else (_text_cameras, _text_images)
    try:
        with quiet_pycolmap() as pycolmap:
            lenses = _by_id(read_cameras(folder, pycolmap), "cameras")
        images = _by_id(read_images(folder), "images")
        check_frame_count(len(images), folder)
        registered = [_registered(image, lenses) for image in images.values()]
    except ValueError as error:
        raise NeuralPlaneError(
            f"the COLMAP model in {folder} is truncated or corrupt ({error}); copy or export it again"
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


def _by_id[Entry](entries: Iterable[tuple[int, Entry]], kind: str) -> dict[int, Entry]:
    found: dict[int, Entry] = {}
    for index, entry in entries:
        if index in found:
            raise ValueError(f"two {kind} have the id {index}")
        found[index] = entry
    return found


def _registered(image: Image, lenses: dict[int, Lens]) -> Registered:
    name, (w, x, y, z, *translation), camera_id = image
    if camera_id not in lenses:
        raise ValueError(f"an image has camera {camera_id}, which is not listed")
    return Registered(name.replace("\\", "/"), lenses[camera_id], np.array(translation), np.array([x, y, z, w]))


def _blank_camera(model: int | str, pycolmap: Any) -> Any:
    """A camera of the model with that number or name, with as many parameters as it takes."""
    try:
        return pycolmap.Camera.create_from_model_id(1, pycolmap.CameraModelId(model), 1.0, 1, 1)
    except (ValueError, LookupError, RuntimeError) as error:  # C++ exceptions, as pybind11 maps them
        raise ValueError(f"there is no camera model {model!r}") from error


def _lens(camera: Any, size: tuple[int, int], parameters: Sequence[float], folder: Path) -> Lens:
    if len(parameters) != len(camera.params):
        raise ValueError(f"a {camera.model_name} camera has {len(camera.params)} parameters, not {len(parameters)}")
    if not camera.is_perspective():
        raise NeuralPlaneError(
            f"the COLMAP model in {folder} has a panoramic camera ({camera.model_name}); "
            "cut the panoramas into perspective views and run COLMAP on those"
        )
    camera.params = parameters
    distortion = tuple(parameters[index] for index in camera.extra_params_idxs())
    centre = camera.principal_point_x - 0.5, camera.principal_point_y - 0.5
    return Lens(camera.focal_length_x, camera.focal_length_y, *centre, size, camera.model_name, distortion)


def _unpack(layout: struct.Struct, file: BinaryIO) -> tuple[Any, ...]:
    content = file.read(layout.size)
    if len(content) < layout.size:
        raise ValueError(f"{Path(file.name).name} ends early")
    return layout.unpack(content)


def _binary_cameras(folder: Path, pycolmap: Any) -> Iterator[tuple[int, Lens]]:
    with (folder / "cameras.bin").open("rb") as file:
        for _ in range(*_unpack(COUNT, file)):
            index, model, width, height = _unpack(CAMERA_HEADER, file)
            camera = _blank_camera(model, pycolmap)
            parameters = _unpack(struct.Struct(f"<{len(camera.params)}d"), file)
            yield index, _lens(camera, (width, height), parameters, folder)


def _binary_images(folder: Path) -> Iterator[tuple[int, Image]]:
    with (folder / "images.bin").open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        (count,), start = _unpack(COUNT, file), COUNT.size
        check_frame_count(count, folder)
        for _ in range(count):
            name_start = start + IMAGE_HEADER.size
            name_end = content.find(b"\0", name_start)
            keypoints = name_end + 1 + COUNT.size
            end = keypoints + KEYPOINT_BYTES * int.from_bytes(content[name_end + 1 : keypoints], "little")
            if name_end < 0 or end > len(content):
                raise ValueError("images.bin ends early")
            index, *pose, camera_id = IMAGE_HEADER.unpack_from(content, start)
            yield index, (os.fsdecode(content[name_start:name_end]), pose, camera_id)
            start = end


def _text_cameras(folder: Path, pycolmap: Any) -> Iterator[tuple[int, Lens]]:
    for number, line in read_lines(folder / "cameras.txt"):
        try:
            if len(fields := line.split()) < 4:
                raise ValueError("it ends early")
            index, model, width, height, *parameters = fields
            camera, size = _blank_camera(model, pycolmap), (int(width), int(height))
            yield int(index), _lens(camera, size, [float(x) for x in parameters], folder)
        except ValueError as error:
            raise ValueError(f"line {number} of cameras.txt: {error}") from error


def _text_images(folder: Path) -> Iterator[tuple[int, Image]]:
    """Lines are told apart by their shape, since the blank line of an image without keypoints is often lost."""
    for number, line in read_lines(folder / "images.txt"):
        fields = line.split(maxsplit=9)
        # A line of keypoints holds triples that end in a point's id; an image's line has ten fields or a longer name.
        if len(fields) % 3 == 0 or re.search(r"\s-?[0-9]+$", fields[-1][-32:]):
            continue
        pose = parse_numbers(fields[:-1], 9, folder / "images.txt", number)[1:8]
        yield int(fields[0]), (fields[9], pose, int(fields[8]))
