"""The annotated meshes of ScanNet and ScanNet++, as they are downloaded."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.quality.classes import (
    CLASS_LIMITS,
    NOT_PLANAR,
    UNANNOTATED,
    Limits,
    scannet_limits,
    scannetpp_limits,
)
from neuralplane.quality.ply import Ply, read_ply

LABEL_MAP = "scannetv2-labels.combined.tsv"
SCANNETPP_MESH = "mesh_aligned_0.05.ply"


@dataclass(frozen=True)
class ScanFiles:
    mesh: Path
    segments: Path
    instances: Path
    label_map: Path | None  # None for ScanNet++

    def paths(self) -> list[Path]:
        return [path for path in (self.mesh, self.segments, self.instances, self.label_map) if path]


@dataclass(frozen=True)
class Scan:
    vertices: np.ndarray  # (N, 3)
    faces: np.ndarray  # (F, 3)
    instance_of: np.ndarray  # (N,) an index into `limits`
    limits: list[Limits]
    segment_of: np.ndarray | None  # (N,) the smooth patch of each vertex; None if the data set has no patches


def read_scan(folder: Path) -> Scan:
    files = find_scan_files(folder)
    mesh = read_ply(files.mesh)
    segment_of = _read_json(files.segments, lambda data: np.array(data["segIndices"], np.int64).ravel())
    annotated = _read_json(
        files.instances,
        lambda data: [(str(group["label"]), np.array(group["segments"], np.int64)) for group in data["segGroups"]],
    )
    if len(segment_of) != len(mesh.vertices):
        raise NeuralPlaneError(
            f"{files.segments} describes {len(segment_of)} vertices but {files.mesh.name} has {len(mesh.vertices)}; "
            "download both again, and do not edit the mesh"
        )
    instance_of = _owners(segment_of, [segments for _, segments in annotated])
    if not (instance_of >= 0).any():
        raise NeuralPlaneError(f"{files.instances} annotates no part of the mesh; choose an annotated scan")

    if files.label_map:
        by_label, otherwise, patch_of = scannet_limits(files.label_map), NOT_PLANAR, segment_of
    else:  # each ScanNet++ segment is a single vertex
        by_label, otherwise = scannetpp_limits(), CLASS_LIMITS["otherprop"]
        patch_of = _connected_parts(mesh.faces, instance_of < 0)
    patches, patch_index = np.unique(patch_of[instance_of < 0], return_inverse=True)
    instance_of[instance_of < 0] = len(annotated) + patch_index
    limits = [by_label.get(label, otherwise) for label, _ in annotated] + [CLASS_LIMITS[UNANNOTATED]] * len(patches)
    return Scan(mesh.vertices, mesh.faces, instance_of, limits, segment_of if files.label_map else None)


def read_scan_mesh(folder: Path) -> Ply:
    return read_ply(_find_mesh(folder))


def find_scan_files(folder: Path) -> ScanFiles:
    mesh = _find_mesh(folder)
    is_scannet = mesh.name != SCANNETPP_MESH
    scene = mesh.name.partition("_vh_clean_2")[0]
    names = [f"{scene}_vh_clean_2.0.010000.segs.json", f"{scene}.aggregation.json"]
    segments, instances = map(mesh.with_name, names if is_scannet else ["segments.json", "segments_anno.json"])
    if missing := [path.name for path in (segments, instances) if not path.is_file()]:
        raise NeuralPlaneError(
            f"{folder} has no annotations ({' and '.join(missing)} not found); download them, or choose a scan from "
            "the training or validation split, since test scans have none"
        )
    return ScanFiles(mesh, segments, instances, _find_label_map(folder) if is_scannet else None)


def _find_mesh(folder: Path) -> Path:
    if not folder.is_dir():
        raise NeuralPlaneError(f"{folder} is not a folder; give the folder of one ScanNet or ScanNet++ scene")
    places = ("*_vh_clean_2.labels.ply", "*_vh_clean_2.ply", f"scans/{SCANNETPP_MESH}", SCANNETPP_MESH)
    meshes = [mesh for place in places for mesh in sorted(folder.glob(place)) if not mesh.name.startswith(".")]
    if not meshes and folder.name in ("iphone", "dslr"):
        return _find_mesh(folder.parent)
    if not meshes:
        raise NeuralPlaneError(
            f"{folder} has no annotated mesh (ScanNet's <scene>_vh_clean_2.labels.ply or ScanNet++'s "
            f"scans/{SCANNETPP_MESH}); download it with its annotations, or give the folder of one scene"
        )
    return meshes[0]


def _find_label_map(folder: Path) -> Path:
    for start in (folder.absolute(), folder.resolve()):
        for place in (start, *start.parents[:2]):
            if (place / LABEL_MAP).is_file():
                return place / LABEL_MAP
    raise NeuralPlaneError(
        f"{LABEL_MAP} is not in {folder} or the two folders above it; get it with ScanNet's download script "
        "(--label_map) and put it beside the `scans` folder"
    )


def _read_json[Content](path: Path, extract: Callable[[Any], Content]) -> Content:
    try:
        return extract(json.loads(path.read_bytes()))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise NeuralPlaneError(
            f"{path} is cut short or is not an annotation file ({type(error).__name__}: {error}); download it again"
        ) from error


def _owners(segment_of: np.ndarray, instances: list[np.ndarray]) -> np.ndarray:
    """Each vertex's instance, or -1. Where instances overlap the smallest wins, as in the ScanNet++ toolkit."""
    segments, index_of, sizes = np.unique(segment_of, return_inverse=True, return_counts=True)
    members = []
    for listed in instances:
        found = np.searchsorted(segments, listed)
        found = found[found < len(segments)]
        members.append(found[np.isin(segments[found], listed)])
    owner = np.full(len(segments), -1)
    for instance in sorted(range(len(members)), key=lambda i: -sizes[members[i]].sum()):
        owner[members[instance]] = instance
    return owner[index_of]


def _connected_parts(faces: np.ndarray, among: np.ndarray) -> np.ndarray:
    """A label for each vertex, shared by those of `among` that faces within `among` connect."""
    inner = faces[among[faces].all(axis=1)]
    edges = coo_array((np.ones(2 * len(inner)), (inner[:, :2].ravel(), inner[:, 1:].ravel())), (len(among),) * 2)
    return connected_components(edges, directed=False)[1]
