import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ideal_runs import plain_map
from scipy.spatial.transform import Rotation

from neuralplane.base.errors import NeuralPlaneError

INTRINSICS, SIZE = np.array([[40, 0, 31.3], [0, 45, 22.7], [0, 0, 1]]), (64, 48)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000), far=st.sampled_from([0, 4e6]))
def test_a_rendering_agrees_with_rays_cast_at_each_plane(seed, far):
    rng, pose = np.random.default_rng(seed), np.eye(4)
    panels = rng.normal(0, 2, (12, 3, 3))
    pose[:3] = np.c_[Rotation.random(rng=seed).as_matrix(), [far] * 3]
    rendering = plain_map(*((corner + far, a, b) for corner, a, b in panels)).render(INTRINSICS, pose, SIZE)

    rays = np.dstack([*np.meshgrid(range(64), range(48)), np.ones((48, 64))]) @ np.linalg.inv(INTRINSICS).T
    depth, ids, normals = np.full((48, 64), np.inf), np.full((48, 64), -1), np.zeros((48, 64, 3))
    for number, (corner, a, b) in enumerate(panels @ pose[:3, :3]):
        normal = np.cross(a, b) / np.linalg.norm(np.cross(a, b))
        z = corner @ normal / (rays @ normal)
        within = np.abs((z[..., None] * rays - corner) @ np.linalg.pinv([a, b]) - 0.5).max(axis=2) < 0.5
        hit = within & (z > 0) & (z < depth)
        depth[hit], ids[hit], normals[hit] = z[hit], number, -np.sign(corner @ normal) * normal
    np.testing.assert_array_equal(rendering.plane_ids, ids)
    np.testing.assert_allclose(rendering.depth, np.where(ids < 0, 0, depth), atol=1e-5)
    np.testing.assert_allclose(rendering.normals, normals, atol=1e-6)


def test_an_empty_map_renders_as_nothing():
    rendering = plain_map().render(INTRINSICS.tolist(), np.eye(4), SIZE)
    assert rendering.plane_ids.shape == (48, 64) and (rendering.plane_ids == -1).all()
    assert not rendering.depth.any() and not rendering.normals.any()


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        ((np.eye(4), np.eye(4), SIZE), "3×3"),
        ((INTRINSICS.T, np.eye(4), SIZE), "fx"),
        ((INTRINSICS, np.full((4, 4), np.nan), SIZE), "finite"),
        ((INTRINSICS, np.diag([2, 2, 2, 1]), SIZE), "rotation"),
        ((INTRINSICS, np.eye(4), (0, 48)), "width, height"),
        ((INTRINSICS, np.eye(4), (10**5, 10**5)), "at most"),
    ],
)
def test_a_wrong_camera_is_refused(camera, message):
    with pytest.raises(NeuralPlaneError, match=message):
        plain_map().render(*camera)


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("plane_map.model", {"torch", "numba", "scipy", "cv2"}), ("pipeline.exporting", {"torch", "sklearn"})],
)
def test_maps_load_and_export_without_the_heavy_libraries(module, heavy):
    code = f"import sys, neuralplane.{module}; print(*sys.modules)"
    modules = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())
    assert "numpy" in modules and not modules & heavy
