"""Prediction for image files: the camera that is given or assumed, and the files that are written."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import atomic_file, write_atomically
from neuralplane.capture.description import Picture, UnusableFrame
from neuralplane.capture.images import open_picture
from neuralplane.capture.lens import Lens
from neuralplane.planerecnet.network import Size, stretch
from neuralplane.planerecnet.predictor import Prediction

ASSUMED_FOV_DEG = 63  # along the long side; that of the Kinect, whose images the shipped model learned from
FILM_DIAGONAL_MM = np.hypot(36, 24)
OVERLAY_SIDE = 1280


class Photo(NamedTuple):
    path: Path
    picture: Picture
    intrinsics: np.ndarray  # of the upright image
    intrinsics_source: str  # "given", "exif" or "assumed"

    def read(self) -> np.ndarray:
        try:
            return self.picture.read_upright()
        except UnusableFrame as error:
            raise _unreadable(self.path, error) from error


def _unreadable(path: Path, error: UnusableFrame) -> NeuralPlaneError:
    return NeuralPlaneError(f"cannot read the image {path}: {error}; give a JPEG or PNG file")


def open_photo(path: Path, intrinsics: np.ndarray | None) -> Photo:
    if not path.is_file():
        raise NeuralPlaneError(f"there is no file {path}; give image files, such as photos/*.jpg")
    try:
        picture = open_picture(path)
    except UnusableFrame as error:
        raise _unreadable(path, error) from error
    width, height = size = picture.upright_size
    if intrinsics is not None:
        if Lens.from_matrix(intrinsics, size).off_centre(size) >= 0.5:
            raise NeuralPlaneError(f"the principal point lies outside {path}; give intrinsics for {width} × {height}")
        return Photo(path, picture, intrinsics, "given")
    if picture.focal_35mm and picture.focal_35mm > 0:
        focal, source = picture.focal_35mm * np.hypot(width, height) / FILM_DIAGONAL_MM, "exif"
    else:
        focal, source = max(size) / 2 / np.tan(np.radians(ASSUMED_FOV_DEG) / 2), "assumed"
    return Photo(path, picture, Lens(focal, focal, (width - 1) / 2, (height - 1) / 2, size).matrix, source)


def result_folders(paths: Sequence[Path], out: Path) -> list[Path]:
    """Named after the images. Two of one name would overwrite each other, also where the disk ignores case."""
    name, count = Counter(path.stem.casefold() for path in paths).most_common(1)[0]
    if count > 1:
        first, second, *_ = (path for path in paths if path.stem.casefold() == name)
        raise NeuralPlaneError(f"{first} and {second} would share a result; rename one, or use two folders")
    return [out / path.stem for path in paths]


def overlay(image: np.ndarray, prediction: Prediction) -> np.ndarray:
    """Each plane tinted and outlined. Hues a golden angle apart keep any number of them distinct."""
    scale = min(1.0, OVERLAY_SIDE / max(image.shape[:2]))
    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    image, labels = stretch(image, size), prediction.labels(size)
    hsv = np.array([[(68.75 * number % 180, 220, 255) for number in range(256)]], np.uint8)
    rim = cv2.erode(labels, np.ones((3, 3), np.uint8)) != cv2.dilate(labels, np.ones((3, 3), np.uint8))
    share = ((labels > 0) * np.where(rim, 1.0, 0.4))[..., None]
    return (share * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)[0, labels] + (1 - share) * image).astype(np.uint8)


def describe_planes(prediction: Prediction, size: Size) -> list[dict[str, object]]:
    planes: list[dict[str, object]] = []
    for index, mask in enumerate(prediction.masks(size)):
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        planes.append(
            {
                "id": index + 1,
                "score": round(float(prediction.scores[index]), 4),
                "normal": prediction.normals[index].round(6).tolist(),
                "offset": round(float(prediction.offsets[index]), 6),
                "box": [left, top, width, height],
                "pixels": int(mask.sum()),
            }
        )
    return planes


def write_result(folder: Path, photo: Photo, image: np.ndarray, prediction: Prediction, metric: bool) -> None:
    size = photo.picture.upright_size
    record = {
        "image": str(photo.path),
        "size": size,
        "intrinsics": photo.intrinsics.tolist(),
        "intrinsics_source": photo.intrinsics_source,
        "depth_unit": "metres" if metric else "median depth",
        "planes": describe_planes(prediction, size),
    }
    write_atomically(folder / "masks.png", cv2.imencode(".png", prediction.labels(size))[1].tobytes())
    write_atomically(folder / "overlay.jpg", cv2.imencode(".jpg", overlay(image, prediction)[..., ::-1])[1].tobytes())
    with atomic_file(folder / "depth.npy") as file:
        np.save(file, prediction.depth(size))
    write_atomically(folder / "planes.json", json.dumps(record, indent=2).encode())
