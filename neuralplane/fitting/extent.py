"""How far each plane reaches, by the views' votes."""

from dataclasses import replace

import cv2
import numpy as np

from neuralplane.fitting.sheets import CELL_M, Sheet, disc, square

SMOOTHING_M = 0.04
JOINED_GAP_M = 0.16


def settle(sheet: Sheet, votes: np.ndarray, least: float, cross_check: bool) -> Sheet:
    """The cells that views show and, with `cross_check`, that not too many see through or take for something else."""
    shown, through, other = votes
    mask = (shown > cross_check * (1.5 * through + 0.5 * other + least)).astype(np.uint8)
    brush = square(SMOOTHING_M)
    return replace(sheet, mask=cv2.morphologyEx(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, brush), cv2.MORPH_OPEN, brush))


def split_apart(sheet: Sheet, min_area_m2: float) -> list[Sheet]:
    count, piece = cv2.connectedComponents(cv2.dilate(sheet.mask, disc(JOINED_GAP_M / 2)))
    sizes = np.bincount(piece[sheet.mask > 0].astype(int), minlength=count) * CELL_M**2
    return [sheet.part(sheet.mask * (piece == k)) for k in np.flatnonzero(sizes >= min_area_m2)]
