"""What the stages hand to each other. Every field is an array, so that a record saves without pickling.

V views of H × W pixels. The per-pixel maps of all later stages are h × w, a `MAP_STRIDE`-th of that on each side.
"""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import cv2
import numpy as np

from neuralplane.base.geometry import dot, pixel_rays, resize_intrinsics, transform, unit

MAP_STRIDE = 4
ROUGHEST_M, LEAST_SHARE = 0.15, 0.002


@dataclass(frozen=True)
class Cameras:
    intrinsics: np.ndarray  # (V, 3, 3)
    world_from_camera: np.ndarray  # (V, 4, 4)
    image_size: np.ndarray  # (2,) width and height

    def __len__(self) -> int:
        return len(self.intrinsics)

    @property
    def size(self) -> tuple[int, int]:
        return int(self.image_size[0]), int(self.image_size[1])

    @property
    def centres(self) -> np.ndarray:
        return self.world_from_camera[:, :3, 3]

    @property
    def rotations(self) -> np.ndarray:
        return self.world_from_camera[:, :3, :3]

    def shrunk(self, factor: int = MAP_STRIDE) -> Self:
        size = self.size[0] // factor, self.size[1] // factor
        return replace(self, intrinsics=resize_intrinsics(self.intrinsics, self.size, size), image_size=np.array(size))

    def scaled(self, factor: float) -> Self:
        poses = self.world_from_camera.copy()
        poses[:, :3, 3] *= factor
        return replace(self, world_from_camera=poses)

    def rays(self, view: int) -> np.ndarray:
        """The point at depth 1 behind each pixel, in the camera's frame."""
        return pixel_rays(self.intrinsics[view], self.size)

    def rays_world(self, view: int) -> np.ndarray:
        return self.rays(view) @ self.rotations[view].T.astype(np.float32)

    def bearings(self, view: int | np.ndarray, pixel: np.ndarray) -> np.ndarray:
        """Unit world directions through pixels (n, 2) of one view, or of one view for each pixel."""
        world_from_pixel = (self.rotations @ np.linalg.inv(self.intrinsics))[view]
        return unit((world_from_pixel @ np.c_[pixel, np.ones(len(pixel))][..., None])[..., 0])

    def lift(self, view: int, depth: np.ndarray) -> np.ndarray:
        """World points (height, width, 3) of a depth map."""
        return transform(self.world_from_camera[view].astype(np.float32), self.rays(view) * depth[..., None])


@dataclass(frozen=True)
class CameraPath:
    """All F usable frames of the capture, in its own frame and unit."""

    names: np.ndarray  # (F,) str
    sizes: np.ndarray  # (F, 2) width and height
    intrinsics: np.ndarray  # (F, 3, 3)
    world_from_camera: np.ndarray  # (F, 4, 4)


@dataclass(frozen=True)
class Views:
    """The keyframes, all at one size. Their world is the capture's, moved to `origin` and scaled by `scale`."""

    names: np.ndarray  # (V,) str
    frames: np.ndarray  # (V,) index into the capture's frames
    images: np.ndarray  # (V, H, W, 3) RGB bytes
    valid: np.ndarray  # (V, h, w) bool; False for padding and masked pixels
    filled_size: np.ndarray  # (V, 2) width and height of each image without its padding
    cameras: Cameras  # the run's only ones: the capture's at first, and refined by the keypoint stage
    origin: np.ndarray  # (3,) in the capture's frame and unit
    scale: np.ndarray  # () the metres in the capture's unit; where that is unknown, the best guess so far
    broken: np.ndarray  # (B,) str; why each unreadable frame was dropped
    warps: np.ndarray  # (V, 4) of the frames, as in `optics`; they have been taken out of the images
    notes: np.ndarray  # (N,) str; what the solver found wrong with the capture's cameras

    def scaled(self, factor: float) -> Self:
        return replace(self, cameras=self.cameras.scaled(factor), scale=self.scale * factor)

    def colours(self) -> np.ndarray:
        """The images at map size."""
        size = self.cameras.shrunk().size
        return np.stack([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in self.images])


class Sighted(Protocol):
    def bearings(self, view: np.ndarray, pixel: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Edges:
    """Long straight edges, which even bare rooms have."""

    view: np.ndarray  # (n,)
    ends: np.ndarray  # (n, 2, 2) pixels

    def planes(self, cameras: Sighted) -> np.ndarray:
        """For each (n, 3): the normal of the plane through it and its camera, times its angle."""
        return np.cross(cameras.bearings(self.view, self.ends[:, 0]), cameras.bearings(self.view, self.ends[:, 1]))

    def take(self, kept: np.ndarray) -> Edges:
        return Edges(self.view[kept], self.ends[kept])


@dataclass(frozen=True)
class ImagePriors:
    normals_camera: np.ndarray  # (V, h, w, 3) float16
    normal_error: np.ndarray  # (V, h, w) float16, expected, in radians
    log_depth: np.ndarray  # (V, h, w) float16, up to a constant for each view
    labels: np.ndarray  # (V, h, w) bytes, the `Label` of each pixel
    up: np.ndarray  # (3,) roughly, in the world


@dataclass(frozen=True)
class Keypoints:
    """What the solver found: the cameras of the K views that it kept, and the depth of what they share."""

    kept: np.ndarray  # (K,) index into the views
    cameras: Cameras  # pinholes
    warps: np.ndarray  # (K, 4) as in `Views`
    depth: np.ndarray  # (K, h, w) of the solved points, in the pinhole images; 0 elsewhere
    trust: np.ndarray  # (K, h, w) in `depth`, 0 to 1
    plane_depth: np.ndarray  # (K, h, w) of the planes that views share; 0 elsewhere
    notes: np.ndarray  # (N,) str


@dataclass(frozen=True)
class DenseDepth:
    matched: np.ndarray  # (V, h, w) depth that other views confirm, or a sensor's; else 0
    weight: np.ndarray  # (V, h, w) trust in `matched`, 0 to 1
    filled: np.ndarray  # (V, h, w) `matched`, carried along the normals to the other pixels; 0 if unknown

    def scaled(self, factor: float) -> Self:
        return replace(self, matched=self.matched * np.float32(factor), filled=self.filled * np.float32(factor))


@dataclass(frozen=True)
class Normals:
    world: np.ndarray  # (V, h, w, 3) float16, made to agree between views
    doubt: np.ndarray  # (V, h, w) float16, their expected error in radians: high on clutter
    directions: np.ndarray  # (D, 3) the room's dominant ones, up to sign


@dataclass(frozen=True)
class DepthNoise:
    share: np.ndarray  # () the typical error of a match, as a share of its depth

    def tolerance(self, depth: np.ndarray) -> np.ndarray:
        """How far from its surface a good match at this depth may lie."""
        return 0.01 + 1.5 * float(self.share) * depth

    @property
    def reach_m(self) -> float:
        """The depth beyond which matches are too rough to place a plane."""
        return ROUGHEST_M / (1.5 * float(self.share) + LEAST_SHARE)


@dataclass(frozen=True)
class Stereo:
    """What the views measure together."""

    depth: DenseDepth
    normals: Normals
    noise: DepthNoise


@dataclass(frozen=True)
class Parts:
    labels: np.ndarray  # (V, h, w) int16 SAM's masks, from 1; 0 outside them; -1 in views that SAM did not see


@dataclass(frozen=True)
class PriorsAndParts:
    """What a front end that is one network makes of the views."""

    priors: ImagePriors
    parts: Parts


@dataclass(frozen=True)
class Primitives:
    """K planar segments, each in one view. K may be 0."""

    labels: np.ndarray  # (V, h, w) int32 index of the primitive, or -1
    view: np.ndarray  # (K,)
    normals_world: np.ndarray  # (K, 3)
    distance: np.ndarray  # (K,) from the camera to the plane; only a guess without `has_offset`
    has_offset: np.ndarray  # (K,) bool
    support: np.ndarray  # (K,) 0 to 1: how well matches fix the offset

    def depths(self, cameras: Cameras) -> np.ndarray:
        """Maps of their planes, with 0 outside them."""
        depth = np.zeros(self.labels.shape, np.float32)
        for view, labels in enumerate(self.labels):
            owner, rays = labels[labels >= 0], cameras.rays_world(view)[labels >= 0]
            depth[view][labels >= 0] = self.distance[owner] / (-dot(rays, self.normals_world[owner])).clip(0.03)
        return depth


@dataclass(frozen=True)
class Groups:
    """Places that the parser puts together."""

    labels: np.ndarray  # (V, h, w) int16 index of the nearest prototype
    inset: np.ndarray  # (P,) above 0 for a group that is set into its plane, below for the plane itself; 0 if unknown

    @classmethod
    def of_insets(cls, insets: np.ndarray) -> Self:
        """Without a parser, each view speaks for itself."""
        return cls(np.sign(insets).astype(np.int16) + 1, np.array([-1, 0, 1], np.float32))


@dataclass(frozen=True)
class Surface:
    """The trained field, rendered into the views."""

    depth: np.ndarray  # (V, h, w) median depth; 0 where the field is not opaque
    primitives: Primitives  # with their learned residuals and filled-in offsets


@dataclass(frozen=True)
class GivenPath:
    """What the capture says of its own motion."""

    poses: np.ndarray  # (F, 4, 4) of all frames, in its own frame and unit
    times: np.ndarray  # (F,) in frames of the recording
    tracked: np.ndarray  # () bool; False if the poses were recovered from these very images
