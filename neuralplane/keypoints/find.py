"""The keypoint stage from end to end."""

import numpy as np

from neuralplane.base.config import KeypointsConfig
from neuralplane.base.records import Cameras, Keypoints, Views
from neuralplane.keypoints.adjustment import adjust, realign
from neuralplane.keypoints.matching import Features, Pair, extract_features, match_views
from neuralplane.keypoints.pose_check import check_poses
from neuralplane.keypoints.triangulation import points_in_cameras, select, triangulate

EXACT_PX = 0.45  # SIFT's own error: poses that reproject this well cannot be improved by it


def refine(features: list[Features], pairs: list[Pair], given: Cameras) -> Keypoints:
    keypoints = triangulate(features, pairs, given, 16)
    if len(keypoints.view) < 20 * len(given) or np.median(keypoints.error) < EXACT_PX:
        return triangulate(features, pairs, given, 4)
    deviations = DEV[0], DEV[1] * float(np.median(points_in_cameras(keypoints)[:, 2])), DEV[2]
    keypoints = adjust(keypoints, given, deviations, 4)
    keypoints = adjust(triangulate(features, pairs, keypoints.cameras, 4), given, deviations, 3)
    keypoints = select(keypoints, keypoints.error < 2)
    return realign(keypoints, given) if REALIGN else keypoints


DEV, REALIGN = (0.005, 0.005, 0.002), True


def find_keypoints(views: Views, capture_poses: np.ndarray, config: KeypointsConfig) -> Keypoints:
    features = extract_features(views, config)
    pairs = match_views(features, views.cameras, config)
    check_poses(features, pairs, views, capture_poses)
    return refine(features, pairs, views.cameras) if config.refine_poses else triangulate(features, pairs, views.cameras, 4)
