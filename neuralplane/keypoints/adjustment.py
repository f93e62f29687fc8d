"""Bundle adjustment of the poses and one focal factor, held near the given cameras."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve
from scipy.sparse import bsr_matrix, coo_matrix
from scipy.spatial.transform import Rotation

from neuralplane.base.records import Cameras, Keypoints
from neuralplane.keypoints.triangulation import points_in_cameras, residuals, sum_by


def _blocks(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> bsr_matrix:
    order = np.lexsort((columns, rows))
    starts = np.searchsorted(rows[order], np.arange(shape[0] + 1))
    size = shape[0] * values.shape[1], shape[1] * values.shape[2]
    return bsr_matrix((values[order], columns[order], starts), shape=size)


def _jacobians(keypoints: Keypoints) -> tuple[np.ndarray, np.ndarray]:
    """Of the pixels: by the camera's turn (in its own frame), shift and log focal length, and by the point."""
    cameras, view = keypoints.cameras, keypoints.view
    points = points_in_cameras(keypoints)
    depth = points[:, 2:].clip(1e-3)
    focal, flat = cameras.intrinsics[view][:, [0, 1], [0, 1]], points[:, :2] / depth
    by_camera_point = np.concatenate([np.broadcast_to(np.eye(2), (len(view), 2, 2)), -flat[..., None]], axis=2)
    by_camera_point *= (focal / depth)[..., None]
    by_point = by_camera_point @ cameras.rotations[view].transpose(0, 2, 1)
    by_turn = np.cross(by_camera_point, points[:, None])
    return np.concatenate([by_turn, -by_point, (focal * flat)[..., None]], axis=2), by_point


def _departure(cameras: Cameras, given: Cameras) -> np.ndarray:
    turns = Rotation.from_matrix(given.rotations.transpose(0, 2, 1) @ cameras.rotations).as_rotvec()
    focal = np.log(cameras.intrinsics[0, 0, 0] / given.intrinsics[0, 0, 0])
    return np.r_[np.c_[turns, cameras.centres - given.centres].ravel(), focal]


def _moved(cameras: Cameras, step: np.ndarray) -> Cameras:
    motion = step[:-1].reshape(-1, 6)
    poses, intrinsics = cameras.world_from_camera.copy(), cameras.intrinsics.copy()
    poses[:, :3, :3] = cameras.rotations @ Rotation.from_rotvec(motion[:, :3]).as_matrix()
    poses[:, :3, 3] += motion[:, 3:]
    intrinsics[:, [0, 1], [0, 1]] *= np.exp(step[-1])
    return replace(cameras, intrinsics=intrinsics, world_from_camera=poses)


def adjust(keypoints: Keypoints, given: Cameras, deviations: tuple[float, float, float], steps: int) -> Keypoints:
    """Damped Gauss-Newton steps under a Cauchy loss.

    `deviations` say how far the given turn (radians), position and log focal length may be off, against one pixel.
    """
    views, points, view, point = len(given), len(keypoints.points_world), keypoints.view, keypoints.point
    prior = 1 / np.r_[np.tile(np.repeat(deviations[:2], 3), views), deviations[2]] ** 2
    # Each camera has seven unknowns, of which the last is tied to that of all others.
    tied = np.c_[np.arange(6 * views).reshape(-1, 6), np.full(views, 6 * views)].ravel()
    tie = coo_matrix((np.ones(7 * views), (np.arange(7 * views), tied))).tocsr()
    for _ in range(steps):
        error = residuals(keypoints)
        squared = (error**2).sum(axis=1)
        root = ((1 + squared / max(1.0, np.median(squared))) ** -0.5 * (squared < 1e5))[:, None, None]
        by_camera, by_point = (root * jacobian for jacobian in _jacobians(keypoints))
        error = root * error[..., None]
        camera_t, point_t = by_camera.transpose(0, 2, 1), by_point.transpose(0, 2, 1)
        inverse = np.linalg.inv(sum_by(point, point_t @ by_point, points) + 4 * np.eye(3))
        coupling = camera_t @ by_point
        reduced = _blocks(coupling @ inverse[point], view, point, (views, points))
        coupled = _blocks(coupling.transpose(0, 2, 1), point, view, (points, views))
        own = _blocks(sum_by(view, camera_t @ by_camera, views), np.arange(views), np.arange(views), (views, views))
        point_gradient = sum_by(point, point_t @ error, points).ravel()
        gradient = tie.T @ (sum_by(view, camera_t @ error, views).ravel() - reduced @ point_gradient)
        hessian = (tie.T @ (own - reduced @ coupled) @ tie).toarray() + np.diag(prior)
        step = -solve(hessian, gradient + prior * _departure(keypoints.cameras, given), assume_a="pos")
        shift = inverse @ (point_gradient + coupled @ (tie @ step)).reshape(-1, 3, 1)
        keypoints = replace(
            keypoints, cameras=_moved(keypoints.cameras, step), points_world=keypoints.points_world - shift[..., 0]
        )
    return replace(keypoints, error=np.linalg.norm(residuals(keypoints), axis=1))


def realign(keypoints: Keypoints, given: Cameras) -> Keypoints:
    """Move and scale everything so that each point lies where its given cameras would put it, on average.

    A tracker's errors of turn and of position largely cancel at the surfaces that it tracked, so those tie the
    refined cameras to the user's frame better than the camera centres do.
    """
    view, local = keypoints.view, points_in_cameras(keypoints)
    weight = 1 / np.bincount(view)[view] / (1 + (local[:, 2] / np.median(local[:, 2])) ** 2)

    def centred(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = np.average(values, axis=0, weights=weight)
        return values - mean, mean

    points, points_mean = centred(keypoints.points_world[keypoints.point])
    reach, reach_mean = centred(np.einsum("mij,mj->mi", given.rotations[view], local))
    centres, centres_mean = centred(given.centres[view])
    scale, turn = 1.0, np.eye(3)
    for _ in range(3):
        turn = Rotation.align_vectors(centres + scale * reach, points, weight)[0].as_matrix()
        implied = points @ turn.T - reach
        scale = weight @ (centres**2).sum(axis=1) / (weight @ (implied * centres).sum(axis=1))
    shift = centres_mean + scale * (reach_mean - turn @ points_mean)
    poses = keypoints.cameras.world_from_camera.copy()
    poses[:, :3, :3] = turn @ poses[:, :3, :3]
    poses[:, :3, 3] = scale * poses[:, :3, 3] @ turn.T + shift
    cameras = replace(keypoints.cameras, world_from_camera=poses)
    return replace(keypoints, cameras=cameras, points_world=scale * keypoints.points_world @ turn.T + shift)
