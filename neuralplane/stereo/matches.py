"""Depths that several views agree on, and the normals of the flat places among them."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch

from neuralplane.base.normals import fit_normals
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras, Views
from neuralplane.stereo.correlation.comparison import compare
from neuralplane.stereo.partners import choose_partners, disagreement, parallax, visibility
from neuralplane.stereo.sweep import matching_image, sweep


class Search(NamedTuple):
    shrink: int  # of the images
    steps: np.ndarray  # in log depth


WIDE = Search(2, np.linspace(-0.8, 0.8, 64))
NARROW = Search(1, np.linspace(-0.3, 0.3, 40))
SURE_PARALLAX = 0.04  # radians, below which the cameras' own errors rival the matches'
AGREEMENT = 0.02  # share of the depth
LEAST_LEAD, FULL_LEAD = 0.003, 0.06  # at which a match starts to count, and is fully trusted


def match_densely(
    views: Views, guess: np.ndarray, search: Search, count: int, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """The depths near `guess` that other views confirm, and the trust in each."""
    cameras = views.cameras
    small, matching, everyone = cameras.shrunk(), cameras.shrunk(search.shrink), range(len(cameras))
    partners = parallel_map(lambda view: choose_partners(small, guess, view, 2 * count), everyone)
    depth, weight = np.zeros((2, *guess.shape), np.float32)

    @lru_cache(64)  # partners are mostly near in time, and all the images at once would be large
    def grey(view: int) -> np.ndarray:
        return matching_image(views.images[view], search.shrink)

    def match(view: int) -> None:
        trust = {other: visibility(small, guess, view, other) for other in partners[view][:count]}
        greys = {number: grey(number) for number in (view, *trust)}
        found = sweep(
            compare(greys, matching, view, trust, guess[view], search.steps), guess[view], search.steps, device
        )
        usable = cv2.erode(views.valid[view].astype(np.uint8), np.ones((3, 3), np.uint8))
        depth[view] = found.depth * (found.distinctness > LEAST_LEAD) * usable
        weight[view] = (found.distinctness / FULL_LEAD).clip(0, 1)

    def confirm(view: int) -> None:
        agreeing, widest = np.zeros((2, *guess.shape[1:]), np.float32)
        for other in partners[view]:
            agrees = disagreement(small, depth, view, other) < AGREEMENT
            agreeing, widest = agreeing + agrees, np.maximum(widest, agrees * parallax(small, depth[view], view, other))
        weight[view] *= np.clip((agreeing - 0.5) / 3, 0, 1) * widest**2 / (widest**2 + SURE_PARALLAX**2)

    parallel_map(match, everyone, "dense matches")
    parallel_map(confirm, everyone)
    return depth * (weight > 0), weight


def measured_normals(cameras: Cameras, matched: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the flat windows of matches in all views: world normals, and the index of each in the flattened maps."""
    half = np.s_[::2, ::2]

    def of_view(view: int) -> tuple[np.ndarray, np.ndarray]:
        depth, window = matched[view][half], max(cameras.size) // 14 | 1
        normals, residual, span = fit_normals(depth, weight[view][half], cameras.rays(view)[half], window)
        flat = (span > 0.6) & (residual < 0.015 * span) & (depth > 0)
        index = view * matched[0].size + np.arange(matched[0].size).reshape(matched.shape[1:])[half][flat]
        return normals[flat] @ cameras.rotations[view].T, index

    normals, index = zip(*parallel_map(of_view, range(len(cameras))), strict=True)
    return np.concatenate(normals), np.concatenate(index)
