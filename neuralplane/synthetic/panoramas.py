"""Equirectangular images of a generated room, joined from the six faces of a cube."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from neuralplane.synthetic.scene import Scene

FACES = Rotation.from_rotvec(np.pi / 2 * np.array([[0, 0, 0], [0, 1, 0], [0, 2, 0], [0, 3, 0], [1, 0, 0], [-1, 0, 0]]))


def panorama(scene: Scene, pose: np.ndarray, height: int) -> np.ndarray:
    """Its middle looks along the camera's z axis, and the camera's x axis is to the right of that."""
    longitude, latitude = np.meshgrid(*((np.arange(n) + 0.5 - n / 2) * np.pi / height for n in (2 * height, height)))
    rays = np.dstack([np.cos(latitude) * np.sin(longitude), np.sin(latitude), np.cos(latitude) * np.cos(longitude)])
    side, image = 2 * height // 3, np.zeros((height, 2 * height, 3), np.uint8)
    lens = np.array([[0.48 * side, 0, (side - 1) / 2], [0, 0.48 * side, (side - 1) / 2], [0, 0, 1]])
    for turn in FACES.as_matrix():
        own, local = pose.copy(), rays @ turn
        own[:3, :3] = pose[:3, :3] @ turn
        pixels = (local @ lens.T)[..., :2] / local[..., 2:].clip(0.01)
        face = cv2.remap(
            scene.render(lens, own, (side, side)).colour, pixels.astype(np.float32), None, cv2.INTER_LINEAR
        )
        image = np.where(local[..., 2:] >= np.abs(local).max(axis=2, keepdims=True), face, image)
    return image
