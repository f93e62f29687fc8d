import csv
import json
import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from capture_writers import smooth_views, write_scannetpp_dslr, write_scannetpp_iphone, write_sens
from scan_writers import X, Y, Z, annotated, scanned, write_scannet_scan, write_scannetpp_scan

from neuralplane import benchmark
from neuralplane.base.config import load_config
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.benchmark import run_benchmark
from neuralplane.cli import main
from neuralplane.quality import evaluate
from neuralplane.synthetic import generate_room, render_capture, true_mesh, walk, write_scannet


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(root, out, scenes, settings, reconstruct):
    def run(names=scenes, **changes):
        return run_benchmark(root, names, out, replace(settings, **changes), reconstruct=reconstruct)

    return run


def read_csv(out):
    with (out / "results.csv").open(newline="") as file:
        return {row["scene"]: row for row in csv.DictReader(file)}


@pytest.mark.parametrize("protocol", ["neuralplane", "airplanes"])
def test_the_tables_hold_each_scene_and_the_mean(run, root, out, scenes, protocol):
    table = run(protocol=protocol)
    direct = [evaluate(out / "scenes" / scene / "planes.ply", root / "scans" / scene, protocol) for scene in scenes]
    record, rows = json.loads((out / "results.json").read_text()), read_csv(out)
    assert [scene["chamfer"] for scene in record["scenes"]] == [scores.chamfer for scores in direct]
    assert record["mean"]["sc"] == pytest.approx(np.mean([scores.sc for scores in direct]))
    assert list(rows) == [*scenes, "mean"]
    assert float(rows["mean"]["fscore"]) == pytest.approx(np.mean([scores.fscore for scores in direct]))
    assert f"{direct[1].chamfer:.2f}" in str(table).splitlines()[3]


def test_the_scans_cameras_hide_the_plane_behind_the_wall(run, root, out, scenes):
    masked = run(scenes[:1], protocol="airplanes").results[0]
    files = out / "scenes" / scenes[0] / "planes.ply", out / "scenes" / scenes[0] / "truth.ply"
    unmasked, with_scan = (evaluate(*files, "airplanes", scan) for scan in (None, root / "scans" / scenes[0]))
    assert masked.notes == ()
    assert masked.metrics["accuracy"] == pytest.approx(with_scan.accuracy, rel=0.02)
    assert masked.metrics["completeness"] == pytest.approx(unmasked.completeness, rel=0.02)
    assert masked.metrics["accuracy"] < unmasked.accuracy - 4


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [("error", "no usable pose; check"), ("bug", "KeyError at conftest.py"), ("missing", "is not a folder")],
)
def test_a_failed_scene_counts_with_the_worst_scores(run, root, out, scenes, arrange, mishap, cause):
    shutil.rmtree(root / "scans" / scenes[0]) if mishap == "missing" else arrange(out, scenes[0], mishap)
    table = run(scenes[:2])
    rows, finished = read_csv(out), table.results[1].metrics
    assert cause in str(table)
    assert table.mean["fscore"] == finished["fscore"] / 2
    assert table.mean["chamfer"] == (finished["chamfer"] + 1000) / 2
    assert table.mean_of_finished == finished
    assert rows[scenes[0]]["status"] == "failed"
    assert rows["mean"]["status"].startswith("1 of 2 failed")
    assert not rows[scenes[0]]["remark"].startswith("=")


def test_a_run_resumes_after_an_interruption_and_a_failure(run, out, scenes, arrange, calls):
    arrange(out, scenes[1], "error")
    arrange(out, scenes[2], "interrupt")
    with pytest.raises(KeyboardInterrupt):
        run()
    for scene in scenes[1:]:
        arrange(out, scene, "none")
    table = run()
    assert not table.failed
    assert run() == table
    assert [len(calls(out, scene)) for scene in scenes] == [1, 2, 2]


def edit(folder, pattern, old, new):
    path = sorted(folder.rglob(pattern))[0]
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))
    return {}


@pytest.mark.parametrize(
    "change",
    [
        lambda root, out: {"seed": 1},
        lambda root, out: {"protocol": "airplanes"},
        lambda root, out: {"config": load_config(overrides=["capture.max_keyframes=99"])},
        lambda root, out: edit(root, "*.aggregation.json", b"curtains", b"wall"),
        lambda root, out: edit(root, "*.tsv", b"curtain\tObjects", b"wall\tObjects"),
        lambda root, out: edit(root, "1.txt", b"1.5", b"1.6"),
        lambda root, out: edit(out, "planes.ply", b"VCGLIB", b"MeshLab"),
        lambda root, out: edit(out, "scores-*.json", b"}", b""),
    ],
    ids=["seed", "protocol", "settings", "annotation", "label table", "pose", "map", "record"],
)
def test_a_change_is_noticed(run, root, out, scenes, calls, change):
    run(scenes[:1])
    assert not run(scenes[:1], **change(root, out)).failed
    assert len(calls(out, scenes[0])) == 2


def facing_the_far_wall():
    poses = [np.vstack([np.column_stack([-Y, -Z, X, (0.5, y, 1)]), [0, 0, 0, 1]]) for y in (1, 1.3, 1.6, 2)]
    return [replace(view, pose=pose) for view, pose in zip(smooth_views(len(poses)), poses, strict=True)]


@pytest.mark.parametrize(
    ("write_scan", "write_capture", "camera"),
    [
        (write_scannet_scan, write_sens, None),
        (write_scannetpp_scan, write_scannetpp_iphone, None),
        (write_scannetpp_scan, write_scannetpp_dslr, "dslr"),
    ],
)
def test_downloads_are_scored_as_they_come(tmp_path, out, settings, reconstruct, write_scan, write_capture, camera):
    write_capture(facing_the_far_wall(), write_scan(tmp_path / "download", "0123456789", scanned(spacing=0.1, patch=1)))
    settings = replace(settings, protocol="airplanes", camera=camera)
    (result,) = run_benchmark(tmp_path / "download", ["0123456789"], out, settings, reconstruct=reconstruct).results
    assert (result.error, result.notes) == (None, ())
    assert result.metrics["accuracy"] < 6  # the plane behind the wall would add 6 cm


def test_a_truncated_sens_fails_its_scene(tmp_path, out, settings, reconstruct):
    folder = write_scannet_scan(tmp_path / "download", "scene0000_00", scanned(spacing=0.1))
    write_sens(smooth_views(), folder)
    sens = folder / "scene0000_00.sens"
    sens.write_bytes(sens.read_bytes()[:-3000])
    (failed,) = run_benchmark(tmp_path / "download", [folder.name], out, settings, reconstruct=reconstruct).failed
    assert "truncated" in failed.error


def test_an_output_inside_a_scan_is_refused(root, scenes, settings):
    with pytest.raises(NeuralPlaneError, match="inside a scan"):
        run_benchmark(root, scenes, root / "scans" / scenes[1] / "out", settings)


def test_the_command_prints_the_table_and_fails_if_a_scene_did(monkeypatch, capsys, root, out, scenes, reconstruct):
    monkeypatch.setattr(benchmark, "run_benchmark", partial(run_benchmark, reconstruct=reconstruct))
    assert main(["benchmark", str(root), "--scenes", scenes[0], "-o", str(out), "--seed", "3"]) == 0
    assert json.loads((out / "results.json").read_text())["seed"] == 3
    assert main(["benchmark", str(root), "--scenes", f"{scenes[0]},scene0404_00", "-o", str(out)]) == 1
    printed = capsys.readouterr()
    assert "mean of finished" in printed.out
    assert "1 of 2 scenes failed" in printed.err


def test_the_real_pipeline_on_a_generated_scan(monkeypatch, tmp_path, out):
    monkeypatch.undo()  # the full number of samples
    room = generate_room(0)
    capture = render_capture(room, walk(room, 24), size=(320, 240))
    write_scannet(capture, write_scannet_scan(tmp_path, "scene0000_00", annotated(true_mesh(room, capture, 0.04), 99)))
    assert main(["benchmark", str(tmp_path), "--scenes", "scene0000_00", "-o", str(out), "--preset", "fast"]) == 0
    (scene,) = json.loads((out / "results.json").read_text())["scenes"]
    assert scene["chamfer"] < 25
    assert scene["fscore"] > 45
    assert (out / "scenes/scene0000_00/run.json").is_file()
