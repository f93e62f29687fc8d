"""SIFT matches between the views that may overlap."""

from dataclasses import dataclass

import cv2
import numpy as np

from neuralplane.base.geometry import unit
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras
from neuralplane.cameras.sift import NO_FEATURES, Features, find_sift, match_pair
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.tracks import Tracks, chain, members, read_maps

ONE_PASS = 6  # views further apart than this are taken to be from different passes over a place
STRONGEST = 2  # of each view's pairs are believed whatever the poses say
LEAST_SLACK, DRIFT, MOST_SLACK = 0.15, 0.05, 0.6  # radians by which a loop may be open; share of the way round it


@dataclass(frozen=True)
class Matches:
    """F features, and n matches in pairs of views. Each pair's fit one epipolar geometry, found without the poses."""

    view: np.ndarray  # (F,)
    pixel: np.ndarray  # (F, 2)
    pairs: np.ndarray  # (P, 2) views, the earlier first
    pair: np.ndarray  # (n,) rising
    ends: np.ndarray  # (n, 2) features

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.pair, minlength=len(self.pairs))

    def sure(self) -> np.ndarray:
        """The pairs that need no second opinion. The others may be two places that look alike."""
        sure, counts = self.pairs[:, 1] - self.pairs[:, 0] <= ONE_PASS, self.counts
        # Photos need not be in the order of a walk, so each is also tied to those that it has most in common with.
        for own in members(self.pairs.ravel(), self.pairs.max(initial=-1) + 1):
            sure[own[np.argsort(-counts[own // 2], kind="stable")[:STRONGEST]] // 2] = True
        return sure

    def plausible(self, estimate: Estimate, depth: np.ndarray) -> np.ndarray:
        """The pairs whose matches the cameras miss by no more than drift along the way between them can explain."""
        view, pixel = self.view[self.ends].T, self.pixel[self.ends].swapaxes(0, 1)
        z = read_maps(depth, view[0], pixel[0])[:, None]
        points = estimate.centres[view[0]] + z * estimate.to_world(view[0], estimate.rays(view[0], pixel[0]))
        gaps = np.linalg.norm(unit(points - estimate.centres[view[1]]) - estimate.bearings(view[1], pixel[1]), axis=1)
        way = np.r_[0, np.linalg.norm(np.diff(estimate.centres, axis=0), axis=1).cumsum()]
        slack = LEAST_SLACK + DRIFT * (way[view[1]] - way[view[0]]) / z[:, 0]
        return np.bincount(self.pair, gaps < slack.clip(max=MOST_SLACK), len(self.pairs)) > 0.7 * self.counts

    def tracks(self, pairs: np.ndarray, usable: np.ndarray) -> Tracks:
        """Of the chosen `pairs` (P,) bool, within the maps `usable`."""
        clear = read_maps(usable, self.view, self.pixel)[self.ends].all(axis=1)
        return chain(self.view, self.pixel, self.ends[pairs[self.pair] & clear])


def extract_features(images: np.ndarray, valid: np.ndarray, count: int, only: set[int] | None = None) -> list[Features]:
    def extract(view: int) -> Features:
        if only is not None and view not in only:
            return NO_FEATURES
        found = find_sift(cv2.cvtColor(images[view], cv2.COLOR_RGB2GRAY), count)
        return Features(*(x[read_maps(valid, view, found.pixels)] for x in found))

    return parallel_map(extract, range(len(images)), "features")


def pairs_by_pose(cameras: Cameras, count: int) -> set[tuple[int, int]]:
    """Each view's neighbours in time, and the views that look at the same place from a useful distance."""
    forward = cameras.rotations[:, :, 2]
    looked_at = cameras.centres + 2 * forward
    index = np.arange(len(cameras))
    pairs = {(view, view + step) for step in (1, 2) for view in range(len(cameras) - step)}
    for view in index:
        baseline = np.linalg.norm(cameras.centres - cameras.centres[view], axis=1)
        turn = np.arccos((forward @ forward[view]).clip(-1, 1))
        cost = np.linalg.norm(looked_at - looked_at[view], axis=1) + turn + 0.05 / (baseline + 0.02)
        near = np.abs(index - view) <= ONE_PASS
        # Half the partners are from other passes over the place, which tie the track together.
        for group in (near & (index != view), ~near):
            partners = index[group & (turn < 1.1)]
            for other in partners[np.argsort(cost[partners])[: count // 2]]:
                pairs.add((int(min(view, other)), int(max(view, other))))
    return pairs


def match_views(features: list[Features], pairs: set[tuple[int, int]]) -> Matches:
    tried = np.reshape(sorted(pairs), (-1, 2)).astype(int)
    found = parallel_map(lambda pair: match_pair(features[pair[0]], features[pair[1]]), tried, "matches")
    sizes, counts = [len(x.pixels) for x in features], np.array([len(x) for x in found], int)
    ends = np.concatenate([np.zeros((0, 2), int), *found]) + np.cumsum([0, *sizes])[tried].repeat(counts, axis=0)
    view, pixel = np.arange(len(features)).repeat(sizes), np.concatenate([x.pixels for x in features])
    return Matches(view, pixel, tried[counts > 0], np.arange(np.count_nonzero(counts)).repeat(counts[counts > 0]), ends)
