"""The solver's points and planes, as depth maps."""

import cv2
import numpy as np

from neuralplane.base.geometry import dot
from neuralplane.base.records import MAP_STRIDE
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.solver.shared_planes import plane_equations
from neuralplane.cameras.solver.sightings import (
    DEPTH_ERROR,
    depth_doubt,
    depth_gaps,
    depth_noise,
    ghosts,
    misses,
    pixel_noise,
)
from neuralplane.cameras.surfaces import Surfaces
from neuralplane.cameras.tracks import Tracks, map_cells

WORST_POINT, SURE_POINT = 0.06, 0.025  # errors, as shares of the depth


def rough_depth(estimate: Estimate, tracks: Tracks, log_depth: np.ndarray) -> np.ndarray:
    """The network's depth maps, bent towards the points."""
    gaps = depth_gaps(estimate, tracks, log_depth)
    fits, cell = (np.abs(gaps) < 0.5), 4 * MAP_STRIDE
    sums = np.zeros((2, len(log_depth), *(estimate.given.image_size[::-1] // cell + 1)), np.float32)
    u, v = (tracks.pixel[fits].clip(0, estimate.given.image_size - 1) // cell).astype(int).T
    np.add.at(sums[0], (tracks.view[fits], v, u), gaps[fits])
    np.add.at(sums[1], (tracks.view[fits], v, u), 1)
    total, count = (np.stack([cv2.GaussianBlur(x, (0, 0), 2) for x in maps]) for maps in sums)
    bend = np.stack([cv2.resize(x, log_depth.shape[:0:-1]) for x in total / (count + 0.01)])
    return np.exp(log_depth + bend + estimate.levels[:, None, None].astype(np.float32))


def point_depths(estimate: Estimate, tracks: Tracks, log_depth: np.ndarray) -> np.ndarray:
    """Maps (2, V, h, w) of the depth of each sighting that fits and has parallax, and of the trust in it."""
    fits = misses(estimate, tracks) < 4 * pixel_noise(estimate, tracks) * tracks.noise
    sure = tracks.take(
        fits & ~ghosts(estimate, tracks, log_depth) & (depth_noise(estimate, tracks) < WORST_POINT)[tracks.point]
    )
    local = estimate.in_cameras(sure.view, estimate.points[sure.point])
    pixels = np.einsum("mij,mj->mi", estimate.intrinsics[sure.view, :2], local / local[:, 2:])
    maps = np.zeros((2, len(estimate.lens), *estimate.given.shrunk().size[::-1]), np.float32)
    trust = 1 / (1 + (depth_doubt(estimate, tracks)[sure.point] / SURE_POINT) ** 2)
    maps[:, *map_cells(maps[0], sure.view, pixels)] = local[:, 2], trust
    return maps


def plane_depths(estimate: Estimate, surfaces: Surfaces, rough: np.ndarray) -> np.ndarray:
    """Of the planes that views share, as far as the `rough` depth agrees. They carry the scale through a pan."""
    cameras, planes = estimate.cameras.shrunk(), np.r_[surfaces.plane, -1][surfaces.segments.inner()]
    (normals, offsets), depth = plane_equations(estimate, surfaces.planes), np.zeros(rough.shape, np.float32)
    for view, own in enumerate(planes):
        normal, known = normals[own[own >= 0]], own >= 0
        facing = dot(cameras.rays_world(view)[known], normal)
        found = -(normal @ estimate.centres[view] + offsets[own[known]]) * facing / (facing**2).clip(1e-6)
        depth[view][known] = found * (np.abs(found / rough[view][known] - 1) < DEPTH_ERROR)
    return depth
