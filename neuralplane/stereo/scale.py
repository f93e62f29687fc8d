"""Which way is up and, for a capture in an unknown unit, how large the room is."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from neuralplane.base.geometry import nearest_direction
from neuralplane.base.records import Cameras, Stereo

# Typical lengths in metres, each with the standard deviation of its logarithm.
CAMERA_HEIGHT = 1.45, 0.13
CEILING_HEIGHT = 2.55, 0.12
TABLE_HEIGHT = 0.78, 0.12
VIEWING_DISTANCE = 2.0, 0.4


def refine_up(rough: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """The room's direction that is nearest to the images' own up."""
    nearest = nearest_direction(directions, rough, 45)
    return rough if nearest is None else nearest


def _levels(heights: np.ndarray, areas: np.ndarray, reach: float, total: float) -> np.ndarray:
    """The heights, rising, at which a fair share of the room's surface lies."""
    histogram, edges = np.histogram(heights, 200, (0, reach), weights=areas / total)
    smooth = gaussian_filter1d(histogram, 1.5) * 6
    peaks = find_peaks(smooth, height=max(0.004, 0.08 * smooth.max()), distance=8)[0]
    return edges[peaks] + reach / 400


def estimate_scale(cameras: Cameras, stereo: Stereo, up: np.ndarray) -> float:
    """Metres in one unit of `stereo`, from the floor, the ceiling and a table, as far as each was seen."""
    dense, cameras = stereo.depth, cameras.shrunk()
    if not dense.filled[:, ::3, ::3].any():
        return 1.0
    some = np.s_[::3, ::3]
    heights = np.stack([cameras.lift(view, depth)[some] @ up for view, depth in enumerate(dense.filled)])
    heights -= np.median(cameras.centres @ up)
    depth, facing = dense.filled[:, ::3, ::3], stereo.normals.world[:, ::3, ::3] @ up
    distance = float(np.median(depth[depth > 0]))
    areas = depth.clip(max=2 * distance) ** 2 * (0.15 + dense.weight[:, ::3, ::3])
    below, above = (
        _levels(-sign * heights[sign * facing > 0.95], areas[sign * facing > 0.95], 4 * distance, areas.sum())
        for sign in (1, -1)
    )
    lengths = [(distance, VIEWING_DISTANCE)]
    # The floor is the lowest level, not the largest: a table can hide most of it.
    if len(below) and below[-1] > 0.3 * distance:
        floor = below[-1]
        lengths.append((floor, CAMERA_HEIGHT))
        lengths += [(floor + level, CEILING_HEIGHT) for level in above[-1:] if level > 0.3 * floor]
        lengths += [(floor - level, TABLE_HEIGHT) for level in below if 0.42 < 1 - level / floor < 0.65][-1:]
    logs, weights = np.array([(np.log(typical / length), spread**-2) for length, (typical, spread) in lengths]).T
    return float(np.exp(np.average(logs, weights=weights)))
