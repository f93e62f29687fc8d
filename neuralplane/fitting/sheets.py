"""A plane with a grid laid on it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from neuralplane.base.geometry import plane_axes, unit
from neuralplane.base.ransac import Patch

CELL_M = 0.02
BORDER = 8  # empty cells around a mask, into which it may grow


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

    @property
    def area_m2(self) -> float:
        return np.count_nonzero(self.mask) * CELL_M**2

    @property
    def centre(self) -> np.ndarray:
        return self.to_world(np.argwhere(self.mask)[:, ::-1].mean(axis=0))

    def points(self, step: int = 1) -> np.ndarray:
        """The centres of the mask's cells, or of every `step`-th in each direction."""
        return self.to_world(step * np.argwhere(self.mask[::step, ::step])[:, ::-1])

    def patch(self) -> Patch:
        return Patch(self.normal, self.offset, self.points(2), self.normal)

    def part(self, mask: np.ndarray) -> Sheet:
        """These cells alone, on a grid only a little larger than they need."""
        column, row, width, height = cv2.boundingRect(mask.astype(np.uint8))
        cropped = np.pad(mask[row : row + height, column : column + width].astype(np.uint8), BORDER)
        return replace(self, origin=self.to_world(np.array([column, row]) - BORDER), mask=cropped)

    def moved_to(self, normal: np.ndarray, offset: float) -> Sheet:
        """The same cells on a nearby plane, turned about their middle."""
        middle = np.array(self.mask.shape[::-1]) / 2
        centre, axes = self.to_world(middle), _axes_along(self.axes[0], normal)
        return Sheet(normal, centre - (centre @ normal + offset) * normal - CELL_M * middle @ axes, axes, self.mask)


def _axes_along(direction: np.ndarray, normal: np.ndarray) -> np.ndarray:
    first = unit(direction - (direction @ normal) * normal)
    return np.stack([first, np.cross(normal, first)])


def sheet_around(patch: Patch, margin_m: float, directions: np.ndarray) -> Sheet:
    """The cells within `margin_m` of a patch, on a grid along one of the room's directions if one lies in the plane."""
    axes = _axes_along(
        [*directions[np.abs(directions @ patch.normal) < 0.2], plane_axes(patch.normal)[0]][0], patch.normal
    )
    flat, border = patch.points @ axes.T, round(margin_m / CELL_M) + BORDER
    corner = flat.min(axis=0) - border * CELL_M
    columns, rows = np.rint((flat - corner) / CELL_M).astype(int).T
    mask = np.zeros((rows.max() + border, columns.max() + border), np.uint8)
    mask[rows, columns] = 1
    return Sheet(patch.normal, corner @ axes - patch.offset * patch.normal, axes, cv2.dilate(mask, square(margin_m)))
