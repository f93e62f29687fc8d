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


def most_pieces(room, seen):
    """Of the floor and the large walls, the most planes that hold a tenth of any one of them."""
    true = np.array([room.render(frame.intrinsics, frame.true_pose, (400, 300)).plane_ids for frame, _ in seen])
    ids = np.array([found.plane_ids for _, found in seen])
    large = np.flatnonzero(np.bincount(true[true >= 0]) > 0.04 * true.size)
    counts = [np.bincount(ids[(true == plane) & (ids >= 0)]) for plane in large]
    assert len(large) >= 4 and all(map(len, counts))
    return max(np.count_nonzero(x > 0.1 * x.sum()) for x in counts)


def test_a_phone_video_with_its_trackers_poses(room, phone_video, tmp_path):
    neuralplane.reconstruct(phone_video, FAST, out=tmp_path, progress=False)
    seen = keyframes(phone_video, tmp_path)
    print("POSED", depth_agreement(seen), most_pieces(room, seen))
    assert depth_agreement(seen) > 81 and most_pieces(room, seen) == 1


def test_a_phone_video_alone(room, phone_video, tmp_path):
    for frame in phone_video.frames:
        save_image(tmp_path / f"frames/{frame.name}.png", frame.read_colour())
    neuralplane.reconstruct(tmp_path / "frames", FAST, out=tmp_path / "out", progress=False)
    seen = keyframes(phone_video, tmp_path / "out")
    print("ALONE", depth_agreement(seen), most_pieces(room, seen))
    assert depth_agreement(seen) > 70 and most_pieces(room, seen) == 1


def test_the_kitchen(shared, tmp_path):
    neuralplane.reconstruct(shared / "rooms/kitchen", FAST, out=tmp_path, progress=False)
    scores = runpy.run_path(str(shared / "score.py"))["score"](tmp_path / "planes.ply", shared / "rooms/kitchen", True)
    print("KITCHEN", scores)
    assert scores["fscore"] > 78.9
