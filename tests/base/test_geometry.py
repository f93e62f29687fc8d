import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from neuralplane.base.geometry import fit_plane, pixel_rays, plane_axes, project, resize_intrinsics, transform
from neuralplane.base.upright import turn_intrinsics, turned_from_camera

INTRINSICS = np.array([[50.0, 0, 21], [0, 40, 12], [0, 0, 1]])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000))
def test_projection_undoes_lifting_and_a_fit_finds_the_plane(seed):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.random(rng=seed).as_matrix(), np.random.default_rng(seed).normal(size=3)
    points = transform(pose, 2.5 * pixel_rays(INTRINSICS, (40, 30)))
    pixels, depth = project(INTRINSICS, pose, points)
    np.testing.assert_allclose(pixels[7, 31], [31, 7], atol=1e-4)
    np.testing.assert_allclose(depth, 2.5)
    normal, offset = fit_plane(points.reshape(-1, 3), -pose[:3, 2])
    np.testing.assert_allclose(normal, -pose[:3, 2], atol=1e-6)
    assert normal @ pose[:3, 3] + offset == pytest.approx(2.5)
    np.testing.assert_allclose(np.cross(*plane_axes(normal)), normal, atol=1e-9)


def test_a_shrunk_pixel_looks_through_the_middle_of_those_it_replaces():
    small = pixel_rays(resize_intrinsics(INTRINSICS, (40, 30), (10, 15)), (10, 15))
    np.testing.assert_allclose(
        small, pixel_rays(INTRINSICS, (40, 30)).reshape(15, 2, 10, 4, 3).mean(axis=(1, 3)), atol=1e-6
    )


@pytest.mark.parametrize("turns", range(4))
def test_a_turned_image_keeps_its_rays(turns):
    turned = np.rot90(pixel_rays(INTRINSICS, (40, 30)), turns) @ turned_from_camera(turns).T
    np.testing.assert_allclose(
        pixel_rays(turn_intrinsics(INTRINSICS, (40, 30), turns), turned.shape[1::-1]), turned, atol=1e-6
    )
