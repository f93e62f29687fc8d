"""Annotated meshes, written as ScanNet and ScanNet++ distribute them. No code of the package writes these bytes."""

import json
from dataclasses import dataclass

import numpy as np

from neuralplane.base.labelled_mesh import LabelledMesh

X, Y, Z = np.eye(3)

# Objects by raw label, each made of rectangles given as a corner and two edges. The floor passes through the origin.
ROOM = [
    ("floor", [((0, 0, 0), 4 * X, 3 * Y)]),
    ("wall", [((0, 0, 0), 2 * Z, 4 * X), ((0, 0, 0), 3 * Y, 2 * Z)]),
    ("wall", [((4, 0, 0), 2 * Z, 2 * Y)]),
    ("door", [((4, 2, 0), 2 * Z, Y)]),
    ("curtains", [((0, 3, 0), 4 * X, 2 * Z)]),
    ("coffee table", [((1, 1, 0.5), X, Y)]),
]
NYU40 = {"floor": "floor", "wall": "wall", "door": "door", "curtain": "curtain", "coffee table": "table"}
NYU40 |= {"poster": "picture", "shelf": "shelves", "bicycle": "otherprop", "lamp": "lamp", "object": "otherprop"}
LABEL_COLUMNS = "id raw_category category count nyu40id eigen13id nyuClass nyu40class eigen13class ModelNet40"
PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "u2": "ushort", "i4": "int"}


@dataclass(frozen=True)
class Annotated:
    mesh: LabelledMesh  # the ids number the rectangles
    segment_of: np.ndarray
    instances: list  # (label, the indices of its vertices)


def rectangles(shapes, spacing=np.inf):
    """One plane for each (corner, edge, edge), as a grid of triangles; two triangles if no spacing is given."""
    vertices, faces, plane_ids = [], [], []
    for plane_id, (corner, *edges) in enumerate(shapes):
        u, v = (np.linspace(0, 1, max(round(np.linalg.norm(edge) / spacing), 1) + 1) for edge in edges)
        at = len(plane_ids) + np.arange(len(u) * len(v)).reshape(len(u), len(v))
        vertices.append((corner + u[:, None, None] * edges[0] + v[:, None] * edges[1]).reshape(-1, 3))
        low, right, high, left = at[:-1, :-1], at[1:, :-1], at[1:, 1:], at[:-1, 1:]
        faces.append(np.stack([low, right, high, low, high, left], axis=-1).reshape(-1, 3))
        plane_ids += [plane_id] * at.size
    return LabelledMesh(np.vstack(vertices), np.vstack(faces), np.array(plane_ids))


def scanned(objects=ROOM, spacing=0.05, noise=0.004, patch=0.5, seed=0):
    """The objects as one noisy mesh, stitched where they meet, and cut into segments of about `patch` metres."""
    loose = rectangles([shape for _, shapes in objects for shape in shapes], spacing)
    _, first, welded = np.unique(loose.vertices.round(6) + 0.0, axis=0, return_index=True, return_inverse=True)
    vertices = loose.vertices[first] + np.random.default_rng(seed).normal(0, noise, (len(first), 3))
    mesh = LabelledMesh(vertices, welded.ravel()[loose.faces], loose.plane_ids[first])
    object_of = np.repeat(np.arange(len(objects)), [len(shapes) for _, shapes in objects])[mesh.plane_ids]
    instances = [(label, np.flatnonzero(object_of == index)) for index, (label, _) in enumerate(objects)]
    return Annotated(mesh, _patches(loose.vertices[first], mesh.plane_ids, patch), instances)


def annotated(mesh, patch=0.5):
    """A generated or reference room's planes as a scan, each plane an object."""
    instances = [("object", np.flatnonzero(mesh.plane_ids == plane)) for plane in np.unique(mesh.plane_ids)]
    return Annotated(mesh, _patches(mesh.vertices, mesh.plane_ids, patch), instances)


def _patches(vertices, plane_ids, size):
    """As in ScanNet, a segment is named after one of its vertices, so the names have gaps."""
    cells = np.column_stack([plane_ids, np.floor(vertices / size + 0.513)]).astype(int)
    _, first, patch_of = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    return first[patch_of.ravel()]


def write_ply(path, vertices, faces=None, *, real="f4", encoding="binary_little_endian", **properties):
    """Each of `properties` is an array with the type that it should have in the file."""
    order = ">" if "big" in encoding else "<"
    columns = dict(zip("xyz", np.reshape(vertices, (-1, 3)).T.astype(real), strict=True)) | properties
    header = ["ply", f"format {encoding} 1.0", "comment VCGLIB generated", f"element vertex {len(vertices)}"]
    header += [f"property {PLY_TYPES[column.dtype.str[1:]]} {name}" for name, column in columns.items()]
    tables = [np.rec.fromarrays(list(columns.values()), [(n, order + c.dtype.str[1:]) for n, c in columns.items()])]
    if faces is not None:
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
        types = [("count", "u1"), *((f"corner{i}", order + "i4") for i in range(faces.shape[1]))]
        tables.append(np.rec.fromarrays([np.full(len(faces), faces.shape[1]), *faces.T], types))
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row)) + "\n" for table in tables for row in table.tolist()).encode()
    else:
        body = b"".join(table.tobytes() for table in tables)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("\n".join([*header, "end_header\n"]).encode() + body)
    return path


def write_planes(path, mesh, **options):
    return write_ply(path, mesh.vertices, mesh.faces, plane_id=mesh.plane_ids.astype("i4"), **options)


def colours(codes):
    """The PLY properties of 24-bit colours."""
    return {name: (codes >> shift & 255).astype("u1") for name, shift in (("red", 16), ("green", 8), ("blue", 0))}


def write_scannet_scan(root, scene, scan):
    """`root/scans/scene` with its mesh and annotations, and the table of labels in `root`."""
    folder, count = root / "scans" / scene, len(scan.segment_of)
    extras = colours(np.full(count, 0xAEC7E8)) | {"alpha": np.full(count, 255, "u1"), "label": np.ones(count, "u2")}
    write_ply(folder / f"{scene}_vh_clean_2.labels.ply", scan.mesh.vertices, scan.mesh.faces, **extras)
    segments = {"params": {"kThresh": "0.010000", "segMinVerts": "20"}, "sceneId": f"/{scene}_vh_clean_2"}
    _write_json(folder / f"{scene}_vh_clean_2.0.010000.segs.json", segments | {"segIndices": scan.segment_of.tolist()})
    _write_json(folder / f"{scene}.aggregation.json", _aggregation(f"scannet.{scene}", scan.instances, scan.segment_of))
    rows = [f"{i}\t{raw}\t{raw}\t9\t1\t\t{raw}\t{nyu}\tObjects\t" for i, (raw, nyu) in enumerate(NYU40.items(), 1)]
    (root / "scannetv2-labels.combined.tsv").write_text("\n".join([LABEL_COLUMNS.replace(" ", "\t"), *rows, ""]))
    return folder


def write_scannetpp_scan(root, scene, scan):
    """`root/data/scene` with its `scans` folder. Every vertex is a segment of its own."""
    folder, own = root / "data" / scene, np.arange(len(scan.segment_of))
    write_ply(folder / "scans/mesh_aligned_0.05.ply", scan.mesh.vertices, scan.mesh.faces, **colours(own * 7919))
    _write_json(folder / "scans/segments.json", {"sceneId": scene, "segIndices": own.tolist()})
    _write_json(folder / "scans/segments_anno.json", _aggregation(scene, scan.instances, own))
    return folder


def _aggregation(scene, instances, segment_of):
    groups = [
        {"id": number, "objectId": number, "segments": np.unique(segment_of[members]).tolist(), "label": label}
        for number, (label, members) in enumerate(instances)
    ]
    return {"sceneId": scene, "appId": "Aggregator.v2", "segGroups": groups}


def _write_json(path, content):
    path.write_text(json.dumps(content))
