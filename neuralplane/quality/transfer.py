"""Carrying the prediction's plane ids over to the true vertices."""

import numpy as np
from trimesh.triangles import closest_point

from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.quality.sampling import Samples
from neuralplane.quality.search import NEAR_M, Cloud, nearest_on_planes

NEARBY_FACES = 8
TIE_M = 1e-6


def ids_of_nearest_samples(samples: Samples, queries: np.ndarray) -> np.ndarray:
    return samples.plane_ids[nearest_on_planes(samples.points, samples.plane_ids, queries)[1]]


def ids_of_nearest_surface(mesh: LabelledMesh, samples: Samples, queries: np.ndarray) -> np.ndarray:
    """What the nearest vertex would give if the mesh were subdivided without end.

    The candidates are the faces of the nearest samples, and the nearest vertex for faces too small to hold one.
    """
    least, vertices = nearest_on_planes(mesh.vertices, mesh.plane_ids, queries)
    plane_ids = mesh.plane_ids[vertices]
    if samples.corners is None:
        return plane_ids
    nearby = Cloud(samples.points).nearest(queries, NEAR_M, NEARBY_FACES)[1]
    far = nearby[:, 0] == len(samples.points)
    nearby[far, 0] = nearest_on_planes(samples.points, samples.plane_ids, queries[far])[1]
    nearby = np.where(nearby < len(samples.points), nearby, nearby[:, :1])
    doubtful = (samples.plane_ids[nearby] != plane_ids[:, None]).any(axis=1)
    is_repeat = np.diff(nearby, prepend=-1) == 0
    for rank in reversed(range(NEARBY_FACES)):  # the nearest sample comes last, and so settles a tie on a shared edge
        asked = np.flatnonzero(doubtful & ~is_repeat[:, rank])
        if len(asked):
            sample, points = nearby[asked, rank], queries[asked]
            distances = np.linalg.norm(closest_point(mesh.vertices[samples.corners[sample]], points) - points, axis=1)
            nearer = distances < least[asked] + TIE_M
            plane_ids[asked[nearer]], least[asked[nearer]] = samples.plane_ids[sample[nearer]], distances[nearer]
    return plane_ids
