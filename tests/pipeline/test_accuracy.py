"""Whole runs on hard captures. Each bound is 3 points under what was measured."""

import runpy

import numpy as np
import pytest
from capture_writers import save_image

import neuralplane
from neuralplane import synthetic
from neuralplane.pipeline.saved import load_reconstruction

FAST = neuralplane.load_config("fast")


@pytest.fixture(scope="module")
def phone_video():
    """A few steps and then quick pans, with blur, a rolling shutter, a drifting tracker and a passer-by."""
    scene = synthetic.generate_room(33)
    poses = synthetic.casual_walk(scene, 120, 33)
    return synthetic.render_capture(scene, poses, (400, 300), camera=synthetic.PHONE, passer_by=range(10, 35))


def depth_agreement(capture, out):
    """The percentage of the keyframes' pixels whose plane is within 5% of their depth, after one common factor."""
    plane_map, run = neuralplane.PlaneMap.load(out), load_reconstruction(out).reconstruction
    cameras, frames = run.keyframe_cameras(), {frame.name: frame for frame in capture.frames}
    views = zip(cameras.intrinsics, cameras.world_from_camera, run.views.names, strict=True)
    ratio = np.array(
        [
            plane_map.render(k, pose, cameras.size).depth / frames[name.split(".")[0]].read_depth().clip(0.01)
            for k, pose, name in views
        ]
    )
    return 100 * np.mean(np.abs(ratio / np.median(ratio[ratio > 0]) - 1) < 0.05)


def test_a_phone_video_with_its_trackers_poses(phone_video, tmp_path):
    neuralplane.reconstruct(phone_video, FAST, out=tmp_path, progress=False)
    assert depth_agreement(phone_video, tmp_path) > 81


def test_a_phone_video_alone(phone_video, tmp_path):
    for frame in phone_video.frames:
        save_image(tmp_path / f"frames/{frame.name}.png", frame.read_colour())
    neuralplane.reconstruct(tmp_path / "frames", FAST, out=tmp_path / "out", progress=False)
    assert depth_agreement(phone_video, tmp_path / "out") > 70


def test_the_kitchen(shared, tmp_path):
    neuralplane.reconstruct(shared / "rooms/kitchen", FAST, out=tmp_path, progress=False)
    scores = runpy.run_path(str(shared / "score.py"))["score"](tmp_path / "planes.ply", shared / "rooms/kitchen", True)
    assert scores["fscore"] > 78.9
