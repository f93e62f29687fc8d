"""A COLMAP project, its `sparse` folder, one model's folder, or one file of a model."""

import os
from functools import partial
from pathlib import Path

from neuralplane.base.capture import Dropped
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.colmap_model import MODEL_FILES, Registered, is_model, read_model
from neuralplane.capture.description import Description, Shot
from neuralplane.capture.images import mask_file, open_picture
from neuralplane.capture.listing import IMAGE_SUFFIXES, Finder, list_files, list_folders, unlisted_images

MODEL_FOLDERS = ["", "sparse", "colmap/sparse", "colmap", "colmap_sparse", "colmap_text"]
IMAGE_FOLDERS = ["images", "images_2", "images_4", "images_8", "input", "color", "rgb", "frames", ""]


def find(path: Path) -> Path | None:
    if path.is_file():
        return path if path.name in MODEL_FILES else None
    return next((path / folder for folder in MODEL_FOLDERS if _models(path / folder)), None)


def describe(found: Path) -> Description:
    models = {path: read_model(path) for path in ([found] if found.is_file() else _models(found))}
    chosen = max(models, key=lambda path: len(models[path]))
    registered = models[chosen]
    notes = []
    if len(models) > 1:
        others = ", ".join(f"{path.name} ({len(models[path])})" for path in models if path != chosen)
        notes.append(
            f"used the largest model, {chosen} ({len(registered)} images), and not {others}; "
            "name a model's folder to use it instead"
        )
    elif (chosen / "images.bin").is_file() and (chosen / "images.txt").is_file():
        notes.append(f"used the binary model; name {chosen / 'images.txt'} to use the text one instead")

    finder = Finder()
    folder = _image_folder(chosen, registered, finder)
    files = [finder.find(folder, image.name) for image in registered]
    masks = [_mask(folder.parent / "masks", image.name, finder) for image in registered]
    shots = [
        Shot(image.name, partial(open_picture, file), image.lens, image.read_pose, mask_file(mask))
        for image, file, mask in zip(registered, files, masks, strict=True)
    ]
    dropped = [
        Dropped(file.relative_to(folder).as_posix() if folder in file.parents else file.name, "COLMAP gave it no pose")
        for file in unlisted_images([file for file in files if file])
    ]
    if len(dropped) > len(registered):
        notes.append(f"COLMAP registered only {len(registered)} of {len(registered) + len(dropped)} images")
    return Description("COLMAP", chosen, shots, False, dropped, notes, calibrated_as_stored=True)


def _models(folder: Path) -> list[Path]:
    if is_model(folder):
        return [folder]
    return [part for part in list_folders(folder) if part.name.isdigit() and is_model(part)]


def _image_folder(model: Path, registered: list[Registered], finder: Finder) -> Path:
    """A model does not say where its images are, so look in the usual places beside it and above it."""
    start = Path(os.path.abspath(model.parent if model.is_file() else model))
    folders = [root / name for root in [start, *start.parents[:3]] for name in IMAGE_FOLDERS]
    sample = registered[:: len(registered) // 20 + 1]
    for folder in folders:
        if not sample or any(finder.find(folder, image.name) for image in sample):
            return folder
    if other := next((folder for folder in folders if list_files(folder, IMAGE_SUFFIXES)), None):
        files = list_files(other, IMAGE_SUFFIXES)
        raise NeuralPlaneError(
            f"the {len(registered)} images of the COLMAP model {model} have names such as {registered[0].name}, but "
            f"the {len(files)} in {other} such as {files[0].name}; give them their old names, or name that folder alone"
        )
    raise NeuralPlaneError(
        f"cannot find the images of the COLMAP model {model}, such as {registered[0].name}; "
        "put them in a folder named 'images' beside 'sparse'"
    )


def _mask(folder: Path, name: str, finder: Finder) -> Path | None:
    return finder.find(folder, f"{name}.png") or finder.find(folder, f"{name.rpartition('.')[0]}.png")
