"""Sheets fitted to the pixels that show them."""

from typing import NamedTuple

import numpy as np

from neuralplane.base.config import MapConfig
from neuralplane.base.labels import Label
from neuralplane.base.parallel import parallel_map
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.fitting.labelling import Evidence, commonest, seen_areas
from neuralplane.fitting.levels import share_levels
from neuralplane.fitting.refit import Matches, lift_matches, lift_primitives, offset_error, refit
from neuralplane.fitting.sheets import Sheet


class Fit(NamedTuple):
    sheet: Sheet
    matches: Matches
    views: np.ndarray  # those that saw it, from the one that sees most
    error_m: float
    shows: Label | None


class Fitter:
    def __init__(self, run: Reconstruction, evidence: Evidence, config: MapConfig) -> None:
        self.run, self.evidence, self.config = run, evidence, config
        self.matched = lift_matches(evidence.cameras, run.stereo)
        self.placed = lift_primitives(evidence.cameras, run.stereo, run.surface.primitives)

    def __call__(self, sheets: list[Sheet], labels: np.ndarray) -> list[Fit]:
        """`labels` (V, h, w) is the sheet that each pixel shows, or -1."""
        matches, placed = (x.by_plane(labels, len(sheets)) for x in (self.matched, self.placed))
        areas, shows = seen_areas(sheets, labels, self.evidence), commonest(labels, self.run.shows, len(sheets))
        views = [np.argsort(-x, kind="stable")[: np.count_nonzero(x)] for x in areas]
        if self.config.refit:
            each = zip(sheets, matches, placed, strict=True)
            sheets = parallel_map(lambda x: refit(*x, self.run.stereo.normals.directions), each)
        errors = [offset_error(*x, self.evidence.cameras) for x in zip(sheets, matches, views, strict=True)]
        if self.config.merge:
            sheets = share_levels(sheets, np.array(errors), shows)
        return list(map(Fit, sheets, matches, views, errors, shows, strict=True))
