"""Any capture with depth. Its plane masks are fitted to that depth when a frame is first read."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from neuralplane.base.capture import Frame
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import resize_intrinsics
from neuralplane.capture import read_capture
from neuralplane.capture.formats import describe
from neuralplane.planerecnet.examples import Dataset, Example, Truth, fitted_normals, nearest
from neuralplane.planerecnet.labels import fit_plane_masks, numbered, unnumbered

TRUTH_PIXELS, LABEL_PIXELS = 640 * 480, 320 * 240


def _at_most(size: tuple[int, int], pixels: int) -> tuple[int, int]:
    scale = min(1.0, (pixels / (size[0] * size[1])) ** 0.5)
    return max(2, round(size[0] * scale)), max(2, round(size[1] * scale))


def _read(frame: Frame, read_depth: Callable[[], np.ndarray], label_pngs: dict[str, np.ndarray]) -> Example:
    measured, full = read_depth(), (frame.width, frame.height)
    size = _at_most(full, min(measured.size, TRUTH_PIXELS))
    depth = nearest(np.nan_to_num(measured, posinf=0).clip(0).astype(np.float32), size)
    if frame.read_valid is not None:
        depth *= nearest(frame.read_valid(), size)
    if frame.name not in label_pngs:
        small = _at_most(size, LABEL_PIXELS)
        fitted = fit_plane_masks(nearest(depth, small), resize_intrinsics(frame.intrinsics, full, small))
        label_pngs[frame.name] = cv2.imencode(".png", numbered(fitted))[1]
    masks = unnumbered(nearest(np.asarray(cv2.imdecode(label_pngs[frame.name], cv2.IMREAD_GRAYSCALE)), size))
    intrinsics, labelled = resize_intrinsics(frame.intrinsics, full, size), (depth > 0) | masks.any(axis=0)
    truth = Truth(depth, intrinsics, masks, fitted_normals(depth, intrinsics, masks), labelled)
    return Example(frame.read_colour(), truth)


def read_depth_capture(path: Path) -> Dataset:
    # Asked first, since reading a video without poses would spend minutes on finding them.
    if not any(shot.depth for shot in describe(path).shots):
        raise NeuralPlaneError(f"{path} has no depth maps; give a capture with depth, or an annotation file")
    capture, label_pngs = read_capture(path), dict[str, np.ndarray]()
    readers = [partial(_read, frame, frame.read_depth, label_pngs) for frame in capture.frames if frame.read_depth]
    if not readers:
        raise NeuralPlaneError(f"no usable frame of {path} has a depth map; `neuralplane inspect` says why")
    return Dataset(readers, capture.metric, capture.fingerprint + capture.depth_fingerprint())
