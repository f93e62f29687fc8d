"""The map stage from end to end."""

from dataclasses import replace

import cv2
import numpy as np

from neuralplane.base.config import MapConfig
from neuralplane.base.parallel import parallel_map
from neuralplane.base.ransac import Patch
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.fitting.corners import close_corners
from neuralplane.fitting.extent import settle, split_apart
from neuralplane.fitting.fitter import Fitter
from neuralplane.fitting.glass import find_panes, glazed
from neuralplane.fitting.insets import split_insets
from neuralplane.fitting.labelling import Evidence, gather_evidence, label_pixels, vote
from neuralplane.fitting.outline import tidy, trace
from neuralplane.fitting.patches import find_patches, merge
from neuralplane.fitting.points import surface_points
from neuralplane.fitting.sheets import Sheet, sheet_around, square
from neuralplane.fitting.support import Support, confidence, credible, uncertainty_m, weigh_support
from neuralplane.fitting.user_frame import Outlined, to_user_frame
from neuralplane.plane_map.model import PlaneMap

GROWTH_M = 0.12


def _grow(
    patches: list[Patch], evidence: Evidence, directions: np.ndarray, config: MapConfig
) -> tuple[list[Sheet], np.ndarray]:
    """Sheets that reach as far around the patches as the views support, and the pixels' labels."""
    patches = merge(patches, config) if config.merge else patches
    sheets = [sheet_around(patch, GROWTH_M, directions) for patch in patches]
    labels = label_pixels(sheets, evidence)

    def settled(number: int) -> Sheet:
        return settle(
            sheets[number], vote(sheets[number], number, labels, evidence), evidence.least_vote, config.cross_check
        )

    return parallel_map(settled, range(len(sheets))), labels


def _as_patches(sheets: list[Sheet], labels: np.ndarray, fit: Fitter, config: MapConfig) -> list[Patch]:
    large = [n for n, sheet in enumerate(sheets) if sheet.area_m2 >= config.min_area_m2 and sheet.mask[::2, ::2].any()]
    numbers = np.full(len(sheets) + 1, -1, np.int32)
    numbers[large] = range(len(large))
    return [x.sheet.patch() for x in fit([sheets[number] for number in large], numbers.take(labels))]


def _described(
    pieces: list[Sheet], evidence: Evidence, fit: Fitter
) -> tuple[list[tuple[Outlined, Support]], np.ndarray]:
    """Each piece fitted to its own pixels, and as yet without polygons; and the pixels' labels."""
    labels = label_pixels([replace(piece, mask=cv2.dilate(piece.mask, square(0.02))) for piece in pieces], evidence)
    fits = fit(pieces, labels)

    def describe(number: int) -> tuple[Outlined, Support]:
        fitted, matches, views, error, shows = fits[number]
        support = weigh_support(fitted, vote(pieces[number], number, labels, evidence), matches)
        return Outlined(fitted, [], views, confidence(support), uncertainty_m(error), shows), support

    return parallel_map(describe, range(len(pieces))), labels


def _vet(sheets: list[Sheet], evidence: Evidence, fit: Fitter, config: MapConfig) -> list[Outlined]:
    """The pieces to keep. A door or a picture is believed if its wall is, so it is split off only afterwards."""
    pieces = [piece for sheet in sheets for piece in split_apart(sheet, config.min_area_m2)]
    found, labels = _described(pieces, evidence, fit)
    kept = [n for n, (_, support) in enumerate(found) if not config.cross_check or credible(support)]
    if config.insets:
        split = parallel_map(lambda n: split_insets(pieces[n], labels == n, fit.run, evidence.cameras), kept)
        pieces = [piece for group in split for sheet in group for piece in split_apart(sheet, config.min_area_m2)]
        found, kept = _described(pieces, evidence, fit)[0], list(range(len(pieces)))
    return [found[n][0] for n in kept if len(found[n][0].views)]


def draw_map(run: Reconstruction, config: MapConfig, seed: int) -> PlaneMap:
    cameras, directions = run.views.cameras.shrunk(), run.stereo.normals.directions
    evidence = gather_evidence(cameras, run.stereo, run.surface)
    fit = Fitter(run, evidence, config)
    patches = find_patches(surface_points(run.surface, run.groups, cameras), config, seed)
    sheets, labels = _grow(patches, evidence, directions, config)
    patches = _as_patches(sheets, labels, fit, config)
    if config.cross_check and (panes := find_panes(sheets, run, evidence)):
        run = glazed(run, panes, cameras)
        evidence, patches = (
            gather_evidence(cameras, run.stereo, run.surface),
            [*patches, *(x.sheet.patch() for x in panes)],
        )
        fit = Fitter(run, evidence, config)
    sheets, _ = _grow(patches, evidence, directions, config)
    kept = _vet(sheets, evidence, fit, config)
    shapes = parallel_map(lambda found: trace(found.sheet.mask), kept)
    if config.close_corners:
        shapes = close_corners([found.sheet for found in kept], shapes)
    outlined = [found._replace(polygons=tidy(shape)) for found, shape in zip(kept, shapes, strict=True)]
    large = [found for found in outlined if found.area_m2 >= config.min_area_m2]
    return to_user_frame(large, run.views, run.up, bool(run.measured))
