"""Iterative proportional fitting: the short way to raking's weights on margins alone."""

import numpy as np

import steelyard as sy

_MOST_SWEEPS = 200
_MEMORY = 12  # past sweeps that an extrapolation draws on


def sweep(problem: sy.CalibrationProblem) -> sy.Floats | None:
    """The raked weights, or None if the problem is not for sweeps or they converge too slowly."""
    blocks, (lower, upper) = problem.x.blocks, problem.bounds
    if blocks is None or problem.x.numeric.size or problem.q is not None or not problem.x.levels:
        return None
    weights = problem.weights.copy()
    # The kernel knows the miss before its last sweep, which usually gains a digit more.
    for threshold in (4 * problem.aim, problem.aim / 2):
        settled = _sweep(*blocks, problem.totals, threshold, weights)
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
) -> bool:
    """Fit each block's small table in turn, and extrapolate between sweeps (Anderson, 1965).

    `logs` are the levels' log factors, and `applied` those that `weights` already hold. The rows
    catch up only when another block needs their sums, so a single block reads them just twice.
    """
    blocks, count = len(cells), len(totals)
    logs, applied, before = np.zeros(count), np.zeros(count), np.zeros(count)
    history = np.zeros((_MEMORY + 1, 2, count))
    known, best = 0, np.inf
    table, behind = np.zeros(0), np.ones(blocks, dtype=np.bool_)
    for _ in range(_MOST_SWEEPS):
        worst = 0.0
        for c in range(count):
            before[c] = logs[c]
        for block in range(blocks):
            if blocks > 1 or len(table) == 0:
                table = np.zeros(starts[block + 1] - starts[block])
                last = (block - 1) % blocks
                for other in range(blocks):
                    if behind[other] and other != block and other != last:
                        _catch_up(
                            weights, cells[other], _due(columns, starts, other, logs, applied, True)
                        )
                        behind[other] = False
                factors, source, cell = (
                    _due(columns, starts, last, logs, applied, True),
                    cells[last],
                    cells[block],
                )
                for i in range(len(weights)):
                    weight = weights[i] * factors[source[i]]
                    weights[i] = weight
                    table[cell[i]] += weight
                behind[last] = False
            work = _due(columns, starts, block, logs, applied, False)
            for c in range(len(work)):
                work[c] *= table[c]
            first, final = columns[starts[block]], columns[starts[block + 1] - 1]
            worst = max(worst, _fit_margins(work, first, final, totals, logs))
            behind[block] = True
        if not worst > tolerance:
            break
        if worst > min(2 * best, 0.5) or known > _MEMORY:
            known = 0  # far from the answer, or led astray: start again from plain sweeps
        best = min(best, worst)
        _extrapolate(logs, before, history, known)
        if known:
            behind[:] = True
        known += 1
    for block in range(blocks):
        if behind[block]:
            _catch_up(weights, cells[block], _due(columns, starts, block, logs, applied, True))
    return worst <= tolerance


@sy.kernel
def _catch_up(weights: sy.Floats, cell: sy.Integers, factors: sy.Floats) -> None:
    for i in range(len(weights)):
        weights[i] *= factors[cell[i]]


@sy.kernel
def _due(
    columns: sy.Integers,
    starts: sy.Integers,
    block: int,
    logs: sy.Floats,
    applied: sy.Floats,
    settle: bool,
) -> sy.Floats:
    """The factor that each cell of a block is still due. With `settle` it counts as applied."""
    first, final = columns[starts[block]], columns[starts[block + 1] - 1]
    factors = np.ones(starts[block + 1] - starts[block])
    size = 1
    for j in range(len(first)):
        if first[j] < 0:
            break
        levels = final[j] + 1 - first[j]
        ratios = np.empty(levels)
        for level in range(levels):
            column = first[j] + level
            ratios[level] = np.exp(logs[column] - applied[column])
            if settle:
                applied[column] = logs[column]
        for row in range(size - 1, -1, -1):  # from the far end, so that it can be done in place
            part, factor = factors[row * levels : (row + 1) * levels], factors[row]
            for level in range(levels):
                part[level] = factor * ratios[level]
        size *= levels
    return factors


@sy.kernel
def _fit_margins(
    table: sy.Floats, first: sy.Integers, final: sy.Integers, totals: sy.Floats, logs: sy.Floats
) -> float:
    """Update `logs` to fit each margin of `table` once, and return the largest miss met.

    A fitted margin is summed out before the next, so all of them cost little more than one.
    """
    size, miss = len(table), 0.0
    for j in range(len(first) - 1, -1, -1):
        if first[j] < 0:
            continue
        levels = final[j] + 1 - first[j]
        ratios = np.zeros(levels)
        size //= levels
        for row in range(size):
            part = table[row * levels : (row + 1) * levels]
            for level in range(levels):
                ratios[level] += part[level]
        for level in range(levels):
            column = first[j] + level
            ratios[level] = totals[column] / ratios[level] if ratios[level] > 0 else 1.0
            logs[column] += np.log(ratios[level])
            miss = max(miss, abs(ratios[level] - 1))
        for row in range(size):
            part, total = table[row * levels : (row + 1) * levels], 0.0
            for level in range(levels):
                total += part[level] * ratios[level]
            table[row] = total
    return miss


@sy.kernel
def _extrapolate(logs: sy.Floats, before: sy.Floats, history: sy.Floats, known: int) -> None:
    """Move `logs` to the mix of recent sweeps' results whose step would be smallest.

    `history[0]` is the last sweep's step and result. The rest are the changes in both from sweep
    to sweep, combined so that the changes of step are orthonormal.
    """
    latest, new, count = history[0], history[known], len(logs)
    for c in range(count):
        step = logs[c] - before[c]
        new[0, c], new[1, c] = step - latest[0, c], logs[c] - latest[1, c]
        latest[0, c], latest[1, c] = step, logs[c]
    for k in range(1, known + 1):
        old, along, share = history[k], 0.0, 0.0
        for c in range(count):
            along += old[0, c] * new[0, c]
        for part in range(2):
            for c in range(count):
                if k < known:
                    new[part, c] -= along * old[part, c]
                else:
                    new[part, c] *= 1 / np.sqrt(along) if along > 1e-28 else 0.0
        for c in range(count):
            share += old[0, c] * latest[0, c]
        for c in range(count):
            logs[c] -= share * old[1, c]
