"""Margins held as level codes, which compiled passes read in place of dummy columns."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from steelyard.auxiliaries import kernels
from steelyard.auxiliaries.blocks import Blocks, fused
from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.numerics import Flags, Floats, Integers, frozen
from steelyard.numerics.sharing import cached_property

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from scipy.sparse import csr_array

MOST_LEVELS = 65_000  # codes take two bytes
_CACHED_CELLS = 12_000  # a table that stays in the processor's cache
_ONE_TABLE = 32_768  # a larger one is still worth having, if it holds every margin


class Coded(Auxiliaries):
    """Margins held as `codes`: margins by rows, each counting from 0."""

    def __init__(self, codes: Integers, sizes: tuple[int, ...], numeric: Floats) -> None:
        super().__init__(sizes, numeric, bool(sizes))
        self.codes = frozen(codes)

    @cached_property
    def blocks(self) -> Blocks:
        rows, cells = self.shape[0], math.prod(self.sizes)
        if cells <= min(_ONE_TABLE, 0.9 * rows):
            return fused(self.codes, self.sizes, cells)
        return fused(self.codes, self.sizes, min(_CACHED_CELLS, _power_of_two(0.9 * rows)))

    @cached_property
    def _small_blocks(self) -> Blocks:
        """Blocks small enough to cross-tabulate in pairs."""
        if len(self.blocks.cells) == 1 and self.blocks.starts[-1] <= _CACHED_CELLS:
            return self.blocks
        most = min(400, _power_of_two(0.6 * math.sqrt(self.shape[0])))
        return fused(self.codes, self.sizes, most)

    @property
    def _columns(self) -> Integers:
        return self.codes.T + np.cumsum([0, *self.sizes])[:-1]

    def take(self, rows: Integers) -> Coded:
        by_column = self.numeric.flags.f_contiguous
        numeric = self.numeric.T.take(rows, axis=1).T if by_column else self.numeric[rows]
        return Coded(self.codes.take(rows, axis=1), self.sizes, numeric)

    def select(self, columns: Flags) -> Auxiliaries:
        kept = columns[np.cumsum([0, *self.sizes])[:-1]]
        if (np.repeat(kept, self.sizes) != columns[: self.levels]).any():
            return super().select(columns)
        sizes = tuple(size for size, keep in zip(self.sizes, kept, strict=True) if keep)
        return Coded(self.codes[kept], sizes, self.numeric[:, columns[self.levels :]])

    def with_numeric(self, numeric: Floats) -> Coded:
        return Coded(self.codes, self.sizes, numeric)

    def with_constant(self) -> Coded:
        return Coded(np.pad(self.codes, [(1, 0), (0, 0)]), (1, *self.sizes), self.numeric)

    def merged(self, into: Integers, sizes: tuple[int, ...]) -> Auxiliaries:
        codes = into[self._columns] - np.cumsum([0, *sizes])[:-1]
        return Coded(np.ascontiguousarray(codes.T, dtype=np.uint16), sizes, self.numeric)

    def indicators(self) -> csr_array:
        from scipy.sparse import csr_array

        rows, columns = self.shape[0], self._columns.ravel()
        parts = np.ones(len(columns)), columns, np.arange(rows + 1) * len(self.sizes)
        return csr_array(parts, shape=(rows, self.levels))

    def _dense_margins(self) -> Floats:
        out = np.zeros((self.shape[0], self.levels))
        np.put_along_axis(out, self._columns, 1, axis=1)
        return out

    def _keys(self) -> NDArray[Any]:
        return self.blocks.cells

    def _squares(self, weights: Floats, totals: Floats) -> Floats:
        return totals

    def _add_totals(self, values: Floats, out: Floats) -> None:
        if self.levels == 1:
            out[:, 0] += values.sum(axis=1)
        else:
            kernels.add_totals(*self.blocks, np.empty(self.blocks.starts[-1]), values, out)

    def _add_dot(self, coefficients: Floats, out: Floats) -> None:
        kernels.add_dot(*self.blocks, np.empty(self.blocks.starts[-1]), coefficients, out)

    def _add_gram(self, weights: Floats, kept: Integers, out: Floats) -> None:
        blocks, places = self._small_blocks, kept
        if len(kept) < self.levels:
            places = np.full(self.levels, -1)
            places[kept] = np.arange(len(kept))
        kernels.add_gram(*blocks, weights, places, out)


class Spread(Auxiliaries):
    """Coded margins, some with a last level for blanks that has no column of its own.

    `blanks` are those levels' columns in `coded`. A row there has instead the values in the
    matching row of `shares`.
    """

    def __init__(self, coded: Coded, blanks: Integers, shares: Floats, has_constant: bool) -> None:
        lost = np.isin(np.cumsum(coded.sizes) - 1, blanks)
        super().__init__(tuple((coded.sizes - lost).tolist()), coded.numeric, has_constant)
        self._blanks, self._shares = blanks, shares
        self._own = np.delete(np.arange(coded.levels), blanks)
        self._margins = Coded(coded.codes, coded.sizes, coded.numeric[:, :0])

    def take(self, rows: Integers) -> Spread:
        coded = self._margins.with_numeric(self.numeric).take(rows)
        return Spread(coded, self._blanks, self._shares, self.has_constant)

    def with_numeric(self, numeric: Floats) -> Spread:
        coded = self._margins.with_numeric(numeric)
        return Spread(coded, self._blanks, self._shares, self.has_constant)

    def with_constant(self) -> Spread:
        coded = self._margins.with_numeric(self.numeric).with_constant()
        return Spread(coded, self._blanks + 1, np.pad(self._shares, [(0, 0), (1, 0)]), True)

    def indicators(self) -> csr_array:
        from scipy.sparse import csr_array

        coded = self._margins.indicators()
        return coded[:, self._own] + coded[:, self._blanks] @ csr_array(self._shares)

    def _folded(self, values: Floats) -> Floats:
        """From the coded columns to ours, along the last axis."""
        return values[..., self._own] + values[..., self._blanks] @ self._shares

    def _dense_margins(self) -> Floats:
        return self._folded(self._margins._dense_margins())

    def _keys(self) -> NDArray[Any]:
        return self._margins._keys()

    def _squares(self, weights: Floats, totals: Floats) -> Floats:
        coded = self._margins.totals(weights)
        return coded[self._own] + coded[self._blanks] @ self._shares**2

    def _add_totals(self, values: Floats, out: Floats) -> None:
        out[:, : self.levels] += self._folded(self._margins.totals(values))

    def _add_dot(self, coefficients: Floats, out: Floats) -> None:
        own = coefficients[:, : self.levels]
        coded = np.empty((len(own), self._margins.levels))
        coded[:, self._own], coded[:, self._blanks] = own, own @ self._shares.T
        self._margins._add_dot(frozen(coded), out)

    def _add_gram(self, weights: Floats, kept: Integers, out: Floats) -> None:
        gram = self._folded(self._folded(self._margins.gram(weights)).T)
        out[: len(kept), : self.levels] += gram[kept]


def _power_of_two(limit: float) -> int:
    """Round down, so that samples of about one size share a layout."""
    return 1 << max(int(limit).bit_length() - 1, 0)
