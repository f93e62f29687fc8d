"""Poses: building them, and telling rigid ones from broken ones."""

import numpy as np

from neuralplane.capture.description import UnusableFrame

RIGID_TOLERANCE = 0.01  # admits matrices that were printed with two or three decimals


def rigid_pose(matrix: np.ndarray) -> np.ndarray:
    """The 4×4 rigid transform that a 3×4 or 4×4 matrix is, to within rounding."""
    if matrix.shape not in [(3, 4), (4, 4)]:
        raise UnusableFrame("its pose is not a 4x4 or 3x4 matrix")
    if not np.isfinite(matrix).all():
        raise UnusableFrame("its pose is not finite, as when tracking is lost")
    if len(matrix) == 4 and np.abs(matrix[3] - [0, 0, 0, 1]).max() > RIGID_TOLERANCE:
        raise UnusableFrame("its pose does not end in the row 0 0 0 1, as when a matrix is written column by column")
    left, stretch, right = np.linalg.svd(matrix[:3, :3])
    if np.abs(stretch - 1).max() > RIGID_TOLERANCE:
        raise UnusableFrame("its pose is not rigid: the rotation is scaled or sheared")
    if np.linalg.det(left @ right) < 0:
        raise UnusableFrame("its pose is not rigid: it mirrors the room, as when only one axis is flipped")
    return _pose(left @ right, matrix[:3, 3])


def pose_from_quaternion(position: np.ndarray, xyzw: np.ndarray) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    if not abs(np.linalg.norm(xyzw) - 1) <= RIGID_TOLERANCE:
        raise UnusableFrame("its pose is not a rotation: the quaternion is not finite or not of length 1")
    return _pose(Rotation.from_quat(xyzw).as_matrix(), position)


def as_matrix(rows: object) -> np.ndarray:
    """A pose as JSON gives it."""
    try:
        return np.array(rows, float)
    except (TypeError, ValueError) as error:
        raise UnusableFrame("its pose is not a matrix of numbers") from error


def _pose(rotation: np.ndarray, position: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, position
    return pose
