"""Iterative proportional fitting: the short way to raking's weights on margins alone."""

import numpy as np

import steelyard as sy

_MOST_SWEEPS = 200


def sweep(problem: sy.CalibrationProblem) -> sy.Floats | None:
    """The raked weights, or None if the problem is not for sweeps or they converge too slowly."""
    blocks, (lower, upper) = problem.x.blocks, problem.bounds
    if blocks is None or problem.x.numeric.size or problem.q is not None:
        return None
    weights = problem.weights.copy()
    _sweep(*blocks, problem.totals, problem.tolerance / 2, weights)
    if not problem.misses(weights).max() <= problem.tolerance:
        return None
    if np.all((lower <= 0) & (upper == np.inf)):
        return weights
    ratios = weights / problem.weights  # bounds that do not bind change nothing
    return weights if np.all((lower <= ratios) & (ratios <= upper)) else None


@sy.kernel
def _sweep(
    cells: sy.Integers,
    starts: sy.Integers,
    columns: sy.Integers,
    totals: sy.Floats,
    tolerance: float,
    weights: sy.Floats,
) -> None:
    """Fit each block's small table in turn. One row pass applies a fit and fills the next table."""
    applied, factors = cells[0], np.ones(starts[1])
    alone = len(cells) == 1
    for _ in range(1 if alone else _MOST_SWEEPS):
        worst = 0.0
        for block in range(len(cells)):
            cell = cells[block]
            table = np.zeros(starts[block + 1] - starts[block])
            for i in range(len(weights)):
                weight = weights[i] * factors[applied[i]]
                weights[i] = weight
                table[cell[i]] += weight
            applied, factors = cell, np.ones(len(table))
            first, last = columns[starts[block]], columns[starts[block + 1] - 1]
            for _ in range(_MOST_SWEEPS if alone else 1):
                miss = _fit_margins(table, factors, first, last, totals)
                if miss <= tolerance:
                    break
            worst = max(worst, miss)
        if worst <= tolerance:
            break
    for i in range(len(weights)):
        weights[i] *= factors[applied[i]]


@sy.kernel
def _fit_margins(
    table: sy.Floats, factors: sy.Floats, first: sy.Integers, last: sy.Integers, totals: sy.Floats
) -> float:
    """Update `factors` to fit each margin of `table` once, and return the largest miss met.

    A fitted margin is summed out before the next, so all of them cost little more than one.
    """
    work = np.empty(len(table))
    for c in range(len(table)):
        work[c] = table[c] * factors[c]
    margins = 0
    while margins < len(first) and first[margins] >= 0:
        margins += 1
    ratios = np.zeros(len(totals))
    size, miss = len(work), 0.0
    for j in range(margins - 1, -1, -1):
        ratio = ratios[first[j] : last[j] + 1]
        levels = len(ratio)
        size //= levels
        for row in range(size):
            part = work[row * levels : (row + 1) * levels]
            for level in range(levels):
                ratio[level] += part[level]
        for level in range(levels):
            ratio[level] = totals[first[j] + level] / ratio[level] if ratio[level] > 0 else 1.0
            miss = max(miss, abs(ratio[level] - 1))
        for row in range(size):
            part, total = work[row * levels : (row + 1) * levels], 0.0
            for level in range(levels):
                total += part[level] * ratio[level]
            work[row] = total
    work[0] = 1.0
    for j in range(margins):  # spread the ratios back over the cells, from the far end
        ratio = ratios[first[j] : last[j] + 1]
        levels = len(ratio)
        for row in range(size - 1, -1, -1):
            part, factor = work[row * levels : (row + 1) * levels], work[row]
            for level in range(levels):
                part[level] = factor * ratio[level]
        size *= levels
    for c in range(len(table)):
        factors[c] *= work[c]
    return miss
