"""Ground truth as the protocols use it, and its files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import unit
from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.quality.meshes import corners_of, keep_vertices, spanning
from neuralplane.quality.ply import labelled, read_ply

AIRPLANES_MESH = "mesh_with_planes.ply"


@dataclass(frozen=True)
class Truth:
    mesh: LabelledMesh  # the planar vertices, each on its plane; faces that join two planes are kept
    border: np.ndarray  # (N,) bool; the vertex shares a face of the scan with another plane or a non-planar part

    def to_ply(self) -> bytes:
        names, plane_of = np.unique(self.mesh.plane_ids, return_inverse=True)
        palette = np.random.default_rng(0).integers(48, 256, (len(names), 3), np.uint8)
        mesh = trimesh.Trimesh(self.mesh.vertices, self.mesh.faces, vertex_colors=palette[plane_of], process=False)
        mesh.vertex_attributes.update(
            plane_id=self.mesh.plane_ids.astype(np.int32), border=self.border.astype(np.uint8)
        )
        return trimesh.exchange.ply.export_ply(mesh, vertex_normal=False)

    def without_joins(self) -> LabelledMesh:
        """The faces that lie within one plane, and their vertices."""
        faces = self.mesh.faces[~spanning(self.mesh.faces, self.mesh.plane_ids)]
        inner = LabelledMesh(self.mesh.vertices, faces, self.mesh.plane_ids)
        return keep_vertices(inner, corners_of(faces, len(inner.vertices)))


def truth_from(mesh: LabelledMesh, border: np.ndarray | None = None) -> Truth:
    """Drop what is not planar. That includes ids with no face, which is how PlanarRecon marks such parts."""
    if border is None:
        border = corners_of(mesh.faces[spanning(mesh.faces, mesh.plane_ids)], len(mesh.vertices))
    planar = (mesh.plane_ids >= 0) & np.isin(mesh.plane_ids, mesh.plane_ids[mesh.faces])
    return Truth(keep_vertices(mesh, planar), border[planar])


def flattened(mesh: LabelledMesh, normals: np.ndarray, offsets: np.ndarray) -> LabelledMesh:
    """Move each vertex onto its plane, which is the row of `normals` and `offsets` with its id.

    The vertices of a row whose normal is zero are not planar, and get the id -1.
    """
    normal, offset = normals[mesh.plane_ids], offsets[mesh.plane_ids]
    height = np.einsum("nx,nx->n", normal, mesh.vertices) + offset
    plane_ids = np.where(normal.any(axis=1), mesh.plane_ids, -1)
    return LabelledMesh(mesh.vertices - height[:, None] * normal, mesh.faces, plane_ids)


def read_truth(path: Path) -> Truth:
    ply = read_ply(path)
    mesh = labelled(ply)
    if path.name == AIRPLANES_MESH:
        border = ply.properties["alpha"] == 0 if "alpha" in ply.properties else None
        return truth_from(_flattened_by_airplanes_file(mesh, path), border)
    return truth_from(mesh, ply.properties["border"] != 0 if "border" in ply.properties else None)


def _flattened_by_airplanes_file(mesh: LabelledMesh, path: Path) -> LabelledMesh:
    """AirPlanes stores the scan as it is, and beside it each plane's nearest point to the origin."""
    files = sorted(path.parent.glob("*_planes.npy"))
    if len(files) != 1:
        raise NeuralPlaneError(f"AirPlanes' {path} needs its planes; keep exactly one <scene>_planes.npy beside it")
    try:
        feet = np.load(files[0]).reshape(-1, 3)
        return flattened(mesh, unit(feet), -np.linalg.norm(feet, axis=1))
    except (OSError, EOFError, ValueError, IndexError) as error:
        raise NeuralPlaneError(
            f"{files[0]} does not hold the planes of {path} ({error}); generate both again"
        ) from error
