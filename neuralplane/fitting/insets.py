"""A wall, parted where its groups are: from a door that is flush with it, or a picture."""

from dataclasses import replace

import cv2
import numpy as np

from neuralplane.base.labels import UNLABELLED, Label
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.base.records import Cameras, Groups
from neuralplane.fitting.labelling import facing_views, summed_on
from neuralplane.fitting.sheets import CELL_M, Sheet, square

NARROWEST_M = 0.16
MIN_WALL, MIN_FILL = 0.25, 0.8  # shares: of a sheet's pixels, and of an inset's rectangle


def _set_in(sheet: Sheet, own: np.ndarray, groups: Groups, cameras: Cameras) -> np.ndarray:
    """The cells whose groups, over all views, are insets."""
    seen = [view for view in facing_views(sheet, cameras) if own[view].any()]
    total = summed_on(sheet, cameras, {view: groups.inset.take(groups.labels[view]) * own[view] for view in seen})
    return sheet.mask * (cv2.GaussianBlur(total, (0, 0), 1.5) > 0)


def _rectangle(region: np.ndarray) -> np.ndarray:
    """Along the sheet's axes. The rim of a group is ragged, and that of a door is not."""
    rows, columns = (np.flatnonzero(x > x.max() / 2) for x in (region.sum(axis=1), region.sum(axis=0)))
    box = np.zeros_like(region)
    box[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = True
    return box


def split_insets(sheet: Sheet, own: np.ndarray, run: Reconstruction, cameras: Cameras) -> list[Sheet]:
    """The sheet without its insets, then each inset. `own` (V, h, w) are the pixels that show it."""
    if np.isin(run.shows[own], (Label.WALL, UNLABELLED)).sum() <= MIN_WALL * own.sum():
        return [sheet]
    apart = cv2.morphologyEx(_set_in(sheet, own, run.groups, cameras), cv2.MORPH_OPEN, square(NARROWEST_M / 2))
    (count, piece), rest, insets = cv2.connectedComponents(apart), sheet.mask > 0, []
    for region in (piece == k for k in range(1, count)):
        box = _rectangle(region)
        if (box & region).sum() > MIN_FILL * (box | region).sum():
            insets.append(box & rest)
            rest = rest & ~box
    if not insets:
        return [sheet]
    remainder = cv2.morphologyEx(rest.astype(np.uint8), cv2.MORPH_OPEN, square(CELL_M))
    return [replace(sheet, mask=mask.astype(np.uint8)) for mask in (remainder, *insets)]
