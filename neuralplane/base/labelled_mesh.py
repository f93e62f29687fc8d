"""A triangle mesh whose vertices carry plane ids: the form in which maps and ground truth are compared."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LabelledMesh:
    vertices: np.ndarray  # (N, 3)
    faces: np.ndarray  # (F, 3) int
    plane_ids: np.ndarray  # (N,) int
    colours: np.ndarray | None = None  # (N, 3) RGB bytes

    def to_ply(self) -> bytes:
        import trimesh

        attributes = {"plane_id": self.plane_ids.astype(np.int32)}
        mesh = trimesh.Trimesh(self.vertices, self.faces, vertex_colors=self.colours, process=False)
        mesh.vertex_attributes.update(attributes)
        return trimesh.exchange.ply.export_ply(mesh, vertex_normal=False)
