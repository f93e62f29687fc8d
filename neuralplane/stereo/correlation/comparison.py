"""What the correlation kernels are given. A cell is a map pixel, and a window is 3 × 3 cells."""

from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.records import Cameras

NOISE = 0.03  # variance, in grey levels squared, below which a window has no texture
SILENT = 0.4  # the weight of a partner that never matches, so that few partners score less than many
INSIDE = 0.99  # share of a window that a partner must see


class Comparison(NamedTuple):
    """One view and its P partners, in float32. At a step, a point is seen at `matrix @ point + shift`."""

    grey: np.ndarray  # (H, W) less `level`
    level: np.ndarray  # (1,) taken off both images, or float32 would lose small variances
    moments: np.ndarray  # (3, h, w) of each window: 1 over the count of its pixels, their mean and their variance
    points: np.ndarray  # (3, H · W) of the guessed surface, in the view's frame
    others: np.ndarray  # (P, H, W)
    matrices: np.ndarray  # (P, 3, 3)
    shifts: np.ndarray  # (P, steps, 3)
    trust: np.ndarray  # (P, h, w)


def _window_mean(values: np.ndarray, side: int) -> np.ndarray:
    cells = cv2.resize(values, None, fx=1 / side, fy=1 / side, interpolation=cv2.INTER_AREA)
    return cv2.blur(cells, (3, 3), borderType=cv2.BORDER_CONSTANT)


def compare(
    greys: dict[int, np.ndarray],
    cameras: Cameras,
    view: int,
    partners: dict[int, np.ndarray],
    guess: np.ndarray,
    steps: np.ndarray,
) -> Comparison:
    """At the depths guess · exp(step). `partners` gives, for each other view, its weight at each map pixel.

    `greys` and `cameras` are two or four times the size of the map.
    """
    level, others = greys[view].mean(keepdims=True)[0], list(partners)
    grey, side = greys[view] - level, cameras.size[0] // guess.shape[1]
    filled = _window_mean(np.ones_like(grey), side)
    mean = _window_mean(grey, side) / filled
    image_from_world = cameras.intrinsics[others] @ cameras.rotations[others].mT
    baselines = image_from_world @ (cameras.centres[view] - cameras.centres[others])[..., None]
    return Comparison(
        grey=grey,
        level=level,
        moments=np.stack([1 / (9 * side**2 * filled), mean, (_window_mean(grey**2, side) / filled - mean**2).clip(0)]),
        points=(cameras.rays(view) / cv2.resize(1 / guess, cameras.size)[..., None]).reshape(-1, 3).T,
        others=np.array([greys[other] for other in others], np.float32).reshape(-1, *grey.shape),
        matrices=(image_from_world @ cameras.rotations[view]).astype(np.float32),
        shifts=(np.exp(-steps)[:, None] * baselines.mT).astype(np.float32),
        trust=np.array(list(partners.values()), np.float32).reshape(-1, *guess.shape),
    )
