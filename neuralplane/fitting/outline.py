"""From a sheet's cells to polygons."""

import numpy as np
import shapely

from neuralplane.fitting.sheets import CELL_M

SMALLEST_HOLE_M2 = 0.02
SMALLEST_PIECE_M2 = 0.01


def trace(mask: np.ndarray) -> shapely.Geometry:
    """The area of a mask's cells, in (column, row), with the stair-steps smoothed away."""
    edges = np.diff(np.pad(mask.astype(np.int8), ((0, 0), (1, 1))), axis=1)
    (rows, starts), (_, ends) = np.nonzero(edges > 0), np.nonzero(edges < 0)
    exact = shapely.union_all(shapely.box(starts - 0.5, rows - 0.5, ends - 0.5, rows + 0.5))
    # Points along straight edges go first, or one of them might be kept in place of the corner beside it.
    return exact.simplify(0).simplify(1.1)


def tidy(shape: shapely.Geometry) -> list[shapely.Polygon]:
    """The polygons of a shape, outer rings anticlockwise, without specks and pinholes."""
    pieces = [x for x in shapely.get_parts(shape) if isinstance(x, shapely.Polygon)]
    filled = [
        shapely.Polygon(
            x.exterior, [ring for ring in x.interiors if shapely.Polygon(ring).area * CELL_M**2 >= SMALLEST_HOLE_M2]
        )
        for x in pieces
        if x.area * CELL_M**2 >= SMALLEST_PIECE_M2
    ]
    return list(shapely.orient_polygons(filled))
