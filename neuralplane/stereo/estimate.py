"""Matching and integration in turn, each giving the other a better start."""

import numpy as np
import torch

from neuralplane.base.config import DenseConfig
from neuralplane.base.labels import Label
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import (
    Cameras,
    DenseDepth,
    DepthNoise,
    Edges,
    ImagePriors,
    Keypoints,
    Normals,
    Stereo,
    Views,
)
from neuralplane.cameras.directions import measured_directions, predicted_directions, snap
from neuralplane.stereo.borrow import borrow
from neuralplane.stereo.fused_normals import fuse_normals
from neuralplane.stereo.integrate import expected_slopes, integrate
from neuralplane.stereo.matches import NARROW, WIDE, match_densely, measured_normals
from neuralplane.stereo.normal_check import check_axes
from neuralplane.stereo.partners import depth_noise
from neuralplane.stereo.sensor import close_pinholes, sensor_normals

TYPICAL_DEPTH_M = 2.0
# Of each pixel of the solver's planes, against a sure match. Walls only guide the filling: a bare one may be far off.
FLOOR_WEIGHT, WALL_WEIGHT = np.array([0.05, 0.02], np.float32)
MIN_MATCHED = 0.002  # share of all pixels


def _levels(log_depth: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """The constant that each view's relative log depth lacks. Views with too few matches take the typical one."""
    gaps = [np.log(found[found > 0]) - guess[found > 0] for guess, found in zip(log_depth, matched, strict=True)]
    known = [np.median(gap) for gap in gaps if len(gap) >= 3]
    typical = np.median(known) if known else np.log(TYPICAL_DEPTH_M) - np.median(log_depth)
    return np.array([np.median(gap) if len(gap) >= 8 else typical for gap in gaps], np.float32)


def _snap_all(normals: np.ndarray, doubt: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Snapped normals, and how far to trust each."""
    snapped, trust = np.empty_like(normals), np.empty_like(doubt)

    def one(view: int) -> None:
        error = doubt[view].astype(np.float32)
        snapped[view], pull = snap(normals[view], error, directions)
        trust[view] = (0.3 + 0.7 * pull) / (1 + (error / 0.2) ** 2)

    parallel_map(one, range(len(normals)))
    return snapped, trust


def _fill(
    colours: np.ndarray,
    priors: ImagePriors,
    cameras: Cameras,
    normals: np.ndarray,
    trust: np.ndarray,
    matched: np.ndarray,
    weight: np.ndarray,
) -> np.ndarray:
    levels = _levels(priors.log_depth, matched)

    def one(view: int) -> np.ndarray:
        log_depth = priors.log_depth[view].astype(np.float32) + levels[view]
        slopes = expected_slopes(
            normals[view], cameras.rays_world(view), trust[view], log_depth, colours[view].astype(np.float32)
        )
        return integrate(slopes, matched[view], weight[view], log_depth)

    return np.stack(parallel_map(one, range(len(cameras)), "depth"))


def _borrow_all(
    cameras: Cameras, matched: np.ndarray, weight: np.ndarray, normals: np.ndarray, colours: np.ndarray
) -> np.ndarray:
    return np.stack(
        parallel_map(lambda view: borrow(cameras, matched, weight, normals, colours, view), range(len(cameras))), axis=1
    )


def _completed(
    depth: np.ndarray, weight: np.ndarray, other: np.ndarray, its_weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    lacking = (other > 0) & (weight < its_weight / 4)
    return np.where(lacking, other, depth), np.where(lacking, its_weight, weight)


def _normals_world(priors: ImagePriors, cameras: Cameras) -> np.ndarray:
    pairs = zip(priors.normals_camera, cameras.rotations.astype(np.float32), strict=True)
    return np.stack([normals @ rotation.T for normals, rotation in pairs])


def _predicted_directions(normals: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    some = np.random.default_rng(0).integers(doubt.size, size=8000)
    return predicted_directions(normals.reshape(-1, 3)[some], 1 / (0.1 + doubt.ravel()[some].astype(float)) ** 2)


def _directions(
    edges: np.ndarray,
    priors: ImagePriors,
    cameras: Cameras,
    matched: np.ndarray,
    weight: np.ndarray,
    predicted: np.ndarray,
) -> np.ndarray:
    normals, index = measured_normals(cameras, matched, weight)
    return measured_directions(normals, matched.ravel()[index], edges, predicted, priors.up)


def depth_from_colour(
    views: Views, priors: ImagePriors, edges: Edges, keypoints: Keypoints, config: DenseConfig, device: torch.device
) -> Stereo:
    cameras, colours, doubt = views.cameras.shrunk(), views.colours(), priors.normal_error
    predicted = _normals_world(priors, cameras)
    directions = first_guess = _predicted_directions(predicted, doubt) if config.directions else np.zeros((0, 3))
    normals, trust = _snap_all(predicted, doubt, directions)
    matched, weight, floors = keypoints.depth, keypoints.trust, keypoints.plane_depth * (priors.labels == Label.FLOOR)

    def fill() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found, faith = _borrow_all(cameras, matched, weight, normals, colours) if config.borrow else (matched, weight)
        # Where the sweep has no match, as in a pan, the solver's points and planes give the depth.
        for solved in (keypoints.depth, keypoints.trust), (floors, FLOOR_WEIGHT):
            found, faith = _completed(found, faith, *solved)
        guided = _completed(found, faith, keypoints.plane_depth, WALL_WEIGHT)
        return found, faith, _fill(colours, priors, cameras, normals, trust, *guided)

    filled = fill()[2]
    for search in (WIDE, *[NARROW] * (config.rounds - 1)):
        matched, weight = match_densely(views, filled, search, config.partners, device)
        if config.directions:
            directions = _directions(edges.planes(views.cameras), priors, cameras, matched, weight, first_guess)
        each = zip(range(len(cameras)), predicted, priors.normal_error, matched, weight, strict=True)
        fused, doubt = map(np.stack, zip(*parallel_map(lambda x: fuse_normals(cameras, *x), each), strict=True))
        normals, trust = _snap_all(fused, doubt, directions)
        found, faith, filled = fill()
    noise = np.array(depth_noise(cameras, matched))
    # Or else every depth would be the network's guess. Views that share no point confirm only that guess.
    measured = (weight > 0).mean() > MIN_MATCHED and keypoints.depth.any()
    depth = DenseDepth(found, faith, filled * (views.valid & measured))
    return Stereo(depth, Normals(normals.astype(np.float16), doubt.astype(np.float16), directions), DepthNoise(noise))


def depth_from_sensor(
    views: Views, priors: ImagePriors, edges: Edges, sensor: np.ndarray, config: DenseConfig
) -> Stereo:
    """Where the sensor has no reading, no depth is guessed."""
    cameras = views.cameras.shrunk()
    normals, doubt = _normals_world(priors, cameras), priors.normal_error.copy()
    depth, noise = np.stack(parallel_map(close_pinholes, sensor)), DepthNoise(np.array(depth_noise(cameras, sensor)))
    if depth.any():
        normals[depth > 0], doubt[depth > 0] = sensor_normals(cameras, depth, noise)
    weight, directions = (depth > 0).astype(np.float32), np.zeros((0, 3))
    if config.directions:
        directions = _directions(
            edges.planes(views.cameras), priors, cameras, depth, weight, _predicted_directions(normals, doubt)
        )
    found = Normals(normals.astype(np.float16), doubt, directions)
    return Stereo(DenseDepth(depth, weight, depth), found, noise)


def check_normals(
    views: Views,
    priors: ImagePriors,
    keypoints: Keypoints,
    sensor: np.ndarray | None,
    config: DenseConfig,
    device: torch.device,
) -> None:
    """Raise if the normals contradict depths that were measured without their help."""
    cameras = views.cameras.shrunk()
    if sensor is None:
        levels = _levels(priors.log_depth, keypoints.depth)
        guess = np.exp(priors.log_depth + levels[:, None, None])
        depth, weight = match_densely(views, guess, WIDE, min(config.partners, 4), device)
    else:
        depth, weight = sensor, (sensor > 0).astype(np.float32)
    normals, index = measured_normals(cameras, depth, weight)
    measured = np.einsum("nij,ni->nj", cameras.rotations[index // views.valid[0].size], normals)
    check_axes(priors.normals_camera.reshape(-1, 3)[index].astype(float), measured)


def estimate_depth(
    views: Views,
    priors: ImagePriors,
    edges: Edges,
    keypoints: Keypoints,
    sensor: np.ndarray | None,
    config: DenseConfig,
    supplied: bool,
    device: torch.device,
) -> Stereo:
    """Normals that the user `supplied` are checked first."""
    if supplied:
        check_normals(views, priors, keypoints, sensor, config, device)
    if sensor is None:
        return depth_from_colour(views, priors, edges, keypoints, config, device)
    return depth_from_sensor(views, priors, edges, sensor, config)
