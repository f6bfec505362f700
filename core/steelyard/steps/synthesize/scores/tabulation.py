"""Files side by side in the scorecard's coding, and the scores that come from their tables."""

import itertools
import math
from collections.abc import Sequence

import attrs
import numpy as np
import pandas as pd
from numpy.random import Generator

from steelyard.activity import progress
from steelyard.numerics import Floats, Integers, sums_by
from steelyard.steps.synthesize.columns import FEW, Categories, Column
from steelyard.steps.synthesize.rows import Rows, quantiles

MOST_TABLES = 7000  # every three-way table of 35 columns
_MOST_CELLS = 1 << 20


def is_numeric(column: Column, train: Floats) -> bool:
    return not isinstance(column, Categories) and len(pd.unique(train[train == train])) > FEW


@attrs.frozen(eq=False)
class Coded:
    """Several files, one below the other. The first decides how numbers are cut."""

    codes: list[Integers]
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
        return cls(codes, sizes, parts, [file.weights / file.weights.sum() for file in files])

    def tables(self, order: int, rng: Generator) -> list[tuple[int, ...]]:
        """Every table of so many columns, or a random choice if they are too many."""
        count, order = len(self.sizes), min(order, len(self.sizes))
        if math.comb(count, order) <= MOST_TABLES:
            return list(itertools.combinations(range(count), order))
        return [tuple(rng.choice(count, order, replace=False)) for _ in range(MOST_TABLES)]

    def cells(self, table: Sequence[int]) -> tuple[Integers, int]:
        """Each row's cell, and the number of cells."""
        cells, size = self.codes[table[0]].astype(np.intp), self.sizes[table[0]]
        for k in table[1:]:
            cells *= self.sizes[k]
            cells += self.codes[k]
            if (size := size * self.sizes[k]) > _MOST_CELLS:
                cells, used = pd.factorize(cells)
                size = len(used)
        return cells, size

    def counted(self, cells: Integers, size: int) -> list[Floats]:
        """Each file's share in each cell."""
        pairs = zip(self.parts, self.shares, strict=True)
        return [sums_by(cells[part], shares, size) for part, shares in pairs]

    def associations(self, file: int) -> Floats:
        """Cramér's V of every pair of columns in one file."""
        part, shares = self.parts[file], self.shares[file]
        margins = [sums_by(codes[part], shares) for codes in self.codes]
        found = np.zeros((len(margins), len(margins)))
        pairs = list(itertools.combinations(range(len(margins)), 2))
        for a, b in (pairs[k] for k in progress(range(len(pairs)), "Measuring pairs")):
            if freedom := min(np.count_nonzero(margins[a]), np.count_nonzero(margins[b])) - 1:
                pair = self.codes[a][part].astype(np.intp) * self.sizes[b] + self.codes[b][part]
                places, cells = pd.factorize(pair)
                rows, columns = np.divmod(cells, self.sizes[b])
                ratio = sums_by(places, shares) ** 2 / (margins[a][rows] * margins[b][columns])
                found[a, b] = found[b, a] = np.sqrt(max(ratio.sum() - 1, 0) / freedom)
        return found


def real_associations(columns: Sequence[Column], train: Rows) -> Floats:
    return Coded.of(columns, [train]).associations(0)
