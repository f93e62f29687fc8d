"""How far each plane reaches, by the views' votes, and whether it is to be believed at all."""

from dataclasses import replace

import cv2
import numpy as np

from neuralplane.plane_map.refit import Matches
from neuralplane.plane_map.sheets import CELL_M, Sheet, disc, square

SMOOTHING_M = 0.04
JOINED_GAP_M = 0.16
MAX_DISPUTED, MIN_ON_PLANE = 0.28, 0.4  # for a very small plane
LARGEST_CLUTTER_M2 = 3.0  # the few matches on a bare ceiling may all be its lamps


def settle(sheet: Sheet, votes: np.ndarray, cross_check: bool) -> Sheet:
    """The cells that views show and, with `cross_check`, that not too many see through or take for something else."""
    shown, through, other = votes
    mask = (shown > cross_check * (1.5 * through + 0.5 * other + 0.03)).astype(np.uint8)
    brush = square(SMOOTHING_M)
    return replace(sheet, mask=cv2.morphologyEx(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, brush), cv2.MORPH_OPEN, brush))


def split_apart(sheet: Sheet, min_area_m2: float) -> list[Sheet]:
    count, piece = cv2.connectedComponents(cv2.dilate(sheet.mask, disc(JOINED_GAP_M / 2)))
    sizes = np.bincount(piece[sheet.mask > 0], minlength=count) * CELL_M**2
    return [sheet.part(sheet.mask * (piece == k)) for k in np.flatnonzero(sizes >= min_area_m2)]


def credible(sheet: Sheet, votes: np.ndarray, matches: Matches) -> bool:
    """Clutter gives planes that views dispute and that its matches scatter about. A larger plane gets more slack."""
    shown, through, other = votes[:, sheet.mask > 0].sum(axis=1)
    on_plane = matches.weight[np.abs(matches.points @ sheet.normal + sheet.offset) < 0.8 * matches.tolerance].sum()
    slack = 1 + 0.5 * sheet.area_m2
    flat = sheet.area_m2 > LARGEST_CLUTTER_M2 or slack * on_plane >= MIN_ON_PLANE * matches.weight.sum()
    return bool(flat and through + other < slack * MAX_DISPUTED * shown)
