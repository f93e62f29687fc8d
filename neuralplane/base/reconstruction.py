"""All that a plane map is drawn from. A run keeps it, so that the map can be regrouped, textured and shown later."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from neuralplane.base.geometry import resize_intrinsics
from neuralplane.base.records import CameraPath, Cameras, Groups, Parts, Primitives, Stereo, Surface, Views


@dataclass(frozen=True)
class Reconstruction:
    path: CameraPath
    views: Views  # in metres, as all that follows
    stereo: Stereo
    shows: np.ndarray  # (V, h, w) bytes, the `Label` of each pixel
    parts: Parts
    surface: Surface
    groups: Groups
    up: np.ndarray  # (3,)
    measured: np.ndarray  # () bool; False if `views.scale` is an estimate

    def keyframe_cameras(self) -> Cameras:
        """The refined cameras of `views.images`, in the capture's own frame and unit, as the map is."""
        cameras = self.views.cameras.scaled(1 / float(self.views.scale))
        cameras.world_from_camera[:, :3, 3] += self.views.origin
        return cameras

    def _blended(self, values: np.ndarray) -> np.ndarray:
        """The keyframes' values for all frames. Each follows the nearer of its two, so none reaches across a jump."""
        keyframes, poses = self.views.frames, self.path.world_from_camera[:, :3] * [1, 1, 1, float(self.views.scale)]
        ends = (np.searchsorted(keyframes, np.arange(len(poses)))[:, None] - [1, 0]).clip(0, len(keyframes) - 1)
        weights = 1 / (((poses[keyframes[ends]] - poses[:, None]) ** 2).sum(axis=(2, 3)) + 1e-18)
        return np.einsum("fe,fe...->f...", weights / weights.sum(axis=1, keepdims=True), values[ends])

    def warps(self) -> np.ndarray:
        """For each frame, as in `Views`."""
        return self._blended(self.views.warps)

    def refined_path(self) -> CameraPath:
        """The cameras of all frames, corrected as the keyframes were."""
        path, keyframes, refined = self.path, self.views.frames, self.keyframe_cameras()
        given = path.world_from_camera[keyframes]
        given_from_world = given[:, :3, :3].mT
        moves = np.tile(np.eye(4), (len(path.names), 1, 1))
        turns = Rotation.from_matrix(given_from_world @ refined.rotations).as_rotvec()
        moves[:, :3, :3] = Rotation.from_rotvec(self._blended(turns)).as_matrix()
        moves[:, :3, 3:] = self._blended(given_from_world @ (refined.centres - given[:, :3, 3])[..., None])
        fitted = map(
            resize_intrinsics, path.intrinsics[keyframes], path.sizes[keyframes], self.views.filled_size, strict=True
        )
        lenses = self._blended(np.linalg.solve(np.stack(list(fitted)), refined.intrinsics))
        return replace(path, intrinsics=path.intrinsics @ lenses, world_from_camera=path.world_from_camera @ moves)


@dataclass(frozen=True)
class Prepared:
    """A reconstruction before the field: it has the primitives in place of a surface."""

    path: CameraPath
    views: Views
    stereo: Stereo
    shows: np.ndarray  # (V, h, w) bytes, the `Label` of each pixel
    parts: Parts
    primitives: Primitives
    up: np.ndarray
    measured: np.ndarray

    def finish(self, surface: Surface, groups: Groups) -> Reconstruction:
        return Reconstruction(
            self.path, self.views, self.stereo, self.shows, self.parts, surface, groups, self.up, self.measured
        )
