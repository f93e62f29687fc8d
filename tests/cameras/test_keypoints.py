from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from neuralplane import synthetic
from neuralplane.base.config import CaptureConfig, KeypointsConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import project, transform
from neuralplane.cameras.edges import Edges
from neuralplane.cameras.find import find_keypoints, refine, spot_check
from neuralplane.cameras.matching import extract_features, match_views
from neuralplane.cameras.pose_check import OPENGL_AXES, check_poses
from neuralplane.cameras.squareness import square_frame
from neuralplane.cameras.triangulation import triangulate
from neuralplane.capture.views import choose_views
from neuralplane.stereo.matches import keypoint_depths


@pytest.fixture(scope="module")
def matched(small_views):
    features = extract_features(small_views, KeypointsConfig())
    return features, match_views(features, small_views.cameras, KeypointsConfig())


def depth_error(keypoints, truth):
    found = keypoint_depths(keypoints, truth.shape)
    return np.median(np.abs(found[found > 0] / truth[found > 0] - 1))


def test_points_lie_on_the_true_surfaces_and_exact_poses_are_left_alone(matched, small_views, small_depth):
    keypoints = refine(*matched, small_views.cameras)
    assert len(keypoints.points_world) > 300 and depth_error(keypoints, small_depth) < 0.02
    np.testing.assert_array_equal(keypoints.cameras.world_from_camera, small_views.cameras.world_from_camera)


def test_refinement_takes_back_noise_in_the_poses(matched, small_views, small_depth):
    rng, poses = np.random.default_rng(0), small_views.cameras.world_from_camera.copy()
    poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_rotvec(rng.normal(0, 0.006, (len(poses), 3))).as_matrix()
    poses[:, :3, 3] += rng.normal(0, 0.01, (len(poses), 3))
    shaken = replace(small_views.cameras, world_from_camera=poses)
    before, after = triangulate(*matched, shaken, 8), refine(*matched, shaken)
    assert depth_error(after, small_depth) < 0.6 * depth_error(before, small_depth)
    assert np.abs(after.cameras.centres - small_views.cameras.centres).max() < 0.04


def edges_along_the_axes(cameras, count=1500):
    rng = np.random.default_rng(0)
    view, ends = rng.integers(len(cameras), size=count), []
    for number in view:
        intrinsics, pose = cameras.intrinsics[number], cameras.world_from_camera[number]
        middle = transform(pose, 3 * np.linalg.solve(intrinsics, [*rng.uniform(0, cameras.size), 1]))
        ends.append(project(intrinsics, pose, middle + np.outer([-0.4, 0.4], np.eye(3)[rng.integers(3)]))[0])
    return Edges(view, np.array(ends) + rng.normal(0, 0.1, (count, 2, 2)))


def test_recovered_cameras_lose_their_drift_and_their_wrong_focal_length(matched, small_views):
    true = small_views.cameras
    poses, intrinsics = true.world_from_camera.copy(), true.intrinsics.copy()
    drift = Rotation.from_rotvec(np.outer(np.linspace(-1.5, 1.5, len(true)), [0, 0, 1]), degrees=True).as_matrix()
    poses[:, :3] = drift @ poses[:, :3]
    intrinsics[:, :2, :2] *= 0.98
    given = replace(true, world_from_camera=poses, intrinsics=intrinsics)
    found = refine(*matched, given, edges_along_the_axes(true)).cameras
    turns = Rotation.from_matrix(found.rotations @ true.rotations.mT)
    assert np.degrees(np.median((turns * turns.mean().inv()).magnitude())) < 0.15  # matches alone leave 0.4
    assert found.intrinsics[0, 0, 0] == pytest.approx(true.intrinsics[0, 0, 0], rel=0.004)


@pytest.mark.parametrize("seed", range(3))
def test_a_square_frame_is_found_among_stray_edges_and_not_in_them_alone(seed):
    rng = np.random.default_rng(seed)
    frame, stray = Rotation.random(random_state=seed).as_matrix(), rng.normal(size=(600, 3))
    along = np.cross(frame[rng.integers(3, size=900)], rng.normal(size=(900, 3)))
    assert np.abs(square_frame(np.r_[along, stray[:300]]) @ frame.T).max(axis=1).min() > np.cos(np.radians(1))
    assert square_frame(stray) is None


@pytest.mark.parametrize(
    ("misread", "message"),
    [
        (np.linalg.inv, "are inverted .*; invert each pose \\("),
        (lambda poses: poses @ OPENGL_AXES, "mix up OpenGL and OpenCV"),
        (lambda poses: np.linalg.inv(poses @ OPENGL_AXES), "inverted .* and in OpenGL axes"),
        (lambda poses: np.roll(poses, 2, axis=0), "shifted .* 2 frames later"),
        (lambda poses: np.random.default_rng(0).permutation(poses), "do not fit the images"),
    ],
)
def test_each_misreading_of_the_poses_is_named(matched, small_views, misread, message):
    poses = misread(small_views.cameras.world_from_camera)
    views = replace(small_views, cameras=replace(small_views.cameras, world_from_camera=poses))
    with pytest.raises(NeuralPlaneError, match=message):
        check_poses(*matched, views, poses)
    with pytest.raises(NeuralPlaneError, match=message):
        spot_check(views, poses, KeypointsConfig())


def test_a_camera_that_only_rotates_is_refused_though_its_tracker_drifts(showcase):
    poses = synthetic.walk(showcase, 40)[:10]
    poses[:, :3, 3] = poses[0, :3, 3] + np.random.default_rng(0).normal(0, 0.001, (10, 3))
    views = choose_views(synthetic.render_capture(showcase, poses, size=(320, 240)), CaptureConfig())
    with pytest.raises(NeuralPlaneError, match="only rotates"):
        find_keypoints(views, poses, KeypointsConfig())
