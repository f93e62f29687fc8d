"""Cameras recovered from pictures of a box-shaped room, against the cameras that took them."""

import shutil

import cv2
import numpy as np
import pycolmap
import pytest
from capture_writers import assert_same_image, save_image, save_video
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import pixel_rays
from neuralplane.cameras.appearance import pairs_by_appearance
from neuralplane.capture import find_capture, read_capture, recovery, thinning

SIZE, FOCAL = (240, 180), 170
RAYS = pixel_rays(np.array([[FOCAL, 0, 119.5], [0, FOCAL, 89.5], [0, 0, 1]]), SIZE)
HALF_SIDES = np.array([2.0, 1.0, 2.5])


def photograph(centre, turn, wallpaper=0):
    noise = np.random.default_rng(wallpaper).normal(128, 50, (128, 128)).astype(np.float32)
    texture = cv2.resize(noise, (512, 512), interpolation=cv2.INTER_CUBIC)
    rays = RAYS @ turn.as_matrix().T
    reach = (np.sign(rays) * HALF_SIDES - centre) / rays
    x, y, z = np.moveaxis(centre + rays * reach.min(-1, keepdims=True), -1, 0)
    places = np.dstack([256 + 45 * (x - z), 256 + 45 * (y + 0.6 * (x + z))]).astype(np.float32)
    return np.dstack([cv2.remap(texture, places, None, cv2.INTER_LINEAR).clip(0, 255).astype(np.uint8)] * 3)


def walk(count, stride=1.0):
    along = np.linspace(-1, 1, count)
    centres = stride * np.column_stack([0.7 * along, 0.2 * np.sin(3 * along), 0.3 * along**2])
    return centres, Rotation.from_euler("yx", np.column_stack([0.3 - 0.2 * along, 0.1 * np.sin(4 * along) - 0.1]))


def save_photos(folder, images):
    for number, image in enumerate(images):
        save_image(folder / f"photo {number}.png", image)
    return folder


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """Nine frames of one room, a blank wall, then four of another room; stored sideways, as phones do."""
    folder, (centres, turns) = tmp_path_factory.mktemp("filmed"), walk(9)
    images = [photograph(centre, turn) for centre, turn in zip(centres, turns, strict=True)]
    images += [np.full_like(images[0], 200)] * 2 + [photograph(centres[i], turns[i], wallpaper=1) for i in range(4)]
    video = save_video(folder / "input/clip.mov", [np.rot90(image) for image in images], rotation=-90)
    return video, images, folder / "work", read_capture(video, folder / "work")


def test_the_largest_part_is_recovered_up_to_a_similarity(filmed):
    _, images, _, capture = filmed
    centres, turns = walk(9)
    poses = np.array([frame.world_from_camera for frame in capture.frames])
    assert [frame.name for frame in capture.frames] == [f"frame_{number:06d}.jpg" for number in range(9)]
    offsets = turns * Rotation.from_matrix(poses[:, :3, :3]).inv()
    assert np.degrees((offsets * offsets.mean().inv()).magnitude()).max() < 1
    found, true = offsets.mean().apply(poses[:, :3, 3] - poses[:, :3, 3].mean(0)), centres - centres.mean(0)
    np.testing.assert_allclose(found * np.linalg.norm(true) / np.linalg.norm(found), true, atol=0.03)
    assert capture.frames[0].intrinsics[0, 0] == pytest.approx(FOCAL, rel=0.03)
    assert_same_image(capture.frames[3].read_colour(), images[3], levels=6)
    assert not capture.metric and len(capture.dropped) == 6
    assert "covering 60% of the video" in capture.notes[0]


def test_the_cameras_are_saved_as_a_colmap_project_and_reused(filmed, monkeypatch):
    video, _, work, capture = filmed
    assert [file.name for file in video.parent.iterdir()] == ["clip.mov"]
    assert [file.name for file in work.iterdir()] == ["colmap"]
    assert find_capture(video).fingerprint == capture.fingerprint
    monkeypatch.delattr(recovery, "reduce_frames")
    for again in read_capture(video, work), read_capture(work / "colmap"):
        for first, second in zip(capture.frames, again.frames, strict=True):
            np.testing.assert_array_equal(first.world_from_camera, second.world_from_camera)


def test_colmap_opens_the_project_and_its_points_fit_its_cameras(filmed):
    model = pycolmap.Reconstruction(filmed[2] / "colmap")
    model.update_point_3d_errors()
    assert model.num_reg_images() == 9 and model.num_points3D() > 200
    assert model.compute_mean_reprojection_error() < 0.5


def test_another_input_replaces_the_saved_cameras_and_gives_the_same_ones_every_time(filmed, tmp_path):
    _, images, work, _ = filmed
    photos = save_photos(tmp_path / "photos", images[:9:2])
    first, second = read_capture(photos, shutil.copytree(work, tmp_path / "work")), read_capture(photos)
    assert [frame.name for frame in first.frames] == [f"photo {number}.png" for number in range(5)]
    np.testing.assert_allclose(
        *([frame.world_from_camera for frame in each.frames] for each in (first, second)), atol=1e-6
    )


def test_an_interruption_keeps_the_earlier_cameras(filmed, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    video, images, work, capture = filmed
    copy = shutil.copytree(work, tmp_path / "work")
    monkeypatch.setattr(recovery, "reduce_frames", interrupt)
    with pytest.raises(KeyboardInterrupt):
        read_capture(save_photos(tmp_path / "photos", images[:3]), copy)
    assert [file.name for file in copy.iterdir()] == ["colmap"]
    assert read_capture(video, copy).notes == capture.notes


def test_someone_elses_colmap_folder_is_left_alone(filmed, tmp_path):
    (tmp_path / "colmap").mkdir()
    with pytest.raises(NeuralPlaneError, match="not written by neuralplane"):
        read_capture(filmed[0], tmp_path)


@pytest.mark.parametrize("blank", [False, True])
def test_photos_with_nothing_in_common(blank, tmp_path):
    images = [photograph(np.zeros(3), walk(2)[1][0], wallpaper) * (not blank) for wallpaper in range(4)]
    with pytest.raises(NeuralPlaneError, match="connected only 0 of 4 frames"):
        read_capture(save_photos(tmp_path, images))


def test_a_camera_that_only_rotates(tmp_path):
    images = [photograph(centre, turn) for centre, turn in zip(*walk(6, stride=0), strict=True)]
    with pytest.raises(NeuralPlaneError, match="only rotates"):
        read_capture(save_photos(tmp_path, images))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(41, 1500), st.floats(0, 0.2), st.integers(0, 9))
def test_thinning_is_bounded_and_leaves_no_long_gap(count, speed, seed):
    rng = np.random.default_rng(seed)
    motions = speed * rng.random(count) * (rng.random(count) < 0.7)
    chosen = thinning.space_by_motion(motions, rng.random(count))
    assert chosen == sorted(set(chosen)) and 3 <= len(chosen) <= thinning.MAX_CHOSEN
    step = max(1.02 * thinning.STEP, motions.sum() / thinning.MAX_CHOSEN)
    assert np.diff(motions.cumsum()[chosen]).max() <= 2 * step + speed + 1e-3


def test_thinning_takes_one_sharp_frame_from_a_pause():
    motions, scores = np.r_[np.full(100, 0.1), np.zeros(200), np.full(100, 0.1)], np.zeros(400)
    scores[234] = 1
    assert [number for number in thinning.space_by_motion(motions, scores) if 100 <= number < 300] == [234]


def test_a_return_to_a_place_is_paired_with_the_first_visit():
    rng = np.random.default_rng(0)
    descriptors = list(rng.integers(0, 100, (40, 200, 128)).astype(np.uint8))
    descriptors[37] = np.concatenate([descriptors[4][:120], descriptors[37][:80]])
    pairs = pairs_by_appearance(descriptors, alike=1)
    assert (4, 37) in pairs and len(pairs) <= 8 * 40


def test_photos_at_two_zooms_each_get_their_own_focal_length(small_capture, tmp_path):
    frames = small_capture.frames[:12]
    zooms = np.resize([1, 1, 1.5], len(frames))
    enlarged = (cv2.getRotationMatrix2D((159.5, 119.5), 0, zoom) for zoom in zooms)
    images = [cv2.warpAffine(x.read_colour(), m, (320, 240)) for x, m in zip(frames, enlarged, strict=True)]
    found = [frame.intrinsics[0, 0] for frame in read_capture(save_photos(tmp_path, images)).frames]
    right = np.isclose(found, frames[0].intrinsics[0, 0] * zooms, rtol=0.06)
    assert np.delete(right, 2).all()  # the third photo's matches fit almost any focal length
