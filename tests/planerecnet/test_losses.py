from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from neuralplane.base.geometry import pixel_rays, unit
from neuralplane.planerecnet import losses
from neuralplane.planerecnet.augment import augment
from neuralplane.planerecnet.examples import Example, Truth, fitted_normals
from neuralplane.planerecnet.network import Outputs
from neuralplane.planerecnet.optimiser import orthogonalise, rate_at
from neuralplane.planerecnet.targets import centre_cells, inner_cells
from neuralplane.planerecnet.variants import RESNET_50, SMALL, Recipe

INTRINSICS = np.array([[60, 0, 28], [0, 55, 20], [0, 0, 1.0]])
NORMALS = unit(np.array([[0.3, -0.2, -1], [-0.4, 0.1, -1]], np.float32))


def two_planes():
    masks = np.zeros((2, 48, 64), bool)
    masks[0, :, :24], masks[1, :36, 24:] = True, True
    depths = -np.array([2, 3], np.float32) / (pixel_rays(INTRINSICS, (64, 48)) @ NORMALS.T)
    return Truth(
        np.where(masks[0], depths[..., 0], depths[..., 1]), INTRINSICS, masks, NORMALS, np.ones((48, 64), bool)
    )


def test_focal_loss_is_torchvisions():
    torch.manual_seed(0)
    logits, positive = 3 * torch.randn(2, 50, 2), torch.rand(2, 50, 2) < 0.2
    expected = pytest.importorskip("torchvision").ops.sigmoid_focal_loss(logits, positive.float(), reduction="sum")
    torch.testing.assert_close(losses.focal_loss(logits, positive, positive.float()), expected)


def test_the_gradient_loss_is_that_of_enlarged_masks_on_opencvs_sobel():
    depth = cv2.resize(two_planes().depth, (640, 480), interpolation=cv2.INTER_NEAREST)
    steep = sum((cv2.Sobel(depth, -1, *order) / 8) ** 2 for order in ((1, 0), (0, 1))) / depth**2
    expected = np.where(steep < 1e-4, 0, steep.clip(max=0.01))
    edges, masks = losses.depth_edges(torch.from_numpy(depth)), torch.rand(3, 120, 160)
    np.testing.assert_allclose(edges, expected, atol=1e-6)
    enlarged = functional.interpolate(masks[None], scale_factor=4, mode="bilinear")
    torch.testing.assert_close(losses.gradient_loss(masks, edges), (enlarged * edges).sum() / 3 / edges.sum())
    depth[100:110, 50:60] = 0
    assert not losses.depth_edges(torch.from_numpy(depth))[90:120, 40:70].any()


def test_the_normal_loss_agrees_with_a_loop_over_triplets():
    truth, rng = two_planes(), np.random.default_rng(0)
    depth = truth.depth * rng.uniform(0.97, 1.03, truth.depth.shape).astype(np.float32)
    triplets, group = losses.draw_triplets(np.vstack([truth.masks, ~truth.masks.any(axis=0)[None]]), rng)
    assert np.bincount(group).tolist() == [345, 432, 144]
    errors = [[], [], []]
    for pixels, number in zip(triplets.T, group, strict=True):
        found, true = ((truth.rays * z[..., None]).reshape(-1, 3)[pixels] for z in (depth, truth.depth))
        (a, b, c), span = (found, 0.005) if number < 2 else (true, 0.1)
        edges = np.array([b - a, c - a, c - b])
        if np.abs(np.triu(unit(edges) @ unit(edges).T, 1)).max() <= 0.985 and not (np.abs(edges) < span).any(0).all():
            normal, true_normal = (unit(np.cross(x[1] - x[0], x[2] - x[0])) for x in (found, true))
            errors[number].append(1 - abs(normal @ (NORMALS[number] if number < 2 else true_normal)))
    expected = np.mean([np.mean(sorted(x)[len(x) // 4 :]) for x in errors])
    arrays = depth, truth.depth, truth.rays, NORMALS, triplets, group
    assert losses.normal_loss(*map(torch.from_numpy, arrays)) == pytest.approx(expected, rel=1e-3)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 600), st.integers(0, 440), st.integers(3, 640), st.integers(3, 480))
def test_cells_of_a_rectangle(left, top, width, height):
    masks = np.zeros((1, 480, 640), bool)
    masks[0, top : top + height, left : left + width] = True
    width, height, expected, first = min(width, 640 - left), min(height, 480 - top), [], 0
    for grid, (least, most) in zip(RESNET_50.grids, [(1, 128), (64, 256), (128, 512), (256, 2048)], strict=True):
        spans = []
        for start, length, side in ((top, height, 480), (left, width, 640)):
            low, middle, high = (int(grid * (start + (length - 1) / 2 + k * length) / side) for k in (-0.1, 0, 0.1))
            spans.append(range(max(0, low, middle - 1), min(grid - 1, high, middle + 1) + 1))
        if least <= (width * height) ** 0.5 <= most:
            expected += [first + row * grid + column for row in spans[0] for column in spans[1]]
        first += grid**2
    assert centre_cells(masks, RESNET_50.grids)[0].tolist() == expected
    assert len(inner_cells(masks, SMALL.grids)[0]) > 0


def test_inner_cells_avoid_what_hides_a_walls_middle():
    masks = np.ones((1, 60, 60), bool)
    masks[0, 10:50, 10:50] = False
    cells = inner_cells(masks, (1, 1, 1, 6))[0]
    assert (cells[cells >= 3] - 3).tolist() == np.flatnonzero(masks[0, ::10, ::10]).tolist()


@pytest.mark.parametrize("recipe", [Recipe(), SMALL.recipe])
def test_a_perfect_answer_costs_nothing_and_scale_counts_only_in_metres(recipe):
    truth, grids, rng = two_planes(), SMALL.grids, np.random.default_rng(0)
    logits, kernels = torch.full((1, 656, 2), -20.0), torch.zeros(1, 656, 2)
    cells, planes = (inner_cells if recipe.inner_cells else centre_cells)(truth.masks, grids)
    logits[0, cells, 0], kernels[0, cells, planes] = 20, 1
    features = torch.from_numpy(truth.masks[None, :, ::4, ::4]) * 40.0 - 20
    outputs = Outputs(logits, kernels, features, 2 * torch.from_numpy(truth.depth)[None, None])
    terms = losses.batch_losses(outputs, [truth], grids, recipe, False, rng)
    assert max(terms[name] for name in ("focal", "dice", "depth", "normal")) < 1e-3 < terms["gradient"]
    assert losses.batch_losses(outputs, [truth], grids, recipe, True, rng)["depth"] == pytest.approx(np.log(2))


def test_the_normal_map_learns_normals_that_face_the_camera_whatever_their_stated_sign():
    truth = two_planes()
    normals = np.where(truth.masks[0], NORMALS[0, :, None, None], NORMALS[1, :, None, None])[:, ::2, ::2]
    right, wrong = (torch.from_numpy(np.vstack([sign * normals, np.zeros((1, 24, 32))])) for sign in (1, -1))
    truth = replace(truth, normals=-NORMALS)
    assert losses.normal_map_loss(right, truth) < 0.05 and losses.normal_map_loss(wrong, truth) > 2


def test_an_image_without_planes_or_depth_still_has_a_gradient():
    empty = Truth(
        np.zeros((48, 64), np.float32), INTRINSICS, np.zeros((0, 48, 64), bool), NORMALS[:0], np.ones((48, 64)) > 0
    )
    outputs = Outputs(*(torch.ones(1, *x, requires_grad=True) for x in ((656, 2), (656, 2), (2, 12, 16), (1, 24, 32))))
    terms = losses.batch_losses(outputs, [empty], SMALL.grids, SMALL.recipe, True, np.random.default_rng(0))
    losses.total_loss(terms, SMALL.recipe).backward()
    assert list(terms) == ["focal"] and (outputs.logits.grad > 0).all()


def test_augmented_images_masks_and_normals_stay_together():
    truth, seen = two_planes(), set()
    for seed in range(12):
        example = Example(np.dstack([truth.masks[1] * np.uint8(200)] * 3), truth)
        image, changed = augment(example, np.random.default_rng(seed), upside_down=True)
        assert np.array_equal(image[..., 0] > image.mean(), changed.masks[1])
        fitted = fitted_normals(changed.depth, changed.intrinsics, changed.masks)
        np.testing.assert_allclose(fitted, changed.normals, atol=1e-4)
        seen.add(changed.masks.tobytes())
    assert len(seen) == 4


def test_the_resnets_schedule_is_the_authors():
    rates = [rate_at(step, Recipe()) for step in (0, 2000, 62_499, 62_500, 100_000)]
    assert rates == pytest.approx([1e-6, 1e-4, 1e-4, 1e-5, 1e-6])
    assert Recipe().with_batch(4) == Recipe(batch=4, steps=250_000, rate=5e-5)


def test_orthogonalising_evens_out_the_singular_values():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalise(torch.randn(40, 12) * torch.logspace(0, 1.5, 12)))
    assert 0.6 < values.min() < values.max() < 1.25
