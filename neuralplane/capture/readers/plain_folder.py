"""A folder of images, with whatever intrinsics, depth and poses lie beside them under their usual names."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from neuralplane.base.config import CaptureConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import MIN_FRAMES, Description, Shot
from neuralplane.capture.images import open_picture
from neuralplane.capture.listing import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_files, list_folders
from neuralplane.capture.loose_files import TEXT, unused_files, with_depth, with_lens, with_poses
from neuralplane.capture.panoramas import marked

IMAGES = r"images?|imgs?|input|colou?r|rgb|frames|photos"
INTRINSICS = r"((cam(era)?|colou?r|rgb)[_-]?)?(intrinsics?|calib(ration)?|k|matrix)([_-](colou?r|rgb))?|camera"
DEPTH = r"depths?([_-](maps|images))?"
POSES = r"((gt|cam(era)?)[_-]?)?(poses?|traj(ectory)?|odom(etry)?|extrinsics?)|ground[_-]?truth|gt"


def _named(pattern: str, paths: list[Path]) -> list[Path]:
    return [path for path in paths if re.fullmatch(pattern, path.name if path.is_dir() else path.stem, re.IGNORECASE)]


def _images(folder: Path) -> list[Path]:
    choices = [folder, *_named(IMAGES, list_folders(folder))]
    return max((list_files(choice, IMAGE_SUFFIXES) for choice in choices), key=len)


def find(path: Path) -> Path | None:
    needed = MIN_FRAMES if list_files(path, VIDEO_SUFFIXES) else 1  # a video's thumbnail is not a capture
    return path if len(_images(path)) >= needed else None


def describe(folder: Path, named: CaptureConfig) -> Description:
    """Nothing is sought that the user has `named`."""
    images, folders, texts = _images(folder), list_folders(folder), list_files(folder, TEXT)
    shots = marked([Shot(file.name, partial(open_picture, file)) for file in images])
    description, notes, tried = Description("photos", folder, shots, False, posed=False), [], set[Path]()
    inner = [file for each in _named(INTRINSICS, folders) for file in list_files(each, TEXT)]
    if named.intrinsics:
        description = with_lens(description, named.intrinsics)
    for option, add, found in (
        ("intrinsics", with_lens, [] if named.intrinsics else _named(INTRINSICS, texts + inner)),
        ("depth", with_depth, _named(DEPTH, folders)),
        ("poses", with_poses, [] if named.poses else _named(POSES, texts + folders)),
    ):
        if len(found) > 1 and option == "poses":
            raise NeuralPlaneError(f"{found[0]} and {found[1]} may both be the poses; name one with --poses")
        for path in found[:1]:
            tried |= {path, path.parent}
            try:
                description = replace(add(description, path), format="plain folder")
                notes.append(f"used {path.relative_to(folder)} as the {option}")
            except NeuralPlaneError as error:
                notes.append(f"{path.relative_to(folder)} was not used: {error}")
    tried |= {Path(named.poses), Path(named.intrinsics)}
    around = [folder, *[folder.absolute().parent] * bool(_named(IMAGES, [folder.absolute()]))]
    return replace(description, notes=[*notes, *(note for each in around for note in unused_files(each, tried))])
