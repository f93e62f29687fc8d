"""An exact solver for weighted Laplacians on a pixel grid: multifrontal elimination in nested-dissection order.

It is twice as quick as LAPACK's banded Cholesky, and the weights vary too much for iterative methods.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from neuralplane.base.jit import kernel

LEAF_PIXELS = 12


class Fronts(NamedTuple):
    """A front is a line that cuts a box in two, or a whole small box. It comes after those inside its box."""

    rank: np.ndarray  # (pixels,) when each pixel is eliminated
    members: np.ndarray  # for each front, rising: its own ranks, those around its box, and `pixels` for the load
    starts: np.ndarray  # (F + 1,) into `members`
    own: np.ndarray  # (F,) how many of the members it eliminates
    children: np.ndarray  # (F,) 0 or 2


@lru_cache(4)
def _dissect(height: int, width: int) -> Fronts:
    pixels = height * width
    number = np.pad(np.arange(pixels).reshape(height, width), 1, constant_values=pixels)
    found: list[tuple[np.ndarray, np.ndarray, int]] = []

    def visit(framed: np.ndarray) -> None:
        framed = framed if len(framed) >= framed.shape[1] else framed.T
        inside, middle = framed[1:-1, 1:-1], len(framed) // 2
        around = np.concatenate([framed[0, 1:-1], framed[-1, 1:-1], framed[1:-1, 0], framed[1:-1, -1], [pixels]])
        if inside.size <= LEAF_PIXELS:
            return found.append((inside.ravel(), around, 0))
        visit(framed[: middle + 1])
        visit(framed[middle:])
        found.append((framed[middle, 1:-1], around, 2))

    visit(number)
    own, around, children = zip(*found, strict=True)
    rank = np.argsort(np.concatenate([*own, [pixels]]))
    members = [np.unique(rank[np.concatenate(both)]) for both in zip(own, around, strict=True)]
    starts = np.cumsum([0, *map(len, members)])
    return Fronts(rank[:-1], np.concatenate(members), starts, np.array([len(x) for x in own]), np.array(children))


@kernel
def _eliminate(front: np.ndarray, own: int, inverse: np.ndarray) -> None:
    """Gaussian elimination of the first `own` unknowns, on the upper triangle. Four pivots share each pass."""
    size = np.uint64(front.shape[1])  # unsigned indices spare the check for negative ones, so the loops vectorise
    row = np.zeros(front.shape[1])  # apart from `front`, so that they cannot overlap
    for i in range(front.shape[1] - 1):
        pivots = min(i, own)
        for k in range(0, pivots - 3, 4):
            p, q = front[k, i] * inverse[k], front[k + 1, i] * inverse[k + 1]
            r, s = front[k + 2, i] * inverse[k + 2], front[k + 3, i] * inverse[k + 3]
            for j in range(np.uint64(i), size):
                row[j] -= p * front[k, j] + q * front[k + 1, j] + r * front[k + 2, j] + s * front[k + 3, j]
        for k in range(pivots - pivots % 4, pivots):
            p = front[k, i] * inverse[k]
            for j in range(np.uint64(i), size):
                row[j] -= p * front[k, j]
        for j in range(np.uint64(i), size):
            front[i, j] += row[j]
            row[j] = 0
        if i < own:
            inverse[i] = 1 / front[i, i]


@kernel
def _solve(
    fronts: Fronts, diagonal: np.ndarray, load: np.ndarray, partners: np.ndarray, bonds: np.ndarray, room: np.ndarray
) -> np.ndarray:
    """All by rank. `room` has a row for the front in hand, then a stack of what earlier ones leave to their parents."""
    members, starts, own, pixels = fronts.members, fronts.starts, fronts.own, len(diagonal)
    place, inverse, waiting = np.empty(pixels + 1, np.uint64), np.empty(pixels), np.empty(len(room), np.int64)
    factor, depth, filled = np.empty((own * (starts[1:] - starts[:-1])).sum()), 0, np.uint64(0)
    one = np.uint64(1)
    for f in range(len(own)):
        ranks, size = members[starts[f] : starts[f + 1]], starts[f + 1] - starts[f]
        room[0, : size * size] = 0
        front = room[0, : size * size].reshape(size, size)
        for i in range(size):
            place[ranks[i]] = i
        for i in range(own[f]):
            front[i, i], front[i, size - 1] = diagonal[ranks[i]], load[ranks[i]]
            for k in range(4):
                if partners[ranks[i], k] > ranks[i]:
                    front[i, place[partners[ranks[i], k]]] = -bonds[ranks[i], k]
        for _ in range(fronts.children[f]):
            child, read = waiting[depth], np.uint64(0)
            places = place[members[starts[child] + own[child] : starts[child + 1]]]
            for i in range(len(places) - 1):
                for j in range(np.uint64(i), np.uint64(len(places))):
                    front[places[i], places[j]] += room[depth, read]
                    read += one
            depth -= 1
        _eliminate(front, own[f], inverse[ranks[0] :])
        depth += 1
        waiting[depth], written = f, np.uint64(0)
        for i in range(size - 1):
            for j in range(np.uint64(i), np.uint64(size)):
                if i < own[f]:
                    factor[filled] = front[i, j]
                    filled += one
                else:
                    room[depth, written] = front[i, j]
                    written += one
    values = np.full(pixels + 1, -1.0)
    for f in range(len(own) - 1, -1, -1):
        known = values[members[starts[f] : starts[f + 1]]]
        for i in range(own[f] - 1, -1, -1):
            filled -= np.uint64(len(known) - i)
            total = 0.0
            for j in range(one, np.uint64(len(known) - i)):
                total -= factor[filled + j] * known[np.uint64(i) + j]
            values[members[starts[f] + i]] = known[i] = total * inverse[members[starts[f] + i]]
    return values


def solve_grid(down: np.ndarray, right: np.ndarray, weight: np.ndarray, load: np.ndarray) -> np.ndarray:
    """The x (h, w) with (L + diag(weight)) x = load. L has the bonds `down` (h - 1, w) and `right` (h, w - 1)."""
    fronts = _dissect(*weight.shape)
    rank = fronts.rank.reshape(weight.shape)
    partners, bonds = np.full((rank.size, 4), -1), np.zeros((rank.size, 4))
    ends = (rank[:-1], rank[1:], down), (rank[:, :-1], rank[:, 1:], right)
    for axis, (first, second, bond) in enumerate(ends):
        partners[first, axis], partners[second, axis + 2] = second, first
        bonds[first, axis] = bonds[second, axis + 2] = bond
    diagonal, loads = np.empty((2, rank.size))
    diagonal[rank], loads[rank] = weight, load
    room = np.empty((rank.size.bit_length() + 2, np.diff(fronts.starts).max() ** 2))
    return _solve(fronts, diagonal + bonds @ np.ones(4), loads, partners, bonds, room)[rank]
