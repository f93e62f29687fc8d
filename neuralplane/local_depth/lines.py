"""The directions of walls and furniture, from their straight edges, which even bare surfaces have."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from neuralplane.base.geometry import plane_axes, unit
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras

BINS = 720  # over half a turn
MIN_HEIGHT = 0.2  # of the highest peak


def edge_planes(images: np.ndarray, cameras: Cameras) -> np.ndarray:
    """For each long straight edge (N, 3): the normal of the plane through it and its camera, times its angle."""

    def of_view(view: int) -> np.ndarray:
        segments = cv2.createLineSegmentDetector(0, 0.6, 0.6, 1.0).detect(
            cv2.cvtColor(images[view], cv2.COLOR_RGB2GRAY)
        )[0]
        ends = np.zeros((0, 2, 2)) if segments is None else segments.reshape(-1, 2, 2)
        ends = ends[np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) > max(cameras.size) / 16]
        rays = unit(
            np.dstack([ends, np.ones((len(ends), 2))])
            @ (cameras.rotations[view] @ np.linalg.inv(cameras.intrinsics[view])).T
        )
        return np.cross(rays[:, 0], rays[:, 1])

    return np.concatenate(parallel_map(of_view, range(0, len(images), 1 + len(images) // 100)))


def wall_directions(planes: np.ndarray, up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normals (D, 3) of upright surfaces, and their relative strengths, strongest first.

    Each edge votes for the direction it would have if it were level. Only level edges vote alike from every view.
    """
    from scipy.signal import find_peaks  # slow to import, and no export or resumed run gets here

    axes, length, lean = plane_axes(up), np.linalg.norm(planes, axis=1), np.abs(unit(planes) @ up)
    x, y = (planes @ axes.T).T
    # An edge that could be upright, or that lies on the horizon, says nothing about its direction.
    weights = length * np.interp(lean, [0.05, 0.2, 0.9, 0.99], [0, 1, 1, 0])
    votes = gaussian_filter1d(
        np.histogram(np.arctan2(y, x) % np.pi, BINS, (0, np.pi), weights=weights)[0], 5, mode="wrap"
    )
    least = max(MIN_HEIGHT * votes.max(), 3 * np.median(votes), 1e-3)
    peaks = find_peaks(np.tile(votes, 3), prominence=least, distance=BINS * 8 // 180)[0] - BINS
    peaks = peaks[(peaks >= 0) & (peaks < BINS)]
    peaks = peaks[np.argsort(-votes[peaks])]
    angles = (peaks + 0.5) * np.pi / BINS
    return np.c_[np.cos(angles), np.sin(angles)] @ axes, votes[peaks] / max(votes.max(), 1e-9)
