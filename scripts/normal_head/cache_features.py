"""Cache DINOv2 features and targets for the normal head, one file a sample. An interrupted run resumes.

usage: cache_features.py nyu NYU_DIR CACHE_DIR
       cache_features.py generated ROOM_COUNT CACHE_DIR
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from safetensors.torch import save_file
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from neuralplane.base.geometry import pixel_rays, resize_intrinsics
from neuralplane.image_priors.network import PATCH, UPSAMPLING, Backbone, patch_rays
from neuralplane.local_depth.directions import fit_normals
from neuralplane.synthetic import generate_room, random_view

FIRST_ROOM = 10_000  # tests and accuracy checks use lower seeds
GRID = 28, 21
IMAGE_SIZE = GRID[0] * PATCH, GRID[1] * PATCH
TARGET_SIZE = GRID[0] * UPSAMPLING, GRID[1] * UPSAMPLING
NYU_INTRINSICS = np.array([[518.86, 0, 325.58], [0, 519.47, 253.74], [0, 0, 1]])  # at 640 × 480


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


def jitter_colour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    toned = (image / 255) ** np.exp(rng.uniform(-0.7, 0.6)) * rng.uniform(0.9, 1.1, 3) * 255
    return cv2.GaussianBlur(toned.clip(0, 255).astype(np.uint8), (0, 0), rng.uniform(0.1, 1.0))


def nyu_sample(folder: Path, number: int, turned: bool) -> Sample:
    """One image as a virtual camera sees it: plain, or mirrored against the plain one, zoomed, turned and tinted."""
    rng = np.random.default_rng([number, turned])
    image = cv2.imread(str(folder / f"color/{number:05}.jpg"))[..., ::-1]
    depth = cv2.imread(str(next(folder.glob(f"depth/{number:05}.*"))), cv2.IMREAD_GRAYSCALE).clip(1).astype(float)
    depth_intrinsics = np.diag([0.5, 0.5, 1]) @ NYU_INTRINSICS
    normals, weight = nyu_normals(depth, pixel_rays(depth_intrinsics, (320, 240)))
    reliable = np.zeros_like(depth)
    reliable[22:-6, 21:-19] = 1

    zoom = rng.uniform(1.15, 1.6) if turned else 1.07
    intrinsics = np.array([[318 * zoom, 0, 195.5], [0, 318 * zoom, 146.5], [0, 0, 1]])
    angles = rng.uniform(-1, 1, 3) * [22 * (zoom - 1), 22 * (zoom - 1), 18] if turned else np.zeros(3)
    mirror = np.diag([-1 if (number + turned) % 2 else 1, 1, 1])
    old_from_new = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ mirror

    def warp(values: np.ndarray, source: np.ndarray, size: tuple[int, int], flags: int, border: int) -> np.ndarray:
        homography = source @ old_from_new @ np.linalg.inv(resize_intrinsics(intrinsics, IMAGE_SIZE, size))
        return cv2.warpPerspective(values, homography, size, flags=flags | cv2.WARP_INVERSE_MAP, borderMode=border)

    colour_intrinsics = resize_intrinsics(NYU_INTRINSICS, (640, 480), (448, 336))
    image = warp(image, colour_intrinsics, IMAGE_SIZE, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    layers = np.dstack([normals @ old_from_new, np.log(depth)]), np.dstack([weight * reliable, reliable])
    targets = np.dstack(
        [warp(x, depth_intrinsics, TARGET_SIZE, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) for x in layers]
    )
    rays = pixel_rays(resize_intrinsics(intrinsics, IMAGE_SIZE, TARGET_SIZE), TARGET_SIZE)
    targets[..., 3] -= np.log(rays @ old_from_new[2])
    return Sample(f"nyu-{number:05}-{turned:d}", jitter_colour(image, rng) if turned else image, intrinsics, targets)


def nyu_samples(folder: Path, cache: Path) -> Iterator[Sample]:
    for turned in (False, True):
        for number in sorted(int(path.stem) for path in (folder / "color").iterdir())[:: 1 + turned]:
            if not (cache / f"nyu-{number:05}-{turned:d}.safetensors").exists():
                yield nyu_sample(folder, number, turned)


def generated_samples(rooms: int, cache: Path) -> Iterator[Sample]:
    """Five views of each room, through lenses from 52° to 100° wide, which NYU's one camera cannot teach."""
    for seed in range(FIRST_ROOM, FIRST_ROOM + rooms):
        if (cache / f"generated-{seed}-4.safetensors").exists():
            continue
        scene, rng = generate_room(seed), np.random.default_rng(seed)
        for number in range(5):
            focal = IMAGE_SIZE[0] / 2 / np.tan(np.radians(rng.uniform(52, 100) if number < 3 else 98) / 2)
            intrinsics, pose = np.array([[focal, 0, 195.5], [0, focal, 146.5], [0, 0, 1]]), random_view(scene, rng)
            image = jitter_colour(scene.render(intrinsics, pose, IMAGE_SIZE).colour, rng)
            truth = scene.render(resize_intrinsics(intrinsics, IMAGE_SIZE, TARGET_SIZE), pose, TARGET_SIZE)
            known = truth.depth > 0
            targets = np.dstack([truth.normals, np.log(truth.depth.clip(0.01)), 0.7 * known, known])
            yield Sample(f"generated-{seed}-{number}", image, intrinsics, targets)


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
