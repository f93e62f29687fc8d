"""How a real camera departs from a pinhole: radial distortion, and a shutter that rolls while the camera turns.

A warp is four numbers (k, ω). The line of the image at s is exposed while the camera is turned by the rotation
vector s·ω, and shows the point (x, y, 1) at (x, y)(1 + k(x² + y²)). Lines run along the image's longer side, and s is
the other coordinate, on the plane z = 1.
"""

from collections.abc import Callable

import cv2
import numpy as np

from neuralplane.base.geometry import dot

GRID_STEP = 8  # a warp is smooth, so it is worked out at every so many pixels
Size = tuple[int, int]


def distort(flat: np.ndarray, coefficient: np.ndarray | float) -> np.ndarray:
    """Where a lens shows the points (x, y, 1) that are given as (..., 2)."""
    return flat * (1 + coefficient * dot(flat, flat)[..., None].clip(max=4))


def line_of(seen: np.ndarray, size: Size) -> np.ndarray:
    return seen[..., 1:] if size[0] >= size[1] else seen[..., :1]


def turned(vectors: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """By a small rotation vector."""
    first = np.cross(turn, vectors)
    return vectors + first + np.cross(turn, first) / 2


def _flat_turned(flat: np.ndarray, turn: np.ndarray) -> np.ndarray:
    rays = turned(np.concatenate([flat, np.ones_like(flat[..., :1])], axis=-1), turn)
    return rays[..., :2] / rays[..., 2:].clip(0.1)


def bend(flat: np.ndarray, warp: np.ndarray, size: Size) -> np.ndarray:
    """Where a camera shows the points (x, y, 1) that are given as (..., 2)."""
    seen = flat
    for _ in range(3):
        seen = distort(_flat_turned(flat, -line_of(seen, size) * warp[..., 1:]), warp[..., :1])
    return seen


def unbend(seen: np.ndarray, warp: np.ndarray, size: Size) -> np.ndarray:
    """The inverse of `bend`."""
    squared, factor = warp[..., :1] * dot(seen, seen)[..., None], 1.0
    for _ in range(3):
        factor -= (factor + squared * factor**3 - 1) / (1 + 3 * squared * factor**2).clip(0.3)  # a lens can fold back
    return _flat_turned(seen * factor, line_of(seen, size) * warp[..., 1:])


def warped(
    way: Callable[..., np.ndarray], pixel: np.ndarray, intrinsics: np.ndarray, warp: np.ndarray, size: Size
) -> np.ndarray:
    """Where `bend` or `unbend` takes pixels (..., 2), of one camera or of one for each."""
    scale, centre = intrinsics[..., :2, :2], intrinsics[..., :2, 2]
    flat = np.einsum("...ij,...j->...i", np.linalg.inv(scale), pixel - centre)
    return np.einsum("...ij,...j->...i", scale, way(flat, warp, size)) + centre


def pixel_map(way: Callable[..., np.ndarray], intrinsics: np.ndarray, warp: np.ndarray, size: Size) -> np.ndarray:
    """Where `bend` or `unbend` takes each pixel (height, width, 2), as `cv2.remap` wants it."""
    grid = np.dstack(np.meshgrid(*(np.arange(0, side + GRID_STEP, GRID_STEP) for side in size)))
    coarse = warped(way, grid, intrinsics, warp, size)
    return cv2.warpAffine(coarse.astype(np.float32), GRID_STEP * np.eye(2, 3), size)


def remapped(image: np.ndarray, sources: np.ndarray, how: int, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    return cv2.remap(image, sources, None, how, borderMode=border)  # type: ignore[call-overload]
