"""Every posed format gives the cameras, colour and depth that were written into it."""

import shutil
from dataclasses import replace
from functools import partial

import capture_writers as writers
import cv2
import numpy as np
import pytest
from capture_writers import View, assert_same_cameras, assert_same_image, shared_path, smooth_views
from PIL import Image
from scipy.spatial.transform import Rotation

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture import find_capture, read_capture

# Name -> writer, the format reported, whether it is metric, whether it has depth
FORMATS = {
    "export": (writers.write_scannet_export, "ScanNet export", True, True),
    "sens": (writers.write_sens, "ScanNet .sens", True, True),
    "iphone": (writers.write_scannetpp_iphone, "ScanNet++ iPhone", True, True),
    "dslr": (writers.write_scannetpp_dslr, "ScanNet++ DSLR", True, False),
    "colmap-text": (writers.write_colmap, "COLMAP", False, False),
    "colmap-binary": (partial(writers.write_colmap, binary=True), "COLMAP", False, False),
    "transforms": (writers.write_transforms, "transforms.json", False, True),
    "tum": (writers.write_tum, "TUM RGB-D", True, True),
    "7-scenes": (writers.write_seven_scenes, "7-Scenes", True, True),
    "stray": (writers.write_stray, "Stray Scanner", True, True),
}
FIXED_CENTRES = {"tum": (319.5, 239.5), "7-scenes": (320, 240)}  # these two formats store no intrinsics


def as_stored_in(name, views):
    if name not in FIXED_CENTRES:
        return views
    cx, cy = FIXED_CENTRES[name]
    return [replace(view, intrinsics=np.array([[525, 0, cx], [0, 525, cy], [0, 0, 1]])) for view in views]


@pytest.fixture(scope="module", params=FORMATS)
def written(request, tmp_path_factory):
    name = request.param
    views = as_stored_in(name, smooth_views(3, (640, 480) if name in FIXED_CENTRES else (96, 64)))
    return name, views, FORMATS[name][0](views, tmp_path_factory.mktemp("written") / "salle à manger")


def test_reads_back_what_was_written(written):
    name, views, path = written
    capture = read_capture(path)
    assert (capture.format, capture.metric, capture.frames[0].read_depth is not None) == FORMATS[name][1:]
    assert capture.dropped == ()
    assert_same_cameras(capture.frames, views)
    for frame, view in zip(capture.frames, views, strict=True):
        assert_same_image(frame.read_colour(), view.colour)
        if frame.read_depth:
            depth = frame.read_depth()
            assert depth.dtype == np.float32 and (depth > 0).mean() > 0.75
            error = np.abs(depth - cv2.resize(view.depth, depth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT))
            assert error[depth > 0].max() < 0.03


def test_a_copy_that_passed_through_windows_and_macos_is_the_same_capture(written, tmp_path):
    _, views, path = written
    copy = shutil.copytree(path, tmp_path / "copy", copy_function=shutil.copyfile)
    for file in list(copy.rglob("*")):
        (file.parent / f"._{file.name}").write_bytes(b"\0\5\26\7")
        (file.parent / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
        if file.suffix in (".txt", ".csv", ".json"):
            text = file.read_text().replace(" ", "\t").replace("\n", "\r\n") + "\r\n\r\n"
            file.write_bytes(text.encode("utf-8-sig"))
    capture = read_capture(copy)
    assert_same_cameras(capture.frames, views)
    assert capture.dropped == ()
    assert capture.fingerprint == find_capture(path).fingerprint
    assert capture.depth_fingerprint() == read_capture(path).depth_fingerprint()


def test_upper_case_extensions(written, tmp_path):
    _, views, path = written
    copy = shutil.copytree(path, tmp_path / "copy")
    for file in list(copy.rglob("*")):
        if file.suffix in (".png", ".jpg", ".mp4", ".sens"):
            file.rename(file.with_suffix(file.suffix.upper()))
    assert_same_cameras(read_capture(copy).frames, views)


@pytest.mark.parametrize("name", FORMATS)
def test_fingerprint_follows_poses_intrinsics_and_colour_but_not_depth(name, tmp_path):
    views, other = smooth_views(3, (64, 48)), smooth_views(3, (64, 48), seed=1)[2]
    write, _, _, has_depth = FORMATS[name]

    def with_last(label, **changes):
        return read_capture(write([*views[:2], replace(views[2], **changes)], tmp_path / label))

    original, deeper = with_last("original"), with_last("depth", depth=other.depth)
    assert deeper.fingerprint == original.fingerprint
    assert (deeper.depth_fingerprint() != original.depth_fingerprint()) == has_depth
    assert with_last("pose", pose=other.pose).fingerprint != original.fingerprint
    assert with_last("colour", colour=other.colour).fingerprint != original.fingerprint
    if name not in FIXED_CENTRES:
        zoomed = [replace(view, intrinsics=view.intrinsics + np.diag([1, 1, 0])) for view in views]
        assert find_capture(write(zoomed, tmp_path / "zoomed")).fingerprint != original.fingerprint


def test_a_colour_only_run_opens_no_depth_file(written, monkeypatch):
    opened = []
    for module in "builtins", "io":
        monkeypatch.setattr(
            f"{module}.open", partial(lambda real, f, *a, **k: opened.append(f) or real(f, *a, **k), open)
        )
    for frame in read_capture(written[2]).frames:
        frame.read_colour()
    inside = [str(file).partition("manger")[2] for file in opened if "manger" in str(file)]
    assert inside and not [file for file in inside if "depth" in file and not file.endswith("depth.txt")]


@pytest.mark.parametrize("name", FORMATS)
def test_the_kitchen_gives_the_same_cameras_in_every_format(name, tmp_path):
    kitchen = shared_path("rooms/kitchen")
    intrinsics, views = np.loadtxt(kitchen / "intrinsic/intrinsic_color.txt")[:3, :3], []
    for number in 0, 400, 800:
        colour, depth = (
            np.array(Image.open(kitchen / file)) for file in (f"color/{number}.jpg", f"depth/{number}.png")
        )
        views.append(View(colour, intrinsics, np.loadtxt(kitchen / f"pose/{number}.txt"), depth / 1000))
    frames = read_capture(FORMATS[name][0](views, tmp_path / "kitchen")).frames
    assert_same_cameras(frames, as_stored_in(name, views), atol=2e-3)  # the kitchen's poses are rigid only to 4e-4
    for frame, view in zip(frames, views, strict=True):
        rotation = frame.world_from_camera[:3, :3]
        np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-12)
        assert_same_image(frame.read_colour(), view.colour, levels=4)


def test_the_bedrooms_two_descriptions_agree_up_to_a_similarity():
    bedroom = shared_path("captures/bedroom")
    colmap, transforms = read_capture(bedroom), read_capture(bedroom / "transforms.json")
    assert [frame.name for frame in colmap.frames] == [frame.name for frame in transforms.frames]
    assert len(colmap.frames) == 35
    for frame in colmap.frames[0], transforms.frames[0]:
        np.testing.assert_allclose(frame.intrinsics[0], [903.30969 / 2, 0, 959.57385 / 2 - 0.5], atol=1e-4)
    assert_same_image(colmap.frames[0].read_colour(), transforms.frames[0].read_colour(), levels=0.01)

    first, second = (np.array([frame.world_from_camera for frame in each.frames]) for each in (colmap, transforms))
    turns = Rotation.from_matrix(second[:, :3, :3] @ first[:, :3, :3].mT)
    assert (turns * turns[0].inv()).magnitude().max() < 1e-6
    a, b = turns[0].apply(first[:, :3, 3] - first[0, :3, 3]), second[:, :3, 3] - second[0, :3, 3]
    np.testing.assert_allclose(a * np.linalg.norm(b) / np.linalg.norm(a), b, atol=1e-6)


def test_a_folder_with_two_descriptions_says_which_was_used(tmp_path):
    views = smooth_views()
    writers.write_transforms(views[:4], tmp_path)
    writers.write_colmap(views, tmp_path)
    capture = read_capture(tmp_path)
    assert capture.format == "COLMAP"
    assert capture.notes == (f"used a COLMAP model; to use a transforms.json instead, name {tmp_path}/transforms.json",)
    assert_same_cameras(read_capture(tmp_path / "transforms.json").frames, views[:4])


def test_paths_that_are_not_captures(tmp_path):
    with pytest.raises(NeuralPlaneError, match="does not exist"):
        read_capture(tmp_path / "absent")
    with pytest.raises(NeuralPlaneError, match="not a capture in a known format"):
        read_capture(tmp_path)
    writers.write_sens(smooth_views(3), tmp_path / "scene0000_00")
    with pytest.raises(NeuralPlaneError, match=r"name one inside it, such as .*scene0000_00"):
        read_capture(tmp_path)
