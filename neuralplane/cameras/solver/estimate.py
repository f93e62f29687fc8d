"""The solver's unknowns.

All but the points are shared between measurements, and have a column each: those of the views, then of the lenses,
then of the planes. A view turns about the world's axes.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from neuralplane.base.geometry import dot, unit
from neuralplane.base.optics import unbend
from neuralplane.base.records import Cameras

TURN, CENTRE, SHUTTER, LEVEL, GAIN = np.split(np.arange(11), [3, 6, 9, 10])
PER_VIEW, PER_LENS, PER_PLANE = 11, 5, 3


@dataclass(frozen=True)
class Estimate:
    given: Cameras
    lens: np.ndarray  # (V,) which lens took each view
    rotations: np.ndarray  # (V, 3, 3) world from camera
    centres: np.ndarray  # (V, 3)
    shutters: np.ndarray  # (V, 3) the ω of each view's warp
    levels: np.ndarray  # (V,) the constant that the network's log depth lacks
    gains: np.ndarray  # (V,) the share by which its contrast between near and far is too low
    lenses: np.ndarray  # (L, 5) log focal factor, radial distortion, principal point's shift over f, shutter's time
    planes: np.ndarray  # (P, 3) two slopes and an offset, from where each plane was first put
    points: np.ndarray  # (N, 3)

    @classmethod
    def at(cls, given: Cameras, lens: np.ndarray) -> Self:
        count, none = len(given), np.zeros((0, 3))
        lenses = np.zeros((lens.max() + 1, PER_LENS))
        own = np.zeros((count, 3)), np.zeros(count), np.zeros(count)
        return cls(given, lens, given.rotations, given.centres, *own, lenses, none, none)

    @cached_property
    def intrinsics(self) -> np.ndarray:
        intrinsics, lenses = self.given.intrinsics.copy(), self.lenses[self.lens]
        intrinsics[:, :2, 2] += lenses[:, 2:4] * intrinsics[:, :1, 0]
        intrinsics[:, :2, :2] *= np.exp(lenses[:, :1, None])
        return intrinsics

    @cached_property
    def warps(self) -> np.ndarray:
        return np.c_[self.lenses[self.lens, 1], self.shutters]

    @property
    def focal(self) -> float:
        return float(np.median(self.intrinsics[:, 0, 0]))

    @property
    def cameras(self) -> Cameras:
        """Those of the images once `warps` are taken out of them."""
        poses = np.tile(np.eye(4), (len(self.lens), 1, 1))
        poses[:, :3, :3], poses[:, :3, 3] = self.rotations, self.centres
        return Cameras(self.intrinsics, poses, self.given.image_size)

    def rays(self, view: np.ndarray, pixel: np.ndarray) -> np.ndarray:
        """The point at depth 1 behind each pixel, in its camera's frame."""
        inverse = np.linalg.inv(self.intrinsics)[:, :2][view]
        seen = inverse[..., 0] * pixel[:, :1] + inverse[..., 1] * pixel[:, 1:] + inverse[..., 2]
        return np.c_[unbend(seen, self.warps[view], self.given.size), np.ones(len(view))]

    def to_world(self, view: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return np.einsum("mij,mj->mi", self.rotations[view], vectors)

    def bearings(self, view: np.ndarray, pixel: np.ndarray) -> np.ndarray:
        return unit(self.to_world(view, self.rays(view, pixel)))

    def in_cameras(self, view: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.einsum("mij,mi->mj", self.rotations[view], points - self.centres[view])

    @property
    def size(self) -> int:
        return PER_VIEW * len(self.lens) + self.lenses.size + self.planes.size

    def view_columns(self, view: np.ndarray, *parts: np.ndarray) -> np.ndarray:
        return PER_VIEW * view[:, None] + np.concatenate(parts)

    def lens_columns(self, lens: np.ndarray) -> np.ndarray:
        return PER_VIEW * len(self.lens) + PER_LENS * lens[:, None] + np.arange(PER_LENS)

    def plane_columns(self, plane: np.ndarray) -> np.ndarray:
        return self.size - self.planes.size + PER_PLANE * plane[:, None] + np.arange(PER_PLANE)

    def stepped(self, step: np.ndarray) -> Self:
        own, lenses, planes = np.split(step, np.cumsum([PER_VIEW * len(self.lens), self.lenses.size]))
        own = own.reshape(-1, PER_VIEW)
        return replace(
            self,
            rotations=Rotation.from_rotvec(own[:, TURN]).as_matrix() @ self.rotations,
            centres=self.centres + own[:, CENTRE],
            shutters=self.shutters + own[:, SHUTTER],
            levels=self.levels + own[:, LEVEL[0]],
            gains=self.gains + own[:, GAIN[0]],
            lenses=self.lenses + lenses.reshape(-1, PER_LENS),
            planes=self.planes + planes.reshape(-1, PER_PLANE),
        )

    def stepped_with_points(self, step: np.ndarray, point_step: np.ndarray, hosts: np.ndarray) -> Self:
        """Each point is carried along by its host, a view that saw it, so that a long path can bend in one step."""
        own, after = step[: PER_VIEW * len(self.lens)].reshape(-1, PER_VIEW)[hosts], self.stepped(step)
        sight = self.points - self.centres[hosts]
        change = point_step - own[:, CENTRE] - np.cross(own[:, TURN], sight)
        growth = (dot(change, sight) / dot(sight, sight).clip(1e-18))[:, None]
        local = self.in_cameras(hosts, self.points + change - growth * sight) * (1 + growth.clip(-0.6, 1.5))
        return replace(after, points=after.centres[hosts] + after.to_world(hosts, local))

    def moved(self, turn: np.ndarray, shift: np.ndarray | float = 0, scale: float = 1) -> Self:
        """Where each x has become scale · turn x + shift. Planes belong to the old frame, and are left behind."""
        centres, points = (scale * x @ turn.T + shift for x in (self.centres, self.points))
        rotations, levels = turn @ self.rotations, self.levels + np.log(scale)
        return replace(self, rotations=rotations, centres=centres, levels=levels, planes=self.planes[:0], points=points)
