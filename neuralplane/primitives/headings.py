"""Which way each upright primitive faces, by the level edges on it and around it.

The network cannot tell a square wall from one that is skewed by ten degrees. Its skirting and its frames can.
"""

import numpy as np
from scipy.sparse import coo_array, diags_array, eye_array

from neuralplane.base.geometry import dot, plane_axes, unit
from neuralplane.base.records import Cameras, Edges, Primitives
from neuralplane.cameras.tracks import read_maps
from neuralplane.primitives.neighbours import Pairs

UPRIGHT = np.sin(np.radians(8))
BINS = 360  # over half a turn
TURNS = np.arange(-32, 33)  # in bins, that are tried
EDGE_ERROR_PX, CAMERA_ERROR = 0.7, np.radians(0.25)
PLACES, BESIDE_PX = 6, 5  # at which an edge's owners are read: along it, and to either side
MIN_LENGTH, MIN_GAIN = 0.06, 2.5  # of agreeing edges in a view, in radians; against those for the present heading
BEHIND = 1.2
SPREADS = 3


def _votes(
    cameras: Cameras, edges: Edges, wide: np.ndarray, depth: np.ndarray, count: int, up: np.ndarray
) -> np.ndarray:
    """For each primitive and heading, the length of its edges that would be level if it faced that way."""
    planes, along = edges.planes(cameras), edges.ends[:, 1] - edges.ends[:, 0]
    x, y = (planes @ plane_axes(up).T).T
    length, rise = np.linalg.norm(planes, axis=1), np.abs(unit(planes) @ up)
    # An edge that could be upright, or that lies on the horizon, says nothing about its direction.
    error = np.hypot(EDGE_ERROR_PX / np.linalg.norm(along, axis=1), CAMERA_ERROR) / np.sqrt(1 - rise**2).clip(1e-3)
    turn = (np.arange(BINS) * np.pi / BINS - np.arctan2(y, x)[:, None] + np.pi / 2) % np.pi - np.pi / 2
    worth = length * (rise > 0.05) / (1 + (error / np.radians(2)) ** 2)
    curves = worth[:, None] * np.exp(-0.5 * (turn / error[:, None].clip(np.pi / BINS)) ** 2)
    places = edges.ends[:, :1] + along[:, None] * (np.arange(PLACES)[:, None] + 0.5) / PLACES
    aside = BESIDE_PX * unit(along[:, None, ::-1] * [1, -1])
    edge = np.arange(len(along)).repeat(2 * PLACES)
    beside = edges.view[edge], np.stack([places + aside, places - aside], axis=1).reshape(-1, 2)
    far = edges.view[edge], np.stack([places + 3 * aside, places - 3 * aside], axis=1).reshape(-1, 2)
    depths = read_maps(depth, *far).reshape(-1, 2, PLACES)
    # The edge of a table is not that of the wall behind it.
    owner = np.where((depths < BEHIND * depths[:, ::-1]).ravel(), read_maps(wide, *beside), -1)
    owns = coo_array((np.full((owner >= 0).sum(), 1 / PLACES), (owner[owner >= 0], edge[owner >= 0])), (count, len(x)))
    return owns.tocsr().minimum(1) @ curves


def edge_headings(
    cameras: Cameras,
    edges: Edges,
    primitives: Primitives,
    wide: np.ndarray,
    depth: np.ndarray,
    overlaps: Pairs,
    up: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The normals, turned where the edges that all views see on that surface insist; and which the edges bear out."""
    normals, count, axes = primitives.normals_world.astype(float), len(primitives.view), plane_axes(up)
    votes = _votes(cameras, edges, wide, depth, count, up)
    shares = coo_array((overlaps.worth, (overlaps.first, overlaps.second)), (count, count)) + eye_array(count)
    for _ in range(SPREADS):
        votes = diags_array(1 / shares.sum(axis=1)) @ (shares @ votes)
    heading = np.arctan2(dot(normals, axes[1]), dot(normals, axes[0]))
    tried = np.rint(heading * BINS / np.pi).astype(int)[:, None] + TURNS
    near = np.take_along_axis(votes, tried % BINS, axis=1)
    present, upright = near[:, np.abs(TURNS) <= 1].max(axis=1), np.abs(normals @ up) < UPRIGHT
    turned = upright & (near.max(axis=1) > MIN_LENGTH + MIN_GAIN * present)
    best = tried[np.arange(count), near.argmax(axis=1)] * np.pi / BINS
    normals[turned] = np.c_[np.cos(best), np.sin(best)][turned] @ axes
    return normals, turned | (upright & (present > MIN_LENGTH))
