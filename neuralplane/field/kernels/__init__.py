"""The field's inner loops: Numba on the CPU, Triton on CUDA, and a plain PyTorch twin of each in `reference`.

Importing this package compiles nothing.
"""

from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuralplane.field.kernels import cpu, cpu_rays, reference


def _backend(tensor: Tensor) -> ModuleType:
    if not tensor.is_cuda:
        return cpu
    from neuralplane.field.kernels import gpu  # Triton is not on every platform

    return gpu


def table_zeros(shape: tuple[int, ...], device: torch.device | str = "cpu") -> Tensor:
    """Zeros for an array that is read at random. NumPy asks Linux for huge pages, which PyTorch does not."""
    return torch.from_numpy(np.full(shape, 0, np.float32)).to(device)


class _HashEncode(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, points: Tensor, table: Tensor, scales: Tensor) -> Tensor:
        context.inputs = points, table, scales
        return _backend(points).hash_encode(points, table.detach(), scales)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[None, None, None]:  # type: ignore[override]
        points, table, scales = context.inputs
        # Added in place: returning the gradient would allocate and clear a whole table at every step.
        if table.grad is None:
            table.grad = table_zeros(table.shape, table.device)
        _backend(points).hash_scatter(points, upstream.contiguous(), scales, table.grad)
        return None, None, None


def hash_encode(points: Tensor, table: Tensor, scales: Tensor) -> Tensor:
    """See `reference.hash_encode`. `table` must be a leaf, and the points get no gradient."""
    levels, entries, features = table.shape
    if points.shape[1:] != (3,) or scales.shape != (levels,) or entries & (entries - 1) or features != 2:
        raise ValueError("expected points (N, 3), a table (L, 2^k, 2) and scales (L,)")
    return _HashEncode.apply(points.detach(), table, scales)


def touched_adam(values: Tensor, gradient: Tensor, moments: Tensor, rate: float) -> None:
    """See `reference.touched_adam`."""
    _backend(values).touched_adam(values.view(-1), gradient.view(-1), moments.view(2, -1), rate)


def march(
    origins: Tensor, directions: Tensor, spans: Tensor, occupied: Tensor, jitter: Tensor
) -> tuple[Tensor, Tensor]:
    """See `reference.march`, whose dense operations are what a GPU does best."""
    return (reference if origins.is_cuda else cpu).march(origins, directions, spans, occupied, jitter)


def _ray_backend(encoded: Tensor, lengths: Tensor, first: Tensor, last: Tensor) -> ModuleType:
    inputs, hidden = len(encoded), len(first)
    shapes = encoded.shape[1:], first.shape, last.shape
    if shapes != (lengths.shape, (hidden, inputs + 1), (1, hidden + 1)) or inputs % 4 or hidden % 4:
        raise ValueError("expected (F, S, R), (S, R), (H, F + 1) and (1, H + 1), where 4 divides F and H")
    return reference if encoded.is_cuda else cpu_rays


def optical_depths(encoded: Tensor, lengths: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """See `reference.optical_depths`. It has no gradient."""
    with torch.no_grad():
        return _ray_backend(encoded, lengths, first, last).optical_depths(encoded, lengths, first, last)


def composite(encoded: Tensor, lengths: Tensor, first: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
    """See `reference.composite`. The lengths get no gradient."""
    return _ray_backend(encoded, lengths, first, last).composite(encoded, lengths.detach(), first, last)
