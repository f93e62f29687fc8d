"""Carrying the prediction's plane ids over to the true vertices."""

import numpy as np
from trimesh.triangles import closest_point

from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.quality.distances import Cloud
from neuralplane.quality.sampling import Samples

NEARBY_FACES = 8
TIE_M = 1e-6


def ids_of_nearest_samples(samples: Samples, queries: np.ndarray) -> np.ndarray:
    return samples.plane_ids[Cloud(samples.points).nearest(queries)[1]]


def ids_of_nearest_surface(mesh: LabelledMesh, samples: Samples, queries: np.ndarray) -> np.ndarray:
    """What the nearest vertex would give if the mesh were subdivided without end.

    The candidates are the faces of the nearest samples, and the nearest vertex for faces too small to hold one.
    """
    vertex_distances, vertices = Cloud(mesh.vertices).nearest(queries)
    plane_ids = mesh.plane_ids[vertices]
    if samples.corners is None:
        return plane_ids
    nearby = Cloud(samples.points).tree.query(queries, NEARBY_FACES)[1]
    doubtful = np.flatnonzero((samples.plane_ids[nearby] != plane_ids[:, None]).any(axis=1))
    if not len(doubtful):
        return plane_ids
    points, least = queries[doubtful], vertex_distances[doubtful]
    for sample in nearby[doubtful].T[::-1]:  # the nearest sample comes last, and so settles a tie on a shared edge
        distances = np.linalg.norm(closest_point(mesh.vertices[samples.corners[sample]], points) - points, axis=1)
        nearer = distances < least + TIE_M
        plane_ids[doubtful[nearer]], least[nearer] = samples.plane_ids[sample[nearer]], distances[nearer]
    return plane_ids
