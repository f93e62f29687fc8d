"""A floor plan's wall lengths and ceiling height against those of the generated room."""

from typing import NamedTuple

import numpy as np
import shapely

import neuralplane
from neuralplane import synthetic
from neuralplane.base.geometry import transform, unit
from neuralplane.export.floor_plan import floor_plan


class Length(NamedTuple):
    name: str
    true_m: float
    found_m: float | None  # None if the plan lacks it, or marks it as not seen from corner to corner


def true_room(scene: synthetic.Scene) -> tuple[np.ndarray, float]:
    """The corners (n, 2), anticlockwise, of the faces that reach from floor to ceiling; and the ceiling's height."""
    height = scene.planes[scene.planes[:, 2] < -0.999, 3].max()
    steps = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    corners = scene.faces["origin"][:, None] + steps @ scene.faces["edges"]
    tall = corners[(corners[..., 2].min(axis=1) < 0.01) & (corners[..., 2].max(axis=1) > height - 0.01)]
    lines = shapely.buffer(shapely.convex_hull(shapely.multipoints(tall[..., :2])), 1e-4)
    holes = [shapely.Polygon(ring) for x in shapely.get_parts(shapely.union_all(lines)) for ring in x.interiors]
    room = next(hole for hole in holes if hole.contains(shapely.Point(scene.spaces[0].centre)))
    return shapely.get_coordinates(shapely.orient_polygons(room.normalize().simplify(0.002)))[:-1], float(height)


def compare(scene: synthetic.Scene, plane_map: neuralplane.PlaneMap) -> list[Length]:
    plan, (corners, height) = floor_plan(plane_map), true_room(scene)
    lengths = [Length("ceiling", height, plan.ceiling_height_m)]
    corners = transform(plan.plan_from_world, np.c_[corners, np.zeros(len(corners))])[:, :2]
    for number, (start, end) in enumerate(zip(corners, np.roll(corners, -1, axis=0), strict=True)):
        middle = shapely.Point((start + end) / 2)
        walls = [x for x in plan.walls if x.direction @ unit(end - start) > 0.98 and all(x.corners)]
        found = (x.length_m for x in walls if shapely.LineString([x.start, x.end]).distance(middle) < 0.15)
        lengths.append(Length(f"wall {number}", float(np.linalg.norm(end - start)), max(found, default=None)))
    return lengths
