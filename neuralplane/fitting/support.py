"""How well the views bear a plane out: whether it is to be believed at all, and how far."""

from typing import NamedTuple

import numpy as np

from neuralplane.fitting.refit import Matches
from neuralplane.fitting.sheets import Sheet

MAX_DISPUTED, MIN_ON_PLANE = 0.28, 0.4  # for a very small plane
LARGEST_CLUTTER_M2 = 3.0  # the few matches on a bare ceiling may all be its lamps
FIRM_WEIGHT = 0.3
NINE_IN_TEN = 3.5  # standard deviations, as measured on generated phone videos; the errors are heavy-tailed
CAMERAS_ERROR_M = 0.01  # which all the matches of a plane share
FEW_MATCHES, SMALL_M2 = 10, 0.2  # each halves its factor of the confidence


class Support(NamedTuple):
    area_m2: float
    shown: float  # the views' votes for its cells
    disputed: float  # their votes against
    coverage: float  # the mean over its cells, from 0 for one that no view shows to 1 for one that many near views do
    matches: float  # the summed weight of the matches in its pixels
    on_plane: float  # that of those which lie on it


def weigh_support(sheet: Sheet, votes: np.ndarray, matches: Matches) -> Support:
    own = votes[:, sheet.mask > 0]
    (shown, through, other), coverage = own.sum(axis=1), (own[0] / (own[0] + 1)).mean()
    # A weak match, such as one from a pan, is also a vague one.
    reach = 0.8 * matches.tolerance * np.sqrt(FIRM_WEIGHT / matches.weight).clip(1, 3)
    on_plane = matches.weight[np.abs(matches.points @ sheet.normal + sheet.offset) < reach].sum()
    return Support(sheet.area_m2, shown, through + other, coverage, matches.weight.sum(), on_plane)


def credible(support: Support) -> bool:
    """Clutter gives planes that views dispute and that its matches scatter about. A larger plane gets more slack."""
    slack = 1 + 0.5 * support.area_m2
    flat = support.area_m2 > LARGEST_CLUTTER_M2 or slack * support.on_plane >= MIN_ON_PLANE * support.matches
    return bool(flat and support.disputed < slack * MAX_DISPUTED * support.shown)


def confidence(support: Support) -> float:
    """From 0 to 1. It is high only if the plane is undisputed, fits its matches, was seen well and is not small."""
    undisputed = support.shown / (support.shown + support.disputed + 1e-9)
    fitting = support.on_plane / (support.matches + FEW_MATCHES)
    size = support.area_m2 / (support.area_m2 + SMALL_M2)
    return round(float(np.sqrt(undisputed * fitting * support.coverage * size)), 3)


def uncertainty_m(error_m: float) -> float:
    """From the standard deviation of a plane's place, the distance that nine planes in ten stay within."""
    return NINE_IN_TEN * float(np.hypot(error_m, CAMERAS_ERROR_M))
