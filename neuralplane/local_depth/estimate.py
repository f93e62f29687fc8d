"""Matching and integration in turn, each giving the other a better start."""

import cv2
import numpy as np

from neuralplane.base.config import DenseConfig
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import MAP_STRIDE, Cameras, DenseDepth, ImagePriors, Keypoints, Views
from neuralplane.local_depth.directions import dominant_directions, snap
from neuralplane.local_depth.integrate import expected_slopes, integrate
from neuralplane.local_depth.partners import choose_partners, confirmations, visibility
from neuralplane.local_depth.sweep import matching_image, sweep

WIDE = 2, np.linspace(-0.5, 0.5, 48)  # how much the images are shrunk, and the steps in log depth
NARROW = 2, np.linspace(-0.16, 0.16, 32)


def keypoint_depths(keypoints: Keypoints, shape: tuple[int, ...]) -> np.ndarray:
    cameras, view = keypoints.cameras, keypoints.view
    u, v = ((keypoints.pixel + 0.5).clip(0, cameras.image_size - 1) // MAP_STRIDE).astype(int).T
    depth = np.zeros(shape, np.float32)
    relative = keypoints.points_world[keypoints.point] - cameras.centres[view]
    depth[view, v, u] = (relative * cameras.rotations[view, :, 2]).sum(axis=1)
    return depth


def _levels(log_depth: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """The constant that each view's relative log depth lacks. Views with too few matches take the typical one."""
    gaps = [np.log(found[found > 0]) - guess[found > 0] for guess, found in zip(log_depth, matched, strict=True)]
    typical = np.median(np.concatenate(gaps))
    return np.array([np.median(gap) if len(gap) >= 8 else typical for gap in gaps], np.float32)


def _directions(priors: ImagePriors, cameras: Cameras) -> np.ndarray:
    step = max(1, round((priors.log_depth.size / 30_000) ** 0.5))
    normals = priors.normals_camera[:, step // 2 :: step, step // 2 :: step].reshape(len(cameras), -1, 3).astype(float)
    error = priors.normal_error[:, step // 2 :: step, step // 2 :: step].astype(float).ravel()
    return dominant_directions((normals @ cameras.rotations.transpose(0, 2, 1)).reshape(-1, 3), 1 / (0.1 + error) ** 2)


def match_views(views: Views, cameras: Cameras, guess: np.ndarray, wide: bool, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The depths near `guess` that other views confirm, and the trust in each."""
    shrink, steps = WIDE if wide else NARROW
    small, matching, everyone = cameras.shrunk(), cameras.shrunk(shrink), range(len(cameras))
    greys = parallel_map(lambda image: matching_image(image, shrink), views.images)
    partners = parallel_map(lambda view: choose_partners(small, guess, view, 2 * count), everyone)
    depth, lead = np.zeros((2, *guess.shape), np.float32)

    def match(view: int) -> None:
        trust = {other: visibility(small, guess, view, other) for other in partners[view][:count]}
        found = sweep(greys, matching, view, trust, guess[view], steps)
        usable = cv2.erode(views.valid[view].astype(np.uint8), np.ones((3, 3), np.uint8))
        depth[view], lead[view] = found.depth * (found.distinctness > LEAD) * usable, found.distinctness

    parallel_map(match, everyone, "dense matches")
    agreed = np.stack(parallel_map(lambda view: confirmations(small, depth, view, partners[view]), everyone))
    weight = (lead / LEAD2).clip(0, 1) * ((agreed - AGREE) / 3).clip(0, 1)
    return depth * (weight > 0), weight


LEAD, LEAD2, AGREE = 0.01, 0.15, 1


def estimate_depth(
    views: Views, priors: ImagePriors, keypoints: Keypoints, sensor: np.ndarray | None, config: DenseConfig
) -> DenseDepth:
    cameras, everyone = keypoints.cameras.shrunk(), range(len(views.names))
    directions = _directions(priors, cameras) if config.directions else np.zeros((0, 3))
    normals = np.zeros_like(priors.normals_camera)

    def fill(matched: np.ndarray, weight: np.ndarray) -> np.ndarray:
        levels = _levels(priors.log_depth, matched)

        def one(view: int) -> np.ndarray:
            error, log_depth = priors.normal_error[view].astype(np.float32), priors.log_depth[view].astype(np.float32)
            predicted = priors.normals_camera[view] @ cameras.rotations[view].T.astype(np.float32)
            snapped, pull = snap(predicted, error, directions)
            normals[view] = snapped
            colour = cv2.resize(views.images[view], cameras.size, interpolation=cv2.INTER_AREA).astype(np.float32)
            trust = (0.3 + 0.7 * pull) / (1 + (error / 0.2) ** 2)
            slopes = expected_slopes(snapped, cameras.rays_world(view), trust, log_depth, colour)
            return integrate(slopes, matched[view], weight[view], log_depth + levels[view])

        return np.stack(parallel_map(one, everyone, "depth"))

    matched = keypoint_depths(keypoints, views.valid.shape)
    filled = fill(matched, np.ones_like(matched))
    HOOK("sparse", matched, matched > 0, filled)
    for number in range(config.rounds):
        matched, weight = match_views(views, keypoints.cameras, filled, number == 0, config.partners)
        filled = fill(matched, weight)
        HOOK(number, matched, weight, filled)
    return DenseDepth(cameras, matched, weight, filled, normals, directions)


HOOK = lambda *a: None
