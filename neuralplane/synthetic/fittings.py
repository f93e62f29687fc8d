"""What is built into a wall or hung on it. In a wall's frame x runs along it, y points into the room and z is up."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from neuralplane.synthetic import furniture, materials
from neuralplane.synthetic.faces import Builder, placement
from neuralplane.synthetic.materials import Material

WALL_THICKNESS_M = 0.2


class Patch(NamedTuple):
    """A rectangle on a wall."""

    left: float
    right: float
    bottom: float
    top: float

    def grown(self, margin: float) -> Patch:
        return Patch(self.left - margin, self.right + margin, self.bottom - margin, self.top + margin)

    def overlaps(self, other: Patch) -> bool:
        return (
            self.left < other.right and other.left < self.right and self.bottom < other.top and other.bottom < self.top
        )


@dataclass
class Wall:
    frame: np.ndarray
    length: float
    material: Material
    holes: list[Patch] = field(default_factory=list)
    taken: list[Patch] = field(default_factory=list)  # covered by a fitting or hidden by furniture

    @classmethod
    def between(cls, start: np.ndarray, end: np.ndarray, material: Material) -> Wall:
        """The wall that has the room on its left."""
        x, y = end - start
        return cls(placement((*start, 0), np.arctan2(y, x)), float(np.hypot(x, y)), material)

    def build(self, builder: Builder, height: float, trim: Material, skirting_m: float) -> int:
        """Add the wall, less its holes, and its skirting boards. Returns its plane id."""
        ends = [0.0, *sorted(x for hole in self.holes if hole.bottom == 0 for x in hole[:2]), self.length]
        for left, right in zip(ends[::2], ends[1::2], strict=True) if skirting_m else ():
            builder.box(self.frame, (left, -0.01, 0), (right, 0.014, skirting_m), trim)
        holes = [
            np.array([self.length - h.right, self.length - h.left, h.bottom, h.top])
            / np.repeat([self.length, height], 2)
            for h in self.holes
        ]
        return sheet(builder, self, Patch(0, self.length, 0, height), 0, self.material, holes)


def sheet(
    builder: Builder, wall: Wall, patch: Patch, y: float, material: Material, holes: list[np.ndarray] | None = None
) -> int:
    """A rectangle parallel to the wall."""
    edges = [(patch.left - patch.right, 0, 0), (0, 0, patch.top - patch.bottom)]
    return builder.panel(wall.frame, (patch.right, y, patch.bottom), edges, material, holes or ())


def slab(
    builder: Builder,
    wall: Wall,
    patch: Patch,
    back: float,
    front: float,
    material: Material,
    face: Material | None = None,
) -> int:
    return builder.box(wall.frame, (patch.left, back, patch.bottom), (patch.right, front, patch.top), material, face)


def inlay(builder: Builder, wall: Wall, patch: Patch, material: Material) -> int:
    """A rectangle exactly in the plane of the wall, with a plane id of its own."""
    wall.holes.append(patch)
    wall.taken.append(patch)
    builder.flush.append(sheet(builder, wall, patch, 0, material))
    return builder.flush[-1]


def surround(
    builder: Builder, wall: Wall, patch: Patch, width: float, back: float, front: float, material: Material
) -> None:
    """A frame around a patch. One that starts at the floor has no sill."""
    left, right, bottom, top = patch
    bars = [
        Patch(left - width, left, bottom, top),
        Patch(right, right + width, bottom, top),
        Patch(left - width, right + width, top, top + width),
    ]
    for bar in bars + [Patch(left - width, right + width, bottom - width, bottom)] * (bottom > 0):
        slab(builder, wall, bar, back, front, material)


def recess(builder: Builder, wall: Wall, patch: Patch, depth: float, material: Material) -> None:
    """Cut a hole in the wall and line its sides."""
    wall.holes.append(patch)
    left, right, bottom, top = patch
    inwards, up, along = (0, depth, 0), (0, 0, top - bottom), (right - left, 0, 0)
    builder.panel(wall.frame, (left, -depth, bottom), [inwards, up], material)
    builder.panel(wall.frame, (right, -depth, bottom), [up, inwards], material)
    builder.panel(wall.frame, (left, -depth, top), [inwards, along], material)
    if bottom > 0:
        builder.panel(wall.frame, (left, -depth, bottom), [along, inwards], material)


def doorway(builder: Builder, wall: Wall, patch: Patch, trim: Material) -> None:
    """This room's half of an opening through the wall."""
    recess(builder, wall, patch, WALL_THICKNESS_M / 2, trim)
    surround(builder, wall, patch, 0.07, 0, 0.02, trim)
    wall.taken.append(patch.grown(0.1))


def door(builder: Builder, rng: Generator, wall: Wall, patch: Patch, trim: Material) -> None:
    doorway(builder, wall, patch, trim)
    leaf, y = materials.veneer(rng), -rng.uniform(0.01, 0.08)
    builder.flush.append(sheet(builder, wall, patch, y, leaf._replace(noise_m=leaf.noise_m[::-1])))
    if rng.random() < 0.5:
        for bottom, top in ((0.2, 0.85), (1.1, patch.top - 0.17)):
            surround(
                builder,
                wall,
                Patch(patch.left + 0.17, patch.right - 0.17, bottom, top),
                0.02,
                y - 0.01,
                y + 0.008,
                leaf,
            )
    handle(builder, rng, wall, patch, y)


def handle(builder: Builder, rng: Generator, wall: Wall, leaf: Patch, y: float) -> None:
    material = materials.metal(rng)
    slab(builder, wall, Patch(leaf.left + 0.05, leaf.left + 0.08, 0.97, 1.05), y, y + 0.035, material)
    slab(builder, wall, Patch(leaf.left + 0.05, leaf.left + 0.19, 1.0, 1.02), y + 0.035, y + 0.05, material)


def window(builder: Builder, rng: Generator, wall: Wall, patch: Patch, trim: Material) -> int:
    """Returns the plane id of its pane."""
    left, right, bottom, top = patch
    depth = rng.uniform(0.1, 0.19)
    recess(builder, wall, patch, depth, wall.material)
    pane = sheet(builder, wall, patch, -depth, materials.outdoors(rng))
    surround(builder, wall, patch.grown(-0.05), 0.055, -depth - 0.005, 0.04 - depth, trim)
    for x in np.linspace(left, right, round((right - left) / 0.65) + 1)[1:-1]:
        slab(builder, wall, Patch(x - 0.03, x + 0.03, bottom, top), -depth - 0.005, 0.035 - depth, trim)
    slab(builder, wall, Patch(left - 0.04, right + 0.04, bottom - 0.03, bottom + 0.004), -depth, 0.04, trim)
    wall.taken.append(patch.grown(0.1))
    if rng.random() < 0.4:
        ribs = materials.paint(rng, trim.colour)._replace(
            pattern=materials.STRIPES, second=(0.65, 0.65, 0.63), cell_m=(0.04, 1.0)
        )
        slab(builder, wall, Patch(left + 0.1, right - 0.1, 0.15, bottom - 0.12), 0.01, 0.055, trim, ribs)
    if rng.random() < 0.45:
        cloth, hem = materials.fabric(rng), float(rng.choice([0.05, bottom - 0.15]))
        for x in (left - 0.25, right - 0.15):
            _curtain(builder, rng, wall, Patch(x, x + 0.4, hem, top + 0.1), cloth)
    return pane


def _curtain(builder: Builder, rng: Generator, wall: Wall, patch: Patch, cloth: Material) -> None:
    x = np.linspace(patch.right, patch.left, 25)
    y = 0.09 + 0.03 * np.sin(np.cumsum(rng.uniform(0.7, 1.5, len(x))))
    outline = np.vstack([np.column_stack([x, y]), [patch.left, 0.03], [patch.right, 0.03]])
    rings = [np.column_stack([outline, np.full(len(outline), z)]) for z in np.linspace(patch.bottom, patch.top, 4)]
    builder.tube(wall.frame, np.array(rings), cloth)
    wall.taken.append(patch)


def picture(builder: Builder, rng: Generator, wall: Wall, patch: Patch) -> None:
    framed = rng.random() < 0.6
    front = 0.012 if framed else float(rng.choice([0.004, 0.03]))
    builder.flush.append(slab(builder, wall, patch, -0.005, front, materials.art(rng)))
    if framed:
        surround(builder, wall, patch, rng.uniform(0.015, 0.05), -0.005, 0.025, materials.veneer(rng))


def board(builder: Builder, rng: Generator, wall: Wall, patch: Patch, front: float = 0.025) -> int:
    """A whiteboard or a pinboard whose face is `front` metres off the wall. Returns the id of that face."""
    colour = materials.white(rng) if rng.random() < 0.5 else (0.7, 0.55, 0.38)
    face = materials.art(rng)._replace(colour=colour, noise=0.05)
    return slab(builder, wall, patch, front - 0.02, front, materials.metal(rng), face)


def mirror(builder: Builder, rng: Generator, wall: Wall, patch: Patch) -> int:
    """Returns the plane id of its glass."""
    surround(builder, wall, patch, 0.025, -0.005, 0.025, materials.veneer(rng))
    wall.taken.append(patch.grown(0.05))
    return sheet(builder, wall, patch, 0.012, materials.metal(rng))


def wall_shelf(builder: Builder, rng: Generator, wall: Wall, patch: Patch) -> None:
    slab(builder, wall, patch._replace(top=patch.bottom + 0.03), 0, 0.22, materials.veneer(rng))
    shelf = wall.frame @ placement((patch.left, 0, patch.bottom + 0.03))
    furniture.clutter(builder, rng, shelf, patch.right - patch.left, 0.22, int(rng.integers(1, 5)), 0.25)


def socket(builder: Builder, rng: Generator, wall: Wall, patch: Patch) -> None:
    slab(builder, wall, patch, -0.005, 0.01, Material(materials.white(rng)))
