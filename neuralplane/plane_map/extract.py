"""The map stage from end to end, in the views' world."""

from dataclasses import replace

import cv2
import numpy as np

from neuralplane.base.config import MapConfig
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import DenseDepth, Parts, Surface
from neuralplane.plane_map.corners import close_corners
from neuralplane.plane_map.extent import settle, split_apart
from neuralplane.plane_map.insets import split_insets
from neuralplane.plane_map.labelling import Evidence, gather_evidence, label_pixels, seen_areas, vote
from neuralplane.plane_map.outline import tidy, trace
from neuralplane.plane_map.patches import Patch, find_patches, merge
from neuralplane.plane_map.points import surface_points
from neuralplane.plane_map.refit import MatchedPixels, lift_matches, refit
from neuralplane.plane_map.sheets import Sheet, sheet_around, square
from neuralplane.plane_map.support import confidence, credible, weigh_support
from neuralplane.plane_map.user_frame import Outlined

GROWTH_M = 0.12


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


def _as_patches(
    sheets: list[Sheet], labels: np.ndarray, matched: MatchedPixels, dense: DenseDepth, config: MapConfig
) -> list[Patch]:
    large = [n for n, sheet in enumerate(sheets) if sheet.area_m2 >= config.min_area_m2 and sheet.mask[::2, ::2].any()]
    fitted = [sheets[number] for number in large]
    if config.refit:
        matches = matched.by_plane(labels, len(sheets))
        fitted = parallel_map(lambda number: refit(sheets[number], matches[number], dense.directions), large)
    return [Patch(sheet.normal, sheet.offset, sheet.points(2), sheet.normal) for sheet in fitted]


def _vet(
    pieces: list[Sheet], evidence: Evidence, matched: MatchedPixels, dense: DenseDepth, config: MapConfig
) -> list[Outlined]:
    """The pieces to keep, each fitted to its own matches, and as yet without polygons."""
    labels = label_pixels([replace(piece, mask=cv2.dilate(piece.mask, square(0.02))) for piece in pieces], evidence)
    seen = seen_areas(pieces, labels, evidence)
    matches = matched.by_plane(labels, len(pieces))

    def vet(number: int) -> Outlined | None:
        piece, own = pieces[number], matches[number]
        fitted = refit(piece, own, dense.directions) if config.refit else piece
        views = np.argsort(-seen[number], kind="stable")[: np.count_nonzero(seen[number])]
        support = weigh_support(fitted, vote(piece, number, labels, evidence), own)
        if not len(views) or (config.cross_check and not credible(support)):
            return None
        return Outlined(fitted, [], views, confidence(support))

    return [found for found in parallel_map(vet, range(len(pieces))) if found]


def extract_planes(surface: Surface, dense: DenseDepth, parts: Parts, config: MapConfig, seed: int) -> list[Outlined]:
    evidence, matched = gather_evidence(surface, dense), lift_matches(dense)
    patches = find_patches(surface_points(surface, dense.cameras), config, seed)
    sheets, labels = _grow(patches, evidence, dense, config)
    sheets, labels = _grow(_as_patches(sheets, labels, matched, dense, config), evidence, dense, config)
    if config.insets:
        split = parallel_map(lambda n: split_insets(sheets[n], n, labels, parts, dense.cameras), range(len(sheets)))
        sheets = [sheet for group in split for sheet in group]
    pieces = [piece for sheet in sheets for piece in split_apart(sheet, config.min_area_m2)]
    kept = _vet(pieces, evidence, matched, dense, config)
    shapes = parallel_map(lambda found: trace(found.sheet.mask), kept)
    if config.close_corners:
        shapes = close_corners([found.sheet for found in kept], shapes)
    outlined = [found._replace(polygons=tidy(shape)) for found, shape in zip(kept, shapes, strict=True)]
    return [found for found in outlined if found.area_m2 >= config.min_area_m2]
