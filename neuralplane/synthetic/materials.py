"""Materials, and random choices of the kinds that homes and offices have. Colours are as displayed, from 0 to 1."""

import colorsys
from typing import NamedTuple

import numpy as np

Colour = tuple[float, float, float]

PLAIN, BLOCKS, SHAPES, STRIPES = range(4)


class Material(NamedTuple):
    colour: Colour
    second: Colour = (0.0, 0.0, 0.0)  # of joints, stripes or shapes
    pattern: int = PLAIN
    cell_m: tuple[float, float] = (1.0, 1.0)  # size of a block, a stripe or the largest shapes
    variety: float = 0.0  # how much blocks or shapes differ in colour
    stagger: float = 0.0  # how far rows of blocks are shifted at random
    noise: float = 0.0  # strength of the grain over any pattern
    noise_m: tuple[float, float] = (0.1, 0.1)  # size of its coarsest octave
    glow: float = 0.0  # if positive, the surface shines this brightly and ignores the lighting
    seed: int = 0
    corner_m: tuple[float, float] = (0.0, 0.0)  # where a block starts, along the texture's axes


MATERIAL = np.dtype(
    [
        ("colour", float, 3),
        ("second", float, 3),
        ("pattern", int),
        ("cell_m", float, 2),
        ("variety", float),
        ("stagger", float),
        ("noise", float),
        ("noise_m", float, 2),
        ("glow", float),
        ("seed", int),
        ("corner_m", float, 2),
    ]
)


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1 << 20))


def _darker(colour: Colour, share: float) -> Colour:
    return colour[0] * share, colour[1] * share, colour[2] * share


def white(rng: np.random.Generator) -> Colour:
    return colorsys.hsv_to_rgb(rng.uniform(0.08, 0.16), rng.uniform(0, 0.08), rng.uniform(0.86, 0.96))


def pastel(rng: np.random.Generator) -> Colour:
    hue = rng.uniform(0.06, 0.15) if rng.random() < 0.65 else rng.uniform(0, 0.65)
    return colorsys.hsv_to_rgb(hue, rng.uniform(0.05, 0.3), rng.uniform(0.62, 0.92))


def muted(rng: np.random.Generator) -> Colour:
    hue = float(rng.choice([0.0, 0.07, 0.1, 0.58, 0.62, rng.uniform(0, 0.7)]))
    return colorsys.hsv_to_rgb(hue, rng.uniform(0.1, 0.72) ** 2, rng.uniform(0.22, 0.8))


def paint(rng: np.random.Generator, colour: Colour) -> Material:
    return Material(colour, noise=rng.uniform(0.004, 0.02), noise_m=(0.5, 0.5), seed=_seed(rng))


def metal(rng: np.random.Generator) -> Material:
    return Material(_darker((1.0, 1.0, 1.0), float(rng.choice([0.15, 0.25, 0.55, 0.7]))))


def wood(rng: np.random.Generator) -> Material:
    value = rng.uniform(0.3, 0.85)
    colour = colorsys.hsv_to_rgb(0.04 + 0.065 * value, rng.uniform(0.25, 0.6), value)
    return Material(colour, noise=rng.uniform(0.08, 0.22), noise_m=(0.5, 0.045), seed=_seed(rng))


def fabric(rng: np.random.Generator) -> Material:
    colour = muted(rng) if rng.random() < 0.7 else pastel(rng)
    return Material(colour, noise=rng.uniform(0.04, 0.2), noise_m=(rng.uniform(0.03, 0.15),) * 2, seed=_seed(rng))


def stone(rng: np.random.Generator) -> Material:
    colour = _darker(white(rng), rng.uniform(0.3, 1))
    return Material(colour, noise=rng.uniform(0.08, 0.3), noise_m=(rng.uniform(0.04, 0.3),) * 2, seed=_seed(rng))


def planks(rng: np.random.Generator) -> Material:
    base, cell = wood(rng), (rng.uniform(0.6, 1.8), rng.uniform(0.07, 0.2))
    return base._replace(
        pattern=BLOCKS, second=_darker(base.colour, 0.55), cell_m=cell, variety=rng.uniform(0.1, 0.3), stagger=1.0
    )


def tiles(rng: np.random.Generator, side_m: float) -> Material:
    colour = pastel(rng) if rng.random() < 0.5 else _darker(white(rng), rng.uniform(0.5, 1))
    joints = _darker(colour, rng.uniform(0.45, 0.8))
    cell = side_m * rng.choice([1, 1, 2]), side_m
    return Material(
        colour, joints, BLOCKS, cell, rng.uniform(0.02, 0.18), 0.0, rng.uniform(0.02, 0.12), seed=_seed(rng)
    )


def bricks(rng: np.random.Generator) -> Material:
    colour = (0.6, 0.36, 0.28) if rng.random() < 0.6 else white(rng)
    return Material(colour, (0.7, 0.68, 0.63), BLOCKS, (0.23, 0.075), 0.25, 1.0, 0.15, seed=_seed(rng))


def art(rng: np.random.Generator) -> Material:
    cell = rng.uniform(0.15, 0.4)
    return Material(
        pastel(rng),
        muted(rng),
        SHAPES,
        (cell, cell),
        rng.uniform(0.4, 0.9),
        noise=0.25,
        noise_m=(0.2, 0.2),
        seed=_seed(rng),
    )


def patterned(rng: np.random.Generator) -> Material:
    """Cloth with a print or with stripes."""
    pattern, cell = (SHAPES, rng.uniform(0.1, 0.35)) if rng.random() < 0.7 else (STRIPES, rng.uniform(0.05, 0.2))
    return fabric(rng)._replace(pattern=pattern, second=muted(rng), cell_m=(cell, cell), variety=rng.uniform(0.1, 0.4))


def wallpaper(rng: np.random.Generator) -> Material:
    colour = pastel(rng)
    return patterned(rng)._replace(
        colour=colour, second=_darker(colour, rng.uniform(0.75, 0.92)), variety=0.08, noise=0.04
    )


def book_spines(rng: np.random.Generator) -> Material:
    return Material(
        muted(rng),
        (0.1, 0.1, 0.1),
        BLOCKS,
        (rng.uniform(0.025, 0.05), 50.0),
        1.2,
        noise=0.3,
        noise_m=(0.03, 0.05),
        seed=_seed(rng),
    )


def outdoors(rng: np.random.Generator) -> Material:
    """What a window shows: a bright blur, or blinds."""
    glow = rng.uniform(1.6, 5)
    if rng.random() < 0.3:
        return Material(white(rng), (0.6, 0.6, 0.6), BLOCKS, (50.0, 0.05), 0.05, glow=glow, seed=_seed(rng))
    return Material((0.88, 0.94, 1.0), noise=rng.uniform(0.05, 0.4), noise_m=(0.6, 0.6), glow=glow, seed=_seed(rng))


def flooring(rng: np.random.Generator) -> Material:
    choices = planks(rng), tiles(rng, rng.uniform(0.25, 0.6)), fabric(rng), stone(rng), paint(rng, pastel(rng))
    return choices[rng.choice(5, p=[0.42, 0.2, 0.25, 0.07, 0.06])]


def veneer(rng: np.random.Generator) -> Material:
    """What a piece of furniture is faced with."""
    choices = wood(rng), paint(rng, white(rng)), paint(rng, muted(rng))
    return choices[rng.choice(3, p=[0.55, 0.3, 0.15])]
