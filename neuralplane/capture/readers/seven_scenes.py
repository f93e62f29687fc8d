"""A scene of 7-Scenes, or one of its sequences."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import Description, Shot
from neuralplane.capture.images import depth_file, open_picture
from neuralplane.capture.lens import Lens
from neuralplane.capture.listing import IMAGE_SUFFIXES, list_files, list_folders
from neuralplane.capture.text import read_pose_file

LENS = Lens(525.0, 525.0, 320.0, 240.0, (640, 480))
DEPTH_FOCAL_LENGTH = 585.0


def find(path: Path) -> Path | None:
    zipped = any(file.name.startswith("seq-") for file in list_files(path, [".zip"]))
    return path if zipped or _sequences(path) else None


def describe(folder: Path) -> Description:
    sequences = _sequences(folder)
    if not sequences:
        raise NeuralPlaneError(f"the sequences in {folder} are still zipped; unzip those that you want")
    if (sequences[0] / "_info.txt").is_file():
        raise NeuralPlaneError(
            f"{folder} was written by ScanNet's C++ exporter, whose layout is not read; name the .sens file instead"
        )
    shots = []
    for sequence in sequences:
        files = {file.name.lower(): file for file in list_files(sequence, [*IMAGE_SUFFIXES, ".txt"])}
        for name, image in files.items():
            frame, is_colour, _ = name.partition(".color.")
            if is_colour:
                depth = depth_file(files.get(f"{frame}.depth.png"), 0.001)
                depth = depth and replace(depth, read=partial(_in_colour_view, depth.read))
                pose = partial(read_pose_file, files.get(f"{frame}.pose.txt"))
                shown = image.relative_to(folder).as_posix()
                shots.append(Shot(shown, partial(open_picture, image), LENS, pose, depth=depth))
    notes = ["7-Scenes gives no colour calibration, so the usual focal length of 525 pixels was used"]
    if len(sequences) > 1:
        notes.append(f"used all {len(sequences)} sequences; name one, such as {sequences[0]}, to use it alone")
    return Description("7-Scenes", folder, shots, True, notes=notes)


def _sequences(folder: Path) -> list[Path]:
    candidates = [folder, *(each for each in list_folders(folder) if each.name.startswith("seq-"))]
    return [each for each in candidates if each.is_dir() and any(each.glob("frame-*.[pP][oO][sS][eE].*"))]


def _in_colour_view(read: Callable[[], np.ndarray]) -> np.ndarray:
    """The depth camera has the narrower view, so its image shrinks about the principal point."""
    depth = read()
    height, width = depth.shape
    shrink = cv2.getRotationMatrix2D((width / 2, height / 2), 0, LENS.fx / DEPTH_FOCAL_LENGTH)
    return cv2.warpAffine(depth, shrink, (width, height), flags=cv2.INTER_NEAREST)
