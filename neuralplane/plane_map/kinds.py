"""Floor, ceiling and walls, told from furniture by their labels and by where they lie among the other planes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neuralplane.base.geometry import plane_axes
from neuralplane.plane_map.planes import Kind, Plane

LEVEL_DEG = 10  # the most that a horizontal or vertical plane leans
SAME_LEVEL_M = 0.12
LOWEST_CEILING_M = 2.0
LOWEST_EYE_M = 0.95  # a level that is nearer below the cameras is a table, unless it is larger than one
LARGEST_TABLE_M2 = 3.0
SMALLEST_LEVEL_M2 = 0.4
SMALLEST_WALL_M2 = 0.25
TALLEST_WARDROBE_M, WIDEST_WARDROBE_M = 2.25, 2.2
SAMPLES = 10_000
FURNITURE = "cabinet", "shelves", "table", "seat", "bed", "screen", "other"
DEEPEST_FURNITURE_M, DEEPEST_RECESS_M = 0.75, 0.35


class _Samples(NamedTuple):
    """Points all over the map, to ask how much of it lies somewhere."""

    points: np.ndarray  # (n, 3)
    areas: np.ndarray  # (n,) what each stands for


def _samples(planes: Sequence[Plane]) -> _Samples:
    corners = np.concatenate([plane.vertices[plane.faces] for plane in planes])
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2
    counts = np.ceil(SAMPLES * areas / max(areas.sum(), 1e-12)).astype(int).clip(1)
    shares = np.random.default_rng(0).dirichlet(np.ones(3), counts.sum())
    return _Samples(np.einsum("nk,nkd->nd", shares, corners.repeat(counts, axis=0)), (areas / counts).repeat(counts))


def level_with(plane: Plane, others: Sequence[Plane]) -> list[Plane]:
    """Those of `others` that lie at the height of a horizontal plane. Lengths are metres."""
    return [other for other in others if abs(plane.height_of(other.centre)) < SAME_LEVEL_M]


def _floors(upward: list[Plane], whole: _Samples, eyes: np.ndarray) -> list[Plane]:
    """The largest level with next to nothing under it (reflections put a little there), then any other storey's."""
    storeys = [
        x for x in upward if x.label == "floor" and sum(y.area for y in level_with(x, upward)) > LARGEST_TABLE_M2
    ]
    for plane in upward:
        level = level_with(plane, upward)
        area, below = sum(x.area for x in level), whole.areas[plane.height_of(whole.points) < -2 * SAME_LEVEL_M].sum()
        underfoot = area > LARGEST_TABLE_M2 or not len(eyes) or np.median(plane.height_of(eyes)) > LOWEST_EYE_M
        if area > SMALLEST_LEVEL_M2 and below < 0.1 * area and underfoot and plane.label not in FURNITURE:
            return level + storeys
    return storeys


def _ceilings(downward: list[Plane], floor: Plane | None, whole: _Samples) -> list[Plane]:
    """Levels above head height. With no floor to measure from, those that next to nothing lies above."""

    def overhead(plane: Plane) -> bool:
        if floor:
            return bool(floor.height_of(plane.centre) > LOWEST_CEILING_M)
        return whole.areas[plane.height_of(whole.points) < -2 * SAME_LEVEL_M].sum() < 0.1 * plane.area

    return [x for x in downward if overhead(x) and sum(y.area for y in level_with(x, downward)) > SMALLEST_LEVEL_M2]


def is_fixture_of(plane: Plane, wall: Plane) -> bool:
    """Whether it faces as the wall does, and is as near to it as a window, a door or a wardrobe. Lengths are metres."""
    return bool(
        wall.normal @ plane.normal > 0.95 and -DEEPEST_RECESS_M < wall.height_of(plane.centre) < DEEPEST_FURNITURE_M
    )


def _framed_by(plane: Plane, other: Plane) -> bool:
    if not is_fixture_of(plane, other):
        return False
    own, around = (x.shape(plane.centre, plane_axes(plane.normal)).convex_hull for x in (plane, other))
    return around.area > own.area and own.intersection(around).area > 0.7 * own.area


def _is_wall(plane: Plane, upright: list[Plane], up: np.ndarray, floors: list[Plane], whole: _Samples) -> bool:
    """A wall looks like one, rises above the furniture, or has nothing behind it."""
    if plane.area < SMALLEST_WALL_M2 or any(_framed_by(plane, other) for other in upright if other is not plane):
        return False
    if plane.label == "wall":
        return True
    along = np.cross(up, plane.normal)
    own, positions = plane.vertices @ along, whole.points @ along
    furniture_m = LOWEST_CEILING_M if np.ptp(own) > WIDEST_WARDROBE_M else TALLEST_WARDROBE_M
    below = (x for x in floors if x.height_of(plane.centre) > 0)
    floor = min(below, key=lambda x: x.height_of(plane.centre), default=None)
    if floor and floor.height_of(plane.vertices).max() > furniture_m and np.ptp(plane.vertices @ up) > 1:
        return True
    if plane.label in FURNITURE:
        return False
    behind = (plane.height_of(whole.points) < -SAME_LEVEL_M) & (positions > own.min()) & (positions < own.max())
    return whole.areas[behind].sum() < 0.1 * plane.area


def find_kinds(planes: Sequence[Plane], up: np.ndarray, metres_per_unit: float, eyes: np.ndarray) -> list[Kind]:
    """`eyes` (n, 3) are the cameras' centres, and may be none."""
    if not planes:
        return []
    origin = planes[0].centre
    metric = [plane.moved(origin, metres_per_unit) for plane in planes]
    by_size, whole, lean = sorted(metric, key=lambda plane: -plane.area), _samples(metric), np.radians(LEVEL_DEG)
    upward, downward = ([x for x in by_size if sign * x.normal @ up > np.cos(lean)] for sign in (1, -1))
    upright = [x for x in by_size if abs(x.normal @ up) < np.sin(lean)]
    floors = _floors(upward, whole, metres_per_unit * (eyes - origin))
    groups: dict[Kind, list[Plane]] = {
        "floor": floors,
        "ceiling": _ceilings(downward, floors[0] if floors else None, whole),
        "wall": [plane for plane in upright if _is_wall(plane, upright, up, floors, whole)],
        "horizontal": upward + downward,
        "vertical": upright,
        "sloped": metric,
    }
    return [next(kind for kind, members in groups.items() if plane in members) for plane in metric]
