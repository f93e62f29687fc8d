"""Procedural textures. They are hashed from position, so they never repeat.

Each takes a point (x, y) on the surface and the extent (dx, dy) of the pixel there, in metres. Detail that is finer
than the pixel fades to its mean, so nothing aliases.
"""

import numpy as np

from neuralplane.synthetic.materials import BLOCKS, SHAPES, STRIPES
from neuralplane.synthetic.tracing import Vector, kernel, scaled, step, vector

JOINT_M = 0.005


@kernel
def _hash(i: float, j: float, seed: int) -> float:
    """A number in [-0.5, 0.5) for the cell with whole coordinates (i, j)."""
    h = (int(i) * 374761393 + int(j) * 668265263 + seed * 1442695041) & 0xFFFFFFFF
    h = ((h ^ (h >> 13)) * 1274126177) & 0xFFFFFFFF
    h = ((h ^ (h >> 16)) * 1103515245) & 0xFFFFFFFF
    return h / 2.0**32 - 0.5


@kernel
def _saturate(x: float) -> float:
    return min(max(x, 0.0), 1.0)


@kernel
def _mix(a: Vector, b: Vector, share: float) -> Vector:
    return step(scaled(a, 1 - share), b, share)


@kernel
def _noise(x: float, y: float, blur: float, seed: int) -> float:
    """Up to four octaves of value noise. Lengths are in cells of the coarsest."""
    total, strength = 0.0, 1.0
    for octave in range(4):
        if blur > 1.1:
            break
        i, j = np.floor(x), np.floor(y)
        a, b = (x - i) ** 2 * (3 - 2 * (x - i)), (y - j) ** 2 * (3 - 2 * (y - j))
        low = _hash(i, j, seed + octave) * (1 - a) + _hash(i + 1, j, seed + octave) * a
        high = _hash(i, j + 1, seed + octave) * (1 - a) + _hash(i + 1, j + 1, seed + octave) * a
        total += (low * (1 - b) + high * b) * strength * _saturate(2.2 - 2 * blur)
        x, y, blur, strength = 2.3 * x + 0.37, 2.3 * y + 0.71, 2.3 * blur, 0.8 * strength
    return total


@kernel
def _bands(x: float, blur: float, width: float) -> float:
    """The share of [x - blur / 2, x + blur / 2] that bands of this width, centred on whole numbers, cover."""
    a, b = x + (width - blur) / 2, x + (width + blur) / 2
    return ((np.floor(b) - np.floor(a)) * width + min(b - np.floor(b), width) - min(a - np.floor(a), width)) / blur


@kernel
def _varied(colour: Vector, i: float, j: float, seed: int, amount: float) -> Vector:
    """The colour of one cell: small amounts change its brightness, large ones its hue too."""
    tint = _hash(i, j, seed + 1), _hash(i, j, seed + 2), _hash(i, j, seed + 3)
    return step(scaled(colour, 1 + amount * _hash(i, j, seed)), tint, 0.35 * min(amount, 1.0) ** 2)


@kernel
def _shapes(material: np.void, x: float, y: float, blur: float) -> Vector:
    """Three layers of discs and rectangles, each finer than the last. Lengths are in cells of the coarsest."""
    colour, second = vector(material["colour"]), vector(material["second"])
    for layer in range(3):
        i, j, seed = np.floor(x), np.floor(y), material["seed"] + 16 * layer
        width, height = 0.27 + 0.3 * _hash(i, j, seed), 0.27 + 0.3 * _hash(i, j, seed + 1)
        a = abs(x - i - 0.5 - (0.9 - 2 * width) * _hash(i, j, seed + 2))
        b = abs(y - j - 0.5 - (0.9 - 2 * height) * _hash(i, j, seed + 3))
        kind = _hash(i, j, seed + 4)
        inside = min(width - a, height - b) if kind > 0.25 else min(width, height) - np.sqrt(a * a + b * b)
        cover = _saturate(0.5 + inside / blur) if kind > -0.5 + 0.25 * layer else 0.0
        sharp = _saturate(2.4 - 2.6 * blur)
        ink = _varied(second, i, j, seed + 5, 1.5 * material["variety"] * sharp)
        colour = _mix(colour, ink, cover * sharp + (0.2 - 0.05 * layer) * (1 - sharp))
        x, y, blur = 2.1 * x + 0.9 * y + 0.3, 2.1 * y - 0.9 * x + 0.6, 2.3 * blur
    return colour


@kernel
def albedo(material: np.void, x: float, y: float, dx: float, dy: float) -> Vector:
    """The colour of a material, as displayed."""
    colour, second, seed = vector(material["colour"]), vector(material["second"]), material["seed"]
    width, height = material["cell_m"][0], material["cell_m"][1]
    x, y = x - material["corner_m"][0], y - material["corner_m"][1]
    if material["pattern"] == BLOCKS:
        j = np.floor(y / height)
        along = x / width + material["stagger"] * _hash(0.0, j, seed)
        i = np.floor(along)
        # A block's own colour and grain fade out at its border, which softens the step to its neighbour.
        border = min((0.5 - abs(along - i - 0.5)) * width / dx, (0.5 - abs(y / height - j - 0.5)) * height / dy)
        own = _saturate(1.5 * border)
        colour = _mix(colour, _varied(colour, i, j, seed, material["variety"]), own)
        block = (1 - _bands(along, dx / width, JOINT_M / width)) * (
            1 - _bands(y / height, dy / height, JOINT_M / height)
        )
        colour = _mix(second, colour, block)
        seed += int(1e4 * _hash(i, j, seed + 7))
    elif material["pattern"] == SHAPES:
        colour = _shapes(material, x / width, y / height, max(dx / width, dy / height))
    elif material["pattern"] == STRIPES:
        colour = _mix(colour, second, _bands(x / width, dx / width, 0.4))
    width, height = material["noise_m"][0], material["noise_m"][1]
    return scaled(colour, 1 + material["noise"] * _noise(x / width, y / height, max(dx / width, dy / height), seed))
