"""Lens distortion, rolling shutter and motion blur, made by warping one pinhole image by its depth."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import pixel_rays
from neuralplane.synthetic.camera import Camera

Size = tuple[int, int]
Pinhole = Callable[[np.ndarray, Size], tuple[np.ndarray, np.ndarray]]  # colour and depth, for intrinsics and a size

MAX_BLUR_SAMPLES = 24
NEAREST_M = 0.5  # the image is rendered wide enough for things so near to move into it


def velocities(poses: np.ndarray, frame_rate_hz: float) -> np.ndarray:
    """How each camera turns (rad/s) and moves (m/s) in its own frame, (N, 2, 3), from the poses on either side."""
    numbers = np.arange(len(poses))
    before, after = np.maximum(numbers - 1, 0), np.minimum(numbers + 1, len(poses) - 1)
    turns = Rotation.from_matrix(poses[after, :3, :3] @ poses[before, :3, :3].transpose(0, 2, 1)).as_rotvec()
    changes = np.stack([turns, poses[after, :3, 3] - poses[before, :3, 3]], axis=1)
    return changes @ poses[:, :3, :3] * frame_rate_hz / np.maximum(after - before, 1)[:, None, None]


def lens_rays(intrinsics: np.ndarray, size: Size, distortion: float) -> np.ndarray:
    """The point at depth 1 that the lens shows at each pixel, (height, width, 3)."""
    rays = pixel_rays(intrinsics, size)
    if distortion:
        shown = np.hypot(rays[..., 0], rays[..., 1]).clip(1e-9)
        radii = np.linspace(0, shown.max() if distortion > 0 else min(2 * shown.max(), (-3 * distortion) ** -0.5), 1024)
        reached = radii * (1 + distortion * radii**2)
        if distortion < 0 and reached[-1] < shown.max():
            raise NeuralPlaneError(f"a distortion of {distortion} folds the image over; narrow the field of view")
        rays[..., :2] *= (np.interp(shown, reached, radii) / shown)[..., None]
    return rays


def expose(
    pinhole: Pinhole, intrinsics: np.ndarray, rays: np.ndarray, velocity: np.ndarray, camera: Camera
) -> tuple[np.ndarray, np.ndarray]:
    """Colour and depth along the lens's `rays`. The frame's pose holds at the middle of its middle row's exposure."""
    height, width = rays.shape[:2]
    if not (camera.distortion or camera.exposure_s or camera.readout_s):
        return pinhole(intrinsics, (width, height))
    turn, shift = velocity.astype(np.float32)
    swing = np.cross(turn, rays)
    row_times = np.linspace(-0.5, 0.5, height, dtype=np.float32)[:, None, None] * camera.readout_s
    focal, centre = intrinsics.diagonal()[:2].astype(np.float32), intrinsics[:2, 2].astype(np.float32)

    def aim(time_s: float, depth: np.ndarray, step: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """For points at `depth` along each ray at a time: the pinhole's pixel, and its depth as a share of theirs."""
        motion = swing[::step, ::step] + shift / depth[..., None]
        moved = rays[::step, ::step] + (row_times[::step] + time_s) * motion
        share = moved[..., 2].clip(0.1)  # a ray that turns behind the camera has no pixel
        return moved[..., :2] / share[..., None] * focal + centre, share

    ends = -camera.exposure_s / 2, camera.exposure_s / 2
    reach = np.stack([aim(time, np.array(z, np.float32), 4)[0] for time in ends for z in (NEAREST_M, np.inf)])
    size = np.array([width, height])
    low = np.floor(reach.min((0, 1, 2)) - 2).clip(-size // 3, 0).astype(np.float32)
    high = np.ceil(reach.max((0, 1, 2)) + 6).clip(size, size + size // 3)
    wider = intrinsics.copy()
    wider[:2, 2] -= low
    colour, seen = pinhole(wider, (int(high[0] - low[0]), int(high[1] - low[1])))

    depth = np.array(np.inf, np.float32)
    for _ in range(2):  # where a ray lands depends on its depth, which is read where it lands
        pixels, share = aim(0, depth)
        found = _sample(seen, pixels - low, cv2.INTER_NEAREST) / share
        depth = np.where(found > 0, found, np.inf)
    first, last = (aim(time, depth)[0] - low for time in ends)
    return _smeared(colour, first, last), found


def _sample(image: np.ndarray, pixels: np.ndarray, interpolation: int) -> np.ndarray:
    return cv2.remap(image, pixels[..., 0], pixels[..., 1], interpolation, borderMode=cv2.BORDER_REPLICATE)


def _smeared(colour: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The mean light on the way from each pixel of `first` to that of `last`. Light is the square of colour."""
    light, way = colour.astype(np.float32) ** 2, last - first
    count = int(np.clip(np.ceil(np.abs(way).max() / 1.5), 1, MAX_BLUR_SAMPLES))
    total = np.zeros((*first.shape[:2], 3), np.float32)
    for sample in range(count):
        total += _sample(light, first + (sample + 0.5) / count * way, cv2.INTER_LINEAR)
    return np.sqrt(total / count)
