"""The solver's points and planes, as depth maps."""

import cv2
import numpy as np

from neuralplane.base.geometry import dot
from neuralplane.base.records import MAP_STRIDE
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.solver.shared_planes import on_planes, plane_equations
from neuralplane.cameras.solver.sightings import DEPTH_ERROR, depth_doubt, depth_noise, misses, pixel_noise
from neuralplane.cameras.surfaces import Surfaces
from neuralplane.cameras.tracks import Tracks

WORST_POINT, SURE_POINT = 0.06, 0.025  # errors, as shares of the depth
MIN_POINTS = 20  # that lie on a plane, before its depth is handed on


def rough_depth(estimate: Estimate, tracks: Tracks, log_depth: np.ndarray) -> np.ndarray:
    """The network's depth maps, bent towards the points."""
    depth = estimate.in_cameras(tracks.view, estimate.points[tracks.point])[:, 2]
    gaps = np.log(depth.clip(1e-6)) - tracks.read(log_depth) - estimate.levels[tracks.view]
    fits, cell = (np.abs(gaps) < 0.5), 4 * MAP_STRIDE
    sums = np.zeros((2, len(log_depth), *(estimate.given.image_size[::-1] // cell + 1)), np.float32)
    u, v = (tracks.pixel[fits].clip(0, estimate.given.image_size - 1) // cell).astype(int).T
    np.add.at(sums[0], (tracks.view[fits], v, u), gaps[fits])
    np.add.at(sums[1], (tracks.view[fits], v, u), 1)
    total, count = (np.stack([cv2.GaussianBlur(x, (0, 0), 2) for x in maps]) for maps in sums)
    bend = np.stack([cv2.resize(x, log_depth.shape[:0:-1]) for x in total / (count + 0.01)])
    return np.exp(log_depth + bend + estimate.levels[:, None, None].astype(np.float32))


def point_depths(estimate: Estimate, tracks: Tracks) -> np.ndarray:
    """Of the sightings that fit, of points whose parallax fixes their depth."""
    fits = misses(estimate, tracks) < 4 * pixel_noise(estimate, tracks) * tracks.noise
    sure = tracks.take(fits & (depth_noise(estimate, tracks) < WORST_POINT)[tracks.point])
    local, (width, height) = estimate.in_cameras(sure.view, estimate.points[sure.point]), estimate.given.shrunk().size
    pixels = np.einsum("mij,mj->mi", estimate.intrinsics[sure.view, :2], local / local[:, 2:])
    u, v = ((pixels + 0.5) // MAP_STRIDE).clip(0, [width - 1, height - 1]).astype(int).T
    depth = np.zeros((len(estimate.lens), height, width), np.float32)
    depth[sure.view, v, u] = local[:, 2]
    return depth


def plane_depths(estimate: Estimate, tracks: Tracks, surfaces: Surfaces, rough: np.ndarray) -> np.ndarray:
    """Of the planes that points bear out, in their segments, as far as the `rough` depth there agrees.

    A view without parallax has nothing better, so it also takes those that were placed by their lines with others.
    """
    planes, segments, cameras = surfaces.planes, surfaces.segments, estimate.cameras.shrunk()
    fits, doubt = np.abs(on_planes(planes, 1)(estimate).error[:, 0]) < 2, depth_doubt(estimate, tracks)
    matched, on_two = np.bincount(tracks.point) > 1, np.bincount(planes.point, minlength=tracks.points) > 1

    def of_segments(worth: np.ndarray) -> np.ndarray:
        return np.r_[np.bincount(planes.plane, fits * worth[planes.point], len(planes.axis)), 0][surfaces.plane]

    unsure = (doubt >= DEPTH_ERROR)[tracks.point]
    panning = np.bincount(tracks.view, (unsure - 0.75) * matched[tracks.point], len(rough))[segments.view] >= 0
    # An unsure point fits any plane, as the plane draws it along its ray.
    support = np.where(panning, of_segments(matched + 2 * on_two), of_segments(doubt < SURE_POINT))
    plane = np.r_[np.where(support >= MIN_POINTS, surfaces.plane, -1), -1][segments.inner()]
    (normals, offsets), depth = plane_equations(estimate, planes), np.zeros(rough.shape, np.float32)
    for view, own in enumerate(plane):
        normal, known = normals[own[own >= 0]], own >= 0
        facing = dot(cameras.rays_world(view)[known], normal)
        found = -(normal @ estimate.centres[view] + offsets[own[known]]) * facing / (facing**2).clip(1e-6)
        depth[view][known] = found * (np.abs(found / rough[view][known] - 1) < DEPTH_ERROR)
    return depth
