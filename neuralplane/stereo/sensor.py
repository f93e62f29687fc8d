"""A depth sensor's maps in place of dense matches."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from neuralplane.base.geometry import dot, unit
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras, DepthNoise

FINEST_M, COARSER = 0.04, (2.5, 6)
NEIGHBOURS, CHUNK = 14, 50_000
SMOOTH = 0.03  # the roughness below which all voxels count alike


def close_pinholes(depth: np.ndarray) -> np.ndarray:
    known = (depth > 0).astype(np.float32)
    share = cv2.blur(known, (3, 3))
    mean = cv2.blur(depth, (3, 3)) / share.clip(1e-6)
    level = cv2.dilate(depth, np.ones((3, 3), np.uint8)) < 1.05 * mean
    return np.where((depth == 0) & (share > 0.5) & level, mean, depth)


class Voxels(NamedTuple):
    centres: np.ndarray  # (M, 3) the weighted mean of the points in each
    weight: np.ndarray  # (M,)
    of_point: np.ndarray  # (N,) the voxel that each point fell into


def _voxels(points: np.ndarray, weight: np.ndarray, side_m: float) -> Voxels:
    x, y, z = np.floor(points.T / side_m).astype(np.int64) & 0xFFFFF
    voxel = np.unique(x | y << 20 | z << 40, return_inverse=True)[1]
    total = np.bincount(voxel, weight)
    return Voxels(np.stack([np.bincount(voxel, weight * axis) / total for axis in points.T], axis=1), total, voxel)


def _fitted(voxels: Voxels) -> tuple[np.ndarray, np.ndarray]:
    """The normal of each voxel's neighbourhood, up to sign; and the neighbourhood's thickness over its width."""
    tree, count = KDTree(voxels.centres, balanced_tree=False), len(voxels.weight)

    def fit(start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        near = tree.query(voxels.centres[start : start + CHUNK], range(1, min(NEIGHBOURS, count) + 1))[1]
        points, shares = voxels.centres[near], np.sqrt(voxels.weight[near])[..., None]
        points -= (points * shares).sum(axis=1, keepdims=True) / shares.sum(axis=1, keepdims=True)
        spreads, axes = np.linalg.eigh((points * shares).mT @ points)
        return axes[..., 0].astype(np.float32), np.sqrt((spreads[:, 0].clip(0) + 1e-9) / (spreads[:, 1] + 1e-9)), near

    normals, roughness, near = map(np.concatenate, zip(*parallel_map(fit, range(0, count, CHUNK)), strict=True))
    # Flat neighbours that face alike speak for a voxel, which sharpens the edges.
    alike = dot(normals[near], normals[:, None])
    say = alike**3 * np.abs(alike) / (roughness[near] ** 2 + SMOOTH**2)
    return unit(np.einsum("nk,nki->ni", say, normals[near])), roughness


def sensor_normals(cameras: Cameras, depth: np.ndarray, noise: DepthNoise) -> tuple[np.ndarray, np.ndarray]:
    """For the pixels that have a depth: world normals, and their errors in radians.

    They are fitted to all views' points together, in which one view's noise and steps average out.
    """
    known = depth > 0
    points = np.concatenate([cameras.lift(view, own)[known[view]] for view, own in enumerate(depth)])
    fine = _voxels(points, noise.tolerance(depth[known]) ** -2, FINEST_M)
    normals, roughness = _fitted(fine)
    for factor in COARSER:
        # Noise fades in a wider neighbourhood, and an edge does not.
        coarse = _voxels(fine.centres, fine.weight, factor * FINEST_M)
        wider, rough = (x[coarse.of_point] for x in _fitted(coarse))
        better = COARSER[0] * rough < roughness
        normals[better], roughness[better] = wider[better], rough[better]
    own, eyes = normals[fine.of_point], cameras.centres.repeat(known.sum(axis=(1, 2)), axis=0)
    return own * np.sign(dot(own, eyes - points))[:, None], roughness[fine.of_point] / 2
