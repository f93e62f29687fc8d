"""The flat parallelograms and smooth triangles that a generated scene is made of, and a builder that collects them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from neuralplane.base.geometry import unit
from neuralplane.synthetic.materials import MATERIAL, Material

NON_PLANAR = -1

# A face is origin + u·edges[0] + v·edges[1]. With a plane id it is a parallelogram, u and v in [0, 1], less its holes.
# Without one it is a triangle of a curved surface, u + v ≤ 1.
FACE = np.dtype(
    [
        ("origin", float, 3),
        ("normal", float, 3),  # out of the solid
        ("duals", float, (2, 3)),  # (u, v) = duals @ (point - origin)
        ("plane", int),
        ("holes", int, 2),  # a range of rows in Builder.holes
        ("edges", float, (2, 3)),
        ("corner_normals", float, (3, 3)),  # at the origin and at the end of each edge
        ("texture_axes", float, (2, 3)),
        ("surface", int),  # the same for all triangles of one curved surface
        ("material", int),
        ("room", int),
        ("first_texel", int),
        ("texels", int, 2),  # size of the light map along u and v
    ]
)

# The six sides of the unit cube, as an origin and two edges: front (+y), top, back, bottom, +x, -x.
_X, _Y, _Z = np.eye(3)
_CUBE = np.array(
    [[_X + _Y, -_X, _Z], [_Z, _X, _Y], [0 * _X, _X, _Z], [_X, -_X, _Y], [_X, _Y, _Z], [_Y, -_Y, _Z]],
)


def placement(position: Sequence[float] | np.ndarray, yaw: float = 0.0, tilt: float = 0.0) -> np.ndarray:
    """A rigid transform that tilts about x, turns about z and then moves."""
    c, s, ct, st = np.cos(yaw), np.sin(yaw), np.cos(tilt), np.sin(tilt)
    x, y, z = position
    return np.array([[c, -s * ct, s * st, x], [s, c * ct, -c * st, y], [0, st, ct, z], [0, 0, 0, 1]])


class Builder:
    """Collects faces. Shapes are given in a local frame, which `frame` (4, 4) maps to the world."""

    def __init__(self) -> None:
        self.room = 0
        self.planes: list[np.ndarray] = []
        self.holes: list[np.ndarray] = []  # u from, u to, v from, v to
        self.flush: list[int] = []  # the plane ids of doors and pictures
        self._faces: list[np.ndarray] = []
        self._materials: dict[Material, int] = {}

    def panel(
        self,
        frame: np.ndarray,
        origin: ArrayLike,
        edges: ArrayLike,
        material: Material,
        holes: Sequence[np.ndarray] = (),
        plane: int | None = None,
    ) -> int:
        """Add a parallelogram that faces along the cross product of its edges, and return its plane id."""
        faces = self._add(frame, np.vstack([origin, edges])[None], material)
        faces["holes"] = len(self.holes), len(self.holes) + len(holes)
        self.holes.extend(holes)
        faces["plane"] = self._new_planes(faces) if plane is None else plane
        return int(faces["plane"][0])

    def box(
        self, frame: np.ndarray, low: ArrayLike, high: ArrayLike, material: Material, front: Material | None = None
    ) -> int:
        """Add a box and return the plane id of its front, which faces +y."""
        sides = _CUBE * np.subtract(high, low)
        sides[:, 0] += low
        faces = self._add(frame, sides, material)
        faces["material"][0] = self._index(front or material)
        faces["plane"] = self._new_planes(faces)
        return int(faces["plane"][0])

    def tube(self, frame: np.ndarray, rings: np.ndarray, material: Material) -> None:
        """Add a smooth surface through closed anticlockwise rings (R, N, 3). A repeated ring makes a crease."""
        around = np.roll(rings, -1, axis=1) - np.roll(rings, 1, axis=1)
        normals = unit(np.cross(around, np.gradient(rings, axis=0))).reshape(-1, 3)
        here = np.arange(len(normals)).reshape(rings.shape[:2])
        beside = np.roll(here, -1, axis=1)
        corners = np.stack([here[:-1], beside[:-1], beside[1:], here[:-1], beside[1:], here[1:]], -1).reshape(-1, 3)
        triangles = rings.reshape(-1, 3)[corners]
        triangles[:, 1:] -= triangles[:, :1]
        has_area = np.linalg.norm(np.cross(triangles[:, 1], triangles[:, 2]), axis=1) > 1e-10
        faces = self._add(frame, triangles[has_area], material)
        faces["plane"] = NON_PLANAR
        faces["surface"] = -len(self._faces)
        faces["corner_normals"] = normals[corners[has_area]] @ frame[:3, :3].T
        faces["texture_axes"] = np.array([[0.9, 0.45, 0], [-0.3, 0.6, 0.75]]) @ frame[:3, :3].T

    def lathe(self, frame: np.ndarray, profile: ArrayLike, material: Material, sides: int = 12) -> None:
        """Add the solid that a profile of (radius, height), bottom first, sweeps about z."""
        points = np.asarray(profile, float)
        bottom, top = [1e-4, points[0, 1]], [1e-4, points[-1, 1]]
        radius, height = np.vstack([bottom, points[0], points, points[-1], top]).T[..., None]
        angle = np.arange(sides) * 2 * np.pi / sides
        self.tube(frame, np.dstack([radius * np.cos(angle), radius * np.sin(angle), height + 0 * angle]), material)

    def blob(
        self, frame: np.ndarray, radii: ArrayLike, material: Material, roundness: float = 1.0, sides: int = 12
    ) -> None:
        """Add an ellipsoid or, with a roundness below 1, a cushion."""
        latitude = np.linspace(-1.57, 1.57, sides // 2 + 1)[:, None]
        angle = np.arange(sides) * 2 * np.pi / sides
        sphere = np.dstack(
            [np.cos(latitude) * np.cos(angle), np.cos(latitude) * np.sin(angle), np.sin(latitude) + 0 * angle]
        )
        self.tube(frame, sphere / np.linalg.norm(sphere, 2 / roundness, axis=-1, keepdims=True) * radii, material)

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """All faces and the table of their materials."""
        faces = np.frombuffer(bytearray().join(part.tobytes() for part in self._faces), FACE)
        flat = faces["plane"] != NON_PLANAR
        edges, normal = faces["edges"], faces["normal"]
        faces["duals"] = np.linalg.solve(edges @ edges.transpose(0, 2, 1), edges)
        along = unit(edges[flat, 0])
        faces["texture_axes"][flat] = np.stack([along, np.cross(normal[flat], along)], axis=1)
        faces["corner_normals"][flat] = normal[flat, None]
        faces["surface"][flat] = faces["plane"][flat]
        return faces, np.array([tuple(material) for material in self._materials], MATERIAL)

    def _add(self, frame: np.ndarray, origins_and_edges: np.ndarray, material: Material) -> np.ndarray:
        turned = origins_and_edges @ frame[:3, :3].T
        faces = np.zeros(len(turned), FACE)
        faces["origin"], faces["edges"] = turned[:, 0] + frame[:3, 3], turned[:, 1:]
        faces["normal"] = unit(np.cross(turned[:, 1], turned[:, 2]))
        faces["material"], faces["room"] = self._index(material), self.room
        self._faces.append(faces)
        return faces

    def _index(self, material: Material) -> int:
        return self._materials.setdefault(material, len(self._materials))

    def _new_planes(self, faces: np.ndarray) -> np.ndarray:
        self.planes.extend(np.column_stack([faces["normal"], -(faces["normal"] * faces["origin"]).sum(1)]))
        return np.arange(len(self.planes) - len(faces), len(self.planes))
