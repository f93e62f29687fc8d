"""Time the Triton kernels, and tinycudann if it is installed, against the plain PyTorch twins on a CUDA device."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch.utils.benchmark import Timer

from neuralplane import synthetic
from neuralplane.base.config import CaptureConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.views import choose_views, read_sensor_depth
from neuralplane.field import kernels
from neuralplane.field.hash_grid import HashGrid, Space, TinyCudaGrid
from neuralplane.field.kernels import reference
from neuralplane.pipeline.device import choose_device
from neuralplane.stereo.correlation import correlate
from neuralplane.stereo.correlation.comparison import compare
from neuralplane.stereo.correlation.reference import correlate as twin_correlate
from neuralplane.stereo.matches import NARROW
from neuralplane.stereo.sweep import matching_image

LEVELS, COARSEST_M, FINEST_M, AREA_M2, SIDE_M = 6, 0.8, 0.05, 300, 10
STEP_POINTS = 3072 * 12
PARTNERS = 10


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


def sweep_row(device: torch.device) -> tuple[str, float, float]:
    scene = synthetic.showcase_room()
    capture = synthetic.render_capture(scene, synthetic.walk(scene, 120)[: PARTNERS + 1], (640, 480))
    views = choose_views(capture, CaptureConfig())
    greys, guess = dict(enumerate(matching_image(x, 1) for x in views.images)), read_sensor_depth(capture, views)[0]
    trust = {other: np.ones_like(guess) for other in range(1, len(greys))}
    comparison = compare(greys, views.cameras, 0, trust, guess.clip(0.1), NARROW.steps)
    works = [partial(function, comparison, device) for function in (correlate, twin_correlate)]
    # Not the greatest difference: a window at a partner's border is inside it for one of the two alone.
    assert np.quantile(np.abs(works[0]() - works[1]()), 0.99) < 0.01
    return f"Sweeping a view past {len(trust)} partners, with the copies", *map(milliseconds, works)


def main(name: str) -> None:
    device = choose_device(name)
    space = Space(AREA_M2, torch.zeros(3, device=device), SIDE_M)
    counts = (STEP_POINTS, 2**20) if device.type == "cuda" else (STEP_POINTS,)
    rows = [*(row for count in counts for row in encoding_rows(space, count)), adam_row(space), sweep_row(device)]
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"| {hardware} | Kernel, ms | Twin, ms | Ratio |\n|---|---|---|---|")
    for what, kernel, twin in rows:
        print(f"| {what} | {kernel:.3g} | {twin:.3g} | {twin / kernel:.1f} |")
