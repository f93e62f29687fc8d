"""The map stage from end to end, in the views' world."""

from dataclasses import replace

import cv2
import numpy as np

from neuralplane.base.config import MapConfig
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import DenseDepth, Parts, Surface
from neuralplane.plane_map.corners import close_corners
from neuralplane.plane_map.extent import credible, settle, split_apart
from neuralplane.plane_map.insets import split_insets
from neuralplane.plane_map.labelling import Evidence, gather_evidence, label_pixels, vote
from neuralplane.plane_map.outline import tidy, trace
from neuralplane.plane_map.patches import Patch, merge, ransac
from neuralplane.plane_map.points import surface_points
from neuralplane.plane_map.refit import matches_by_plane, refit
from neuralplane.plane_map.sheets import Sheet, sheet_around, square
from neuralplane.plane_map.user_frame import Outlined

GROWTH_M = 0.2


def _find_patches(surface: Surface, dense: DenseDepth, config: MapConfig, seed: int) -> list[Patch]:
    points, normals, group = surface_points(surface, dense.cameras)

    def in_group(number: int) -> list[Patch]:
        return ransac(points[group == number], normals[group == number], config, np.random.default_rng([seed, number]))

    return [patch for found in parallel_map(in_group, np.unique(group)) for patch in found]


def _grow(
    patches: list[Patch], evidence: Evidence, dense: DenseDepth, config: MapConfig
) -> tuple[list[Sheet], np.ndarray]:
    """Sheets that reach as far around the patches as the views support, and the pixels' labels."""
    patches = merge(patches, config) if config.merge else patches
    sheets = [sheet_around(patch, GROWTH_M, dense.directions) for patch in patches]
    labels = label_pixels(sheets, evidence)

    def settled(number: int) -> Sheet:
        return settle(sheets[number], vote(sheets[number], number, labels, evidence), config.cross_check)

    return parallel_map(settled, range(len(sheets))), labels


def _as_patches(sheets: list[Sheet], labels: np.ndarray, dense: DenseDepth, config: MapConfig) -> list[Patch]:
    patches = []
    for sheet, matches in zip(sheets, matches_by_plane(labels, dense, len(sheets)), strict=True):
        if sheet.area_m2 >= config.min_area_m2 and sheet.mask[::2, ::2].any():
            fitted = refit(sheet, matches, dense.directions) if config.refit else sheet
            patches.append(Patch(fitted.normal, fitted.offset, fitted.points(2), fitted.normal))
    return patches


def _vet(
    pieces: list[Sheet], evidence: Evidence, dense: DenseDepth, config: MapConfig
) -> list[tuple[Sheet, np.ndarray]]:
    """The pieces to keep, each fitted to its own matches, with the views that saw it."""
    labels = label_pixels([replace(piece, mask=cv2.dilate(piece.mask, square(0.02))) for piece in pieces], evidence)
    seen = np.stack([np.bincount(image.ravel() + 1, minlength=len(pieces) + 1)[1:] > 0 for image in labels], axis=1)
    kept = []
    for number, (piece, matches) in enumerate(zip(pieces, matches_by_plane(labels, dense, len(pieces)), strict=True)):
        fitted = refit(piece, matches, dense.directions) if config.refit else piece
        if seen[number].any() and (
            not config.cross_check or credible(fitted, vote(piece, number, labels, evidence), matches)
        ):
            kept.append((fitted, np.flatnonzero(seen[number])))
    return kept


def extract_planes(surface: Surface, dense: DenseDepth, parts: Parts, config: MapConfig, seed: int) -> list[Outlined]:
    evidence = gather_evidence(surface, dense)
    sheets, labels = _grow(_find_patches(surface, dense, config, seed), evidence, dense, config)
    sheets, labels = _grow(_as_patches(sheets, labels, dense, config), evidence, dense, config)
    if config.insets:
        split = parallel_map(lambda n: split_insets(sheets[n], n, labels, parts, dense.cameras), range(len(sheets)))
        sheets = [sheet for group in split for sheet in group]
    kept = _vet(
        [piece for sheet in sheets for piece in split_apart(sheet, config.min_area_m2)], evidence, dense, config
    )
    shapes = [trace(sheet.mask) for sheet, _ in kept]
    if config.close_corners:
        shapes = close_corners([sheet for sheet, _ in kept], shapes)
    outlined = [Outlined(sheet, tidy(shape), views) for (sheet, views), shape in zip(kept, shapes, strict=True)]
    return [found for found in outlined if found.area_m2 >= config.min_area_m2]
