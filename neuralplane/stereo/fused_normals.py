"""The network's normals, corrected by the matches wherever those measure a flat surface."""

import itertools

import cv2
import numpy as np

from neuralplane.base.geometry import dot, unit
from neuralplane.base.normals import fit_normals
from neuralplane.base.records import Cameras

WINDOWS = 10  # along an image's longer side
LEAST_NOISE = 0.002  # share of the depth; the sweep's smoothing hides errors from the residual
INDEPENDENT = 4  # matches in a full window
WORST_ERROR = np.radians(6)  # a window that fits worse has probably seen two surfaces


def _measured(cameras: Cameras, view: int, matched: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, the camera normal of the flattest window that holds it, and the error of that in radians."""
    window, rays = max(cameras.size) // WINDOWS | 1, cameras.rays(view)
    normals, residual, span = (x.astype(np.float32) for x in fit_normals(matched, weight, rays, window))
    fill = cv2.blur(weight, (window, window), borderType=cv2.BORDER_CONSTANT)
    spread = span * window / cameras.intrinsics[view, 0, 0] * np.sqrt(INDEPENDENT * fill.clip(0) / 12)
    facing = np.abs(dot(normals, unit(rays))).clip(0.5)
    error = np.hypot(residual, LEAST_NOISE) * facing / (spread + 1e-6)
    # Off-centre windows keep a corner sharp.
    reach, (height, width) = window // 2 - 1, error.shape
    padded, best = np.pad(error, reach, constant_values=np.inf), 0.7 * error
    rows, columns = np.indices(error.shape)
    index = source = rows * width + columns
    for down, right in itertools.product((-reach, 0, reach), repeat=2):
        other = padded[reach + down : reach + down + height, reach + right : reach + right + width]
        source, best = np.where(other < best, index + down * width + right, source), np.minimum(other, best)
    return normals.reshape(-1, 3)[source], error.ravel()[source]


def fuse_normals(
    cameras: Cameras, view: int, predicted: np.ndarray, doubt: np.ndarray, matched: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """World normals and their errors. The more the network differs from a sure window, the less it counts."""
    measured, error = _measured(cameras, view, matched, weight)
    measured = measured @ cameras.rotations[view].T.astype(np.float32)
    apart = doubt.astype(np.float32) ** 2 + dot(measured - predicted, measured - predicted)
    share = apart / (apart + error**2) / (1 + (error / WORST_ERROR).clip(max=100) ** 6)
    return unit(predicted + share[..., None] * (measured - predicted)), doubt + share * (
        np.minimum(error, doubt) - doubt
    )
