"""A plane with a grid laid on it."""

from dataclasses import dataclass

import cv2
import numpy as np

from neuralplane.base.geometry import plane_axes
from neuralplane.plane_map.patches import Patch

CELL_M = 0.02


def disc(radius_m: float) -> np.ndarray:
    side = 2 * round(radius_m / CELL_M) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def square(radius_m: float) -> np.ndarray:
    return np.ones((2 * round(radius_m / CELL_M) + 1,) * 2, np.uint8)


@dataclass(frozen=True, eq=False)
class Sheet:
    normal: np.ndarray
    origin: np.ndarray  # (3,) the centre of cell (0, 0)
    axes: np.ndarray  # (2, 3) along a row and down a column, with the normal as their cross product
    mask: np.ndarray  # (rows, columns) bytes, 0 or 1

    @property
    def offset(self) -> float:
        return float(-self.normal @ self.origin)

    def to_world(self, cells: np.ndarray) -> np.ndarray:
        """From (column, row), whole or not."""
        return self.origin + (CELL_M * cells) @ self.axes

    def to_cells(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.axes.T / CELL_M

    def points(self) -> np.ndarray:
        """The centres of the mask's cells, row by row."""
        return self.to_world(np.argwhere(self.mask)[:, ::-1])


def sheet_around(patch: Patch, margin_m: float, directions: np.ndarray) -> Sheet:
    """The cells within `margin_m` of a patch, on a grid along one of the room's directions if one lies in the plane."""
    axes = plane_axes(patch.normal)
    for direction in directions[np.abs(directions @ patch.normal) < 0.2][:1]:
        first = direction - (direction @ patch.normal) * patch.normal
        axes = np.stack([first, np.cross(patch.normal, first)]) / np.linalg.norm(first)
    flat = patch.points @ axes.T
    corner = flat.min(axis=0) - margin_m - 0.15
    columns, rows = np.rint((flat - corner) / CELL_M).astype(int).T
    border = round((margin_m + 0.15) / CELL_M)
    mask = np.zeros((rows.max() + border, columns.max() + border), np.uint8)
    mask[rows, columns] = 1
    return Sheet(patch.normal, corner @ axes - patch.offset * patch.normal, axes, cv2.dilate(mask, square(margin_m)))
