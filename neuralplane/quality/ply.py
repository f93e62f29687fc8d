"""Plane meshes in PLY files, ours and other methods'."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from trimesh.geometry import triangulate_quads

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.quality.meshes import checked, checked_geometry, spanning
from neuralplane.quality.ply_format import Element, read_elements

CORNER_PROPERTIES = ("vertex_indices", "vertex_index")
ID_PROPERTIES = ("plane_id", "pred_ins_id", "ins_id")
COLOUR_STEP = 100  # the peers store plane i as the 24-bit colour 100 * (i + 1), and no plane as black


@dataclass(frozen=True)
class Ply:
    path: Path
    vertices: np.ndarray  # (N, 3)
    faces: np.ndarray  # (F, 3)
    properties: dict[str, np.ndarray]  # (N,) each


def read_ply(path: Path) -> Ply:
    try:
        elements = read_elements(path.read_bytes())
        properties = elements["vertex"].scalars
        vertices, faces = np.column_stack([properties[axis] for axis in "xyz"]), _triangles(elements.get("face"))
    except OSError as error:
        raise NeuralPlaneError(f"cannot read {path} ({error.strerror}); give the path of a PLY file") from error
    except (ValueError, KeyError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise NeuralPlaneError(
            f"{path} is cut short or is not a PLY triangle mesh ({cause}); download or export it again"
        ) from error
    return Ply(path, *checked_geometry(vertices, faces, str(path)), properties)


def _triangles(face: Element | None) -> np.ndarray:
    if face is None or not face.count:
        return np.zeros((0, 3), int)
    names = [name for name in face.lists if name in CORNER_PROPERTIES or len(face.lists) == 1]
    if not names:
        raise ValueError("its faces have no list of corners")
    triangles = triangulate_quads(face.lists[names[0]])
    if len(triangles) < face.count:
        raise ValueError("some faces have fewer than three corners")
    return triangles


def labelled(ply: Ply) -> LabelledMesh:
    """Plane ids come from a property if there is one, and otherwise from the colours."""
    named = [ply.properties[name] for name in ID_PROPERTIES if name in ply.properties]
    plane_ids = named[0] if named else _ids_from_colours(ply) if len(ply.vertices) else np.zeros(0)
    return checked(LabelledMesh(ply.vertices, ply.faces, plane_ids), str(ply.path))


def _ids_from_colours(ply: Ply) -> np.ndarray:
    remedy = "give each vertex an integer `plane_id`, or each plane one vertex colour"
    if not {"red", "green", "blue"} <= ply.properties.keys():
        raise NeuralPlaneError(f"{ply.path} has neither plane ids nor vertex colours; {remedy}")
    colours = np.column_stack([ply.properties[name] for name in ("red", "green", "blue")])
    if colours.dtype.kind == "f" and colours.max() <= 1:
        colours = np.rint(255 * colours)
    codes = colours.astype(np.int64) @ [65536, 256, 1]
    if codes.any() and not (codes % COLOUR_STEP).any():
        return codes // COLOUR_STEP - 1
    palette, plane_ids = np.unique(codes, return_inverse=True)
    is_mottled = spanning(ply.faces, codes).mean() > 0.5 if len(ply.faces) else len(palette) > len(codes) / 20
    if is_mottled:
        raise NeuralPlaneError(
            f"the colours of {ply.path} vary from vertex to vertex, so they are not planes; {remedy}"
        )
    return plane_ids
