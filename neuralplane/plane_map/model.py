"""The plane map as users get it, in the capture's own frame and unit."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import shapely
from numpy.typing import ArrayLike

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import write_atomically
from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.plane_map.kinds import find_kinds
from neuralplane.plane_map.neighbours import find_neighbours
from neuralplane.plane_map.open3d_geometry import to_open3d
from neuralplane.plane_map.planes import Kind, Neighbour, Plane, Polygon
from neuralplane.plane_map.rendering import Rendering, render_mesh

FORMAT_VERSION = 1
ScaleSource = Literal["given", "estimated", "corrected"]  # corrected: by a length that the user knows


@dataclass(frozen=True, eq=False)
class PlaneMap:
    planes: tuple[Plane, ...]  # largest first
    up: np.ndarray  # (3,) unit
    metres_per_unit: float
    scale_source: ScaleSource

    def with_structure(self, eyes: ArrayLike = ()) -> PlaneMap:
        """A copy whose kinds and neighbours are worked out afresh. Cameras' centres tell a table from a floor."""
        kinds = find_kinds(self.planes, self.up, self.metres_per_unit, _vectors(eyes))
        neighbours = find_neighbours(self.planes, self.metres_per_unit)
        rows = zip(self.planes, kinds, neighbours, strict=True)
        return replace(self, planes=tuple(replace(plane, kind=kind, neighbours=near) for plane, kind, near in rows))

    def to_mesh(self) -> LabelledMesh:
        counts = np.array([len(plane.vertices) for plane in self.planes], int)
        faces = (plane.faces + start for plane, start in zip(self.planes, counts.cumsum() - counts, strict=True))
        return LabelledMesh(
            np.concatenate([np.zeros((0, 3)), *(plane.vertices for plane in self.planes)]),
            np.concatenate([np.zeros((0, 3), int), *faces]),
            np.array([plane.id for plane in self.planes], int).repeat(counts),
            np.array([plane.colour for plane in self.planes], np.uint8).reshape(-1, 3).repeat(counts, axis=0),
        )

    @cached_property
    def _mesh_and_normals(self) -> tuple[LabelledMesh, np.ndarray]:
        counts = np.array([len(plane.faces) for plane in self.planes], int)
        return self.to_mesh(), _vectors([plane.normal for plane in self.planes]).repeat(counts, axis=0)

    def render(self, intrinsics: ArrayLike, world_from_camera: ArrayLike, size: tuple[int, int]) -> Rendering:
        """Plane ids, depth and normals for a pinhole camera with OpenCV's axes, at `size` (width, height)."""
        return render_mesh(*self._mesh_and_normals, intrinsics, world_from_camera, size)

    def to_open3d(self) -> Any:
        """The planes as Open3D geometry. Needs the open3d extra."""
        return to_open3d(self.to_mesh(), self.planes)

    def to_json(self) -> bytes:
        """What planes.json holds."""
        document = {
            "format_version": FORMAT_VERSION,
            "up": self.up.tolist(),
            "metres_per_unit": self.metres_per_unit,
            "scale_source": self.scale_source,
            "planes": [_plane_to_json(plane) for plane in self.planes],
        }
        return json.dumps(document, allow_nan=False).encode()

    def save(self, folder: str | Path) -> None:
        """Write planes.json and planes.ply into `folder`."""
        write_atomically(Path(folder) / "planes.json", self.to_json())
        write_atomically(Path(folder) / "planes.ply", self.to_mesh().to_ply())

    @staticmethod
    def load(path: str | Path) -> PlaneMap:
        """Read a planes.json, or the one in a folder. Kinds and neighbours are worked out if it holds none."""
        file = Path(path) / "planes.json" if Path(path).is_dir() else Path(path)
        try:
            document = json.loads(file.read_bytes())
            if document["format_version"] > FORMAT_VERSION:
                raise NeuralPlaneError(f"{file} is in a newer format than this neuralplane reads; upgrade it")
            planes = tuple(_plane_from_json(entry) for entry in document["planes"])
            loaded = PlaneMap(
                planes, _vectors(document["up"])[0], float(document["metres_per_unit"]), document["scale_source"]
            )
            _check(loaded)
            return loaded if all("kind" in entry for entry in document["planes"]) else loaded.with_structure()
        except (OSError, ValueError, KeyError, TypeError, IndexError, shapely.GEOSException) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise NeuralPlaneError(f"cannot read the plane map {file} ({cause}); give a run's planes.json") from error


def _check(plane_map: PlaneMap) -> None:
    """Users edit these files, and what reads a map takes these things for granted."""
    if not 0 < plane_map.metres_per_unit < np.inf or plane_map.scale_source not in get_args(ScaleSource):
        raise ValueError("its metres_per_unit or scale_source is not valid")
    if not abs(np.linalg.norm(plane_map.up) - 1) < 0.01:
        raise ValueError("its up is not a unit vector")
    if len({plane.id for plane in plane_map.planes}) < len(plane_map.planes):
        raise ValueError("two planes have one id")
    for plane in plane_map.planes:
        if plane.kind not in get_args(Kind):
            raise ValueError(f"plane {plane.id} is of no known kind")
        if len(plane.vertices) < 3 or not np.isfinite(plane.height_of(plane.vertices)).all():
            raise ValueError(f"plane {plane.id} has no outline of finite points")


def _vectors(values: Any) -> np.ndarray:
    return np.array(values, float).reshape(-1, 3)


def _plane_to_json(plane: Plane) -> dict[str, Any]:
    return {
        "id": plane.id,
        "kind": plane.kind,
        "label": plane.label,
        "confidence": plane.confidence,
        "uncertainty": plane.uncertainty,
        "normal": plane.normal.tolist(),
        "offset": plane.offset,
        "area": plane.area,
        "polygons": [{"outer": x.outer.tolist(), "holes": [hole.tolist() for hole in x.holes]} for x in plane.polygons],
        "neighbours": [{"id": x.id, "edges": x.edges.tolist()} for x in plane.neighbours],
        "frames": plane.frames,
    }


def _plane_from_json(entry: dict[str, Any]) -> Plane:
    label, confidence, uncertainty = map(entry.get, ("label", "confidence", "uncertainty"))
    return Plane(
        id=int(entry["id"]),
        normal=_vectors(entry["normal"])[0],
        offset=float(entry["offset"]),
        area=float(entry["area"]),
        polygons=tuple(Polygon(_vectors(x["outer"]), tuple(map(_vectors, x["holes"]))) for x in entry["polygons"]),
        frames=tuple(entry["frames"]),
        kind=entry.get("kind", Plane.kind),
        label=None if label is None else str(label),
        uncertainty=None if uncertainty is None else float(uncertainty),
        confidence=None if confidence is None else float(confidence),
        neighbours=tuple(
            Neighbour(int(x["id"]), _vectors(x["edges"]).reshape(-1, 2, 3)) for x in entry.get("neighbours", ())
        ),
    )
