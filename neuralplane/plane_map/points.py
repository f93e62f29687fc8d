"""Labelled surface points: the field's geometry, with the primitives' normals and the parser's groups."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from neuralplane.base.geometry import unit
from neuralplane.base.records import Cameras, Surface

VOXEL_M = 0.04
MAX_DEPTH_M = 6.0


class SurfacePoints(NamedTuple):
    points: np.ndarray  # (N, 3) at most one to a voxel and group
    normals: np.ndarray  # (N, 3)
    group: np.ndarray  # (N,)


def voxel_means(points: np.ndarray, normals: np.ndarray, group: np.ndarray) -> SurfacePoints:
    cells = np.floor(points / VOXEL_M).astype(np.int64) % 2**16
    keys = cells @ [1, 2**16, 2**32] + (group.astype(np.int64) << 48)
    _, first, voxel, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    sums = np.stack([np.bincount(voxel, column, len(first)) for column in np.c_[points, normals].T], axis=1)
    return SurfacePoints(sums[:, :3] / counts[:, None], unit(sums[:, 3:]), group[first])


def surface_points(surface: Surface, cameras: Cameras) -> SurfacePoints:
    """Of each primitive, the pixels at which the field is flat, if there are enough of them."""
    primitives = surface.primitives
    points, owners, groups = [np.zeros((0, 3))], [np.zeros(0, int)], [np.zeros(0, int)]
    for view, depth in enumerate(surface.depth):
        seen = (primitives.labels[view] >= 0) & (depth > 0) & (depth < MAX_DEPTH_M)
        if not seen.any():
            continue
        lifted, owner = cameras.lift(view, depth)[seen], primitives.labels[view][seen]
        present, index = np.unique(owner, return_inverse=True)
        height = (lifted * primitives.normals_world[owner]).sum(axis=1)
        flat = np.abs(height - ndimage.median(height, owner, present)[index]) < 0.03 + 0.01 * depth[seen]
        kept = flat & (ndimage.mean(flat, owner, present) > 0.4)[index]
        points.append(lifted[kept])
        owners.append(owner[kept])
        groups.append(surface.group[view][seen][kept])
    return voxel_means(np.concatenate(points), primitives.normals_world[np.concatenate(owners)], np.concatenate(groups))
