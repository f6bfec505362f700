"""The sweep over the margins of an N-way array."""

from typing import Any

import numpy as np

import steelyard as sy
from steelyard_plugins.balancers.sweeps import Swept, checked


class ArraySweep:
    """Margins of a dense array without negatives: each pass applies one and adds up the next."""

    def __init__(self, problem: sy.BalancingProblem) -> None:
        assert problem.grid
        self._problem, self._grid = problem, problem.grid
        self.ids = np.arange(len(problem.totals))
        self.start = np.zeros(len(self.ids))
        self._cells = np.empty(len(problem.cells))

    def __call__(self, multipliers: sy.Floats, last: bool) -> Swept:
        problem, grid = self._problem, self._grid
        multipliers, miss = multipliers.copy(), 0.0
        factors, pending, source = np.exp(multipliers), slice(None), problem.cells
        for k, margin in enumerate(grid.margins):
            sums = np.zeros(margin.ids.shape)
            self._apply(factors, pending, source, margin.group, sums)
            first, end = margin.ids[0, 0], margin.ids[-1, -1] + 1
            found = np.bincount(margin.ids.ravel() - first, sums.ravel())
            totals, there = problem.totals[first:end], found > 0
            factors[first:end] = np.divide(totals, found, out=np.ones(len(found)), where=there)
            multipliers[first:end] += np.log(factors[first:end])
            miss = max(miss, np.abs(factors[first:end] - 1).max())
            pending, source = slice(k, k + 1), self._cells.view()
            source.flags.writeable = False
        self._last: tuple[Any, ...] = factors, pending, source, margin.group, sums
        return checked(
            problem, self.cells, multipliers, totals.sum() - multipliers @ problem.totals, miss
        )

    def _apply(
        self,
        factors: sy.Floats,
        pending: slice,
        source: sy.Floats,
        group: sy.Integers,
        sums: sy.Floats,
    ) -> None:
        """Scale by the factors of the `pending` margins, and add the runs up by `group`."""
        whole, rows = np.ones(len(group)), [np.ones((0, self._grid.width))]
        picks: list[sy.Integers] = [np.empty((len(group), 0), dtype=np.int64)]
        start = 0
        for margin in self._grid.margins[pending]:
            if margin.ids.shape[1] == 1:
                whole *= factors[margin.ids[margin.group, 0]]
            else:
                rows.append(factors[margin.ids])
                picks.append(margin.group[:, None] + start)
                start += len(margin.ids)
        _scale_runs(source, self._cells, whole, np.concatenate(rows), np.hstack(picks), group, sums)

    def cells(self) -> sy.Floats:
        """As the last sweep left them."""
        if self._last:
            self._apply(*self._last)
            self._last = ()
        return self._cells


@sy.vector_kernel
def _scale_runs(
    source: sy.Floats,
    cells: sy.Floats,
    whole: sy.Floats,
    rows: sy.Floats,
    picks: sy.Integers,
    group: sy.Integers,
    sums: sy.Floats,
) -> None:
    width, fresh = rows.shape[1], source.ctypes.data != cells.ctypes.data
    for r in range(len(whole)):
        run, factor, into = cells[r * width : (r + 1) * width], whole[r], sums[group[r]]
        if fresh:
            given = source[r * width : (r + 1) * width]
            for j in range(width):
                run[j] = given[j] * factor
        elif factor != 1:
            for j in range(width):
                run[j] *= factor
        for pick in picks[r]:
            row = rows[pick]
            for j in range(width):
                run[j] *= row[j]
        if len(into) == 1:
            total = 0.0
            for j in range(width):
                total += run[j]
            into[0] += total
        else:
            for j in range(width):
                into[j] += run[j]
