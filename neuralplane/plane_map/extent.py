"""How far each plane reaches, by the views' votes, and whether it is to be believed at all."""

from dataclasses import replace

import cv2
import numpy as np

from neuralplane.plane_map.refit import Matches
from neuralplane.plane_map.sheets import CELL_M, Sheet, disc, square

THROUGH, OTHER, LEAST, CLOSE, OPEN, GAP = 1.5, 0.5, 0.1, 0.04, 0.04, 0.08
CONTEST, INL, SMALL = 0.35, 0.4, 0.5


def settle(sheet: Sheet, votes: np.ndarray, cross_check: bool) -> Sheet:
    """The cells that views show and, with `cross_check`, that not too many see through or take for something else."""
    shown, through, other = votes
    mask = (shown > cross_check * (THROUGH * through + OTHER * other + LEAST)).astype(np.uint8)
    return replace(sheet, mask=cv2.morphologyEx(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, square(CLOSE)), cv2.MORPH_OPEN, square(OPEN)))


def split_apart(sheet: Sheet, min_area_m2: float) -> list[Sheet]:
    count, piece = cv2.connectedComponents(cv2.dilate(sheet.mask, disc(GAP)))
    sizes = np.bincount(piece[sheet.mask > 0], minlength=count) * CELL_M**2
    return [sheet.part(sheet.mask * (piece == k)) for k in np.flatnonzero(sizes >= min_area_m2)]


def credible(sheet: Sheet, votes: np.ndarray, matches: Matches) -> bool:
    """Clutter gives planes that the views dispute and that its matches scatter about. Large planes get more doubt."""
    shown, through, other = votes[:, sheet.mask > 0].sum(axis=1)
    on_plane = matches.weight[np.abs(matches.points @ sheet.normal + sheet.offset) < 0.8 * matches.tolerance].sum()
    slack = 1 + SMALL * sheet.area_m2
    return bool(through + other < slack * CONTEST * shown and slack * on_plane >= INL * matches.weight.sum())
