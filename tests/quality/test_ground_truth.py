import json
from dataclasses import replace

import numpy as np
import pytest
from scan_writers import ROOM, X, Y, Z, annotated, rectangles, scanned, write_scannet_scan, write_scannetpp_scan
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.cli import main
from neuralplane.quality import evaluate
from neuralplane.quality.ground_truth import ground_truth
from neuralplane.quality.scans import read_scan
from neuralplane.quality.truth import read_truth
from neuralplane.synthetic import generate_room, render_capture, true_mesh, walk

SCENE = "scene0000_00"
both_data_sets = pytest.mark.parametrize("write", [write_scannet_scan, write_scannetpp_scan])


def fit(root, scan, write=write_scannet_scan):
    return ground_truth(read_scan(write(root, SCENE, scan)))


def plane_sizes(truth):
    return sorted(np.unique(truth.mesh.plane_ids, return_counts=True)[1].tolist(), reverse=True)


def steps(heights):
    """Level strips side by side, each a little wider than the one before."""
    return [((index * 2, 0, height), X, (1 + index / 10) * Y) for index, height in enumerate(heights)]


@both_data_sets
def test_a_room_gives_its_planes(tmp_path, write):
    """The wall that turns a corner is two planes, the door in a wall is its own, and the curtain is none."""
    scan = scanned(spacing=0.04)
    mesh = fit(tmp_path, scan, write).mesh
    distances, origin = KDTree(scan.mesh.vertices).query(mesh.vertices)
    assert len(np.unique(mesh.plane_ids)) == 6
    assert set(scan.mesh.plane_ids[origin]) == {0, 1, 2, 3, 4, 6}
    assert adjusted_rand_score(scan.mesh.plane_ids[origin], mesh.plane_ids) > 0.98
    assert distances.max() < 0.05
    for plane_id in np.unique(mesh.plane_ids):
        points = mesh.vertices[mesh.plane_ids == plane_id]
        assert np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[2] < 1e-9
    assert np.abs(mesh.vertices[scan.mesh.plane_ids[origin] == 0, 2]).max() < 0.001  # through the origin, and level


@pytest.mark.parametrize(
    ("label", "heights", "planes"),
    [
        ("floor", [0, 0.3, 0], [0, 1, 2]),  # one plane at the floor's wide tolerance
        ("poster", [0, 0.3, 0], [2]),  # the same surface is too rough for a picture
        ("poster", [0, 0.05, 0], [0, 1, 2]),
        ("wall", [0] * 5, [2, 3, 4]),  # parts that do not touch never merge, and the largest three stay
        ("shelves", [0] * 7, [2, 3, 4, 5, 6]),
        ("bicycle", [0], []),
        ("unheard of", [0], []),
    ],
)
def test_classes_limit_the_planes(tmp_path, label, heights, planes):
    vertices = fit(tmp_path, scanned([(label, steps(heights))], patch=9e9)).mesh.vertices
    assert np.unique((vertices[:, 0] + 0.5) // 2).tolist() == planes


@pytest.mark.parametrize(("degrees", "planes"), [(5, 1), (45, 2), (90, 2)])
def test_neighbours_merge_only_if_one_plane_fits_them(tmp_path, degrees, planes):
    slope = np.cos(np.radians(degrees)) * X + np.sin(np.radians(degrees)) * Z
    scan = scanned([("wall", [((0, 0, 0), X, Y), ((1, 0, 0), slope, Y)])], patch=9e9)
    assert len(plane_sizes(fit(tmp_path, scan))) == planes


def test_a_bent_segment_is_split_in_two_and_repeats_with_its_seed(tmp_path):
    scan = scanned([("shelf", [((0, 0, 0), X, 2 * Y), ((0, 0, 1), X, Y), ((0, 4, 2), X / 2, Z / 2)])])
    scan = replace(scan, segment_of=np.zeros_like(scan.segment_of))
    first, second = fit(tmp_path, scan), fit(tmp_path, scan)
    assert plane_sizes(first) == [41 * 21, 21 * 21]
    assert first.to_ply() == second.to_ply()


@pytest.mark.parametrize(("label", "planes"), [("lamp", 0), ("door", 1)])
def test_a_shapeless_object_is_planar_only_if_its_class_must_be(tmp_path, label, planes):
    scan = scanned([(label, steps([0]))], spacing=0.02, noise=0.3, patch=9e9)
    assert len(plane_sizes(fit(tmp_path, scan))) == planes


@pytest.mark.parametrize(("write", "planes"), [(write_scannet_scan, 5 + 4), (write_scannetpp_scan, 5 + 1)])
def test_unannotated_parts_become_objects(tmp_path, write, planes):
    scan = scanned(patch=1)
    assert len(plane_sizes(fit(tmp_path, replace(scan, instances=scan.instances[:-1]), write))) == planes


def test_repeated_and_nested_instances(tmp_path):
    scan = scanned([("wall", steps([0, 0]))], patch=9e9)
    curtain = ("curtain", np.flatnonzero(scan.mesh.plane_ids == 1))
    for instances in ([curtain, *scan.instances], [*scan.instances, *scan.instances, curtain]):
        assert plane_sizes(fit(tmp_path, replace(scan, instances=instances), write_scannetpp_scan)) == [21 * 21]


@both_data_sets
def test_the_file_scores_as_the_scan_does(few_samples, tmp_path, capsys, write, room_shapes):
    folder, file = write(tmp_path, SCENE, scanned()), tmp_path / "truth.ply"
    assert main(["ground-truth", str(folder), "-o", str(file)]) == 0
    assert capsys.readouterr().out.startswith("6 planes")
    prediction, truth = rectangles(room_shapes), read_truth(file)
    assert evaluate(prediction, file).metrics() == pytest.approx(evaluate(prediction, folder).metrics(), rel=0.01)
    at_curtain = (truth.mesh.vertices[:, 1] > 2.98) & (truth.mesh.vertices[:, 2] < 0.02)
    assert truth.border[at_curtain].mean() > 0.95
    assert truth.border.mean() < 0.15


def test_the_command_never_replaces_a_file_of_the_scan(tmp_path, capsys):
    folder = write_scannet_scan(tmp_path, SCENE, scanned(ROOM[:1]))
    mesh = folder / f"{SCENE}_vh_clean_2.labels.ply"
    before = mesh.read_bytes()
    assert main(["ground-truth", str(folder), "-o", str(mesh)]) == 1
    assert "never replaced" in capsys.readouterr().err
    assert mesh.read_bytes() == before


@pytest.mark.parametrize(
    ("pattern", "content", "cause"),
    [
        ("*.aggregation.json", None, "has no annotations"),
        ("*.aggregation.json", '{"segGroups": [{"label": "wa', "cut short"),
        ("*.aggregation.json", json.dumps({"segGroups": []}), "annotates no part"),
        ("*.segs.json", json.dumps({"segIndices": [1, 2]}), "describes 2 vertices"),
        ("*.ply", None, "no annotated mesh"),
        ("*.tsv", None, "--label_map"),
        ("*.tsv", "<html>Not found</html>", "not ScanNet's tab-separated table"),
    ],
)
def test_a_broken_scan_is_named(tmp_path, pattern, content, cause):
    folder = write_scannet_scan(tmp_path, SCENE, scanned(ROOM[-1:]))
    (path,) = tmp_path.rglob(pattern)
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(NeuralPlaneError, match=cause):
        read_scan(folder)


def test_a_scan_with_no_planes_gives_an_empty_file_that_cannot_be_scored_against(tmp_path, room):
    folder, file = write_scannet_scan(tmp_path, SCENE, scanned([("curtain", steps([0]))])), tmp_path / "truth.ply"
    assert main(["ground-truth", str(folder), "-o", str(file)]) == 0
    with pytest.raises(NeuralPlaneError, match="truth has no face"):
        evaluate(room, file)


def test_a_generated_room_keeps_its_planes(tmp_path):
    room = generate_room(0)
    mesh = true_mesh(room, render_capture(room, walk(room, 24), size=(320, 240)), spacing=0.04)
    fitted = fit(tmp_path, annotated(mesh, patch=99)).mesh
    assert fitted.vertices == pytest.approx(mesh.vertices, abs=1e-4)
    assert adjusted_rand_score(mesh.plane_ids, fitted.plane_ids) == 1
