"""Levenberg–Marquardt under Student's t losses, with the points eliminated."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from neuralplane.base.jit import kernel
from neuralplane.base.parallel import parallel_map
from neuralplane.cameras.solver.estimate import Estimate

LEAST_DAMPING, MOST_DAMPING = 1e-9, 1e3
CAUTIOUS = 1e-6  # with more damping, a small gain says only that the step was short
FINISHED, SETTLED = 1e-3, 2e-2  # shares of the cost that a step gains: too little to go on, and little enough to trust
STILL = 1e-3  # radians that a step may turn the cameras, if what it gains comes from the points alone


class Rows(NamedTuple):
    """n measurements of k numbers each, in standard deviations. Each reads c shared unknowns and at most one point."""

    error: np.ndarray  # (n, k)
    columns: np.ndarray  # (n, c)
    by_shared: np.ndarray  # (n, k, c)
    point: np.ndarray | None = None  # (n,)
    by_point: np.ndarray | None = None  # (n, k, 3)
    reach: np.ndarray | float = 1e3  # the error at which a measurement counts half
    weight: np.ndarray | float = 1.0

    def trust(self) -> np.ndarray:
        return self.weight / (1 + np.einsum("nk,nk->n", self.error, self.error) / self.reach**2)

    def cost(self) -> float:
        squared = np.einsum("nk,nk->n", self.error, self.error)
        return float((self.weight * self.reach**2 * np.log1p(squared / self.reach**2)).sum())


Term = Callable[[Estimate], Rows]


class Solution(NamedTuple):
    estimate: Estimate
    settled: bool  # whether it is a minimum, and not just the best so far


@kernel
def _add_shared(
    error: np.ndarray,
    columns: np.ndarray,
    slopes: np.ndarray,
    trust: np.ndarray,
    hessian: np.ndarray,
    gradient: np.ndarray,
) -> None:
    for n in range(len(error)):
        for k in range(error.shape[1]):
            for i in range(columns.shape[1]):
                weighted, row = trust[n] * slopes[n, k, i], hessian[columns[n, i]]
                gradient[columns[n, i]] += weighted * error[n, k]
                for j in range(columns.shape[1]):
                    row[columns[n, j]] += weighted * slopes[n, k, j]


@kernel
def _add_points(
    error: np.ndarray,
    columns: np.ndarray,
    slopes: np.ndarray,
    trust: np.ndarray,
    point: np.ndarray,
    by_point: np.ndarray,
    blocks: np.ndarray,
    gradients: np.ndarray,
    ends: np.ndarray,
    partners: np.ndarray,
    couplings: np.ndarray,
) -> None:
    """Add to each point's block and gradient, and list from `ends` on how it is coupled to shared unknowns."""
    for n in range(len(error)):
        p = point[n]
        for k in range(error.shape[1]):
            for i in range(3):
                weighted = trust[n] * by_point[n, k, i]
                gradients[p, i] += weighted * error[n, k]
                for j in range(3):
                    blocks[p, i, j] += weighted * by_point[n, k, j]
                for j in range(columns.shape[1]):
                    couplings[ends[p] + j, i] += weighted * slopes[n, k, j]
        for j in range(columns.shape[1]):
            partners[ends[p] + j] = columns[n, j]
        ends[p] += columns.shape[1]


@kernel
def _eliminate(
    starts: np.ndarray,
    partners: np.ndarray,
    couplings: np.ndarray,
    inverses: np.ndarray,
    gradients: np.ndarray,
    out: np.ndarray,
) -> None:
    """Subtract the points' Schur complement from the upper triangle of `out`, whose last column is the gradient."""
    place, merged = np.full(len(out), -1), np.zeros((3, len(out) + 1))
    x, y, z = merged[0], merged[1], merged[2]
    for p in range(len(inverses)):
        used = np.unique(partners[starts[p] : starts[p + 1]]).astype(np.uint64)
        for i in range(len(used)):
            place[used[i]] = i
            x[i] = y[i] = z[i] = 0
        for entry in range(starts[p], starts[p + 1]):
            for axis in range(3):
                merged[axis, place[partners[entry]]] += couplings[entry, axis]
        m = inverses[p]
        for i in range(len(used)):
            a = m[0, 0] * x[i] + m[0, 1] * y[i] + m[0, 2] * z[i]
            b = m[1, 0] * x[i] + m[1, 1] * y[i] + m[1, 2] * z[i]
            c = m[2, 0] * x[i] + m[2, 1] * y[i] + m[2, 2] * z[i]
            row = out[used[i]]
            row[-1] -= a * gradients[p, 0] + b * gradients[p, 1] + c * gradients[p, 2]
            for j in range(np.uint64(i), np.uint64(len(used))):
                row[used[j]] -= a * x[j] + b * y[j] + c * z[j]


@kernel
def _coupled(starts: np.ndarray, partners: np.ndarray, couplings: np.ndarray, step: np.ndarray) -> np.ndarray:
    out = np.zeros((len(starts) - 1, 3))
    for p in range(len(out)):
        for entry in range(starts[p], starts[p + 1]):
            for axis in range(3):
                out[p, axis] += couplings[entry, axis] * step[partners[entry]]
    return out


def newton_step(all_rows: Sequence[Rows], size: int, points: int, damping: float) -> tuple[np.ndarray, np.ndarray]:
    """The damped, reweighted Gauss–Newton step of the shared unknowns and of the points."""
    system, gradient = np.zeros((size, size + 1)), np.zeros(size)
    blocks, gradients, starts = np.zeros((points, 3, 3)), np.zeros((points, 3)), np.zeros(points + 1, int)
    for rows in all_rows:
        if rows.point is not None:
            starts[1:] += np.cumsum(np.bincount(rows.point, minlength=points)) * rows.columns.shape[1]
    ends, partners, couplings = starts[:-1].copy(), np.zeros(starts[-1], int), np.zeros((starts[-1], 3))
    for rows in all_rows:
        (error, columns, slopes), trust = map(np.ascontiguousarray, rows[:3]), rows.trust()
        _add_shared(error, columns, slopes, trust, system, gradient)
        if rows.point is not None:
            point, by_point = np.ascontiguousarray(rows.point), np.ascontiguousarray(rows.by_point)
            _add_points(error, columns, slopes, trust, point, by_point, blocks, gradients, ends, partners, couplings)
    system[:, -1] = gradient
    # The constants hold what nothing measures: the world's own frame, and a view or a point without matches.
    np.fill_diagonal(system, system.diagonal() * (1 + damping) + 1e-4)
    inverses = np.linalg.inv(blocks + (damping * np.trace(blocks, axis1=1, axis2=2) + 1e-6)[:, None, None] * np.eye(3))
    _eliminate(starts, partners, couplings, inverses, gradients, system)
    step = -cho_solve(cho_factor(system[:, :-1].T, lower=True), system[:, -1])
    return step, -np.einsum("nij,nj->ni", inverses, gradients + _coupled(starts, partners, couplings, step))


def minimise(estimate: Estimate, terms: Sequence[Term], hosts: np.ndarray, steps: int) -> Solution:
    """It never raises the cost: where no step can be found, the estimate stays."""

    def measure(at: Estimate) -> tuple[list[Rows], float]:
        all_rows = parallel_map(lambda term: term(at), terms)
        return all_rows, sum(rows.cost() for rows in all_rows)

    (all_rows, cost), damping, gain, turn = measure(estimate), LEAST_DAMPING, np.inf, np.inf
    while steps and damping < MOST_DAMPING:
        try:
            tried = estimate.stepped_with_points(*newton_step(all_rows, estimate.size, len(hosts), damping), hosts)
            tried_rows, tried_cost = measure(tried)
        except LinAlgError, ValueError:  # rounding has made the system indefinite, or a number is not finite
            tried_cost = np.inf
        gain = (cost - tried_cost) / max(cost, 1)
        if not gain >= 0:
            damping *= 100
            continue
        turn = np.abs(tried.rotations - estimate.rotations).max()
        estimate, all_rows, cost = tried, tried_rows, tried_cost
        if gain <= FINISHED and damping <= CAUTIOUS:
            break
        steps, damping = steps - 1, max(damping / 10, LEAST_DAMPING)
    return Solution(estimate, bool(abs(gain) <= SETTLED or turn < STILL))
