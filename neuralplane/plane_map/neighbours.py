"""Which planes touch, and along which edges."""

from collections.abc import Sequence

import numpy as np
import shapely

from neuralplane.base.geometry import meeting_line, plane_axes
from neuralplane.plane_map.planes import Neighbour, Plane

TOUCH_M = 0.05  # how near to their shared edge both outlines come
FLUSH_M = 0.03  # the largest step between planes that continue each other
SHORTEST_EDGE_M = 0.1
PARALLEL_COS = 0.94  # nearer to parallel than this, the line in which two planes cross is too unsteady to be their edge


def _stretches(plane: Plane, start: np.ndarray, along: np.ndarray, metre: float) -> shapely.Geometry:
    """The stretches of a line in the plane that its polygons come near, as strips of width 1."""
    shape = plane.shape(start, np.stack([along, np.cross(plane.normal, along)]) / metre)
    left, _, right, _ = shape.bounds
    first, _, last, _ = shapely.bounds(
        shapely.get_parts(shapely.clip_by_rect(shape, left - 1, -TOUCH_M, right + 1, TOUCH_M))
    ).T
    return shapely.union_all(shapely.box(first, 0, last, 1))


def _corner_edges(first: Plane, second: Plane, metre: float) -> np.ndarray:
    offsets = np.array([first.height_of(first.centre), second.height_of(first.centre)])
    start, along = meeting_line(np.stack([first.normal, second.normal]), offsets)
    start = start + first.centre
    shared = shapely.intersection(*(_stretches(plane, start, along, metre) for plane in (first, second)))
    ends = shapely.bounds(shapely.get_parts(shared))[:, ::2]
    return start + metre * ends[ends[:, 1] - ends[:, 0] >= SHORTEST_EDGE_M, :, None] * along


def _flush_edges(large: Plane, small: Plane, metre: float) -> np.ndarray:
    """The parts of the smaller plane's outline that run along the larger's, such as a door's three sides."""
    if large.normal @ small.normal < 0:
        return np.zeros((0, 2, 3))
    axes = plane_axes(small.normal)
    outline, other = (plane.shape(small.centre, axes / metre).boundary for plane in (small, large))
    runs = shapely.get_parts(shapely.line_merge(outline.intersection(other.buffer(TOUCH_M, quad_segs=2))))
    corners = (small.centre + metre * shapely.get_coordinates(x) @ axes for x in runs if x.length > 3 * TOUCH_M)
    edges = np.concatenate([np.zeros((0, 2, 3)), *(np.stack([x[:-1], x[1:]], axis=1) for x in corners)])
    long = np.linalg.norm(edges[:, 1] - edges[:, 0], axis=1) >= SHORTEST_EDGE_M * metre
    return edges[long & (np.abs(large.height_of(edges.mean(axis=1))) < FLUSH_M * metre)]


def find_neighbours(planes: Sequence[Plane], metres_per_unit: float) -> list[tuple[Neighbour, ...]]:
    """For each plane, those that it touches. Two neighbours list the same edges."""
    metre = 1 / metres_per_unit
    low, high = (np.reshape([extreme(x.vertices, axis=0) for x in planes], (-1, 3)) for extreme in (np.min, np.max))
    near = (low[:, None] < high + 2 * TOUCH_M * metre).all(axis=2)
    found: list[list[Neighbour]] = [[] for _ in planes]
    for i, j in np.argwhere(np.triu(near & near.T, 1)):
        large, small = sorted((planes[i], planes[j]), key=lambda plane: -plane.area)
        heights = large.height_of(small.vertices) / metre
        if heights.min() > TOUCH_M or heights.max() < -TOUCH_M:
            continue
        edges = (_flush_edges if abs(large.normal @ small.normal) > PARALLEL_COS else _corner_edges)(
            large, small, metre
        )
        if len(edges):
            found[i].append(Neighbour(planes[j].id, edges))
            found[j].append(Neighbour(planes[i].id, edges))
    return [tuple(sorted(own, key=lambda neighbour: neighbour.id)) for own in found]
