import numpy as np
import pytest

from neuralplane import synthetic
from neuralplane.base.geometry import pixel_rays, unit
from neuralplane.planerecnet import metrics
from neuralplane.planerecnet.labels import connected_masks, fit_plane_masks
from neuralplane.planerecnet.predictor import fit_prediction

INTRINSICS = np.array([[200, 0, 159.5], [0, 200, 119.5], [0, 0, 1]])
RAYS = pixel_rays(INTRINSICS, (320, 240))


def strips(*spans):
    return np.array([np.tile((np.arange(100) >= a) & (np.arange(100) < b), (10, 1)) for a, b in spans]).reshape(
        -1, 10, 100
    )


def precision(*images):
    judge = metrics.AveragePrecision()
    for true, found in images:
        judge.add(strips(*true), strips(*found), 1 / np.arange(1, len(found) + 1))
    return judge.result()


def test_average_precision_of_cases_worked_out_on_paper():
    both = (0, 50), (50, 100)
    assert set(precision((both, both)).values()) == {100}
    assert precision((both, both), (both, ()))["mask_ap50"] == pytest.approx(100 * 51 / 101)
    assert precision((both, ((0, 50), (0, 50), (50, 100))))["mask_ap"] == pytest.approx(100 * (51 + 50 * 2 / 3) / 101)
    assert precision((((0, 50),), ((0, 31),)))["box_ap"] == pytest.approx(30)
    assert set(precision((both, ())).values()) == {0}


def test_depth_errors():
    errors = metrics.depth_errors(np.array([1.0, 2, 4, 8]), np.array([1.0, 4, 4, 6]))
    expected = {"rel": 5 / 24, "sq_rel": 5 / 12, "rms_m": 2**0.5, "log10": np.log10(8 / 3) / 4, "too_near_percent": 25}
    assert {name: errors[name] for name in expected} == pytest.approx(expected)
    assert [errors[f"delta{power}"] for power in (1, 2, 3)] == [0.5, 0.75, 0.75]


def test_planarity_measures_ripples_and_tilt_whatever_the_scale():
    rays, facing = RAYS.reshape(-1, 3), np.array([0, 0, 1.0])
    rippled = metrics.planarity_errors(
        5 * (2 + 0.01 * (-1) ** np.arange(len(rays))), np.full(len(rays), 2), rays, facing
    )
    tilted = metrics.planarity_errors(2 / (rays @ [np.sin(0.2), 0, np.cos(0.2)]), np.full(len(rays), 2), rays, facing)
    assert rippled == pytest.approx({"planarity_cm": 1, "orientation_deg": 0}, abs=0.02)
    assert tilted == pytest.approx({"planarity_cm": 0, "orientation_deg": np.degrees(0.2)}, abs=0.02)


def test_boundary_errors_measure_a_shifted_step():
    true, shifted, flat = (
        metrics.depth_boundaries(np.tile(1 + (np.arange(80) - at + 0.7).clip(0, 1), (60, 1))) for at in (30, 34, 90)
    )
    assert list(metrics.boundary_errors(shifted, true).values()) == [4, 4]
    assert list(metrics.boundary_errors(flat, true).values()) == [10, 10]
    assert metrics.boundary_errors(true, flat) == {}


def test_a_masks_plane_comes_from_the_depth():
    normal, soft = unit(np.array([0.2, -0.5, -1])), np.zeros((2, 60, 80), np.float32)
    soft[0, 10:40, 20:70] = 1
    depth = (-1.5 / (RAYS @ normal)).astype(np.float32)
    prediction = fit_prediction(soft, np.array([0.9, 0.8]), depth, INTRINSICS, 0.5)
    np.testing.assert_allclose(np.c_[prediction.normals, prediction.offsets], [[*normal, 1.5]], atol=1e-5)
    np.testing.assert_allclose(prediction.planar_depth((320, 240), INTRINSICS), depth, rtol=1e-5)


def test_masks_fitted_to_rounded_depth_are_a_rooms_planes(showcase):
    judge = metrics.AveragePrecision()
    for pose in synthetic.walk(showcase, 40)[::8]:
        view = showcase.render(INTRINSICS, pose, (320, 240))
        masks = fit_plane_masks(np.rint(255 * view.depth / view.depth.max()), INTRINSICS, depth_step=1)
        assert masks.sum(axis=0).max() == 1 and masks.mean(axis=(1, 2)).min() > 0.01
        agreeing = [view.normals[mask] @ unit(np.median(view.normals[mask], 0)) > 0.99 for mask in masks]
        assert np.concatenate(agreeing).mean() > 0.9
        # Depth cannot tell a flush door from its wall, so planes of one equation count as one.
        equations = np.dstack([view.normals, view.depth * (view.normals * RAYS).sum(axis=2)]) @ [1, 3, 9, 27]
        labels = np.unique(equations.round(1), return_inverse=True)[1] + 1
        judge.add(connected_masks(labels * (view.plane_ids >= 0)), masks, masks.mean(axis=(1, 2)))
    assert judge.result()["mask_ap50"] > 60


@pytest.mark.parametrize(
    "depth", [np.zeros((60, 80)), np.ones((4, 4)), np.random.default_rng(0).uniform(1, 9, (61, 83))]
)
def test_depth_without_planes_gets_no_masks(depth):
    assert fit_plane_masks(depth, np.diag([60.0, 60, 1])).shape == (0, *depth.shape)
