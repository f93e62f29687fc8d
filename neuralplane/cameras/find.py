"""The keypoint stage from end to end."""

import numpy as np

from neuralplane.base.config import KeypointsConfig
from neuralplane.base.records import Cameras, Keypoints, Views
from neuralplane.cameras.adjustment import Deviations, adjust, no_change, realign, tightened
from neuralplane.cameras.edges import Edges, find_edges
from neuralplane.cameras.matching import Pair, extract_features, match_views
from neuralplane.cameras.pose_check import check_parallax, check_poses
from neuralplane.cameras.sift import Features
from neuralplane.cameras.squareness import squareness
from neuralplane.cameras.triangulation import points_in_cameras, select, triangulate

EXACT_PX = 0.45  # SIFT's own error: poses that reproject this well cannot be improved by it
# Shifts are shares of the depth.
DEVIATIONS = Deviations(turn=0.007, shift=0.007, shutter=0.004, focal=0.004, distortion=0.02, stride=0.5)
DRIFTS = Deviations(turn=0.05, shift=0.5, shutter=0.006, focal=0.03, distortion=0.02, stride=5)
SPOTS, VIEWS_PER_SPOT = 6, 3


def refine(features: list[Features], pairs: list[Pair], given: Cameras, edges: Edges | None = None) -> Keypoints:
    """Give `edges` with recovered cameras, which fit their own matches closely but drift, and are held loosely."""
    keypoints, recovered = triangulate(features, pairs, given, 24), edges is not None
    if len(keypoints.view) < 20 * len(given) or (np.median(keypoints.error) < EXACT_PX and not recovered):
        return triangulate(features, pairs, given, 4)
    depth, unknowns = float(np.median(points_in_cameras(keypoints)[:, 2])), no_change(given)
    deviations, steps, square = (DRIFTS, 6, squareness(edges, given)) if edges else (DEVIATIONS, 3, None)
    deviations = deviations._replace(shift=deviations.shift * depth)
    keypoints, unknowns = adjust(keypoints, given, unknowns, deviations, steps + 1, square)
    for max_error_px in (8, 3):
        deviations = deviations if recovered else tightened(deviations, unknowns)
        keypoints = triangulate(features, pairs, keypoints.cameras, max_error_px)
        keypoints, unknowns = adjust(keypoints, given, unknowns, deviations, steps, square)
    return realign(select(keypoints, keypoints.error < 2), given)


def find_keypoints(
    views: Views, capture_poses: np.ndarray, config: KeypointsConfig, recovered: bool = False, sensor: bool = False
) -> Keypoints:
    if sensor:
        return spot_check(views, capture_poses, config)
    features = extract_features(views, config)
    pairs = match_views(features, views.cameras, config)
    check_parallax(features, pairs, views.cameras)
    check_poses(features, pairs, views, capture_poses)
    if config.refine_poses:
        return refine(features, pairs, views.cameras, find_edges(views.images) if recovered else None)
    return triangulate(features, pairs, views.cameras, 4)


def spot_check(views: Views, capture_poses: np.ndarray, config: KeypointsConfig) -> Keypoints:
    """Beside a depth sensor, whose maps agree with the given poses, matches only need to show how those are read."""
    starts = np.linspace(0, len(views.names) - VIEWS_PER_SPOT, SPOTS).astype(int)
    features = extract_features(views, config, only=set(np.add.outer(starts, range(VIEWS_PER_SPOT)).flat))
    pairs = match_views(features, views.cameras, config)
    check_poses(features, pairs, views, capture_poses)
    return triangulate(features, pairs, views.cameras, 4)
