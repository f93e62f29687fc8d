"""Calibrations: fitting them to the image on disk, turning them upright and removing their distortion."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import cv2
import numpy as np

from neuralplane.base.geometry import resize_intrinsics

Size = tuple[int, int]  # width, height

PINHOLE = "PINHOLE"
BROWN = "BROWN"  # k1 k2 k3 k4 p1 p2, where k4 multiplies r⁸; COLMAP has no such model
GRID_STEP = 4  # distortion is smooth, so it is evaluated at every fourth pixel and interpolated


@dataclass(frozen=True)
class Lens:
    fx: float
    fy: float
    cx: float  # the centre of the top-left pixel is 0
    cy: float
    size: Size | None  # of the image that was calibrated; None where the format does not say
    model: str = PINHOLE  # PINHOLE, BROWN or the name of one of COLMAP's models
    distortion: tuple[float, ...] = ()  # the model's parameters after focal length and principal point

    @classmethod
    def from_matrix(cls, intrinsics: np.ndarray, size: Size | None) -> Lens:
        fx, fy, cx, cy = (float(intrinsics[at]) for at in [(0, 0), (1, 1), (0, 2), (1, 2)])
        return cls(fx, fy, cx, cy, size)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def is_plausible(self) -> bool:
        finite = np.isfinite([self.fx, self.fy, self.cx, self.cy, *self.distortion]).all()
        return bool(finite and min(self.fx, self.fy, *(self.size or ())) > 0)

    @property
    def distorts(self) -> bool:
        # A fisheye bends straight lines even when all its coefficients are zero.
        return "FISHEYE" in self.model or any(self.distortion)

    def resized(self, size: Size, new_size: Size) -> Lens:
        pinhole = Lens.from_matrix(resize_intrinsics(self.matrix, size, new_size), new_size)
        return replace(pinhole, model=self.model, distortion=self.distortion)

    def off_centre(self, size: Size) -> float:
        """How far the principal point is from the middle of an image, as a share of its width or height."""
        return max(abs((self.cx + 0.5) / size[0] - 0.5), abs((self.cy + 0.5) / size[1] - 0.5))


def same_shape(size: Size, other: Size) -> bool:
    """Whether one size is the other scaled, give or take 2% and the rounding to whole pixels."""
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) <= 0.02 + 1 / min(*size, *other)


def infer_calibrated_size(lens: Lens, own: Iterable[Size], others: Iterable[Size]) -> Size | None:
    """The image size that puts the principal point near the middle, or None if there is no likely one.

    `own` holds the sizes of the lens's own image, stored and upright; they are believed before `others`.
    """
    size = min(own, key=lens.off_centre)
    for candidate in size, min(others, key=lens.off_centre, default=size):
        if lens.off_centre(candidate) <= 0.04:
            return candidate
    measured = (2 * lens.cx + 1) / size[0]
    simple = Fraction(measured).limit_denominator(4)
    scaled = round(size[0] * simple), round(size[1] * simple)
    if min(scaled) > 0 and abs(simple / measured - 1) < 0.02 and lens.off_centre(scaled) <= 0.04:
        return scaled
    return size if lens.off_centre(size) <= 0.15 else None


def turn_camera(
    intrinsics: np.ndarray, world_from_camera: np.ndarray, size: Size, turns: int
) -> tuple[np.ndarray, np.ndarray, Size]:
    """The camera that would have taken `np.rot90(image, turns)`."""
    camera_from_turned = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    for _ in range(turns % 4):
        intrinsics = np.array([[0, 1, 0], [-1, 0, size[0] - 1], [0, 0, 1]]) @ intrinsics @ camera_from_turned[:3, :3]
        world_from_camera, size = world_from_camera @ camera_from_turned, size[::-1]
    return intrinsics, world_from_camera, size


def undistort(image: np.ndarray, lens: Lens, interpolation: int, border: int = cv2.BORDER_CONSTANT) -> np.ndarray:
    """The image as a pinhole camera with the same intrinsics saw it. It may be of any size."""
    if not lens.distorts or lens.size is None:
        return image
    size = image.shape[1], image.shape[0]
    return cv2.remap(image, _source_pixels(lens.resized(lens.size, size), size), None, interpolation, borderMode=border)


@lru_cache(maxsize=2)  # one for colour and one for depth
def _source_pixels(lens: Lens, size: Size) -> np.ndarray:
    """For each pinhole pixel, where the lens put it: (height, width, 2), far outside the image if nowhere."""
    focal, centre = np.array([lens.fx, lens.fy]), np.array([lens.cx, lens.cy])
    grid = np.dstack(np.meshgrid(*(np.arange(0, length + GRID_STEP, GRID_STEP) for length in size)))
    straight = (grid - centre) / focal
    bent = _distort(lens, straight.reshape(-1, 2)).reshape(straight.shape)
    # Outside the calibrated field a polynomial folds back into the image, and later passes through its centre.
    down, across = np.gradient(bent, axis=(0, 1))
    unfolded = (across[..., 0] * down[..., 1] > across[..., 1] * down[..., 0]) & ((bent * straight).sum(-1) >= 0)
    coarse = np.where(unfolded[..., None], bent * focal + centre, -1e7).astype(np.float32)
    enlarge = np.array([[GRID_STEP, 0, 0], [0, GRID_STEP, 0]], float)
    return cv2.warpAffine(coarse, enlarge, size, flags=cv2.INTER_LINEAR).clip(-16, max(size) + 16)


def _distort(lens: Lens, points: np.ndarray) -> np.ndarray:
    """Points (N, 2) of the plane z = 1, as the lens moves them."""
    if lens.model == BROWN:
        *radial, p1, p2 = lens.distortion
        r2 = (points**2).sum(1, keepdims=True)
        tangential = np.array([p2, p1])
        return points * (np.polyval([*radial[::-1], 1], r2) + 2 * points @ tangential[:, None]) + r2 * tangential

    import pycolmap

    camera = pycolmap.Camera.create_from_model_name(1, lens.model, 1.0, 1, 1)
    camera.params = [1.0] * len(camera.focal_length_idxs()) + [0.0, 0.0, *lens.distortion]
    return camera.img_from_cam(np.column_stack([points, np.ones(len(points))]))
