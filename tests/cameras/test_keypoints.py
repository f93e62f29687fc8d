"""Cameras solved for a generated room whose given ones are spoilt, against those that took the pictures."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from scipy.stats import median_abs_deviation

from neuralplane import synthetic
from neuralplane.base.config import CaptureConfig, KeypointsConfig, NormalsConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import OPENGL_FROM_OPENCV
from neuralplane.base.labels import Label
from neuralplane.base.records import CameraPath, GivenPath
from neuralplane.cameras.correction import corrected
from neuralplane.cameras.depth_maps import point_depths
from neuralplane.cameras.directions import square_frame
from neuralplane.cameras.edges import find_edges
from neuralplane.cameras.find import find_keypoints, find_matches
from neuralplane.cameras.placement import bridged, find_spikes
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.tracks import Tracks
from neuralplane.capture.views import choose_views
from neuralplane.priors.predict import predict_priors


@pytest.fixture(scope="module")
def matches(small_views):
    return find_matches(small_views, small_views.cameras.world_from_camera, KeypointsConfig())


@pytest.fixture(scope="module")
def priors(small_views):
    return predict_priors(small_views, NormalsConfig(patches=300), torch.device("cpu"))


@pytest.fixture
def solve(small_views, matches, priors):
    def solved(poses=None, focal=1.0, blind=(), labels=None, refine=True):
        true, valid = small_views.cameras, small_views.valid.copy()
        poses, valid[list(blind)] = true.world_from_camera if poses is None else poses, False
        cameras = replace(true, world_from_camera=poses, intrinsics=true.intrinsics @ np.diag([focal, focal, 1]))
        own = priors if labels is None else replace(priors, labels=labels)
        return find_keypoints(
            replace(small_views, cameras=cameras, valid=valid),
            matches,
            find_edges(small_views.images),
            own,
            GivenPath(poses, small_views.frames, np.array(True)),
            refine,
        )

    return solved


def moved(views, frames, degrees, shift):
    poses, turn = views.cameras.world_from_camera.copy(), Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    pivot = poses[frames, :3, 3].reshape(-1, 3)[0].copy()
    poses[frames, :3, :3], poses[frames, :3, 3] = (
        turn @ poses[frames, :3, :3],
        (poses[frames, :3, 3] - pivot) @ turn.T + pivot + shift,
    )
    return poses


def assert_true(found, views, metres=0.055, degrees=1.2):
    """Sixteen small views on an arc hold its shape loosely: without exact poses its ends are up to 4.7 cm off."""
    assert np.linalg.norm(found.cameras.centres - views.cameras.centres[found.kept], axis=1).max() < metres
    turns = Rotation.from_matrix(found.cameras.rotations @ views.cameras.rotations[found.kept].mT)
    assert np.degrees(turns.magnitude()).max() < degrees


def depth_error(found, truth):
    return np.median(np.abs(found[found > 0] / truth[found > 0] - 1))


def test_exact_cameras_stay_and_points_and_planes_lie_on_the_true_surfaces(solve, small_views, small_depth):
    found = solve()
    assert_true(found, small_views, 0.01, 0.15)
    assert not len(found.notes) and np.abs(found.warps).max() < 0.005
    assert np.count_nonzero(found.depth) > 1500 and depth_error(found.depth, small_depth) < 0.015
    assert (found.plane_depth > 0).mean() > 0.15 and depth_error(found.plane_depth, small_depth) < 0.01


def test_without_refinement_the_cameras_are_untouched(solve, small_views, small_depth):
    found = solve(refine=False)
    assert found.cameras.world_from_camera is small_views.cameras.world_from_camera and not found.warps.any()
    assert depth_error(found.depth, small_depth) < 0.02


def test_noise_in_the_poses_is_taken_back(solve, small_views, small_depth):
    rng, poses = np.random.default_rng(0), small_views.cameras.world_from_camera.copy()
    poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_rotvec(rng.normal(0, 0.006, (len(poses), 3))).as_matrix()
    poses[:, :3, 3] += rng.normal(0, 0.01, (len(poses), 3))
    found, given = solve(poses), solve(poses, refine=False)
    ratios = [x.depth[x.depth > 0] / small_depth[x.depth > 0] for x in (found, given)]
    assert median_abs_deviation(ratios[0]) < 0.6 * median_abs_deviation(ratios[1])
    assert np.median(ratios[0]) == pytest.approx(1, abs=0.02)
    assert_true(found, small_views)


@pytest.mark.parametrize(("degrees", "shift"), [(3, [0.25, 0, 0]), (40, [-0.6, 0.9, 0.2])])
def test_a_jump_is_closed_and_named_and_the_bulk_of_the_path_sets_the_frame(solve, small_views, degrees, shift):
    found = solve(moved(small_views, np.s_[11:], degrees, shift))
    assert_true(found, small_views)
    assert len(found.notes) == 1 and "jump" in found.notes[0] and "between 10 and 11;" in found.notes[0]


def test_a_gap_that_no_image_contradicts_stays_as_given(solve, small_views):
    poses = moved(small_views, np.s_[11:], 3, [0.25, 0, 0])
    found = solve(poses, blind=range(11, len(poses)))
    assert np.abs(found.cameras.centres - poses[:, :3, 3]).max() < 0.02 and not len(found.notes)


def test_a_stray_pose_is_moved_back_or_else_dropped_and_either_is_named(solve, small_views, priors):
    poses = moved(small_views, [4], 180, 0)
    poses[12, :3, 3] += [2, 1, 0]
    found = solve(poses, blind=[12])
    assert_true(found, small_views)
    assert [("of 4 " in x and "moved" in x, "of 12 " in x and "dropped" in x) for x in found.notes] == [(1, 0), (0, 1)]
    views, own = corrected(small_views, priors, found)
    assert views.names.tolist() == [str(x) for x in range(16) if x != 12]
    assert np.abs(views.images[12].astype(int) - small_views.images[13]).mean() < 1.5 and len(own.labels) == 15


def test_a_dropped_frame_is_put_between_its_neighbours(showcase):
    true = synthetic.walk(showcase, 200)[:9]
    poses = true.copy()
    poses[[0, 4], :3] = np.c_[np.eye(3), [9, 9, 9]]
    found = bridged(CameraPath(*[np.zeros(9)] * 3, poses), np.array([0, 4])).world_from_camera
    np.testing.assert_allclose(found, true[[1, *range(1, 9)]], atol=0.01)


def test_a_point_just_before_the_lens_gives_no_depth_however_well_it_fits(small_views, small_depth):
    cameras, view, point = small_views.cameras, np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1])
    far = cameras.shrunk().lift(0, small_depth[0])[30, 40]
    points = np.array([0.75 * cameras.centres[:2].mean(axis=0) + 0.25 * far, far])
    estimate = replace(Estimate.at(cameras, np.zeros(len(cameras), int)), points=points)
    image = np.einsum("nij,nj->ni", cameras.intrinsics[view], estimate.in_cameras(view, points[point]))
    tracks = Tracks(point, view, image[:, :2] / image[:, 2:] + [[0, 0.01], [0, -0.01]] * 2, np.ones(4))
    depth = point_depths(estimate, tracks, np.log(small_depth))[0]
    assert depth[depth > 0] == pytest.approx(small_depth[depth > 0], rel=0.05) and np.count_nonzero(depth) == 2


def test_a_nominal_focal_length_is_corrected(solve, small_views):
    found = solve(focal=1.08)
    assert found.cameras.intrinsics[0, 0, 0] == pytest.approx(small_views.cameras.intrinsics[0, 0, 0], rel=0.007)
    assert_true(found, small_views)


def test_people_give_no_points(solve, priors):
    labels = priors.labels.copy()
    labels[:, :, :30] = Label.PERSON
    found = solve(labels=labels)
    assert not found.depth[:, :, :29].any() and found.depth[:, :, 30:].any()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(seed=st.integers(0, 999), count=st.integers(40, 300))
def test_spikes_are_the_frames_that_were_thrown_and_not_the_two_beside_a_jump(showcase, seed, count):
    rng, poses = np.random.default_rng(seed), np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(rng.normal(0, 0.02, (count, 3)).cumsum(axis=0)).as_matrix()
    poses[:, :3, 3] = rng.normal(0.02, 0.02, (count, 3)).cumsum(axis=0)
    poses[count // 2 :, 0, 3] += 3
    thrown, flipped = rng.integers(0, count // 2 - 4), rng.integers(count // 2 + 4, count)
    poses[thrown, 1, 3] += 2
    poses[flipped] = poses[flipped] @ np.diag([-1, 1, -1, 1])
    assert np.flatnonzero(find_spikes(poses)).tolist() == [thrown, flipped]


def test_repeated_frames_are_no_spikes(small_views):
    assert not find_spikes(small_views.cameras.world_from_camera.repeat(2, axis=0)).any()


@pytest.mark.parametrize("seed", range(3))
def test_a_square_frame_is_found_among_stray_edges_and_not_in_them_alone(seed):
    rng = np.random.default_rng(seed)
    frame, stray = Rotation.random(random_state=seed).as_matrix(), 0.1 * rng.normal(size=(2000, 3))
    along = np.cross(frame[rng.integers(3, size=900)], 0.1 * rng.normal(size=(900, 3)))
    normals = Rotation.from_rotvec(rng.normal(0, 0.1, (900, 3))).apply(frame[rng.integers(3, size=900)])
    found, borne_out = square_frame(np.r_[along, stray[:300]], normals, frame[2])
    assert np.abs(found @ frame.T).max(axis=1).min() > np.cos(np.radians(0.5)) and borne_out.all()
    assert found[2] @ frame[2] > 0.99 and np.linalg.det(found) == pytest.approx(1)
    assert not square_frame(stray, normals, frame[2])[1].any()


@pytest.mark.parametrize("sensor", [False, True])
@pytest.mark.parametrize(
    ("misread", "message"),
    [
        (np.linalg.inv, "are inverted .*; invert each pose \\("),
        (lambda poses: poses @ OPENGL_FROM_OPENCV, "mix up OpenGL and OpenCV"),
        (lambda poses: np.linalg.inv(poses @ OPENGL_FROM_OPENCV), "inverted .* and in OpenGL axes"),
        (lambda poses: np.roll(poses, 2, axis=0), "shifted .* 2 frames later"),
        (lambda poses: np.random.default_rng(0).permutation(poses), "do not fit the images"),
    ],
)
def test_each_misreading_of_the_poses_is_named(small_views, misread, message, sensor):
    poses = misread(small_views.cameras.world_from_camera)
    views = replace(small_views, cameras=replace(small_views.cameras, world_from_camera=poses))
    with pytest.raises(NeuralPlaneError, match=message):
        find_matches(views, poses, KeypointsConfig(), sensor)


def test_a_camera_that_only_rotates_is_refused_though_its_tracker_drifts(showcase):
    poses = synthetic.walk(showcase, 40)[:10]
    poses[:, :3, 3] = poses[0, :3, 3] + np.random.default_rng(0).normal(0, 0.001, (10, 3))
    views = choose_views(synthetic.render_capture(showcase, poses, size=(320, 240)), CaptureConfig())
    with pytest.raises(NeuralPlaneError, match="only rotates"):
        find_matches(views, poses, KeypointsConfig())
