"""The normal equations C W C' + D of a table's totals: C its constraints, W and D diagonal."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

import steelyard as sy

_MOST_DENSE = 50_000  # entries of C, up to which a sparse matrix costs more than it saves
_FACTORED_FIRST, _MOST_FACTORED = 500, 5_000  # totals


class Constraints:
    """Products with C, for totals of any kind."""

    def __init__(self, problem: sy.BalancingProblem) -> None:
        self._matrix: Any = problem.constraints
        if len(problem.totals) * len(problem.cells) <= _MOST_DENSE:
            self._matrix = self._matrix.toarray()

    def spread(self, multipliers: sy.Floats) -> sy.Floats:
        """For each cell, the sum of its totals' multipliers."""
        return multipliers @ self._matrix

    def diagonal(self, weights: sy.Floats) -> sy.Floats:
        return abs(self._matrix) @ weights

    def operator(self, weights: sy.Floats) -> Callable[[sy.Floats], sy.Floats]:
        return lambda multipliers: self._matrix @ (weights * self.spread(multipliers))

    def normal(self, weights: sy.Floats) -> sy.Floats:
        if not sparse.issparse(self._matrix):
            return self._matrix * weights @ self._matrix.T
        weighted = self._matrix.copy()
        weighted.data *= weights[weighted.indices]
        return (weighted @ self._matrix.T).toarray()


class RowsAndColumns:
    """The same for a dense matrix with a total for each line, which needs no C."""

    def __init__(self, rows: sy.Integers, columns: sy.Integers) -> None:
        self._rows, self._columns = rows, columns
        self._places = np.argsort(np.append(rows, columns))

    def spread(self, multipliers: sy.Floats) -> sy.Floats:
        return np.add.outer(multipliers[self._rows], multipliers[self._columns]).ravel()

    def diagonal(self, weights: sy.Floats) -> sy.Floats:
        table = weights.reshape(len(self._rows), -1)
        return np.append(table.sum(axis=1), table.sum(axis=0))[self._places]

    def operator(self, weights: sy.Floats) -> Callable[[sy.Floats], sy.Floats]:
        table, diagonal = weights.reshape(len(self._rows), -1), self.diagonal(weights)

        def times(multipliers: sy.Floats) -> sy.Floats:
            crossed = table @ multipliers[self._columns], multipliers[self._rows] @ table
            return diagonal * multipliers + np.concatenate(crossed)[self._places]

        return times

    def normal(self, weights: sy.Floats) -> sy.Floats:
        table, normal = weights.reshape(len(self._rows), -1), np.diag(self.diagonal(weights))
        normal[np.ix_(self._rows, self._columns)] = table
        normal[np.ix_(self._columns, self._rows)] = table.T
        return normal


def constraints_of(problem: sy.BalancingProblem) -> Constraints | RowsAndColumns:
    grid = problem.grid
    if grid and grid.indices is None and grid.sides:
        rows, columns = grid.sides
        if rows.sign == columns.sign:
            return RowsAndColumns(rows.ids[:, 0], columns.ids[0])
    return Constraints(problem)


class NormalEquations:
    """They are scaled to a unit diagonal. Totals are usually redundant, so a small ridge is added.

    Conjugate gradients solve most large systems in a few passes over the cells. The rest, and small
    ones, are factored.
    """

    def __init__(
        self, constraints: Constraints | RowsAndColumns, weights: sy.Floats, doubts: sy.Floats
    ) -> None:
        self._constraints, self._weights, self._doubts = constraints, weights, doubts
        diagonal = constraints.diagonal(weights) + doubts
        self._scale = np.divide(1, np.sqrt(diagonal), out=np.zeros(len(doubts)), where=diagonal > 0)
        self._factored = len(doubts) <= _FACTORED_FIRST

    def solve(self, gaps: sy.Floats) -> sy.Floats:
        if not self._factored:
            can_factor = len(gaps) <= _MOST_FACTORED
            most = 100 if can_factor else 1000
            found, unfinished = cg(self._operator, self._scale * gaps, rtol=1e-6, maxiter=most)
            if not (unfinished and can_factor):
                return self._scale * found
            self._factored = True
        return self._scale * linalg.cho_solve(self._factor, self._scale * gaps, check_finite=False)

    def inverse(self) -> sy.Floats:
        """A generalized inverse, in which the totals that others imply are left out."""
        factor, order, rank, _ = linalg.lapack.dpstrf(self._scaled().T, 1e-11, overwrite_a=True)
        kept, inverse = order[:rank] - 1, np.zeros(factor.shape)
        if rank:
            upper = np.triu(linalg.lapack.dpotri(factor[:rank, :rank])[0])
            inverse[np.ix_(kept, kept)] = upper + np.triu(upper, 1).T
        return inverse * self._scale * self._scale[:, None]

    def _scaled(self) -> sy.Floats:
        normal = self._constraints.normal(self._weights)
        normal[np.diag_indices(len(normal))] += self._doubts
        normal *= self._scale
        normal *= self._scale[:, None]
        return normal

    @cached_property
    def _factor(self) -> Any:
        normal = self._scaled()
        normal[np.diag_indices(len(normal))] += 1e-14 * (len(normal) + 10)
        return linalg.cho_factor(normal.T, overwrite_a=True, check_finite=False)

    @cached_property
    def _operator(self) -> LinearOperator:
        product, scale, doubts = (
            self._constraints.operator(self._weights),
            self._scale,
            self._doubts,
        )

        def times(vector: sy.Floats) -> sy.Floats:
            return scale * (product(scale * vector) + doubts * scale * vector) + 1e-11 * vector

        return LinearOperator((len(scale), len(scale)), times, dtype=float)
