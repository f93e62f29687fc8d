import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from ideal_runs import grey_views
from torch.overrides import TorchFunctionMode

from neuralplane.base.config import FieldConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.records import DenseDepth, Primitives
from neuralplane.field import hash_grid
from neuralplane.field.train import fit_field, new_training

VIEWS, STRAY = 6, 2
CONFIG = FieldConfig(min_steps=150, primitives_per_step=24)
WITHOUT_MATCHES = replace(CONFIG, matched_depth_weight=0.0)


def wall_views():
    poses = np.tile(np.eye(4), (VIEWS, 1, 1))
    poses[:, 1, 3] = np.linspace(-0.2, 0.2, VIEWS)
    return grey_views(np.array([[40, 0, 19.5], [0, 40, 14.5], [0, 0, 1]]), poses, (40, 30))


def two_walls():
    """Views of a wall 2 m away, with a step to one at 2.5 m. Each wall is a primitive in each view."""
    right = np.broadcast_to(np.arange(40) >= 20, (VIEWS, 30, 40))
    depth, zeros = (2 + 0.5 * right).astype(np.float32), np.zeros(right.shape, np.float32)
    normals = np.tile(np.float32([0, 0, -1]), (2 * VIEWS, 1))
    labels = (2 * np.arange(VIEWS)[:, None, None] + right).astype(np.int32)
    distance, ones = np.tile(np.float32([2, 2.5]), VIEWS), np.ones(2 * VIEWS, np.float32)
    dense = DenseDepth(depth, zeros + 1, depth)
    return dense, Primitives(labels, np.arange(2 * VIEWS) // 2, normals, distance, ones > 0, 0.5 * ones)


def fit(dense, primitives, config=CONFIG):
    return fit_field(wall_views(), dense, primitives, config, torch.device("cpu"), 0)


def test_a_primitive_without_an_offset_gets_the_other_views():
    dense, primitives = two_walls()
    primitives.distance[STRAY], primitives.has_offset[STRAY], primitives.support[STRAY] = 1.6, False, 0
    surface = fit(dense, primitives, WITHOUT_MATCHES)
    assert surface.primitives.distance[STRAY] == pytest.approx(2, abs=0.02)
    assert np.quantile(np.abs(surface.depth - dense.filled), 0.8) < 0.02


def test_residuals_take_back_a_small_error_unless_matches_support_it():
    dense, primitives = two_walls()
    strays = [STRAY, STRAY + 5]
    primitives.distance[strays], primitives.support[strays] = [2.05, 2.55], [0, 1]
    assert fit(dense, primitives).primitives.distance[strays] == pytest.approx([2, 2.55], abs=0.025)
    held = fit(dense, primitives, replace(CONFIG, residuals=False, min_steps=20))
    assert held.primitives.distance[strays] == pytest.approx([2.05, 2.55])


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


def untrained(config):
    dense, primitives = two_walls()
    torch.manual_seed(0)
    return new_training(
        wall_views(), dense, primitives, replace(config, min_steps=12, steps_per_view=1), torch.device("cpu")
    )


def test_a_saved_state_resumes_exactly():
    def run(training, steps):
        for step in steps:
            torch.manual_seed(step)
            training.step(step)
        return training.state_dict()

    config = replace(CONFIG, weigh_by_support=False)
    resumed = untrained(config)
    resumed.load_state_dict(run(untrained(config), range(5)))
    torch.testing.assert_close(run(resumed, range(5, 12)), run(untrained(config), range(12)), atol=1e-5, rtol=0)


@pytest.mark.parametrize("config", [CONFIG, WITHOUT_MATCHES])
def test_a_step_asks_for_nothing_that_makes_the_host_wait_for_a_gpu(config):
    called = set()

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            masked = function.__name__ == "__getitem__" and getattr(arguments[1], "dtype", None) == torch.bool
            called.add("mask" if masked else function.__name__)
            return function(*arguments, **keywords or {})

    training = untrained(config)
    with Watch():
        training.step(8)
    assert "searchsorted" in called
    waits = "cpu item tolist nonzero unique mask __bool__ __float__ __int__ __index__ tensor as_tensor to"
    assert not called & set(waits.split())


class StandInEncoding(torch.nn.Module):
    """The hash grid as tinycudann's documentation defines it."""

    def __init__(self, n_input_dims, encoding_config, seed=1337, dtype=None):
        super().__init__()
        assert n_input_dims == 3 and encoding_config["otype"] == "HashGrid" and dtype == torch.float32
        base, growth = encoding_config["base_resolution"], encoding_config["per_level_scale"]
        assert type(base) is int
        self.scales = [base * growth**level - 1 for level in range(encoding_config["n_levels"])]
        self.features, most = encoding_config["n_features_per_level"], 2 ** encoding_config["log2_hashmap_size"]
        self.sizes = [min(-(-((int(np.ceil(x)) + 1) ** 3) // 8) * 8, most) for x in self.scales]
        self.n_output_dims = self.features * len(self.scales)
        self.params = torch.nn.Parameter(torch.empty(self.features * sum(self.sizes)).uniform_(-1e-4, 1e-4))

    def forward(self, points):
        assert points.min() >= 0 and points.max() <= 1
        corners, levels = torch.cartesian_prod(*[torch.arange(2)] * 3)[:, None], []
        for scale, table in zip(self.scales, self.params.view(-1, self.features).split(self.sizes), strict=True):
            position, side = points * scale + 0.5, int(np.ceil(scale)) + 1
            i, j, k = (position.long() + corners).unbind(-1)
            slots = i + j * side + k * side**2 if side**3 <= len(table) else i ^ j * 2654435761 ^ k * 805459861
            weights = (1 - corners - position.frac()).abs().prod(dim=-1, keepdim=True)
            levels.append((weights * table[slots % len(table)]).sum(dim=0))
        return torch.cat(levels, dim=1)


def test_tinycudanns_grid_has_the_same_cells_and_learns_the_walls(monkeypatch):
    monkeypatch.setattr(hash_grid, "import_tinycudann", lambda _: SimpleNamespace(Encoding=StandInEncoding))
    scales = hash_grid.TinyCudaGrid(6, 0.8, 0.05, hash_grid.Space(50, torch.zeros(3), 8.0)).encoding.scales
    assert [8 / scales[0], 8 / scales[-1]] == pytest.approx([0.8, 0.05])
    dense, primitives = two_walls()
    surface = fit(dense, primitives, replace(CONFIG, tinycudann=True, min_steps=50, primitives_per_step=6))
    assert np.median(np.abs(surface.depth - dense.filled)) < 0.03


def test_tinycudann_without_a_gpu_or_not_installed_gets_one_message(monkeypatch):
    with pytest.raises(NeuralPlaneError, match="only on a CUDA device"):
        fit(*two_walls(), replace(CONFIG, tinycudann=True))
    monkeypatch.setitem(sys.modules, "tinycudann", None)
    with pytest.raises(NeuralPlaneError, match="install tiny-cuda-nn"):
        hash_grid.import_tinycudann(torch.device("cuda"))
