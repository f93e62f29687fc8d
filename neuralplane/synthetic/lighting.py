"""Light maps: soft direct light with shadows, and ambient light with occlusion, baked once for each face."""

from typing import NamedTuple

import numpy as np
from numba import prange

from neuralplane.synthetic.faces import NON_PLANAR
from neuralplane.synthetic.tracing import (
    MAX_DEPTH,
    MISS,
    Vector,
    dot,
    kernel,
    parallel_kernel,
    row,
    scaled,
    step,
    trace,
    vector,
)

TEXEL_M = 0.07
OCCLUSION_RANGE_M = 0.7
AMBIENT_RAYS = 9
SHADOW_RAYS = 2
LAMPS_PER_ROOM = 3


class Lamp(NamedTuple):
    position: Vector
    colour: Vector
    radius: float


class RoomLight(NamedTuple):
    lamps: list[Lamp]
    ambient: Vector
    ambient_slope: Vector  # ambient light is stronger on faces that look this way


def lay_out_texels(faces: np.ndarray) -> None:
    """Give each face its place in the light map. A triangle has a texel at each corner."""
    counts = np.ceil(np.linalg.norm(faces["edges"], axis=2) / TEXEL_M).astype(int) + 1
    counts[faces["plane"] == NON_PLANAR] = 2
    faces["texels"] = counts
    faces["first_texel"] = np.cumsum(counts.prod(1)) - counts.prod(1)


def bake(nodes: np.ndarray, faces: np.ndarray, holes: np.ndarray, lights: list[RoomLight]) -> np.ndarray:
    """The light (T, 3) that falls on every texel."""
    lamps = np.array([[np.hstack(lamp) for lamp in light.lamps] for light in lights])
    ambient = np.array([light.ambient + light.ambient_slope for light in lights], float)
    owners = np.repeat(np.arange(len(faces)), faces["texels"].prod(1))
    samples, light = np.zeros((len(owners), 4)), np.zeros((len(owners), 3))
    _sample(nodes, faces, holes, owners, lamps, ambient, _spread_directions(9 * AMBIENT_RAYS), samples)
    _smooth(faces, samples, light)
    return light


def _spread_directions(count: int) -> np.ndarray:
    """A Fibonacci spiral over the upper half of the sphere."""
    z, angle = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z])


@kernel
def smooth_normal(face: np.void, u: float, v: float) -> Vector:
    corners = face["corner_normals"]
    normal = step(step(scaled(row(corners, 0), 1 - u - v), row(corners, 1), u), row(corners, 2), v)
    return scaled(normal, 1 / np.sqrt(dot(normal, normal) + 1e-30))


@kernel
def _texel_point(face: np.void, i: int, j: int) -> tuple[Vector, Vector]:
    """A point just off the face, and its normal. On flat faces it stays clear of the edges, where others join."""
    u, v = i / (face["texels"][0] - 1), j / (face["texels"][1] - 1)
    along, across = row(face["edges"], 0), row(face["edges"], 1)
    if face["plane"] != NON_PLANAR:
        u += (0.5 - u) * min(1.0, 0.01 / np.sqrt(dot(along, along)))
        v += (0.5 - v) * min(1.0, 0.01 / np.sqrt(dot(across, across)))
    normal = smooth_normal(face, u, v)
    return step(step(step(vector(face["origin"]), along, u), across, v), normal, 0.003), normal


@parallel_kernel
def _sample(
    nodes: np.ndarray,
    faces: np.ndarray,
    holes: np.ndarray,
    owners: np.ndarray,
    lamps: np.ndarray,
    ambient: np.ndarray,
    directions: np.ndarray,
    samples: np.ndarray,
) -> None:
    """Light at each texel, and a weight that is tiny inside solids.

    The nine texels of any 3 × 3 block use different directions, so that their mean has no noise.
    """
    for batch in prange(64):
        stack = np.empty(MAX_DEPTH, np.int64)
        for texel in range(np.int64(batch), len(owners), 64):
            face = faces[owners[texel]]
            i, j = divmod(texel - face["first_texel"], face["texels"][1])
            curved, room = face["plane"] == NON_PLANAR, face["room"]
            if curved and i + j == 2:
                continue
            point, normal = _texel_point(face, i, j)
            pattern = 4 if curved else i % 3 * 3 + j % 3
            shade, buried = 0.0, False
            for k in range(AMBIENT_RAYS):
                ray = row(directions, 9 * k + pattern)
                cosine = dot(ray, normal)
                ray = scaled(ray, np.sign(cosine))
                hit, distance = trace(nodes, faces, holes, stack, point, ray, OCCLUSION_RANGE_M)
                shade += (0.25 + abs(cosine)) * (1 - (distance / OCCLUSION_RANGE_M) ** 2) / (0.75 * AMBIENT_RAYS)
                buried |= hit != MISS and dot(vector(faces[hit]["normal"]), ray) > 0
            slope = ambient[room, 3], ambient[room, 4], ambient[room, 5]
            light = scaled(row(ambient, room), max(0.1, 1 - 0.8 * shade) * (1 + dot(normal, slope)))
            for lamp in range(0 if buried else lamps.shape[1]):
                centre = lamps[room, lamp, 0], lamps[room, lamp, 1], lamps[room, lamp, 2]
                colour = lamps[room, lamp, 3], lamps[room, lamp, 4], lamps[room, lamp, 5]
                for k in range(SHADOW_RAYS):
                    spread = row(directions, (9 * pattern + 4 * lamp) % len(directions))
                    ray = step(step(centre, spread, lamps[room, lamp, 6] * (2 * k - 1)), point, -1.0)
                    square = dot(ray, ray)
                    cosine = dot(ray, normal) / np.sqrt(square)
                    if cosine > 0 and trace(nodes, faces, holes, stack, point, ray, 1.0)[0] == MISS:
                        light = step(light, colour, cosine / (1 + 0.3 * square) / SHADOW_RAYS)
            samples[texel, 0], samples[texel, 1], samples[texel, 2] = light
            samples[texel, 3] = 1e-4 if buried else 1.0


@kernel
def _smooth(faces: np.ndarray, samples: np.ndarray, light: np.ndarray) -> None:
    for face in faces:
        first, rows, columns = face["first_texel"], face["texels"][0], face["texels"][1]
        if face["plane"] == NON_PLANAR:
            for c in range(3):
                for corner in range(3):
                    light[first + corner, c] = samples[first + corner, c]
                # With this fourth value, bilinear interpolation is linear over the triangle.
                light[first + 3, c] = samples[first + 1, c] + samples[first + 2, c] - samples[first, c]
            continue
        for i in range(rows):
            for j in range(columns):
                total, weight = (0.0, 0.0, 0.0), 0.0
                for a in range(max(0, i - 2), min(rows, i + 3)):
                    for b in range(max(0, j - 2), min(columns, j + 3)):
                        texel = first + a * columns + b
                        share = samples[texel, 3] * (3 - abs(a - i)) * (3 - abs(b - j))
                        total, weight = step(total, row(samples, texel), share), weight + share
                texel = first + i * columns + j
                light[texel, 0], light[texel, 1], light[texel, 2] = scaled(total, 1 / weight)


@kernel
def light_at(light: np.ndarray, face: np.void, u: float, v: float) -> Vector:
    rows, columns = face["texels"][0], face["texels"][1]
    x, y = u * (rows - 1), v * (columns - 1)
    i, j = min(max(int(x), 0), rows - 2), min(max(int(y), 0), columns - 2)
    x, y, texel = x - i, y - j, face["first_texel"] + i * columns + j
    near = step(scaled(row(light, texel), 1 - y), row(light, texel + 1), y)
    far = step(scaled(row(light, texel + columns), 1 - y), row(light, texel + columns + 1), y)
    return step(scaled(near, 1 - x), far, x)
