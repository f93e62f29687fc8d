"""Quarter turns that show a frame upright to the 2D networks. A turn is anticlockwise, as in `numpy.rot90`."""

import numpy as np

from neuralplane.base.records import Cameras


def turned_from_camera(turns: int) -> np.ndarray:
    return np.linalg.matrix_power(np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], np.float32), turns)


def turn_intrinsics(intrinsics: np.ndarray, size: tuple[int, int], turns: int) -> np.ndarray:
    for _ in range(turns):
        intrinsics = np.array([[0, 1, 0], [-1, 0, size[0] - 1], [0, 0, 1]]) @ intrinsics @ turned_from_camera(1).T
        size = size[1], size[0]
    return intrinsics


def quarter_turns(cameras: Cameras, up: np.ndarray) -> np.ndarray:
    """For each view, the turns that bring the top of its image nearest to `up`."""
    height = np.stack([cameras.rotations @ -turned_from_camera(turns)[1] @ up for turns in range(4)], axis=1)
    # A frame that looks straight down has no top of its own, and follows the others.
    return (height + 0.3 * height.mean(axis=0)).argmax(axis=1)


def batches_by_turn(views: np.ndarray, turns: np.ndarray, size: int) -> list[np.ndarray]:
    """The views in batches of at most `size`, whose images all need the same turn and so keep one shape."""
    groups = [views[turns[views] == turn] for turn in range(4)]
    return [group[start : start + size] for group in groups for start in range(0, len(group), size)]
