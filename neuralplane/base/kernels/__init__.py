"""The field's inner loops: Numba on the CPU, Triton on CUDA, and a plain PyTorch twin of each in `reference`.

Importing this package compiles nothing.
"""

import importlib
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from neuralplane.base.kernels import reference


def _backend(tensor: Tensor) -> ModuleType:
    return importlib.import_module("neuralplane.base.kernels." + ("gpu" if tensor.is_cuda else "cpu"))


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
            table.grad = torch.zeros_like(table)
        _backend(points).hash_scatter(points, upstream.contiguous(), scales, table.grad)
        return None, None, None


def hash_encode(points: Tensor, table: Tensor, scales: Tensor) -> Tensor:
    """See `reference.hash_encode`. `table` must be a leaf, and the points get no gradient."""
    levels, entries, features = table.shape
    if points.shape[1:] != (3,) or scales.shape != (levels,) or entries & (entries - 1) or features != 2:
        raise ValueError("expected points (N, 3), a table (L, 2^k, 2) and scales (L,)")
    return _HashEncode.apply(points.detach().contiguous(), table, scales)


def touched_adam(values: Tensor, gradient: Tensor, moments: Tensor, rate: float) -> None:
    """See `reference.touched_adam`."""
    _backend(values).touched_adam(values.view(-1), gradient.view(-1), moments.view(2, -1), rate)


def march(
    origins: Tensor, directions: Tensor, spans: Tensor, occupied: Tensor, jitter: Tensor
) -> tuple[Tensor, Tensor]:
    """See `reference.march`, whose dense operations are what a GPU does best."""
    backend = reference if origins.is_cuda else _backend(origins)
    return backend.march(origins.contiguous(), directions.contiguous(), spans.contiguous(), occupied, jitter)
