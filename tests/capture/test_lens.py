import cv2
import numpy as np
import pycolmap
import pytest
from capture_writers import COLMAP_MODELS, save_image, smooth_views, write_colmap, write_transforms
from hypothesis import given, settings
from hypothesis import strategies as st

from neuralplane.base.geometry import project
from neuralplane.capture import read_capture
from neuralplane.capture.lens import Lens, infer_calibrated_size, turn_camera

SIZE = (240, 160)
PIXELS = np.dstack(np.meshgrid(*map(np.arange, SIZE))).reshape(-1, 2).astype(float)
VIEWS = smooth_views(3, SIZE)
K = VIEWS[0].intrinsics


def stripes(rays):
    """What a camera sees along rays (N, 2) of the plane z = 1. An error of one pixel changes it by about 20 levels."""
    waves = np.column_stack([np.sin(60 * rays), np.cos(40 * rays.sum(1))])
    return np.rint(128 + 120 * np.nan_to_num(waves)).astype(np.uint8).reshape(*SIZE[::-1], 3)


def assert_undistorts(folder, rays_of_pixels):
    save_image(folder / "images/0.png", stripes(rays_of_pixels))
    frame = read_capture(folder).frames[0]
    valid = frame.read_valid() if frame.read_valid else np.ones(SIZE[::-1], bool)
    pinhole = stripes((PIXELS - K[:2, 2]) / frame.intrinsics.diagonal()[:2])
    np.testing.assert_allclose(frame.intrinsics[1:], K[1:])
    assert valid.mean() > 0.75
    assert np.abs(frame.read_colour().astype(float) - pinhole)[valid].mean() < 2
    return valid


@pytest.mark.parametrize("model", COLMAP_MODELS)
def test_every_colmap_model_is_undistorted(model, tmp_path):
    camera = pycolmap.Camera.create_from_model_name(1, model, 1.0, *SIZE)
    extra = {"FOV": [0.8], "EUCM": [0.5, 1.1]}.get(
        model, [-0.08, 0.02, *[0.004] * 10][: len(camera.extra_params_idxs())]
    )
    camera.params = [*VIEWS[0].pinhole[COLMAP_MODELS[model][1] :], *extra]
    write_colmap(VIEWS, tmp_path, binary=True, model=model, distortion=extra)
    assert_undistorts(tmp_path, camera.cam_from_img(PIXELS + 0.5))


@pytest.mark.parametrize(
    "keys",
    [
        {"k1": 0.2, "k2": -0.05, "k3": 0.1, "p1": 0.01, "p2": -0.02},
        {"distortion_params": [0.2, -0.05, 0.1, 0, 0.01, -0.02]},
    ],
)
def test_transforms_distortion_agrees_with_opencv(keys, tmp_path):
    rays = cv2.undistortPoints(PIXELS[:, None], K, np.array([0.2, -0.05, 0.01, -0.02, 0.1]))[:, 0]
    valid = assert_undistorts(write_transforms(VIEWS, tmp_path, **keys), rays)
    assert valid[80, 120] and not valid[0, 0] and not valid[-1, -1]  # the corners lie outside the photo


@pytest.mark.parametrize("flag", [{"camera_model": "OPENCV_FISHEYE"}, {"is_fisheye": True}])
def test_transforms_fisheye_agrees_with_opencv(flag, tmp_path):
    rays = cv2.fisheye.undistortPoints(PIXELS[:, None], K, np.array([0.1, -0.05, 0.02, 0.03]))[:, 0]
    assert_undistorts(write_transforms(VIEWS, tmp_path, k1=0.1, k2=-0.05, k3=0.02, k4=0.03, **flag), rays)


def test_pixels_past_the_fold_of_a_polynomial_are_not_valid(tmp_path):
    valid = read_capture(write_transforms(VIEWS, tmp_path, k1=-2.0)).frames[0].read_valid().ravel()
    radius = np.linalg.norm((PIXELS - K[:2, 2]) / K.diagonal()[:2], axis=1)
    fold = 6**-0.5  # where r − 2r³ turns back
    assert valid[radius < fold - 0.04].all() and not valid[radius > fold + 0.01].any()


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 7), st.integers(0, SIZE[0] - 1), st.integers(0, SIZE[1] - 1))
def test_a_turned_camera_sees_a_point_where_the_turned_image_shows_it(turns, u, v):
    image = np.zeros(SIZE[::-1])
    image[v, u] = 1
    intrinsics, pose, size = turn_camera(K, VIEWS[0].pose, SIZE, turns)
    pixel, _ = project(intrinsics, pose, VIEWS[0].pose[:3] @ [*np.linalg.solve(K, [u, v, 1]), 1])
    turned = np.rot90(image, turns)
    assert size == turned.shape[::-1] and np.linalg.det(pose) > 0 and (intrinsics.diagonal() > 0).all()
    np.testing.assert_allclose(pixel, np.argwhere(turned)[0, ::-1], atol=1e-6)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.floats(-0.009, 0.009), st.floats(-0.035, 0.035), st.sampled_from([1, 1.5, 2, 3, 4, 4 / 3, 0.5]))
def test_the_calibrated_size_is_recovered_from_the_principal_point(off_x, off_y, factor):
    lens = Lens(900, 900, 1200 * (0.5 + off_x) - 0.5, 720 * (0.5 + off_y) - 0.5, None)
    assert infer_calibrated_size(lens, [(round(1200 / factor), round(720 / factor))], []) == (1200, 720)
