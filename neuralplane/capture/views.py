"""A capture's keyframes, read once and brought to one working size."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.capture import Capture, Frame
from neuralplane.base.config import CaptureConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import resize_intrinsics
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import MAP_STRIDE, Cameras, Views
from neuralplane.capture.keyframes import guess_scale, keyframe_candidates, sharpness
from neuralplane.capture.overlays import find_overlay

Size = tuple[int, int]
FULL_SIZE_VIEWS = 250  # more keyframes than this share the pixels of so many, which bounds the memory


class _Keyframe(NamedTuple):
    number: int
    image: np.ndarray
    valid: np.ndarray


def working_size(frames: tuple[Frame, ...], max_pixels: int) -> Size:
    (width, height), _ = Counter((frame.width, frame.height) for frame in frames).most_common(1)[0]
    scale = min(1.0, (max_pixels / (width * height)) ** 0.5) / MAP_STRIDE
    return max(round(width * scale), 16) * MAP_STRIDE, max(round(height * scale), 16) * MAP_STRIDE


def fitted_size(frame: Frame, size: Size) -> Size:
    """The part of the working image, from its top-left corner, that the frame fills."""
    scale = min(size[0] / frame.width, size[1] / frame.height) * 1.02  # a slight stretch is better than a thin pad
    width, height = (max(1, round(side * scale / MAP_STRIDE)) * MAP_STRIDE for side in (frame.width, frame.height))
    return min(width, size[0]), min(height, size[1])


def _pad(values: np.ndarray, size: Size, border: int) -> np.ndarray:
    return cv2.copyMakeBorder(values, 0, size[1] - values.shape[0], 0, size[0] - values.shape[1], border)


def to_map(values: np.ndarray, frame: Frame, size: Size, interpolation: int) -> np.ndarray:
    """Per-pixel values of a frame, at any resolution, on its view's map grid. The padding is 0."""
    width, height = fitted_size(frame, size)
    resized = cv2.resize(values, (width // MAP_STRIDE, height // MAP_STRIDE), interpolation=interpolation)
    return _pad(resized, (size[0] // MAP_STRIDE, size[1] // MAP_STRIDE), cv2.BORDER_CONSTANT)


def _whole_cells(mask: np.ndarray, frame: Frame, size: Size) -> np.ndarray:
    return to_map(mask.astype(np.float32), frame, size, cv2.INTER_AREA) > 0.99


def _read(frame: Frame, number: int, size: Size) -> _Keyframe:
    image = cv2.resize(frame.read_colour(), fitted_size(frame, size), interpolation=cv2.INTER_AREA)
    valid = np.ones(image.shape[:2], bool) if frame.read_valid is None else frame.read_valid()
    return _Keyframe(number, _pad(image, size, cv2.BORDER_REPLICATE), _whole_cells(valid, frame, size))


def _shows_scene(frames: list[Frame], keyframes: list[_Keyframe], size: Size) -> np.ndarray:
    """The map cells (V, h, w) that are clear of borders, captions and logos. Frames of one size share theirs."""
    sizes = [(frame.width, frame.height) for frame in frames]
    clear = {}
    for own_size, frame in dict(zip(sizes, frames, strict=True)).items():
        width, height = fitted_size(frame, size)
        images = [x.image[:height, :width] for x, other in zip(keyframes, sizes, strict=True) if other == own_size]
        clear[own_size] = _whole_cells(~find_overlay(images), frame, size)
    return np.stack([clear[own_size] for own_size in sizes])


def choose_views(capture: Capture, config: CaptureConfig, sensor: bool = False) -> Views:
    """With a depth `sensor`, the camera need not move."""
    frames = capture.frames
    poses = np.stack([frame.world_from_camera for frame in frames]).astype(float)
    origin = poses[:, :3, 3].mean(axis=0)
    scale = config.metres_per_unit or capture.metres_per_unit
    scale = scale or (1.0 if capture.metric or capture.recovered else guess_scale(poses))
    poses[:, :3, 3] = (poses[:, :3, 3] - origin) * scale
    groups = keyframe_candidates(poses, config)
    if len(groups) < 3 and sensor:
        groups = [[0], [len(frames) // 2], [len(frames) - 1]]
    if len(groups) < 3:
        raise NeuralPlaneError("the camera hardly moves in this capture; film while walking through the room")
    return replace(read_views(capture, groups, poses, config), origin=origin, scale=np.array(scale))


def read_views(capture: Capture, groups: list[list[int]], poses: np.ndarray, config: CaptureConfig) -> Views:
    """The sharpest readable frame of each group."""
    frames = capture.frames
    size = working_size(frames, min(config.max_pixels, FULL_SIZE_VIEWS * config.max_pixels // len(groups)))
    faults: dict[int, str] = {}

    def sharpest(group: list[int]) -> _Keyframe | None:
        readable = []
        for number in group:
            try:
                readable.append(_read(frames[number], number, size))
            except NeuralPlaneError as error:
                faults[number] = str(error)
        return max(readable, key=lambda keyframe: sharpness(keyframe.image), default=None)

    kept = list(filter(None, parallel_map(sharpest, groups, "keyframes", workers=1 if capture.is_video else None)))
    broken = [faults[number] for number in sorted(faults)]
    if len(kept) < 3:
        raise NeuralPlaneError(f"fewer than three keyframes could be read; the first fault was: {broken[0]}")

    numbers = np.array([keyframe.number for keyframe in kept])
    chosen = [frames[number] for number in numbers]
    intrinsics = [resize_intrinsics(f.intrinsics, (f.width, f.height), fitted_size(f, size)) for f in chosen]
    return Views(
        names=np.array([frame.name for frame in chosen]),
        frames=numbers,
        images=np.stack([keyframe.image for keyframe in kept]),
        valid=np.stack([keyframe.valid for keyframe in kept]) & _shows_scene(chosen, kept, size),
        filled_size=np.array([fitted_size(frame, size) for frame in chosen]),
        cameras=Cameras(np.stack(intrinsics), poses[numbers], np.array(size)),
        origin=np.zeros(3),
        scale=np.array(1.0),
        broken=np.array(broken, dtype=str),
        warps=np.zeros((len(kept), 4)),
        notes=np.zeros(0, str),
    )


def read_sensor_depth(capture: Capture, views: Views) -> np.ndarray:
    """The keyframes' depth maps (V, h, w) in the views' unit; 0 where there is no reading."""
    depth = np.zeros(views.valid.shape, np.float32)
    for view, frame in enumerate(capture.frames[number] for number in views.frames):
        if frame.read_depth is not None:
            measured = np.nan_to_num(frame.read_depth(), posinf=0).clip(0)
            mean, centre = (
                to_map(measured, frame, views.cameras.size, how) for how in (cv2.INTER_AREA, cv2.INTER_NEAREST_EXACT)
            )
            # A mean across a hole or an edge is a depth at which there is nothing.
            depth[view] = np.where(np.abs(mean - centre) < 0.03 * centre, mean, centre)
    if not depth.any():
        raise NeuralPlaneError("this capture has no depth maps; leave out --use-depth")
    return depth * views.valid * np.float32(1 if capture.depth_in_metres else views.scale)
