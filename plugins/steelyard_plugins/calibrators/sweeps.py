"""Iterative proportional fitting: the short way to raking's weights on margins alone.

The kernels allocate nothing and keep to plain loops, since a user's first run waits for them.
"""

import math
from typing import Any

import numpy as np

import steelyard as sy

_MOST_SWEEPS = 200
_MEMORY = 12  # past sweeps that an extrapolation draws on


def sweep(problem: sy.CalibrationProblem) -> sy.Floats | None:
    """The raked weights, or None if the problem is not for sweeps or they converge too slowly."""
    blocks, (lower, upper) = problem.x.blocks, problem.bounds
    if blocks is None or problem.x.numeric.size or problem.q is not None or not problem.x.levels:
        return None
    weights, levels = problem.weights.copy(), problem.x.levels
    # The kernel knows the miss before its last sweep, which usually gains a digit more.
    for threshold in (4 * problem.aim, problem.aim / 2):
        by_level, by_cell = np.zeros((2 * _MEMORY + 6, levels)), np.empty((2, blocks.starts[-1]))
        settled = _sweep(*blocks, problem.totals, threshold, weights, by_level, by_cell)
        if problem.misses(weights).max() <= problem.aim:
            break
        if not settled or threshold < problem.aim:
            return None
    if not problem.bounded:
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
    by_level: sy.Floats,
    by_cell: sy.Floats,
) -> bool:
    """Fit each block's small table in turn, and extrapolate between sweeps (Anderson, 1965).

    `logs` are the levels' log factors, and `applied` those that `weights` already hold. The rows
    catch up only when another block needs their sums, so a single block reads them just twice.
    """
    logs, applied, before, ratios = by_level[0], by_level[1], by_level[2], by_level[3]
    table, factors, blocks = by_cell[0], by_cell[1], len(cells)
    known: Any = np.int64(0)  # a plain 0 would have `_extrapolate` compiled twice
    best, worst = np.inf, np.inf
    for turn in range(_MOST_SWEEPS):
        worst = 0.0
        for block in range(blocks):
            # Only the block before this one has moved, unless an extrapolation moved them all.
            moved = blocks - 1 if block == 0 and known > 1 else 1
            for lag in range(moved if blocks > 1 or turn == 0 else 0, 0, -1):
                other = (block - lag) % blocks
                _due(columns, starts, other, logs, applied, ratios, factors)
                _settle(columns, starts, other, logs, applied)
                for c in range(starts[block + 1] - starts[block]):
                    table[c] = 0.0
                for i in range(len(weights)):
                    weights[i] *= factors[cells[other, i]]
                    table[cells[block, i]] += weights[i]
            _due(columns, starts, block, logs, applied, ratios, factors)
            miss = _fit_margins(columns, starts, block, table, factors, totals, logs, ratios)
            worst = miss if miss > worst else worst
        if not worst > tolerance:
            break
        if worst > 2 * best or worst > 0.5 or known > _MEMORY:
            known = 0  # far from the answer, or led astray: start again from plain sweeps
        best = worst if worst < best else best
        _extrapolate(logs, before, by_level[4:], known)
        known += 1
    _due(columns, starts, blocks - 1, logs, applied, ratios, factors)
    for i in range(len(weights)):
        weights[i] *= factors[cells[blocks - 1, i]]
    return worst <= tolerance


@sy.kernel
def _due(
    columns: sy.Integers,
    starts: sy.Integers,
    block: int,
    logs: sy.Floats,
    applied: sy.Floats,
    ratios: sy.Floats,
    factors: sy.Floats,
) -> None:
    """Fill `factors` with the one that each cell of a block is still due."""
    size, factors[0] = 1, 1.0
    for j in range(columns.shape[1]):
        first = columns[starts[block], j]
        if first < 0:
            break
        levels = columns[starts[block + 1] - 1, j] + 1 - first
        for level in range(levels):
            ratios[level] = math.exp(logs[first + level] - applied[first + level])
        for row in range(size - 1, -1, -1):  # from the far end, so that it can be done in place
            factor = factors[row]
            for level in range(levels):
                factors[np.uint64(row * levels + level)] = factor * ratios[level]
        size *= levels


@sy.kernel
def _settle(
    columns: sy.Integers, starts: sy.Integers, block: int, logs: sy.Floats, applied: sy.Floats
) -> None:
    for j in range(columns.shape[1]):
        first, final = columns[starts[block], j], columns[starts[block + 1] - 1, j]
        for level in range(0 if first < 0 else final + 1 - first):
            applied[first + level] = logs[first + level]


@sy.vector_kernel
def _fit_margins(
    columns: sy.Integers,
    starts: sy.Integers,
    block: int,
    table: sy.Floats,
    work: sy.Floats,
    totals: sy.Floats,
    logs: sy.Floats,
    ratios: sy.Floats,
) -> float:
    """Update `logs` to fit each margin of `table` times `work` once, and return the largest miss.

    A fitted margin is summed out before the next, so all of them cost little more than one.
    """
    size, miss = starts[block + 1] - starts[block], 0.0
    for c in range(size):
        work[c] *= table[c]
    for j in range(columns.shape[1] - 1, -1, -1):
        first = columns[starts[block], j]
        if first < 0:
            continue
        levels = columns[starts[block + 1] - 1, j] + 1 - first
        size //= levels
        for level in range(levels):
            ratios[level] = 0.0
        for row in range(size):
            for level in range(levels):
                ratios[level] += work[np.uint64(row * levels + level)]
        for level in range(levels):
            ratio = ratios[level] = (
                totals[first + level] / ratios[level] if ratios[level] > 0 else 1.0
            )
            logs[first + level] += math.log(ratio)
            miss = abs(ratio - 1) if abs(ratio - 1) > miss else miss
        for row in range(size):
            total = 0.0
            for level in range(levels):
                total += work[np.uint64(row * levels + level)] * ratios[level]
            work[row] = total
    return miss


@sy.kernel
def _extrapolate(logs: sy.Floats, before: sy.Floats, history: sy.Floats, known: int) -> None:
    """Move `logs` to the mix of recent sweeps' results whose step would be smallest.

    The first two rows of `history` are the last sweep's step and result. Each later pair is the
    change in both from sweep to sweep, combined so that the changes of step are orthonormal.
    """
    new, count = 2 * known, len(logs)
    for c in range(count):
        step = logs[c] - before[c]
        history[new, c], history[new + 1, c] = step - history[0, c], logs[c] - history[1, c]
        history[0, c], history[1, c] = step, logs[c]
    for old in range(2, new + 1, 2):
        along, share = 0.0, 0.0
        for c in range(count):
            along += history[old, c] * history[new, c]
        if old == new:  # taking this much of itself leaves it a length of 1
            along = 1 - 1 / math.sqrt(along) if along > 1e-28 else 1.0
        for c in range(count):
            history[new, c] -= along * history[old, c]
            history[new + 1, c] -= along * history[old + 1, c]
            share += history[old, c] * history[0, c]
        for c in range(count):
            logs[c] -= share * history[old + 1, c]
    for c in range(count):
        before[c] = logs[c]
