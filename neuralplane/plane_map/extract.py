"""The map stage from end to end, in the views' world."""

from dataclasses import replace

import cv2
import numpy as np

from neuralplane.base.config import MapConfig
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import DenseDepth, Parts, Surface
from neuralplane.plane_map.corners import close_corners
from neuralplane.plane_map.insets import split_insets
from neuralplane.plane_map.labelling import Evidence, label_pixels, vote
from neuralplane.plane_map.outline import tidy, trace
from neuralplane.plane_map.patches import Patch, merge, ransac
from neuralplane.plane_map.points import surface_points
from neuralplane.plane_map.refit import _matches_by_plane, refit
from neuralplane.plane_map.sheets import CELL_M, Sheet, disc, sheet_around, square
from neuralplane.plane_map.user_frame import Outlined


def gather_evidence(surface: Surface, dense: DenseDepth) -> Evidence:
    labels = surface.primitives.labels
    planar = labels >= 0
    normals = dense.normals_world.copy()
    normals[planar] = surface.primitives.normals_world.astype(normals.dtype)[labels[planar]]
    clutter = np.float32(OUTSIDE) * ~planar + (dense.doubt.astype(np.float32) / DOUBT) ** 2
    return Evidence(dense.cameras, surface.depth, normals, clutter)


def settle(sheet: Sheet, number: int, labels: np.ndarray, evidence: Evidence) -> Sheet:
    shown, through, other = vote(sheet, number, labels, evidence)
    mask = (shown > THROUGH * through + OTHER * other + LEAST).astype(np.uint8)
    mask = cv2.morphologyEx(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, square(CLOSE)), cv2.MORPH_OPEN, square(OPEN))
    return replace(sheet, mask=mask)


def split_apart(sheet: Sheet, min_area_m2: float) -> list[Sheet]:
    count, piece = cv2.connectedComponents(cv2.dilate(sheet.mask, disc(GAP)))
    sizes = np.bincount(piece[sheet.mask > 0], minlength=count) * CELL_M**2
    return [replace(sheet, mask=sheet.mask * (piece == k)) for k in np.flatnonzero(sizes >= min_area_m2)]


THROUGH, OTHER, LEAST, CLOSE, OPEN, GAP, MARGIN, ROUNDS = 1.0, 0.5, 0.0, 0.04, 0.04, 0.08, 0.2, 2
OUTSIDE, DOUBT, CONTEST, INL, SMALL = 0.3, 9, 0.3, 0.43, 1.5


def credible(sheet, number, labels, matches, evidence):
    shown, through, other = vote(sheet, number, labels, evidence).sum(axis=(1, 2))
    on = np.abs(matches[:, :3] @ sheet.normal + sheet.offset) < 0.01 + 0.005 * matches[:, 4]
    return sheet.mask.sum() * CELL_M**2 > SMALL or (through + other < CONTEST * shown and matches[on, 3].sum() > INL * matches[:, 3].sum())



def extract_planes(surface: Surface, dense: DenseDepth, parts: Parts, config: MapConfig, seed: int) -> list[Outlined]:
    points, normals, group = surface_points(surface, dense.cameras)

    def in_group(number: int) -> list[Patch]:
        return ransac(points[group == number], normals[group == number], config, np.random.default_rng([seed, number]))

    patches = [patch for found in parallel_map(in_group, np.unique(group)) for patch in found]
    evidence = gather_evidence(surface, dense)
    for round_ in range(ROUNDS):
        patches = merge(patches, config) if config.merge else patches
        sheets = [sheet_around(patch, MARGIN, dense.directions) for patch in patches]
        labels = label_pixels(sheets, evidence)
        sheets = parallel_map(lambda number: settle(sheets[number], number, labels, evidence), range(len(sheets)))
        if round_ < ROUNDS - 1:
            patches = refit(patches, sheets, labels, dense, config)
    sheets = [x for n, sheet in enumerate(sheets) for x in (split_insets(sheet, labels == n, parts, dense.cameras) if sheet.mask.sum() > 1000 else [sheet])]
    sheets = [piece for sheet in sheets for piece in split_apart(sheet, config.min_area_m2)]
    labels = label_pixels([replace(sheet, mask=cv2.dilate(sheet.mask, square(0.02))) for sheet in sheets], evidence)
    sheets = [sheet for n, (sheet, matches) in enumerate(zip(sheets, _matches_by_plane(labels, dense, len(sheets)))) if credible(sheet, n, labels, matches, evidence)]
    shapes = [trace(sheet.mask) for sheet in sheets]
    shapes = close_corners(sheets, shapes) if config.close_corners else shapes
    return [Outlined(sheet, tidy(shape), np.zeros(0, int)) for sheet, shape in zip(sheets, shapes)]
