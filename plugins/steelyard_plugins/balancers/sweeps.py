"""One pass of proportional scaling over all totals.

A cell a becomes a * exp(sign(a) * m), where m is the sum of its totals' multipliers. A sweep goes
from the multipliers to better ones, and lowers the dual objective sum|x| - multipliers . totals.
It is told if it is likely to be the `last`, in case it can save a pass by writing the cells.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import steelyard as sy


class Swept(NamedTuple):
    multipliers: sy.Floats
    objective: float
    miss: float  # the largest relative one


def checked(
    problem: sy.BalancingProblem,
    cells: Callable[[], sy.Floats],
    multipliers: sy.Floats,
    objective: float,
    miss: float,
) -> Swept:
    """Misses met on the way only hint at those that are left, which are measured near the end."""
    if miss < 30 * problem.tolerance:
        miss = problem.misses(problem.sums(cells())).max()
    return Swept(multipliers, objective, miss)


@sy.vector_kernel
def _factor(added: float, taken: float, total: float) -> float:
    """The f with added * f - taken / f = total, or 1 if there is none."""
    root = np.hypot(total, 2 * np.sqrt(added) * np.sqrt(taken)) if taken else abs(total)
    factor = (total + root) / (2 * added) if total > 0 else 2 * taken / (root - total)
    return factor if 0 < factor < np.inf else 1.0


def _logs(added: sy.Floats, taken: sy.Floats, totals: sy.Floats) -> sy.Floats:
    factors = np.empty(len(totals))
    _fill_factors(added, taken, totals, factors)
    return np.log(factors)


@sy.vector_kernel
def _fill_factors(added: sy.Floats, taken: sy.Floats, totals: sy.Floats, out: sy.Floats) -> None:
    for k in range(len(totals)):
        out[k] = _factor(added[k], taken[k], totals[k])


class MatrixSweep:
    """Rows and columns of a dense or sparse matrix, which is read once and never written.

    With totals, each row's factor is found while the row is in cache, so the state is the columns'
    multipliers. With accounts, a row has the inverse factor of its column.
    """

    def __init__(self, problem: sy.BalancingProblem) -> None:
        assert problem.grid and problem.grid.sides
        self._problem, self._grid = problem, problem.grid
        rows, columns = problem.grid.sides
        self._rows, self.ids = rows.ids[:, 0], columns.ids[0]
        self._accounts, self._sign = rows.sign != columns.sign, columns.sign
        self._signed = not problem.start.all_positive and bool(problem.cells.min(initial=0) < 0)
        self._u = np.ones(len(self._rows))
        self._cells = np.empty(len(problem.cells))
        self._room = _aligned_rows(4, len(self.ids))
        self.start = np.zeros(len(self.ids))
        if self._accounts:
            self._row_of = np.argsort(self._rows)[self.ids]
            self._inner = np.abs(self._diagonal())
        else:
            added, taken = problem.start.added[self.ids], problem.start.taken[self.ids]
            self.start = _logs(added, taken, problem.totals[self.ids])

    def __call__(self, multipliers: sy.Floats, last: bool) -> Swept:
        problem, u, v = self._problem, self._u, np.exp(multipliers)
        self._point, self._written = multipliers, last
        totals, aims = problem.totals[self.ids], problem.totals[self._rows]
        if self._accounts:
            u[self._row_of], totals = 1 / v, self._sign * totals
        across, (added, taken) = self._scale(v, aims, self._cells if last else self._cells[:0])
        objective = added.sum() + taken.sum() - multipliers @ totals
        gross = np.zeros(len(problem.totals))
        if self._accounts:
            added, taken = added + across[1, self._row_of], taken + across[0, self._row_of]
            gross[self.ids] = (added + taken) / 2
            # Each cell is moved by both its accounts, so each goes half the way.
            outer = np.maximum([added - self._inner, taken - self._inner], 0)
            step = _logs(outer[0], outer[1], totals) / 2
        else:
            gross[self.ids], objective = added + taken, objective - np.log(u) @ aims
            step = _logs(added, taken, totals)
        misses = np.abs(added - taken - totals) / problem.scales(gross)[self.ids]
        return Swept(multipliers + step, objective, misses.max())

    def cells(self) -> sy.Floats:
        """As they were where the last sweep began."""
        if not self._written:
            self(self._point, last=True)
        return self._cells

    def _scale(self, v: sy.Floats, aims: sy.Floats, out: sy.Floats) -> tuple[sy.Floats, sy.Floats]:
        """What the scaled cells add to each row and take from it, and the same for the columns."""
        cells, grid, across = self._problem.cells, self._grid, np.empty((2, len(aims)))
        rows = self._u, aims, across, not self._accounts, self._signed
        self._room.fill(0)
        if grid.indices is None:
            factors, inverses, added, taken = self._room[:, : len(v)]
            factors[:], inverses[:] = v, 1 / v
            _scale_dense(cells, factors, inverses, added, taken, out, *rows)
        else:
            # A sparse row jumps between columns, so each factor shares a cache line with its sum.
            positive, negative = self._room.reshape(2, -1)[:, : 2 * len(v)]
            positive[::2], negative[::2] = v, 1 / v
            _scale_sparse(cells, grid.indptr, grid.indices, positive, negative, out, *rows)
            added, taken = positive[1::2], negative[1::2]
        return across, np.array([added * v, taken / v])

    def _diagonal(self) -> sy.Floats:
        """For each column, the cell in its account's own row."""
        cells, grid, columns = self._problem.cells, self._grid, np.arange(len(self.ids))
        if grid.indices is None:
            return cells[grid.indptr[self._row_of] + columns]
        from scipy.sparse import csr_array

        table = csr_array((cells, grid.indices, grid.indptr), (len(columns), len(columns)))
        return table[self._row_of, columns]


def _aligned_rows(count: int, width: int) -> sy.Floats:
    """Rows of at least this width that each start on a cache line, as vector instructions like."""
    padded = -(-width // 8) * 8
    room = np.zeros(count * padded + 8)
    first = -room.ctypes.data % 64 // 8
    return room[first : first + count * padded].reshape(count, padded)


@sy.vector_kernel
def _scale_dense(
    cells: sy.Floats,
    factors: sy.Floats,
    inverses: sy.Floats,
    up: sy.Floats,
    under: sy.Floats,
    out: sy.Floats,
    u: sy.Floats,
    totals: sy.Floats,
    across: sy.Floats,
    refit: bool,
    signed: bool,
) -> None:
    """`up` and `under` gather the columns' positive and negative cells, scaled by their rows."""
    width = len(factors)
    for i in range(len(u)):
        row, into = cells[i * width : (i + 1) * width], out[i * width : (i + 1) * width]
        added = taken = 0.0
        if signed:
            for j in range(width):
                added += max(row[j], 0.0) * factors[j]
                taken -= min(row[j], 0.0) * inverses[j]
        else:
            for j in range(width):
                added += row[j] * factors[j]
        if refit:
            u[i] = _factor(added, taken, totals[i])
        factor, back = u[i], 1 / u[i]
        across[0, i], across[1, i] = added * factor, taken * back
        if taken:
            for j in range(width):
                up[j] += max(row[j], 0.0) * factor
                under[j] -= min(row[j], 0.0) * back
        else:
            for j in range(width):
                up[j] += row[j] * factor
        for j in range(len(into)):
            into[j] = row[j] * (back * inverses[j] if row[j] < 0 else factor * factors[j])


@sy.vector_kernel
def _scale_sparse(
    cells: sy.Floats,
    indptr: sy.Integers,
    indices: sy.Integers,
    positive: sy.Floats,
    negative: sy.Floats,
    out: sy.Floats,
    u: sy.Floats,
    totals: sy.Floats,
    across: sy.Floats,
    refit: bool,
    signed: bool,
) -> None:
    """For the cells of each sign, column j has its factor at 2j and gathers its sum at 2j + 1."""
    at, up, under = np.uint64, positive[1:], negative[1:]  # unsigned places need no check of sign
    waiting, factor = 0, 1.0
    for i in range(len(u)):
        start, end = indptr[i], indptr[i + 1]
        row, columns = cells[start:end], indices[start:end]
        added = taken = 0.0
        if signed:
            for j in range(len(row)):
                added += max(row[j], 0.0) * positive[at(2 * columns[j])]
                taken -= min(row[j], 0.0) * negative[at(2 * columns[j])]
        else:
            # Both wait on the cache, so the last row is added down while this one is added across.
            # Taking turns, no sum waits for the addition before it.
            second = third = 0.0
            above, theirs = cells[waiting:start], indices[waiting:start]
            both = min(len(row), len(above))
            for j in range(both):
                term = row[j] * positive[at(2 * columns[j])]
                added, second, third = second, third, added + term
                up[at(2 * theirs[j])] += above[j] * factor
            for j in range(both, len(row)):
                added += row[j] * positive[at(2 * columns[j])]
            for j in range(both, len(above)):
                up[at(2 * theirs[j])] += above[j] * factor
            added, waiting = added + second + third, start
        if refit:
            u[i] = _factor(added, taken, totals[i])
        factor, back = u[i], 1 / u[i]
        across[0, i], across[1, i] = added * factor, taken * back
        if signed or i == len(u) - 1:
            for j in range(len(row)):
                up[at(2 * columns[j])] += max(row[j], 0.0) * factor
                if row[j] < 0:
                    under[at(2 * columns[j])] -= row[j] * back
        into = out[start:end]
        for j in range(len(into)):
            into[j] = row[j] * factor * positive[at(2 * columns[j])]
        for j in range(len(into) if taken else 0):
            if row[j] < 0:
                into[j] = row[j] * back * negative[at(2 * columns[j])]


class ListSweep:
    """Any totals, one after another."""

    def __init__(self, problem: sy.BalancingProblem) -> None:
        self._problem = problem
        self.ids = np.arange(len(problem.totals))
        self.start, self._signs = np.zeros(len(self.ids)), np.sign(problem.cells)

    def __call__(self, multipliers: sy.Floats, last: bool) -> Swept:
        problem, matrix = self._problem, self._problem.constraints
        self._cells = problem.cells * np.exp(self._signs * (multipliers @ matrix))
        multipliers, sums = multipliers.copy(), np.empty((2, len(multipliers)))
        arrays = matrix.indptr, matrix.indices, matrix.data, problem.totals
        _scale_lists(*arrays, self._cells, multipliers, sums)
        misses = np.abs(sums[0] - sums[1] - problem.totals) / problem.scales(sums.sum(axis=0))
        objective = np.abs(self._cells).sum() - multipliers @ problem.totals
        return checked(problem, self.cells, multipliers, objective, misses.max())

    def cells(self) -> sy.Floats:
        """As the last sweep left them."""
        return self._cells


@sy.vector_kernel
def _scale_lists(
    indptr: sy.Integers,
    indices: sy.Integers,
    signs: sy.Floats,
    totals: sy.Floats,
    cells: sy.Floats,
    multipliers: sy.Floats,
    sums: sy.Floats,
) -> None:
    for i in range(len(totals)):
        added = taken = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            entry = signs[k] * cells[indices[k]]
            added, taken = added + max(entry, 0.0), taken - min(entry, 0.0)
        factor = _factor(added, taken, totals[i])
        back = 1 / factor
        for k in range(indptr[i], indptr[i + 1]):
            cells[indices[k]] *= factor if signs[k] * cells[indices[k]] > 0 else back
        multipliers[i] += np.log(factor)
        sums[0, i], sums[1, i] = added, taken
