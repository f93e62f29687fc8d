"""Normals fitted to a depth map."""

import cv2
import numpy as np

from neuralplane.base.geometry import unit


def fit_normals(
    depth: np.ndarray, weight: np.ndarray, rays: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weighted plane fits in square windows of a depth map, in the camera's frame.

    Returns the normals, the root mean square residual as a share of the depth, and how fully the weights span the
    window in its narrower direction (1 when they fill it).
    """
    x, y, inverse = rays[..., 0].astype(float), rays[..., 1].astype(float), 1 / depth.astype(float).clip(1e-3)
    total = cv2.blur(weight.astype(float), (window, window), borderType=cv2.BORDER_CONSTANT) + 1e-9
    products = x, y, inverse, x * x, x * y, y * y, x * inverse, y * inverse, inverse * inverse
    mx, my, mi, *second = (
        cv2.blur(weight * p, (window, window), borderType=cv2.BORDER_CONSTANT) / total for p in products
    )
    xx, xy, yy, xi, yi, ii = np.array(second) - [mx * mx, mx * my, my * my, mx * mi, my * mi, mi * mi]
    determinant = (xx * yy - xy * xy).clip(1e-15)
    a, b = (xi * yy - yi * xy) / determinant, (yi * xx - xi * xy) / determinant
    residual = np.sqrt((ii - a * xi - b * yi).clip(0)) / mi.clip(1e-9)
    span = np.sqrt(24 * determinant / (xx + yy).clip(1e-12)) / (window * (x[0, 1] - x[0, 0]))
    return -unit(np.dstack([a, b, mi - a * mx - b * my])), residual, span * (total > 0.1)
