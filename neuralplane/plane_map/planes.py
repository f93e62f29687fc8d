"""One bounded plane of a map."""

import colorsys
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import mapbox_earcut
import numpy as np
import shapely

from neuralplane.base.geometry import plane_axes, transform

Kind = Literal["floor", "ceiling", "wall", "horizontal", "vertical", "sloped"]


@dataclass(frozen=True, eq=False)
class Polygon:
    """Rings of points (n, 3) on a plane; the last point joins the first."""

    outer: np.ndarray  # anticlockwise, seen from the normal's side
    holes: tuple[np.ndarray, ...] = ()  # clockwise


@dataclass(frozen=True, eq=False)
class Neighbour:
    id: int
    edges: np.ndarray  # (n, 2, 3) the segments along which the two planes meet


@dataclass(frozen=True, eq=False)
class Plane:
    id: int
    normal: np.ndarray  # (3,) unit, towards the side that was seen
    offset: float  # normal · x + offset = 0
    area: float
    polygons: tuple[Polygon, ...]
    frames: tuple[str, ...]  # the keyframes that saw it, from the one that sees most of it
    kind: Kind = "sloped"
    confidence: float | None = None  # 0 to 1; None in a file that does not hold it
    neighbours: tuple[Neighbour, ...] = ()
    label: str | None = None  # what most of its pixels show
    uncertainty: float | None = None  # the distance from the truth that nine planes in ten stay within

    @property
    def colour(self) -> tuple[int, ...]:
        """A colour that tells it from the other planes."""
        hue, saturation, value = (self.id * np.array([0.618034, 0.414214, 0.732051])) % 1
        return tuple(round(255 * x) for x in colorsys.hsv_to_rgb(hue, 0.75 - 0.4 * saturation, 0.95 - 0.35 * value))

    @cached_property
    def vertices(self) -> np.ndarray:
        """The points (n, 3) of all its rings, polygon by polygon."""
        return np.concatenate([np.zeros((0, 3)), *(ring for x in self.polygons for ring in (x.outer, *x.holes))])

    @cached_property
    def faces(self) -> np.ndarray:
        """Triangles (m, 3) of `vertices`, anticlockwise from the normal's side."""
        faces, start, axes = [np.zeros((0, 3), int)], 0, plane_axes(self.normal)
        for polygon in self.polygons:
            ends = np.cumsum([len(ring) for ring in (polygon.outer, *polygon.holes)], dtype=np.uint32)
            flat = (self.vertices[start : start + ends[-1]] - polygon.outer[0]) @ axes.T
            faces.append(mapbox_earcut.triangulate_float64(flat, ends).reshape(-1, 3).astype(int) + start)
            start += int(ends[-1])
        return np.concatenate(faces)

    @cached_property
    def centre(self) -> np.ndarray:
        """The centroid of its area."""
        first, axes = self.vertices[0], plane_axes(self.normal)
        return first + shapely.get_coordinates(self.shape(first, axes).centroid)[0] @ axes

    def shape(self, origin: np.ndarray, axes: np.ndarray) -> shapely.MultiPolygon:
        """Its polygons in the 2D coordinates that `axes` (2, 3) measure from `origin`."""
        rings = ([(ring - origin) @ axes.T for ring in (x.outer, *x.holes)] for x in self.polygons)
        return shapely.MultiPolygon([(outer, holes) for outer, *holes in rings])

    def transformed(self, similarity: np.ndarray) -> Plane:
        """The same plane after a (4, 4) rotation, scaling and shift."""
        scale, move = float(np.linalg.norm(similarity[0, :3])), partial(transform, similarity)
        normal = similarity[:3, :3] @ self.normal / scale
        return replace(
            self,
            normal=normal,
            offset=float(scale * self.offset - normal @ similarity[:3, 3]),
            area=scale**2 * self.area,
            uncertainty=None if self.uncertainty is None else scale * self.uncertainty,
            polygons=tuple(Polygon(move(x.outer), tuple(map(move, x.holes))) for x in self.polygons),
            neighbours=tuple(Neighbour(x.id, move(x.edges)) for x in self.neighbours),
        )

    def moved(self, origin: np.ndarray, scale: float) -> Plane:
        """The same plane where each point x has become `scale` (x - `origin`)."""
        return self.transformed(np.r_[scale * np.c_[np.eye(3), -origin], [[0, 0, 0, 1]]])

    def height_of(self, points: np.ndarray) -> np.ndarray:
        """How far in front of the plane points (..., 3) lie."""
        return points @ self.normal + self.offset
