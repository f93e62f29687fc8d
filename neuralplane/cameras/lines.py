"""The directions of walls and furniture, from their straight edges, which even bare surfaces have."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from neuralplane.base.geometry import plane_axes, unit

BINS = 720  # over half a turn
MIN_HEIGHT = 0.2  # of the highest peak


def wall_directions(planes: np.ndarray, up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normals (D, 3) of upright surfaces, and their relative strengths, strongest first. `planes` are the edges'.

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
