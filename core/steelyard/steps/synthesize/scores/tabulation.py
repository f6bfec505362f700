"""Files side by side in the scorecard's coding, and the scores that come from their tables."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.random import Generator

from steelyard.activity import progress
from steelyard.numerics import Floats, Integers, kernel, sums_by
from steelyard.steps.synthesize.columns import FEW, Categories, Column
from steelyard.steps.synthesize.rows import Rows, quantiles

MOST_TABLES = 7000  # every three-way table of 35 columns


def is_numeric(column: Column, train: Floats) -> bool:
    """Whether it has many numbers, which the first rows can usually tell."""
    many = (len(pd.unique(own[~np.isnan(own)])) > FEW for own in (train[:1000], train))
    return not isinstance(column, Categories) and any(many)


@attrs.frozen(eq=False)
class Crossing:
    """A table in which a row's cell is `leading` x `width` + `last`."""

    leading: Integers
    last: Integers
    width: int
    size: int

    def counted(self, rows: slice, shares: Floats) -> Floats:
        counts = np.zeros(self.size)
        _count(self.leading[rows], self.last[rows], self.width, shares, counts)
        return counts

    def add(self, values: Floats, rows: slice, sums: Floats) -> None:
        """Add the value of each row's cell to that row's sum."""
        _add(self.leading[rows], self.last[rows], self.width, values, sums)


@attrs.frozen(eq=False)
class Coded:
    """Several files, one below the other. The first decides how numbers are cut."""

    codes: Integers  # columns by rows
    sizes: list[int]
    parts: list[slice]
    shares: list[Floats]  # each row's share of its file

    @classmethod
    def of(cls, columns: Sequence[Column], files: Sequence[Rows], cuts: int = 10) -> "Coded":
        codes, sizes = [], []
        for k, column in enumerate(columns):
            values = np.concatenate([file.values[k] for file in files])
            if is_numeric(column, train := files[0].values[k]):
                bins = np.searchsorted(quantiles(train, cuts), values)
                values = np.where(np.isnan(values), -1, bins)
            own, distinct = pd.factorize(values, use_na_sentinel=False, sort=True)
            codes.append(own.astype(np.min_scalar_type(len(distinct))))
            sizes.append(len(distinct))
        ends = np.cumsum([0, *map(len, files)]).tolist()
        parts = [slice(*pair) for pair in itertools.pairwise(ends)]
        shares = [file.weights / file.weights.sum() for file in files]
        return cls(np.stack(codes), sizes, parts, shares)

    def tables(self, order: int, rng: Generator) -> list[tuple[int, ...]]:
        """Every table of so many columns, or a random choice if they are too many."""
        count, order = len(self.sizes), min(order, len(self.sizes))
        if math.comb(count, order) <= MOST_TABLES:
            return list(itertools.combinations(range(count), order))
        return [tuple(rng.choice(count, order, replace=False)) for _ in range(MOST_TABLES)]

    def cells(self, table: Sequence[int]) -> tuple[Integers, int]:
        """Each row's cell, and the number of cells. A sparse table keeps only those in use."""
        cells, size = np.zeros(self.codes.shape[1], np.intp), 1
        for k in table:
            cells *= self.sizes[k]
            cells += self.codes[k]
            if self._is_sparse(size := size * self.sizes[k]):
                cells, used = pd.factorize(cells)
                size = len(used)
        return cells, size

    def _is_sparse(self, size: int) -> bool:
        return size > 2 * self.codes.shape[1]

    def crossings(self, tables: Iterable[Sequence[int]]) -> Iterator[Crossing]:
        """Each table in turn. Those that differ only in their last column share the other work."""
        for leading, alike in itertools.groupby(tables, lambda table: table[:-1]):
            cells, size = self.cells(leading)
            for *_, last in alike:
                width = self.sizes[last]
                if self._is_sparse(size * width):
                    whole, used = pd.factorize(cells * width + self.codes[last])
                    yield Crossing(whole, np.zeros_like(self.codes[last]), 1, len(used))
                else:
                    yield Crossing(cells, self.codes[last], width, size * width)

    def associations(self, file: int) -> Floats:
        """Cramér's V of every pair of columns in one file."""
        columns, shares = self.codes[:, self.parts[file]], self.shares[file]
        margins = [sums_by(codes, shares) for codes in columns]
        starts = np.cumsum([0, *map(len, margins)])
        rows, inverse = columns.T.copy(), 1 / np.maximum(np.concatenate(margins), 1e-300)
        ratios = np.zeros((len(columns), len(columns)))
        for a in progress(range(len(columns)), "Measuring pairs"):
            order = np.argsort(columns[a], kind="stable")
            ends = np.cumsum(np.bincount(columns[a]))
            _add_ratios(rows, shares, order, ends, a, starts, inverse, ratios[a])
        levels = np.array([np.count_nonzero(own) for own in margins])
        freedom = np.minimum.outer(levels, levels) - 1
        squares = np.maximum(ratios + ratios.T - 1, 0) / np.maximum(freedom, 1)
        return np.sqrt(squares * (freedom > 0))


@kernel
def _add_ratios(
    rows: Any, shares: Any, order: Any, ends: Any, a: int, starts: Any, inverse: Any, ratios: Any
) -> None:
    """For column a and each later one, sum each cell's squared share over its two margins.

    The rows in `order` are taken level by level, so only one line of each table is held.
    """
    line, begin = np.zeros(starts[-1]), 0
    for level in range(len(ends)):
        for k in range(begin, ends[level]):
            row, share = rows[order[k]], shares[order[k]]
            for b in range(a + 1, len(row)):
                line[starts[b] + row[b]] += share
        scale = inverse[starts[a] + level]
        if (ends[level] - begin) * len(ratios) > len(line):  # the line is the shorter to walk
            for b in range(a + 1, len(ratios)):
                for cell in range(starts[b], starts[b + 1]):
                    ratios[b] += line[cell] ** 2 * inverse[cell] * scale
                    line[cell] = 0
        else:
            for k in range(begin, ends[level]):
                for b in range(a + 1, len(ratios)):
                    cell = starts[b] + rows[order[k], b]
                    ratios[b] += line[cell] ** 2 * inverse[cell] * scale
                    line[cell] = 0
        begin = ends[level]


@kernel
def _count(leading: Any, last: Any, width: int, shares: Any, counts: Any) -> None:
    for i in range(len(shares)):
        counts[np.uintp(leading[i] * width + last[i])] += shares[i]


@kernel
def _add(leading: Any, last: Any, width: int, values: Any, sums: Any) -> None:
    for i in range(len(sums)):
        sums[i] += values[np.uintp(leading[i] * width + last[i])]


def real_associations(columns: Sequence[Column], train: Rows) -> Floats:
    return Coded.of(columns, [train]).associations(0)
