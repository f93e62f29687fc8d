"""Points drawn from a labelled mesh."""

from dataclasses import dataclass

import numpy as np
from trimesh.points import remove_close

from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.quality.meshes import face_areas

SAMPLE_COUNT = 200_000
EVEN_OVERSAMPLING = 3
BORDER_ALPHA = 0.01


@dataclass(frozen=True)
class Samples:
    """In random order, so that any leading part is a fair sample too."""

    points: np.ndarray  # (N, 3)
    plane_ids: np.ndarray  # (N,)
    counted: np.ndarray  # (N,) bool; False where a mask of the protocol leaves the sample out
    corners: np.ndarray | None = None  # (N, 3) the vertices of each sample's face, if there are faces


def sample_surface(
    mesh: LabelledMesh, even: bool, rng: np.random.Generator, border: np.ndarray | None = None
) -> Samples:
    """Draw by area. Samples that lie all but wholly between `border` vertices are not counted."""
    count = SAMPLE_COUNT * (EVEN_OVERSAMPLING if even else 1)
    areas = face_areas(mesh)
    corners = mesh.faces[rng.choice(len(areas), count, p=areas / areas.sum())]
    weights = rng.dirichlet(np.ones(3), count)
    points = np.einsum("nc,ncx->nx", weights, mesh.vertices[corners])
    if even:
        kept = np.flatnonzero(remove_close(points, np.sqrt(areas.sum() / count))[1])[:SAMPLE_COUNT]
        points, corners, weights = points[kept], corners[kept], weights[kept]
    plane_ids = mesh.plane_ids[corners[np.arange(len(corners)), weights.argmax(axis=1)]]
    counted = np.ones(len(points), bool) if border is None else (weights * ~border[corners]).sum(axis=1) > BORDER_ALPHA
    return Samples(points, plane_ids, counted, corners)


def sample_cloud(cloud: LabelledMesh, rng: np.random.Generator) -> Samples:
    """A cloud with no faces has been sampled already; it is only cut down to the protocols' count."""
    kept = rng.permutation(len(cloud.vertices))[:SAMPLE_COUNT]
    return Samples(cloud.vertices[kept], cloud.plane_ids[kept], np.ones(len(kept), bool))
