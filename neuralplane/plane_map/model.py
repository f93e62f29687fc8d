"""The plane map as users get it, in the capture's own frame and unit."""

import colorsys
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import mapbox_earcut
import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import write_atomically
from neuralplane.base.geometry import plane_axes
from neuralplane.base.labelled_mesh import LabelledMesh

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Polygon:
    """Rings of points (n, 3) on a plane; the last point joins the first."""

    outer: np.ndarray  # anticlockwise, seen from the normal's side
    holes: tuple[np.ndarray, ...] = ()  # clockwise


@dataclass(frozen=True, eq=False)
class Plane:
    id: int
    normal: np.ndarray  # (3,) unit, towards the side that was seen
    offset: float  # normal · x + offset = 0
    area: float
    polygons: tuple[Polygon, ...]
    frames: tuple[str, ...]  # the keyframes that saw it

    @property
    def colour(self) -> tuple[int, ...]:
        """A colour that tells it from the other planes."""
        hue, saturation, value = (self.id * np.array([0.618034, 0.414214, 0.732051])) % 1
        return tuple(round(255 * x) for x in colorsys.hsv_to_rgb(hue, 0.75 - 0.4 * saturation, 0.95 - 0.35 * value))


@dataclass(frozen=True, eq=False)
class PlaneMap:
    planes: tuple[Plane, ...]  # largest first
    up: np.ndarray  # (3,) unit
    metres_per_unit: float
    scale_source: Literal["given", "estimated"]

    def to_mesh(self) -> LabelledMesh:
        vertices, faces, owners = [np.zeros((0, 3))], [np.zeros((0, 3), int)], list[Plane]()
        for plane in self.planes:
            for polygon in plane.polygons:
                rings = polygon.outer, *polygon.holes
                points, ends = np.concatenate(rings), np.cumsum([len(ring) for ring in rings], dtype=np.uint32)
                flat = (points - points[0]) @ plane_axes(plane.normal).T
                faces.append(mapbox_earcut.triangulate_float64(flat, ends).reshape(-1, 3).astype(int) + len(owners))
                vertices.append(points)
                owners += [plane] * len(points)
        palette = {plane.id: plane.colour for plane in self.planes}
        ids = np.array([plane.id for plane in owners], int)
        colours = np.array([palette[number] for number in ids], np.uint8).reshape(-1, 3)
        return LabelledMesh(np.concatenate(vertices), np.concatenate(faces), ids, colours)

    def save(self, folder: str | Path) -> None:
        """Write planes.json and planes.ply into `folder`."""
        document = {
            "format_version": FORMAT_VERSION,
            "up": self.up.tolist(),
            "metres_per_unit": self.metres_per_unit,
            "scale_source": self.scale_source,
            "planes": [_plane_to_json(plane) for plane in self.planes],
        }
        write_atomically(Path(folder) / "planes.json", json.dumps(document, allow_nan=False).encode())
        write_atomically(Path(folder) / "planes.ply", self.to_mesh().to_ply())

    @staticmethod
    def load(path: str | Path) -> "PlaneMap":
        """Read a planes.json, or the one in a folder."""
        file = Path(path) / "planes.json" if Path(path).is_dir() else Path(path)
        try:
            document = json.loads(file.read_bytes())
            if document["format_version"] > FORMAT_VERSION:
                raise NeuralPlaneError(f"{file} is in a newer format than this neuralplane reads; upgrade it")
            planes = tuple(_plane_from_json(entry) for entry in document["planes"])
            return PlaneMap(
                planes, _vectors(document["up"])[0], float(document["metres_per_unit"]), document["scale_source"]
            )
        except (OSError, ValueError, KeyError, TypeError, IndexError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise NeuralPlaneError(f"cannot read the plane map {file} ({cause}); give a run's planes.json") from error


def _vectors(values: Any) -> np.ndarray:
    return np.array(values, float).reshape(-1, 3)


def _plane_to_json(plane: Plane) -> dict[str, Any]:
    return {
        "id": plane.id,
        "normal": plane.normal.tolist(),
        "offset": plane.offset,
        "area": plane.area,
        "polygons": [{"outer": x.outer.tolist(), "holes": [hole.tolist() for hole in x.holes]} for x in plane.polygons],
        "frames": plane.frames,
    }


def _plane_from_json(entry: dict[str, Any]) -> Plane:
    polygons = tuple(Polygon(_vectors(x["outer"]), tuple(map(_vectors, x["holes"]))) for x in entry["polygons"])
    normal, offset, area = _vectors(entry["normal"])[0], float(entry["offset"]), float(entry["area"])
    return Plane(int(entry["id"]), normal, offset, area, polygons, tuple(entry["frames"]))
