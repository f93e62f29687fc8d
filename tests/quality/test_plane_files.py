import struct

import numpy as np
import pytest
from scan_writers import X, Y, colours, rectangles, write_planes, write_ply

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.quality import evaluate
from neuralplane.quality.meshes import face_areas
from neuralplane.quality.ply import labelled, read_ply
from neuralplane.quality.truth import read_truth

SQUARES = rectangles([((0, 0, height), X, Y) for height in (1, 2, 3, 4)], 0.5)


def read(path):
    return labelled(read_ply(path))


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_doubles_keep_their_precision(tmp_path, encoding):
    far = SQUARES.vertices + 4_000_000.001
    path = tmp_path / "a.ply"
    mesh = read(write_ply(path, far, SQUARES.faces, real="f8", encoding=encoding, plane_id=np.arange(36, dtype="i4")))
    assert np.array_equal(mesh.vertices, far)
    assert np.array_equal(mesh.faces, SQUARES.faces)
    assert np.array_equal(mesh.plane_ids, np.arange(36))


def test_windows_line_ends_and_quads(tmp_path):
    quad = rectangles([((0, 0, 0), 2 * X, Y)]).vertices
    path = write_ply(tmp_path / "a.ply", quad, np.array([[0, 2, 3, 1]]), encoding="ascii", plane_id=np.ones(4, "f4"))
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert face_areas(read(path)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("palette", "plane_ids"),
    [
        ([(0, 0, 100), (0, 1, 44), (1, 0, 64), (0, 0, 0)], [0, 2, 655, -1]),
        ([(0, 0, 0), (0, 0, 1), (0, 0, 2), (255, 9, 9)], [0, 1, 2, 3]),
    ],
    ids=["ids in colours", "any colours"],
)
def test_colours_give_plane_ids(tmp_path, palette, plane_ids):
    codes = (np.array(palette) @ [65536, 256, 1])[SQUARES.plane_ids]
    mesh = read(write_ply(tmp_path / "a.ply", SQUARES.vertices, SQUARES.faces, **colours(codes)))
    assert np.array_equal(mesh.plane_ids, np.repeat(plane_ids, 9))


def test_neuralplane_samples_are_scored_as_they_are(few_samples, tmp_path, room):
    path = write_ply(tmp_path / "geo_verts.ply", room.vertices, pred_ins_id=room.plane_ids.astype("i4"))
    scores = evaluate(path, room)
    assert scores.completeness == pytest.approx(3.826, abs=0.05)  # the mean distance to a corner of a 10 cm square
    assert scores.ri > 0.95


def test_planarrecon_non_planar_vertices_are_dropped(tmp_path):
    vertices = np.where(SQUARES.plane_ids[:, None] == 3, SQUARES.vertices[0], SQUARES.vertices)
    path = write_ply(
        tmp_path / "planes_mesh.ply", vertices, SQUARES.faces[:24], **colours(100 * SQUARES.plane_ids + 100)
    )
    assert np.array_equal(read_truth(path).mesh.plane_ids, SQUARES.plane_ids[:27])


@pytest.fixture
def airplanes_truth(tmp_path):
    """Four rough squares, of which the last is not planar. The volume sees up to a height of 3.25 m."""
    rough = SQUARES.vertices + np.outer(np.linspace(-0.03, 0.03, 36), [0, 0, 1])
    extras = colours(100 * SQUARES.plane_ids + 100) | {"alpha": np.where(np.arange(36) == 4, 0, 255).astype("u1")}
    np.save(tmp_path / "scene0000_00_planes.npy", np.outer([1, 2, 3, 0], [0, 0, 1.0]))
    seen = np.broadcast_to(np.arange(16) < 7, (8, 8, 16)).astype("f4")
    np.savez_compressed(tmp_path / "scene0000_00_volume.npz", values_hwd=seen, voxel_size=0.5, origin=[-1.0, -1, 0])
    return write_ply(tmp_path / "mesh_with_planes.ply", rough, SQUARES.faces, encoding="ascii", **extras)


def test_airplanes_truth_is_projected_and_masked(few_samples, airplanes_truth):
    truth = read_truth(airplanes_truth)
    assert truth.mesh.vertices == pytest.approx(SQUARES.vertices[:27])
    assert np.flatnonzero(truth.border).tolist() == [4]
    assert evaluate(SQUARES, airplanes_truth, "airplanes").precision == 100
    assert evaluate(SQUARES, airplanes_truth, "neuralplane").precision == pytest.approx(75, abs=1)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("planes.npy", lambda path: path.unlink(), "needs its planes"),
        ("planes.npy", lambda path: np.save(path, np.ones((2, 3))), "does not hold the planes"),
        ("volume.npz", lambda path: path.write_bytes(path.read_bytes()[:99]), "not a whole visibility volume"),
    ],
)
def test_broken_airplanes_files_are_named(airplanes_truth, name, damage, cause):
    damage(airplanes_truth.with_name(f"scene0000_00_{name}"))
    with pytest.raises(NeuralPlaneError, match=cause):
        evaluate(SQUARES, airplanes_truth, "airplanes")


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
def test_a_file_cut_anywhere_is_refused(tmp_path, encoding):
    path = write_planes(tmp_path / "a.ply", rectangles([((0, 0, 0), X, Y)]), encoding=encoding)
    content = path.read_bytes().removesuffix(b"\n")
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(NeuralPlaneError, match="cut short"):
            read(path)


@pytest.mark.parametrize("encoding", ["ascii", "binary_big_endian"])
def test_triangles_mixed_with_quads_among_other_properties(tmp_path, encoding):
    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
        "element face 2\nproperty uchar flags\nproperty list uchar int vertex_index\n"
        "property list uchar float texcoord\nelement camera 1\nproperty short width\nend_header\n"
    )
    rows = [("3f", x, y, 0) for x, y in [(0, 0), (1, 0), (1, 1), (0, 1)]]
    rows += [("2B4iB", 9, 4, 0, 1, 2, 3, 0), ("2B3iBf", 9, 3, 3, 1, 0, 1, 0.5), ("h", 640)]
    text = "".join(" ".join(map(str, values)) + "\n" for _, *values in rows).encode()
    packed = b"".join(struct.pack(f">{layout}", *values) for layout, *values in rows)
    (tmp_path / "a.ply").write_bytes(header.encode() + (text if encoding == "ascii" else packed))
    ply = read_ply(tmp_path / "a.ply")
    assert ply.faces.tolist() == [[3, 1, 0], [0, 1, 2], [2, 3, 0]] and ply.properties["y"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        (b"vertex 36", b"vertex " + b"9" * 30, "shorter than its header"),
        (b"face 32", b"face " + b"9" * 30, "shorter than its header"),
        (b"vertex 36", b"vertex -1", "has the line 'element vertex -1'"),
        (b"float z", b"real z", "has the line 'property real z'"),
        (b"float z", b"float w", "has no 'z'"),
        (b"property int plane_id\n", b"", "header says"),
    ],
)
def test_a_wrong_header_is_refused(tmp_path, encoding, right, wrong, cause):
    path = write_planes(tmp_path / "a.ply", SQUARES, encoding=encoding)
    path.write_bytes(path.read_bytes().replace(right, wrong))
    with pytest.raises(NeuralPlaneError, match=cause):
        read(path)


IDS = {"plane_id": SQUARES.plane_ids.astype("i4")}


@pytest.mark.parametrize(
    ("vertices", "faces", "properties", "cause"),
    [
        (SQUARES.vertices, SQUARES.faces, {}, "neither plane ids nor vertex colours"),
        (SQUARES.vertices, SQUARES.faces, colours(np.arange(36) * 7919), "vary from vertex to vertex"),
        (SQUARES.vertices * np.nan, SQUARES.faces, IDS, "NaN or infinite"),
        (SQUARES.vertices, SQUARES.faces + 1, IDS, "vertices do not exist"),
        (SQUARES.vertices, SQUARES.faces, {"plane_id": np.full(36, 0.5, "f4")}, "whole-number plane id"),
    ],
)
def test_a_mesh_that_is_not_a_plane_map_is_named(tmp_path, vertices, faces, properties, cause):
    with pytest.raises(NeuralPlaneError, match=cause):
        read(write_ply(tmp_path / "a.ply", vertices, faces, **properties))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(NeuralPlaneError, match=r"cannot read .*absent\.ply"):
        evaluate(SQUARES, tmp_path / "absent.ply")


def test_a_prediction_wholly_in_unseen_space_has_no_precision(few_samples, airplanes_truth):
    volume = airplanes_truth.with_name("scene0000_00_volume.npz")
    np.savez(volume, values_hwd=np.zeros((2, 2, 2)), voxel_size=0.02, origin=np.zeros(3))
    scores = evaluate(SQUARES, airplanes_truth, "airplanes")
    assert (scores.accuracy, scores.precision, scores.recall, scores.planar_chamfer) == (100, 0, 100, 100)
