from itertools import pairwise

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from neuralplane.base.geometry import pixel_rays, project, transform, unit
from neuralplane.synthetic import (
    bare_object,
    casual_walk,
    generate_room,
    orbit,
    random_view,
    render_capture,
    showcase_room,
    walk,
)

ALL_ROUND = unit(np.random.default_rng(0).normal(size=(300, 3)))


def assert_in_free_space(scene, pose, clearance):
    """From free space every ray meets the outside of something."""
    hits, distances = scene.cast(pose[:3, 3], ALL_ROUND)
    assert hits.min() >= 0 and distances.min() > clearance
    assert ((scene.faces["normal"][hits] * ALL_ROUND).sum(1) < 0).mean() > 0.99
    assert pose[:3, :3].T @ pose[:3, :3] == pytest.approx(np.eye(3)) and np.linalg.det(pose[:3, :3]) > 0


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_cameras_stay_in_free_space(seed):
    scene, rng = generate_room(seed), np.random.default_rng(seed)
    for pose in walk(scene, 20):
        assert_in_free_space(scene, pose, 0.1)
    for pose in (random_view(scene, rng) for _ in range(5)):
        assert_in_free_space(scene, pose, 0.05)
        assert 0.9 <= pose[2, 3] <= 1.9 and -55 <= np.degrees(np.arcsin(pose[2, 2])) <= 30
        assert pose[2, 1] < 0 and abs(pose[2, 0]) < 0.18


@pytest.mark.parametrize("rooms", [2, 5, 10])
def test_a_walk_reaches_every_room_through_the_doorways(rooms):
    scene = generate_room(rooms, rooms=rooms)
    poses = walk(scene, 40 * rooms)
    for before, after in pairwise(poses):
        assert_in_free_space(scene, after, 0.1)
        assert scene.cast(before[:3, 3], (after - before)[None, :3, 3])[1][0] > 1
    assert len(scene.spaces) == rooms
    for space in scene.spaces:
        assert shapely.contains_xy(space.standing.convex_hull, *poses[:, :2, 3].T).sum() >= 20


def test_forty_frames_move_sideways_and_overlap():
    scene = showcase_room()
    for frame, following in pairwise(render_capture(scene, walk(scene, 40), (40, 30)).frames):
        points = transform(
            frame.world_from_camera, pixel_rays(frame.intrinsics, (40, 30)) * frame.read_depth()[..., None]
        )
        pixels, _ = project(following.intrinsics, following.world_from_camera, points)
        assert ((pixels > -0.5) & (pixels < [39.5, 29.5])).all(-1).mean() > 0.65
        assert abs((np.linalg.inv(frame.world_from_camera) @ following.world_from_camera)[0, 3]) > 0.1


def test_the_orbit_keeps_the_object_near_and_in_the_middle():
    scene = bare_object()
    poses = orbit(scene, 12)
    for pose in poses:
        assert_in_free_space(scene, pose, 0.5)
        assert scene.cast(pose[:3, 3], pose[None, :3, 2])[1][0] < 1.5
    assert np.linalg.norm(poses[0, :3, 3] - poses[-1, :3, 3]) > 2


@pytest.mark.parametrize("seed", range(8))
def test_a_casual_walk_steps_in_and_then_pans_on_the_spot(seed):
    scene = generate_room(seed)
    poses = casual_walk(scene, 150, seed)
    for pose in poses[::8]:
        assert_in_free_space(scene, pose, 0.1)
    positions, yaw = poses[:, :3, 3], np.degrees(np.unwrap(np.arctan2(poses[:, 1, 2], poses[:, 0, 2])))
    assert np.linalg.norm(positions[48] - positions[0]) > 0.5 and np.ptp(positions[48:], axis=0).max() <= 0.1
    speeds = np.abs(np.diff(yaw[48:])) * 30
    assert np.ptp(yaw[48:]) > 240 and 120 < speeds.max() < 220 and speeds.min() < 5
    assert casual_walk(scene, 75, seed, frame_rate_hz=15) == pytest.approx(poses[::2])
