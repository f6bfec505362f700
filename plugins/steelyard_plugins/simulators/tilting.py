"""Tilting probabilities to totals: p exp(tilt / priority), scaled to add up to 1 in each row.

The tilt minimizes the convex function sum(q log sum(p exp(tilt / q))) - tilt . totals.
The kernels use loops only, since numba takes seconds to compile array expressions.
"""

from typing import Any

import numpy as np

import steelyard as sy

_ROUNDS = 300


def tilted(
    chances: sy.Floats, priorities: sy.Floats, starts: Any, totals: sy.Floats, tolerance: float
) -> tuple[sy.Floats, sy.Floats, sy.Flags]:
    """For runs of rows: the new probabilities, each run's tilt, and whether it met its totals."""
    out, tilts = np.empty_like(chances), np.zeros(totals.shape)
    empty = starts[1:] == starts[:-1]
    met = empty & (np.abs(totals).max(axis=1) <= tolerance)
    negative = totals.min(axis=1) < 0
    if negative.any():
        out[:] = chances
    runs = np.flatnonzero(~empty & ~negative)
    _solve(chances, priorities, starts, runs, totals, tolerance, out, tilts, met)
    return out, tilts, met


@sy.kernel
def _solve(
    chances: sy.Floats,
    priorities: sy.Floats,
    starts: Any,
    runs: Any,
    totals: sy.Floats,
    tolerance: float,
    out: sy.Floats,
    tilts: sy.Floats,
    met: sy.Flags,
) -> None:
    """Newton's method, with steps kept within a radius that grows while they succeed."""
    size = totals.shape[1]
    miss, step, curve = np.empty(size), np.empty(size), np.empty((size, size))
    for run in runs:
        rows, wanted, tilt = slice(starts[run], starts[run + 1]), totals[run], tilts[run]
        lowest, highest = np.inf, 0.0
        for priority in priorities[rows]:
            lowest, highest = min(lowest, priority), max(highest, priority)
        ridge = 1e-12 * (rows.stop - rows.start) / highest
        radius, before, longest = 2 * lowest, np.inf, 0.0
        for _ in range(_ROUNDS):
            if not _evaluate(chances[rows], priorities[rows], wanted, tilt, out[rows], miss, curve):
                break
            worst, length, slope = 0.0, 0.0, 0.0
            for k in range(size):
                worst = max(worst, abs(miss[k]) - 1e-11 * wanted[k])
                length += miss[k] * miss[k]
                slope += miss[k] * step[k]
            if worst <= tolerance:
                met[run] = True
                break
            if length >= before and slope > 0:  # it overshot, so go half of the way back
                radius = longest = longest / 2
                for k in range(size):
                    step[k] /= 2
                    tilt[k] -= step[k]
                continue
            radius, before = max(radius, 2 * longest), length
            longest = _newton(curve, miss, wanted, ridge, step)
            scale = min(1.0, radius / longest)
            longest *= scale
            for k in range(size):
                step[k] *= scale
                tilt[k] += step[k]


@sy.kernel
def _evaluate(
    chances: sy.Floats,
    priorities: sy.Floats,
    totals: sy.Floats,
    tilt: sy.Floats,
    out: sy.Floats,
    miss: sy.Floats,
    curve: sy.Floats,
) -> bool:
    """Fill in the probabilities, the gradient and the Hessian's part below the diagonal.

    False if a row can have none of the levels that are wanted.
    """
    size, priority, top = len(totals), np.nan, -np.inf
    factors = np.empty(size)
    for k in range(size):
        top, miss[k] = max(top, tilt[k]), 0.0
        for j in range(k):
            curve[k, j] = 0
    for i in range(len(chances)):
        if priorities[i] != priority:
            priority = priorities[i]
            for k in range(size):
                factors[k] = np.exp((tilt[k] - top) / priority) if totals[k] > 0 else 0
        total = 0.0
        for k in range(size):
            out[i, k] = chances[i, k] * factors[k]
            total += out[i, k]
        if total < 1e-200:  # the favoured levels are closed to it, and the others underflowed
            best, total = -np.inf, 0.0
            for k in range(size):
                if chances[i, k] > 0 and totals[k] > 0:
                    best = max(best, tilt[k])
            for k in range(size):
                if chances[i, k] > 0 and totals[k] > 0:
                    out[i, k] = chances[i, k] * np.exp((tilt[k] - best) / priority)
                    total += out[i, k]
            if total == 0:
                return False
        scale, softness = 1 / total, 1 / priority
        for k in range(size):
            own = out[i, k] = min(out[i, k] * scale, 1.0)
            miss[k] += own
            for j in range(k):
                curve[k, j] += own * softness * out[i, j]
    for k in range(size):
        miss[k] -= totals[k]
    return True


@sy.kernel
def _newton(
    curve: sy.Floats, miss: sy.Floats, totals: sy.Floats, ridge: float, step: sy.Floats
) -> float:
    """Fill in the step, and give its longest part. `curve` is used up.

    The Hessian is a graph's Laplacian, so the largest level is held still, and then the mean.
    """
    size, held = len(miss), 0
    for k in range(size):
        held = k if totals[k] > totals[held] else held
        curve[k, k], step[k] = ridge, -miss[k]
        for j in range(k):
            weight = curve[k, j]
            curve[k, j] = curve[j, k] = -weight
            curve[k, k] += weight
            curve[j, j] += weight
    curve[held, held] += 1e100
    for k in range(size):
        for row in range(k + 1, size):
            ratio = curve[row, k] / curve[k, k]
            step[row] -= ratio * step[k]
            for j in range(k, size):
                curve[row, j] -= ratio * curve[k, j]
    mean, count, longest = 0.0, 0, 0.0
    for k in range(size - 1, -1, -1):
        for j in range(k + 1, size):
            step[k] -= curve[k, j] * step[j]
        step[k] /= curve[k, k]
        mean, count = mean + step[k], count + (totals[k] > 0)
    for k in range(size):
        step[k] = step[k] - mean / count if totals[k] > 0 else 0
        longest = max(longest, abs(step[k]))
    return longest
