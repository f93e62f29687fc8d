"""Images with their poses, intrinsics and depth in files of their own; and such folders in a zip."""

import json
import shutil
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from capture_writers import (
    View,
    assert_same_cameras,
    assert_same_image,
    save_image,
    save_matrix,
    save_text,
    save_video,
    shared_path,
    smooth_views,
    write_colmap,
    write_scannet_export,
    write_transforms,
    write_tum,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from neuralplane import load_config
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture import find_capture, read_capture
from neuralplane.cli import main

VIEWS = smooth_views()
NUMBERS = [8, 9, 10, 11, 12]
TIMES = [f"1305031102.{number}00000" for number in range(1, 6)]


def tum_row(pose):
    return [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()]


def write(folder, views=VIEWS, names=NUMBERS, images="rgb"):
    for name, view in zip(names, views, strict=False):
        save_image(folder / images / f"{name}.png", view.colour)
        save_image(folder / f"depth/{name}.png", np.rint(1000 * view.depth).astype(np.uint16))
    save_matrix(folder / "intrinsic.txt", views[0].intrinsics)
    return folder


def frames(folder, *named):
    """As the files give them, before the images are asked about the poses."""
    return [each.frame for each in find_capture(folder, load_config(overrides=named)).surveyed.usable]


LAYOUTS = {
    "numbered rows, out of order": lambda v: [[n, *tum_row(x.pose)] for n, x in zip(NUMBERS, v, strict=True)][::-1],
    "rows with times of their own": lambda v: [[0.033 * n, *tum_row(x.pose)] for n, x in enumerate(v)],
    "rows without times": lambda v: [tum_row(x.pose) for x in v],
    "a row for every frame of the recording": lambda v: [np.eye(4).ravel()] * 8 + [x.pose.ravel() for x in v],
    "3x4 rows": lambda v: [x.pose[:3].ravel() for x in v],
    "4x4 rows": lambda v: [x.pose.ravel() for x in v],
    "stacked 4x4": lambda v: np.concatenate([x.pose for x in v]),
    "stacked 3x4": lambda v: np.concatenate([x.pose[:3] for x in v]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("name", "separator"), [("gt_pose.txt", " "), ("Trajectory.CSV", ",")])
def test_each_layout_of_a_trajectory(tmp_path, layout, name, separator):
    save_matrix(write(tmp_path) / name, LAYOUTS[layout](VIEWS), separator)
    if separator == ",":
        save_text(tmp_path / name, "frame,t_x,r11\r\n" + (tmp_path / name).read_text())
    found = frames(tmp_path)
    assert_same_cameras(found, VIEWS)
    np.testing.assert_allclose([frame.read_depth() for frame in found], [view.depth for view in VIEWS], atol=1e-4)


def test_a_header_says_which_column_is_which(tmp_path):
    rows = [
        [row[6], *row[3:6], "good", *row[:3], n]
        for n, row in zip(NUMBERS, (tum_row(x.pose) for x in VIEWS), strict=True)
    ]
    lines = ["q_w;q_x;q_y;q_z;state;X;Y;Z;frame", *(";".join(map(str, row)) for row in rows[::-1])]
    save_text(write(tmp_path) / "poses.csv", "\n".join(lines))
    assert_same_cameras(frames(tmp_path), VIEWS)


def test_poses_are_interpolated_at_the_times_in_the_images_names(tmp_path):
    rows = []
    for time, view in zip(TIMES, VIEWS, strict=True):
        for step in (-0.01, 0.03):
            rows.append([1e9 * (float(time) + step), *(view.pose[:3, 3] + step), *tum_row(view.pose)[3:]])
    save_matrix(write(tmp_path, names=TIMES) / "GroundTruth.TXT", rows)
    assert_same_cameras(frames(tmp_path), VIEWS)


def test_the_kitchen_with_a_file_for_each_frame(tmp_path):
    kitchen, views = shared_path("rooms/kitchen"), []
    for number in 0, 400, 800:
        colour, pose = np.array(Image.open(kitchen / f"color/{number}.jpg")), np.loadtxt(kitchen / f"pose/{number}.txt")
        views.append(View(colour, np.loadtxt(kitchen / "intrinsic/intrinsic_color.txt")[:3, :3], pose, np.ones((4, 4))))
    (write_scannet_export(views, tmp_path) / "pose").rename(tmp_path / "poses")
    assert_same_cameras(frames(tmp_path), views, atol=2e-3)


def test_named_poses_and_intrinsics_serve_a_video(tmp_path, capsys):
    save_video(tmp_path / "walk.mts", [view.colour for view in VIEWS])
    save_matrix(tmp_path / "a.txt", [view.pose.ravel() for view in VIEWS])
    (fx, _, cx), (_, fy, cy), _ = VIEWS[0].intrinsics.tolist()
    named = ["--poses", str(tmp_path / "a.txt"), "--intrinsics", f"{fx},{fy},{cx},{cy}"]
    assert main(["inspect", str(tmp_path / "walk.mts"), "--json", *named]) == 0
    shown = json.loads(capsys.readouterr().out)["frames"]
    np.testing.assert_allclose([x["world_from_camera"] for x in shown], [view.pose for view in VIEWS], atol=1e-6)
    np.testing.assert_allclose(shown[0]["intrinsics"], VIEWS[0].intrinsics)
    assert_same_image(find_capture(tmp_path / "walk.mts").surveyed.usable[3].picture.read(), VIEWS[3].colour)
    assert main(["inspect", str(tmp_path / "walk.mts"), *named[:2]]) == 1 and "--intrinsics" in capsys.readouterr().err


def test_open3ds_intrinsics(tmp_path):
    save_matrix(write(tmp_path) / "traj.txt", LAYOUTS["4x4 rows"](VIEWS))
    told = {"width": 96, "height": 64, "intrinsic_matrix": VIEWS[0].intrinsics.T.ravel().tolist()}
    save_text(tmp_path / "lens.json", json.dumps(told))
    save_text(tmp_path / "intrinsic.txt", "1 1 40 30")
    assert_same_cameras(frames(tmp_path, f"capture.intrinsics={tmp_path / 'lens.json'}"), VIEWS)


def test_what_is_not_used_is_named(tmp_path):
    save_matrix(write(tmp_path) / "poses.txt", LAYOUTS["4x4 rows"](VIEWS)[:4])
    save_text(tmp_path / "calib.yaml", "")
    found = find_capture(tmp_path).surveyed
    notes = " ".join(found.notes)
    assert not found.description.posed and "4 entries for 5 images" in notes and "not used: calib.yaml" in notes
    save_video(tmp_path / "walk.mp4", [view.colour for view in VIEWS])
    for alone in "rgb", "walk.mp4":
        assert "depth, calib.yaml, intrinsic.txt, poses.txt in" in find_capture(tmp_path / alone).surveyed.notes[0]
    (tmp_path / "walk.mp4").unlink()
    save_text(tmp_path / "odometry.txt", "")
    with pytest.raises(NeuralPlaneError, match="name one with --poses"):
        find_capture(tmp_path)


def test_tums_lists_with_a_header_commas_and_capitals(tmp_path):
    clean = read_capture(write_tum(smooth_views(3, (640, 480)), tmp_path))
    for name, header in ("rgb.txt", "timestamp,filename"), ("groundtruth.txt", "t,tx,ty,tz,qx,qy,qz,qw"):
        lines = [",".join(x.split()) for x in (tmp_path / name).read_text().splitlines() if not x.startswith("#")]
        (tmp_path / name).unlink()
        save_text(tmp_path / name.upper(), "\n".join([header, *lines]))
    assert read_capture(tmp_path).fingerprint == clean.fingerprint


def test_transforms_json_wins_in_a_nerfstudio_project(tmp_path):
    write_transforms(VIEWS[:4], tmp_path)
    write_colmap(VIEWS, tmp_path / "colmap", names=[f"IMG_{n}.png" for n in range(5)])
    assert read_capture(tmp_path).format == "transforms.json"
    for file in (tmp_path / "colmap/images").iterdir():
        file.unlink()
    with pytest.raises(NeuralPlaneError, match=r"the 5 images .* IMG_0.png, but the 4 in"):
        read_capture(tmp_path / "colmap")


def test_heic_photos(tmp_path):
    from pillow_heif import from_pillow

    for number, view in enumerate(VIEWS):
        from_pillow(Image.fromarray(view.colour)).save(tmp_path / f"IMG_{number}.HEIC", quality=90)
    assert_same_image(find_capture(tmp_path).surveyed.usable[2].picture.read_upright(), VIEWS[2].colour)


def test_a_zip_is_the_same_capture_unless_it_would_swell(tmp_path):
    clean = read_capture(write_scannet_export(VIEWS, tmp_path / "outer/room"))
    archive = shutil.make_archive(str(tmp_path / "room"), "zip", tmp_path / "outer")
    packed = read_capture(archive)
    assert (packed.fingerprint, str(packed.source)) == (clean.fingerprint, archive)
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("room/zeros", bytes(101_000_000))
    with pytest.raises(NeuralPlaneError, match="would unpack to"):
        read_capture(archive)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    top = tmp_path_factory.mktemp("damaged")
    folder = write(top / "room", smooth_views(3, (24, 16)), TIMES)
    save_matrix(folder / "poses.txt", [[float(t), *tum_row(x.pose)] for t, x in zip(TIMES, VIEWS, strict=True)])
    save_text(folder / "lens.json", json.dumps({"fx": 20, "fy": 20, "cx": 12, "cy": 8, "width": 24, "height": 16}))
    shutil.make_archive(str(folder), "zip", folder)
    return top


@pytest.mark.parametrize("name", ["room/poses.txt", "room/intrinsic.txt", "room/lens.json", "room.zip"])
@settings(max_examples=40, derandomize=True, deadline=2000)
@given(st.floats(0, 0.999), st.none() | st.binary(min_size=1, max_size=1) | st.sampled_from([b"e", b"-", b" ", b"\n"]))
def test_any_damage_gives_a_capture_or_one_error(whole, name, where, byte):
    file, named = whole / name, [f"capture.intrinsics={whole / name}"] * name.endswith(".json")
    content = file.read_bytes()
    at = int(where * len(content))
    file.write_bytes(content[:at] + (byte + content[at + 1 :] if byte else b""))
    try:
        with suppress(NeuralPlaneError):
            found = frames(file if name.endswith(".zip") else whole / "room", *named)
            assert all(frame is None or np.isfinite(frame.world_from_camera).all() for frame in found)
    finally:
        file.write_bytes(content)
