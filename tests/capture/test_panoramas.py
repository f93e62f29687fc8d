from dataclasses import replace

import cv2
import numpy as np
import pytest
from capture_writers import View, save_image, save_matrix, save_video, write_transforms

from neuralplane import load_config, synthetic
from neuralplane.capture import find_capture, read_capture
from neuralplane.capture.panoramas import with_shared_centres
from neuralplane.synthetic.panoramas import panorama


@pytest.fixture(scope="module")
def filmed(showcase):
    return [
        View(panorama(showcase, pose, 256), np.eye(3), pose, np.ones((2, 4))) for pose in synthetic.walk(showcase, 3)
    ]


@pytest.mark.parametrize("way", ["nerfstudio", "photos", "video"])
def test_each_view_shows_what_a_pinhole_at_its_pose_sees(showcase, filmed, tmp_path, way):
    save_matrix(tmp_path / "where.txt", [view.pose.ravel() for view in filmed])
    path, named = tmp_path / "in", [f"capture.poses={tmp_path / 'where.txt'}"] * (way != "nerfstudio")
    if way == "nerfstudio":
        write_transforms(filmed, path, camera_model="EQUIRECTANGULAR")
    elif way == "video":
        save_video(path / "round.mp4", [view.colour for view in filmed])
    for number, view in enumerate(filmed if way == "photos" else []):
        save_image(path / f"{number}.jpg", view.colour)
    frames = read_capture(path, config=load_config(overrides=named)).frames
    assert len(frames) == 18 and len({tuple(frame.world_from_camera[:3, 3].round(4)) for frame in frames}) == 3
    for frame in frames[::4]:
        small = np.array([[32, 0, 31.5], [0, 32, 31.5], [0, 0, 1]])
        expected = showcase.render(small, frame.world_from_camera, (64, 64)).colour
        shown = cv2.resize(frame.read_colour(), (64, 64), interpolation=cv2.INTER_AREA)
        assert np.abs(shown.astype(int) - expected).mean() < 4 and frame.intrinsics[0, 0] == frame.width / 2


def test_photos_of_the_same_shape_are_left_whole(small_capture, tmp_path):
    for frame in small_capture.frames[::4]:
        save_image(tmp_path / f"{frame.name}.jpg", cv2.resize(frame.read_colour(), (512, 256)))
    assert len(find_capture(tmp_path).surveyed.usable) == 4


def test_recovered_views_take_the_pose_that_their_panoramas_others_agree_on(filmed, tmp_path):
    posed = find_capture(write_transforms(filmed, tmp_path, camera_model="EQUIRECTANGULAR")).surveyed.usable
    true = {each.shot.name: each.frame.world_from_camera for each in posed}
    first, second, third = np.reshape(sorted(true), (3, 6)).tolist()
    found = {name: true[name] for name in (*first[:3], *second, third[0])} | {first[3]: np.eye(4)}
    shots = with_shared_centres([replace(each.shot, read_pose=None) for each in posed], found)
    assert {shot.name for shot in shots} == {*first, *second}
    np.testing.assert_allclose([shot.read_pose() for shot in shots], [true[shot.name] for shot in shots], atol=1e-9)
