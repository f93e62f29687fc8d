import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import pixel_rays, unit
from neuralplane.base.records import Cameras
from neuralplane.cameras.directions import measured_directions, snap
from neuralplane.stereo.fused_normals import fuse_normals
from neuralplane.stereo.grid_solver import solve_grid
from neuralplane.stereo.integrate import expected_slopes, integrate
from neuralplane.stereo.matches import WIDE, match_densely
from neuralplane.stereo.normal_check import check_axes


def test_the_sweep_finds_the_true_depth_from_a_poor_guess(small_views, small_depth):
    guess = small_depth * np.exp(np.linspace(-0.1, 0.1, small_depth.shape[2]) + 0.15).astype(np.float32)
    depth, weight = match_densely(small_views, guess, WIDE, 6, torch.device("cpu"))
    error = np.abs(depth / small_depth - 1)[weight > 0.3]
    assert (weight > 0.3).mean() > 0.1 and np.median(error) < 0.01 and (error > 0.1).mean() < 0.05


@pytest.mark.parametrize("size", [(48, 32), (32, 48)])
def test_a_bare_wall_takes_its_depth_from_the_floor_that_it_meets(size):
    rays = pixel_rays(np.array([[30.0, 0, size[0] / 2], [0, 30, size[1] / 2 - 0.5], [0, 0, 1]]), size)
    floor, wall = np.float32([0, -1, 0]), unit(np.float32([0.3, 0, -1]))
    to_floor, to_wall = 0.6 / rays[..., 1].clip(1e-6), -3 / (rays @ wall)
    depth, on_floor = np.minimum(to_floor, to_wall), to_floor < to_wall
    normals, wrong = np.where(on_floor[..., None], floor, wall), np.log(depth) + 0.3
    matched = depth * on_floor
    matched[3, 3] = 1.0  # a false match
    slopes = expected_slopes(normals, rays, np.ones_like(depth), wrong, np.zeros_like(rays))
    assert np.abs(integrate(slopes, matched, np.ones_like(depth), wrong) / depth - 1).max() < 0.03


@settings(max_examples=8, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000))
def test_a_skewed_wall_and_a_slope_get_directions_of_their_own(seed):
    rng, turn = np.random.default_rng(seed), Rotation.random(rng=seed).as_matrix()
    true = np.r_[np.eye(3), [[np.cos(0.26), np.sin(0.26), 0], [0, 0.55, 0.835]]] @ turn
    normals = unit(true[rng.integers(5, size=4000)] * rng.choice([-1, 1], (4000, 1)) + rng.normal(0, 0.03, (4000, 3)))
    found = measured_directions(normals, np.ones(4000), np.zeros((0, 3)), true[:3], true[2])
    assert len(found) == 5 and np.abs(found @ unit(true).T).max(axis=0).min() > np.cos(np.radians(1))


def test_snapping_leaves_a_normal_that_is_far_from_every_direction():
    normals = unit(np.float32([[0.1, 0, -1], [0.65, 0, -1]]))
    snapped, _ = snap(normals, np.full(2, 0.08), np.eye(3))
    np.testing.assert_allclose(snapped, [[0, 0, -1], normals[1]], atol=1e-6)


def test_snapping_leaves_a_measured_normal_that_is_ten_degrees_out_of_square():
    skewed = np.float32([[np.sin(np.radians(10)), 0, -np.cos(np.radians(10))]] * 2)
    snapped, _ = snap(skewed, np.radians([0.7, 5]), np.eye(3))
    np.testing.assert_allclose(snapped, [skewed[0], [0, 0, -1]], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "fix"),
    [
        (np.diag([-1, -1, -1]), "-x, -y, -z"),
        (np.diag([1, -1, -1]), "x, -y, -z"),
        (np.diag([-1, 1, 1]), "-x, y, z"),
        (np.eye(3)[::-1], "z, y, x"),
    ],
)
def test_normals_in_other_axes_are_refused_with_the_fix(change, fix):
    rng = np.random.default_rng(0)
    measured = unit(rng.normal([0, -0.4, -0.8], 0.5, (500, 3)))
    supplied = unit(measured + rng.normal(0, 0.15, (500, 3)))
    check_axes(supplied, measured)
    with pytest.raises(NeuralPlaneError, match=f"by \\({fix}\\)"):
        check_axes(supplied @ change, measured)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(height=st.integers(1, 24), width=st.integers(1, 24), seed=st.integers(0, 999))
def test_the_grid_solver_agrees_with_a_dense_one(height, width, seed):
    rng, index = np.random.default_rng(seed), np.arange(height * width).reshape(height, width)
    down, right = rng.random((height - 1, width)) ** 8, rng.random((height, width - 1)) ** 8
    weight, load = 1e-5 + rng.random((height, width)) ** 30, rng.normal(size=(height, width))
    bonds = np.zeros((index.size, index.size))
    bonds[index[:-1], index[1:]], bonds[index[:, :-1], index[:, 1:]] = down, right
    bonds += bonds.T
    expected = np.linalg.solve(np.diag(bonds.sum(axis=1) + weight.ravel()) - bonds, load.ravel())
    assert solve_grid(down, right, weight, load).ravel() == pytest.approx(expected, rel=1e-6, abs=1e-6)


def test_matches_correct_a_wrong_normal_and_leave_it_where_there_are_none():
    cameras = Cameras(np.array([[[130, 0, 79.5], [0, 130, 59.5], [0, 0, 1]]]), np.eye(4)[None], np.array([160, 120]))
    true, wrong = unit(np.float32([0.6, 0, -1])), np.tile(np.float32([0, 0, -1]), (120, 160, 1))
    depth = -2 / (cameras.rays(0) @ true) * np.random.default_rng(0).normal(1, 0.003, (120, 160))
    weight = np.tile(np.float32(np.arange(160) < 80), (120, 1))
    normals, _ = fuse_normals(cameras, 0, wrong, np.full((120, 160), 0.1), np.float32(depth * weight), weight)
    assert (normals[:, :80] @ true).min() > np.cos(np.radians(3))
    np.testing.assert_allclose(normals[:, 105:], wrong[:, 105:], atol=1e-3)
