"""AirPlanes' visibility volume: the space that a scan's cameras saw."""

import itertools
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from neuralplane.base.capture import Frame
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import resize_intrinsics

SPACING_M = 0.02
MARGIN_M = 0.5
BEHIND_M = 0.3  # a node this far behind the surface is still seen
DEPTH_SIZE = (256, 192)
KEYFRAMES = 326  # the mean length of AirPlanes' lists of keyframes


@dataclass(frozen=True)
class Volume:
    """A grid whose nodes are seen or not. They are looked up on demand, since a map touches few of them."""

    origin: np.ndarray  # (3,) the position of node (0, 0, 0)
    spacing_m: float
    shape: tuple[int, ...]
    seen_at: Callable[[np.ndarray], np.ndarray]  # node indices (M, 3) -> (M,) bool

    def sees(self, points: np.ndarray) -> np.ndarray:
        """Whether trilinear interpolation gives more than a half. Nodes outside the grid are unseen."""
        position = ((points - self.origin) / self.spacing_m).clip(-1, self.shape)
        cell = np.floor(position).astype(np.int32)
        steps = np.array(list(itertools.product((0, 1), repeat=3)), np.int32)[:, None]
        nodes = cell + steps
        weights = np.where(steps, position - cell, 1 - (position - cell)).prod(axis=2)
        inside = ((nodes >= 0) & (nodes < self.shape)).all(axis=2)
        distinct, node_of = np.unique(np.ravel_multi_index(tuple(nodes[inside].T), self.shape), return_inverse=True)
        seen = np.zeros(inside.shape, bool)
        seen[inside] = self.seen_at(np.column_stack(np.unravel_index(distinct, self.shape)))[node_of]
        return (weights * seen).sum(axis=0) > 0.5


def read_volume(path: Path) -> Volume:
    """Read a `<scene>_volume.npz` of AirPlanes."""
    try:
        with np.load(path) as arrays:
            seen, origin, spacing_m = arrays["values_hwd"] > 0.5, arrays["origin"], float(arrays["voxel_size"])
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise NeuralPlaneError(f"{path} is not a whole visibility volume ({error}); generate it again") from error
    return Volume(origin, spacing_m, seen.shape, lambda nodes: seen[tuple(nodes.T)])


def scan_volume(vertices: np.ndarray, faces: np.ndarray, frames: Sequence[Frame]) -> Volume:
    """What the frames' cameras see of the scan's whole mesh."""
    origin = vertices.min(axis=0) - MARGIN_M
    extent = vertices.max(axis=0) + MARGIN_M - origin
    shape = 8 * np.ceil(extent / SPACING_M / 8).astype(int)  # AirPlanes rounds up to a multiple of 8
    seen_at = partial(_seen_by_cameras, origin, vertices, faces, spread_keyframes(frames))
    return Volume(origin, SPACING_M, tuple(shape.tolist()), seen_at)


def spread_keyframes(frames: Sequence[Frame]) -> list[Frame]:
    """At most `KEYFRAMES` frames, at equal steps of camera motion, with a radian counting about as a metre."""
    if len(frames) <= KEYFRAMES:
        return list(frames)
    axis_and_position = np.array([frame.world_from_camera[:3, 2:].ravel() for frame in frames])
    motion = np.linalg.norm(np.diff(axis_and_position, axis=0, prepend=axis_and_position[:1]), axis=1).cumsum()
    return [frames[index] for index in np.unique(np.searchsorted(motion, np.linspace(0, motion[-1], KEYFRAMES)))]


def _seen_by_cameras(
    origin: np.ndarray, vertices: np.ndarray, faces: np.ndarray, frames: Sequence[Frame], nodes: np.ndarray
) -> np.ndarray:
    from neuralplane.base.raster import mark_seen, rasterise  # Numba is slow to import

    points, seen = origin + SPACING_M * nodes, np.zeros(len(nodes), bool)
    for frame in frames:
        intrinsics = resize_intrinsics(frame.intrinsics, (frame.width, frame.height), DEPTH_SIZE)
        image_from_world = intrinsics @ np.linalg.inv(frame.world_from_camera)[:3]
        depth, _ = rasterise(vertices, faces, image_from_world, *DEPTH_SIZE)
        mark_seen(points, image_from_world, depth, BEHIND_M, seen)
    return seen
