"""Fixed scenes, whose hard cases are known by name."""

from dataclasses import replace

import numpy as np

from neuralplane.synthetic import fittings, furniture, materials
from neuralplane.synthetic.faces import Builder, placement
from neuralplane.synthetic.fittings import Patch
from neuralplane.synthetic.layout import WORLD, Layout, footprint
from neuralplane.synthetic.materials import BLOCKS, SHAPES, Material
from neuralplane.synthetic.random_rooms import add_window
from neuralplane.synthetic.scene import Scene

_WHITE = Material((0.93, 0.93, 0.91), noise=0.01, noise_m=(0.5, 0.5))
_OAK = Material((0.7, 0.54, 0.37), (0.38, 0.28, 0.2), BLOCKS, (1.1, 0.13), 0.25, 1.0, 0.2, (0.45, 0.045))


def showcase_room() -> Scene:
    """A living room with a sloped ceiling, a skewed wall, a board 5 cm off its wall, and a flush door and picture."""
    rng, builder = np.random.default_rng(5), Builder()
    cream, green = _WHITE._replace(colour=(0.9, 0.87, 0.8)), _WHITE._replace(colour=(0.66, 0.74, 0.7))
    layout = Layout(builder, rng, np.array([[0, 0], [4.2, 0], [5.2, 3.9], [0, 3.9]]), 2.6, [cream, green, cream, cream])
    low, skewed, far, side = layout.walls

    door, leaf = Patch(0.5, 1.4, 0, 2.03), Material((0.55, 0.38, 0.25), noise=0.22, noise_m=(0.045, 0.5))
    canvas = Material((0.85, 0.8, 0.65), (0.5, 0.35, 0.35), SHAPES, (0.28, 0.28), 0.9, noise=0.25)
    named = {
        "sloped_ceiling": layout.slope_ceiling(low, 1.65, np.radians(33), _WHITE),
        "door": fittings.inlay(builder, side, door, leaf),
        "picture": fittings.inlay(builder, skewed, Patch(1.5, 2.7, 1.1, 1.9), canvas),
        "board": fittings.board(builder, rng, far, Patch(3.2, 4.6, 1.0, 1.9), front=0.05),
    }
    fittings.handle(builder, rng, side, door, 0)
    add_window(layout, far, Patch(1.2, 2.5, 0.95, 2.1), _WHITE)

    rug = Material((0.45, 0.5, 0.58), (0.75, 0.7, 0.6), SHAPES, (0.3, 0.3), 0.3, noise=0.15)
    builder.box(WORLD, (1.3, 1.1, -0.01), (3.3, 2.4, 0.008), rug)
    layout.put(furniture.sofa, placement((1.2, 0.03, 0)), (2.1, 0.9, 0.85))
    layout.put(furniture.table, placement((1.9, 1.35, 0), 0.35), (1.1, 0.65, 0.45))
    layout.put(furniture.sideboard, skewed.frame @ placement((1.35, 0.02, 0)), (1.5, 0.45, 0.75))
    layout.put(furniture.shelves, side.frame @ placement((1.75, 0.02, 0)), (1.0, 0.33, 1.8))
    layout.put(furniture.table, far.frame @ placement((1.15, 0.15, 0)), (1.4, 0.7, 0.74))
    layout.put(furniture.chair, placement((3.0, 2.55, 0), -0.4), (0.44, 0.45, 0.88))
    layout.put(furniture.plant, placement((4.25, 3.2, 0)), (0.6, 0.6, 1.3))
    layout.put(furniture.floor_lamp, placement((0.5, 0.3, 0)), (0.4, 0.4, 1.5))

    named["floor"], (_, skewed_id, far_id, side_id) = layout.close(_OAK, _WHITE, _WHITE, 0.08)
    named |= {"skewed_wall": skewed_id, "picture_wall": skewed_id, "board_wall": far_id, "door_wall": side_id}
    return Scene.assemble(builder, [layout.space()], [layout.light()], named)


def bare_object() -> Scene:
    """One plain cabinet, with nothing on it to match, in the middle of an empty room."""
    rng, builder = np.random.default_rng(1), Builder()
    layout = Layout(builder, rng, np.array([[-2.4, -2.2], [2.4, -2.2], [2.4, 2.2], [-2.4, 2.2]]), 2.6, [_WHITE] * 4)
    frame, grey = placement((0, 0, 0), 0.3) @ placement((-0.45, -0.28, 0)), Material((0.76, 0.78, 0.8))
    front = builder.box(frame, (0, 0, 0), (0.9, 0.56, 0.85), grey)
    layout.furniture.append(footprint(frame, 0.9, 0.56))
    floor, _ = layout.close(materials.fabric(rng)._replace(colour=(0.5, 0.47, 0.43), noise=0.2), _WHITE, _WHITE, 0.08)
    named = {"floor": floor, "object_front": front, "object_top": front + 1}
    return Scene.assemble(builder, [replace(layout.space(), centre=np.zeros(2))], [layout.light()], named)


def hall() -> Scene:
    """A hall of 25 × 15 × 7 m, with brick at its ends, and banners and high windows on its painted sides."""
    rng, builder = np.random.default_rng(2), Builder()
    corners, bricks = np.array([[0, 0], [25, 0], [25, 15], [0, 15.0]]), materials.bricks(rng)
    layout = Layout(builder, rng, corners, 7, [_WHITE, bricks, _WHITE, bricks])
    for wall in layout.walls[::2]:
        for left in np.arange(1.5, 23, 4.7):
            add_window(layout, wall, Patch(left, left + 3, 4, 6), _WHITE)
            fittings.picture(builder, rng, wall, Patch(left + 0.5, left + 2.5, 1.3, 3))
    for wall in layout.walls[1::2]:
        fittings.door(builder, rng, wall, Patch(6.5, 8.5, 0, 2.4), _WHITE)
    for _ in range(6):
        layout.put_against_wall(furniture.table, (1.8, 0.8, 0.75))
    floor, _ = layout.close(_OAK, materials.tiles(rng, 1.2), _WHITE, 0.12)
    return Scene.assemble(builder, [layout.space()], [layout.light()], {"floor": floor})
