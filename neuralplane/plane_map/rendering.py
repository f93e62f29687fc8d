"""A plane map as a camera sees it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.labelled_mesh import LabelledMesh

MAX_PIXELS = 10**8


@dataclass(frozen=True, eq=False)
class Rendering:
    """What the ray through each pixel's centre meets first. Planes are opaque from both sides."""

    plane_ids: np.ndarray  # (H, W) int32; -1 where there is no plane
    depth: np.ndarray  # (H, W) float32 z in the map's unit; 0 where there is no plane
    normals: np.ndarray  # (H, W, 3) float32, in the camera's frame and facing it; 0 where there is no plane


def _matrix(values: ArrayLike, side: int, name: str) -> np.ndarray:
    matrix = np.asarray(values, float)
    if matrix.shape != (side, side) or not np.isfinite(matrix).all():
        raise NeuralPlaneError(f"{name} must be a {side}×{side} matrix of finite numbers")
    return matrix


def render_mesh(
    mesh: LabelledMesh, normals: np.ndarray, intrinsics: ArrayLike, world_from_camera: ArrayLike, size: tuple[int, int]
) -> Rendering:
    """`normals` (F, 3) are those of the mesh's faces."""
    from neuralplane.base.raster import rasterise  # Numba is slow to import

    camera, pose = _matrix(intrinsics, 3, "intrinsics"), _matrix(world_from_camera, 4, "world_from_camera")
    if min(camera[0, 0], camera[1, 1]) <= 0 or not np.allclose(camera[2], [0, 0, 1]):
        raise NeuralPlaneError("intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], with positive focal lengths")
    rotation = pose[:3, :3]
    if not (np.allclose(rotation.T @ rotation, np.eye(3), atol=0.01) and np.allclose(pose[3], [0, 0, 0, 1], atol=1e-6)):
        raise NeuralPlaneError("world_from_camera must hold a rotation and, in its last column, the camera's position")
    if len(size) != 2 or any(side % 1 or side < 1 for side in size) or int(size[0]) * int(size[1]) > MAX_PIXELS:
        raise NeuralPlaneError(f"size must be (width, height) in whole pixels, at most {MAX_PIXELS:,} in all")
    vertices = (mesh.vertices - pose[:3, 3]) @ rotation
    depth, face = rasterise(vertices, mesh.faces, camera @ np.eye(3, 4), int(size[0]), int(size[1]))
    turned = normals @ rotation
    turned[(turned * vertices[mesh.faces[:, 0]]).sum(axis=1) > 0] *= -1
    # Face -1 takes the row that is added last.
    ids, turned = np.r_[mesh.plane_ids[mesh.faces[:, 0]], -1], np.r_[turned, np.zeros((1, 3))]
    return Rendering(ids.astype(np.int32)[face], depth.astype(np.float32), turned.astype(np.float32).take(face, axis=0))
