"""SIFT features, and matches between views that the poses say should overlap."""

from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.config import KeypointsConfig
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import MAP_STRIDE, Cameras, Views
from neuralplane.cameras.sift import NO_FEATURES, Features, find_sift, match_pair


class Pair(NamedTuple):
    """Matches that fit one epipolar geometry, found without the poses, so that they can judge the poses."""

    first: int
    second: int
    matches: np.ndarray  # (m, 2) feature indices in the two views


def extract_features(views: Views, config: KeypointsConfig, only: set[int] | None = None) -> list[Features]:
    def extract(view: int) -> Features:
        if only is not None and view not in only:
            return NO_FEATURES
        found = find_sift(cv2.cvtColor(views.images[view], cv2.COLOR_RGB2GRAY), config.features)
        u, v = (found.pixels.clip(0, views.cameras.image_size - 1) // MAP_STRIDE).astype(int).T
        return Features(*(x[views.valid[view, v, u]] for x in found))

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


def match_views(features: list[Features], cameras: Cameras, config: KeypointsConfig) -> list[Pair]:
    def match(views: tuple[int, int]) -> Pair:
        return Pair(*views, match_pair(features[views[0]], features[views[1]]))

    return [
        pair for pair in parallel_map(match, choose_pairs(cameras, config.partners), "matches") if len(pair.matches)
    ]
