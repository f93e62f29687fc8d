"""What a capture's files claim, against what a few of its images show: how the poses are meant, and their units."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neuralplane.base.capture import Capture
from neuralplane.base.config import Config
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import dot
from neuralplane.base.records import Views
from neuralplane.cameras.epipolar import ray_gap
from neuralplane.cameras.matching import Matches, extract_features, match_views
from neuralplane.cameras.pose_check import Reading, best_reading
from neuralplane.cameras.tracks import read_maps
from neuralplane.capture.keyframes import guess_scale, keyframe_candidates
from neuralplane.capture.views import read_sensor_depth, read_views

SPOTS, VIEWS_PER_SPOT, FEATURES = 6, 3, 600
LEAST_PARALLAX, MIN_POINTS = np.radians(2), 40
NEAREST_M, TYPICAL_M, FARTHEST_M = 0.1, 2.0, 40.0  # of a room's surfaces, in the median; a hall's are at 15 m
ODD_PACE = 4  # how far a path's length may be from what its turns suggest, before the images are asked
MISMATCH = 1.3
UNITS = {0.001: "millimetres", 0.01: "centimetres", 1000: "kilometres"}
DEPTH_SCALES = np.array([1, 10, 100, 256, 1000, 4000, 5000, 6553.5, 10_000, 1_000_000])


class Glimpse(NamedTuple):
    """A few short runs of keyframes, in the capture's own frame and unit."""

    views: Views
    matches: Matches


def glimpse(capture: Capture, config: Config) -> Glimpse | None:
    """None if the camera does not move."""
    poses = capture.given_path().poses
    paced = poses.copy()
    paced[:, :3, 3] *= guess_scale(poses)
    groups = keyframe_candidates(paced, config.capture)
    if len(groups) < VIEWS_PER_SPOT:
        return None
    starts = np.linspace(0, len(groups) - VIEWS_PER_SPOT, SPOTS).astype(int)
    chosen = np.unique(np.add.outer(starts, range(VIEWS_PER_SPOT)))
    views = read_views(capture, [groups[number][:1] for number in chosen], poses, config.capture)
    pairs = {(view - step, view) for step in (1, 2) for view in range(step, len(views.names))}
    return Glimpse(views, match_views(extract_features(views.images, views.valid, FEATURES), pairs))


def pose_reading(capture: Capture, config: Config) -> Reading | None:
    seen = glimpse(capture, config)
    return seen and best_reading(seen.matches, seen.views.cameras, seen.views.cameras.world_from_camera)


def _triangulated(seen: Glimpse) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The view, pixel and depth of each match that has parallax and fits the poses."""
    cameras, (view, pixel) = (
        seen.views.cameras,
        (x[seen.matches.ends.T] for x in (seen.matches.view, seen.matches.pixel)),
    )
    (a, b), baseline = map(cameras.bearings, view, pixel, strict=True), np.subtract(*cameras.centres[view[::-1]])
    normal = np.cross(a, b)
    sine = np.linalg.norm(normal, axis=1)
    distance = dot(np.cross(baseline, b), normal) / sine.clip(1e-9) ** 2
    sure = (sine > LEAST_PARALLAX) & (ray_gap(a, b, baseline) < sine / 5) & (distance > 0)
    return view[0, sure], pixel[0, sure], (distance * dot(a, cameras.rotations[view[0], :, 2]))[sure]


def _check_pose_unit(distance_m: float, metres_per_unit: float) -> None:
    if not NEAREST_M < distance_m < FARTHEST_M:
        unit = min([1, *UNITS], key=lambda unit: abs(np.log(unit * distance_m / metres_per_unit / TYPICAL_M)))
        raise NeuralPlaneError(
            f"the poses put the room's surfaces {distance_m:.3g} m away, so their unit is not {metres_per_unit:g} m; "
            f"if they are in {UNITS.get(unit, 'metres')}, pass --metres-per-unit {unit:g}"
        )


def _check_depth_unit(factor: float, depth_scale: float) -> None:
    if not 1 / MISMATCH < factor < MISMATCH:
        likely = DEPTH_SCALES[np.abs(np.log(DEPTH_SCALES / (factor * depth_scale))).argmin()]
        likely = likely if abs(np.log(likely / (factor * depth_scale))) < 0.15 else float(f"{factor * depth_scale:.3g}")
        raise NeuralPlaneError(
            f"the depth maps are {factor:.3g} times as deep as the images and poses show; if their unit is wrong, pass "
            f"--depth-scale {likely:g}, and if that of the poses is, --metres-per-unit"
        )


def with_checked_units(capture: Capture, config: Config) -> Capture:
    """Refuses a wrong unit. Recovered poses get theirs from the depth maps."""
    claimed = config.capture.metres_per_unit or float(capture.metric)
    odd = claimed and abs(np.log(guess_scale(capture.given_path().poses) / claimed)) > np.log(ODD_PACE)
    if not (odd or config.dense.use_depth) or not (seen := glimpse(capture, config)):
        return capture
    view, pixel, depth = _triangulated(seen)
    if claimed and len(depth) >= MIN_POINTS:
        _check_pose_unit(claimed * float(np.median(depth)), claimed)
    if not config.dense.use_depth or not any(capture.frames[number].read_depth for number in seen.views.frames):
        return capture
    measured = read_maps(read_sensor_depth(capture, seen.views), view, pixel)
    ratios = (measured / depth)[measured > 0]
    if capture.recovered and not claimed:
        if len(ratios) < MIN_POINTS:
            raise NeuralPlaneError("too few matches have a depth to give the cameras a scale; leave out --use-depth")
        if not NEAREST_M < np.median(measured[measured > 0]) < FARTHEST_M:
            _check_depth_unit(float(np.median(ratios)), capture.depth_scale)
        return replace(capture, metres_per_unit=float(np.median(ratios)))
    # Ratios that scatter are the fault of the poses or the matches, and say nothing of a unit.
    if len(ratios) >= MIN_POINTS and np.median(np.abs(np.log(ratios / np.median(ratios)))) < np.log(MISMATCH) / 2:
        _check_depth_unit(float(np.median(ratios)) / (claimed if capture.depth_in_metres else 1), capture.depth_scale)
    return capture
