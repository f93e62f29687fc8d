"""What windows look out on: a lawn, trees and blocks of flats, under a clouded sky."""

import numpy as np
from numpy.random import Generator

from neuralplane.synthetic import materials
from neuralplane.synthetic.faces import Builder, placement
from neuralplane.synthetic.materials import BLOCKS, Material
from neuralplane.synthetic.scene import Scene

GROUND_M = -3.0  # the rooms are one storey up
SKY_M = 400.0


def neighbourhood(rng: Generator, centre: np.ndarray, radius: float) -> Scene:
    """The surroundings of a building that reaches `radius` from `centre` (2,). They shine, and so need no lights."""
    builder, ground = Builder(), placement((*centre, GROUND_M))
    sky = Material((0.78, 0.87, 1.0), noise=0.3, noise_m=(150.0, 60.0), glow=2.5)
    builder.box(ground, (-SKY_M, -SKY_M, -1), (SKY_M, SKY_M, SKY_M), sky)
    lawn = Material((0.45, 0.58, 0.3), noise=0.5, noise_m=(3.0, 3.0), glow=1.6)
    builder.panel(ground, (-SKY_M, -SKY_M, 0), np.diag([2 * SKY_M] * 3)[:2], lawn)
    for bearing in np.linspace(0, 2 * np.pi, 14, endpoint=False):
        facing = ground @ placement((0, 0, 0), bearing + rng.uniform(-0.1, 0.1))
        _block(builder, rng, facing @ placement((0, radius + rng.uniform(20, 50), 0), rng.uniform(-0.5, 0.5)))
        _tree(builder, rng, facing @ placement((rng.uniform(-5, 5), radius + rng.uniform(12, 20), 0)))
    return Scene.assemble(builder, [], [], {})


def _block(builder: Builder, rng: Generator, frame: np.ndarray) -> None:
    columns, storeys, glow = int(rng.integers(3, 6)), int(rng.integers(2, 6)), rng.uniform(1, 2.2)
    walls = materials.stone(rng)._replace(colour=materials.pastel(rng), noise_m=(2.0, 2.0), glow=glow)
    glass = Material((0.3, 0.35, 0.42), pattern=BLOCKS, cell_m=(0.7, 3.0), variety=0.6, glow=glow, seed=walls.seed)
    builder.box(frame, (-1.5 * columns, 0, 0), (1.5 * columns, 9, 3 * storeys + 0.5), walls)
    for column, storey in np.ndindex(columns, storeys):
        corner = 3 * column - 1.5 * columns + 0.8, -0.05, 3 * storey + 1
        builder.panel(frame, corner, [(1.4, 0, 0), (0, 0, 1.5)], glass)


def _tree(builder: Builder, rng: Generator, frame: np.ndarray) -> None:
    height, spread = rng.uniform(3, 5.5), rng.uniform(1, 2)
    builder.lathe(frame, [(0.2, 0), (0.12, height)], Material((0.35, 0.27, 0.2), glow=1.0), sides=6)
    leaves = Material((0.3, 0.48, 0.22), noise=0.9, noise_m=(0.6, 0.6), glow=rng.uniform(0.9, 1.8))
    builder.blob(frame @ placement((0, 0, height)), (spread, spread, 1.2 * spread), leaves)
