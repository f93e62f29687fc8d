"""The seeded views whose features are cached. The normal head and the small PlaneRecNet both train on them."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from neuralplane.base.geometry import resize_intrinsics
from neuralplane.priors.backbone import PATCH
from neuralplane.priors.network import UPSAMPLING
from neuralplane.synthetic import Rendering, Scene, generate_room, random_view

FIRST_ROOM = 10_000  # tests and accuracy checks use lower seeds
GRID = 28, 21
IMAGE_SIZE = GRID[0] * PATCH, GRID[1] * PATCH
TARGET_SIZE = GRID[0] * UPSAMPLING, GRID[1] * UPSAMPLING
NYU_INTRINSICS = np.array([[518.86, 0, 325.58], [0, 519.47, 253.74], [0, 0, 1]])  # at 640 × 480
NYU_COLOUR_INTRINSICS = resize_intrinsics(NYU_INTRINSICS, (640, 480), (448, 336))
NYU_DEPTH_INTRINSICS = np.diag([0.5, 0.5, 1]) @ NYU_INTRINSICS  # every second pixel
NYU_RELIABLE = np.s_[22:234, 21:301]  # of the depth

Tint = Callable[[np.ndarray], np.ndarray]


class NyuView(NamedTuple):
    name: str
    intrinsics: np.ndarray  # at IMAGE_SIZE
    old_from_new: np.ndarray  # (3, 3), a turn and perhaps a mirroring
    tint: Tint

    def warp(
        self,
        values: np.ndarray,
        source_intrinsics: np.ndarray,
        size: tuple[int, int] = TARGET_SIZE,
        flags: int = cv2.INTER_NEAREST,
        border: int = cv2.BORDER_CONSTANT,
    ) -> np.ndarray:
        new_intrinsics = resize_intrinsics(self.intrinsics, IMAGE_SIZE, size)
        homography = source_intrinsics @ self.old_from_new @ np.linalg.inv(new_intrinsics)
        return cv2.warpPerspective(values, homography, size, flags=flags | cv2.WARP_INVERSE_MAP, borderMode=border)


class GeneratedView(NamedTuple):
    name: str
    intrinsics: np.ndarray  # at IMAGE_SIZE
    scene: Scene
    world_from_camera: np.ndarray
    tint: Tint

    def render(self, size: tuple[int, int]) -> Rendering:
        return self.scene.render(resize_intrinsics(self.intrinsics, IMAGE_SIZE, size), self.world_from_camera, size)


def read_nyu(folder: Path, number: int) -> tuple[np.ndarray, np.ndarray]:
    """RGB bytes, and depth in 255ths of the image's greatest."""
    image = cv2.imread(str(folder / f"color/{number:05}.jpg"))[..., ::-1]
    depth = cv2.imread(str(next(folder.glob(f"depth/{number:05}.*"))), cv2.IMREAD_GRAYSCALE)
    return image, depth.clip(1).astype(float)


def _intrinsics(focal: float) -> np.ndarray:
    return np.array([[focal, 0, 195.5], [0, focal, 146.5], [0, 0, 1]])


def _draw_tint(rng: np.random.Generator) -> Tint:
    gamma, gains, blur = np.exp(rng.uniform(-0.7, 0.6)), rng.uniform(0.9, 1.1, 3), rng.uniform(0.1, 1.0)

    def tint(image: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(((image / 255) ** gamma * gains * 255).clip(0, 255).astype(np.uint8), (0, 0), blur)

    return tint


def nyu_view(number: int, turned: bool) -> NyuView:
    """A virtual camera for one image: plain, or mirrored against the plain one, zoomed, turned and tinted."""
    rng = np.random.default_rng([number, turned])
    zoom = rng.uniform(1.15, 1.6) if turned else 1.07
    angles = rng.uniform(-1, 1, 3) * [22 * (zoom - 1), 22 * (zoom - 1), 18] if turned else np.zeros(3)
    mirror = np.diag([-1 if (number + turned) % 2 else 1, 1, 1])
    old_from_new = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ mirror
    tint = _draw_tint(rng) if turned else np.asarray
    return NyuView(f"nyu-{number:05}-{turned:d}", _intrinsics(318 * zoom), old_from_new, tint)


def generated_views(seed: int) -> Iterator[GeneratedView]:
    """Five views of a room, through lenses from 52° to 100° wide, which NYU's one camera cannot teach."""
    scene, rng = generate_room(seed), np.random.default_rng(seed)
    for number in range(5):
        focal = IMAGE_SIZE[0] / 2 / np.tan(np.radians(rng.uniform(52, 100) if number < 3 else 98) / 2)
        pose = random_view(scene, rng)
        yield GeneratedView(f"generated-{seed}-{number}", _intrinsics(focal), scene, pose, _draw_tint(rng))
