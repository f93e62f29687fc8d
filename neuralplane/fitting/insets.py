"""Things that lie flush in a plane, such as a door in its wall. Geometry cannot see them; SAM's masks can."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.records import Cameras, Parts
from neuralplane.fitting.labelling import facing_views, image_from_cells
from neuralplane.fitting.sheets import CELL_M, Sheet, square

SMALLEST_M2, LARGEST_M2 = 0.12, 4.0
MIN_OVERLAP = 0.7
MIN_ENCLOSED = 0.7  # of its outline; a door has the wall on three sides
MIN_FILL = 0.85  # of its bounding rectangle: shadows and patches of paint are seldom rectangles


class Witness(NamedTuple):
    """One SAM view, laid on the sheet."""

    regions: np.ndarray  # (rows, columns) connected regions of one part, from 1; 0 where the plane is not seen
    masked: np.ndarray  # for each region, whether it is a mask and not what the masks left over


def _witness(sheet: Sheet, matrix: np.ndarray, parts: np.ndarray) -> Witness:
    rows, columns = np.indices(sheet.mask.shape)
    warped = cv2.warpPerspective(parts, matrix, sheet.mask.shape[::-1], flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
    warped = warped * ((sheet.mask > 0) & (matrix[2, 0] * columns + matrix[2, 1] * rows + matrix[2, 2] > 0))
    regions, masked = np.zeros(sheet.mask.shape, np.int32), [False]
    for part in np.flatnonzero(np.bincount(warped.ravel())[1:]) + 1:
        count, pieces = cv2.connectedComponents(
            cv2.morphologyEx((warped == part).astype(np.uint8), cv2.MORPH_OPEN, square(0.04))
        )
        regions += np.where(pieces > 0, pieces + len(masked) - 1, 0)
        masked += [bool(part > 1)] * (count - 1)
    return Witness(regions, np.array(masked))


def _agreed(candidate: np.ndarray, proposer: Witness, witnesses: list[Witness]) -> np.ndarray | None:
    """The rectangle that the views agree on; None unless they outnumber those that mask it with more."""
    inside, seen, agreeing, against, masks = np.zeros(candidate.shape), np.zeros(candidate.shape), 0, 0, 0
    for regions, masked in witnesses:
        overlap = np.bincount(regions[candidate], minlength=len(masked))
        best = 1 + int(overlap[1:].argmax()) if len(masked) > 1 else 0
        if not best or overlap[1:].sum() < 0.4 * candidate.sum():
            continue
        union = overlap[1:].sum() + (regions[(proposer.regions > 0) & ~candidate] == best).sum()
        if overlap[best] > MIN_OVERLAP * union and masked.any():
            inside += regions == best
            seen += regions > 0
            agreeing, masks = agreeing + 1, masks + masked[best]
        elif masked[best] and overlap[best] > MIN_OVERLAP * overlap[1:].sum():
            against += 1
    box = _rectangle(inside > 0.5 * seen) if agreeing >= 2 and masks and agreeing > against else None
    if box is None:
        return None
    # A region that merely ends at the image's edge, or at the plane's, is not set into anything.
    rim = box & ~cv2.erode(box.astype(np.uint8), square(0.02)).astype(bool)
    around = cv2.dilate(((inside < 0.5 * seen) & ~box).astype(np.uint8), square(0.1))
    return box if around[rim].mean() > MIN_ENCLOSED else None


def _rectangle(region: np.ndarray) -> np.ndarray | None:
    """The rectangle along the sheet's axes that the region nearly fills."""
    rows, columns = (np.flatnonzero(x > 0.4 * x.max()) for x in (region.sum(axis=1), region.sum(axis=0)))
    if not len(rows) or min(len(rows), len(columns)) * CELL_M < 0.25:
        return None
    box = np.zeros_like(region)
    box[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = True
    return box if (box & region).sum() > MIN_FILL * (box | region).sum() else None


def split_insets(sheet: Sheet, number: int, labels: np.ndarray, parts: Parts, cameras: Cameras) -> list[Sheet]:
    """The sheet without its insets, then each inset. `labels` are `number` where a pixel shows the sheet."""
    if sheet.area_m2 < 2 * SMALLEST_M2:
        return [sheet]
    matrices = image_from_cells(sheet, cameras)
    views = [
        view
        for view in facing_views(sheet, cameras)
        if parts.labels[view, 0, 0] >= 0 and (labels[view] == number).any()
    ]
    witnesses = [_witness(sheet, matrices[view], (parts.labels[view] + 1) * (labels[view] == number)) for view in views]
    candidates = [
        (size, witness, region)
        for witness in witnesses
        for region, size in enumerate(np.bincount(witness.regions.ravel()) * CELL_M**2)
        if region and witness.masked.any() and SMALLEST_M2 < size < LARGEST_M2
    ]
    rest, insets = sheet.mask > 0, []
    for _, witness, region in sorted(candidates, key=lambda candidate: -candidate[0]):
        candidate = witness.regions == region
        if rest[candidate].mean() < 0.8 or _rectangle(candidate) is None:
            continue
        box = _agreed(candidate, witness, witnesses)
        if box is not None and (box & rest).sum() < min(0.6 * rest.sum(), LARGEST_M2 / CELL_M**2):
            insets.append(box & rest)
            rest = rest & ~box
    if not insets:
        return [sheet]
    remainder = cv2.morphologyEx(rest.astype(np.uint8), cv2.MORPH_OPEN, square(0.02))
    return [replace(sheet, mask=mask.astype(np.uint8)) for mask in (remainder, *insets)]
