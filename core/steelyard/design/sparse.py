"""Linearized variances of estimates that each rest on few rows, as those of small domains do.

A calibration gives every row a residual, also outside the domain. But those residuals are a
combination of the auxiliary variables, whose variances and covariances are worked out once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from scipy.sparse import block_diag, csr_array, diags_array, eye_array, hstack, vstack

from steelyard.design.balance import summing
from steelyard.design.design import Design, DesignStage
from steelyard.numerics import Floats, Integers, sums_by

_CANCELLED = 1e-8  # a variance this far below its terms has lost half of its digits


@attrs.frozen(eq=False)
class SparseRegression:
    """A `Linearization` as matrices of rows by auxiliary variables.

    With b = solve(v @ inputs), the residuals of the values v are (v - b @ x.T) @ factors.
    That is diagonal, unless the residuals leave out clusters, whose rows it then mixes.
    The derivatives are those plus b @ targets.T, and the response is those times `response`.
    """

    inputs: csr_array
    solve: Callable[[Floats], Floats]
    x: csr_array
    factors: csr_array
    targets: csr_array
    response: Floats

    def floating(self, weights: Floats, fixed: Floats) -> SparseRegression:
        """With v @ weights - b @ fixed added to every derivative, as one more coefficient."""

        def solve(right: Floats) -> Floats:
            b = self.solve(right[:, :-1])
            return np.column_stack([b, right[:, -1] - b @ fixed])

        def widened(matrix: csr_array, column: Floats) -> csr_array:
            return hstack([matrix, csr_array(column[:, None])], "csr")

        return attrs.evolve(
            self,
            inputs=widened(self.inputs, weights),
            solve=solve,
            x=widened(self.x, np.zeros(len(weights))),
            targets=widened(self.targets, np.ones(len(weights))),
        )

    @classmethod
    def joined(
        cls, parts: Sequence[SparseRegression], places: Sequence[Integers], count: int
    ) -> SparseRegression:
        """The regressions of groups that were weighted apart, among `count` rows."""
        placing = summing(np.concatenate(places), count=count)
        cuts = np.cumsum([part.x.shape[1] for part in parts])[:-1]

        def solve(right: Floats) -> Floats:
            pairs = zip(parts, np.hsplit(right, cuts), strict=True)
            return np.hstack([part.solve(own) if own.any() else own for part, own in pairs])

        return cls(
            placing @ block_diag([part.inputs for part in parts], "csr"),
            solve,
            placing @ block_diag([part.x for part in parts], "csr"),
            placing @ block_diag([part.factors for part in parts], "csr") @ placing.T,
            placing @ block_diag([part.targets for part in parts], "csr"),
            placing @ np.concatenate([part.response for part in parts]),
        )


@attrs.frozen(eq=False)
class _Squares:
    """The signed sum of the squares of v @ direct + b @ fitted, without forming the second."""

    direct: csr_array
    signs: Floats
    across: Any  # `fitted`, signed and transposed
    gram: Any
    lengths: Floats

    @classmethod
    def of(cls, factors: csr_array, fitted: csr_array, sums: csr_array, signs: Floats) -> _Squares:
        fitted = _dense_if_full(fitted @ sums)
        across = (fitted * signs).T
        across = np.ascontiguousarray(across) if isinstance(across, np.ndarray) else across.tocsr()
        lengths = np.sqrt((fitted**2).sum(axis=1))
        direct = factors @ sums
        return cls(direct, signs, across, _dense_if_full(fitted @ across), lengths)

    def __call__(self, values: csr_array, coefficients: Floats) -> Floats:
        """Two rows: each sum, and the size of the terms that it came from."""
        own, b = values @ self.direct, coefficients[:, : len(self.lengths)]
        squares = csr_array((own.data**2, own.indices, own.indptr), own.shape)
        found, size = squares @ self.signs, squares.sum(axis=1)
        if b.size:
            found += (b * (b @ self.gram + 2 * (own @ self.across))).sum(axis=1)
        return np.array([found, size + (np.abs(b) @ self.lengths) ** 2])


class SparseVariance:
    """`Weighting.variance` for a sparse matrix, in time that follows its entries, not its size."""

    def __init__(self, design: Design, chain: Sequence[SparseRegression]) -> None:
        # So far along the chain, the values v have become v @ factors + b @ fitted.
        count = len(design.weights)
        factors, fitted = eye_array(count, format="csr"), csr_array((0, count))
        self._solvers, self._squares = [], []
        for link in reversed(chain):
            inputs = factors @ link.inputs
            self._solvers.append((link.solve, inputs, _dense_if_full(fitted @ link.inputs)))
            targets = vstack([csr_array(fitted.shape), link.targets.T], "csr")
            fitted = vstack([fitted, -link.x.T], "csr") @ link.factors
            factors = factors @ link.factors
            if (response := link.response * np.sqrt(design.inclusion)).any():
                each = diags_array(response, format="csr")
                self._squares.append(_Squares.of(factors, fitted, each, np.ones(len(response))))
            fitted = fitted + targets
        sums, signs = zip(*_design_sums(design), strict=True)
        weighted = diags_array(design.weights) @ hstack(sums, "csr")
        by_column = np.repeat(signs, [part.shape[1] for part in sums])
        self._squares.append(_Squares.of(factors, fitted, weighted, by_column))
        self.width: int = fitted.shape[0]

    def __call__(self, influence: csr_array) -> Floats:
        """A variance for each row, or NaN where rounding would spoil it."""
        b = np.empty((influence.shape[0], 0))
        for solve, inputs, carried in self._solvers:
            b = np.hstack([b, solve((influence @ inputs).toarray() + b @ carried)])
        variance, size = np.sum([squares(influence, b) for squares in self._squares], axis=0)
        return np.where(variance < _CANCELLED * size, np.nan, variance)


def _design_sums(design: Design) -> Iterator[tuple[csr_array, float]]:
    """Matrices of rows by sums, whose squares, with these signs, add up to `Design.variance`."""
    for lots, spreads in design.earlier:
        yield summing(lots, spreads).T.tocsr(), 1
    for stage in design.stages:
        by_unit = summing(stage.units).T.tocsr()
        for sums, sign in _stage_sums(stage):
            yield by_unit @ csr_array(sums), sign


def _stage_sums(stage: DesignStage) -> Iterator[tuple[Any, float]]:
    """The same for one stage, as units by sums."""
    count = len(stage.groups)
    if stage.partners is not None:
        gaps = eye_array(count) - summing(stage.partners, count=count)
        yield gaps @ diags_array(np.sqrt(stage.shares / 2)), 1
    elif stage.independent:
        yield diags_array(np.sqrt(stage.shares)), 1
    else:
        mass = np.maximum(sums_by(stage.groups, stage.coefficients), 1e-300)
        yield diags_array(np.sqrt(stage.coefficients)), 1
        yield summing(stage.groups, stage.coefficients / np.sqrt(mass)[stage.groups]).T, -1
    if stage.single == "adjust" and len(stage.alone):
        # Their squares about their own mean, and that mean's distance from the mean of all units.
        shares = sums_by(stage.alone, 1 - stage.fractions[stage.alone], count)
        root = np.sqrt(shares.sum())
        yield diags_array(np.sqrt(shares)), 1
        yield shares[:, None] / root, -1
        yield shares[:, None] / root - root / count, 1


def _dense_if_full(matrix: Any) -> Any:
    full = isinstance(matrix, csr_array) and 8 * matrix.nnz >= np.prod(matrix.shape, dtype=float)
    return matrix.toarray() if full else matrix
