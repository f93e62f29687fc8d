"""The map from above, with its dimensions. All lengths are metres, in the frame of `room_frame`."""

from dataclasses import dataclass

import numpy as np
import shapely

from neuralplane.export.room_frame import ceiling_height_m, room_from_world
from neuralplane.export.walls import Wall, find_walls
from neuralplane.plane_map.model import PlaneMap
from neuralplane.plane_map.planes import Plane

SHORTEST_DIMENSION_M = 0.5
WALL_CLEARANCE_M, OVERALL_CLEARANCE_M = 0.3, 0.85  # from a dimension's line to what it measures
MARGIN_M = OVERALL_CLEARANCE_M + 0.4  # holds all dimensions
TEXT_M, LABEL_M = 0.15, 0.75  # the size of the font, and the room that a dimension's text needs along its line
SMOOTHING_M = 0.03
HIGHEST_FURNITURE_M = 1.5
SCALE_NOTES = {
    "given": "Lengths in metres",
    "estimated": "The scale is an estimate: no length is measured",
    "corrected": "Lengths in metres, scaled from one known length",
}


def length_text(metres: float, scale_source: str, whole: bool = True) -> str:
    """An estimate is marked, and has one decimal. A length that may go on further ends in a plus."""
    number = f"≈ {metres:.1f}" if scale_source == "estimated" else f"{metres:.2f}"
    return f"{number}{'' if whole else '+'} m"


@dataclass(frozen=True, eq=False)
class Dimension:
    start: np.ndarray  # (2,)
    end: np.ndarray  # (2,)
    shift: np.ndarray  # (2,) from those points to the dimension's line, which lies to their right
    text: str

    @property
    def angle_deg(self) -> float:
        """Anticlockwise, such that its text reads from below or from the right."""
        return float((np.degrees(np.arctan2(*(self.end - self.start)[::-1])) + 85) % 180 - 85)


@dataclass(frozen=True, eq=False)
class FloorPlan:
    walls: tuple[Wall, ...]
    floor: tuple[shapely.Polygon, ...]  # as seen, without the gaps under furniture, and whole in a closed room
    furniture: tuple[shapely.Polygon, ...]  # the tops of tables and the like, lowest first
    dimensions: tuple[Dimension, ...]  # of the walls, then the overall width and depth
    ceiling_height_m: float | None
    plan_from_world: np.ndarray  # (4, 4) from the map's frame to x and y on the plan, and height above the floor
    scale_source: str
    notes: tuple[str, ...]  # lines of text for the drawing's foot
    bounds: np.ndarray  # (2, 2) the least and greatest x and y, without the dimensions


def _outlines(planes: list[Plane]) -> list[shapely.Polygon]:
    """Seen from above, without holes."""
    shapes = [shapely.Polygon(polygon.outer[:, :2]).buffer(0) for plane in planes for polygon in plane.polygons]
    return [x for x in shapely.get_parts(shapely.simplify(shapes, SMOOTHING_M)) if not x.is_empty]


def _floor(seen: list[shapely.Polygon], walls: tuple[Wall, ...]) -> tuple[shapely.Polygon, ...]:
    joint_m, floor = 0.01, shapely.union_all(seen)
    lines = shapely.union_all([shapely.LineString([x.start, x.end]).buffer(joint_m, quad_segs=1) for x in walls])
    enclosed = [shapely.Polygon(ring) for part in shapely.get_parts(lines) for ring in part.interiors]
    rooms = [x.buffer(joint_m, join_style="mitre") for x in enclosed if x.intersection(floor).area > 0.1 * x.area]
    return tuple(shapely.get_parts(shapely.union_all([floor, *rooms]).simplify(0.002)))


def _dimension(line: Wall, clearance_m: float, scale_source: str) -> Dimension:
    text = length_text(line.length_m, scale_source, all(line.corners))
    return Dimension(line.start, line.end, clearance_m * line.outward, text)


def _wall_dimensions(walls: tuple[Wall, ...], scale_source: str) -> list[Dimension]:
    """Longest first. A text that would cover another moves outwards, or else is left out."""
    dimensions, taken = [], shapely.Polygon()
    for wall in sorted((x for x in walls if x.length_m >= SHORTEST_DIMENSION_M), key=lambda x: -x.length_m):
        for clearance_m in (WALL_CLEARANCE_M, (WALL_CLEARANCE_M + OVERALL_CLEARANCE_M) / 2):
            middle = (wall.start + wall.end) / 2 + (clearance_m + TEXT_M / 2) * wall.outward
            line = shapely.LineString(middle + np.outer([-0.5, 0.5], LABEL_M * wall.direction))
            if not (label := line.buffer(0.8 * TEXT_M, cap_style="flat")).intersects(taken):
                dimensions.append(_dimension(wall, clearance_m, scale_source))
                taken = taken.union(label)
                break
    return dimensions


def _overall_dimensions(walls: tuple[Wall, ...], bounds: np.ndarray, scale_source: str) -> list[Dimension]:
    """The width and depth of the whole plan, unless one wall already spans it."""
    # A floor may show a little beyond the walls that close it in.
    ends = np.array([wall.start for wall in walls]) if _closed(walls) else bounds
    (left, bottom), (right, top) = ends.min(axis=0), ends.max(axis=0)
    corners, closed = np.array([[left, top], [left, bottom], [right, bottom]]), _closed(walls)
    return [
        _dimension(side, OVERALL_CLEARANCE_M, scale_source)
        for side in (Wall((), corners[k], corners[k + 1], (closed, closed)) for k in (1, 0))
        if side.length_m >= SHORTEST_DIMENSION_M
        and not any(abs(x.direction @ side.direction) > 0.999 and x.length_m > side.length_m - 0.1 for x in walls)
    ]


def _closed(walls: tuple[Wall, ...]) -> bool:
    return bool(walls) and all(all(wall.corners) for wall in walls)


def _notes(plane_map: PlaneMap, walls: tuple[Wall, ...], has_floor: bool, height_m: float | None) -> tuple[str, ...]:
    if not plane_map.planes:
        return ("No planes were found",)
    notes = [SCALE_NOTES[plane_map.scale_source]]
    if height_m is not None:
        notes.append(f"Ceiling height {length_text(height_m, plane_map.scale_source)}")
    else:
        notes.append("No level ceiling was seen" if has_floor else "No floor was seen")
    if not walls:
        notes.append("No walls were seen")
    if not _closed(walls):
        notes.append("+ marks a length that was not seen from corner to corner")
    return tuple(notes)


def floor_plan(plane_map: PlaneMap) -> FloorPlan:
    matrix, height_m = room_from_world(plane_map), ceiling_height_m(plane_map)
    planes = [plane.transformed(matrix) for plane in plane_map.planes]
    walls = find_walls(planes)
    floor = _floor(_outlines([x for x in planes if x.kind == "floor"]), walls)
    tops = [x for x in planes if x.kind == "horizontal" and x.normal[2] > 0 and x.centre[2] < HIGHEST_FURNITURE_M]
    furniture = tuple(_outlines(sorted(tops, key=lambda plane: plane.centre[2])))
    points = np.concatenate([shapely.get_coordinates([*floor, *furniture]), *([x.start, x.end] for x in walls)])
    bounds = np.stack([points.min(axis=0), points.max(axis=0)]) if len(points) else np.zeros((2, 2))
    source, notes = plane_map.scale_source, _notes(plane_map, walls, bool(floor), height_m)
    dimensions = (*_wall_dimensions(walls, source), *_overall_dimensions(walls, bounds, source))
    return FloorPlan(walls, floor, furniture, dimensions, height_m, matrix, source, notes, bounds)
