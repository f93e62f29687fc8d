"""Bags give the cameras, colour and depth that were recorded, however ROS may have stored them."""

import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from capture_writers import View, assert_same_cameras, assert_same_image, shared_path, smooth_views
from PIL import Image

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture import find_capture
from neuralplane.capture.readers import ros_bag, ros_pixels

pytest.importorskip("rosbags")

from ros_writers import (
    COLOUR,
    CONTAINERS,
    DEPTH,
    INFO,
    MOUNT,
    OPTICAL,
    TO_OPTICAL,
    Recording,
    compressed_depth,
    encoded,
    millimetres,
    record,
    rigid,
    write_bag,
)

VIEWS = smooth_views(3, (48, 32))
K, SIZE = VIEWS[0].intrinsics, VIEWS[0].size
TIMES = [0, 0.25, 0.5]


def surveyed(path):
    return find_capture(path).surveyed


def read(path):
    found = surveyed(path)
    return found.capture(found.fingerprint())


@pytest.fixture
def play(tmp_path):
    return lambda recording: read(recording.save(tmp_path / "walk"))


def noted(capture, words):
    return any(words in note for note in capture.notes)


def assert_same_capture(capture, views):
    assert (capture.format, capture.metric, capture.dropped) == ("ROS bag", True, ())
    assert_same_cameras(capture.frames, views, atol=1e-4)  # times of 1.7e9 s are good to 2e-7 s
    for frame, view in zip(capture.frames, views, strict=True):
        np.testing.assert_array_equal(frame.read_colour(), view.colour)
        np.testing.assert_allclose(frame.read_depth(), view.depth, atol=1e-6)


@pytest.mark.parametrize(
    ("container", "compression"),
    [
        *[(container, None) for container in CONTAINERS],
        *[("bag", "BZ2"), ("bag", "LZ4"), ("mcap", "STORAGE"), ("db3", "MESSAGE"), ("db3", "FILE")],
    ],
)
def test_reads_back_what_was_written_by_every_path(container, compression, tmp_path):
    path = write_bag(VIEWS, tmp_path / "salle à manger", container, compression)
    others = [path.parent] if container == "bag" else [file for file in path.iterdir() if file.suffix != ".zstd"]
    before = sorted(tmp_path.rglob("*"))
    for each in path, *others:
        assert_same_capture(read(each), VIEWS)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_kitchen_gives_the_same_cameras(container, tmp_path):
    kitchen = shared_path("rooms/kitchen")
    intrinsics, views = np.loadtxt(kitchen / "intrinsic/intrinsic_color.txt")[:3, :3], []
    for number in 0, 400, 800:
        colour, depth = (np.array(Image.open(kitchen / x)) for x in (f"color/{number}.jpg", f"depth/{number}.png"))
        views.append(View(colour, intrinsics, np.loadtxt(kitchen / f"pose/{number}.txt"), depth / 1000))
    frames = read(write_bag(views, tmp_path, container)).frames
    assert_same_cameras(frames, views, atol=2e-3)  # the kitchen's poses are rigid only to 4e-4
    np.testing.assert_array_equal(frames[1].read_colour(), views[1].colour)
    np.testing.assert_allclose(frames[1].read_depth(), views[1].depth, atol=1e-6)


def test_fingerprints_follow_the_pixels_and_not_the_container(tmp_path):
    def prints(label, container="bag", **changes):
        capture = read(write_bag([*VIEWS[:2], replace(VIEWS[2], **changes)], tmp_path / label, container))
        return np.array([capture.fingerprint, capture.depth_fingerprint()])

    original = prints("original")
    assert list(prints("mcap", "mcap") == original) == [True, True]
    assert list(prints("colour", colour=VIEWS[0].colour) == original) == [False, True]
    assert list(prints("depth", depth=VIEWS[0].depth) == original) == [True, False]


def mosaic(colour, pattern):
    channels = np.tile(np.array(["rgb".index(letter) for letter in pattern]).reshape(2, 2), (16, 24))
    return np.take_along_axis(colour, channels[..., None], 2)[..., 0]


RAW = {
    "bgr8": lambda rgb: rgb[..., ::-1],
    "bgra8": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA),
    "rgb16": lambda rgb: (rgb.astype(int) * 256 + 7).astype(">u2"),
    "yuv422": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_UYVY),
    "yuv422_yuy2": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUY2),
    **{f"bayer_{x}8": lambda rgb, x=x: mosaic(rgb, x) for x in ("rggb", "bggr", "gbrg", "grbg")},
}
COMPRESSED = {
    "jpeg": lambda rgb: encoded(rgb[..., ::-1], ".jpg"),
    "rgb8; jpeg compressed bgr8": lambda rgb: encoded(rgb[..., ::-1], ".jpg"),
    "rgb8; png compressed rgb8": encoded,
    "bayer_grbg8; png compressed ": lambda rgb: encoded(mosaic(rgb, "grbg")),
}


@pytest.mark.parametrize("form", [*RAW, *COMPRESSED])
def test_colour_encodings(form, play):
    recording = record(VIEWS, colour=False)
    for at, view in zip(TIMES, VIEWS, strict=True):
        if form in RAW:
            recording.image(COLOUR, at, RAW[form](view.colour), form, padding=3)
        else:
            recording.compressed(f"{COLOUR}/compressed", at, COMPRESSED[form](view.colour), form)
    assert_same_image(play(recording).frames[1].read_colour(), VIEWS[1].colour, levels=4)


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
@pytest.mark.parametrize("codec", ["raw", "png", "rvl"])
def test_depth_encodings(encoding, codec, play):
    recording, depth = record(VIEWS, depth=False), VIEWS[0].depth[::2, ::2].copy()
    depth[0, :3] = depth[5, 7] = depth[-1, -2:] = 0
    for at in TIMES:
        if codec != "raw":
            content = compressed_depth(depth, encoding, codec)
            recording.compressed(f"{DEPTH}/compressedDepth", at, content, f"{encoding}; compressedDepth {codec}")
        elif encoding == "16UC1":
            recording.image(DEPTH, at, millimetres(depth).astype(">u2"), encoding)
        else:
            recording.image(DEPTH, at, np.where(depth > 0, depth, np.nan).astype("<f4"), encoding)
    capture = play(recording)
    found = capture.frames[2].read_depth()
    assert found.dtype == np.float32 and capture.depth_scale == {"16UC1": 1000, "32FC1": 1}[encoding]
    np.testing.assert_allclose(found, depth, atol=2e-3)  # inverse depth has steps of 1.6 mm at 4 m


@pytest.mark.parametrize(("offset", "zoom", "used"), [(0, 1, True), (0.015, 1, False), (0, 0.7, False)])
def test_depth_is_used_only_from_the_colour_cameras_place_and_lens(offset, zoom, used, play):
    recording, frame = record(VIEWS, depth=False), "camera_depth_optical_frame"
    recording.static("camera_link", frame, rigid((0, offset, 0)) @ TO_OPTICAL)
    recording.info("/camera/depth/camera_info", 0, K @ np.diag([zoom, zoom, 1]), SIZE, frame)
    for at in TIMES:
        recording.image("/camera/depth/image_rect_raw", at, millimetres(VIEWS[0].depth), "16UC1", frame)
        recording.image("/camera/confidence", at, millimetres(VIEWS[0].depth), "16UC1")
    capture = play(recording)
    assert (capture.frames[0].read_depth is not None) == used != noted(capture, "is not registered")


@pytest.mark.parametrize(
    ("model", "d"),
    [
        ("plumb_bob", [0.2, -0.1, 0.02, -0.01, 0.3]),
        ("rational_polynomial", [0.2, -0.1, 0.02, -0.01, 0.3, 0.4, -0.2, 0.1]),
        ("equidistant", [0.1, -0.05, 0.02, 0.01]),
    ],
)
def test_distortion_is_undone_as_opencv_undoes_it(model, d, play):
    view = smooth_views(1)[0]
    colour = cv2.resize(np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8), view.size)
    recording = record([replace(each, colour=colour) for each in VIEWS], depth=False, info=False)
    recording.info(INFO, 0, view.intrinsics, view.size, model=model, d=d)
    library = cv2.fisheye if model == "equidistant" else cv2
    maps = library.initUndistortRectifyMap(view.intrinsics, np.array(d), np.eye(3), view.intrinsics, view.size, 5)
    expected = cv2.remap(colour, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    assert_same_image(play(recording).frames[0].read_colour(), expected, levels=1)


def test_an_unknown_distortion_model_is_refused(play):
    recording = record(VIEWS, info=False)
    recording.info(INFO, 0, K, SIZE, model="double_sphere", d=[0.1, 0.5])
    with pytest.raises(NeuralPlaneError, match=r"double_sphere.*record the rectified"):
        play(recording)


def test_a_rectified_second_camera_uses_p_and_its_baseline(play):
    recording = record(VIEWS, colour=False, depth=False)
    recording.info("/right/camera_info", 0, K * 1.1, SIZE, d=[0.3, 0, 0, 0, 0], p=np.c_[K, [-K[0, 0] * 0.12, 0, 0]])
    for at, view in zip(TIMES, VIEWS, strict=True):
        recording.compressed("/right/image_rect_color/compressed", at, encoded(view.colour[..., ::-1]), "png")
    frames = play(recording).frames
    assert_same_cameras(frames, [replace(view, pose=view.pose @ rigid((0.12, 0, 0))) for view in VIEWS], atol=1e-4)
    np.testing.assert_array_equal(frames[0].read_colour(), VIEWS[0].colour)


def test_calibration_follows_the_region_of_interest_and_changes_over_time(play):
    views = [replace(view, intrinsics=K + np.diag([n, n, 0])) for n, view in enumerate(VIEWS)]
    recording = record(views, info=False)
    for at, view in zip(TIMES, views, strict=True):
        whole = view.intrinsics + np.outer([10, 6, 0], [0, 0, 1])
        recording.info(INFO, at, whole, (80, 60), roi=(10, 6, 32, 48))
    assert_same_capture(play(recording), views)


def test_of_several_cameras_the_posed_colour_one_is_used_and_named(play):
    recording = record(VIEWS, depth=False)
    for topic, frame in ("/a_grey", OPTICAL), ("/a_loose", "loose_optical"):
        recording.info(f"{topic}/camera_info", 0, K, SIZE, frame)
        for at in np.arange(9) / 16:
            pixels, encoding = (VIEWS[0].colour[..., 0], "mono8") if frame == OPTICAL else (VIEWS[0].colour, "rgb8")
            recording.image(f"{topic}/image_raw", at, pixels, encoding, frame)
    assert noted(play(recording), f"used {COLOUR}; to use /a_grey/image_raw or /a_loose/image_raw")


# Each moves at a steady speed about one axis, so that interpolation is exact.
def driven(at):
    return rigid((1 + 0.5 * at, -0.3 * at, 0), (0, 0, 0.4 + 0.9 * at))


def drift(at):
    return rigid((3 + 0.01 * at, 2, 0), (0, 0, -1 + 0.02 * at))


def panned(at):
    return rigid((0, 0, 0.3), (0, 0, -0.5 * at))


TICKS = np.arange(-0.043, 0.6, 0.05)


def filmed(frame=OPTICAL, container="mcap", info_frame=None):
    recording = Recording(container)
    recording.info(INFO, 0, K, SIZE, info_frame or frame)
    for at in TIMES:
        recording.image(COLOUR, at, VIEWS[0].colour, frame=frame)
    return recording


def assert_follows(capture, expected):
    poses = [frame.world_from_camera for frame in capture.frames]
    np.testing.assert_allclose(poses, [expected(at) for at in TIMES], atol=1e-5)


@pytest.mark.parametrize("container", ["bag", "mcap"])
def test_a_chain_from_the_map_through_links_of_different_rates(container, play):
    recording = filmed(f"/{OPTICAL}", container)
    recording.static("earth", "map", rigid((100, 0, 0)))
    recording.static("camera_link", OPTICAL, TO_OPTICAL)
    recording.transform(0.1, "head", "camera_link", MOUNT)
    for at in -2, 3:
        recording.transform(at, "map", "odom", drift(at))
    for at in TICKS:
        recording.transform(at, "/odom", "base_link", driven(at))
        recording.pose("/odom", at, "odom", driven(2 * at), "base_link")
    for at in np.arange(-0.11, 0.8, 0.2):
        recording.transform(at, "base_link", "head", panned(at))
    assert_follows(play(recording), lambda at: drift(at) @ driven(at) @ panned(at) @ MOUNT @ TO_OPTICAL)


@pytest.mark.parametrize("world", ["vicon", "inverted"])
def test_a_fixed_frame_that_is_only_the_root_or_is_published_as_a_child(world, play):
    recording = filmed()
    recording.mount()
    for at in TIMES:
        link = (
            ("base_link", "map", np.linalg.inv(driven(at))) if world == "inverted" else (world, "base_link", driven(at))
        )
        recording.transform(at, *link)
    assert_follows(play(recording), lambda at: driven(at) @ MOUNT @ TO_OPTICAL)


@pytest.mark.parametrize("child", ["base_link", "imu", None])
def test_odometry_and_poses_go_through_the_static_transforms(child, play):
    recording, imu = filmed(), rigid((0.1, 0.2, 0.3), (3, 0, 1))
    recording.mount()
    recording.static("base_link", "imu", imu)
    for at in TICKS:
        recording.pose("/state", at, "odom", driven(at), child)
        recording.pose("/goal_pose", at, "odom", drift(at))
        recording.pose("/other_robot", at, "odom", drift(at), "other/base")
    body = np.linalg.inv(imu) if child == "imu" else np.eye(4)
    capture = play(recording)
    assert_follows(capture, lambda at: driven(at) @ body @ MOUNT @ TO_OPTICAL)
    assert noted(capture, "poses are from /state")


def test_a_moving_joint_does_not_hide_the_odometry(play):
    recording = filmed()
    recording.static("head", OPTICAL, TO_OPTICAL)
    for at in TICKS:
        recording.transform(at, "base_link", "head", panned(at))
        recording.pose("/odom", at, "odom", driven(at), "base_link")
    assert_follows(play(recording), lambda at: driven(at) @ panned(at) @ TO_OPTICAL)


SIDEWAYS = rigid((0, 0.015, 0)) @ TO_OPTICAL


@pytest.mark.parametrize(
    ("frame", "info_frame", "links"),
    [
        ("camera_link", None, [("base_link", "camera_link", MOUNT @ rigid((0, 0.015, 0)))]),
        ("camera", None, [("base_link", "camera", MOUNT @ rigid((0, 0.015, 0)))]),
        ("cam0", None, [("base_link", "cam0", MOUNT @ SIDEWAYS)]),
        ("rgb_camera_link", None, [("base_link", "rgb_camera_link", MOUNT @ SIDEWAYS)]),
        ("camera_link", None, [("base_link", "camera_link", MOUNT), ("camera_link", OPTICAL, SIDEWAYS)]),
        ("rig", "b_optical", [("base_link", "rig", MOUNT), ("rig", "b_optical", SIDEWAYS), ("rig", OPTICAL, MOUNT)]),
    ],
)
def test_the_optical_frame_is_found_whatever_the_images_name(frame, info_frame, links, play):
    recording = filmed(frame, info_frame=info_frame)
    for link in links:
        recording.static(*link)
    for at in TICKS:
        recording.transform(at, "odom", "base_link", driven(at))
    assert_follows(play(recording), lambda at: driven(at) @ MOUNT @ SIDEWAYS)


def test_an_image_in_a_gap_of_the_poses_is_dropped(play):
    recording = filmed()
    recording.image(COLOUR, 1.5, VIEWS[0].colour)
    for at in [*TICKS, 2.5]:
        recording.transform(at, "odom", OPTICAL, driven(at))
    (dropped,) = play(recording).dropped
    assert dropped.name == "1700000001.500000000.png" and f"from odom to {OPTICAL}" in dropped.reason


@pytest.mark.parametrize("lacking", ["poses", "calibration"])
def test_without_poses_or_calibration_it_is_a_video(lacking, tmp_path):
    recording = record(VIEWS, info=False)
    recording.info(INFO, 0, K * (lacking == "poses"), SIZE)
    recording.entries = [entry for entry in recording.entries if entry[1] != "/tf" or lacking != "poses"]
    found = surveyed(recording.save(tmp_path / "walk"))
    assert (found.description.posed, found.description.is_video, found.description.metric) == (False, True, False)
    assert noted(found, "recovered from the images")
    shot = found.usable[2].shot
    assert np.array_equal(shot.lens.matrix, K) if lacking == "poses" else shot.lens is None
    np.testing.assert_allclose(shot.depth.read(), VIEWS[2].depth, atol=1e-6)
    np.testing.assert_array_equal(found.usable[2].picture.read(), VIEWS[2].colour)


@pytest.mark.parametrize("container", CONTAINERS)
def test_messages_that_were_logged_at_one_time_are_told_apart(container, play):
    recording = record(VIEWS, container)
    recording.entries = [[7, *entry[1:]] for entry in reversed(recording.entries)]
    assert_same_capture(play(recording), VIEWS)


@pytest.mark.parametrize("container", ["mcap", "db3"])
def test_a_folder_of_split_files_is_one_capture(container, tmp_path):
    early, late = record(VIEWS, container), Recording(container)
    entries = sorted(early.entries)
    early.entries, late.entries = entries[:-4], entries[-4:]  # the metadata lists the topics of the first part
    folder, part = early.save(tmp_path / "walk"), f"rest.{container}"
    (late.save(tmp_path / "rest") / part).rename(folder / part)
    metadata = folder / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace(f"- walk.{container}", f"- walk.{container}\n  - {part}"))
    assert_same_capture(read(folder), VIEWS)
    (folder / part).unlink()
    with pytest.raises(NeuralPlaneError, match=f"missing.*{part}"):
        read(folder)


def test_a_corrupt_message_costs_one_frame(play):
    views = smooth_views(4, SIZE)
    recording = record(views)
    first = next(entry for entry in recording.entries if entry[1] == COLOUR)
    first[3] = first[3][:-100]
    capture = play(recording)
    assert [dropped.reason for dropped in capture.dropped] == ["its message is corrupt"]
    assert_same_cameras(capture.frames, views[1:], atol=1e-4)


@pytest.mark.parametrize("container", CONTAINERS)
def test_threads_read_colour_without_keeping_images_or_decoding_depth(container, tmp_path, monkeypatch):
    views = smooth_views(4, (320, 240)) * 15  # 23 MB
    path = write_bag(views, tmp_path, container)
    read(write_bag(VIEWS, tmp_path / "imports", container))
    monkeypatch.delattr(ros_pixels, "depth")
    tracemalloc.start()
    try:
        frames = read(path).frames
        with ThreadPoolExecutor(3) as pool:
            order = np.random.default_rng(0).permutation(len(views))
            assert all(pool.map(lambda n: np.array_equal(frames[n].read_colour(), views[n].colour), order))
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_bags_that_are_not_captures(tmp_path):
    with pytest.raises(NeuralPlaneError, match=r"no colour or grey images.*no topic"):
        read(record(VIEWS, "bag", colour=False).save(tmp_path / "depth"))
    recording = Recording("bag")
    recording.compressed("/video", 0, b"\0\0\0\1gB", "h264")
    with pytest.raises(NeuralPlaneError, match=r"on /video.*h264.*JPEG or PNG"):
        read(recording.save(tmp_path / "video"))
    with pytest.raises(NeuralPlaneError, match="holds 2 recordings"):
        read(tmp_path)
    with pytest.raises(NeuralPlaneError, match="move it to a path without"):
        read(write_bag(VIEWS, tmp_path / "run", "db3").rename(tmp_path / "run #2"))
    (tmp_path / "run/metadata.yaml").write_text("title: not a bag")
    assert ros_bag.find(tmp_path / "run") is None


def test_without_the_extra_a_bag_is_found_and_the_error_names_the_extra(tmp_path):
    script = """import sys, pathlib
sys.modules["rosbags"] = None
from neuralplane.capture.readers import ros_bag
ros_bag.describe(ros_bag.find(pathlib.Path(sys.argv[1])))"""
    done = subprocess.run([sys.executable, "-c", script, write_bag(VIEWS, tmp_path)], capture_output=True, text=True)
    last = done.stderr.splitlines()[-1]
    assert "NeuralPlaneError" in last and "neuralplane[ros]" in last


def test_a_damaged_length_is_not_allocated(tmp_path):
    (tmp_path / "walk.bag").write_bytes(b"#ROSBAG V2.0\n" + (2**30).to_bytes(4, "little") + bytes(100))
    tracemalloc.start()
    try:
        with pytest.raises(NeuralPlaneError, match="rosbag reindex"):
            read(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def damaged_copies(content, rng, count):
    filled = np.flatnonzero(np.convolve(np.frombuffer(content, np.uint8) & 0xDF, np.ones(9), "same"))  # not padding
    for trial in range(count):
        at = int(rng.choice(filled))
        changed = bytes([content[at] ^ int(rng.integers(1, 256))])
        yield content[:at] if trial % 8 == 0 else content[:at] + changed + content[at + 1 :]


@pytest.mark.parametrize("kind", [*CONTAINERS, "yaml"])
def test_any_damage_gives_a_capture_or_one_error(kind, tmp_path, trials=48):
    views = smooth_views(4, (8, 6))
    recording = record(views, "mcap" if kind == "yaml" else kind, depth=False)
    for number, view in enumerate(views):
        codec = ["png", "rvl"][number % 2]
        content = compressed_depth(view.depth, "32FC1", codec)
        recording.compressed(f"{DEPTH}/compressedDepth", number / 4, content, f"32FC1; compressedDepth {codec}")
    recording.save(tmp_path / "walk")
    file, outcomes = next(tmp_path.rglob(f"*.{kind}")), set()
    assert read(file).frames[3].read_depth().all()
    for content in damaged_copies(file.read_bytes(), np.random.default_rng(0), trials // (6 if kind == "yaml" else 1)):
        file.write_bytes(content)
        start = time.process_time()
        tracemalloc.start()
        try:
            for frame in read(file).frames:
                assert frame.read_colour().shape == (frame.height, frame.width, 3)
                assert frame.read_depth is None or np.isfinite(frame.read_depth()).all()
            outcomes.add("capture")
        except NeuralPlaneError as error:
            assert "\n" not in str(error)
            outcomes.add("error")
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 50e6 and time.process_time() - start < 5
    assert outcomes == {"capture", "error"}
