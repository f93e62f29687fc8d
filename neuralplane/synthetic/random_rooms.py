"""Random homes and offices."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import shapely
from numpy.random import Generator

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import transform
from neuralplane.synthetic import fittings, furniture, materials
from neuralplane.synthetic.faces import Builder, placement
from neuralplane.synthetic.fittings import WALL_THICKNESS_M, Patch, Wall
from neuralplane.synthetic.furniture import Size
from neuralplane.synthetic.layout import Layout, Piece, footprint
from neuralplane.synthetic.materials import Material
from neuralplane.synthetic.outdoors import neighbourhood
from neuralplane.synthetic.scene import Scene

# Each piece with its least and greatest size, and the chance that it stands against a wall.
_PIECES: dict[str, tuple[Piece, Size, Size, float]] = {
    "armchair": (furniture.sofa, (0.85, 0.8, 0.78), (1.0, 0.9, 0.92), 0.2),
    "bed": (furniture.bed, (1.0, 2.0, 0.8), (1.8, 2.1, 0.95), 1),
    "cartons": (furniture.cartons, (0.45, 0.4, 0.4), (0.8, 0.6, 0.9), 0.3),
    "chair": (furniture.chair, (0.42, 0.44, 0.8), (0.48, 0.48, 0.95), 0.2),
    "coffee_table": (furniture.table, (0.6, 0.5, 0.36), (1.2, 0.7, 0.5), 0),
    "desk": (furniture.desk, (1.1, 1.1, 1.2), (1.8, 1.2, 1.2), 0.9),
    "dining_set": (furniture.dining_set, (1.1, 1.55, 0.9), (1.7, 1.75, 0.9), 0),
    "kitchen": (furniture.kitchen_units, (1.5, 0.62, 2.05), (3.0, 0.66, 2.2), 1),
    "lamp": (furniture.floor_lamp, (0.36, 0.45, 1.4), (0.45, 0.45, 1.75), 1),
    "nightstand": (furniture.sideboard, (0.4, 0.38, 0.45), (0.6, 0.45, 0.65), 1),
    "plant": (furniture.plant, (0.5, 0.7, 0.8), (0.7, 0.7, 1.5), 0.7),
    "pouffe": (furniture.pouffe, (0.28, 0.28, 0.3), (0.65, 0.65, 0.5), 0.3),
    "shelves": (furniture.shelves, (0.7, 0.28, 1.0), (1.5, 0.38, 2.1), 1),
    "sideboard": (furniture.sideboard, (0.7, 0.4, 0.6), (1.7, 0.52, 0.95), 0.9),
    "sofa": (furniture.sofa, (1.6, 0.82, 0.78), (2.4, 0.98, 0.92), 0.75),
    "table": (furniture.table, (0.9, 0.6, 0.72), (1.7, 0.9, 0.78), 0.4),
    "television": (furniture.television, (1.1, 0.42, 1.3), (1.7, 0.48, 1.3), 1),
    "wardrobe": (furniture.wardrobe, (0.6, 0.5, 1.6), (1.9, 0.65, 2.15), 1),
}
_USES = (
    ("sofa", "television", "coffee_table", "armchair", "shelves", "sideboard", "lamp", "plant", "pouffe"),
    ("bed", "wardrobe", "nightstand", "sideboard", "desk", "nightstand", "chair", "lamp", "pouffe"),
    ("kitchen", "dining_set", "kitchen", "wardrobe", "sideboard", "pouffe", "plant", "cartons"),
    ("desk", "shelves", "desk", "table", "wardrobe", "shelves", "chair", "cartons", "plant", "pouffe"),
    ("dining_set", "sideboard", "shelves", "sofa", "plant", "chair", "lamp", "cartons"),
)


def generate_room(seed: int, *, rooms: int = 1, mirrors: bool = False, window_view: bool = False) -> Scene:
    """A furnished room or, with `rooms` above 1, a floor of rectangular rooms in a chain of open doorways.

    `mirrors` hangs one in each room that has a free wall, and with `window_view` the windows show things far outside.
    Neither moves anything else.
    """
    if rooms < 1 or seed < 0:
        raise NeuralPlaneError(
            f"cannot generate {rooms} rooms from seed {seed}; ask for 1 or more, with a seed of 0 or more"
        )
    rng, builder = np.random.default_rng(seed), Builder()
    plans = [_single_plan(rng)] if rooms == 1 else _floor_plans(rng, rooms)
    height, trim = (
        rng.uniform(2.4, 3.1),
        materials.paint(rng, materials.white(rng)) if rng.random() < 0.75 else materials.wood(rng),
    )
    layouts = [Layout(builder, rng, plan, height, _wall_finishes(rng, len(plan))) for plan in plans]
    ways_out = [_join(*pair, number, trim) for number, pair in enumerate(pairwise(layouts))]
    named: dict[str, int] = {}
    lights = []
    for number, layout in enumerate(layouts):
        builder.room = number
        ceiling = materials.paint(rng, materials.white(rng))
        _shape_ceiling(layout, ceiling, may_slope=rooms == 1)
        _add_openings(layout, [wall for wall in layout.walls if _is_outer(wall, layouts)], trim)
        _furnish(layout)
        _decorate(layout)
        if rng.random() < 0.12:
            ceiling = materials.tiles(rng, 0.6)._replace(colour=ceiling.colour, variety=0.03)
        floor, skirting_m = materials.flooring(rng), float(rng.choice([0, 0.06, 0.09, 0.13]))
        named["floor"], _ = layout.close(floor, ceiling, trim, skirting_m, named.get("floor"))
        lights.append(layout.light())
    spaces = [layout.space(way) for layout, way in zip(layouts, [*ways_out, None], strict=True)]
    glasses = _hang_mirrors(layouts) if mirrors else ()
    scene = replace(Scene.assemble(builder, spaces, lights, named), mirrors=glasses)
    if not window_view:
        return scene
    corners = np.vstack(plans)
    outdoors = neighbourhood(rng, corners.mean(0), np.linalg.norm(corners - corners.mean(0), axis=1).max())
    return replace(scene, panes=tuple(pane for layout in layouts for pane in layout.panes), outdoors=outdoors)


def _rectangle(left: float, front: float, right: float, back: float) -> np.ndarray:
    return np.array([[left, front], [right, front], [right, back], [left, back]], float)


def _single_plan(rng: Generator) -> np.ndarray:
    width, depth, kind = rng.uniform(3.6, 6.2), rng.uniform(3.3, 5.0), rng.random()
    corners = _rectangle(0, 0, width, depth)
    if kind < 0.25:  # L-shaped
        x, y = width * rng.uniform(0.45, 0.7), depth + rng.uniform(0.8, 2.0)
        return np.vstack([corners[:3], [[x, depth], [x, y], [0, y]]])
    if kind < 0.45:  # skewed
        corners[2] += rng.uniform(0.4, 1.3), rng.choice([0, rng.uniform(0.4, 1.2)])
    elif kind < 0.55:  # one corner cut off
        return np.vstack([corners[:2], corners[2] - np.diag(rng.uniform(0.7, 1.3, 2))[::-1], corners[3]])
    elif kind < 0.7:  # a chimney breast
        x, y = width * rng.uniform(0.25, 0.45), depth + rng.uniform(0.2, 0.45)
        return np.vstack([corners[:2], [[width, y], [x + 1.1, y], [x + 1.1, depth], [x, depth], [x, y], [0, y]]])
    return corners


def _floor_plans(rng: Generator, rooms: int) -> list[np.ndarray]:
    """Cells of a grid, in an order that snakes through it."""
    columns = int(np.ceil(np.sqrt(rooms)))
    x, y = np.cumsum(rng.uniform(4.0, 5.8, columns + 1)), np.cumsum(rng.uniform(3.7, 5.0, columns + 1))
    x, y = x - x[0], y - y[0]
    cells = [(i if j % 2 == 0 else columns - 1 - i, j) for j in range(columns) for i in range(columns)]
    return [_rectangle(x[i], y[j], x[i + 1] - WALL_THICKNESS_M, y[j + 1] - WALL_THICKNESS_M) for i, j in cells[:rooms]]


def _behind(wall: Wall) -> shapely.Point:
    return shapely.Point(transform(wall.frame, np.array([wall.length / 2, -2 * WALL_THICKNESS_M, 0]))[:2])


def _is_outer(wall: Wall, layouts: list[Layout]) -> bool:
    return not any(layout.outline.contains(_behind(wall)) for layout in layouts)


def _join(first: Layout, second: Layout, number: int, trim: Material) -> np.ndarray:
    """Open a doorway between rooms `number` and `number + 1`, and return a point on each side of it."""
    share, points = first.rng.uniform(0.35, 0.65), []
    for side, (layout, other) in enumerate(((first, second), (second, first))):
        wall = next(wall for wall in layout.walls if other.outline.contains(_behind(wall)))
        middle = wall.length * (1 - share if side else share)
        patch = Patch(middle - 0.5, middle + 0.5, 0, 2.05)
        layout.builder.room = number + side
        fittings.doorway(layout.builder, wall, patch, trim)
        points.append(transform(wall.frame, np.array([middle, 0.6, 0]))[:2])
        layout.clear_before(wall, patch)
        layout.extend_route(points[-1])
    return np.array(points)


def _wall_finishes(rng: Generator, count: int) -> list[Material]:
    kind = rng.random()
    usual = (
        materials.wallpaper(rng)
        if kind < 0.1
        else materials.paint(rng, materials.pastel(rng) if kind < 0.5 else materials.white(rng))
    )
    finishes = [usual] * count
    if rng.random() < 0.35:
        accents = (
            materials.paint(rng, materials.muted(rng)),
            materials.wallpaper(rng),
            materials.bricks(rng),
            materials.planks(rng),
            materials.tiles(rng, 0.2),
        )
        finishes[rng.integers(count)] = accents[rng.choice(5, p=[0.45, 0.2, 0.13, 0.1, 0.12])]
    return finishes


def _shape_ceiling(layout: Layout, material: Material, may_slope: bool) -> None:
    rng, wall, kind, top = layout.rng, layout.walls[0], layout.rng.random(), layout.height
    if kind < 0.22 and may_slope:
        layout.slope_ceiling(wall, rng.uniform(1.5, 1.9), np.radians(rng.uniform(28, 45)), material)
    elif kind < 0.4:  # a soffit
        bottom = max(2.25, top - rng.uniform(0.2, 0.4))
        fittings.slab(
            layout.builder,
            wall,
            Patch(-0.05, wall.length + 0.05, bottom, top + 0.01),
            -0.01,
            rng.uniform(0.3, 0.7),
            material,
        )
        wall.taken.append(Patch(0, wall.length, bottom, top))
    elif kind < 0.55:  # beams
        (left, _, right, back), beam = layout.outline.bounds, material if rng.random() < 0.6 else materials.wood(rng)
        width, drop = rng.uniform(0.1, 0.3), rng.uniform(0.1, 0.18)
        for y in np.linspace(wall.frame[1, 3], back, rng.integers(3, 6))[1:-1]:
            layout.builder.box(np.eye(4), (left - 0.05, y, top - drop), (right + 0.05, y + width, top + 0.01), beam)
    lamp, glow = (
        placement((*layout.centre, layout.headroom(shapely.Point(layout.centre)))),
        Material(materials.white(rng), glow=4.0),
    )
    if rng.random() < 0.6:
        layout.builder.blob(lamp, (0.19, 0.19, 0.09), glow, sides=16)
    else:
        layout.builder.box(lamp, (-0.55, -0.12, -0.05), (0.55, 0.12, 0.01), glow)


def _add_openings(layout: Layout, outer_walls: list[Wall], trim: Material) -> None:
    rng = layout.rng
    for _ in range(rng.integers(1, 3)):
        if found := layout.find_patch(rng.uniform(0.75, 0.95), 0, 2.03, outer_walls):
            fittings.door(layout.builder, rng, *found, trim)
            layout.clear_before(*found)
    for _ in range(rng.integers(1, 3)):
        if found := layout.find_patch(
            rng.uniform(0.8, 1.9), rng.uniform(0.75, 1.1), rng.uniform(1.95, 2.2), outer_walls
        ):
            add_window(layout, *found, trim)


def add_window(layout: Layout, wall: Wall, patch: Patch, trim: Material) -> None:
    layout.panes.append(fittings.window(layout.builder, layout.rng, wall, patch, trim))
    layout.windows.append(transform(wall.frame, np.array([(patch.left + patch.right) / 2, 0.55, 1.55])))


def _furnish(layout: Layout) -> None:
    rng = layout.rng
    for _ in range(4 if rng.random() < 0.55 else 0):
        width, depth, frame = rng.uniform(1.4, 2.6), rng.uniform(0.9, 1.8), layout.random_frame()
        if layout.outline.contains(footprint(frame, width, depth)):
            layout.builder.box(frame, (0, 0, -0.01), (width, depth, 0.01), materials.patterned(rng))
            break
    fullness = rng.uniform(0.6, 1.2)
    for name in (*_USES[rng.integers(len(_USES))], *rng.choice(list(_PIECES), 4)):
        if rng.random() < fullness:
            piece, least, greatest, at_wall = _PIECES[name]
            put = layout.put_against_wall if rng.random() < at_wall else layout.put_anywhere
            put(piece, tuple(rng.uniform(least, greatest)))


def _decorate(layout: Layout) -> None:
    rng = layout.rng
    hangings = (
        [fittings.picture] * rng.integers(6)
        + [fittings.board] * (rng.random() < 0.35)
        + [fittings.wall_shelf] * rng.integers(3)
    )
    wanted = [(hang, rng.uniform(0.35, 1.2), rng.uniform(1.1, 1.5), rng.uniform(0.3, 0.8)) for hang in hangings]
    for hang, width, bottom, height in wanted + [(fittings.socket, 0.085, z, 0.085) for z in (0.3, 0.3, 1.15)]:
        if found := layout.find_patch(width, bottom, bottom + height):
            hang(layout.builder, rng, *found)
            found[0].taken.append(found[1].grown(0.05))


def _hang_mirrors(layouts: list[Layout]) -> tuple[int, ...]:
    """The largest that fits in each room. Returns their plane ids."""
    sizes = (1.2, 0.6, 1.9), (0.7, 0.4, 1.9), (1.1, 1.1, 1.9), (0.6, 1.1, 1.9), (0.4, 1.25, 1.8)  # width, bottom, top
    glasses = []
    for number, layout in enumerate(layouts):
        layout.builder.room = number
        if found := next(filter(None, (layout.find_patch(*size) for size in sizes for _ in range(3))), None):
            glasses.append(fittings.mirror(layout.builder, layout.rng, *found))
    return tuple(glasses)
