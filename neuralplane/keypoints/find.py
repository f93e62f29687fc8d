"""The keypoint stage from end to end."""

import numpy as np

from neuralplane.base.config import KeypointsConfig
from neuralplane.base.records import Cameras, Keypoints, Views
from neuralplane.base.sift import Features
from neuralplane.keypoints.adjustment import Deviations, adjust, no_change, realign, tightened
from neuralplane.keypoints.matching import Pair, extract_features, match_views
from neuralplane.keypoints.pose_check import check_parallax, check_poses
from neuralplane.keypoints.triangulation import points_in_cameras, select, triangulate

EXACT_PX = 0.45  # SIFT's own error: poses that reproject this well cannot be improved by it
DEVIATIONS = Deviations(turn=0.007, shift=0.007, shutter=0.004, focal=0.004, distortion=0.02)  # shift: share of depth
DRIFTS = DEVIATIONS._replace(turn=0.015, shift=0.02)
SPOTS, VIEWS_PER_SPOT = 6, 3


def refine(features: list[Features], pairs: list[Pair], given: Cameras, recovered: bool = False) -> Keypoints:
    """`recovered` cameras fit their own matches closely, but drift. These pairs close loops that they missed."""
    keypoints = triangulate(features, pairs, given, 24)
    if len(keypoints.view) < 20 * len(given) or (np.median(keypoints.error) < EXACT_PX and not recovered):
        return triangulate(features, pairs, given, 4)
    depth, unknowns = float(np.median(points_in_cameras(keypoints)[:, 2])), no_change(given)
    deviations = DRIFTS if recovered else DEVIATIONS
    deviations = deviations._replace(shift=deviations.shift * depth)
    keypoints, unknowns = adjust(keypoints, given, unknowns, deviations, 4)
    for max_error_px in (8, 3):
        deviations = deviations if recovered else tightened(deviations, unknowns)
        keypoints, unknowns = adjust(
            triangulate(features, pairs, keypoints.cameras, max_error_px), given, unknowns, deviations, 3
        )
    return realign(select(keypoints, keypoints.error < 2), given)


def find_keypoints(
    views: Views, capture_poses: np.ndarray, config: KeypointsConfig, recovered: bool = False
) -> Keypoints:
    features = extract_features(views, config)
    pairs = match_views(features, views.cameras, config)
    check_parallax(features, pairs, views.cameras)
    check_poses(features, pairs, views, capture_poses)
    if config.refine_poses:
        return refine(features, pairs, views.cameras, recovered)
    return triangulate(features, pairs, views.cameras, 4)


def spot_check(views: Views, capture_poses: np.ndarray, config: KeypointsConfig) -> Keypoints:
    """Beside a depth sensor, whose maps agree with the given poses, matches only need to show how those are read."""
    starts = np.linspace(0, len(views.names) - VIEWS_PER_SPOT, SPOTS).astype(int)
    features = extract_features(views, config, only=set(np.add.outer(starts, range(VIEWS_PER_SPOT)).flat))
    pairs = match_views(features, views.cameras, config)
    check_poses(features, pairs, views, capture_poses)
    return triangulate(features, pairs, views.cameras, 4)
