"""Plane meshes in PLY files, ours and other methods'."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from trimesh.exchange.ply import load_ply
from trimesh.geometry import triangulate_quads

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.quality.meshes import checked, checked_geometry, spanning

ID_PROPERTIES = ("plane_id", "pred_ins_id", "ins_id")
HEADER_BYTES = 65536
COLOUR_STEP = 100  # the peers store plane i as the 24-bit colour 100 * (i + 1), and no plane as black


@dataclass(frozen=True)
class Ply:
    path: Path
    vertices: np.ndarray  # (N, 3)
    faces: np.ndarray  # (F, 3)
    properties: dict[str, np.ndarray]  # (N,) each


def read_ply(path: Path) -> Ply:
    try:
        with path.open("rb") as file:
            # trimesh forgets the faces of a file that ends where they should start.
            promised = re.search(rb"^element face (\d+)", file.read(HEADER_BYTES), re.MULTILINE)
            file.seek(0)
            loaded = load_ply(file, fix_texture=False, skip_materials=True)
        vertex = loaded["metadata"]["_ply_raw"]["vertex"]
        names = vertex["properties"] if vertex["length"] else ()
        properties = {name: np.ravel(vertex["data"][name]) for name in names}
        vertices, faces = loaded.get("vertices", []), triangulate_quads(loaded.get("faces", []))
        if len(vertices) != vertex["length"] or (promised and len(faces) < int(promised[1])):
            raise ValueError("it is shorter than its header says")
    except OSError as error:
        raise NeuralPlaneError(f"cannot read {path} ({error.strerror}); give the path of a PLY file") from error
    except (ValueError, LookupError, TypeError) as error:
        raise NeuralPlaneError(
            f"{path} is cut short or is not a PLY triangle mesh ({error}); download or export it again"
        ) from error
    return Ply(path, *checked_geometry(vertices, faces, str(path)), properties)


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
