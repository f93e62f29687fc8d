"""Normals from depth maps, against those of the generated room."""

import numpy as np
import pytest
from ideal_runs import showcase_run

from neuralplane.base.records import DepthNoise
from neuralplane.stereo.sensor import sensor_normals

FAULTS = {
    "exact": lambda depth: depth,
    "in steps of 4 cm": lambda depth: np.round(depth / 0.04) * 0.04,
    "noisy": lambda depth: depth * np.random.default_rng(0).normal(1, 0.01, depth.shape),
    "views that disagree": lambda depth: depth * np.random.default_rng(0).normal(1, 0.007, (len(depth), 1, 1)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_walls_and_floor_keep_their_normals(showcase, fault):
    run = showcase_run()
    depth = FAULTS[fault](run.stereo.depth.matched).astype(np.float32)
    normals, errors = sensor_normals(run.views.cameras.shrunk(), depth, DepthNoise(np.array(0.005)))
    degrees = np.degrees(np.arccos((normals * run.stereo.normals.world[depth > 0]).sum(axis=1).clip(-1, 1)))
    large = np.isin(run.parts.labels[depth > 0] - 1, list(showcase.named_planes.values()))
    assert np.median(degrees[large]) < 3 and np.mean(degrees[large] < 15) > 0.9
    assert np.median(errors[degrees > 20]) > 2 * np.median(errors[degrees < 3])


def test_a_single_reading_gives_a_finite_normal():
    run = showcase_run()
    depth = np.zeros_like(run.stereo.depth.matched)
    depth[3, 10, 10] = 2
    assert all(np.isfinite(x).all() for x in sensor_normals(run.views.cameras.shrunk(), depth, run.stereo.noise))
