"""One room while it is being built: its shell, and the places that are still free in it."""

from collections.abc import Callable

import numpy as np
import shapely
import shapely.affinity
from numpy.random import Generator

from neuralplane.base.geometry import transform
from neuralplane.synthetic.faces import Builder, placement
from neuralplane.synthetic.fittings import WALL_THICKNESS_M, Patch, Wall
from neuralplane.synthetic.furniture import CLUTTER_HEIGHT_M, Size
from neuralplane.synthetic.lighting import LAMPS_PER_ROOM, Lamp, RoomLight
from neuralplane.synthetic.materials import Material
from neuralplane.synthetic.scene import RoomSpace

Piece = Callable[[Builder, Generator, np.ndarray, Size], None]

WORLD = np.eye(4)
LOW_FURNITURE_M = 0.95  # a scan may pass over anything as low as this
CLEARANCE_M = 0.3


def footprint(frame: np.ndarray, width: float, depth: float) -> shapely.Polygon:
    return shapely.Polygon(
        transform(frame, np.array([[0, 0, 0], [width, 0, 0], [width, depth, 0], [0, depth, 0]]))[:, :2]
    )


class Layout:
    def __init__(self, builder: Builder, rng: Generator, corners: np.ndarray, height: float, paints: list[Material]):
        """`corners` (N, 2) go anticlockwise, and wall i starts at corner i."""
        self.builder, self.rng, self.height = builder, rng, height
        self.outline = shapely.Polygon(corners)
        self.walls = [Wall.between(*ends) for ends in zip(corners, np.roll(corners, -1, axis=0), paints, strict=True)]
        self.ceilings = [np.array([0, 0, height])]  # each gives its height at (x, y, 1)
        self.centre, self.radii = _scan_ellipse(self.outline)
        self._loop = shapely.affinity.scale(shapely.Point(self.centre).buffer(1), *self.radii)
        self.route = self._loop.buffer(CLEARANCE_M)
        self.furniture: list[shapely.Polygon] = []
        self.keep_clear: list[shapely.Polygon] = []
        self.windows: list[np.ndarray] = []  # a point in front of each
        self.panes: list[int] = []  # the plane id of each

    def headroom(self, area: shapely.Geometry) -> float:
        points = shapely.get_coordinates(area)
        return float((np.column_stack([points, np.ones(len(points))]) @ np.transpose(self.ceilings)).min())

    def slope_ceiling(self, wall: Wall, knee: float, angle: float, material: Material) -> int:
        """Add a ceiling that rises from the height `knee` on a wall to the flat one. Returns its plane id."""
        rise, gradient = self.height - knee + 0.05, np.tan(angle)
        inwards, start = wall.frame[:2, 1], wall.frame[:2, 3]
        self.ceilings.append(np.array([*(gradient * inwards), knee - gradient * inwards @ start]))
        edges = [(-wall.length - 3, 0, 0), (0, rise / gradient, rise)]
        return self.builder.panel(wall.frame, (wall.length + 1.5, 0, knee), edges, material)

    def clear_before(self, wall: Wall, patch: Patch) -> None:
        """Keep furniture away from a door."""
        self.keep_clear.append(footprint(wall.frame @ placement((patch.left, 0, 0)), patch.right - patch.left, 0.9))

    def extend_route(self, point: np.ndarray) -> None:
        """Keep tall furniture off every straight line from the scan's loop to a point."""
        self.route = self.route.union(self._loop.union(shapely.Point(point)).convex_hull.buffer(CLEARANCE_M))

    def find_patch(
        self, width: float, bottom: float, top: float, walls: list[Wall] | None = None
    ) -> tuple[Wall, Patch] | None:
        """A random free rectangle on a wall."""
        walls = [wall for wall in (self.walls if walls is None else walls) if wall.length > width + 0.6]
        for _ in range(12 if walls else 0):
            wall = walls[self.rng.integers(len(walls))]
            left = self.rng.uniform(0.3, wall.length - width - 0.3)
            patch = Patch(left, left + width, bottom, top)
            below = footprint(wall.frame @ placement((left, 0, 0)), width, 0.01)
            if self.headroom(below) > top + 0.1 and not any(patch.grown(0.06).overlaps(x) for x in wall.taken):
                return wall, patch
        return None

    def put(self, piece: Piece, frame: np.ndarray, size: Size) -> None:
        self.furniture.append(footprint(frame, *size[:2]))
        piece(self.builder, self.rng, frame, size)

    def put_against_wall(self, piece: Piece, size: Size) -> None:
        """Place a piece with its back to a wall, if there is room."""
        for _ in range(20):
            wall = self.walls[self.rng.integers(len(self.walls))]
            slack = wall.length - size[0] - 0.06
            left = 0.03 + slack * float(np.clip(self.rng.uniform(-0.2, 1.2), 0, 1))  # often in a corner
            frame, patch = wall.frame @ placement((left, 0.02, 0)), Patch(left, left + size[0], 0, size[2])
            if slack > 0 and not any(patch.overlaps(other) for other in wall.taken) and self._fits(frame, size):
                wall.taken.append(patch._replace(top=size[2] + 0.15))
                return self.put(piece, frame, size)

    def put_anywhere(self, piece: Piece, size: Size) -> None:
        """Place a piece on the open floor, square to a wall or at any angle, if there is room."""
        for _ in range(20):
            frame = self.random_frame() @ placement((-size[0] / 2, -size[1] / 2, 0))
            if self._fits(frame, size, gap=0.12):
                return self.put(piece, frame, size)

    def random_frame(self) -> np.ndarray:
        x, y = self.rng.uniform(self.outline.bounds[:2], self.outline.bounds[2:], 2)
        yaw = self.rng.uniform(0, 2 * np.pi) if self.rng.random() < 0.45 else self.rng.integers(4) * np.pi / 2
        return placement((x, y, 0), yaw)

    def _fits(self, frame: np.ndarray, size: Size, gap: float = 0.01) -> bool:
        area = footprint(frame, *size[:2])
        obstacles = self.furniture + self.keep_clear + ([self.route] if size[2] > LOW_FURNITURE_M else [])
        return (
            self.outline.contains(area)
            and self.outline.exterior.distance(area) > gap
            and not shapely.dwithin(area, obstacles, gap).any()
            and self.headroom(area) > size[2] + CLUTTER_HEIGHT_M / 2
        )

    def close(
        self, floor: Material, ceiling: Material, trim: Material, skirting_m: float, floor_id: int | None = None
    ) -> tuple[int, list[int]]:
        """Add the floor, the flat ceiling and the walls. Returns the plane ids of the floor and of the walls."""
        low, high = np.reshape(self.outline.bounds, (2, 2)) + np.array([[-1], [1]]) * WALL_THICKNESS_M / 2
        along, across = np.diag([*(high - low), 0])[:2]
        floor_id = self.builder.panel(WORLD, (*low, 0), [along, across], floor, plane=floor_id)
        self.builder.panel(WORLD, (*low, self.height), [across, along], ceiling)
        return floor_id, [wall.build(self.builder, self.height, trim, skirting_m) for wall in self.walls]

    def space(self, way_out: np.ndarray | None = None) -> RoomSpace:
        standing = self.outline.buffer(-0.45).difference(shapely.union_all(self.furniture).buffer(0.15))
        for a, b, c in self.ceilings[1:]:
            uphill = placement((*(np.array([a, b]) * (2.1 - c) / (a * a + b * b)), 0), np.arctan2(-a, b))
            standing = standing.intersection(footprint(uphill @ placement((-50, 0, 0)), 100, 100))
        return RoomSpace(standing, self.centre, self.radii, np.empty((0, 2)) if way_out is None else way_out)

    def light(self) -> RoomLight:
        """Daylight at the windows and warmer lamps under the ceiling."""
        rng, lamps = self.rng, []
        level, direct, warmth = rng.uniform(0.6, 1.15), rng.uniform(0.9, 1.9), rng.uniform(0, 0.22)
        for x, y, z in self.windows[: LAMPS_PER_ROOM - 1]:
            power = level * direct * rng.uniform(0.5, 1.1)
            lamps.append(Lamp((x, y, z), (0.93 * power, power, 1.08 * power), 0.35))
        while len(lamps) < LAMPS_PER_ROOM:
            angle, power = rng.uniform(0, 2 * np.pi), level * direct * rng.uniform(0.35, 0.8)
            x, y = self.centre + self.radii * [np.cos(angle), np.sin(angle)]
            z = self.headroom(shapely.Point(x, y)) - rng.uniform(0.55, 0.75)
            lamps.append(
                Lamp((x, y, z), (power * (1 + warmth), power, power * (1 - 1.3 * warmth)), rng.uniform(0.12, 0.28))
            )
        ambient = level * (0.85 - 0.25 * direct)
        slope = rng.uniform(-0.16, 0.16), rng.uniform(-0.16, 0.16), rng.uniform(-0.3, 0.1)
        return RoomLight(lamps, (ambient * (1 + warmth / 2), ambient, ambient * (1 - warmth / 2)), slope)


def _scan_ellipse(outline: shapely.Polygon) -> tuple[np.ndarray, np.ndarray]:
    """The centre and radii of a loop in the roomiest part of a plan, at least a metre from every wall."""
    core = outline.buffer(-0.9 * shapely.maximum_inscribed_circle(outline, 0.01).length)
    centre = max(shapely.get_parts(core), key=shapely.area).centroid
    radii, inner = 0.27 * np.ptp(shapely.get_coordinates(outline), axis=0), outline.buffer(-1.0)
    while radii.min() > 0.2 and not inner.contains(shapely.affinity.scale(centre.buffer(1), *radii)):
        radii *= 0.93
    return shapely.get_coordinates(centre)[0], radii
