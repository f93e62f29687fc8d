"""Small operations on labelled meshes. A negative plane id marks a vertex that belongs to no plane."""

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.labelled_mesh import LabelledMesh


def face_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Normals (F, 3), each as long as its face's area."""
    first = vertices[faces[:, 0]]
    return np.cross(vertices[faces[:, 1]] - first, vertices[faces[:, 2]] - first) / 2


def face_areas(mesh: LabelledMesh) -> np.ndarray:
    return np.linalg.norm(face_normals(mesh.vertices, mesh.faces), axis=1)


def spanning(faces: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Which faces have corners with different labels."""
    corners = labels[faces]
    return (corners != corners[:, :1]).any(axis=1)


def corners_of(faces: np.ndarray, vertex_count: int) -> np.ndarray:
    """Which vertices are a corner of any of the faces."""
    return np.bincount(faces.ravel(), minlength=vertex_count) > 0


def keep_vertices(mesh: LabelledMesh, keep: np.ndarray) -> LabelledMesh:
    """The mesh without the other vertices and their faces."""
    faces = (np.cumsum(keep) - 1)[mesh.faces[keep[mesh.faces].all(axis=1)]]
    return LabelledMesh(mesh.vertices[keep], faces, mesh.plane_ids[keep])


def checked_geometry(vertices: np.ndarray, faces: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (N, 3) as doubles and faces (F, 3) as indices, or an error that calls the mesh `name`."""
    vertices, faces = np.asarray(vertices, np.float64).reshape(-1, 3), np.asarray(faces, np.int64).reshape(-1, 3)
    if not np.isfinite(vertices).all():
        raise NeuralPlaneError(f"{name} has vertices that are NaN or infinite; remove them and their faces")
    if len(faces) and not 0 <= faces.min() <= faces.max() < len(vertices):
        raise NeuralPlaneError(f"{name} has faces whose vertices do not exist; export it again")
    return vertices, faces


def checked(mesh: LabelledMesh, name: str) -> LabelledMesh:
    vertices, faces = checked_geometry(mesh.vertices, mesh.faces, name)
    plane_ids = np.asarray(mesh.plane_ids).ravel()
    if len(plane_ids) != len(vertices) or not np.isfinite(plane_ids).all() or (plane_ids % 1).any():
        raise NeuralPlaneError(f"{name} lacks a whole-number plane id on some vertices; give each vertex one")
    return LabelledMesh(vertices, faces, plane_ids.astype(np.int64))
