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
        """Binary PLY. trimesh would write single precision, which takes surveyed coordinates off their planes."""
        columns = {f"double {name}": x.astype("<f8") for name, x in zip("xyz", self.vertices.T, strict=True)}
        if self.colours is not None:
            channels = zip(("red", "green", "blue"), self.colours.T, strict=True)
            columns |= {f"uchar {name}": x.astype("u1") for name, x in channels}
        columns["int plane_id"] = self.plane_ids.astype("<i4")
        faces = np.rec.fromarrays([np.full(len(self.faces), 3, "u1"), *self.faces.astype("<i4").T])
        header = [
            "ply\nformat binary_little_endian 1.0",
            f"element vertex {len(self.vertices)}",
            *(f"property {column}" for column in columns),
            f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n",
        ]
        return "\n".join(header).encode() + np.rec.fromarrays(list(columns.values())).tobytes() + faces.tobytes()
