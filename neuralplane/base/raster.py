"""Depth images of a triangle mesh, and the points that they see.

`image_from_world` (3, 4) maps a point to (u·z, v·z, z), where (u, v) is its pixel and z its depth.
"""

import math

import numpy as np
from numba import njit

Vector = tuple[float, float, float]
BEHIND = 1  # the first of five bits, one for each side of the view that a vertex can lie beyond
NARROW = 8  # pixels; in a shorter row, trying each is quicker than finding the ends


@njit(cache=True, nogil=True, error_model="numpy")
def rasterise(
    vertices: np.ndarray, faces: np.ndarray, image_from_world: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """The depth and face (height, width) at each pixel's centre; 0 and -1 where there is none. Faces have two sides."""
    beyond = np.empty(len(vertices), np.uint8)
    for i in range(len(vertices)):
        x, y, z = _to_image(image_from_world, vertices, i)
        beyond[i] = (z <= 1e-6) + 2 * (x < 0) + 4 * (x > (width - 1) * z) + 8 * (y < 0) + 16 * (y > (height - 1) * z)

    depth, nearest = np.zeros((height, width)), np.full((height, width), -1, np.int32)
    for face in range(len(faces)):
        i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
        if beyond[i] & beyond[j] & beyond[k]:
            continue
        a = _to_image(image_from_world, vertices, i)
        b = _to_image(image_from_world, vertices, j)
        c = _to_image(image_from_world, vertices, k)
        left, right, top, bottom = 0, width, 0, height
        if not (beyond[i] | beyond[j] | beyond[k]) & BEHIND:  # otherwise its image has no bounds
            left, right = _pixels_between(a[0] / a[2], b[0] / b[2], c[0] / c[2], width)
            top, bottom = _pixels_between(a[1] / a[2], b[1] / b[2], c[1] / c[2], height)
        for v in range(top, bottom):
            first, last = _span(v, a, b, c, left, right) if right - left > NARROW else (left, right)
            for u in range(first, last):
                z = _depth_of_hit((float(u), float(v), 1.0), a, b, c)
                if z > 0 and (depth[v, u] == 0 or z < depth[v, u]):
                    depth[v, u], nearest[v, u] = z, face
    return depth, nearest


@njit(cache=True)
def mark_seen(
    points: np.ndarray, image_from_world: np.ndarray, depth: np.ndarray, behind_m: float, seen: np.ndarray
) -> None:
    """Set `seen` for the points whose pixel has a depth, and that are at most `behind_m` behind it."""
    height, width = depth.shape
    for i in range(len(points)):
        if seen[i]:
            continue
        x, y, z = _to_image(image_from_world, points, i)
        if z > 0 and -0.5 * z < x < (width - 0.5) * z and -0.5 * z < y < (height - 0.5) * z:
            surface = depth[min(int(y / z + 0.5), height - 1), min(int(x / z + 0.5), width - 1)]
            seen[i] = surface > 0 and z <= surface + behind_m


@njit(cache=True, inline="always")
def _to_image(matrix: np.ndarray, points: np.ndarray, i: int) -> Vector:
    x, y, z = points[i, 0], points[i, 1], points[i, 2]
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z + matrix[0, 3],
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z + matrix[1, 3],
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z + matrix[2, 3],
    )


@njit(cache=True)
def _pixels_between(a: float, b: float, c: float, count: int) -> tuple[int, int]:
    return max(math.ceil(min(a, b, c) - 1e-6), 0), min(math.floor(max(a, b, c) + 1e-6) + 1, count)


@njit(cache=True)
def narrowed(first: float, last: float, slope: float, start: float) -> tuple[float, float]:
    """The part of a range in which `slope` x + `start` is not negative, with a column to spare."""
    if slope > 0:
        return max(first, -start / slope - 1), last
    return first, min(last, -start / slope + 2) if slope < 0 else last


@njit(cache=True)
def _span(row: int, a: Vector, b: Vector, c: Vector, left: int, right: int) -> tuple[int, int]:
    """Columns that hold all of a triangle's pixels in one row: each of its edges bounds them on one side."""
    first, last, side = float(left), float(right), math.copysign(1.0, _volume(a, b, c))
    for p, q in ((a, b), (b, c), (c, a)):
        slope, start = side * _volume((1.0, 0.0, 0.0), p, q), side * _volume((0.0, float(row), 1.0), p, q)
        first, last = narrowed(first, last, slope, start)
    return (int(first), int(last)) if first < last else (0, 0)


@njit(cache=True)
def _depth_of_hit(ray: Vector, a: Vector, b: Vector, c: Vector) -> float:
    """Not positive if the ray misses the triangle. No corner is divided by its depth, so none needs clipping."""
    first, second, third = _volume(ray, b, c), _volume(ray, c, a), _volume(ray, a, b)
    total = first + second + third
    if total == 0 or min(first * total, second * total, third * total) < 0:
        return 0.0
    return (first * a[2] + second * b[2] + third * c[2]) / total


@njit(cache=True)
def _volume(a: Vector, b: Vector, c: Vector) -> float:
    return a[0] * (b[1] * c[2] - b[2] * c[1]) + a[1] * (b[2] * c[0] - b[0] * c[2]) + a[2] * (b[0] * c[1] - b[1] * c[0])
