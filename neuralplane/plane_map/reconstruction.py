"""All that a plane map is drawn from. A run keeps it, so that the map can be regrouped, textured and shown later."""

from dataclasses import dataclass, replace

import numpy as np

from neuralplane.base.config import MapConfig
from neuralplane.base.geometry import resize_intrinsics
from neuralplane.base.records import CameraPath, Cameras, DenseDepth, Parts, Surface, Views
from neuralplane.plane_map.extract import extract_planes
from neuralplane.plane_map.model import PlaneMap
from neuralplane.plane_map.user_frame import to_user_frame


@dataclass(frozen=True)
class Reconstruction:
    path: CameraPath
    views: Views
    dense: DenseDepth  # in metres, with the refined cameras
    parts: Parts
    surface: Surface
    up: np.ndarray  # (3,)
    metres_per_unit: np.ndarray  # ()
    measured: np.ndarray  # () bool; False if `metres_per_unit` is an estimate

    def to_map(self, config: MapConfig, seed: int) -> PlaneMap:
        planes = extract_planes(self.surface, self.dense, self.parts, config, seed)
        return to_user_frame(planes, self.views, self.up, float(self.metres_per_unit), bool(self.measured))

    def keyframe_cameras(self) -> Cameras:
        """The refined cameras of `views.images`, in the capture's own frame and unit, as the map is."""
        cameras = self.dense.cameras.scaled(1 / float(self.metres_per_unit))
        cameras.world_from_camera[:, :3, 3] += self.views.origin
        intrinsics = resize_intrinsics(cameras.intrinsics, cameras.size, self.views.cameras.size)
        return replace(cameras, intrinsics=intrinsics, image_size=self.views.cameras.image_size)
