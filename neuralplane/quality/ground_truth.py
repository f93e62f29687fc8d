"""Planes fitted to an annotated scan, by the recipe of PlaneRCNN that NeuralPlane and AirPlanes follow."""

from collections import defaultdict

import numpy as np

from neuralplane.base.geometry import unit
from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.quality.classes import Limits
from neuralplane.quality.merging import merge_planes
from neuralplane.quality.meshes import face_normals, spanning
from neuralplane.quality.partitions import groups
from neuralplane.quality.pieces import LEAST_INLIERS, Piece, non_planar, split_segment, union
from neuralplane.quality.scans import Scan
from neuralplane.quality.truth import Truth, flattened, truth_from

PLANES_PER_SEGMENT = 2


def ground_truth(scan: Scan, seed: int = 0) -> Truth:
    """Without smooth patches, each object is one segment, from which RANSAC takes planes with the help of normals."""
    has_patches = scan.segment_of is not None
    segment_of = scan.instance_of if scan.segment_of is None else scan.segment_of
    vertex_normals = None if has_patches else _vertex_normals(scan)
    touching = _touching(scan.faces, segment_of)
    rng = np.random.default_rng(seed)

    planes: list[Piece] = []
    for instance, members in groups(scan.instance_of).items():
        limits = scan.limits[instance]
        if limits.most == 0:
            continue
        most_planes = PLANES_PER_SEGMENT if has_patches else max(limits.most, PLANES_PER_SEGMENT)
        pieces = []
        for name, part in groups(segment_of[members]).items():
            segment = non_planar(members[part], scan.vertices[members[part]], frozenset([name]))
            pieces += split_segment(segment, most_planes, vertex_normals, rng)
        planes += _object_planes(pieces, limits, touching)

    plane_ids = np.full(len(scan.vertices), -1)
    for plane_id, plane in enumerate(planes):
        plane_ids[plane.members] = plane_id
    # The last row is what the id -1 looks up.
    normals = np.array([*(plane.normal for plane in planes), np.zeros(3)])
    offsets = np.array([*(plane.offset for plane in planes), 0.0])
    return truth_from(flattened(LabelledMesh(scan.vertices, scan.faces, plane_ids), normals, offsets))


def _object_planes(pieces: list[Piece], limits: Limits, touching: dict[int, set[int]]) -> list[Piece]:
    """Bring the planes among one object's pieces within the limits of its class."""
    planes = [piece for piece in pieces if piece.is_planar]
    if not planes and limits.least:
        largest = max(pieces, key=len)
        return [largest.fitted()] if len(largest) > LEAST_INLIERS else []
    if len(planes) <= 1:
        return planes
    if limits.least == limits.most == 1:
        whole = union(*pieces).fitted()
        if whole.error_m < limits.single_plane_error_m:
            return [whole]
    # Non-planar pieces compete for the places too.
    contenders = merge_planes(planes, touching) + [piece for piece in pieces if not piece.is_planar]
    return [piece for piece in sorted(contenders, key=len, reverse=True)[: limits.most] if piece.is_planar]


def _touching(faces: np.ndarray, segment_of: np.ndarray) -> dict[int, set[int]]:
    touching = defaultdict(set)
    for corners in np.unique(segment_of[faces[spanning(faces, segment_of)]], axis=0).tolist():
        for segment in corners:
            touching[segment].update(corners)
    return touching


def _vertex_normals(scan: Scan) -> np.ndarray:
    sums, normals = np.zeros_like(scan.vertices), face_normals(scan.vertices, scan.faces)
    for corner in scan.faces.T:
        np.add.at(sums, corner, normals)
    return unit(sums)
