"""Ray casting against faces, through a bounding volume hierarchy."""

import numpy as np
from numba import njit, prange

from neuralplane.synthetic.faces import NON_PLANAR

Vector = tuple[float, float, float]

# A leaf holds `count` faces from `first`. Any other node has count 0, and its children are `first` and `first + 1`.
NODE = np.dtype([("low", float, 3), ("high", float, 3), ("first", int), ("count", int)])
MAX_DEPTH = 64
MISS = -1
_SEAM = 1e-7  # faces overlap by this share, so that no ray slips between two of them

kernel = njit(cache=True, error_model="numpy", fastmath={"contract", "reassoc", "arcp", "nsz", "nnan"})
parallel_kernel = njit(cache=True, error_model="numpy", parallel=True)


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def row(matrix: np.ndarray, i: int) -> Vector:
    return matrix[i, 0], matrix[i, 1], matrix[i, 2]


@kernel
def vector(values: np.ndarray) -> Vector:
    return values[0], values[1], values[2]


@kernel
def step(start: Vector, direction: Vector, distance: float) -> Vector:
    return start[0] + direction[0] * distance, start[1] + direction[1] * distance, start[2] + direction[2] * distance


@kernel
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def face_coordinates(face: np.void, point: Vector) -> tuple[float, float]:
    offset = step(point, vector(face["origin"]), -1.0)
    return dot(offset, row(face["duals"], 0)), dot(offset, row(face["duals"], 1))


def build_hierarchy(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, and the faces in the order in which the leaves refer to them."""
    edges = faces["edges"]
    far = edges.sum(1) * (faces["plane"] != NON_PLANAR)[:, None]
    corners = faces["origin"][:, None] + np.stack([0 * far, edges[:, 0], edges[:, 1], far], axis=1)
    boxes = np.hstack([corners.min(1) - 1e-6, corners.max(1) + 1e-6])
    order = np.argsort((boxes[:, :3] + boxes[:, 3:]).T, axis=1, kind="stable").copy()
    nodes = np.zeros(2 * len(faces), NODE)
    used = _split_nodes(nodes, boxes, order, np.zeros(len(faces)), np.zeros((3, 2 * len(faces)), int))
    return nodes[:used], faces[order[0]]


@kernel
def _grown(low: Vector, high: Vector, boxes: np.ndarray, i: int) -> tuple[Vector, Vector, float]:
    """The bounds that also hold box i, and half their surface area."""
    low = min(low[0], boxes[i, 0]), min(low[1], boxes[i, 1]), min(low[2], boxes[i, 2])
    high = max(high[0], boxes[i, 3]), max(high[1], boxes[i, 4]), max(high[2], boxes[i, 5])
    x, y, z = step(high, low, -1.0)
    return low, high, x * y + y * z + z * x


@kernel
def _split_nodes(
    nodes: np.ndarray, boxes: np.ndarray, order: np.ndarray, costs: np.ndarray, scratch: np.ndarray
) -> int:
    """Split by the surface area heuristic. Each row of `order` keeps a node's faces sorted along one axis."""
    goes_left, held, depths = scratch[0], scratch[1], scratch[2]
    nodes[0]["count"] = len(boxes)
    index, used = 0, 1
    while index < used:
        node = nodes[index]
        start, stop = node["first"], node["first"] + node["count"]
        best, best_axis, middle, area = 1e30, 0, start, 0.0
        for axis in range(3):
            low, high = (1e9, 1e9, 1e9), (-1e9, -1e9, -1e9)
            for i in range(start, stop):
                low, high, area = _grown(low, high, boxes, order[axis, i])
                costs[i] = area * (i + 1 - start)
            node["low"][axis], node["high"][axis] = low[axis], high[axis]
            low, high = (1e9, 1e9, 1e9), (-1e9, -1e9, -1e9)
            for i in range(stop - 1, start, -1):
                low, high, right_area = _grown(low, high, boxes, order[axis, i])
                cost = costs[i - 1] + right_area * (stop - i)
                if cost < best:
                    best, best_axis, middle = cost, axis, i
        if best + 2 * area < area * (stop - start) and depths[index] < MAX_DEPTH - 1:
            for i in range(start, stop):
                goes_left[order[best_axis, i]] = i < middle
            for axis in range(3):
                left, right = start, middle
                for i in range(start, stop):
                    held[i] = order[axis, i]
                for i in range(start, stop):
                    order[axis, left if goes_left[held[i]] else right] = held[i]
                    left, right = left + goes_left[held[i]], right + 1 - goes_left[held[i]]
            node["first"], node["count"] = used, 0
            nodes[used]["first"], nodes[used]["count"] = start, middle - start
            nodes[used + 1]["first"], nodes[used + 1]["count"] = middle, stop - middle
            depths[used] = depths[used + 1] = depths[index] + 1
            used += 2
        index += 1
    return used


@kernel
def _entry(node: np.void, start: Vector, inverse: Vector, limit: float) -> float:
    """Where a ray enters a node's box, or a huge distance if it does not do so before `limit`."""
    near, far = 0.0, limit
    for axis in range(3):
        a, b = (node["low"][axis] - start[axis]) * inverse[axis], (node["high"][axis] - start[axis]) * inverse[axis]
        near, far = max(near, min(a, b)), min(far, max(a, b))
    return near if near <= far else 1e30


@kernel
def trace(
    nodes: np.ndarray, faces: np.ndarray, holes: np.ndarray, stack: np.ndarray, start: Vector, ray: Vector, limit: float
) -> tuple[int, float]:
    """The first face that start + t·ray meets from either side with t < limit, or MISS, and that t."""
    inverse = 1 / (ray[0] or 1e-20), 1 / (ray[1] or 1e-20), 1 / (ray[2] or 1e-20)
    found, waiting, index = MISS, 0, 0
    while True:
        first, count = nodes[index]["first"], nodes[index]["count"]
        if count == 0:
            a, b = _entry(nodes[first], start, inverse, limit), _entry(nodes[first + 1], start, inverse, limit)
            if min(a, b) < limit:
                index = first + (b < a)
                stack[waiting] = first + (b >= a)
                waiting += max(a, b) < limit
                continue
        for i in range(first, first + count):
            face = faces[i]
            normal = vector(face["normal"])
            t = dot(step(vector(face["origin"]), start, -1.0), normal) / (dot(ray, normal) or 1e-20)
            if 0 < t < limit:
                u, v = face_coordinates(face, step(start, ray, t))
                inside = min(u, v) > -_SEAM and (u + v if face["plane"] == NON_PLANAR else max(u, v)) < 1 + _SEAM
                for h in range(face["holes"][0], face["holes"][1]):
                    inside &= min(u - holes[h, 0], holes[h, 1] - u, v - holes[h, 2], holes[h, 3] - v) <= 0
                if inside:
                    found, limit = i, t
        if waiting == 0:
            return found, limit
        waiting -= 1
        index = stack[waiting]


@parallel_kernel
def trace_many(
    nodes: np.ndarray,
    faces: np.ndarray,
    holes: np.ndarray,
    start: Vector,
    rays: np.ndarray,
    hits: np.ndarray,
    distances: np.ndarray,
) -> None:
    for batch in prange((len(rays) + 255) // 256):
        stack = np.empty(MAX_DEPTH, np.int64)
        for i in range(batch * 256, min(batch * 256 + 256, len(rays))):
            hits[i], distances[i] = trace(nodes, faces, holes, stack, start, row(rays, i), 1e6)


@parallel_kernel
def trace_onwards(
    nodes: np.ndarray,
    faces: np.ndarray,
    holes: np.ndarray,
    start: Vector,
    rays: np.ndarray,
    hits: np.ndarray,
    distances: np.ndarray,
) -> None:
    """As `trace_many`, but blind to everything up to the `distances` that it is given."""
    for batch in prange((len(rays) + 255) // 256):
        stack = np.empty(MAX_DEPTH, np.int64)
        for i in range(batch * 256, min(batch * 256 + 256, len(rays))):
            ray, passed = row(rays, i), distances[i] + 1e-6
            hits[i], further = trace(nodes, faces, holes, stack, step(start, ray, passed), ray, 1e6)
            distances[i] = passed + further
