"""What is known of one image, for training and for evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.geometry import pixel_rays, resize_intrinsics
from neuralplane.planerecnet.labels import mask_plane


@dataclass(frozen=True)
class Truth:
    """K planes. The maps share one size, which need not be the image's."""

    depth: np.ndarray  # (H, W) float32, 0 if unknown
    intrinsics: np.ndarray  # (3, 3) at that size
    masks: np.ndarray  # (K, H, W) bool
    normals: np.ndarray  # (K, 3) unit, in the camera's frame, of either sign; 0 if unknown
    labelled: np.ndarray  # (H, W) bool; False where a plane would have got no mask
    edges: np.ndarray | None = None  # (H, W) bool, the depth's boundaries, where the data set has drawn them

    @property
    def size(self) -> tuple[int, int]:
        return self.depth.shape[1], self.depth.shape[0]

    @property
    def rays(self) -> np.ndarray:
        return pixel_rays(self.intrinsics, self.size)

    def resized(self, size: tuple[int, int]) -> Truth:
        """Without the edges, and without planes that vanish."""
        masks = np.array([nearest(mask, size) for mask in self.masks], bool).reshape(-1, size[1], size[0])
        kept, intrinsics = masks.any(axis=(1, 2)), resize_intrinsics(self.intrinsics, self.size, size)
        return Truth(
            nearest(self.depth, size), intrinsics, masks[kept], self.normals[kept], nearest(self.labelled, size)
        )

    def flipped(self, axis: int) -> Truth:
        """Mirrored in x (0) or in y (1)."""
        intrinsics, normals = self.intrinsics.copy(), self.normals.copy()
        intrinsics[axis, 2], normals[:, axis] = self.size[axis] - 1 - intrinsics[axis, 2], -normals[:, axis]
        depth, masks, labelled = (np.flip(x, -1 - axis).copy() for x in (self.depth, self.masks, self.labelled))
        return replace(self, depth=depth, intrinsics=intrinsics, masks=masks, normals=normals, labelled=labelled)


class Example(NamedTuple):
    image: np.ndarray  # RGB bytes
    truth: Truth


@dataclass(frozen=True)
class Dataset:
    readers: Sequence[Callable[[], Example]]  # each raises NeuralPlaneError if its files are broken
    metric: bool  # whether the depth is in metres
    fingerprint: str
    complete: bool = True  # whether every plane has a mask, as average precision needs


def nearest(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    resized = cv2.resize(values.astype(np.float32), size, interpolation=cv2.INTER_NEAREST_EXACT)
    return resized.astype(values.dtype)


def fitted_normals(depth: np.ndarray, intrinsics: np.ndarray, masks: np.ndarray) -> np.ndarray:
    points = pixel_rays(intrinsics, depth.shape[::-1]) * depth[..., None]
    normals = [mask_plane(points, known)[0] if known.sum() >= 3 else np.zeros(3) for known in masks & (depth > 0)]
    return np.array(normals, np.float32).reshape(-1, 3)
