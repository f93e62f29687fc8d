"""Fit plane masks to NYU's depth, and lay them and those of generated rooms over the views with cached features.

usage: python -m scripts.training.planerecnet.label NYU_DIR CACHE_DIR OUT

Writes OUT/validation.json and OUT/test.json in the authors' format, cropped to where the depth is reliable, and
OUT/labels.npz for training, which holds no image of either.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from pycocotools import mask as coco_mask
from tqdm import tqdm

from neuralplane.base.geometry import resize_intrinsics
from neuralplane.planerecnet.labels import connected_masks, fit_plane_masks, numbered
from scripts.training.sampling import (
    NYU_COLOUR_INTRINSICS,
    NYU_DEPTH_INTRINSICS,
    NYU_RELIABLE,
    TARGET_SIZE,
    generated_views,
    nyu_view,
    read_nyu,
)

TRAINING, VALIDATION, TEST = range(1150), range(1150, 1249), range(1249, 1449)
CROP_INTRINSICS = NYU_DEPTH_INTRINSICS - [[0, 0, NYU_RELIABLE[1].start], [0, 0, NYU_RELIABLE[0].start], [0, 0, 0]]
CROP_COLOUR_SIZE = 392, 297  # at the colour images' own resolution


def nyu_masks(depth: np.ndarray) -> np.ndarray:
    return fit_plane_masks(depth[NYU_RELIABLE], CROP_INTRINSICS, depth_step=1)


def training_labels(nyu: Path, cache: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each view's name, its planes numbered from 1, and its intrinsics."""
    for number in tqdm(TRAINING, mininterval=20):
        labels = numbered(nyu_masks(read_nyu(nyu, number)[1]))
        for view in (nyu_view(number, turned) for turned in (False, True)):
            if (cache / f"{view.name}.safetensors").exists():
                # The plain view is a little wider than the crop, so a plane's share of it is smaller.
                yield view.name, numbered(connected_masks(view.warp(labels, CROP_INTRINSICS), 0.008)), view.intrinsics
    for path in tqdm(sorted(cache.glob("generated-*-4.safetensors")), mininterval=20):
        for view in generated_views(int(path.stem.split("-")[1])):
            yield view.name, numbered(connected_masks(view.render(TARGET_SIZE).plane_ids + 1)), view.intrinsics


def write_annotations(nyu: Path, numbers: range, path: Path) -> None:
    folder, images, annotations = path.parent / "nyu/frame", [], []
    for name in ("color", "depth", "intrinsic"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    matrix = np.eye(4)
    matrix[:3, :3] = CROP_INTRINSICS
    (folder / "intrinsic/nyu.txt").write_text("\n" * 9 + "intrinsics = " + " ".join(map(str, matrix.ravel())))
    for number in numbers:
        image, depth = read_nyu(nyu, number)
        masks, cropped = nyu_masks(depth), depth[NYU_RELIABLE]
        height, width = cropped.shape
        crop = resize_intrinsics(CROP_INTRINSICS, (width, height), CROP_COLOUR_SIZE)
        shift = (crop @ np.linalg.inv(NYU_COLOUR_INTRINSICS))[:2]
        colour = cv2.warpAffine(image, shift, CROP_COLOUR_SIZE, flags=cv2.INTER_CUBIC)
        cv2.imwrite(str(folder / f"color/{number}.png"), colour[..., ::-1])
        cv2.imwrite(str(folder / f"depth/{number}.png"), (20 * cropped).astype(np.uint16))
        images.append({"id": number, "file_name": f"nyu/frame/color/{number}.png", "width": width, "height": height})
        for mask in masks:
            runs = coco_mask.encode(np.asfortranarray(mask, np.uint8))
            segmentation = {"size": runs["size"], "counts": runs["counts"].decode()}
            annotations.append({"image_id": number, "category_id": 1, "segmentation": segmentation})
    path.write_text(json.dumps({"info": {"relative_depth": True}, "images": images, "annotations": annotations}))


def main(nyu: Path, cache: Path, out: Path) -> None:
    write_annotations(nyu, VALIDATION, out / "validation.json")
    write_annotations(nyu, TEST, out / "test.json")
    names, labels, intrinsics = zip(*training_labels(nyu, cache), strict=True)
    np.savez_compressed(out / "labels.npz", names=names, labels=labels, intrinsics=intrinsics)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]))
