"""A generated scene, and its image from any camera."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from numba import prange

from neuralplane.synthetic.faces import Builder
from neuralplane.synthetic.lighting import RoomLight, bake, lay_out_texels, light_at, smooth_normal
from neuralplane.synthetic.textures import albedo
from neuralplane.synthetic.tracing import (
    Vector,
    build_hierarchy,
    dot,
    face_coordinates,
    kernel,
    parallel_kernel,
    row,
    scaled,
    step,
    trace_many,
    trace_onwards,
    vector,
)

_SUBPIXELS = np.array([[-1, -3, 0], [3, -1, 0], [1, 3, 0], [-3, 1, 0]]) / 8
REFLECTANCE = 0.85
MAX_BOUNCES = 2


@dataclass(frozen=True)
class Rendering:
    """Geometry is that of the ray through each pixel's centre. Where it meets nothing, the depth is 0."""

    colour: np.ndarray  # (H, W, 3) RGB bytes
    depth: np.ndarray  # (H, W) float32 z
    normals: np.ndarray  # (H, W, 3) float32, in the camera's frame and facing it
    plane_ids: np.ndarray  # (H, W) int32, -1 on curved things


class _Sight(NamedTuple):
    """What each of N rays meets. The geometry is that of a mirror or a pane, and the colour is of what it shows."""

    hits: np.ndarray
    depth: np.ndarray
    colour: np.ndarray  # linear
    normals: np.ndarray  # in the world's frame
    surfaces: np.ndarray  # a label that changes where the colour has an outline


@dataclass(frozen=True)
class RoomSpace:
    """Where a camera can go in one room, seen from above."""

    standing: shapely.Geometry  # clear of everything, from 0.9 to 1.9 m high
    centre: np.ndarray  # (2,) of an ellipse that is clear from 1.3 to 1.7 m
    radii: np.ndarray  # (2,)
    way_out: np.ndarray  # (2, 2): points before and beyond the doorway to the next room; (0, 2) in the last room


@dataclass(frozen=True, eq=False)
class Scene:
    """Rooms in metres, with z up and the floor at z = 0."""

    planes: np.ndarray  # (P, 4): n and d, by plane id
    spaces: tuple[RoomSpace, ...]
    faces: np.ndarray = field(repr=False)
    nodes: np.ndarray = field(repr=False)
    holes: np.ndarray = field(repr=False)
    materials: np.ndarray = field(repr=False)
    lights: list[RoomLight] = field(repr=False)
    named_planes: dict[str, int]
    flush: tuple[int, ...]  # plane ids of the doors and pictures
    mirrors: tuple[int, ...] = ()  # plane ids
    panes: tuple[int, ...] = ()  # plane ids of the windows that show `outdoors`
    outdoors: Scene | None = field(default=None, repr=False)

    @classmethod
    def assemble(
        cls, builder: Builder, spaces: list[RoomSpace], lights: list[RoomLight], named_planes: dict[str, int]
    ) -> Scene:
        faces, materials = builder.finish()
        nodes, faces = build_hierarchy(faces)
        lay_out_texels(faces)
        holes = np.array(builder.holes, float).reshape(-1, 4)
        planes, flush = np.array(builder.planes), tuple(builder.flush)
        return cls(planes, tuple(spaces), faces, nodes, holes, materials, lights, named_planes, flush)

    @cached_property
    def light_map(self) -> np.ndarray:
        return bake(self.nodes, self.faces, self.holes, self.lights) if self.lights else np.zeros((0, 3))

    def cast(self, start: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rays (N, 3) from one point: the face that each meets first, or -1, and how many ray lengths away."""
        hits, distances = np.empty(len(rays), int), np.empty(len(rays))
        trace_many(
            self.nodes, self.faces, self.holes, _as_vector(start), np.ascontiguousarray(rays, float), hits, distances
        )
        return hits, distances

    def render(self, intrinsics: np.ndarray, world_from_camera: np.ndarray, size: tuple[int, int]) -> Rendering:
        """What a pinhole camera sees, at `size` (width, height)."""
        shape, rotation, eye = size[::-1], world_from_camera[:3, :3].astype(float), world_from_camera[:3, 3]
        ray_from_pixel = np.ascontiguousarray((rotation @ np.linalg.inv(intrinsics)).T)
        across, down = np.arange(size[0])[:, None], np.arange(size[1])[:, None, None]
        rays = (across * ray_from_pixel[0] + (down * ray_from_pixel[1] + ray_from_pixel[2])).reshape(-1, 3)

        hits, depth, colour, normals, surfaces = self._look(eye, ray_from_pixel, rays, *self.cast(eye, rays))
        edges = np.flatnonzero(_borders(surfaces.reshape(shape)))
        rays = (rays[edges] + (_SUBPIXELS @ ray_from_pixel)[:, None]).reshape(-1, 3)
        finer = self._look(eye, ray_from_pixel, rays, *self.cast(eye, rays)).colour
        colour[edges] = (colour[edges] + finer.reshape(len(_SUBPIXELS), -1, 3).sum(0)) / (len(_SUBPIXELS) + 1)
        return Rendering(
            (255 * np.sqrt(colour) + 0.5).astype(np.uint8).reshape(*shape, 3),
            np.where(hits < 0, 0, depth).astype(np.float32).reshape(shape),
            (normals @ rotation.astype(np.float32)).reshape(*shape, 3),
            np.where(hits < 0, -1, self.faces["plane"][hits]).astype(np.int32).reshape(shape),
        )

    def _look(
        self,
        eye: np.ndarray,
        ray_from_pixel: np.ndarray,
        rays: np.ndarray,
        hits: np.ndarray,
        depth: np.ndarray,
        bounces: int = 0,
    ) -> _Sight:
        colour, normals = np.zeros((2, len(rays), 3), np.float32)
        start, surfaces = _as_vector(eye), self.faces["surface"][hits]
        _shade(self.faces, self.materials, self.light_map, start, ray_from_pixel, rays, hits, depth, colour, normals)

        def show(scene: Scene, where: np.ndarray, eye: np.ndarray, turn: np.ndarray, brightness: float) -> None:
            """Colour some rays by what they meet beyond their depth, once turned and sent from another eye."""
            onward, met, far = rays[where] @ turn, hits[where], depth[where]
            if len(onward):
                trace_onwards(scene.nodes, scene.faces, scene.holes, _as_vector(eye), onward, met, far)
                beyond = scene._look(eye, ray_from_pixel @ turn, onward, met, far, bounces + 1)
                colour[where], surfaces[where] = brightness * beyond.colour, beyond.surfaces

        for mirror in self.mirrors if bounces < MAX_BOUNCES else ():
            normal, offset = self.planes[mirror, :3], self.planes[mirror, 3]
            behind, flip = eye - 2 * (normal @ eye + offset) * normal, np.eye(3) - 2 * np.outer(normal, normal)
            show(self, self._on(hits, (mirror,)), behind, flip, REFLECTANCE)
        if self.outdoors is not None:
            show(self.outdoors, self._on(hits, self.panes), eye, np.eye(3), 1)
        return _Sight(hits, depth, colour, normals, surfaces)

    def _on(self, hits: np.ndarray, plane_ids: tuple[int, ...]) -> np.ndarray:
        return np.flatnonzero(np.isin(self.faces["plane"], plane_ids)[hits] & (hits >= 0))


def _as_vector(values: np.ndarray) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])


def _borders(labels: np.ndarray) -> np.ndarray:
    """Pixels with a neighbour of another label."""
    padded = np.pad(labels, 1, mode="edge")
    return (
        (padded[:-2, 1:-1] != labels)
        | (padded[2:, 1:-1] != labels)
        | (padded[1:-1, :-2] != labels)
        | (padded[1:-1, 2:] != labels)
    )


@kernel
def _footprint(axis: Vector, normal: Vector, ray: Vector, depth: float, across: Vector, down: Vector) -> float:
    """How far along an axis of the surface the point moves when the ray moves by a pixel."""
    gradient = step(axis, normal, -dot(axis, ray) / min(dot(normal, ray), -1e-3))
    return 1.2 * depth * np.sqrt(dot(gradient, across) ** 2 + dot(gradient, down) ** 2) + 1e-6


@parallel_kernel
def _shade(
    faces: np.ndarray,
    materials: np.ndarray,
    light_map: np.ndarray,
    eye: Vector,
    ray_from_pixel: np.ndarray,
    rays: np.ndarray,
    hits: np.ndarray,
    depth: np.ndarray,
    colours: np.ndarray,
    normals: np.ndarray,
) -> None:
    """Fill in linear colours, with highlights rolled off to stay below 1, and world normals."""
    across, down = row(ray_from_pixel, 0), row(ray_from_pixel, 1)
    for i in prange(len(rays)):
        if hits[i] < 0:
            continue
        face, ray = faces[hits[i]], row(rays, i)
        material, point = materials[face["material"]], step(eye, ray, depth[i])
        u, v = face_coordinates(face, point)
        normal = smooth_normal(face, u, v)
        if dot(normal, ray) >= 0:  # at the outline of a curved thing the smooth normal can turn away
            normal = scaled(vector(face["normal"]), -np.sign(dot(vector(face["normal"]), ray)))
        x, y = row(face["texture_axes"], 0), row(face["texture_axes"], 1)
        dx, dy = _footprint(x, normal, ray, depth[i], across, down), _footprint(y, normal, ray, depth[i], across, down)
        colour = albedo(material, dot(point, x), dot(point, y), dx, dy)
        light = scaled((1.0, 1.0, 1.0), material["glow"]) if material["glow"] else light_at(light_map, face, u, v)
        for c in range(3):
            radiance = max(colour[c], 0.0) ** 2 * max(light[c], 0.0)
            colours[i, c], normals[i, c] = radiance / np.sqrt(1 + radiance * radiance), normal[c]
