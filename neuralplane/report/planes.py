"""What the page draws and says of each plane."""

from typing import Any

import numpy as np
import shapely

from neuralplane.base.geometry import plane_axes, unit
from neuralplane.export.textures import Texture
from neuralplane.plane_map.planes import Plane
from neuralplane.report.embedding import jpeg_url, numbers

PAGE_UP = np.array([0.0, 1.0, 0.0])


def size_of(plane: Plane) -> np.ndarray:
    """Of a plane in the page's frame: width and height or, if it is level, the sides of its smallest rectangle."""
    if plane.kind in ("floor", "ceiling", "horizontal"):
        corners = shapely.get_coordinates(
            shapely.oriented_envelope(plane.shape(plane.centre, plane_axes(plane.normal)))
        )
        return np.sort(np.linalg.norm(np.diff(corners[:3], axis=0), axis=1))[::-1]
    level = unit(np.cross(PAGE_UP, plane.normal))
    return np.ptp(plane.vertices @ np.c_[level, np.cross(plane.normal, level)], axis=0)


def equation_of(plane: Plane, metres_per_unit: float) -> str:
    """In the capture's frame, with the digits that keep the plane within a millimetre however far out it lies."""
    farthest_m = np.abs(plane.vertices).max() * metres_per_unit
    normal_digits, offset_digits = (max(0, int(np.ceil(np.log10(2000 * x)))) for x in (farthest_m + 1, metres_per_unit))
    terms = [f"{value:+.{normal_digits}f}{axis}" for value, axis in zip(plane.normal, "xyz", strict=True)]
    first, *others = (term.replace("-", "−") for term in (*terms, f"{plane.offset:+.{offset_digits}f}"))
    # A line may break before a sign, and nowhere else.
    return first.lstrip("+") + "".join(f" {term[0]}\u00a0{term[1:]}" for term in others) + "\u00a0=\u00a00"


def describe_plane(plane: Plane, texture: Texture, page_from_world: np.ndarray) -> dict[str, Any]:
    shown = plane.transformed(page_from_world)
    ends = np.cumsum([len(ring) for polygon in plane.polygons for ring in (polygon.outer, *polygon.holes)]).tolist()
    shared_m = {x.id: float(np.linalg.norm(x.edges[:, 1] - x.edges[:, 0], axis=1).sum()) for x in shown.neighbours}
    return {
        "id": plane.id,
        "kind": plane.kind,
        "colour": f"#{bytes(plane.colour).hex()}",
        "confidence": plane.confidence,
        "seen": len(plane.frames),
        "equation": equation_of(plane, float(np.linalg.norm(page_from_world[0, :3]))),
        "area": shown.area,
        "size": numbers(size_of(shown)),
        "normal": numbers(shown.normal, 7),
        "centre": numbers(shown.centre),
        "neighbours": sorted(shared_m.items(), key=lambda item: -item[1]),
        "points": numbers(shown.vertices),
        "rings": list(zip([0, *ends], ends, strict=False)),
        "triangles": plane.faces.ravel().tolist(),
        "uv": numbers(texture.uv(plane.vertices)),
        "texture": jpeg_url(texture.image),
    }
