"""The auxiliary matrix X: a row per unit and a column per target, never built unless asked for."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steelyard.numerics import Flags, Floats, Integers, frozen, spans
from steelyard.numerics.sharing import cached_property

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from scipy.sparse import csr_array

    from steelyard.auxiliaries.blocks import Blocks


class Auxiliaries(abc.ABC):
    """The columns are the levels of each margin in turn, and then the numeric variables."""

    sizes: tuple[int, ...]
    """Each margin's number of levels. The population size is a margin of one level."""
    numeric: Floats
    """Rows by numeric variables."""
    has_constant: bool
    """Whether the first margin's columns add up to 1 in every row."""

    def __init__(self, sizes: tuple[int, ...], numeric: Floats, has_constant: bool) -> None:
        self.sizes, self.numeric, self.has_constant = sizes, frozen(numeric), has_constant
        self.levels = sum(sizes)  # how many columns come before the numeric ones
        self.shape = (len(numeric), self.levels + numeric.shape[1])

    @staticmethod
    def of(numeric: Floats) -> Auxiliaries:
        """The matrix with just these columns."""
        from steelyard.auxiliaries.coded import Coded  # which builds on this module

        return Coded(np.empty((0, len(numeric)), dtype=np.uint16), (), numeric)

    @property
    def blocks(self) -> Blocks | None:
        """The margins as fused codes, where every row has exactly one level of each."""
        return None

    def totals(self, weights: Floats) -> Floats:
        """X'w. Several weight vectors, one to a row, give a row of totals each."""
        values = _vectors(given := np.asarray(weights), self.shape[0])
        out = np.zeros((len(values), self.shape[1]))
        self._add_totals(values, out)
        if self.numeric.size:
            out[:, self.levels :] = values @ self.numeric
        return out[0] if given.ndim == 1 else out

    def dot(self, coefficients: Floats) -> Floats:
        """Xb. Several coefficient vectors, one to a row, give a row of values each."""
        values = _vectors(given := np.asarray(coefficients), self.shape[1])
        if self.numeric.size:
            out = values[:, self.levels :] @ self.numeric.T
        else:
            out = np.zeros((len(values), self.shape[0]))
        self._add_dot(values, out)
        return out[0] if given.ndim == 1 else out

    def gram(
        self, weights: Floats, shift: Floats | None = None, without: slice = slice(0)
    ) -> Floats:
        """X' diag(w) X, with `shift` first taken from the numeric variables.

        The rows of the levels in `without` are left out, and their columns stay.
        """
        (weights,) = _vectors(weights, self.shape[0])
        kept = all_but(self.levels, without)
        out = np.zeros((len(kept) + self.numeric.shape[1], self.shape[1]))
        if self.levels:
            self._add_gram(weights, kept, out)
        if self.numeric.size:
            shift = np.zeros(self.numeric.shape[1]) if shift is None else shift
            self._add_numeric_gram(weights, shift, out[len(kept) :])
            out[: len(kept), self.levels :] = out[len(kept) :, kept].T
        return out

    def _add_numeric_gram(self, weights: Floats, shift: Floats, out: Floats) -> None:
        """The numeric variables' rows of the matrix."""
        rows, count = self.numeric.shape
        for part in spans(count if self.levels else 0, rows, 1 << 17):
            weighted = np.subtract(self.numeric.T[part], shift[part, None], order="C")
            weighted *= weights
            self._add_totals(frozen(weighted), out[part])
        for part in spans(rows, count, max(1 << 17, 1000 * count)):
            block = self.numeric[part] - shift
            block *= np.sqrt(np.abs(weights[part, None]))
            out[:, self.levels :] += block.T @ block  # numpy sees the symmetry, and halves the work
            if (negative := block[weights[part] < 0]).size:
                out[:, self.levels :] -= 2 * negative.T @ negative

    @cached_property
    def centre(self) -> Floats | None:
        """The numeric variables' means, where taking them off would change no regression fit."""
        return self.numeric.mean(axis=0) if self.has_constant and self.numeric.size else None

    def variances(self, weights: Floats) -> Floats:
        """Each column's weighted variance, with the sum of the weights as divisor."""
        shares = weights / weights.sum()
        means = self.totals(shares)
        out = np.zeros(self.shape[1])
        out[: self.levels] = self._squares(shares, means[: self.levels]) - means[: self.levels] ** 2
        for part in spans(*self.numeric.shape):
            out[self.levels :] += shares[part] @ (self.numeric[part] - means[self.levels :]) ** 2
        return np.where(out > (1e-7 * means) ** 2, out, 0)

    def sparse(self) -> csr_array:
        from scipy.sparse import csr_array, hstack

        return hstack([self.indicators(), csr_array(self.numeric)], format="csr")

    def dense(self) -> Floats:
        out = np.empty(self.shape)
        out[:, : self.levels] = self._dense_margins()
        for part in spans(*self.shape, 1 << 16):  # numeric is often in column order
            out[part, self.levels :] = self.numeric[part]
        return out

    def averaged(self, groups: Integers) -> Auxiliaries:
        """A row per group, holding the means of its members."""
        from scipy.sparse import csr_array

        mean = csr_array((1 / np.bincount(groups)[groups], (groups, np.arange(len(groups)))))
        return Shares(mean @ self.indicators(), self.sizes, mean @ self.numeric, self.has_constant)

    def select(self, columns: Flags) -> Auxiliaries:
        """Only the flagged columns."""
        kept = np.split(columns[: self.levels], np.cumsum(self.sizes))[:-1]
        sizes = tuple(int(flags.sum()) for flags in kept if flags.any())
        shares = self.indicators()[:, np.flatnonzero(columns[: self.levels])]
        constant = self.has_constant and bool(kept[0].all())
        return Shares(shares, sizes, self.numeric[:, columns[self.levels :]], constant)

    def merged(self, into: Integers, sizes: tuple[int, ...]) -> Auxiliaries:
        """With each level's column added into the new column `into[level]`."""
        from scipy.sparse import csr_array

        merge = csr_array((np.ones(len(into)), (np.arange(len(into)), into)))
        return Shares(self.indicators() @ merge, sizes, self.numeric, self.has_constant)

    def distinct(self, *columns: NDArray[Any] | float | None) -> tuple[Integers, Integers]:
        """Group the rows that are identical, also in these other columns.

        Gives one row of each group, and each row's group.
        """
        groups = np.zeros(self.shape[0], dtype=np.int64)
        for column in (*self._keys(), *self.numeric.T, *columns):
            if isinstance(column, np.ndarray) and groups[-1] < len(groups) - 1:
                codes, values = pd.factorize(column)
                groups = pd.factorize(groups * len(values) + codes)[0]
        one = np.empty(groups.max() + 1, dtype=np.int64)
        one[groups] = np.arange(len(groups))
        return one, groups

    @abc.abstractmethod
    def take(self, rows: Integers) -> Auxiliaries:
        """Only these rows."""

    @abc.abstractmethod
    def with_numeric(self, numeric: Floats) -> Auxiliaries:
        """The same margins beside other numeric variables."""

    @abc.abstractmethod
    def with_constant(self) -> Auxiliaries:
        """A column of ones, and then this matrix."""

    @abc.abstractmethod
    def indicators(self) -> csr_array:
        """The margins' columns."""

    @abc.abstractmethod
    def _dense_margins(self) -> Floats: ...

    @abc.abstractmethod
    def _keys(self) -> NDArray[Any]:
        """Vectors that are all equal in two rows just where the margins are."""

    @abc.abstractmethod
    def _squares(self, weights: Floats, totals: Floats) -> Floats: ...

    @abc.abstractmethod
    def _add_totals(self, values: Floats, out: Floats) -> None: ...

    @abc.abstractmethod
    def _add_dot(self, coefficients: Floats, out: Floats) -> None: ...

    @abc.abstractmethod
    def _add_gram(self, weights: Floats, kept: Integers, out: Floats) -> None:
        """The rows of the `kept` levels, in the margins' columns."""


class Shares(Auxiliaries):
    """Margins in which a row has a share of several levels, as a household has of its members'."""

    def __init__(
        self, shares: csr_array, sizes: tuple[int, ...], numeric: Floats, has_constant: bool
    ) -> None:
        super().__init__(sizes, numeric, has_constant)
        self._shares = shares

    @cached_property
    def _transposed(self) -> csr_array:
        return self._shares.T.tocsr()

    def take(self, rows: Integers) -> Auxiliaries:
        return Shares(self._shares[rows], self.sizes, self.numeric[rows], self.has_constant)

    def with_numeric(self, numeric: Floats) -> Auxiliaries:
        return Shares(self._shares, self.sizes, numeric, self.has_constant)

    def with_constant(self) -> Auxiliaries:
        from scipy.sparse import csr_array, hstack

        shares = hstack([csr_array(np.ones((self.shape[0], 1))), self._shares], format="csr")
        return Shares(shares, (1, *self.sizes), self.numeric, True)

    def indicators(self) -> csr_array:
        return self._shares.copy()

    def _dense_margins(self) -> Floats:
        return self._shares.toarray()

    def _keys(self) -> NDArray[Any]:
        return (self._shares @ np.random.default_rng(0).random((self.levels, 2))).T

    def _squares(self, weights: Floats, totals: Floats) -> Floats:
        return weights @ self._shares.power(2)

    def _add_totals(self, values: Floats, out: Floats) -> None:
        out[:, : self.levels] += values @ self._shares

    def _add_dot(self, coefficients: Floats, out: Floats) -> None:
        out += (self._shares @ coefficients[:, : self.levels].T).T

    def _add_gram(self, weights: Floats, kept: Integers, out: Floats) -> None:
        weighted = self._shares.copy()
        weighted.data *= np.repeat(weights, np.diff(weighted.indptr))
        out[: len(kept), : self.levels] += (self._transposed @ weighted).toarray()[kept]


def all_but(count: int, without: slice) -> Integers:
    """The numbers below `count` that are not in a slice; far quicker than `np.delete`."""
    kept = np.arange(count)
    return np.concatenate([kept[: without.start], kept[without.stop :]]) if without.stop else kept


def _vectors(given: Floats, length: int) -> Floats:
    """One or more vectors as the rows of a matrix. The kernels do not check lengths themselves."""
    values = np.ascontiguousarray(given, dtype=float)
    if values.shape[-1] != length or values.ndim > 2:
        raise ValueError(f"expected vectors of length {length}, not an array of {values.shape}")
    return frozen(values if values.ndim == 2 else values[None])
