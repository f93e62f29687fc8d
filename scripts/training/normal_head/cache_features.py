"""Cache DINOv2 features and targets for the normal head, one file a sample. An interrupted run resumes.

usage: python -m scripts.training.normal_head.cache_features nyu NYU_DIR CACHE_DIR
       python -m scripts.training.normal_head.cache_features generated ROOM_COUNT CACHE_DIR
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from safetensors.torch import save_file
from tqdm import tqdm

from neuralplane.base.geometry import pixel_rays, resize_intrinsics
from neuralplane.base.normals import fit_normals
from neuralplane.priors.backbone import Backbone
from neuralplane.priors.network import patch_rays
from scripts.training.sampling import (
    FIRST_ROOM,
    GRID,
    IMAGE_SIZE,
    NYU_COLOUR_INTRINSICS,
    NYU_DEPTH_INTRINSICS,
    NYU_RELIABLE,
    TARGET_SIZE,
    generated_views,
    nyu_view,
    read_nyu,
)


class Sample(NamedTuple):
    name: str
    image: np.ndarray  # at IMAGE_SIZE
    intrinsics: np.ndarray  # at IMAGE_SIZE
    targets: np.ndarray  # at TARGET_SIZE: normal (3), log depth, weight of the normal, weight of the depth


def nyu_normals(depth: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normals of 8-bit depth from the widest window that is flat to within the rounding, and how far to trust each."""
    normals, weight = np.zeros(rays.shape), np.zeros(depth.shape)
    for window, trust in ((7, 0.35), (13, 0.7), (23, 1.0), (41, 1.0)):
        fitted, residual, _ = fit_normals(depth, np.ones_like(depth), rays, window)
        flat = (residual * depth < 0.4 + 3e-5 * depth**2) | (window == 7)
        normals[flat], weight[flat] = fitted[flat], trust
    return normals, weight


def nyu_sample(folder: Path, number: int, turned: bool) -> Sample:
    view, (image, depth) = nyu_view(number, turned), read_nyu(folder, number)
    normals, weight = nyu_normals(depth, pixel_rays(NYU_DEPTH_INTRINSICS, (320, 240)))
    reliable = np.zeros_like(depth)
    reliable[NYU_RELIABLE] = 1
    image = view.warp(image, NYU_COLOUR_INTRINSICS, IMAGE_SIZE, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    layers = np.dstack([normals @ view.old_from_new, np.log(depth)]), np.dstack([weight * reliable, reliable])
    targets = np.dstack([view.warp(x, NYU_DEPTH_INTRINSICS) for x in layers])
    rays = pixel_rays(resize_intrinsics(view.intrinsics, IMAGE_SIZE, TARGET_SIZE), TARGET_SIZE)
    targets[..., 3] -= np.log(rays @ view.old_from_new[2])
    return Sample(view.name, view.tint(image), view.intrinsics, targets)


def nyu_samples(folder: Path, cache: Path) -> Iterator[Sample]:
    for turned in (False, True):
        for number in sorted(int(path.stem) for path in (folder / "color").iterdir())[:: 1 + turned]:
            if not (cache / f"nyu-{number:05}-{turned:d}.safetensors").exists():
                yield nyu_sample(folder, number, turned)


def generated_samples(rooms: int, cache: Path) -> Iterator[Sample]:
    for seed in range(FIRST_ROOM, FIRST_ROOM + rooms):
        if (cache / f"generated-{seed}-4.safetensors").exists():
            continue
        for view in generated_views(seed):
            truth = view.render(TARGET_SIZE)
            known = truth.depth > 0
            targets = np.dstack([truth.normals, np.log(truth.depth.clip(0.01)), 0.7 * known, known])
            yield Sample(view.name, view.tint(view.render(IMAGE_SIZE).colour), view.intrinsics, targets)


def main(kind: str, source: str, cache: Path) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    backbone = Backbone()
    samples = nyu_samples(Path(source), cache) if kind == "nyu" else generated_samples(int(source), cache)
    for sample in tqdm(samples, mininterval=20):
        tensors = {
            "features": backbone(sample.image[None], GRID)[0].half(),
            "rays": patch_rays(sample.intrinsics, IMAGE_SIZE, GRID),
            "targets": torch.from_numpy(sample.targets).half(),
        }
        save_file({name: x.contiguous() for name, x in tensors.items()}, cache / f"{sample.name}.safetensors")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
