"""The auxiliary matrix X: a row per unit and a column per target, never built unless asked for."""

from __future__ import annotations

import abc
import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from steelyard.auxiliaries import kernels
from steelyard.auxiliaries.blocks import Blocks, fused
from steelyard.numerics import Floats, Integers, frozen

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_LEVELS = 65_000  # codes take two bytes


class Auxiliaries(abc.ABC):
    """The columns are the levels of each margin in turn, and then the numeric variables.

    `sizes` holds each margin's number of levels. The population size is a margin of one level.
    """

    shape: tuple[int, int]
    sizes: tuple[int, ...]
    numeric: Floats  # rows by numeric variables

    @cached_property
    def levels(self) -> int:
        """How many columns come before the numeric ones."""
        return sum(self.sizes)

    @property
    def blocks(self) -> Blocks | None:
        """The margins as fused codes, where every row has exactly one level of each."""
        return None

    def totals(self, weights: Floats) -> Floats:
        """X'w. Several weight vectors, one to a row, give a row of totals each."""
        values = np.ascontiguousarray(weights, dtype=float)
        if values.shape[-1:] != self.shape[:1]:
            raise ValueError(f"expected {self.shape[0]} weights, not an array of {values.shape}")
        values = values.reshape(-1, self.shape[0])
        out = np.zeros((len(values), self.shape[1]))
        self._add_totals(values, out)
        if self.numeric.size:
            out[:, self.levels :] = values @ self.numeric
        return out[0] if np.ndim(weights) == 1 else out

    def dot(self, coefficients: Floats) -> Floats:
        """Xb. Several coefficient vectors, one to a row, give a row of values each."""
        values = np.ascontiguousarray(coefficients, dtype=float)
        if values.shape[-1:] != self.shape[1:]:
            raise ValueError(
                f"expected {self.shape[1]} coefficients, not an array of {values.shape}"
            )
        values = values.reshape(-1, self.shape[1])
        if self.numeric.size:
            out = values[:, self.levels :] @ self.numeric.T
        else:
            out = np.zeros((len(values), self.shape[0]))
        self._add_dot(values, out)
        return out[0] if np.ndim(coefficients) == 1 else out

    def gram(self, weights: Floats) -> Floats:
        """X' diag(w) X."""
        weights = np.ascontiguousarray(weights, dtype=float)
        if weights.shape != self.shape[:1]:
            raise ValueError(f"expected {self.shape[0]} weights, not an array of {weights.shape}")
        out = np.zeros((self.shape[1], self.shape[1]))
        self._add_gram(frozen(weights), out)
        if self.numeric.size:
            split = self.levels
            weighted = np.multiply(self.numeric.T, weights, order="C")
            self._add_totals(weighted, out[split:])
            out[:split, split:] = out[split:, :split].T
            out[split:, split:] = weighted @ self.numeric
        return out

    def sparse(self) -> csr_array:
        from scipy.sparse import csr_array, hstack

        return hstack([self.indicators(), csr_array(self.numeric)], format="csr")

    def dense(self) -> Floats:
        return np.hstack([self.indicators().toarray(), self.numeric])

    def averaged(self, groups: Integers) -> Auxiliaries:
        """A row per group, holding the means of its members."""
        from scipy.sparse import csr_array

        members = np.arange(len(groups))
        mean = csr_array((1 / np.bincount(groups)[groups], (groups, members)))
        return Shares(mean @ self.indicators(), self.sizes, mean @ self.numeric)

    @cached_property
    def centred(self) -> tuple[Auxiliaries, Floats]:
        """The matrix with each numeric variable less its mean, and those means."""
        means = self.numeric.mean(axis=0)
        return self.with_numeric(self.numeric - means), means

    def with_numeric(self, numeric: Floats) -> Auxiliaries:
        """The same margins beside other numeric variables."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), numeric=frozen(numeric))
        vars(other).pop("centred", None)
        other.shape = (self.shape[0], self.levels + numeric.shape[1])
        return other

    @abc.abstractmethod
    def take(self, rows: Integers) -> Auxiliaries:
        """Only these rows."""

    @abc.abstractmethod
    def indicators(self) -> csr_array:
        """The margins' columns."""

    @abc.abstractmethod
    def _add_totals(self, values: Floats, out: Floats) -> None: ...

    @abc.abstractmethod
    def _add_dot(self, coefficients: Floats, out: Floats) -> None: ...

    @abc.abstractmethod
    def _add_gram(self, weights: Floats, out: Floats) -> None: ...


class Coded(Auxiliaries):
    """Margins held as `codes`: margins by rows, each counting from 0."""

    def __init__(self, codes: Integers, sizes: tuple[int, ...], numeric: Floats) -> None:
        self.codes, self.sizes, self.numeric = frozen(codes), sizes, frozen(numeric)
        self.shape = (len(numeric), sum(sizes) + numeric.shape[1])

    @cached_property
    def blocks(self) -> Blocks:
        # A block's table should stay in the processor's cache, and be smaller than the data.
        return fused(self.codes, self.sizes, min(12_000, _power_of_two(self.shape[0] * 0.9)))

    @cached_property
    def _small_blocks(self) -> Blocks:
        """Blocks small enough to cross-tabulate in pairs."""
        if len(self.blocks.cells) == 1:
            return self.blocks
        return fused(
            self.codes, self.sizes, min(400, _power_of_two(math.sqrt(self.shape[0]) * 0.6))
        )

    def take(self, rows: Integers) -> Auxiliaries:
        return Coded(self.codes.take(rows, axis=1), self.sizes, self.numeric.T.take(rows, axis=1).T)

    def indicators(self) -> csr_array:
        from scipy.sparse import csr_array

        rows, margins = self.shape[0], len(self.sizes)
        columns = (self.codes.T + np.cumsum([0, *self.sizes])[:-1]).ravel()
        parts = np.ones(len(columns)), columns, np.arange(rows + 1) * margins
        return csr_array(parts, shape=(rows, self.levels))

    def _add_totals(self, values: Floats, out: Floats) -> None:
        kernels.add_totals(*self.blocks, frozen(values), out)

    def _add_dot(self, coefficients: Floats, out: Floats) -> None:
        kernels.add_dot(*self.blocks, frozen(coefficients), out)

    def _add_gram(self, weights: Floats, out: Floats) -> None:
        kernels.add_gram(*self._small_blocks, weights, out)


class Shares(Auxiliaries):
    """Margins in which a row has a share of several levels, as a household has of its members'."""

    def __init__(self, shares: csr_array, sizes: tuple[int, ...], numeric: Floats) -> None:
        self._shares, self.sizes, self.numeric = shares, sizes, frozen(numeric)
        self.shape = (len(numeric), sum(sizes) + numeric.shape[1])

    def take(self, rows: Integers) -> Auxiliaries:
        return Shares(self._shares[rows], self.sizes, self.numeric[rows])

    def indicators(self) -> csr_array:
        return self._shares.copy()

    def _add_totals(self, values: Floats, out: Floats) -> None:
        out[:, : self.levels] += values @ self._shares

    def _add_dot(self, coefficients: Floats, out: Floats) -> None:
        out += (self._shares @ coefficients[:, : self.levels].T).T

    def _add_gram(self, weights: Floats, out: Floats) -> None:
        weighted = self._shares.multiply(weights[:, None]).tocsr()
        out[: self.levels, : self.levels] += (self._shares.T @ weighted).toarray()


def _power_of_two(limit: float) -> int:
    """Round down, so that samples of about one size share a layout."""
    return 1 << max(int(limit).bit_length() - 1, 0)
