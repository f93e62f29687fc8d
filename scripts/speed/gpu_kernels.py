"""Time the Triton kernels, and tinycudann if it is installed, against the plain PyTorch twins on a CUDA device."""

import sys
from collections.abc import Callable, Iterator

import torch
from torch.utils.benchmark import Timer

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.field import kernels
from neuralplane.field.hash_grid import HashGrid, Space, TinyCudaGrid
from neuralplane.field.kernels import reference
from neuralplane.pipeline.device import choose_device

LEVELS, COARSEST_M, FINEST_M, AREA_M2, SIDE_M = 6, 0.8, 0.05, 300, 10
STEP_POINTS = 3072 * 12


def milliseconds(work: Callable[[], object]) -> float:
    """PyTorch's timer warms up, and waits for the device."""
    timer = Timer("work()", globals={"work": work}, num_threads=torch.get_num_threads())
    return 1e3 * timer.blocked_autorange(min_run_time=0.3).median


def encoding_rows(space: Space, count: int) -> Iterator[tuple[str, float, float]]:
    device = space.corner.device
    points, upstream = SIDE_M * torch.rand(count, 3, device=device), torch.randn(2 * LEVELS, count, device=device)
    grid = HashGrid(LEVELS, COARSEST_M, FINEST_M, space).to(device)
    # A fused multiply-add moves a point by a little of a cell, and the table's values are about 1e-4.
    torch.testing.assert_close(grid(points), reference.hash_encode(points, grid.table, grid.scales), atol=1e-7, rtol=0)
    twin = milliseconds(lambda: reference.hash_encode(points, grid.table, grid.scales).backward(upstream))
    yield f"Encoding {count:,} points, both ways", milliseconds(lambda: grid(points).backward(upstream)), twin
    try:
        other = TinyCudaGrid(LEVELS, COARSEST_M, FINEST_M, space)
    except NeuralPlaneError as error:
        print(f"not timed: {error}", file=sys.stderr)
    else:
        yield "The same with tinycudann", milliseconds(lambda: other(points).backward(upstream)), twin


def adam_row(space: Space) -> tuple[str, float, float]:
    values = HashGrid(LEVELS, COARSEST_M, FINEST_M, space).table.detach().flatten().to(space.corner.device)
    touched = torch.randn_like(values) * (torch.rand_like(values) < 0.1)
    gradient, moments = torch.empty_like(values), values.new_zeros(2, len(values))

    def time_of(step: Callable[..., None]) -> float:
        return milliseconds(lambda: step(values, gradient.copy_(touched), moments, 0.01))

    return "Adam, a tenth of the table touched", time_of(kernels.touched_adam), time_of(reference.touched_adam)


def main(name: str) -> None:
    device = choose_device(name)
    space = Space(AREA_M2, torch.zeros(3, device=device), SIDE_M)
    counts = (STEP_POINTS, 2**20) if device.type == "cuda" else (STEP_POINTS,)
    rows = [*(row for count in counts for row in encoding_rows(space, count)), adam_row(space)]
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"| {hardware} | Kernel, ms | Twin, ms | Ratio |\n|---|---|---|---|")
    for what, kernel, twin in rows:
        print(f"| {what} | {kernel:.3g} | {twin:.3g} | {twin / kernel:.1f} |")
