"""Each fused kernel against its PyTorch twin, and the twins against slower answers."""

import math
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from neuralplane.field import kernels
from neuralplane.field.kernels import reference
from neuralplane.field.kernels.constants import OCCUPANCY_CELL_M

SCALES = torch.tensor([0.7, 5.0, 31.0])
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
quick = settings(max_examples=15, derandomize=True, deadline=None)


def hash_case(seed, count, device):
    torch.manual_seed(seed)
    tensors = 4 * torch.randn(count, 3), torch.randn(3, 512, 2), SCALES, torch.randn(6, count)
    points, table, scales, upstream = (x.to(device) for x in tensors)
    twin = table.clone().requires_grad_()
    expected = reference.hash_encode(points, twin, scales)
    expected.backward(upstream)
    return points, table, scales, upstream, expected.detach(), twin.grad


def check_adam(step, device):
    torch.manual_seed(0)
    values, moments = torch.randn(9003, device=device), torch.zeros(2, 9003, device=device)
    twin_values, twin_moments = values.clone(), moments.clone()
    for _ in range(4):
        gradient = (torch.randn(9003) * (torch.rand(9003) < torch.linspace(-0.1, 0.4, 9003))).to(device)
        reference.touched_adam(twin_values, gradient.clone(), twin_moments, 0.01)
        step(values, gradient, moments, 0.01)
        assert not gradient.any()
    torch.testing.assert_close(values, twin_values)
    torch.testing.assert_close(moments, twin_moments)


@pytest.mark.parametrize("device", DEVICES)
@quick
@given(seed=st.integers(0, 1000), count=st.integers(1, 700))
def test_hash_values_and_gradients_match_the_twin(device, seed, count):
    points, table, scales, upstream, expected, expected_gradient = hash_case(seed, count, device)
    found = kernels.hash_encode(points, table.requires_grad_(), scales)
    found.backward(upstream)
    # A fused multiply-add moves a position 400 cells out by 3e-5 of a cell.
    torch.testing.assert_close(found, expected, atol=3e-4, rtol=0)
    torch.testing.assert_close(table.grad, expected_gradient, atol=3e-4, rtol=0)


def test_twin_interpolates_a_linear_function_exactly():
    cells = torch.cartesian_prod(*[torch.arange(-2, 3)] * 3)
    slots, table = reference.hash_cells(cells, 2**20), torch.zeros(1, 2**20, 2)
    assert len(slots.unique()) == len(cells)
    linear = torch.tensor([[1.0, -2], [0.5, 3], [2, 0]])
    table[0, slots] = cells.float() @ linear
    points = torch.rand(50, 3, generator=torch.Generator().manual_seed(0)) * 2 - 1
    torch.testing.assert_close(reference.hash_encode(points, table, torch.tensor([2.0])).T, 2 * points @ linear)


@pytest.mark.parametrize("device", DEVICES)
def test_adam_matches_the_twin(device):
    check_adam(kernels.touched_adam, device)


def test_first_adam_step_is_the_same_as_pytorchs():
    values, gradient = torch.ones(3), torch.tensor([0.3, -2.0, 0.0])
    parameter = torch.nn.Parameter(values.clone())
    parameter.grad = gradient.clone()
    torch.optim.Adam([parameter], lr=0.01).step()
    reference.touched_adam(values, gradient, torch.zeros(2, 3), 0.01)
    torch.testing.assert_close(values, parameter.detach())


@quick
@given(seed=st.integers(0, 1000), fill=st.sampled_from([0.0, 0.02, 0.5, 1.0]))
def test_march_matches_the_twin(seed, fill):
    torch.manual_seed(seed)
    directions = torch.nn.functional.normalize(torch.randn(70, 3))
    spans = torch.rand(70, 2) * torch.tensor([1, 15])
    arguments = torch.randn(70, 3), directions, spans, torch.rand(4096) < fill, torch.rand(9, 70)
    (distances, lengths), (expected, expected_lengths) = kernels.march(*arguments), reference.march(*arguments)
    same = torch.isclose(lengths, expected_lengths) & torch.isclose(distances, expected, atol=1e-4).all(dim=0)
    assert same.sum() >= 69  # rounding may put one probe on the other side of a cell's face


def test_march_samples_only_the_occupied_cell():
    occupied = torch.zeros(2**16, dtype=torch.bool)
    occupied[reference.hash_cells(torch.tensor([0, 0, 25]), 2**16)] = True
    ray = torch.tensor([[0.01, 0.01, 0]]), torch.tensor([[0.0, 0, 1]]), torch.tensor([[0.1, 5]])
    distances, lengths = kernels.march(*ray, occupied, torch.full((8, 1), 0.5))
    assert (distances - 25.5 * OCCUPANCY_CELL_M).abs().max() < OCCUPANCY_CELL_M
    assert 8 * lengths.item() == pytest.approx(OCCUPANCY_CELL_M, abs=0.045)


@quick
@given(seed=st.integers(0, 1000), samples=st.integers(1, 14), rays=st.integers(1, 700), steep=st.sampled_from([0.3, 2]))
def test_compositing_and_its_gradients_match_the_twin(seed, samples, rays, steep):
    torch.manual_seed(seed)
    inputs = torch.randn(12, samples, rays), 0.5 * torch.randn(16, 13), steep * torch.randn(1, 17)
    lengths = 0.05 * torch.rand(samples, rays) * (torch.rand(samples, rays) < 0.9)
    upstream = torch.randn(samples, rays), torch.randn(16, rays)
    results = []
    for module, kind in (kernels, torch.float32), (reference, torch.float64):
        encoded, first, last = (x.to(kind).requires_grad_() for x in inputs)
        outputs = module.composite(encoded, lengths.to(kind), first, last)
        gradients = torch.autograd.grad(outputs, (encoded, first, last), [x.to(kind) for x in upstream])
        results.append([*outputs, *gradients, module.optical_depths(encoded, lengths.to(kind), first, last)])
    for found, expected in zip(*results, strict=True):
        torch.testing.assert_close(found, expected.float(), atol=2e-5 * (1 + expected.abs().max().item()), rtol=0)


@quick
@given(st.lists(st.floats(0, 4), min_size=1, max_size=12))
def test_the_twin_composites_as_a_loop_does(optical_depths):
    light, expected = 1.0, []
    for depth in optical_depths:
        expected.append(light * (1 - math.exp(-depth)))
        light -= expected[-1]
    lengths = torch.tensor(optical_depths)[:, None]  # layers of zeros give a density of 1
    weights, _ = reference.composite(torch.ones(4, *lengths.shape), lengths, torch.zeros(4, 5), torch.zeros(1, 5))
    assert weights[:, 0].tolist() == pytest.approx(expected, abs=1e-5)


def test_triton_kernels_match_the_twins_in_the_interpreter():
    pytest.importorskip("triton")
    # The interpreter is chosen when the kernels are defined, so it needs a process of its own.
    subprocess.run([sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


@pytest.mark.parametrize("capability", [80, 90])
def test_triton_kernels_compile(capability):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from neuralplane.field.kernels import gpu

    hash_types = ["*fp32"] * 4 + ["i32"] * 2 + ["constexpr"] * 2
    for kernel, types, constants, instruction in [
        (gpu.hash_kernel, hash_types, {"scatter": False, "block": gpu.BLOCK}, "st.global"),
        (gpu.hash_kernel, hash_types, {"scatter": True, "block": gpu.BLOCK}, "relaxed.add"),
        (gpu.adam_kernel, ["*fp32"] * 3 + ["i32", "fp32", "constexpr"], {"block": 1024}, "sqrt"),
    ]:
        source = triton.compiler.ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), constants)
        compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32))
        assert compiled.asm["cubin"] and f"sm_{capability}" in compiled.asm["ptx"]
        assert instruction in compiled.asm["ptx"]


if __name__ == "__main__":
    from neuralplane.field.kernels import gpu

    points, table, scales, upstream, expected, expected_gradient = hash_case(0, 300, "cpu")
    gradient = torch.zeros_like(table)
    gpu.hash_scatter(points, upstream, scales, gradient)
    torch.testing.assert_close(gpu.hash_encode(points, table, scales), expected, atol=3e-4, rtol=0)
    torch.testing.assert_close(gradient, expected_gradient, atol=3e-4, rtol=0)
    check_adam(gpu.touched_adam, "cpu")
