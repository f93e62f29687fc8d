"""What the images say of the points: where each appears, and how far away the network takes it to be."""

from typing import NamedTuple

import numpy as np

from neuralplane.base.geometry import dot
from neuralplane.base.optics import distort, line_of, turned
from neuralplane.cameras.solver.estimate import CENTRE, GAIN, LEVEL, SHUTTER, TURN, Estimate
from neuralplane.cameras.solver.least_squares import Rows, Term
from neuralplane.cameras.tracks import Tracks, sum_by

NEAREST_SHARE = 0.4  # of the depth that the network gives a point
DEPTH_ERROR = 0.12  # of the network's log depth
SENSOR_ERROR, SENSOR_DEPTHS = 0.01, 30  # share of the depth, up to 2 m; and the readings that a view counts as
GAIN_ERROR, LEVEL_STEP = 0.3, 1.0
INDEPENDENT_DEPTHS = 6  # a view's errors of depth are smooth, so all its pixels together count as this many
INDEPENDENT_SIGHTINGS = 1  # the same for a track, whose sightings share most of their error
LEAST_NOISE_PX = 0.05
BEHIND_PX = 1e4
FEIGNED_PARALLAX = 0.02  # radians that the faults of a lens and of a tracker can account for


class _Projection(NamedTuple):
    line: np.ndarray  # (M, 1) that the shutter was at
    local: np.ndarray  # (M, 3) the point, in the camera's frame at that moment
    flat: np.ndarray  # (M, 2) on the plane z = 1
    centred: np.ndarray  # (M, 2) pixels from the principal point
    error: np.ndarray  # (M, 2)


def _project(estimate: Estimate, tracks: Tracks) -> _Projection:
    intrinsics, warps = estimate.intrinsics[tracks.view], estimate.warps[tracks.view]
    observed = tracks.pixel - intrinsics[:, :2, 2]
    line = line_of(observed / intrinsics[:, [0, 1], [0, 1]], estimate.given.size)
    local = turned(estimate.in_cameras(tracks.view, estimate.points[tracks.point]), -line * warps[:, 1:])
    flat = (local[:, :2] / local[:, 2:].clip(1e-6)).clip(-3, 3)
    centred = np.einsum("mij,mj->mi", intrinsics[:, :2, :2], distort(flat, warps[:, :1]))
    seen = (local[:, 2] > 1e-6) & (dot(flat, flat) < 4)
    return _Projection(line, local, flat, centred, np.where(seen[:, None], centred - observed, BEHIND_PX))


def misses(estimate: Estimate, tracks: Tracks) -> np.ndarray:
    """By how many pixels each sighting misses its point."""
    return np.linalg.norm(_project(estimate, tracks).error, axis=1)


def pixel_noise(estimate: Estimate, tracks: Tracks) -> float:
    """The factor that `tracks.noise` lacks. A point absorbs three of its sightings' numbers."""
    free = 1 - 1.5 / np.bincount(tracks.point)[tracks.point]
    scaled = (misses(estimate, tracks) / tracks.noise)[free > 0] / np.sqrt(free[free > 0])
    return max(float(np.median(scaled)) / 1.177, LEAST_NOISE_PX) if len(scaled) else 1.0


def reprojection(tracks: Tracks, noise_px: float, reach: float) -> Term:
    view, weight = tracks.view, 1 / (1 + np.bincount(tracks.point)[tracks.point] / INDEPENDENT_SIGHTINGS)

    def term(estimate: Estimate) -> Rows:
        line, local, flat, centred, error = _project(estimate, tracks)
        lens, k, squared = estimate.intrinsics[view, :2, :2], estimate.warps[view, 0], dot(flat, flat)
        straight = np.einsum("mij,mj->mi", lens, flat)
        by_flat = lens * (1 + k * squared)[:, None, None] + (2 * k[:, None] * straight)[..., None] * flat[:, None]
        by_local = np.concatenate([by_flat, -(by_flat @ flat[..., None])], axis=2) / local[:, 2:, None].clip(1e-6)
        unturned = by_local + np.cross((line * estimate.shutters[view])[:, None], by_local)
        by_point = unturned @ estimate.rotations[view].mT
        slopes = np.zeros((len(view), 2, 13))
        slopes[..., :3] = np.cross(by_point, (estimate.points[tracks.point] - estimate.centres[view])[:, None])
        slopes[..., 3:6], slopes[..., 6:9] = -by_point, np.cross(by_local, (line * local)[:, None])
        slopes[..., 9], slopes[..., 10] = centred, straight * squared[:, None]
        slopes[:, 0, 11] = slopes[:, 1, 12] = estimate.given.intrinsics[view, 0, 0]
        columns = np.c_[
            estimate.view_columns(view, TURN, CENTRE, SHUTTER), estimate.lens_columns(estimate.lens[view])[:, :4]
        ]
        whiten = 1 / (noise_px * tracks.noise)
        scale = (whiten * (error[:, 0] < BEHIND_PX))[:, None, None]
        return Rows(error * whiten[:, None], columns, slopes * scale, tracks.point, by_point * scale, reach, weight)

    return term


def _depth_weights(view: np.ndarray) -> np.ndarray:
    return (INDEPENDENT_DEPTHS / np.bincount(view)[view]).clip(max=1)


def predicted_depth(tracks: Tracks, log_depth: np.ndarray) -> Term:
    """It is weak, but it alone places what was seen without parallax, and carries the scale through a pan."""
    firsts = np.unique(tracks.point, return_index=True)[1]
    some = tracks.take(np.union1d(firsts, np.arange(0, len(tracks.view), 3)))
    view, predicted, weight = some.view, some.read(log_depth).astype(float), _depth_weights(some.view)
    contrast = predicted - log_depth[:, ::4, ::4].mean(axis=(1, 2), dtype=float)[view]

    def term(estimate: Estimate) -> Rows:
        forward, reach = estimate.rotations[view, :, 2], estimate.points[some.point] - estimate.centres[view]
        depth = dot(forward, reach)
        error = (
            np.log(depth.clip(1e-6)) - predicted - estimate.levels[view] - estimate.gains[view] * contrast
        ) / DEPTH_ERROR
        by_point = forward * ((depth > 1e-6) / (DEPTH_ERROR * depth.clip(1e-6)))[:, None]
        slopes = np.c_[
            np.cross(by_point, reach), -by_point, np.full(len(view), -1 / DEPTH_ERROR), -contrast / DEPTH_ERROR
        ]
        columns = estimate.view_columns(view, TURN, CENTRE, LEVEL, GAIN)
        return Rows(error[:, None], columns, slopes[:, None], some.point, by_point[:, None], 2, weight)

    return term


def measured_depth(tracks: Tracks, sensor: np.ndarray) -> Term:
    """A depth sensor's readings, which hold the scale all along the path."""
    some = tracks.take(np.flatnonzero(tracks.read(sensor) > 0))
    measured, weight = some.read(sensor).astype(float), (SENSOR_DEPTHS / np.bincount(some.view)[some.view]).clip(max=1)
    whiten = 1 / (SENSOR_ERROR * measured * measured.clip(2) / 2)

    def term(estimate: Estimate) -> Rows:
        forward, reach = estimate.rotations[some.view, :, 2], estimate.points[some.point] - estimate.centres[some.view]
        error, by_point = (dot(forward, reach) - measured) * whiten, forward * whiten[:, None]
        slopes, columns = np.c_[np.cross(by_point, reach), -by_point], estimate.view_columns(some.view, TURN, CENTRE)
        return Rows(error[:, None], columns, slopes[:, None], some.point, by_point[:, None], 4, weight)

    return term


def depth_gaps(estimate: Estimate, tracks: Tracks, log_depth: np.ndarray) -> np.ndarray:
    """For each sighting, the log of its point's depth over the network's."""
    depth = estimate.in_cameras(tracks.view, estimate.points[tracks.point])[:, 2]
    return np.log(depth.clip(1e-6)) - tracks.read(log_depth) - estimate.levels[tracks.view]


def ghosts(estimate: Estimate, tracks: Tracks, log_depth: np.ndarray) -> np.ndarray:
    """The sightings of points just before the lens. Any false match fits such a point, which then pins the cameras."""
    return depth_gaps(estimate, tracks, log_depth) < np.log(NEAREST_SHARE)


def depth_prior(levels: np.ndarray) -> Term:
    """Gains stay near 0. Levels stay loosely where they are, which holds the scale when no poses were given."""
    whiten = 1 / np.array([LEVEL_STEP, GAIN_ERROR])

    def term(estimate: Estimate) -> Rows:
        columns, slopes = (
            estimate.view_columns(np.arange(len(levels)), LEVEL, GAIN),
            np.tile(np.diag(whiten), (len(levels), 1, 1)),
        )
        return Rows(np.c_[estimate.levels - levels, estimate.gains] * whiten, columns, slopes)

    return term


def evidence_of_points(rays: np.ndarray, centres: np.ndarray, distances: np.ndarray, noise: float) -> np.ndarray:
    """For each sighting (M, 3, 4), the equations [A | b] of its point: on the unit ray, and near that distance."""
    along = rays[:, :, None] * rays[:, None, :]
    matrix = ((np.eye(3) - along) / noise**2 + along / (4 * DEPTH_ERROR) ** 2) / distances[:, None, None] ** 2
    return np.concatenate([matrix, matrix @ (centres + rays * distances[:, None])[..., None]], axis=2)


def intersect(equations: np.ndarray) -> np.ndarray:
    return np.linalg.solve(equations[..., :3], equations[..., 3:])[..., 0]


def predicted_distances(estimate: Estimate, tracks: Tracks, log_depth: np.ndarray) -> np.ndarray:
    stretch = np.linalg.norm(estimate.rays(tracks.view, tracks.pixel), axis=1)
    return stretch * np.exp(tracks.read(log_depth) + estimate.levels[tracks.view])


def triangulate(estimate: Estimate, tracks: Tracks, log_depth: np.ndarray, noise: float) -> np.ndarray:
    """The points at fixed cameras, whose rays are good to `noise` radians. A stray ray has little say."""
    rays, centres = estimate.bearings(tracks.view, tracks.pixel), estimate.centres[tracks.view]
    equations = evidence_of_points(rays, centres, predicted_distances(estimate, tracks, log_depth), noise)
    weight = np.ones(len(rays))
    for _ in range(3):
        points = intersect(sum_by(tracks.point, weight[:, None, None] * equations, tracks.points))
        reach = points[tracks.point] - centres
        cosine = dot(reach, rays) / np.linalg.norm(reach, axis=1).clip(1e-9)
        weight = 1 / (1 + 2 * (1 - cosine) / (2 * noise) ** 2)
    # Rays that part meet behind the cameras. Such a point starts where the network puts it in its first view.
    behind, firsts = np.bincount(tracks.point, cosine < 0.7) > 0, np.unique(tracks.point, return_index=True)[1]
    return np.where(behind[:, None], intersect(equations[firsts]), points)


def parallax(estimate: Estimate, tracks: Tracks) -> np.ndarray:
    """For each point, about the angle in radians between its outermost rays."""
    rays = estimate.points[tracks.point] - estimate.centres[tracks.view]
    rays /= np.linalg.norm(rays, axis=1, keepdims=True).clip(1e-9)
    count = len(estimate.points)
    mean = sum_by(tracks.point, rays, count) / np.bincount(tracks.point, minlength=count).clip(1)[:, None]
    return 2 * np.sqrt((1 - dot(mean, mean)).clip(0)) * mean.any(axis=1)


def depth_noise(estimate: Estimate, tracks: Tracks) -> np.ndarray:
    """The share of each point's depth by which the noise of its matches moves it."""
    noise = pixel_noise(estimate, tracks) * tracks.noise / estimate.focal
    return 2 / (np.sqrt(np.bincount(tracks.point, noise**-2)) * parallax(estimate, tracks) + 1e-9)


def depth_doubt(estimate: Estimate, tracks: Tracks) -> np.ndarray:
    """The same, with what errors of the cameras may add. It is no worse than the network's depth."""
    feigned = (FEIGNED_PARALLAX / (parallax(estimate, tracks) + 1e-9)) ** 2
    return (depth_noise(estimate, tracks) + feigned).clip(max=DEPTH_ERROR)
