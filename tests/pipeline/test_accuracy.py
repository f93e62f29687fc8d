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
def room():
    return synthetic.generate_room(33)


@pytest.fixture(scope="module")
def phone_video(room):
    """A few steps and then quick pans, with blur, a rolling shutter, a drifting tracker and a passer-by."""
    poses = synthetic.casual_walk(room, 120, 33)
    return synthetic.render_capture(room, poses, (400, 300), camera=synthetic.PHONE, passer_by=range(10, 35))


def keyframes(capture, out):
    """Each one's frame, and the map as its solved camera sees it."""
    plane_map, run = neuralplane.PlaneMap.load(out), load_reconstruction(out).reconstruction
    cameras, frames = run.keyframe_cameras(), {frame.name: frame for frame in capture.frames}
    views = zip(cameras.intrinsics, cameras.world_from_camera, run.views.names, strict=True)
    return [(frames[name.split(".")[0]], plane_map.render(k, pose, cameras.size)) for k, pose, name in views]


def depth_agreement(seen):
    """The percentage of the keyframes' pixels whose plane is within 5% of their depth, after one common factor."""
    ratio = np.array([found.depth / frame.read_depth().clip(0.01) for frame, found in seen])
    return 100 * np.mean(np.abs(ratio / np.median(ratio[ratio > 0]) - 1) < 0.05)


def stagger_m(room, seen, out):
    """Of the floor and the large walls, the widest gap between the planes that hold a tenth of any one of them."""
    true = np.array([room.render(frame.intrinsics, frame.true_pose, (400, 300)).plane_ids for frame, _ in seen])
    ids, plane_map, gaps = np.array([found.plane_ids for _, found in seen]), neuralplane.PlaneMap.load(out), []
    for large in np.flatnonzero(np.bincount(true[true >= 0]) > 0.04 * true.size):
        counts = np.bincount(ids[(true == large) & (ids >= 0)])
        main, pieces = plane_map.planes[counts.argmax()], np.flatnonzero(counts > 0.1 * counts.sum())
        gaps.append(np.ptp([main.height_of(plane_map.planes[x].centre) for x in pieces]))
    return plane_map.metres_per_unit * max(gaps)


def test_a_phone_video_with_its_trackers_poses(room, phone_video, tmp_path):
    neuralplane.reconstruct(phone_video, FAST, out=tmp_path, progress=False)
    seen = keyframes(phone_video, tmp_path)
    assert depth_agreement(seen) > 78.8 and stagger_m(room, seen, tmp_path) < 0.1


def test_a_phone_video_alone(room, phone_video, tmp_path):
    for frame in phone_video.frames:
        save_image(tmp_path / f"frames/{frame.name}.png", frame.read_colour())
    neuralplane.reconstruct(tmp_path / "frames", FAST, out=tmp_path / "out", progress=False)
    seen = keyframes(phone_video, tmp_path / "out")
    assert depth_agreement(seen) > 71.8 and stagger_m(room, seen, tmp_path / "out") < 0.1


def test_depth_maps_give_images_without_poses_their_scale(small_capture, tmp_path):
    """The room is enlarged, so that no guess from the camera's height could be right."""
    for frame in small_capture.frames:
        save_image(tmp_path / f"in/rgb/{frame.name}.png", frame.read_colour())
        save_image(tmp_path / f"in/depth/{frame.name}.png", np.rint(1500 * frame.read_depth()).astype(np.uint16))
    config = FAST.with_setting("dense.use_depth", True)
    plane_map = neuralplane.reconstruct(tmp_path / "in", config, out=tmp_path / "out", progress=False)
    seen = keyframes(small_capture, tmp_path / "out")
    ratio = np.array([plane_map.metres_per_unit * found.depth / frame.read_depth().clip(0.01) for frame, found in seen])
    assert plane_map.scale_source == "given" and np.median(ratio[ratio > 0]) == pytest.approx(1.5, rel=0.01)
    assert depth_agreement(seen) > 80


def test_the_kitchen(shared, tmp_path):
    neuralplane.reconstruct(shared / "rooms/kitchen", FAST, out=tmp_path, progress=False)
    scores = runpy.run_path(str(shared / "score.py"))["score"](tmp_path / "planes.ply", shared / "rooms/kitchen", True)
    assert scores["fscore"] > 77.9
