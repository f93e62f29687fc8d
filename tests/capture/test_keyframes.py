from dataclasses import replace

import cv2
import numpy as np
import pytest

from neuralplane import synthetic
from neuralplane.base.config import CaptureConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import project
from neuralplane.capture import capture_from_arrays
from neuralplane.capture.keyframes import keyframe_candidates
from neuralplane.capture.views import choose_views


def sliding(images, intrinsics=None, step=0.3):
    poses = np.tile(np.eye(4), (len(images), 1, 1))
    poses[:, 0, 3] = step * np.arange(len(images))
    matrices = [[[100, 0, (x.shape[1] - 1) / 2], [0, 100, (x.shape[0] - 1) / 2], [0, 0, 1]] for x in images]
    return capture_from_arrays(images, np.array(matrices), poses)


def noise(width=128, height=96):
    return np.random.default_rng(0).integers(20, 255, (height, width, 3), np.uint8)


def test_frame_rate_and_repeats_hardly_change_the_number_of_keyframes(showcase):
    dense, config = synthetic.walk(showcase, 5000), CaptureConfig(min_keyframes=3)
    counts = [
        len(keyframe_candidates(poses, config)) for poses in (dense, dense[::20], np.tile(dense[::20], (10, 1, 1)))
    ]
    assert counts[1] == counts[2] and 0.8 < counts[1] / counts[0] <= 1
    assert len(keyframe_candidates(dense, replace(config, max_keyframes=20))) <= 20


def test_the_sharpest_neighbour_is_kept():
    blurred = cv2.GaussianBlur(noise(), (0, 0), 2)
    views = choose_views(
        sliding([blurred, noise(), blurred, blurred, blurred] * 4, step=0.041), CaptureConfig(min_keyframes=3)
    )
    assert views.frames.tolist() == [1, 6, 11, 16]


def test_a_broken_frame_is_dropped_and_reported():
    def broken():
        raise NeuralPlaneError("2.jpg is cut short")

    capture = sliding([noise()] * 5)
    frames = tuple(replace(x, read_colour=broken) if n == 2 else x for n, x in enumerate(capture.frames))
    views = choose_views(replace(capture, frames=frames), CaptureConfig())
    assert views.frames.tolist() == [0, 1, 3, 4] and views.broken.tolist() == ["2.jpg is cut short"]


def test_a_frame_of_another_shape_keeps_its_own_camera():
    upright = np.full((256, 192, 3), 50, np.uint8)
    upright[60:68, 140:148] = 255
    capture = sliding([noise(), noise(), upright, noise()])
    views = choose_views(capture, CaptureConfig())
    point = np.linalg.inv(capture.frames[2].intrinsics) @ [143.5, 63.5, 1]
    u, v = np.rint(project(views.cameras.intrinsics[2], np.eye(4), point)[0]).astype(int)
    assert views.images[2, v, u, 0] == 255
    assert views.valid[2].mean() == pytest.approx(72 / 128, abs=0.02) and views.valid[0].all()
