from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import pixel_rays, transform
from neuralplane.base.optics import distort
from neuralplane.synthetic import PHONE, Camera, casual_walk, render_capture, true_mesh, true_poses, walk, write_scannet
from neuralplane.synthetic.optics import lens_rays

SIZE = 160, 120
QUIET = Camera(noise_levels=0)


@pytest.fixture(scope="module")
def pose(showcase):
    return walk(showcase, 40)[18]


def moved(pose, time_s, turn, shift):
    step = np.eye(4)
    step[:3, :3], step[:3, 3] = Rotation.from_rotvec(np.multiply(turn, time_s)).as_matrix(), np.multiply(shift, time_s)
    return pose @ step


def first_colour(scene, pose, camera=QUIET):
    return render_capture(scene, [pose], SIZE, camera=camera).frames[0].read_colour().astype(float)


def middle_frame(scene, pose, motion, camera):
    poses = [moved(pose, number / 30, *motion) for number in (-1, 0, 1)]
    return render_capture(scene, poses, SIZE, camera=camera).frames[1]


def gap(first, second):
    """The mean difference in levels, whatever the exposure."""
    return np.abs(first * (second.mean() / first.mean()) - second).mean()


MOTIONS = [((0, 2.5, 0), (0, 0, 0)), ((0.8, 0, 1.5), (0, 0, 0)), ((0, 0, 0), (4, 0, 2))]


@pytest.mark.parametrize("motion", MOTIONS)
def test_blur_is_the_mean_of_many_renderings(showcase, pose, motion):
    frame = middle_frame(showcase, pose, motion, replace(QUIET, exposure_s=0.03))
    light = [first_colour(showcase, moved(pose, time, *motion)) ** 2 for time in np.linspace(-0.014, 0.014, 15)]
    exact = np.sqrt(np.mean(light, axis=0))
    assert gap(frame.read_colour(), exact) < 0.4 * gap(first_colour(showcase, pose), exact)


@pytest.mark.parametrize("motion", MOTIONS)
def test_a_rolling_shutter_takes_each_row_from_its_own_pose(showcase, pose, motion):
    frame = middle_frame(showcase, pose, motion, replace(QUIET, readout_s=0.03))
    rows, still = np.arange(0, 120, 7), showcase.render(frame.intrinsics, pose, SIZE)
    exact = [showcase.render(frame.intrinsics, moved(pose, 0.03 * (x / 119 - 0.5), *motion), SIZE) for x in rows]
    colour = np.stack([image.colour[row] for image, row in zip(exact, rows, strict=True)])
    depth = np.stack([image.depth[row] for image, row in zip(exact, rows, strict=True)])
    assert gap(frame.read_colour()[rows], colour) < 0.5 * gap(still.colour[rows], colour)
    assert np.median(np.abs(frame.read_depth()[rows] / depth - 1)) < 0.002


@pytest.mark.parametrize("distortion", [-0.1, 0.15])
def test_the_lens_bends_rays_as_its_coefficient_says_and_the_intrinsics_do_not(showcase, pose, distortion):
    frame = render_capture(showcase, [pose], SIZE, camera=Camera(distortion=distortion)).frames[0]
    assert (frame.intrinsics == render_capture(showcase, [pose], SIZE).frames[0].intrinsics).all()
    bent, straight = lens_rays(frame.intrinsics, SIZE, distortion), pixel_rays(frame.intrinsics, SIZE)
    assert distort(bent[..., :2], distortion) == pytest.approx(straight[..., :2], abs=1e-5)
    errors = [
        np.abs(showcase.cast(pose[:3, 3], rays.reshape(-1, 3) @ pose[:3, :3].T)[1] / frame.read_depth().ravel() - 1)
        for rays in (bent, straight)
    ]
    assert np.quantile(errors[0], 0.9) < 0.006 and np.quantile(errors[1], 0.9) > 0.012


def test_exposure_hunts_smoothly_within_its_stops(showcase, pose):
    steady, hunting = (
        np.array(
            [x.read_colour().mean() for x in render_capture(showcase, [pose] * 90, (16, 12), camera=camera).frames]
        )
        for camera in (QUIET, replace(QUIET, hunting_stops=0.5))
    )
    stops = 2 * np.log2(hunting / steady)
    assert np.abs(stops).max() < 0.51 and np.ptp(stops) > 0.6 and np.abs(np.diff(stops)).max() < 0.1


def test_noise_has_the_given_size(showcase, pose):
    noise = first_colour(showcase, pose, Camera(noise_levels=4)) - first_colour(showcase, pose)
    assert noise.std() == pytest.approx(4, rel=0.05)


def test_compression_leaves_steps_between_blocks_of_eight(showcase, pose):
    clean, packed = (first_colour(showcase, pose, replace(QUIET, jpeg_quality=x)) for x in (None, 20))
    steps = np.abs(np.diff((packed - clean).mean(2), axis=1))
    assert gap(packed, clean) < 8 and steps[:, 7::8].mean() > 1.2 * steps[:, 3::8].mean()


def test_the_logo_whitens_the_same_pixels_of_every_frame_by_its_opacity(showcase):
    for pose in walk(showcase, 40)[[5, 18]]:
        clean, half, full = (first_colour(showcase, pose, replace(QUIET, logo_opacity=x)) for x in (0, 0.5, 1))
        assert np.abs(half - (clean + full) / 2).max() <= 1
        assert full[20, 130].min() > max(235, clean[20, 130].max()) and (full[35:] == clean[35:]).all()


def test_the_tracker_drifts_smoothly_at_its_rates_and_keeps_gravity(showcase, pose):
    capture = render_capture(showcase, [pose] * 301, camera=Camera(drift_m_per_s=0.03, drift_deg_per_s=0.5))
    reported = capture.camera_path().world_from_camera
    steps = np.diff(reported[:, :3, 3], axis=0)
    turn = Rotation.from_matrix(reported[-1, :3, :3] @ pose[:3, :3].T).as_rotvec(degrees=True)
    assert (reported[0] == pose).all() and (true_poses(capture) == pose).all()
    assert np.linalg.norm(steps, axis=1) == pytest.approx(0.001) and np.abs(np.diff(steps, axis=0)).max() < 5e-5
    assert turn[:2] == pytest.approx(0, abs=1e-9) and 2.5 < abs(turn[2]) < 7.5


def test_the_tracker_jumps_once_and_the_truth_stays(showcase, tmp_path):
    poses = walk(showcase, 9)
    capture = render_capture(showcase, poses, (16, 12), camera=Camera(jump_m=0.2, jump_deg=3))
    write_scannet(capture, tmp_path)
    reported, true = (
        np.array([np.loadtxt(tmp_path / f"{x}/{i}.txt") for i in range(9)]) for x in ("pose", "true_pose")
    )
    errors = reported @ np.linalg.inv(poses)
    (jump,) = np.flatnonzero(np.abs(np.diff(errors, axis=0)).max((1, 2)) > 1e-6) + 1
    assert 3 <= jump < 6 and true == pytest.approx(poses, abs=1e-8)
    assert np.linalg.norm(transform(errors[-1], poses[jump, :3, 3]) - poses[jump, :3, 3]) == pytest.approx(0.2)
    assert np.degrees(Rotation.from_matrix(errors[-1, :3, :3]).magnitude()) == pytest.approx(3)
    exact = render_capture(showcase, poses, (16, 12))
    assert true_mesh(showcase, capture, 0.2).to_ply() == true_mesh(showcase, exact, 0.2).to_ply()


def test_a_phone_repeats_itself_and_its_settings_are_in_the_fingerprint(showcase):
    poses = casual_walk(showcase, 70)[60:63]
    cameras = PHONE, PHONE, replace(PHONE, seed=1), Camera()
    captures = [render_capture(showcase, poses, (64, 48), camera=camera) for camera in cameras]
    assert (captures[0].frames[1].read_colour() == captures[1].frames[1].read_colour()).all()
    assert captures[0].fingerprint == captures[1].fingerprint and len({x.fingerprint for x in captures}) == 3


@pytest.mark.parametrize("setting", [{"exposure_s": -1}, {"frame_rate_hz": 0}, {"logo_opacity": float("nan")}])
def test_impossible_settings_are_refused_by_name(setting):
    with pytest.raises(NeuralPlaneError, match=next(iter(setting))):
        Camera(**setting)


def test_a_lens_that_folds_the_image_is_refused(showcase, pose):
    with pytest.raises(NeuralPlaneError, match="folds"):
        render_capture(showcase, [pose], camera=Camera(distortion=-0.5))
