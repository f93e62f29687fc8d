"""The sweep's fused kernels against their PyTorch twin, and the twin against known geometry."""

import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from neuralplane.base.records import Cameras
from neuralplane.stereo.correlation import correlate, reference
from neuralplane.stereo.correlation.comparison import compare

CPU = torch.device("cpu")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
STEPS = np.log([2 / 3, 1, 2])


def wall(seed, rows, columns, side, partners):
    """A wall at 2 m, which each step to the side moves by two pixels."""
    rng, size = np.random.default_rng(seed), np.array([columns, rows]) * side
    texture = cv2.GaussianBlur(rng.uniform(0, 255, (size[1], size[0] + 2 * partners)).astype("f"), (3, 3), 0.7)
    poses = np.tile(np.eye(4), (partners + 1, 1, 1))
    poses[:, 0, 3] = 0.1 * np.arange(partners + 1)
    poses[1:, :2, 3] += 1e-4  # or whole rows would land exactly on the border
    lens = np.array([[40, 0, size[0] / 2], [0, 40, size[1] / 2], [0, 0, 1]])
    greys = {k: texture[:, 2 * k :][:, : size[0]].copy() for k in range(partners + 1)}
    trust = {k: rng.choice(np.float32([0.2, 1]), (rows, columns)) for k in range(1, partners + 1)}
    cameras = Cameras(np.tile(lens, (partners + 1, 1, 1)), poses, size)
    return compare(greys, cameras, 0, trust, np.full((rows, columns), 2, "f"), STEPS)


def test_the_twin_scores_the_true_depth_in_full_and_others_less():
    comparison = wall(0, 12, 20, 4, 3)
    score, trust = reference.correlate(comparison, CPU)[2:-2, 4:], comparison.trust.sum(axis=0)[2:-2, 4:]
    np.testing.assert_allclose(score[..., 1], trust / (trust + 0.4), atol=1e-3)
    assert (score[..., 1] > 1.5 * score[..., ::2].max(axis=2)).all()


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(3, 31), st.integers(3, 31), st.sampled_from([2, 4]), st.integers(0, 3))
def test_the_kernels_match_the_twin(device, seed, rows, columns, side, partners):
    comparison = wall(seed, rows, columns, side, partners)
    found = correlate(comparison, torch.device(device))
    np.testing.assert_allclose(found, reference.correlate(comparison, CPU), atol=1e-3)


def test_the_triton_kernel_matches_the_twin_in_the_interpreter():
    pytest.importorskip("triton")
    # The interpreter is chosen when the kernel is defined, so it needs a process of its own.
    subprocess.run([sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@pytest.mark.parametrize("capability", [80, 90])
def test_the_triton_kernel_compiles(capability):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from neuralplane.stereo.correlation import gpu

    types = dict(zip(gpu.correlate_kernel.arg_names, ["*fp32"] * 9 + ["i32"] * 3 + ["constexpr"] * 2, strict=True))
    source = triton.compiler.ASTSource(gpu.correlate_kernel, types, {"side": 4, "tile": gpu.TILE})
    assert f"sm_{capability}" in triton.compile(source, target=GPUTarget("cuda", capability, 32)).asm["ptx"]


if __name__ == "__main__":
    from neuralplane.stereo.correlation import gpu

    case = wall(0, 15, 17, 2, 2)
    np.testing.assert_allclose(gpu.correlate(case, CPU), reference.correlate(case, CPU), atol=1e-3)
