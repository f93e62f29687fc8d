"""The density network and compositing, fused for the CPU.

A thread takes a block of rays through their samples one at a time. Every inner loop runs across the block, in vector
registers, and the hidden layer never leaves the cache: the backward pass works it out again.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from neuralplane.field.kernels.constants import MAX_LOG_DENSITY, MIN_LIGHT
from neuralplane.field.kernels.numba_settings import f32, helper, kernel, summing

BLOCK = 256


@helper
def _add_product(matrix: np.ndarray, rows: np.ndarray, count: int, out: np.ndarray) -> None:
    """out += matrix @ rows, in the first `count` columns."""
    for a in range(len(matrix)):
        target = out[a]
        for b in range(0, matrix.shape[1], 4):
            m0, m1, m2, m3 = matrix[a, b], matrix[a, b + 1], matrix[a, b + 2], matrix[a, b + 3]
            r0, r1, r2, r3 = rows[b], rows[b + 1], rows[b + 2], rows[b + 3]
            for i in range(count):
                target[i] = target[i] + m0 * r0[i] + m1 * r1[i] + m2 * r2[i] + m3 * r3[i]


@summing
def _add_layer_gradient(upstream: np.ndarray, rows: np.ndarray, count: int, out: np.ndarray) -> None:
    """out += upstream @ [rows, 1]ᵀ, over the first `count` columns."""
    for a in range(len(out)):
        source, total = upstream[a], f32(0)
        for b in range(0, len(rows), 4):
            r0, r1, r2, r3 = rows[b], rows[b + 1], rows[b + 2], rows[b + 3]
            s0, s1, s2, s3 = f32(0), f32(0), f32(0), f32(0)
            for i in range(count):
                s0, s1, s2, s3 = (
                    s0 + source[i] * r0[i],
                    s1 + source[i] * r1[i],
                    s2 + source[i] * r2[i],
                    s3 + source[i] * r3[i],
                )
            out[a, b], out[a, b + 1] = out[a, b] + s0, out[a, b + 1] + s1
            out[a, b + 2], out[a, b + 3] = out[a, b + 2] + s2, out[a, b + 3] + s3
        for i in range(count):
            total += source[i]
        out[a, -1] += total


@helper
def _hidden(
    encoded: np.ndarray, sample: int, start: int, count: int, first: np.ndarray, inputs: np.ndarray, hidden: np.ndarray
) -> None:
    for f in range(len(inputs)):
        source, target = encoded[f, sample, start:], inputs[f]
        for i in range(count):
            target[i] = source[i]
    for h in range(len(hidden)):
        target, bias = hidden[h], first[h, -1]
        for i in range(count):
            target[i] = bias
    _add_product(first[:, :-1], inputs, count, hidden)
    flat = hidden.ravel()
    for i in range(len(flat)):
        flat[i] = flat[i] if flat[i] > 0 else f32(0)


@helper
def _forward_block(
    encoded: np.ndarray,
    lengths: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    out: np.ndarray,
    features: np.ndarray,
    start: int,
) -> None:
    count = min(BLOCK, lengths.shape[1] - start)
    inputs, hidden = np.empty((len(encoded), BLOCK), f32), np.empty((len(first), BLOCK), f32)
    raw, light = np.empty((1, BLOCK), f32), np.ones(BLOCK, f32)
    for s in range(len(lengths)):
        _hidden(encoded, s, start, count, first, inputs, hidden)
        for i in range(count):
            raw[0, i] = last[0, -1]
        _add_product(last[:, :-1], hidden, count, raw)
        length, optical = lengths[s, start:], out[0, s, start:]
        for i in range(count):
            optical[i] = np.exp(min(raw[0, i], f32(MAX_LOG_DENSITY))) * length[i]
        if len(features):
            weight, left = out[1, s, start:], out[2, s, start:]
            for i in range(count):
                passed = np.exp(-min(optical[i], f32(40)))
                # 1 - passed would lose a thin sample's digits.
                stopped = optical[i] * (f32(1) - f32(0.5) * optical[i]) if optical[i] < f32(0.005) else f32(1) - passed
                weight[i], left[i] = stopped * light[i], passed * light[i]
                light[i] = max(left[i], f32(MIN_LIGHT))
            for h in range(len(hidden)):
                source, target = hidden[h], features[h, start:]
                for i in range(count):
                    target[i] += weight[i] * source[i]


@helper
def _backward_block(
    encoded: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    out: np.ndarray,
    by_weights: np.ndarray,
    by_features: np.ndarray,
    by_encoded: np.ndarray,
    by_first: np.ndarray,
    by_last: np.ndarray,
    start: int,
) -> None:
    """Each `by_x` is the loss's derivative by x."""
    count = min(BLOCK, by_weights.shape[1] - start)
    inputs, hidden = np.empty((len(encoded), BLOCK), f32), np.empty((len(first), BLOCK), f32)
    by_raw, behind = np.empty((1, BLOCK), f32), np.zeros(BLOCK, f32)
    by_weight = np.empty(BLOCK, f32)
    for s in range(len(by_weights) - 1, -1, -1):
        _hidden(encoded, s, start, count, first, inputs, hidden)
        optical, weight, left = out[0, s, start:], out[1, s, start:], out[2, s, start:]
        direct, rise = by_weights[s, start:], by_raw[0]
        for i in range(count):
            by_weight[i] = direct[i]
        for h in range(len(hidden)):
            row, by_feature = hidden[h], by_features[h, start:]
            for i in range(count):
                by_weight[i] += by_feature[i] * row[i]
        for i in range(count):  # a denser sample gains weight, and shades those behind it
            value = (by_weight[i] * left[i] - behind[i]) * optical[i]
            rise[i] = value if abs(value) > f32(1e-24) else f32(0)  # subnormal numbers are slow
            behind[i] += by_weight[i] * weight[i]
        _add_layer_gradient(by_raw, hidden, count, by_last)
        for h in range(len(hidden)):
            row, by_feature, factor = hidden[h], by_features[h, start:], last[0, h]
            for i in range(count):
                value = factor * rise[i] + by_feature[i] * weight[i]
                row[i] = value if row[i] > 0 else f32(0)
        _add_layer_gradient(hidden, inputs, count, by_first)
        flat = inputs.ravel()
        for i in range(len(flat)):
            flat[i] = 0
        _add_product(first[:, :-1].T, hidden, count, inputs)
        for f in range(len(inputs)):
            source, target = inputs[f], by_encoded[f, s, start:]
            for i in range(count):
                target[i] = source[i]


@kernel
def _forward(
    encoded: np.ndarray, lengths: np.ndarray, first: np.ndarray, last: np.ndarray, out: np.ndarray, features: np.ndarray
) -> None:
    for block in numba.prange((lengths.shape[1] + BLOCK - 1) // BLOCK):
        _forward_block(encoded, lengths, first, last, out, features, np.int64(block) * BLOCK)


@kernel
def _backward(
    encoded: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    out: np.ndarray,
    by_weights: np.ndarray,
    by_features: np.ndarray,
    by_encoded: np.ndarray,
    by_first: np.ndarray,
    by_last: np.ndarray,
) -> None:
    for block in numba.prange(len(by_first)):
        start = np.int64(block) * BLOCK
        _backward_block(
            encoded, first, last, out, by_weights, by_features, by_encoded, by_first[block], by_last[block], start
        )


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [x.detach().contiguous().numpy() for x in tensors]


def optical_depths(encoded: Tensor, lengths: Tensor, first: Tensor, last: Tensor) -> Tensor:
    out = torch.empty(1, *lengths.shape)
    _forward(*_arrays(encoded, lengths, first, last, out, torch.empty(0, 0)))
    return out[0]


class _Composite(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, encoded: Tensor, lengths: Tensor, first: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
        # For each sample: its optical depth, its weight, and the light that gets past it.
        out, features = torch.empty(3, *lengths.shape), torch.zeros(len(first), lengths.shape[1])
        _forward(*_arrays(encoded, lengths, first, last, out, features))
        context.save_for_backward(encoded, first, last, out)
        return out[1].clone(), features

    @staticmethod
    def backward(context: Any, by_weights: Tensor, by_features: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:  # type: ignore[override]
        encoded, first, last, out = context.saved_tensors
        blocks = -(-by_weights.shape[1] // BLOCK)
        by_encoded, by_first, by_last = (
            torch.empty(encoded.shape),
            *(torch.zeros(blocks, *x.shape) for x in (first, last)),
        )
        _backward(*_arrays(encoded, first, last, out, by_weights, by_features, by_encoded, by_first, by_last))
        return by_encoded, None, by_first.sum(dim=0), by_last.sum(dim=0)


composite = _Composite.apply
