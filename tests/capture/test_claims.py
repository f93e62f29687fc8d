"""Units and conventions that the files get wrong or leave open, against the images of a generated room."""

from dataclasses import replace

import numpy as np
import pytest
from capture_writers import View, assert_same_cameras, write_scannet_export

from neuralplane import load_config
from neuralplane.base.config import CaptureConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture import find_capture, read_capture
from neuralplane.capture.claims import with_checked_units
from neuralplane.capture.views import choose_views, read_sensor_depth

DEPTH = "dense.use_depth=true"


def as_views(capture):
    return [View(x.read_colour(), x.intrinsics, x.world_from_camera, x.read_depth()) for x in capture.frames]


@pytest.fixture(scope="module")
def views(small_capture):
    return as_views(small_capture)[:9]


def scaled(views, factor):
    return [
        replace(view, pose=np.c_[view.pose[:, :3], view.pose[:, 3] * [factor, factor, factor, 1]]) for view in views
    ]


def depth_read(folder, *settings):
    config = load_config(overrides=settings)
    capture = with_checked_units(read_capture(folder, config=config), config)
    return np.median(read_sensor_depth(capture, choose_views(capture, config.capture)))


@pytest.mark.parametrize(("factor", "name"), [(100, "centimetres"), (1000, "millimetres")])
def test_poses_in_another_unit_are_refused_and_the_option_leaves_the_depth_alone(views, tmp_path, factor, name):
    write_scannet_export(scaled(views, factor), tmp_path)
    assert "--metres-per-unit" in find_capture(tmp_path).surveyed.notes[0]
    with pytest.raises(NeuralPlaneError, match=f"{name}, pass --metres-per-unit {1 / factor}$"):
        depth_read(tmp_path)
    found = depth_read(tmp_path, DEPTH, f"capture.metres_per_unit={1 / factor}")
    assert found == pytest.approx(np.median([view.depth for view in views]), rel=0.03)


def test_depth_in_another_unit_is_refused_and_the_option_mends_it(views, tmp_path):
    write_scannet_export([replace(view, depth=5 * view.depth) for view in views], tmp_path)
    with pytest.raises(NeuralPlaneError, match=r"are (4\.9|5).* times as deep .* --depth-scale 5000,"):
        depth_read(tmp_path, DEPTH)
    found = depth_read(tmp_path, DEPTH, "capture.depth_scale=5000")
    assert found == pytest.approx(np.median([view.depth for view in views]), rel=0.03)


@pytest.mark.parametrize("factor", [0.15, 6])
def test_a_robots_view_and_a_hall_are_no_mismatch(views, tmp_path, factor):
    write_scannet_export([replace(view, depth=factor * view.depth) for view in scaled(views, factor)], tmp_path)
    assert depth_read(tmp_path, DEPTH) == pytest.approx(factor * np.median([view.depth for view in views]), rel=0.05)


OPENGL = np.diag([1.0, -1, -1, 1])
ROBOT = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])  # its forward, left and up, in a camera
CONVENTIONS = {
    "camera to world, with OpenCV": lambda pose: pose,
    "world to camera, with OpenCV": np.linalg.inv,
    "camera to world, with OpenGL": lambda pose: pose @ OPENGL,
    "world to camera, with OpenGL": lambda pose: np.linalg.inv(pose @ OPENGL),
    "a robot's axes": lambda pose: pose @ ROBOT,
}


@pytest.mark.parametrize("name", CONVENTIONS)
def test_the_images_decide_a_convention_that_is_not_stated(views, tmp_path, name):
    write_scannet_export([replace(view, pose=CONVENTIONS[name](view.pose)) for view in views], tmp_path)
    (tmp_path / "pose").rename(tmp_path / "poses")
    capture = read_capture(tmp_path)
    assert_same_cameras(capture.frames, views)
    assert name in capture.notes[-1]


def test_a_fixed_camera_will_do_with_depth(views, tmp_path):
    capture = read_capture(write_scannet_export(views[:1] * 4, tmp_path))
    assert len(choose_views(capture, CaptureConfig(), sensor=True).names) == 3
    with pytest.raises(NeuralPlaneError, match="hardly moves"):
        choose_views(capture, CaptureConfig())
