"""Matches that other views made, for the pixels at which a view made none itself."""

import numpy as np

from neuralplane.base.jit import kernel
from neuralplane.base.records import Cameras

LENDERS = 16
MIN_COS = 0.85  # between the two views' normals
MAX_BASELINE = 0.6  # as a share of the depth; from further away, a point may be hidden here
COLOUR_LEVELS, COLOUR_SHARE = 8, 0.1  # by which exposure may change a colour
BORROWED_WEIGHT = 0.7


@kernel
def _splat(
    depth: np.ndarray,
    weight: np.ndarray,
    normals: np.ndarray,
    colours: np.ndarray,
    matrix: np.ndarray,
    baseline: float,
    own_normals: np.ndarray,
    own_colours: np.ndarray,
    out: np.ndarray,
) -> None:
    """Keep in `out` the depth and weight of the nearest point that lands on each pixel and looks and faces as it does.

    Without the test of colour, the floor behind a bare table would be lent to the table.
    """
    height, width = depth.shape
    for v in range(height):
        for u in range(width):
            if weight[v, u] <= 0:
                continue
            d = depth[v, u]
            z = d * (matrix[2, 0] * u + matrix[2, 1] * v + matrix[2, 2]) + matrix[2, 3]
            if z < 0.2 * d or baseline > MAX_BASELINE * max(d, z):
                continue
            x = int(np.floor((d * (matrix[0, 0] * u + matrix[0, 1] * v + matrix[0, 2]) + matrix[0, 3]) / z + 0.5))
            y = int(np.floor((d * (matrix[1, 0] * u + matrix[1, 1] * v + matrix[1, 2]) + matrix[1, 3]) / z + 0.5))
            if 0 <= x < width and 0 <= y < height and (out[0, y, x] == 0 or z < out[0, y, x]):
                a, b = normals[v, u], own_normals[y, x]
                alike = a[0] * b[0] + a[1] * b[1] + a[2] * b[2] > MIN_COS
                for channel in range(3):
                    first, second = float(colours[v, u, channel]), float(own_colours[y, x, channel])
                    alike &= abs(first - second) < COLOUR_LEVELS + COLOUR_SHARE * first
                if alike:
                    out[0, y, x], out[1, y, x] = z, weight[v, u] * min(1, z / d) ** 2


def borrow(
    cameras: Cameras, matched: np.ndarray, weight: np.ndarray, normals: np.ndarray, colours: np.ndarray, view: int
) -> np.ndarray:
    """This view's matched depth and weight (2, h, w), with the gaps filled from the views nearest to it."""
    forward, baselines = cameras.rotations[:, :, 2], np.linalg.norm(cameras.centres - cameras.centres[view], axis=1)
    cost = (
        baselines
        + 1.5 * np.arccos((forward @ forward[view]).clip(-1, 1))
        + 1.5 * (weight[:, ::4, ::4].mean(axis=(1, 2)) < 0.02)
    )
    image_from_world = cameras.intrinsics[view] @ cameras.rotations[view].T
    out = np.zeros((2, *matched.shape[1:]), np.float32)
    for other in np.argsort(cost)[: LENDERS + 1]:
        rays = cameras.rotations[other] @ np.linalg.inv(cameras.intrinsics[other])
        matrix = image_from_world @ np.c_[rays, cameras.centres[other] - cameras.centres[view]]
        _splat(
            matched[other],
            weight[other],
            normals[other],
            colours[other],
            matrix,
            baselines[other],
            normals[view],
            colours[view],
            out,
        )
    out[1] *= BORROWED_WEIGHT
    return np.where(weight[view] > 0, np.stack([matched[view], weight[view]]), out)
