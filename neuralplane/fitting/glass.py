"""Mirrors and windows. Matches look through them, to a room that is not there or to the street."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from neuralplane.base.labels import Label
from neuralplane.base.parallel import parallel_map
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.base.records import Cameras, Groups
from neuralplane.fitting.labelling import Evidence, facing_views, image_from_cells, summed_on
from neuralplane.fitting.sheets import CELL_M, Sheet, square

SMALLEST_WALL_M2 = 1.0
BEYOND_M = 0.4  # deeper than any window's recess
RIM_M = 0.1
REFLECTED_M = 0.15  # from a surface of the room; a reflection is matched at twice the distance, and so less well
ENOUGH = 1 / 3  # of the evidence, of each kind


class Pane(NamedTuple):
    sheet: Sheet
    pixels: np.ndarray  # (V, h, w) bool, those that look through it
    shows: Label


def _depth_of(sheet: Sheet, cameras: Cameras, view: int) -> np.ndarray:
    """Of its endless plane; huge where a ray runs away from it."""
    distance = np.float32(cameras.centres[view] @ sheet.normal + sheet.offset)
    return distance / (cameras.rays_world(view) @ -sheet.normal.astype(np.float32)).clip(1e-6)


def _openings(wall: Sheet, evidence: Evidence, up: np.ndarray) -> Iterator[tuple[Sheet, np.ndarray]]:
    """The rectangles through which views see far beyond a wall, and the pixels that do. A doorway has no sill."""
    cameras, behind = evidence.cameras, {}
    for view in facing_views(wall, cameras):
        share = evidence.depth[view] / _depth_of(wall, cameras, view) - 1
        behind[view] = share * (cameras.centres[view] @ wall.normal + wall.offset)
    votes = summed_on(wall, cameras, {view: 3 * (x > BEYOND_M) - (x > -RIM_M) for view, x in behind.items()})
    through = cv2.morphologyEx((votes > 0).astype(np.uint8), cv2.MORPH_OPEN, square(RIM_M))
    matrices, down = image_from_cells(wall, cameras), np.rint(wall.axes @ -up * 2 * RIM_M / CELL_M).astype(int)
    for x, y, width, height, _ in cv2.connectedComponentsWithStats(through)[2][1:]:
        box = np.zeros_like(wall.mask)
        box[y : y + height, x : x + width] = 1
        sill_and_lintel = (cv2.warpAffine(box, np.c_[np.eye(2), x], box.shape[::-1]) > box for x in (down, -down))
        if all(wall.mask[strip].sum() > ENOUGH * strip.sum() for strip in sill_and_lintel):
            pixels, wider = np.zeros(evidence.depth.shape, bool), cv2.dilate(box, square(RIM_M))
            for view, beyond in behind.items():
                inside, near = (cv2.warpPerspective(x, matrices[view], cameras.size) > 0 for x in (box, wider))
                pixels[view] = (inside & (beyond > RIM_M)) | (near & (beyond > BEYOND_M))
            yield wall.part(box), pixels


def _reflects(pane: Sheet, pixels: np.ndarray, room: KDTree, evidence: Evidence) -> bool:
    """Floors and side walls say nothing: beyond any opening they go on like their own reflections."""
    points = []
    for view in np.flatnonzero(pixels.any(axis=(1, 2))).tolist():
        facing = pixels[view] & (evidence.normals[view] @ pane.normal > 0.5)
        points.append(evidence.cameras.lift(view, evidence.depth[view])[facing][::8])
    seen = np.concatenate([np.zeros((0, 3)), *points])
    heights = seen @ pane.normal + pane.offset
    reflected = (seen - 2 * np.outer(heights, pane.normal))[heights < -BEYOND_M]
    return np.isfinite(room.query(reflected, distance_upper_bound=REFLECTED_M)[0]).sum() > ENOUGH * len(reflected)


def find_panes(sheets: list[Sheet], run: Reconstruction, evidence: Evidence) -> list[Pane]:
    """Openings that are labelled as glass, or that show the room itself. A hatch or a niche is neither."""
    room = KDTree(np.concatenate([np.zeros((0, 3)), *(sheet.points(3) for sheet in sheets)]))

    def in_wall(wall: Sheet) -> list[Pane]:
        panes = []
        for sheet, pixels in _openings(wall, evidence, run.up):
            votes = {label: (run.shows[pixels] == label).sum() for label in (Label.WINDOW, Label.MIRROR)}
            if _reflects(sheet, pixels, room, evidence):
                panes.append(Pane(sheet, pixels, Label.MIRROR))
            elif sum(votes.values()) > ENOUGH * pixels.sum():
                panes.append(Pane(sheet, pixels, max(votes, key=votes.__getitem__)))
        return panes

    walls = [sheet for sheet in sheets if sheet.area_m2 > SMALLEST_WALL_M2 and abs(sheet.normal @ run.up) < 0.2]
    return [pane for found in parallel_map(in_wall, walls) for pane in found]


def glazed(run: Reconstruction, panes: list[Pane], cameras: Cameras) -> Reconstruction:
    """The run as if its views had seen the panes themselves, as insets that have no matches."""
    stereo, surface, groups = run.stereo, run.surface, run.groups
    depth, normals, shows = surface.depth.copy(), stereo.normals.world.copy(), run.shows.copy()
    for sheet, pixels, label in panes:
        for view in np.flatnonzero(pixels.any(axis=(1, 2))).tolist():
            nearer = pixels[view] & ((own := _depth_of(sheet, cameras, view)) < depth[view])
            depth[view][nearer], normals[view][nearer], shows[view][nearer] = own[nearer], sheet.normal, label
    glass = depth != surface.depth
    primitives = replace(surface.primitives, labels=np.where(glass, -1, surface.primitives.labels))
    return replace(
        run,
        stereo=replace(
            stereo,
            depth=replace(stereo.depth, weight=stereo.depth.weight * ~glass),
            normals=replace(stereo.normals, world=normals, doubt=stereo.normals.doubt * ~glass),
        ),
        shows=shows,
        surface=replace(surface, depth=depth, primitives=primitives),
        groups=Groups(np.where(glass, len(groups.inset), groups.labels), np.r_[groups.inset, np.float32(1)]),
    )
