"""Planes fitted to measurements of one or two of them, under Student's t losses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack
from scipy.sparse.linalg import splu

from neuralplane.base.geometry import dot, unit

SLACK = 1e-2  # holds what nothing measures


class Ties(NamedTuple):
    """n measurements of m planes each, in standard deviations."""

    error: np.ndarray  # (n,)
    plane: np.ndarray  # (n, m)
    slopes: np.ndarray  # (n, m, 4) by each plane's normal and offset
    weight: np.ndarray  # (n,)
    reach: float = 2  # the error at which a measurement counts half


def homogeneous(vectors: np.ndarray, last: float, factor: np.ndarray) -> np.ndarray:
    return np.c_[vectors * factor[:, None], last * factor]


def step(equations: np.ndarray, anchors: np.ndarray, all_ties: Sequence[Ties]) -> np.ndarray:
    """The equations (K, 4) after one reweighted step, in which each plane slides, and tilts about its anchor (K, 3)."""
    normals = equations[:, :3]
    first = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    tilts = np.stack([first, np.cross(normals, first)], axis=1)
    moves = np.zeros((len(normals), 3, 4))
    moves[:, :2, :3], moves[:, :2, 3], moves[:, 2, 3] = tilts, -dot(tilts, anchors[:, None]), 1
    slopes, errors = [], []
    for ties in all_ties:
        error, (count, size) = ties.error, ties.plane.shape
        root = np.sqrt(ties.weight / (1 + (error / ties.reach) ** 2))
        values = np.einsum("nmji,nmi->nmj", moves[ties.plane], ties.slopes * root[:, None, None])
        columns, starts = 3 * ties.plane[..., None] + np.arange(3), 3 * size * np.arange(count + 1)
        slopes.append(csr_array((values.ravel(), columns.ravel(), starts), (count, 3 * len(normals))))
        errors.append(error * root)
    jacobian = vstack(slopes)
    system = (jacobian.T @ jacobian + SLACK * eye_array(jacobian.shape[1])).tocsc()
    factors = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    change = -factors.solve(jacobian.T @ np.concatenate(errors)).reshape(-1, 3)
    moved = equations + np.einsum("kj,kji->ki", change, moves)
    return moved / np.linalg.norm(moved[:, :3], axis=1, keepdims=True)
