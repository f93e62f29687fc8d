import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pygltflib
import pytest
import pywavefront
import trimesh
from ideal_runs import SIZE, found, plain_map, showcase_map, showcase_run
from scipy.spatial.transform import Rotation

from neuralplane.base.config import MapConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.cli import main
from neuralplane.export.floor_plan import floor_plan
from neuralplane.export.frames import file_names, write_frames
from neuralplane.fitting.extract import draw_map
from neuralplane.pipeline.exporting import SUFFIXES, export_run
from neuralplane.pipeline.saved import SAVED, load_reconstruction, save_reconstruction
from neuralplane.pipeline.store import flatten
from neuralplane.plane_map.model import PlaneMap

UTM = np.array([5e5, 4e6, 1e3])


def write_run(folder, run, plane_map):
    plane_map.save(folder)
    save_reconstruction(folder, run, MapConfig(), 0)
    return folder


def export(*arguments):
    return main(["export", *map(str, arguments)])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def out(tmp_path):
    return write_run(tmp_path / "out", showcase_run(), showcase_map())


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    """The room in half metres, at a surveyor's coordinates."""
    run = showcase_run()
    poses = run.path.world_from_camera.copy()
    poses[:, :3, 3] = 2 * poses[:, :3, 3] + UTM
    views = replace(run.views, origin=2 * run.views.origin + UTM, scale=np.array(0.5))
    run = replace(run, path=replace(run.path, world_from_camera=poses), views=views)
    return write_run(tmp_path_factory.mktemp("surveyed"), run, draw_map(run, MapConfig(), 0))


def check_model(name, corners, normals, uv, image, plane_map):
    """One node's triangles (n, 3, 3), against the plane that it is named for. `uv` counts from the top left."""
    kind, number = name.split("_")
    plane, cross = plane_map.planes[int(number)], np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    assert kind == plane.kind and np.abs(corners).max() < 6
    assert (cross @ normals[0]).sum() / 2 == pytest.approx(plane.area * plane_map.metres_per_unit**2, rel=1e-3)
    if number in ("0", "1"):  # the floor and the ceiling
        assert corners[..., 1] == pytest.approx(0 if kind == "floor" else 2.6, abs=0.01)
    if kind == "wall":
        assert np.corrcoef(uv[:, 1], corners[..., 1].ravel())[0, 1] < -0.999
    if number == "0":
        blue, _, red = np.median(image, axis=(0, 1))
        assert red > blue + 30  # oak


def test_the_glb_is_the_room_in_metres_with_y_up(surveyed, tmp_path):
    assert export(surveyed, "--to", tmp_path / "room.GLB") == 0
    model, plane_map = pygltflib.GLTF2.load_binary(tmp_path / "room.GLB"), PlaneMap.load(surveyed)

    def data(view):
        return model.binary_blob()[model.bufferViews[view].byteOffset :][: model.bufferViews[view].byteLength]

    def values(accessor, kind="<f4"):
        return np.frombuffer(data(model.accessors[accessor].bufferView), kind).reshape(
            model.accessors[accessor].count, -1
        )

    nodes = [node for node in model.nodes if node.mesh is not None]
    assert len({node.name for node in nodes}) == len(plane_map.planes)
    world_from_model = np.linalg.inv(model.scenes[0].extras["model_from_world"])
    for node in nodes:
        (part,) = model.meshes[node.mesh].primitives
        index, material = values(part.indices, "<u4").ravel(), model.materials[part.material].pbrMetallicRoughness
        picture = model.images[model.textures[material.baseColorTexture.index].source]
        image = cv2.imdecode(np.frombuffer(data(picture.bufferView), np.uint8), cv2.IMREAD_COLOR)
        points, normals, uv = (values(getattr(part.attributes, x)) for x in ("POSITION", "NORMAL", "TEXCOORD_0"))
        check_model(node.name, points[index].reshape(-1, 3, 3), normals, uv[index], image, plane_map)
        own = plane_map.planes[model.meshes[node.mesh].extras["plane_id"]]
        assert np.abs(trimesh.transform_points(points, world_from_model) - own.vertices).max() < 1e-4


def test_the_obj_finds_its_pictures_after_a_move(surveyed, tmp_path):
    assert export(surveyed, "--to", tmp_path / "first/my #1 room.obj") == 0
    moved = (tmp_path / "first").rename(tmp_path / "second")
    model, plane_map = pywavefront.Wavefront(str(moved / "my #1 room.obj"), strict=True), PlaneMap.load(surveyed)
    assert len(model.meshes) == len(plane_map.planes)
    for name, mesh in model.meshes.items():
        (material,) = mesh.materials
        assert material.vertex_format == "T2F_N3F_V3F"
        uv, normals, points = np.split(np.reshape(material.vertices, (-1, 8)), [2, 5], axis=1)
        image = cv2.imread(material.texture.path)
        check_model(name, points.reshape(-1, 3, 3), normals, uv * [1, -1] + [0, 1], image, plane_map)


def test_planes_and_plans_need_only_planes_json(out, tmp_path, capsys):
    (out / SAVED).unlink()
    assert export(out, *(f"--to={tmp_path}/copy{suffix}" for suffix in (".ply", ".json", ".svg", ".dxf"))) == 0
    for suffix in (".ply", ".json"):
        assert (tmp_path / f"copy{suffix}").read_bytes() == (out / f"planes{suffix}").read_bytes()
    assert export(out, "--to", tmp_path / "room.glb") == 1 and "is missing" in capsys.readouterr().err


def test_frames_show_what_each_camera_saw(surveyed, showcase, tmp_path):
    assert export(surveyed, "--frames", tmp_path) == 0
    frames, path = json.loads((tmp_path / "frames.json").read_text())["frames"], showcase_run().path
    assert [x["file"] for x in frames] == [f"{name}.png" for name in path.names]
    floor = next(plane.id for plane in PlaneMap.load(tmp_path).planes if plane.kind == "floor")
    for number in (1, 20):  # the first is no keyframe
        truth = showcase.render(path.intrinsics[number], path.world_from_camera[number], SIZE)
        ids, depth, normals = (
            cv2.imread(tmp_path / x / f"{number}.png", -1) for x in ("plane_ids", "depth", "normals")
        )
        seen = ids > 0
        assert seen.mean() > 0.8 and not depth[~seen].any() and not normals[~seen].any()
        assert np.median(np.abs(depth - 1000 * truth.depth)[seen]) < 2
        assert np.median(np.abs(normals[..., ::-1] / 127.5 - 1 - truth.normals)[seen]) < 0.01
        assert (ids[truth.plane_ids == showcase.named_planes["floor"]] == floor + 1).mean() > 0.8


def test_frames_between_keyframes_get_their_correction():
    run, error = showcase_run(), np.eye(4)
    error[:3] = np.c_[Rotation.from_euler("y", 2, degrees=True).as_matrix(), [0.03, 0, 0.01]]
    lens = np.diag([1.1, 1.1, 1])
    path = replace(
        run.path, world_from_camera=run.path.world_from_camera @ error, intrinsics=run.path.intrinsics @ lens
    )
    refined = replace(run, path=path).refined_path()
    np.testing.assert_allclose(refined.world_from_camera, run.path.world_from_camera, atol=1e-9)
    np.testing.assert_allclose(refined.intrinsics, run.path.intrinsics, atol=1e-9)


def test_frames_are_drawn_through_the_lens_that_the_solver_found(tmp_path, showcase):
    path, warps = showcase_run().path, np.tile([-0.1, 0, 0, 0], (len(showcase_run().path.names), 1))
    write_frames(showcase_map(), path, warps, tmp_path)
    listed = json.loads((tmp_path / "frames.json").read_bytes())["frames"][0]
    assert (listed["distortion"], listed["shutter"]) == (-0.1, [0, 0, 0])
    pixels, pose = np.mgrid[:320:5, :240:5].reshape(2, -1).T, path.world_from_camera[0]
    flat = cv2.undistortPoints(pixels[:, None].astype(float), path.intrinsics[0], np.array([-0.1, 0, 0, 0]))[:, 0]
    truth = showcase.cast(pose[:3, 3], np.c_[flat, np.ones(len(flat))] @ pose[:3, :3].T)[1]
    drawn = cv2.imread(str(tmp_path / "depth" / listed["file"]), -1)[pixels[:, 1], pixels[:, 0]] / 1000
    rim = np.linalg.norm(flat, axis=1) > 0.6
    assert (drawn > 0)[rim].mean() > 0.6 and np.median(np.abs(drawn - truth)[rim & (drawn > 0)]) < 0.005


def test_frames_names_become_distinct_files_in_one_folder():
    assert file_names(["1.5", "left/a b.JPG", "../é"]) == ["1.5.png", "left_a_b.png", "_._é.png"]
    assert file_names(["a.jpg", "A.png"]) == ["000000_a.png", "000001_A.png"]


def test_coarse_merges_the_picture_into_its_wall_and_fine_parts_more(out, showcase, tmp_path):
    maps, before = {}, contents(out)
    for granularity in ("coarse", "default", "fine"):
        assert export(out, "--to", tmp_path / f"{granularity}.json", "--granularity", granularity) == 0
        maps[granularity] = PlaneMap.load(tmp_path / f"{granularity}.json")
    merged = [found(x, showcase, "picture") is found(x, showcase, "picture_wall") for x in maps.values()]
    coarse, default, fine = (len(x.planes) for x in maps.values())
    assert merged == [True, False, False] and coarse < default < fine and contents(out) == before


def test_one_known_length_corrects_an_estimated_scale(showcase, tmp_path, capsys):
    estimated = replace(showcase_map(), metres_per_unit=0.9, scale_source="estimated")
    out = write_run(tmp_path / "out", showcase_run(), estimated)
    assert export(out, "--to", tmp_path / "guess.svg") == 0 and "estimate" in capsys.readouterr().err
    far = found(estimated, showcase, "board_wall")
    near = next(x for x in estimated.planes if x.kind == "wall" and x.normal @ far.normal < -0.99)
    for known in (["--ceiling-height", 2.6, "--granularity", "coarse"], ["--distance", near.id, far.id, 3.9]):
        assert export(out, *(f"--to={tmp_path}/a{x}" for x in (".json", ".ply", ".svg")), *known, "--overwrite") == 0
        corrected = PlaneMap.load(tmp_path / "a.json")
        assert corrected.scale_source == "corrected" and "+11." in capsys.readouterr().err
        assert max(wall.length_m for wall in floor_plan(corrected).walls) == pytest.approx(5.2, abs=0.03)
        assert "≈" not in (tmp_path / "a.svg").read_text("utf-8")
    export_run(out, tmp_path / "large.ply", ceiling_height=3.9)
    assert trimesh.load(tmp_path / "large.ply").area == pytest.approx(
        2.25 * sum(x.area for x in estimated.planes), rel=0.01
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "nothing to write"),
        ("--to a.svg --to a.stl", "cannot tell the format"),
        ("--to a.svg --to mine.svg", "exists"),
        ("--to a.svg --to mine.obj", "mine.mtl exists"),
        ("--to out/planes.ply --overwrite", "run's own"),
        ("--to out/../out/planes.json --overwrite --granularity coarse", "run's own"),
        ("--to new/../out/planes.json --overwrite --granularity coarse", "run's own"),
        ("--frames out --overwrite", "run's own"),
        ("--frames mine.svg", "is a file"),
        ("--to mine.svg/a.svg", "cannot write"),
        ("--to a.svg --ceiling-height 260", "in metres"),
        ("--to a.svg --ceiling-height nan", "in metres"),
        ("--to a.svg --distance 0 2 3", "from parallel"),
        ("--to a.svg --distance 0 0 3", "too close"),
        ("--to a.svg --distance 0 999 3", "no plane 999"),
        ("--to a.svg --distance floor 1 3", "two plane ids"),
    ],
)
def test_a_bad_request_gets_one_line_and_changes_nothing(out, tmp_path, monkeypatch, capsys, options, message):
    monkeypatch.chdir(tmp_path)
    for name in ("mine.svg", "mine.mtl"):
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    assert export("out", *options.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and contents(tmp_path) == before


@pytest.mark.parametrize("count", [0, 3])
def test_a_map_with_no_planes_or_no_floor_exports_and_says_so(tmp_path, count):
    walls = tuple(plane for plane in showcase_map().planes if plane.kind == "wall")[:count]
    out = write_run(tmp_path / "out", showcase_run(), replace(showcase_map(), planes=walls))
    exported = export_run(out, [tmp_path / f"a{suffix}" for suffix in SUFFIXES], frames=tmp_path / "frames")
    assert ("no floor" if count else "no planes") in exported.notes[0] and all(x.is_file() for x in exported.files)
    assert len(pygltflib.GLTF2.load_binary(tmp_path / "a.glb").meshes) == count
    with pytest.raises(NeuralPlaneError, match="lacks a floor"):
        export_run(out, tmp_path / "b.svg", ceiling_height=2.5)


def test_a_saved_run_comes_back_as_it_was(tmp_path):
    showcase_map().save(tmp_path)
    save_reconstruction(tmp_path, showcase_run(), MapConfig(min_area_m2=0.5), 7)
    saved = load_reconstruction(tmp_path)
    assert saved[1:] == (MapConfig(min_area_m2=0.5), 7)
    loaded, original = dict(flatten(saved.reconstruction)), dict(flatten(showcase_run()))
    assert np.abs(loaded.pop("views.images") - original.pop("views.images").astype(int)).mean() < 2
    np.testing.assert_equal(loaded, original)


def test_a_saved_run_is_refused_if_foreign_damaged_or_newer(out, surveyed):
    whole = (out / SAVED).read_bytes()
    replace(showcase_map(), planes=showcase_map().planes[1:]).save(out)
    assert load_reconstruction(out).seed == 0  # a user may take planes out
    for damage, message in (
        (lambda: plain_map().save(out), "not from the run"),
        (lambda: shutil.copy(surveyed / "planes.json", out), "not from the run"),
        (lambda: (out / SAVED).write_bytes(whole[: len(whole) // 2]), "damaged"),
        (lambda: np.savez(out / SAVED, format_version=99), "another version"),
    ):
        damage()
        with pytest.raises(NeuralPlaneError, match=message):
            load_reconstruction(out)
