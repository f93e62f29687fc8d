"""A folder of photos without poses."""

from functools import partial
from pathlib import Path

from neuralplane.capture.description import MIN_FRAMES, Description, Shot
from neuralplane.capture.images import open_picture
from neuralplane.capture.listing import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_files


def find(path: Path) -> Path | None:
    folders = [path / name for name in ("", "images", "input", "color", "rgb")]
    fullest = max(folders, key=lambda folder: len(list_files(folder, IMAGE_SUFFIXES)))
    needed = MIN_FRAMES if list_files(path, VIDEO_SUFFIXES) else 1  # a video's thumbnail is not a capture
    return fullest if len(list_files(fullest, IMAGE_SUFFIXES)) >= needed else None


def describe(folder: Path) -> Description:
    shots = [Shot(file.name, partial(open_picture, file)) for file in list_files(folder, IMAGE_SUFFIXES)]
    return Description("photos", folder, shots, False, posed=False)
