"""Walls as lines on a plan: the pieces of one wall joined, and walls carried to the corners where they meet."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from neuralplane.base.geometry import unit
from neuralplane.plane_map.kinds import is_fixture_of
from neuralplane.plane_map.planes import Plane

IN_LINE_M, IN_LINE_COS = 0.06, 0.995
JOINED_GAP_M = 0.4  # narrower than a doorway
REACH_M, TRIM_M = 0.6, 0.4  # how far a wall is lengthened or shortened to a corner
SHORTEST_M = 0.2  # of the other wall, on the room's side of a corner
CORNER_SINE = 0.25  # walls that are nearer to parallel cross too far from where they really meet


@dataclass(frozen=True, eq=False)
class Wall:
    """The face of a wall from above, in metres. The room lies to the left on the way from `start` to `end`."""

    plane_ids: tuple[int, ...]  # largest first, with what is flush in it
    start: np.ndarray  # (2,)
    end: np.ndarray  # (2,)
    corners: tuple[bool, bool] = (False, False)  # whether each end meets another wall; if not, it may be longer

    @property
    def length_m(self) -> float:
        return float(np.linalg.norm(self.end - self.start))

    @property
    def direction(self) -> np.ndarray:
        return unit(self.end - self.start)

    @property
    def outward(self) -> np.ndarray:
        return self.direction[::-1] * [1, -1]


def _along(plane: Plane) -> np.ndarray:
    return unit(np.array([plane.normal[1], -plane.normal[0], 0]))


def _span(seed: Plane, plane: Plane) -> tuple[float, float]:
    positions = (plane.vertices - seed.centre) @ _along(seed)
    return positions.min(), positions.max()


def _in_line(seed: Plane, plane: Plane) -> bool:
    return bool(seed.normal @ plane.normal > IN_LINE_COS and abs(seed.height_of(plane.centre)) < IN_LINE_M)


def _host(fixture: Plane, walls: list[Plane]) -> Plane | None:
    """The nearest wall that runs behind or around its middle."""
    behind = (x for x in walls if is_fixture_of(fixture, x) and np.prod(_span(fixture, x)) < 0)
    return min(behind, key=lambda wall: abs(wall.height_of(fixture.centre)), default=None)


def _joined(seed: Plane, others: list[Plane], hosts: dict[Plane, Plane | None]) -> Wall:
    """The wall that `seed` is part of. It runs on behind furniture and past doors, as long as more of it follows."""
    span, in_line = partial(_span, seed), partial(_in_line, seed)

    def continues(plane: Plane) -> bool:
        if plane.kind == "wall":
            return in_line(plane)
        return is_fixture_of(plane, seed) and in_line(hosts[plane] or seed)

    runs: list[list[Plane]] = []
    reached = -np.inf
    for plane in sorted([seed, *filter(continues, others)], key=span):
        first, last = span(plane)
        if first > reached + JOINED_GAP_M:
            runs.append([])
        runs[-1].append(plane)
        reached = max(reached, last)
    members = sorted(filter(in_line, next(run for run in runs if seed in run)), key=lambda x: -x.area)
    positions = np.array([span(plane) for plane in members])
    start, end = (seed.centre + np.outer([positions.min(), positions.max()], _along(seed)))[:, :2]
    return Wall(tuple(plane.id for plane in members), start, end)


def _to_corners(wall: Wall, walls: list[Wall]) -> Wall:
    ends, costs = [wall.start, wall.end], [np.inf, np.inf]
    for other in walls:
        if abs(wall.direction @ other.outward) < CORNER_SINE:
            continue
        own, theirs = np.linalg.solve(np.c_[wall.direction, -other.direction], other.start - wall.start)
        # The sides that face the room join up, so this wall's start meets what leads to it, and its end what leaves it.
        sides = (-own, theirs - other.length_m, theirs), (own - wall.length_m, -theirs, other.length_m - theirs)
        for side, (added, added_to_other, rest_of_other) in enumerate(sides):
            cost = abs(added) + max(added_to_other, 0)
            reaches = -min(TRIM_M, wall.length_m / 3) < added < REACH_M and added_to_other < REACH_M
            if reaches and rest_of_other > SHORTEST_M and cost < costs[side]:
                ends[side], costs[side] = wall.start + own * wall.direction, cost
    return replace(wall, start=ends[0], end=ends[1], corners=(bool(costs[0] < np.inf), bool(costs[1] < np.inf)))


def find_walls(planes: list[Plane]) -> tuple[Wall, ...]:
    """`planes` are in the room's frame."""
    left = sorted((x for x in planes if x.kind in ("wall", "vertical")), key=lambda x: (x.kind != "wall", -x.area))
    hosts = {plane: _host(plane, [x for x in left if x.kind == "wall"]) for plane in left if plane.kind == "vertical"}
    walls = []
    while left and left[0].kind == "wall":
        walls.append(_joined(left[0], left[1:], hosts))
        left = [plane for plane in left if plane.id not in walls[-1].plane_ids]
    return tuple(_to_corners(wall, walls) for wall in walls)
