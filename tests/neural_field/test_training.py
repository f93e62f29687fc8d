from dataclasses import replace

import numpy as np
import pytest
import torch

from neuralplane.base.config import FieldConfig
from neuralplane.base.records import Cameras, DenseDepth, Primitives
from neuralplane.neural_field.train import fit_field

VIEWS, STRAY = 6, 2
CONFIG = FieldConfig(min_steps=150, primitives_per_step=24)
WITHOUT_MATCHES = replace(CONFIG, matched_depth_weight=0.0)


def two_walls():
    """Views of a wall 2 m away, with a step to one at 2.5 m. Each wall is a primitive in each view."""
    poses = np.tile(np.eye(4), (VIEWS, 1, 1))
    poses[:, 1, 3] = np.linspace(-0.2, 0.2, VIEWS)
    cameras = Cameras(np.tile([[40, 0, 19.5], [0, 40, 14.5], [0, 0, 1]], (VIEWS, 1, 1)), poses, np.array([40, 30]))
    right = np.broadcast_to(np.arange(40) >= 20, (VIEWS, 30, 40))
    depth, zeros = (2 + 0.5 * right).astype(np.float32), np.zeros(right.shape, np.float32)
    normals = np.tile(np.float32([0, 0, -1]), (2 * VIEWS, 1))
    labels = (2 * np.arange(VIEWS)[:, None, None] + right).astype(np.int32)
    distance, ones = np.tile(np.float32([2, 2.5]), VIEWS), np.ones(2 * VIEWS, np.float32)
    dense = DenseDepth(cameras, depth, zeros + 1, depth, zeros, normals[labels], np.array(0.003), np.eye(3))
    return dense, Primitives(labels, np.arange(2 * VIEWS) // 2, normals, distance, ones > 0, 0.5 * ones)


def fit(dense, primitives, config=CONFIG):
    colours = np.full((*dense.filled.shape, 3), 128, np.uint8)
    return fit_field(colours, dense, primitives, config, torch.device("cpu"), 0)


def test_a_primitive_without_an_offset_gets_the_other_views_and_each_wall_a_group():
    dense, primitives = two_walls()
    primitives.distance[STRAY], primitives.has_offset[STRAY], primitives.support[STRAY] = 1.6, False, 0
    surface = fit(dense, primitives, WITHOUT_MATCHES)
    assert surface.primitives.distance[STRAY] == pytest.approx(2, abs=0.02)
    assert np.quantile(np.abs(surface.depth - dense.filled), 0.8) < 0.02
    assert not set(surface.group[..., :16].ravel()) & set(surface.group[..., 24:].ravel())


def test_residuals_take_back_a_small_error():
    dense, primitives = two_walls()
    primitives.distance[STRAY] = 2.05
    assert fit(dense, primitives).primitives.distance[STRAY] < 2.02
    assert fit(dense, primitives, replace(CONFIG, residuals=False, min_steps=20)).primitives.distance[
        STRAY
    ] == pytest.approx(2.05)


@pytest.mark.parametrize("config", [CONFIG, WITHOUT_MATCHES])
def test_planes_that_agree_do_not_creep(config):
    dense, primitives = two_walls()
    surface = fit(dense, primitives, replace(config, min_steps=400))
    np.testing.assert_allclose(surface.primitives.distance, primitives.distance, atol=0.015)


def test_training_with_no_offset_at_all_stays_finite():
    dense, primitives = two_walls()
    primitives.has_offset[:] = False
    surface = fit(dense, primitives, replace(CONFIG, weigh_by_support=False, min_steps=20))
    assert np.isfinite(surface.depth).all() and np.isfinite(surface.primitives.distance).all()
