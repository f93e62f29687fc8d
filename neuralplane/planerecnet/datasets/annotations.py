"""The authors' annotations: COCO instances with `plane_paras`, over frames laid out as SCENE/frame/color/N.jpg."""

import hashlib
import json
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import resize_intrinsics, unit
from neuralplane.capture.description import check_image_size
from neuralplane.capture.images import decode_colour, depth_file
from neuralplane.capture.lens import Lens, infer_calibrated_size
from neuralplane.planerecnet.examples import Dataset, Example, Truth, fitted_normals, nearest
from neuralplane.planerecnet.extras import import_extra

MALFORMED = KeyError, IndexError, TypeError, ValueError, AttributeError


def _scene_intrinsics(frame_folder: Path, size: tuple[int, int], colour_size: tuple[int, int]) -> np.ndarray:
    """At `size`. The file does not say whether they are the depth's or the colour's."""
    path = frame_folder / "intrinsic" / f"{frame_folder.resolve().parent.name}.txt"
    try:
        lens = Lens.from_matrix(np.array(path.read_text().splitlines()[9].split()[2:], float).reshape(4, 4), None)
    except (OSError, IndexError, ValueError) as error:
        raise NeuralPlaneError(f"{path} has no 4 × 4 matrix on its tenth line; add it, or pass --intrinsics") from error
    calibrated = infer_calibrated_size(lens, [size], [colour_size]) if lens.is_plausible else None
    if calibrated is None:
        raise NeuralPlaneError(f"the intrinsics in {path} do not fit its images; correct them, or pass --intrinsics")
    return resize_intrinsics(lens.matrix, calibrated, size)


def _mask(segmentation: Any, size: tuple[int, int]) -> np.ndarray:
    """From polygons or run lengths, packed or not."""
    runs = import_extra("pycocotools.mask", "an annotation file")
    if isinstance(segmentation, list):
        polygons = [np.clip(x, -1, max(size) + 1).tolist() for x in segmentation if len(x) >= 6]
        if not polygons:
            return np.zeros(size[::-1], bool)
        segmentation = runs.merge(runs.frPyObjects(polygons, size[1], size[0]))
    elif tuple(segmentation["size"]) != size[::-1]:
        raise ValueError("a mask is not of its image's size")
    elif isinstance(segmentation["counts"], list):
        segmentation = runs.frPyObjects(segmentation, size[1], size[0])
    return runs.decode(segmentation) > 0


def _depth_path(colour: Path) -> Path:
    return colour.parent.with_name("depth") / f"{colour.stem}.png"


def _read(
    colour: Path, size: tuple[int, int], entries: list[dict[str, Any]], given: np.ndarray | None, depth_unit_m: float
) -> Example:
    check_image_size(size, str(colour))
    image, layer = decode_colour(colour, str(colour)), depth_file(_depth_path(colour), depth_unit_m)
    assert layer is not None
    depth = nearest(layer.read(), size)
    intrinsics = _scene_intrinsics(colour.parents[1], size, image.shape[1::-1]) if given is None else given
    try:
        masks = np.array([_mask(x["segmentation"], size) for x in entries], bool).reshape(-1, *depth.shape)
        crowd = np.array([x.get("iscrowd", 0) for x in entries], bool)
        stated = np.array([np.ravel(x.get("plane_paras", [0] * 3))[:3] for x in entries], np.float32).reshape(-1, 3)
    except MALFORMED as error:
        raise NeuralPlaneError(f"an annotation of {colour} is malformed ({error!r}); correct or remove it") from error
    kept = masks.any(axis=(1, 2)) & ~crowd
    planes, normals = masks[kept], unit(np.nan_to_num(stated[kept], posinf=0, neginf=0))
    missing = ~normals.any(axis=1)
    normals[missing] = fitted_normals(depth, intrinsics, planes[missing])
    return Example(image, Truth(depth, intrinsics, planes, normals, ~masks[crowd].any(axis=0) | planes.any(axis=0)))


def read_annotations(path: Path, root: Path, intrinsics: np.ndarray | None, depth_unit_m: float) -> Dataset:
    """Images without annotations are left out, as the authors leave them."""
    content, entries = path.read_bytes(), defaultdict[Any, list[dict[str, Any]]](list)
    try:
        table = json.loads(content)
        for entry in table["annotations"]:
            entries[entry["image_id"]].append(entry)
        images = [
            (root / x["file_name"], (int(x["width"]), int(x["height"])), entries[x["id"]])
            for x in table["images"]
            if x["id"] in entries
        ]
        if any(min(size) < 2 for _, size, _ in images):
            raise ValueError("an image has no size")
    except MALFORMED as error:
        raise NeuralPlaneError(f"{path} is not a COCO annotation file ({error!r}); see docs/planerecnet.md") from error
    if not images:
        raise NeuralPlaneError(f"{path} has no annotated image; give another file")
    for file in (file for colour, _, _ in images for file in (colour, _depth_path(colour))):
        if not file.is_file():
            raise NeuralPlaneError(
                f"{file}, which {path.name} needs, does not exist; give the images' folder as --root"
            )
    relative = isinstance(table.get("info"), dict) and table["info"].get("relative_depth")
    readers = [partial(_read, *image, intrinsics, depth_unit_m) for image in images]
    return Dataset(readers, not relative, repr((hashlib.sha256(content).hexdigest(), intrinsics, depth_unit_m)))
