"""Hash encoding, forward and backward, against nerfstudio's PyTorch encoder and against the memory's own limit.

Both get uniformly random points, 2 features, and the same levels, resolutions and table. The peer allocates a fresh
gradient at each pass; ours adds into one that the optimiser clears.

The limit is the time to read, and then add to, the same table entries in the same order, with their addresses worked
out beforehand and no interpolation. A ratio of 1 there would mean that the arithmetic costs nothing.
"""

import itertools
import math

import torch
from peers import Row, ask_peer, seconds

POINTS = 2**16
SHAPES = {"nerfacto's grid": (16, 19, 16, 2048), "a room's grid": (6, 15, 6, 100)}  # levels, bits, least and most cells


def _inputs(levels: int) -> tuple[torch.Tensor, torch.Tensor]:
    torch.manual_seed(0)
    return torch.rand(POINTS, 3), torch.randn(2 * levels, POINTS)


def peer() -> list[float]:
    from nerfstudio.field_components.encodings import HashEncoding

    def time_of(levels: int, bits: int, least: int, most: int) -> float:
        encoder, (points, upstream) = HashEncoding(levels, least, most, bits, implementation="torch"), _inputs(levels)
        upstream = upstream.T.contiguous()

        def both_ways() -> None:
            encoder.zero_grad()
            encoder(points).backward(upstream)

        both_ways()
        return seconds(both_ways, 3)

    return [time_of(*shape) for shape in SHAPES.values()]


def _bare_access():
    import numba

    @numba.njit(parallel=True)
    def touch(slots, table, gradient):
        total = 0
        for level in numba.prange(len(table)):
            where, entries, sums, seen = slots[level], table[level], gradient[level], 0
            for i in range(len(where)):
                seen ^= entries[where[i]]
            for i in range(len(where)):
                sums[where[i]] += 1
            total += seen
        return total

    return touch


def _ours_and_limit(touch, levels: int, bits: int, least: int, most: int) -> tuple[float, float]:
    from neuralplane.field.kernels import hash_encode, reference, table_zeros

    points, upstream = _inputs(levels)
    table = table_zeros((levels, 2**bits, 2)).uniform_(-1e-4, 1e-4).requires_grad_()
    scales = torch.logspace(math.log10(least), math.log10(most), levels)

    def both_ways() -> None:
        hash_encode(points, table, scales).backward(upstream)

    both_ways()
    corners = torch.tensor(list(itertools.product((0, 1), repeat=3))).flip(1)
    slots = torch.stack([reference.hash_cells((points * x).long()[:, None] + corners, 2**bits) for x in scales])
    entries = [table_zeros(table.shape).numpy().view("int64")[..., 0] for _ in ("table", "gradient")]
    arguments = slots.flatten(1).numpy().astype("uint32"), *entries
    touch(*arguments)
    return seconds(both_ways, 15), seconds(lambda: touch(*arguments), 15)


def rows() -> list[Row]:
    touch, found = _bare_access(), []
    for (name, shape), theirs in zip(SHAPES.items(), ask_peer("NERFSTUDIO_PYTHON", __file__), strict=True):
        ours, limit = _ours_and_limit(touch, *shape)
        what = f"Encoding, {name} ({shape[0]} levels of 2^{shape[1]}), million points a second"
        for label, other in (what, theirs), ("The same, against bare memory access", limit):
            found.append((label, POINTS / ours / 1e6, POINTS / other / 1e6, other / ours))
    return found
