"""Mirrors, windows and passers-by: what a camera sees that is not on the room's planes."""

import cv2
import numpy as np
import pytest

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import pixel_rays, transform
from neuralplane.synthetic import generate_room, render_capture, true_mesh, walk
from neuralplane.synthetic.scene import REFLECTANCE

SIZE = 160, 120
INTRINSICS = np.array([[110, 0, 79.5], [0, 110, 59.5], [0, 0, 1]])


@pytest.fixture(scope="module")
def scene():
    return generate_room(32, mirrors=True, window_view=True)


def facing(scene, plane_id, distance):
    face = scene.faces[scene.faces["plane"] == plane_id][0]
    pose, down = np.eye(4), np.array([0, 0, -1])
    pose[:3, :3] = np.column_stack([np.cross(down, -face["normal"]), down, -face["normal"]])
    pose[:3, 3] = face["origin"] + face["edges"].sum(0) / 2 + distance * face["normal"]
    return pose


def within(rendering, plane_id):
    return cv2.erode((rendering.plane_ids == plane_id).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0


def test_the_options_move_nothing_in_the_room_and_change_the_fingerprint(scene):
    plain, with_view = generate_room(32), generate_room(32, window_view=True)
    assert (scene.planes[: len(plain.planes)] == plain.planes).all() and (with_view.faces == plain.faces).all()
    assert len({render_capture(x, walk(plain, 2)).fingerprint for x in (scene, plain, with_view)}) == 3


def test_a_mirror_shows_the_room_and_has_the_depth_of_its_glass(scene):
    (mirror,) = scene.mirrors
    pose = facing(scene, mirror, 0.001)  # so near that it shows what the camera would see if it turned round
    seen, behind = (scene.render(INTRINSICS, x, SIZE) for x in (pose, pose @ np.diag([-1, 1, -1, 1])))
    assert (seen.plane_ids == mirror).all() and seen.depth == pytest.approx(0.001)
    assert np.abs(seen.colour - REFLECTANCE**0.5 * behind.colour[:, ::-1]).mean() < 1.5


def test_a_reflection_is_seen_from_as_far_behind_the_mirror_as_the_camera_is_before_it(scene):
    (mirror,) = scene.mirrors
    pose = facing(scene, mirror, 0.8)
    seen = scene.render(INTRINSICS, pose, SIZE)
    rows, columns = np.nonzero(within(seen, mirror))
    gaps = []
    for row, column in zip(rows[::40], columns[::40], strict=True):
        ray, at_glass = pixel_rays(INTRINSICS, SIZE)[row, column], pose @ np.diag([1, 1, -1, 1])
        at_glass[:3, 3] = transform(pose, 0.799 * ray)
        one_pixel = INTRINSICS - [[0, 0, column], [0, 0, row], [0, 0, 0]]
        expected = REFLECTANCE**0.5 * scene.render(one_pixel, at_glass, (1, 1)).colour[0, 0]
        gaps.append(np.abs(seen.colour[row, column] - expected).max())
    assert len(gaps) > 30 and np.quantile(gaps, 0.7) < 2 and seen.colour[rows, columns].std() > 15


def test_a_window_shows_things_far_outside_and_has_the_depth_of_its_pane(scene):
    pose = facing(scene, scene.panes[0], 1.2)
    seen, outside = (x.render(INTRINSICS, pose, SIZE) for x in (scene, scene.outdoors))
    pane = within(seen, scene.panes[0])
    assert pane.sum() > 2000 and seen.depth[pane] == pytest.approx(1.2)
    assert np.abs(seen.colour[pane].astype(int) - outside.colour[pane]).mean() < 0.5
    assert outside.depth[pane].min() > 5 and seen.colour[pane].std() > 20


def test_a_passer_by_crosses_in_front_of_the_room_and_is_not_in_the_true_mesh(showcase):
    poses = walk(showcase, 40)[[18] * 13]
    empty, crossed = (render_capture(showcase, poses, (80, 60), passer_by=x) for x in (None, range(2, 11)))
    columns = []
    for number, (room, frame) in enumerate(zip(empty.frames, crossed.frames, strict=True)):
        hidden = frame.read_depth() != room.read_depth()
        assert (frame.read_colour() == room.read_colour())[~hidden].all()
        assert 2 <= number < 11 or not hidden.any()
        if hidden.sum() > 50:
            points = transform(poses[0], pixel_rays(frame.intrinsics, (80, 60)) * frame.read_depth()[..., None])[hidden]
            assert (frame.read_depth() < room.read_depth())[hidden].all() and points[:, 2].max() < 1.8
            assert frame.read_colour()[hidden].std() > 15
            columns.append(np.nonzero(hidden)[1].mean())
    assert len(columns) >= 5 and (np.diff(columns) < 0).all() and np.ptp(columns) > 40
    assert true_mesh(showcase, crossed, 0.2).to_ply() == true_mesh(showcase, empty, 0.2).to_ply()
    assert crossed.fingerprint != empty.fingerprint


@pytest.mark.parametrize("frames", [range(0), range(-1, 2), range(2, 9)])
def test_a_passer_by_outside_the_capture_is_refused(showcase, frames):
    with pytest.raises(NeuralPlaneError, match="passer-by"):
        render_capture(showcase, walk(showcase, 4), passer_by=frames)
