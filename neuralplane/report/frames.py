"""Keyframes as the page shows them: small, upright and without their padding."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from neuralplane.base.geometry import resize_intrinsics, transform, unit
from neuralplane.base.records import Cameras, Views
from neuralplane.base.upright import turn_intrinsics, turned_from_camera
from neuralplane.report.embedding import jpeg_url, numbers

FRUSTUM_M = 0.2


@dataclass(frozen=True)
class ShownFrame:
    views: Views
    view: int
    turns: int
    size: tuple[int, int]  # once turned, as the camera is
    intrinsics: np.ndarray
    world_from_camera: np.ndarray

    def fit(self, values: np.ndarray, interpolation: int) -> np.ndarray:
        """Values that cover the keyframe, at any resolution, on this frame's pixels."""
        width, height = self.views.filled_size[self.view] * values.shape[1] // self.views.cameras.size[0]
        return cv2.resize(np.rot90(values[:height, :width], self.turns), self.size, interpolation=interpolation)

    def photo(self) -> np.ndarray:
        return self.fit(self.views.images[self.view], cv2.INTER_AREA)

    def describe(self, page_from_world: np.ndarray) -> dict[str, Any]:
        """Its name, and a pyramid that stands for its camera: the centre, then the image's corners."""
        width, height = self.size
        corners = np.array([[0, 0, 1], [width, 0, 1], [width, height, 1], [0, height, 1]]) - [0.5, 0.5, 0]
        page_from_camera = page_from_world @ self.world_from_camera
        rays = unit(corners @ np.linalg.inv(self.intrinsics).T @ page_from_camera[:3, :3].T)
        frustum = transform(page_from_camera, np.zeros(3)) + FRUSTUM_M * np.vstack([np.zeros(3), rays])
        return {"name": str(self.views.names[self.view]), "frustum": numbers(frustum)}


def show_frame(views: Views, cameras: Cameras, view: int, turns: int, max_pixels: float) -> ShownFrame:
    filled = views.filled_size[view]
    width, height = (filled * min(1, np.sqrt(max_pixels / filled.prod()))).round().clip(1).astype(int).tolist()
    intrinsics = resize_intrinsics(cameras.intrinsics[view], tuple(filled), (width, height))
    pose = cameras.world_from_camera[view].copy()
    pose[:3, :3] = pose[:3, :3] @ turned_from_camera(turns).T
    size = (height, width) if turns % 2 else (width, height)
    return ShownFrame(views, view, turns, size, turn_intrinsics(intrinsics, (width, height), turns), pose)


def describe_photo(frame: ShownFrame, page_from_world: np.ndarray) -> dict[str, Any]:
    """The frame, with the matrix that takes the page's points to (u·z, v·z, z), where z is in metres."""
    page_from_camera = page_from_world @ frame.world_from_camera
    page_from_camera[:3, :3] = unit(page_from_camera[:3, :3])
    projection = frame.intrinsics @ np.linalg.inv(page_from_camera)[:3]
    shown = {"image": jpeg_url(frame.photo()), "size": frame.size, "projection": [numbers(row) for row in projection]}
    return frame.describe(page_from_world) | shown
