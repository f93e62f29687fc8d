"""A depth sensor's maps in place of dense matches."""

import cv2
import numpy as np

from neuralplane.base.normals import fit_normals
from neuralplane.base.records import Cameras


def _close_pinholes(depth: np.ndarray) -> np.ndarray:
    known = (depth > 0).astype(np.float32)
    share = cv2.blur(known, (3, 3))
    mean = cv2.blur(depth, (3, 3)) / share.clip(1e-6)
    level = cv2.dilate(depth, np.ones((3, 3), np.uint8)) < 1.05 * mean
    return np.where((depth == 0) & (share > 0.5) & level, mean, depth)


def sensor_view(
    cameras: Cameras, view: int, depth: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The depth without pinholes; world normals from the widest flat window; and where there was such a window."""
    depth = _close_pinholes(depth)
    normals, flat = np.zeros((*depth.shape, 3)), np.zeros(depth.shape, bool)
    for window in (3, 5, 9, 15):
        fitted, residual, span = fit_normals(depth, depth > 0, cameras.rays(view), window)
        # A window has a normal only if it is wide against the noise, and then only if it is flat.
        limit = min(1.5 * noise + 0.0005, 0.07 * window / cameras.intrinsics[view, 0, 0])
        here = (residual < limit) & (span > 0.6) & (depth > 0)
        normals[here], flat = fitted[here], flat | here
    return depth, (normals @ cameras.rotations[view].T).astype(np.float32), flat
