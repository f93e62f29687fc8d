"""The two stages that lead from a capture's cameras to solved ones."""

import numpy as np

from neuralplane.base.config import KeypointsConfig
from neuralplane.base.records import Cameras, Edges, GivenPath, ImagePriors, Keypoints, Views
from neuralplane.cameras.depth_maps import plane_depths, point_depths
from neuralplane.cameras.matching import Matches, extract_features, match_views, pairs_by_pose
from neuralplane.cameras.placement import describe_jumps, find_spikes, given_scale, place
from neuralplane.cameras.pose_check import check_parallax, check_poses
from neuralplane.cameras.registration import MIN_POINTS, follow_given, with_levels
from neuralplane.cameras.solve import Evidence, Solver, usable_pixels
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.solver.lenses import CALIBRATED
from neuralplane.cameras.solver.motion import link_neighbours
from neuralplane.cameras.tracks import NO_TRACKS

SPOTS, VIEWS_PER_SPOT = 6, 3
RECOVERED_SLACK = 3
SAME_LENS = 0.04  # share by which focusing changes a focal length
UNSETTLED = "the cameras did not settle, so the best so far were kept; the map may be bent"


def find_matches(views: Views, capture_poses: np.ndarray, config: KeypointsConfig, sensor: bool = False) -> Matches:
    """Raises if they contradict the poses. Beside a depth `sensor`, that is all they are for, so a few views do."""
    starts = np.linspace(0, len(views.names) - VIEWS_PER_SPOT, SPOTS).astype(int)
    only = set(np.add.outer(starts, range(VIEWS_PER_SPOT)).flat) if sensor else None
    features = extract_features(views.images, views.valid, config.features, only)
    matches = match_views(features, pairs_by_pose(views.cameras, config.partners))
    if not sensor:
        check_parallax(matches, views.cameras)
    check_poses(matches, views, capture_poses)
    return matches


def lens_groups(views: Views) -> np.ndarray:
    """Views of one size and about one focal length are taken to share a lens."""
    focal = np.log(views.cameras.intrinsics[:, 0, 0])
    kinds = np.c_[views.filled_size, np.rint((focal - np.median(focal)) / SAME_LENS)]
    return np.unique(kinds, axis=0, return_inverse=True)[1].ravel()


def find_keypoints(
    views: Views,
    matches: Matches,
    edges: Edges,
    priors: ImagePriors,
    path: GivenPath,
    refine: bool,
    sensor: np.ndarray | None = None,
) -> Keypoints:
    usable, count = usable_pixels(views, priors), len(views.names)
    given, tracks = Estimate.at(views.cameras, lens_groups(views)), matches.tracks(matches.sure(), usable)
    if not refine or len(tracks.view) < MIN_POINTS * count:
        tracks = matches.tracks(np.ones(len(matches.pairs), bool), usable)
        depth, trust = point_depths(with_levels(given, tracks, priors.log_depth), tracks, priors.log_depth)
        return Keypoints(np.arange(count), views.cameras, views.warps, depth, trust, np.zeros_like(depth), views.notes)

    trusted, times = ~find_spikes(path.poses)[views.frames], path.times[views.frames]
    start, placed = follow_given(given, tracks, priors.log_depth, trusted)
    links = link_neighbours(trusted, times)
    if not path.tracked:  # such poses are a good start, but would only repeat the errors of the matches
        links = links._replace(spread=RECOVERED_SLACK * links.spread)
    edges, usable = edges.take(placed[edges.view]), usable & placed[:, None, None]
    solver = Solver(
        start, Evidence(priors, usable, edges, matches, NO_TRACKS, links, bool(path.tracked), times, CALIBRATED, sensor)
    )
    solver.begin()
    surfaces, rough = solver.finish(views.images), solver.depth_maps()
    points, trust = point_depths(solver.estimate, solver.tracks, priors.log_depth)
    planes = plane_depths(solver.estimate, surfaces, rough)
    scale = given_scale(solver.estimate, links, solver.depth) if sensor is None else 1.0
    estimate = place(solver.estimate.moved(np.eye(3), 0, scale), scale * rough, trusted)

    placed &= trusted | (np.bincount(solver.tracks.view, minlength=count) >= MIN_POINTS)
    notes = describe_jumps(estimate, links, views.names, solver.depth) if path.tracked else []
    notes += [UNSETTLED] * (not solver.settled)
    for name, found in zip(views.names[~trusted], placed[~trusted], strict=True):
        outcome = "it was moved to where its image fits" if found else "its image fits nowhere, so it was dropped"
        notes.append(f"the pose of {name} is far from those of its neighbours; {outcome}")
    kept, cameras = np.flatnonzero(placed), estimate.cameras
    depths = scale * points[kept], trust[kept], scale * planes[kept]
    cameras = Cameras(cameras.intrinsics[kept], cameras.world_from_camera[kept], cameras.image_size)
    return Keypoints(kept, cameras, estimate.warps[kept], *depths, np.array(notes, str))
