"""Sheets that are one surface as far as their errors can tell: pieces of a floor or a ceiling, and walls that touch."""

import numpy as np
from scipy.spatial import KDTree

from neuralplane.base.labels import Label
from neuralplane.fitting.sheets import Sheet

PARALLEL = np.cos(np.radians(4))
DEVIATIONS = 2
TOUCHING_M = 0.15
LOWEST_STEP_M = 0.04  # between two floors or two ceilings


def share_levels(sheets: list[Sheet], errors: np.ndarray, shows: list[Label | None]) -> list[Sheet]:
    """Each sheet, from the surest, joins the first group that it may be level with. A group takes one plane."""
    normals, centres = (np.reshape(x, (-1, 3)) for x in ([s.normal for s in sheets], [s.centre for s in sheets]))
    clouds = [KDTree(np.r_[sheet.points(4), sheet.centre[None]]) for sheet in sheets]
    leader, kinds = np.full(len(sheets), -1), np.array([x if x in (Label.FLOOR, Label.CEILING) else -1 for x in shows])
    for own in np.argsort(errors, kind="stable"):
        leader[own], others = own, np.flatnonzero(leader >= 0)
        others = others[normals[others] @ normals[own] > PARALLEL]
        gaps = np.abs(((centres[own] - centres[leader[others]]) * normals[leader[others]]).sum(axis=1))
        alike = (kinds[others] == kinds[own]) & (kinds[own] >= 0)
        slack = np.maximum(DEVIATIONS * np.hypot(errors[own], errors[leader[others]]), LOWEST_STEP_M * alike)
        for index in np.argsort(gaps)[np.sort(gaps) < slack[np.argsort(gaps)]]:
            if alike[index] or clouds[own].count_neighbors(clouds[others[index]], TOUCHING_M):
                leader[own] = leader[others[index]]
                break
    heights = (centres * normals[leader]).sum(axis=1)
    levels = np.bincount(leader, heights / errors**2)[leader] / np.bincount(leader, errors**-2)[leader]
    return [sheet.moved_to(*plane) for sheet, *plane in zip(sheets, normals[leader], -levels, strict=True)]
