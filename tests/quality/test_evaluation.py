import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scan_writers import X, Y, Z, rectangles, write_planes
from scipy.spatial.transform import Rotation

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.cli import main
from neuralplane.quality import evaluate, sampling

both_protocols = pytest.mark.parametrize("protocol", ["neuralplane", "airplanes"])
FLOOR = ((0, 0, 0), X, Y)


def moved(mesh, matrix=None, shift=0):
    return replace(mesh, vertices=mesh.vertices @ (np.eye(3) if matrix is None else matrix).T + shift)


@pytest.fixture(scope="module")
def flawed_shapes(room_shapes):
    """Each plane a few centimetres off, the table missing, and a plane that does not exist."""
    rng = np.random.default_rng(0)
    shapes = [(corner + rng.normal(0, 0.03, 3), *edges) for corner, *edges in room_shapes[:-1]]
    return [*shapes, ((2.5, 1, 1.2), X, Y)]


@pytest.mark.parametrize(("protocol", "chamfer"), [("neuralplane", 0.68), ("airplanes", 0.79)])
def test_a_perfect_map_scores_the_known_floor_of_its_sampling(protocol, chamfer):
    floor = rectangles([((0, 0, 0), 10 * X, 5 * Y)], 0.1)  # 4,000 samples per m²
    scores = evaluate(floor, floor, protocol)
    assert scores.chamfer == pytest.approx(chamfer, abs=0.01)
    assert (scores.fscore, scores.ri, scores.voi, scores.sc) == pytest.approx((100, 1, 0, 1))


@both_protocols
@pytest.mark.parametrize(("height_cm", "fscore"), [(4, 100), (6, 0)])
def test_a_raised_floor(few_samples, protocol, height_cm, fscore):
    scores = evaluate(moved(rectangles([FLOOR]), shift=Z * height_cm / 100), rectangles([FLOOR], 0.05), protocol)
    assert (scores.chamfer, scores.planar_chamfer) == pytest.approx((height_cm, height_cm), abs=0.05)
    assert scores.fscore == fscore


@pytest.mark.parametrize(("protocol", "completeness"), [("neuralplane", 150), ("airplanes", 50)])
def test_only_airplanes_clips_distances(few_samples, protocol, completeness):
    scores = evaluate(rectangles([FLOOR]), rectangles([FLOOR, ((0, 0, 3), X, Y)], 0.05), protocol)
    assert scores.completeness == pytest.approx(completeness, rel=0.03)
    assert (scores.precision, scores.recall, scores.fscore) == pytest.approx((100, 50, 66.7), abs=1)
    assert (scores.planar_fidelity, scores.ri, scores.voi, scores.sc) == pytest.approx((50, 0.5, 1, 0.5), rel=0.03)


@pytest.mark.parametrize(("protocol", "precision"), [("neuralplane", 70), ("airplanes", 100)])
def test_faces_between_true_planes_are_deleted_or_masked(few_samples, protocol, precision):
    """The truth is two squares, and a third between them whose corners belong to both."""
    apart = rectangles([FLOOR, ((2, 0, 0), X, Y)], 0.1)
    corners = [np.linalg.norm(apart.vertices - [x, y, 0], axis=1).argmin() for x in (1, 2) for y in (0, 1)]
    truth = replace(apart, faces=np.vstack([apart.faces, np.take(corners, [[0, 2, 3], [0, 3, 1]])]))
    scores = evaluate(rectangles([((0, 0, 0), 3 * X, Y)]), truth, protocol)
    assert (scores.precision, scores.recall) == pytest.approx((precision, 100), abs=1)


@both_protocols
def test_a_coarse_polygon_scores_as_its_subdivided_copy(monkeypatch, room, flawed_shapes, protocol):
    monkeypatch.setattr(sampling, "SAMPLE_COUNT", 50_000)
    coarse, fine = (evaluate(rectangles(flawed_shapes, spacing), room, protocol) for spacing in (np.inf, 0.04))
    assert coarse.metrics() == pytest.approx(fine.metrics(), rel=0.03)
    assert 0.7 < coarse.sc < 0.95


@both_protocols
@settings(derandomize=True, deadline=None, max_examples=3, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 1000))
def test_renumbering_planes_and_moving_both_meshes_change_nothing(few_samples, room, flawed_shapes, protocol, seed):
    rng = np.random.default_rng(seed)
    matrix, shift = Rotation.random(random_state=seed).as_matrix(), rng.normal(0, 1e5, 3)
    meshes = rectangles(flawed_shapes), room
    changed = [replace(moved(m, matrix, shift), plane_ids=256 * rng.permutation(99)[m.plane_ids]) for m in meshes]
    before, after = (replace(evaluate(*pair, protocol), shifted_sc=None).metrics() for pair in (meshes, changed))
    assert after == pytest.approx(before, rel=1e-4)


@pytest.mark.parametrize(("protocol", "chamfer"), [("neuralplane", 1000), ("airplanes", 100)])
@pytest.mark.parametrize("kind", ["no vertices", "no area", "no plane"])
def test_an_empty_prediction_gets_the_worst_scores(few_samples, tmp_path, room, protocol, chamfer, kind):
    empty = {
        "no vertices": LabelledMesh(np.zeros((0, 3)), np.zeros((0, 3), int), np.zeros(0, int)),
        "no area": replace(room, vertices=np.ones_like(room.vertices)),
        "no plane": replace(room, plane_ids=-np.ones_like(room.plane_ids)),
    }[kind]
    for prediction in (empty, write_planes(tmp_path / "planes.ply", empty, real="f8")):
        scores = evaluate(prediction, room, protocol)
        assert (scores.chamfer, scores.fscore, scores.ri, scores.voi, scores.sc) == (chamfer, 0, 0, 20, 0)


@pytest.mark.parametrize(
    ("matrix", "shift", "cause"),
    [
        (1000 * np.eye(3), 0, "share a unit"),
        (39.37 * np.eye(3), 0, "share a unit"),
        (0.01 * np.eye(3), 0, "share a unit"),
        (3.281 * np.eye(3), 0, "share a frame"),
        (np.eye(3), 20 * X, "share a frame"),
        (np.array([X, Z, -Y]), 0, "share a frame"),
    ],
)
def test_a_wrong_frame_or_unit_is_named(few_samples, room, matrix, shift, cause):
    with pytest.raises(NeuralPlaneError, match=cause):
        evaluate(moved(room, matrix, shift), room, "airplanes")


def test_a_truth_in_centimetres_is_refused(few_samples, room):
    with pytest.raises(NeuralPlaneError, match="not the metre"):
        evaluate(*[moved(room, 100 * np.eye(3))] * 2, "airplanes")


def test_poor_maps_are_scored_and_not_refused(few_samples, room, room_shapes):
    speck = rectangles([((2, 2, 0), X / 20, Y / 20)])
    with_a_vast_plane = rectangles([*room_shapes, ((-5, -5, 3), 15 * X, 15 * Y)])
    assert evaluate(speck, room, "airplanes").recall < 1
    assert evaluate(with_a_vast_plane, room, "airplanes").precision < 25
    assert any("hardly any" in note for note in evaluate(moved(room, shift=0.4), room, "airplanes").notes)


def test_an_unusable_truth_or_protocol_is_named(few_samples, room, room_shapes):
    with pytest.raises(NeuralPlaneError, match="truth has no face"):
        evaluate(room, replace(room, faces=np.zeros((0, 3), int)))
    with pytest.raises(NeuralPlaneError, match="neuralplane or airplanes"):
        evaluate(room, room, "planarrecon")
    assert "subdivide" in evaluate(room, rectangles(room_shapes)).notes[0]


@both_protocols
def test_the_command_prints_what_the_function_returns(few_samples, tmp_path, capsys, room, flawed_shapes, protocol):
    prediction = rectangles(flawed_shapes)
    files = [str(write_planes(tmp_path / name, m, real="f8")) for name, m in (("a.ply", prediction), ("b.ply", room))]
    assert main(["evaluate", *files, "--protocol", protocol, "--json"]) == 0
    printed, expected = capsys.readouterr(), evaluate(prediction, room, protocol)
    assert json.loads(printed.out) == {"protocol": protocol, **expected.metrics(), "notes": list(expected.notes)}
    assert ("no visibility mask" in printed.err) == (protocol == "airplanes")
    assert main(["evaluate", *files, "--protocol", protocol]) == 0
    text = capsys.readouterr().out
    assert f"{expected.chamfer:.2f} cm" in text
    assert ("Shifted SC" in text) == (protocol == "neuralplane")


@pytest.mark.skipif("NEURALPLANE_SHARED" not in os.environ, reason="needs the benchmark rooms")
def test_a_real_room_matches_itself():
    reference = Path(os.environ["NEURALPLANE_SHARED"]) / "rooms/kitchen/reference/planes.ply"
    scores = evaluate(reference, reference, "airplanes")
    assert scores.chamfer < 0.5
    assert (scores.fscore, scores.ri, scores.sc) == pytest.approx((100, 1, 1), abs=0.01)
