"""The whole command, with the real models, on a small generated room."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh

import neuralplane
from neuralplane import synthetic
from neuralplane.base.upright import turn_intrinsics, turned_from_camera
from neuralplane.cli import main
from neuralplane.pipeline.run import room_name

SMALL = ["normals.patches=300", "sam.share=0.15", "sam.size=256", "field.min_steps=120", "dense.partners=5"]
OPTIONS = ["--device", "cpu", *(word for setting in SMALL for word in ("--set", setting))]
CONFIG = neuralplane.load_config(overrides=SMALL)


def run(capture, out, *more):
    return main(["reconstruct", str(capture), "-o", str(out), *OPTIONS, *more])


def record(out):
    return json.loads((out / "run.json").read_bytes())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def scan(small_capture, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scan")
    synthetic.write_scannet(small_capture, folder)
    for path in (folder / "depth").iterdir():
        path.write_bytes(b"a colour-only run must not mind this")
    return folder


@pytest.fixture(scope="module")
def finished(scan, tmp_path_factory):
    out, before = tmp_path_factory.mktemp("out"), contents(scan)
    assert run(scan, out) == 0
    assert contents(scan) == before
    return out


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out")


@pytest.fixture(scope="module")
def truth(showcase, small_capture):
    return synthetic.true_mesh(showcase, small_capture, spacing=0.04)


def fscore(mesh, truth):
    return neuralplane.evaluate(mesh, truth).metrics()["fscore"]


def test_the_map_is_the_room(finished, truth, small_capture):
    plane_map, mesh = neuralplane.PlaneMap.load(finished), trimesh.load(finished / "planes.ply", process=False)
    assert fscore(finished / "planes.ply", truth) > 60
    assert plane_map.up[2] > 0.999 and (plane_map.metres_per_unit, plane_map.scale_source) == (1, "given")
    ids = mesh.metadata["_ply_raw"]["vertex"]["data"]["plane_id"]
    centres = {frame.name: frame.world_from_camera[:3, 3] for frame in small_capture.frames}
    for plane in plane_map.planes:
        assert np.abs(mesh.vertices[ids == plane.id] @ plane.normal + plane.offset).max() < 1e-9
        assert mesh.area_faces[ids[mesh.faces[:, 0]] == plane.id].sum() == pytest.approx(plane.area)
        assert plane.frames and all(
            centres[name.split(".")[0]] @ plane.normal + plane.offset > 0 for name in plane.frames
        )
    assert record(finished)["settings"]["sam"]["size"] == 256 and record(finished)["peak_memory_mb"] > 100


def test_a_changed_setting_reruns_only_what_depends_on_it(scan, out):
    (out / "notes.txt").write_text("mine")
    assert run(scan, out, "--set", "field.parser=false") == 0
    assert record(out)["reused"] == [
        "views",
        "matches",
        "normals",
        "edges",
        "keypoints",
        "masks",
        "depth",
        "primitives",
        "together",
    ]
    assert run(scan, out, "--set", "field.parser=false", "--set", "map.min_area_m2=100") == 0
    assert "field" in record(out)["reused"] and neuralplane.PlaneMap.load(out).planes == ()
    assert (out / "notes.txt").read_text() == "mine"


def test_a_killed_run_resumes_to_the_same_map(scan, finished, tmp_path):
    command = [sys.executable, "-m", "neuralplane", "reconstruct", scan, "-o", tmp_path, *OPTIONS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("normals"))
        process.kill()
    (tmp_path / "stages/matches.npz").write_bytes(b"PK\x03\x04 damaged")
    assert run(scan, tmp_path) == 0
    assert record(tmp_path)["reused"] == ["views", "normals"]
    assert (tmp_path / "planes.json").read_bytes() == (finished / "planes.json").read_bytes()


def test_another_captures_run_is_refused_without_overwrite(scan, out, tmp_path, capsys):
    other, before = shutil.copytree(scan, tmp_path / "other"), contents(out)
    (other / "pose/3.txt").write_text("-inf -inf -inf -inf\n" * 4)
    assert run(other, out) == 1
    assert "--overwrite" in capsys.readouterr().err and contents(out) == before
    (out / "stages/mine.npz").write_text("mine")
    assert run(other, out, "--overwrite", "--set", "field.enabled=false", "--set", "sam.share=0") == 0
    assert record(out)["reused"] == [] and len(record(out)["dropped"]) == 1 and (out / "stages/mine.npz").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "sam.model=no/such/folder"], "cannot load the model 'no/such/folder'"),
        (["--set", "sam.model=missing.pth"], "not an original SAM checkpoint"),
        (["--device", "tpu"], "no device 'tpu'"),
        (["--device", "cuda:99"], "--device cpu"),
        (["--set", "field.tinycudann=true"], "only on a CUDA device"),
        (["--seed", "-1"], "the seed must be"),
        (["--use-depth"], "depth"),
        (["--normals", "nowhere"], "nowhere does not exist"),
        (["--metres-per-unit", "-2"], "capture.metres_per_unit"),
    ],
)
def test_bad_options_get_one_line_and_lose_nothing(scan, out, capsys, options, message):
    before = (out / "planes.json").read_bytes()
    assert run(scan, out, *options) == 1
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith("neuralplane: error: ") and message in last
    assert (out / "planes.json").read_bytes() == before


def test_folders_that_are_not_ours_are_refused(scan, tmp_path, capsys):
    (tmp_path / "planes.ply").write_text("mine")
    for out, message in [
        (tmp_path, "--overwrite"),
        (tmp_path / "planes.ply", "is a file"),
        (scan / "out", "inside the capture"),
    ]:
        assert run(scan, out) == 1 and message in capsys.readouterr().err
    assert contents(tmp_path) == {tmp_path / "planes.ply": b"mine"} and not (scan / "out").exists()


def test_a_full_disk_leaves_a_run_that_resumes(scan, out, finished, monkeypatch, capsys):
    def full(_):
        raise OSError(28, "No space left on device")

    (out / "stages/primitives.npz").unlink()
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert run(scan, out) == 1
    assert "No space left" in capsys.readouterr().err and not list(out.rglob("*.partial"))
    assert run(scan, out) == 0 and (out / "planes.json").read_bytes() == (finished / "planes.json").read_bytes()


def test_depth_makes_a_better_map(small_capture, truth, finished):
    plane_map = neuralplane.reconstruct(small_capture, CONFIG.with_setting("dense.use_depth", True), progress=False)
    assert fscore(plane_map.to_mesh(), truth) > max(88, fscore(finished / "planes.ply", truth))


def test_with_depth_a_camera_on_a_tripod_is_enough(showcase):
    poses = synthetic.walk(showcase, 40)[:12]
    poses[:, :3, 3] = poses[0, :3, 3]
    capture = synthetic.render_capture(showcase, poses, size=(320, 240))
    config = neuralplane.load_config("fast", overrides=["dense.use_depth=true"])
    plane_map = neuralplane.reconstruct(capture, config, progress=False)
    assert fscore(plane_map.to_mesh(), synthetic.true_mesh(showcase, capture, spacing=0.04)) > 85


@pytest.fixture(scope="module")
def square_room():
    """Frames, truth and upright score. Whether a few small views find the showcase's slope is close to chance."""
    scene = synthetic.generate_room(3)
    capture = synthetic.render_capture(scene, synthetic.walk(scene, 40)[:16], size=(320, 240))
    truth = synthetic.true_mesh(scene, capture, spacing=0.04)
    return capture.frames, truth, fscore(neuralplane.reconstruct(capture, CONFIG, progress=False).to_mesh(), truth)


@pytest.mark.parametrize(("turns", "unit"), [(1, 0.01), (2, 100)])
def test_a_turned_phone_in_an_unknown_unit_far_away_gives_the_same_room(square_room, turns, unit):
    frames, truth, upright = square_room
    poses, world = (
        np.array([frame.world_from_camera for frame in frames]),
        trimesh.transformations.euler_matrix(2, 1, 0.5),
    )
    world[:3, 3] = 1000, -300, 50
    poses[:, :3, :3] = poses[:, :3, :3] @ turned_from_camera(turns).T
    poses = world @ poses
    poses[:, :3, 3] /= unit
    images = [np.ascontiguousarray(np.rot90(frame.read_colour(), turns)) for frame in frames]
    intrinsics = turn_intrinsics(frames[0].intrinsics, (320, 240), turns)
    plane_map = neuralplane.reconstruct(
        neuralplane.capture_from_arrays(images, intrinsics, poses, metric=False), CONFIG, progress=False
    )
    assert plane_map.scale_source == "estimated" and plane_map.metres_per_unit == pytest.approx(unit, rel=0.15)
    assert plane_map.up @ world[:3, 2] > 0.999
    mesh = plane_map.to_mesh()
    mesh = replace(mesh, vertices=(mesh.vertices * unit - world[:3, 3]) @ world[:3, :3])
    assert fscore(mesh, truth) > upright - 6


def test_supplied_normals_are_used_and_wrong_axes_refused(
    showcase, small_capture, scan, out, finished, truth, tmp_path, capsys
):
    for name, signs in (("opencv", [1, 1, 1]), ("opengl", [1, -1, -1])):
        (tmp_path / name).mkdir()
        for frame in small_capture.frames:
            np.save(
                tmp_path / name / frame.name,
                showcase.render(frame.intrinsics, frame.world_from_camera, (320, 240)).normals * signs,
            )
    assert run(scan, out, "--normals", str(tmp_path / "opengl")) == 1
    assert "by (x, -y, -z)" in capsys.readouterr().err
    assert run(scan, out, "--normals", str(tmp_path / "opencv")) == 0
    assert fscore(out / "planes.ply", truth) > fscore(finished / "planes.ply", truth)


@pytest.mark.parametrize("setting", ["sam.share=0.3", "primitives.min_area=0.5"])
def test_blank_frames_are_no_fault(small_capture, setting):
    frames = small_capture.frames[:4]
    images = [np.full((240, 320, 3), 0 if "area" in setting else 128, np.uint8)] * 4
    masks = [np.zeros((240, 320), bool), *[np.ones((240, 320), bool)] * 3]
    capture = neuralplane.capture_from_arrays(
        images, frames[0].intrinsics, np.array([x.world_from_camera for x in frames]), masks=masks
    )
    assert (
        neuralplane.reconstruct(capture, neuralplane.load_config(overrides=[*SMALL, setting]), progress=False).planes
        == ()
    )


def test_frames_of_blurred_noise_give_no_plane(small_capture):
    frames, rng = small_capture.frames[:8], np.random.default_rng(0)
    images = [cv2.GaussianBlur(rng.normal(128, 300, (240, 320, 3)), (0, 0), 3).astype(np.uint8) for _ in frames]
    capture = neuralplane.capture_from_arrays(images, frames[0].intrinsics, [x.world_from_camera for x in frames])
    assert neuralplane.reconstruct(capture, neuralplane.load_config("fast"), progress=False).planes == ()


def test_with_depth_a_wall_at_12_m_is_mapped():
    poses, intrinsics = np.tile(np.eye(4), (4, 1, 1)), np.array([[400, 0, 159.5], [0, 400, 119.5], [0, 0, 1]])
    poses[:, 0, 3] = 0, 0.5, 1, 1.5
    images, depths = [np.full((240, 320, 3), 128, np.uint8)] * 4, [np.full((240, 320), 12, np.float32)] * 4
    capture = neuralplane.capture_from_arrays(images, intrinsics, poses, depths=depths)
    config = neuralplane.load_config("fast", overrides=["dense.use_depth=true"])
    wall = neuralplane.reconstruct(capture, config, progress=False).planes[0]
    assert wall.offset == pytest.approx(12, abs=0.01) and wall.area == pytest.approx((9.6 + 1.5) * 7.2, rel=0.1)


def test_the_paper_preset_finds_the_room_too(scan, out, truth):
    assert run(scan, out, "--preset", "paper") == 0
    assert fscore(out / "planes.ply", truth) > 35


@pytest.mark.parametrize("inside", [".", "sparse/0", "colmap/sparse/1", "transforms.json", "images_2"])
def test_the_report_is_named_after_the_room(tmp_path, inside):
    assert room_name(tmp_path / "Flat 2" / inside) == "Flat 2"
