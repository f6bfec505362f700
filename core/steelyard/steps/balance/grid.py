"""Margins of a dense or sparse array, added up without a constraint matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from steelyard.numerics import Floats, Integers, frozen, sums_by, vector_kernel
from steelyard.steps.balance.layout import Dense, Layout, Sparse

_LONG_ENOUGH = 128  # cells in a run, for vector instructions to pay


@attrs.frozen(eq=False)
class Margin:
    """Cell j of run r counts, times `sign`, towards total `ids[group[r], j]`.

    `ids` has a single column if all the cells of a run count towards the same total.
    """

    group: Integers
    ids: Integers
    sign: int


@attrs.frozen(eq=False)
class Grid:
    """The cells as consecutive runs: the rows of a two-way table, if it is one."""

    indptr: Integers  # where each run starts
    indices: Integers | None  # for a sparse table, each cell's place in its run
    width: int
    margins: list[Margin]

    @classmethod
    def of(cls, layout: Layout, sums: Sequence[tuple[tuple[int, ...], Integers, int]]) -> Grid:
        """`sums` are the axes that each margin keeps, the ids of its totals, and its sign."""
        assert isinstance(layout, Dense | Sparse)
        backwards = isinstance(layout, Dense) and layout.order == "F"
        shape = layout.shape[::-1] if backwards else layout.shape
        cut = len(shape) - 1
        while cut > 1 and math.prod(shape[cut:]) < _LONG_ENOUGH:
            cut -= 1
        runs, width = math.prod(shape[:cut]), math.prod(shape[cut:])
        margins = []
        for axes, ids, sign in sums:
            absent = tuple(k for k in range(len(shape)) if k not in axes)
            ids = np.expand_dims(ids.transpose(np.argsort(axes)), absent)
            ids = ids.T if backwards else ids
            lead, rest = ids.shape[:cut], ids.shape[cut:]
            group = np.broadcast_to(np.arange(math.prod(lead)).reshape(lead), shape[:cut])
            if math.prod(rest) > 1:
                ids = np.broadcast_to(ids, lead + shape[cut:])
            margins.append(Margin(group.flatten(), ids.reshape(math.prod(lead), -1), sign))
        if isinstance(layout, Sparse):
            return cls(layout.indptr.astype(np.int64), frozen(layout.indices), width, margins)
        return cls(np.arange(runs + 1) * width, None, width, margins)

    @cached_property
    def sides(self) -> tuple[Margin, Margin] | None:
        """The rows' and the columns' margins, if they are all, and each line has its own total."""
        narrow = [margin for margin in self.margins if margin.ids.shape[1] == 1]
        if not len(narrow) == len(self._wide) == len(self._wide_ids) == 1:
            return None
        rows, columns = narrow[0], self._wide[0]
        distinct = len(rows.ids) == len(rows.group) and np.ptp(columns.ids) + 1 == self.width
        square = len(rows.ids) == self.width
        return (rows, columns) if distinct and (rows.sign == columns.sign or square) else None

    @cached_property
    def _wide(self) -> list[Margin]:
        return [margin for margin in self.margins if margin.ids.shape[1] > 1]

    @cached_property
    def _wide_ids(self) -> Integers:
        """The wide margins' ids, one above the other."""
        return np.concatenate([np.empty((0, self.width), int), *(m.ids for m in self._wide)])

    @cached_property
    def _picks(self) -> Integers:
        """For each run, the rows of `_wide_ids` that it counts towards."""
        starts = np.cumsum([0, *(len(margin.ids) for margin in self._wide)])
        picks = np.empty((len(self.indptr) - 1, len(self._wide)), dtype=np.int64)
        for k, margin in enumerate(self._wide):
            picks[:, k] = margin.group + starts[k]
        return picks

    def sums(self, cells: Floats, count: int) -> tuple[Floats, int]:
        """What is added to and taken from each total, and how many cells are not above 0."""
        runs, wide = np.zeros((2, len(self._picks))), np.zeros((2, *self._wide_ids.shape))
        others = _add_up(frozen(cells), self.indptr, self.indices, self._picks, runs, wide)
        wide[0] += wide[1]  # it held the net sums
        sums, start = np.zeros((2, count)), 0
        for margin in self.margins:
            if margin.ids.shape[1] == 1:
                ids, parts = margin.ids[margin.group, 0], runs
            else:
                ids, parts = margin.ids.ravel(), wide[:, start : start + len(margin.ids)]
                start += len(margin.ids)
            for side in range(2 if others else 1):
                sums[:: margin.sign][side] += sums_by(ids, parts[side].ravel(), count)
        return sums, others


@vector_kernel
def _add_up(
    cells: Floats,
    indptr: Integers,
    indices: Integers | None,
    picks: Integers,
    runs: Floats,
    wide: Floats,
) -> int:
    others = 0
    for r in range(len(picks)):
        start = indptr[r]
        run = cells[start : indptr[r + 1]]
        total, low = 0.0, 0
        for pick in picks[r]:  # one loop does all, so that the cells stream in without a pause
            total, low, into = 0.0, 0, wide[0, pick]
            for j in range(len(run)):
                total += run[j]
                low += run[j] <= 0
                into[_place(indices, start, j)] += run[j]
        if not len(picks[r]):
            for j in range(len(run)):
                total += run[j]
                low += run[j] <= 0
        others += low
        runs[0, r] = total
        if low:
            added = taken = 0.0
            for j in range(len(run)):
                added += max(run[j], 0.0)
                taken -= min(run[j], 0.0)
            runs[0, r], runs[1, r] = added + 0 * total, taken  # NaN stays NaN
            for pick in picks[r, : len(picks[r]) * (taken > 0)]:
                into = wide[1, pick]
                for j in range(len(run)):
                    into[_place(indices, start, j)] -= min(run[j], 0.0)
    return others


@vector_kernel
def _place(indices: Integers | None, start: int, j: int) -> np.uint64:
    """Unsigned, so that indexing need not allow for counting from the end."""
    return np.uint64(j) if indices is None else np.uint64(indices[np.uint64(start + j)])
