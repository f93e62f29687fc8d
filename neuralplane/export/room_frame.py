"""The frame of models and plans: metres, z up, the floor at z = 0, and the main walls along x and y."""

import numpy as np

from neuralplane.base.geometry import plane_axes
from neuralplane.plane_map.kinds import LARGEST_TABLE_M2, level_with
from neuralplane.plane_map.model import PlaneMap
from neuralplane.plane_map.planes import Plane

SQUARE_DEG = 3  # walls that are this near to right angles vote together


def main_floor(plane_map: PlaneMap) -> Plane | None:
    return max((x for x in plane_map.planes if x.kind == "floor"), key=lambda x: x.area, default=None)


def ceiling_height_m(plane_map: PlaneMap) -> float | None:
    """From the floor to the level at which most of the ceiling lies; None unless both were seen."""
    floor, scale = main_floor(plane_map), plane_map.metres_per_unit
    if floor is None:
        return None
    ceilings = [x.moved(floor.centre, scale) for x in plane_map.planes if x.kind == "ceiling"]
    level = max((level_with(x, ceilings) for x in ceilings), key=lambda x: sum(y.area for y in x), default=None)
    return float(max(level, key=lambda x: x.area).centre @ floor.normal) if level else None


def _heading(plane_map: PlaneMap, axes: np.ndarray) -> float:
    """The angle from the first of `axes` that the most upright area faces, give or take quarter turns."""
    upright = [x for x in plane_map.planes if x.kind in ("wall", "vertical")]
    if not upright:
        return 0.0
    turns = np.array([complex(*axes @ x.normal) ** 4 for x in upright])
    weights = np.array([x.area * (1 if x.kind == "wall" else 0.1) for x in upright])
    agreeing = np.abs(np.angle(turns[:, None] / turns)) < 4 * np.radians(SQUARE_DEG)
    return float(np.angle((weights * turns)[agreeing[(agreeing @ weights).argmax()]].sum()) / 4)


def room_from_world(plane_map: PlaneMap) -> np.ndarray:
    """The similarity (4, 4) from the map's frame. The map starts at x = y = 0 and, if it has no floor, at z = 0."""
    floor, scale = main_floor(plane_map), plane_map.metres_per_unit
    up = floor.normal if floor and floor.area * scale**2 > LARGEST_TABLE_M2 else plane_map.up
    axes = plane_axes(up)
    heading = _heading(plane_map, axes)
    x = np.array([np.cos(heading), np.sin(heading)]) @ axes
    matrix = np.eye(4)
    matrix[:3, :3] = scale * np.stack([x, np.cross(up, x), up])
    if plane_map.planes:
        matrix[:3, 3] = -(np.concatenate([x.vertices for x in plane_map.planes]) @ matrix[:3, :3].T).min(axis=0)
    if floor:
        matrix[2, 3] = -matrix[2, :3] @ floor.centre
    return matrix
