"""The planes of all primitives, fitted together, so that one without matches takes its place from those that have some.

A wall that a pan sees without parallax stands on the floor, meets the next wall, and is the same wall in the next view.
"""

from dataclasses import replace

import cv2
import numpy as np

from neuralplane.base.labels import Label
from neuralplane.base.records import DenseDepth, Edges, Primitives, Stereo, Views
from neuralplane.primitives import ties
from neuralplane.primitives.headings import edge_headings
from neuralplane.primitives.least_squares import step
from neuralplane.primitives.neighbours import Pairs, borders, overlaps, widened

SURE_TILT, SQUARE_TILT, PREDICTED_TILT = np.radians([0.4, 2, 6])  # errors: by edges or gravity; snapped; the network's
REACHES = 2, 1, 1, 1, 1  # of the ties between views, for each step
LEVEL_REACH, LEVEL_VIEWS = 3, 20  # of those along a floor; and the views apart at which one is worth half


def _tilt_errors(normals: np.ndarray, borne_out: np.ndarray, directions: np.ndarray, up: np.ndarray) -> np.ndarray:
    square, rise = np.abs(normals @ directions.T).max(axis=1, initial=0) > np.cos(SURE_TILT), np.abs(normals @ up)
    level, upright = square & (rise > np.cos(SURE_TILT)), (square | borne_out) & (rise < np.sin(SURE_TILT))
    sure = np.c_[level | borne_out, level | upright]
    return np.where(sure, SURE_TILT, np.where(square, SQUARE_TILT, PREDICTED_TILT)[:, None])


def _one_level(scene: ties.Scene, shows: np.ndarray, support: np.ndarray) -> Pairs:
    """Each of the primitives `shows` with the best placed of them that was seen at about that time."""
    own = np.flatnonzero(shows)
    views, worth = scene.view[own], (support[own] + 0.02) ** 2 * np.sqrt(scene.area[own])
    best = {view: own[(worth / (1 + np.abs(views - view) / LEVEL_VIEWS)).argmax()] for view in np.unique(views)}
    partners, weight = np.array([best[view] for view in views], int), (scene.area[own] / ties.LARGE).clip(max=2)
    return Pairs(own, partners, scene.pixels[own, ties.SAMPLES // 2], weight)


def fit_together(
    views: Views, stereo: Stereo, primitives: Primitives, edges: Edges, shows: np.ndarray, up: np.ndarray
) -> Primitives:
    """`shows` (V, h, w) is the `Label` of each pixel."""
    if not len(primitives.view):
        return primitives
    cameras, wide, depth = views.cameras.shrunk(), widened(primitives.labels), stereo.depth.filled
    scene, same, own = ties.Scene(cameras, primitives), overlaps(cameras, primitives), np.arange(len(primitives.view))
    facing = scene.facing(own.repeat(ties.SAMPLES), scene.rays(scene.pixels.ravel())).reshape(scene.pixels.shape)
    filled = np.median(depth.ravel()[scene.pixels] * facing, axis=1)
    normals, borne_out = edge_headings(views.cameras, edges, primitives, wide, depth, same, up)
    terms = [
        ties.on_matches(scene, stereo),
        ties.facing_along(scene, normals, up, _tilt_errors(normals, borne_out, stereo.normals.directions, up)),
        ties.meeting(scene, borders(wide), filled),
        *ties.as_filled(scene, filled),
    ]
    floor = ((shows.ravel()[scene.pixels] == Label.FLOOR).mean(axis=1) > 0.5) & (normals @ up > 0.99)
    terms.append(ties.coinciding(scene, _one_level(scene, floor, primitives.support), stereo.noise, LEVEL_REACH))
    for reach in REACHES:
        measured = [term() for term in (*terms, ties.coinciding(scene, same, stereo.noise, reach))]
        scene.equations = step(scene.equations, scene.anchors(), measured)
    normals, distance = scene.equations[own, :3], scene.distances(own, scene.eyes)
    return replace(primitives, normals_world=normals.astype(np.float32), distance=distance.astype(np.float32))


def following(dense: DenseDepth, primitives: Primitives, views: Views) -> DenseDepth:
    """The filled depth, moved as the primitives around each pixel have moved from it."""
    filled = dense.filled.copy()
    for depth, placed in zip(filled, primitives.depths(views.cameras.shrunk()), strict=True):
        known = ((placed > 0) & (depth > 0)).astype(np.float32)
        moves = known * np.log(placed.clip(1e-3) / depth.clip(1e-3))
        total, share = (cv2.GaussianBlur(x, (0, 0), 4) for x in (moves, known))
        depth *= np.exp(total / (share + 1e-3))
    return replace(dense, filled=filled)
