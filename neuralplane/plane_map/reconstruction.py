"""All that a plane map is drawn from. A run keeps it, so that the map can be regrouped, textured and shown later."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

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

    def refined_path(self) -> CameraPath:
        """The cameras of all frames, corrected as the keyframes were. Between keyframes the correction is blended."""
        path, keyframes, refined = self.path, self.views.frames, self.keyframe_cameras()

        def blended(values: np.ndarray) -> np.ndarray:
            order, frames = np.argsort(keyframes), np.arange(len(path.names))
            return np.apply_along_axis(lambda column: np.interp(frames, keyframes[order], column), 0, values[order])

        given = path.world_from_camera[keyframes]
        given_from_world = given[:, :3, :3].transpose(0, 2, 1)
        moves = np.tile(np.eye(4), (len(path.names), 1, 1))
        turns = Rotation.from_matrix(given_from_world @ refined.rotations).as_rotvec()
        moves[:, :3, :3] = Rotation.from_rotvec(blended(turns)).as_matrix()
        moves[:, :3, 3:] = blended(given_from_world @ (refined.centres - given[:, :3, 3])[..., None])
        lenses = blended(np.linalg.solve(self.views.cameras.intrinsics, refined.intrinsics))
        return replace(path, intrinsics=path.intrinsics @ lenses, world_from_camera=path.world_from_camera @ moves)
