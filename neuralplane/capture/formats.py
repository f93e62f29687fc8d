"""Recognising a capture's format from its path."""

from dataclasses import replace
from pathlib import Path

from neuralplane.base.config import CaptureConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.archive import ARCHIVE_SUFFIXES, unpacked
from neuralplane.capture.description import Description
from neuralplane.capture.listing import list_folders
from neuralplane.capture.loose_files import with_named
from neuralplane.capture.panoramas import cut_panoramas
from neuralplane.capture.readers import (
    colmap,
    metashape,
    plain_folder,
    plain_video,
    polycam,
    record3d,
    ros_bag,
    scannet_export,
    scannet_sens,
    scannetpp_dslr,
    scannetpp_iphone,
    seven_scenes,
    stray,
    transforms_json,
    tum,
)

# The first reader that recognises a path reads it.
POSED = {
    "a ScanNet export": scannet_export,
    "a ScanNet .sens file": scannet_sens,
    "a ScanNet++ iPhone video": scannetpp_iphone,
    "ScanNet++ DSLR photos": scannetpp_dslr,
    "a TUM RGB-D sequence": tum,
    "7-Scenes": seven_scenes,
    "a Stray Scanner recording": stray,
    "a Polycam export": polycam,
    "a Record3D recording": record3d,
    "a ROS bag": ros_bag,
    "a COLMAP model": colmap,
    "a transforms.json": transforms_json,
    "Metashape's cameras": metashape,
}
UNPOSED = {"photos": plain_folder, "a video": plain_video}


def describe(path: Path, named: CaptureConfig | None = None) -> Description:
    named = named or CaptureConfig()
    packed = path.is_file() and path.suffix.lower() in ARCHIVE_SUFFIXES
    return cut_panoramas(with_named((_describe_archive if packed else _describe)(path, named), named))


def _describe_archive(path: Path, named: CaptureConfig) -> Description:
    folder = top = unpacked(path)
    while not _first_reader(folder) and len(inner := list_folders(folder)) == 1:
        folder = inner[0]
    try:
        description = _describe(folder, named)
    except NeuralPlaneError as error:
        raise NeuralPlaneError(str(error).replace(str(top), str(path))) from error
    return replace(description, source=path, notes=[note.replace(str(top), str(path)) for note in description.notes])


def _describe(path: Path, named: CaptureConfig) -> Description:
    try:
        if not path.exists():
            raise NeuralPlaneError(f"{path} does not exist; name a capture's folder or file")
        for readers in POSED, UNPOSED:
            found = {label: place for label, reader in readers.items() if (place := reader.find(path))}
            if found:
                # nerfstudio turns the world of the model in its `colmap` folder, and all its other files follow.
                used, *others = sorted(found, key=lambda label: found[label].is_relative_to(path / "colmap"))
                options = [named] if readers is UNPOSED else []
                description = readers[used].describe(found[used], *options)
                notes = [
                    f"used {used}; to use {other} instead, name {found[other]}"
                    for other in others
                    if _first_reader(found[other]) == other
                ]
                return replace(description, notes=[*notes, *description.notes])
        inner = next((folder for folder in list_folders(path)[:50] if _first_reader(folder) in POSED), None)
    except OSError as error:
        raise NeuralPlaneError(f"cannot read {error.filename or path} ({error.strerror}); check the path") from error
    if inner:
        raise NeuralPlaneError(f"{path} is not itself a capture; name one inside it, such as {inner}")
    *labels, last = POSED | UNPOSED
    raise NeuralPlaneError(f"{path} is not a capture in a known format; name {', '.join(labels)} or {last}")


def _first_reader(path: Path) -> str | None:
    """What naming this path would read it as."""
    return next((label for label, reader in (POSED | UNPOSED).items() if reader.find(path)), None)
