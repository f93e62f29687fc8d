"""Poses that keep their own times, and so must be interpolated at the images'."""

import numpy as np

from neuralplane.capture.description import UnusableFrame
from neuralplane.capture.poses import RIGID_TOLERANCE

MAX_OFFSET_S = 0.02  # between a colour image and the depth or single pose that it takes
MAX_GAP_S = 0.1  # between two poses that are interpolated


def nearest(times: np.ndarray, time: float, within_s: float = MAX_OFFSET_S) -> int | None:
    """`times` rise."""
    after = int(np.searchsorted(times, time))
    near = [i for i in (after - 1, after) if 0 <= i < len(times) and abs(times[i] - time) <= within_s]
    return min(near, key=lambda index: abs(times[index] - time), default=None)


def quaternion_poses(rows: np.ndarray) -> np.ndarray:
    """From rows (N, 7) of a position and a quaternion in xyzw order. A broken one gives a pose that is not finite."""
    from scipy.spatial.transform import Rotation

    with np.errstate(over="ignore"):
        sound = np.abs(np.linalg.norm(rows[:, 3:], axis=1) - 1) <= RIGID_TOLERANCE
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3, 3] = np.where(sound[:, None], rows[:, :3], np.nan)
    poses[sound, :3, :3] = Rotation.from_quat(rows[sound, 3:]).as_matrix()
    return poses


class Trajectory:
    def __init__(self, times: np.ndarray, poses: np.ndarray) -> None:
        """Rigid poses (N, 4, 4), in any order. Those that are not finite are left out."""
        sound = np.isfinite(times) & np.isfinite(poses).all(axis=(1, 2))
        self.times, first = np.unique(times[sound], return_index=True)
        self.poses = poses[sound][first]

    def at(self, time: float, max_gap_s: float = MAX_GAP_S) -> np.ndarray:
        from scipy.spatial.transform import Rotation, Slerp

        times, after = self.times, int(np.searchsorted(self.times, time))
        if 0 < after < len(times) and times[after] - times[after - 1] <= max_gap_s:
            ends = self.poses[after - 1 : after + 1]
            share = (time - times[after - 1]) / (times[after] - times[after - 1])
            pose = ends[0] + share * (ends[1] - ends[0])
            pose[:3, :3] = Slerp([0, 1], Rotation.from_matrix(ends[:, :3, :3]))(share).as_matrix()
            return pose
        if (index := nearest(times, time)) is None:
            raise UnusableFrame(f"there is no valid pose within {MAX_OFFSET_S} s of it")
        return self.poses[index]
