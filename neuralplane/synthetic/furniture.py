"""Furniture and clutter.

Each piece fills at most `size` (width, depth, height) in its own frame, where x runs from 0 to the width, y from its
back to its front, and z up from the floor. Clutter may stand on top of it, up to CLUTTER_HEIGHT_M high.
"""

from itertools import pairwise, product

import numpy as np
from numpy.random import Generator

from neuralplane.synthetic import materials
from neuralplane.synthetic.faces import Builder, placement
from neuralplane.synthetic.materials import Material

Size = tuple[float, float, float]

CLUTTER_HEIGHT_M = 0.35


def clutter(
    builder: Builder,
    rng: Generator,
    frame: np.ndarray,
    width: float,
    depth: float,
    count: int,
    height: float = CLUTTER_HEIGHT_M,
) -> None:
    """Small things on the rectangle from the frame's origin to (width, depth)."""
    for x in (np.arange(count) + rng.uniform(0.3, 0.7, count)) / max(count, 1):
        spot = frame @ placement(
            (0.08 + x * (width - 0.16), depth * rng.uniform(0.35, 0.65), 0), rng.uniform(-0.8, 0.8)
        )
        material = materials.art(rng)._replace(cell_m=(0.1, 0.1)) if rng.random() < 0.4 else materials.veneer(rng)
        radius, tall, kind = rng.uniform(0.035, 0.085), height * rng.uniform(0.35, 1), rng.integers(6)
        if kind == 0:
            builder.lathe(spot, [(radius, 0), (radius, tall * 0.7)], material, 10)
        elif kind == 1:
            widths = radius * np.array([0.7, 1, 0.95, rng.uniform(0.3, 0.6), rng.uniform(0.25, 0.7)])
            builder.lathe(spot, np.column_stack([widths, tall * np.array([0, 0.25, 0.55, 0.75, 1])]), material, 10)
        elif kind == 2:
            builder.blob(spot @ placement((0, 0, radius * 0.9)), (radius,) * 3, materials.fabric(rng), sides=10)
        elif kind == 3:
            builder.box(spot, (-radius * 1.5, -radius, 0), (radius * 1.5, radius, tall * 0.7), material)
        else:
            builder.box(spot, (-0.13, -0.09, 0), (0.13, 0.09, rng.uniform(0.01, 0.06)), materials.art(rng))


def _clutter_on(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    clutter(builder, rng, frame @ placement((0, 0, size[2])), size[0], size[1], int(rng.integers(int(2 + 3 * size[0]))))


def _legs(builder: Builder, frame: np.ndarray, size: Size, side: float, inset: float, material: Material) -> None:
    for x, y in product((inset, size[0] - inset - side), (inset, size[1] - inset - side)):
        builder.box(frame, (x, y, 0), (x + side, y + side, size[2]), material)


def cupboard(
    builder: Builder, rng: Generator, frame: np.ndarray, size: Size, material: Material, rows: int = 1
) -> None:
    """A carcass with doors or, given several rows, drawers. The gaps are drawn, as real ones would alias."""
    width, depth, height = size
    columns, handle = max(1, round(width / (0.5 if rows == 1 else 0.7))), materials.metal(rng)
    wide, tall = width / columns, height / rows
    front = material._replace(
        pattern=materials.BLOCKS,
        second=(0.15, 0.14, 0.13),
        cell_m=(wide, tall),
        corner_m=(-frame[:3, 0] @ frame[:3, 3], frame[2, 3]),
        noise_m=(min(material.noise_m), max(material.noise_m)) if rows == 1 else material.noise_m,
    )
    builder.box(frame, (0, 0, 0), (width, depth - 0.04, height), material, front)
    dx, dz = (0.07, 0.007) if rows > 1 else (0.007, 0.07)
    for column, row in product(range(columns), range(rows)):
        x, z = wide * (column + (0.5 if rows > 1 else 0.1 if column % 2 else 0.9)), tall * (row + 0.5)
        builder.box(frame, (x - dx, depth - 0.042, z - dz), (x + dx, depth - 0.015, z + dz), handle)


def wardrobe(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    cupboard(builder, rng, frame, size, materials.veneer(rng))


def sideboard(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    material, lift = materials.veneer(rng), float(rng.choice([0.03, 0.14]))
    _legs(builder, frame, (size[0], size[1] - 0.04, lift), 0.04, 0.02, material)
    cupboard(
        builder,
        rng,
        frame @ placement((0, 0, lift)),
        (size[0], size[1], size[2] - lift),
        material,
        int(rng.integers(1, 5)),
    )
    _clutter_on(builder, rng, frame, size)


def kitchen_units(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    width, depth, height = size
    material = materials.veneer(rng)
    builder.box(frame, (0.01, 0, 0), (width - 0.01, depth - 0.12, 0.1), materials.metal(rng))
    cupboard(
        builder,
        rng,
        frame @ placement((0.005, 0, 0.1)),
        (width - 0.01, depth, 0.76),
        material,
        int(rng.choice([1, 1, 3])),
    )
    builder.box(frame, (0, 0, 0.86), (width, depth - 0.01, 0.9), materials.stone(rng))
    builder.box(frame, (0, 0, 0.9), (width, 0.008, 1.45), materials.tiles(rng, rng.uniform(0.08, 0.2)))
    cupboard(builder, rng, frame @ placement((0, 0, 1.45)), (width, 0.37, height - 1.45), material)
    _clutter_on(builder, rng, frame, (width, depth, 0.9))


def shelves(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    width, depth, height = size
    material = materials.veneer(rng)
    builder.box(frame, (0.02, 0, 0), (width - 0.02, 0.015, height), material)
    for x in (0, width - 0.02):
        builder.box(frame, (x, 0, 0), (x + 0.02, depth, height), material)
    levels = np.linspace(0.07, height, max(2, round(height / 0.37)) + 1)
    for z in levels:
        builder.box(frame, (0.02, 0.015, z - 0.025), (width - 0.02, depth - 0.003, z), material)
    for z in levels[:-1]:
        if rng.random() < 0.3:
            clutter(builder, rng, frame @ placement((0.05, 0, z)), width - 0.1, depth, 2, 0.25)
            continue
        for left, right in pairwise(np.sort(rng.uniform(0.02, width - 0.02, 5))):
            top = (right + 1e-3, depth - rng.uniform(0.02, 0.1), z + rng.uniform(0.16, 0.26))
            builder.box(
                frame, (left, 0.02, z), top, materials.paint(rng, materials.pastel(rng)), materials.book_spines(rng)
            )


def _bare_table(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    material, under = materials.veneer(rng), size[2] - rng.uniform(0.02, 0.05)
    builder.box(frame, (0, 0, under), size, material)
    _legs(
        builder,
        frame,
        (size[0], size[1], under),
        rng.uniform(0.03, 0.07),
        0.03,
        material if rng.random() < 0.6 else materials.metal(rng),
    )
    if rng.random() < 0.5:
        builder.box(frame, (0.045, 0.045, under - 0.07), (size[0] - 0.045, size[1] - 0.045, under), material)


def table(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    _bare_table(builder, rng, frame, size)
    _clutter_on(builder, rng, frame, size)


def chair(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    width, depth, height = size
    material = materials.veneer(rng)
    _legs(builder, frame, (width, depth - 0.04, 0.42), 0.032, 0.005, material)
    builder.box(frame, (0, 0, 0.42), (width, depth, 0.455), material)
    back = frame @ placement((0, 0.035, 0.45), tilt=0.09)
    for x in (0.004, width - 0.036):
        builder.box(back, (x, 0, 0), (x + 0.032, 0.03, height - 0.46), material)
    builder.box(back, (0.036, 0.005, rng.uniform(0.05, 0.28)), (width - 0.036, 0.025, height - 0.47), material)
    if rng.random() < 0.5:
        builder.blob(
            frame @ placement((width / 2, depth / 2 + 0.02, 0.465)),
            (width / 2.1, depth / 2.3, 0.03),
            materials.fabric(rng),
            0.45,
        )


def dining_set(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    width, depth, _ = size
    table(builder, rng, frame @ placement((0, 0.4, 0)), (width, depth - 0.8, 0.75))
    style = rng.integers(1 << 30)
    for x, (y, yaw) in product((0.27, 0.73), ((0.3, 0), (depth - 0.3, np.pi))):
        if rng.random() < 0.8:
            seat = placement((x * width, y, 0), yaw + rng.normal(0, 0.25)) @ placement((-0.21, -0.22, 0))
            chair(builder, np.random.default_rng(style), frame @ seat, (0.42, 0.44, 0.9))


def _screen(builder: Builder, rng: Generator, frame: np.ndarray, width: float) -> None:
    case = materials.paint(rng, (0.13, 0.13, 0.14))
    picture = materials.art(rng)._replace(glow=1.0) if rng.random() < 0.3 else Material((0.17, 0.18, 0.2))
    builder.box(frame, (-0.11, -0.08, 0), (0.11, 0.08, 0.015), case)
    builder.box(frame, (-0.03, -0.04, 0), (0.03, -0.01, 0.2), case)
    builder.box(
        frame @ placement((0, 0, 0.1), tilt=0.06),
        (-width / 2, -0.01, 0),
        (width / 2, 0.02, width * 0.57),
        case,
        picture,
    )


def desk(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    """A desk with a monitor, and a chair in front of it."""
    width, depth, _ = size
    _bare_table(builder, rng, frame, (width, 0.68, 0.74))
    _screen(builder, rng, frame @ placement((width * 0.55, 0.2, 0.74), rng.normal(0, 0.25)), rng.uniform(0.45, 0.6))
    keys = Material((0.2, 0.2, 0.2), (0.5, 0.5, 0.5), materials.BLOCKS, (0.02, 0.02))
    builder.box(
        frame @ placement((width * 0.55, 0.5, 0.74), rng.normal(0, 0.15)), (-0.2, -0.07, 0), (0.2, 0.07, 0.02), keys
    )
    clutter(builder, rng, frame @ placement((0, 0, 0.74)), width * 0.3, 0.68, int(rng.integers(3)))
    seat = placement((width / 2, depth - 0.33, 0), np.pi + rng.normal(0, 0.5)) @ placement((-0.22, -0.22, 0))
    chair(builder, rng, frame @ seat, (0.44, 0.45, 0.92))


def television(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    cupboard(builder, rng, frame, (size[0], size[1], 0.48), materials.veneer(rng), 2)
    _screen(builder, rng, frame @ placement((size[0] / 2, size[1] / 2, 0.48), rng.normal(0, 0.08)), size[0] * 0.7)


def _upholster(builder: Builder, frame: np.ndarray, low: Size, high: Size, material: Material, soft: bool) -> None:
    if soft:
        builder.blob(frame @ placement(np.add(low, high) / 2), np.subtract(high, low) * 0.52, material, 0.25, 24)
    else:
        builder.box(frame, low, high, material)


def sofa(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    width, depth, height = size
    cloth, arm, soft = materials.fabric(rng), rng.uniform(0.12, 0.22), rng.random() < 0.55
    _legs(builder, frame, (width, depth, 0.08), 0.05, 0.05, materials.wood(rng))
    builder.box(frame, (0.03, 0.02, 0.07), (width - 0.03, depth - 0.04, 0.29), cloth)
    builder.box(frame, (0.04, 0, 0.08), (width - 0.04, 0.14, height - 0.08), cloth)
    for x in (0, width - arm):
        _upholster(builder, frame, (x, 0.01, 0.06), (x + arm, depth - 0.01, 0.6), cloth, soft)
    for left, right in pairwise(np.linspace(arm, width - arm, max(1, round(width / 0.8)) + 1)):
        _upholster(builder, frame, (left + 0.005, 0.14, 0.29), (right - 0.005, depth - 0.02, 0.44), cloth, soft)
        back = frame @ placement((0, 0.16, 0.42), tilt=0.22)
        _upholster(builder, back, (left + 0.005, 0, 0), (right - 0.005, 0.16, height - 0.45), cloth, soft)
        if rng.random() < 0.5:
            spot = placement((rng.uniform(left + 0.2, right - 0.2), 0.38, 0.6), rng.normal(0, 0.3), 0.45)
            builder.blob(frame @ spot, (0.2, 0.07, 0.19), materials.patterned(rng), 0.55)


def bed(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    width, depth, height = size
    material, sheet = materials.veneer(rng), materials.paint(rng, materials.white(rng))
    cover = materials.patterned(rng) if rng.random() < 0.6 else materials.fabric(rng)
    builder.box(frame, (0, 0, 0), (width, 0.05, height), material)
    builder.box(frame, (0.02, 0.05, 0.05), (width - 0.02, depth - 0.02, 0.3), material)
    builder.box(frame, (0.05, 0.05, 0.3), (width - 0.05, depth - 0.08, 0.5), sheet)
    _upholster(builder, frame, (0, 0.6, 0.25), (width, depth, 0.58), cover, rng.random() < 0.6)
    for x in (0.5,) if width < 1.3 else (0.27, 0.73):
        spot = placement((x * width, 0.3, 0.58), rng.normal(0, 0.1), -rng.uniform(0.1, 0.6))
        builder.blob(frame @ spot, (0.3, 0.21, 0.08), sheet if rng.random() < 0.6 else cover, 0.55)


def plant(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    width, _, height = size
    centre = frame @ placement((width / 2, width / 2, 0))
    builder.lathe(centre, [(0.1, 0), (0.15, 0.3)], materials.stone(rng))
    builder.lathe(centre, [(0.015, 0.3), (0.008, height - 0.2)], materials.wood(rng), 5)
    green = Material((rng.uniform(0.15, 0.35), rng.uniform(0.35, 0.5), 0.17), noise=0.4, seed=int(rng.integers(1000)))
    for z in np.linspace(0.35, height - 0.2, 16):
        half = width * rng.uniform(0.17, 0.27)
        leaf = placement((0, 0, z), rng.uniform(0, 2 * np.pi), rng.uniform(-0.3, 0.9)) @ placement((0, half, 0))
        builder.blob(centre @ leaf, (half * 0.45, half, 0.008), green, sides=6)


def floor_lamp(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    width, _, height = size
    centre, stand = frame @ placement((width / 2, width / 2, 0)), materials.metal(rng)
    builder.lathe(centre, [(0.13, 0), (0.12, 0.025)], stand)
    builder.lathe(centre, [(0.012, 0), (0.012, height - 0.2)], stand, 6)
    shade = Material(materials.pastel(rng), glow=float(rng.choice([0, 2.0])))
    builder.lathe(centre, [(width / 2, height - 0.28), (width * rng.uniform(0.25, 0.5), height)], shade, 16)


def pouffe(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    """A round seat, a bag or a bin."""
    radius, height = min(size[:2]) / 2, size[2]
    if rng.random() < 0.5:
        builder.lathe(
            frame @ placement((radius, radius, 0)), [(radius * 0.8, 0), (radius, height)], materials.fabric(rng), 16
        )
    else:
        spot = frame @ placement((radius, radius, height * 0.45))
        builder.blob(spot, (radius, radius, height / 2), materials.patterned(rng), rng.uniform(0.5, 1), 16)


def cartons(builder: Builder, rng: Generator, frame: np.ndarray, size: Size) -> None:
    for level, share in enumerate((0.38, 0.3)[: rng.integers(1, 3)]):
        spot = frame @ placement((size[0] / 2, size[1] / 2, level * size[2] / 2), rng.uniform(-0.4, 0.4))
        material = materials.art(rng) if rng.random() < 0.4 else materials.paint(rng, (0.68, 0.55, 0.4))
        builder.box(
            spot, (-size[0] * share, -size[1] * share, 0), (size[0] * share, size[1] * share, size[2] / 2), material
        )
