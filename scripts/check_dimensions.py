"""Reconstruct generated rooms, and compare the floor plan's wall lengths and ceiling height with the truth.

usage: check_dimensions.py OUT_DIR [SCENE ...] [KEY=VALUE ...]       scenes: showcase, or a room's seed
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from check_generated import scene_and_poses

import neuralplane
from neuralplane import synthetic
from neuralplane.base.geometry import transform, unit
from neuralplane.export.floor_plan import floor_plan

TARGET_M = 0.03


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


def main(out: Path, arguments: list[str]) -> None:
    config, errors = neuralplane.load_config(overrides=[x for x in arguments if "=" in x]), []
    for name in [x for x in arguments if "=" not in x] or ["showcase", "1", "2", "3"]:
        scene, poses = scene_and_poses(name)
        for length in compare(
            scene, neuralplane.reconstruct(synthetic.render_capture(scene, poses), config, out=out / name)
        ):
            errors.append(np.nan if length.found_m is None else length.found_m - length.true_m)
            result = "not found whole" if length.found_m is None else f"{100 * errors[-1]:+.1f} cm"
            print(f"{name:9} {length.name:8} {length.true_m:6.3f} m  {result}", flush=True)
    print(f"{(np.abs(errors) <= TARGET_M).sum()} of {len(errors)} within {100 * TARGET_M:.0f} cm")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
