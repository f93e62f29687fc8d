"""SIFT features, and matches between views that the poses say should overlap."""

import threading
from typing import NamedTuple

import cv2
import numpy as np
import pycolmap

from neuralplane.base.config import KeypointsConfig
from neuralplane.base.geometry import unit
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import MAP_STRIDE, Cameras, Views
from neuralplane.capture.colmap_model import quiet_pycolmap

MIN_PAIR_MATCHES = 12


class Features(NamedTuple):
    pixels: np.ndarray  # (n, 2)
    descriptors: np.ndarray  # (n, 128) bytes


class Pair(NamedTuple):
    """Matches that fit one epipolar geometry, found without the poses, so that they can judge the poses."""

    first: int
    second: int
    matches: np.ndarray  # (m, 2) feature indices in the two views


def extract_features(views: Views, config: KeypointsConfig) -> list[Features]:
    options = pycolmap.FeatureExtractionOptions()
    options.sift.max_num_features = config.features
    options.sift.peak_threshold = 0.0008  # painted walls have little contrast
    options.sift.max_num_orientations = 1
    options.sift.first_octave = 0 if views.images[0, ..., 0].size > 250_000 else -1  # a small image is enlarged
    local = threading.local()

    def extract(view: int) -> Features:
        if not hasattr(local, "extractor"):
            local.extractor = pycolmap.FeatureExtractor.create(options, pycolmap.Device.cpu)
        grey = cv2.cvtColor(views.images[view], cv2.COLOR_RGB2GRAY)
        keypoints, descriptors = local.extractor.extract_from_uint8_array(grey)
        pixels = pycolmap.keypoints_to_matrix(keypoints)[:, :2].astype(float) - 0.5  # COLMAP's centres are at 0.5
        u, v = (pixels.clip(0, views.cameras.image_size - 1) // MAP_STRIDE).astype(int).T
        kept = views.valid[view, v, u]
        return Features(pixels[kept], np.array(descriptors.data).reshape(-1, 128)[kept])

    with quiet_pycolmap():
        return parallel_map(extract, range(len(views.names)), "features")


def choose_pairs(cameras: Cameras, count: int) -> list[tuple[int, int]]:
    """Each view's neighbours in time, and the views that look at the same place from a useful distance."""
    forward = cameras.rotations[:, :, 2]
    looked_at = cameras.centres + 2 * forward
    index = np.arange(len(cameras))
    pairs = {(view, view + step) for step in (1, 2) for view in range(len(cameras) - step)}
    for view in index:
        baseline = np.linalg.norm(cameras.centres - cameras.centres[view], axis=1)
        turn = np.arccos((forward @ forward[view]).clip(-1, 1))
        cost = np.linalg.norm(looked_at - looked_at[view], axis=1) + turn + 0.05 / (baseline + 0.02)
        near = np.abs(index - view) <= 6
        # Half the partners are from other passes over the place, which tie the track together.
        for group in (near & (index != view), ~near):
            partners = index[group & (turn < 1.1)]
            for other in partners[np.argsort(cost[partners])[: count // 2]]:
                pairs.add((int(min(view, other)), int(max(view, other))))
    return sorted(pairs)


def match_pair(first: Features, second: Features) -> np.ndarray:
    none = np.zeros((0, 2), int)
    if min(len(first.pixels), len(second.pixels)) < MIN_PAIR_MATCHES:
        return none
    similarity = unit(first.descriptors.astype(np.float32)) @ unit(second.descriptors.astype(np.float32)).T
    rows, nearest = np.arange(len(similarity)), similarity.argmax(axis=1)
    best = similarity[rows, nearest]
    mutual = best >= similarity.max(axis=0)[nearest]
    similarity[rows, nearest] = 0
    distinct = 1 - best < 0.85**2 * (1 - similarity.max(axis=1))
    matches = np.stack([rows, nearest], axis=1)[mutual & distinct & (best > 0.8)]
    if len(matches) < MIN_PAIR_MATCHES:
        return none
    a, b = first.pixels[matches[:, 0]], second.pixels[matches[:, 1]]
    _, inliers = cv2.findFundamentalMat(a, b, cv2.FM_RANSAC, 2.5, 0.995, 500)
    if inliers is None or inliers.sum() < max(MIN_PAIR_MATCHES, 0.25 * len(matches)):
        return none
    return matches[inliers.ravel() > 0]


def match_views(features: list[Features], cameras: Cameras, config: KeypointsConfig) -> list[Pair]:
    def match(views: tuple[int, int]) -> Pair:
        return Pair(*views, match_pair(features[views[0]], features[views[1]]))

    return [
        pair for pair in parallel_map(match, choose_pairs(cameras, config.partners), "matches") if len(pair.matches)
    ]
