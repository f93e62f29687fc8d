"""Recognising a capture's format from its path."""

from dataclasses import replace
from pathlib import Path

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import Description
from neuralplane.capture.listing import list_folders
from neuralplane.capture.readers import (
    colmap,
    photos,
    plain_video,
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
    "a COLMAP model": colmap,
    "a transforms.json": transforms_json,
}
UNPOSED = {"photos": photos, "a video": plain_video}


def describe(path: Path) -> Description:
    try:
        if not path.exists():
            raise NeuralPlaneError(f"{path} does not exist; name a capture's folder or file")
        for readers in POSED, UNPOSED:
            found = {label: place for label, reader in readers.items() if (place := reader.find(path))}
            if found:
                used, *others = found
                description = readers[used].describe(found[used])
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
