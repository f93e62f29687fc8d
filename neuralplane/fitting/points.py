"""Labelled surface points: the field's geometry, with the primitives' normals and the parser's groups."""

from typing import NamedTuple

import numpy as np

from neuralplane.base.geometry import unit
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras, Groups, Surface

VOXEL_M = 0.04


class SurfacePoints(NamedTuple):
    points: np.ndarray  # (N, 3) at most one to a voxel and group
    normals: np.ndarray  # (N, 3)
    group: np.ndarray  # (N,)
    spacing: np.ndarray  # (N,) between the pixels that saw each


def voxel_means(points: np.ndarray, normals: np.ndarray, group: np.ndarray, spacing: np.ndarray) -> SurfacePoints:
    x, y, z = np.floor(points.T / VOXEL_M).astype(np.int64) & 0xFFFF
    keys, voxel, counts = np.unique(
        x | y << 16 | z << 32 | group.astype(np.int64) << 48, return_inverse=True, return_counts=True
    )
    sums = np.stack([np.bincount(voxel, column, len(keys)) for column in (*points.T, *normals.T, spacing)], axis=1)
    return SurfacePoints(sums[:, :3] / counts[:, None], unit(sums[:, 3:6]), keys >> 48, sums[:, 6] / counts)


def surface_points(surface: Surface, groups: Groups, cameras: Cameras) -> SurfacePoints:
    """Of each primitive, the pixels at which the field is flat, if there are enough of them."""
    primitives = surface.primitives

    def flat_pixels(view: int) -> tuple[np.ndarray, ...]:
        depth = surface.depth[view]
        seen = (primitives.labels[view] >= 0) & (depth > 0)
        lifted, owner, group = cameras.lift(view, depth)[seen], primitives.labels[view][seen], groups.labels[view][seen]
        height = (lifted * primitives.normals_world.take(owner, axis=0)).sum(axis=1)
        depths, kept = depth[seen], np.zeros(len(owner), bool)
        for number in np.flatnonzero(np.bincount(owner)):
            own = np.flatnonzero(owner == number)
            flat = np.abs(height[own] - np.median(height[own])) < 0.03 + 0.01 * depths[own]
            kept[own] = flat & (flat.mean() > 0.4)
        return lifted[kept], owner[kept], group[kept], depths[kept] / cameras.intrinsics[view, 0, 0]

    points, owners, *rest = map(np.concatenate, zip(*parallel_map(flat_pixels, range(len(cameras))), strict=True))
    return voxel_means(points.astype(float), primitives.normals_world.take(owners, axis=0), *rest)
