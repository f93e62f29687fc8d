"""Neighbouring planes trimmed or extended to the line in which they meet."""

import numpy as np
import shapely
from scipy import ndimage

from neuralplane.base.geometry import meeting_line
from neuralplane.fitting.sheets import CELL_M, Sheet

REACH_M = 0.07  # the widest gap that is closed
TRIM_M = 0.12  # the widest overhang that is cut
SHORTEST_EDGE_M = 0.15
BIN_M = 0.04


def _shared_runs(first: np.ndarray, second: np.ndarray) -> list[tuple[float, float]]:
    """The stretches of a line in which both sets of positions along it have members."""
    shared = np.intersect1d(np.floor(first / BIN_M), np.floor(second / BIN_M))
    runs = np.split(shared, np.flatnonzero(np.diff(shared) > 3) + 1) if len(shared) else []
    return [(run[0] * BIN_M, (run[-1] + 1) * BIN_M) for run in runs if len(run) * BIN_M >= SHORTEST_EDGE_M]


def _rim(sheet: Sheet) -> np.ndarray:
    """The cells near the outline, and a thinned sample of the rest, on which another plane may stand."""
    inner = ndimage.binary_erosion(sheet.mask, iterations=round(2 * TRIM_M / CELL_M))
    inner[::2, ::2] = False
    return sheet.to_world(np.argwhere((sheet.mask > 0) & ~inner)[:, ::-1])


def close_corners(sheets: list[Sheet], shapes: list[shapely.Geometry]) -> list[shapely.Geometry]:
    """`shapes` are the sheets' outlines, in cells."""
    clouds = [_rim(sheet) for sheet in sheets]
    low, high = (np.reshape([extreme(cloud, axis=0) for cloud in clouds], (-1, 3)) for extreme in (np.min, np.max))
    normals = np.reshape([sheet.normal for sheet in sheets], (-1, 3))
    near = (low[:, None] < high + 2 * REACH_M).all(axis=2)
    additions: list[list[shapely.Polygon]] = [[] for _ in sheets]
    cuts: list[list[shapely.Polygon]] = [[] for _ in sheets]
    for pair in np.argwhere(np.triu(near & near.T & (np.abs(normals @ normals.T) < 0.94))):
        start, along = meeting_line(normals[pair], np.array([sheets[index].offset for index in pair]))
        across = np.cross(normals[pair], along)
        flat = [
            (clouds[index] - start) @ np.stack([along, side], axis=1) for index, side in zip(pair, across, strict=True)
        ]
        for first, last in _shared_runs(*(x[np.abs(x[:, 1]) < REACH_M, 0] for x in flat)):
            for index, side, (position, gap) in zip(pair, across, (x.T for x in flat), strict=True):
                beside = gap[
                    (position > first) & (position < last) & (np.abs(gap) > TRIM_M) & (np.abs(gap) < 2 * TRIM_M)
                ]
                ahead, behind = (beside > 0).sum(), (beside < 0).sum()
                if min(ahead, behind) >= 0.15 * max(ahead, behind):
                    continue  # it runs on past the line, or is too narrow to tell
                inward = side if ahead > behind else -side
                for strips, width, spare in ((additions, REACH_M + CELL_M, 0), (cuts, -TRIM_M, BIN_M)):
                    ends = start + np.outer([first - spare, last + spare], along)
                    strips[index].append(
                        shapely.Polygon(sheets[index].to_cells(np.r_[ends, ends[::-1] + width * inward]))
                    )
    return [
        shapely.union_all([shape, *added]).difference(shapely.union_all(cut)).simplify(0.05)
        for shape, added, cut in zip(shapes, additions, cuts, strict=True)
    ]
