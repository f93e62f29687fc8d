"""The DSLR photos of a ScanNet++ scene, in the frame of the scene's mesh."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from neuralplane.capture.colmap_model import is_model, read_model
from neuralplane.capture.description import Description, Shot
from neuralplane.capture.images import mask_file, open_picture
from neuralplane.capture.listing import Finder
from neuralplane.capture.readers import transforms_json

FORMAT = "ScanNet++ DSLR"
UNMASKED = range(250, 256)  # resampling leaves grey pixels at the edge of a hidden area
MESH_FROM_NERFSTUDIO = np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])
FOLDERS = {
    "transforms.json": ("resized_images", "resized_anon_masks"),
    "transforms_undistorted.json": ("resized_undistorted_images", "resized_undistorted_masks"),
}


def find(path: Path) -> Path | None:
    if path.is_file():
        return path if path.name in FOLDERS and _is_dslr(path.absolute().parent.parent) else None
    inside = [path.absolute().parent] if path.name in ("colmap", "nerfstudio") else []
    return next(filter(_is_dslr, [path, path / "dslr", *inside]), None)


def describe(found: Path) -> Description:
    if found.is_file():
        return _from_transforms(found)
    images, masks = (found / name for name in FOLDERS["transforms.json"])
    if not images.is_dir():
        return _from_transforms(found / "nerfstudio" / "transforms_undistorted.json")
    if not is_model(found / "colmap"):
        return _from_transforms(found / "nerfstudio" / "transforms.json")
    finder, shots = Finder(), []
    for image in read_model(found / "colmap"):
        name = Path(image.name).name
        picture = partial(open_picture, finder.find(images, name))
        shots.append(Shot(name, picture, image.lens, image.read_pose))
    return _masked(Description(FORMAT, found, shots, True, calibrated_as_stored=True), masks)


def _is_dslr(folder: Path) -> bool:
    return any((folder / images).is_dir() for images, _ in FOLDERS.values())


def _from_transforms(path: Path) -> Description:
    images, masks = (path.absolute().parent.parent / name for name in FOLDERS[path.name])
    description = transforms_json.describe(path, images, with_masks=False)
    shots = [
        replace(shot, read_pose=shot.read_pose and partial(_in_mesh_frame, shot.read_pose))
        for shot in description.shots
    ]
    return _masked(replace(description, format=FORMAT, shots=shots, metric=True), masks)


def _in_mesh_frame(read_pose: Callable[[], np.ndarray]) -> np.ndarray:
    return MESH_FROM_NERFSTUDIO @ read_pose()


def _masked(description: Description, folder: Path) -> Description:
    finder = Finder()
    masks = [mask_file(finder.find(folder, f"{Path(shot.name).stem}.png"), UNMASKED) for shot in description.shots]
    shots = [replace(shot, mask=mask) for shot, mask in zip(description.shots, masks, strict=True)]
    notes = [] if any(masks) else [f"{folder} has no masks, so anonymised areas are used like any other"]
    return replace(description, shots=shots, notes=[*description.notes, *notes])
