"""The regression behind a calibration, and its plain and leave-one-out residuals."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import numpy as np

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.auxiliaries.normal import InstrumentEquations, NormalEquations
from steelyard.numerics import Flags, Floats, Integers
from steelyard.numerics.sharing import cached_property

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_UNIDENTIFIED = 1e-7  # a leverage this near 1 means that nothing else informs some coefficient
_LIGHT_PENALTY = 1e-6
_MOST_MIXED = 40  # rows in the average row's cluster; their matrix grows with the square


@attrs.frozen(slots=False, eq=False)
class Regression:
    """Weighted least squares on `x`. Called on outcome values, a set to a row, it gives residuals.

    `penalty` is added to the diagonal of the normal matrix. With `instruments`, the residuals are
    orthogonal to those rather than to `x`.
    """

    x: Auxiliaries
    weights: Floats
    penalty: Floats | None = None
    instruments: Auxiliaries | None = None
    loadings: Floats | None = None
    """If `x` combines a problem's columns: a row of their coefficients for each of its own."""

    @cached_property
    def normal(self) -> NormalEquations | InstrumentEquations:
        if self.instruments is None:
            return NormalEquations(self.x, self.weights, self.penalty)
        return InstrumentEquations(self.x, self.instruments, self.weights)

    def coefficients(self, values: Floats) -> Floats:
        right = (self.instruments or self.x).totals(values * self.weights)
        if isinstance(self.normal, InstrumentEquations):
            return self.normal.solve_transposed(right)
        return self.normal.solve(right)

    def __call__(self, values: Floats) -> Floats:
        fitted = self.x.dot(self.coefficients(values))
        return np.subtract(values, fitted, out=fitted)

    def left_out(self, clusters: Integers) -> LeftOut | None:
        """Each row's residual from the fit without its cluster; None with instruments.

        Where a cluster alone determines a coefficient, as the only row of a level does, the fit
        without it is undefined. A very light penalty then predicts it as an average level.
        """
        if self.instruments is not None:
            return None
        found = _left_out(self, clusters, _UNIDENTIFIED)
        if not found.alone.any():
            return found
        penalty = _LIGHT_PENALTY * self.weights.sum() * self.x.variances(self.weights)
        if self.penalty is not None:
            penalty += self.penalty
        light = Regression(self.x, self.weights, penalty)
        if self.x.has_constant:
            light = Regression(self.x.with_constant(), self.weights, np.append(0, penalty))
        return attrs.evolve(
            _left_out(light, clusters, 1e-13), leverage=found.leverage, alone=found.alone
        )


@attrs.frozen(eq=False)
class LeftOut:
    residuals: Callable[[Floats], Floats]
    leverage: Floats
    alone: Flags  # the rows whose cluster alone determines part of their fit
    regression: Regression | None = None
    boosts: Callable[[], csr_array | None] = lambda: None
    """Unless the clusters are large: B, where `residuals` are e + e B for the regression's e."""


def _left_out(regression: Regression, clusters: Integers, nearest: float) -> LeftOut:
    """(I - H)⁻¹ e within each cluster, from the singular vectors of its whitened rows."""
    normal, root = regression.normal, np.sqrt(regression.weights)
    assert isinstance(normal, NormalEquations)
    leverage, alone = np.zeros(len(root)), np.zeros(len(root), dtype=bool)
    sizes = np.bincount(clusters)[clusters]
    order = np.lexsort((clusters, sizes))
    batches = []
    for size in np.unique(sizes):
        members = order[sizes[order] == size].reshape(-1, size)
        for rows, white in normal.whiten_clusters(members):
            white *= root[rows, None]
            if size == 1:
                vectors, shares = np.ones((len(rows), 1, 1)), np.einsum("cmr,cmr->cm", white, white)
            else:
                vectors, shares = np.linalg.svd(white, full_matrices=False)[:2]
                shares = shares**2
            lost = shares > 1 - nearest
            leverage[rows] = np.einsum("cmk,ck->cm", vectors**2, shares)
            alone[rows] = np.einsum("cmk,ck->cm", vectors**2, lost) > 1e-6
            batches.append(
                (rows, vectors, np.divide(shares, 1 - shares, out=0 * shares, where=~lost))
            )

    def residuals(values: Floats) -> Floats:
        out = regression(values)
        for rows, vectors, boost in batches:
            along = np.einsum("...cm,cmk->...ck", out[..., rows] * root[rows], vectors) * boost
            out[..., rows] += np.einsum("...ck,cmk->...cm", along, vectors) / root[rows]
        return out

    def boosts() -> csr_array | None:
        from scipy.sparse import csr_array

        if sizes.mean() > _MOST_MIXED:
            return None
        values, sources, targets = [], [], []
        for rows, vectors, boost in batches:
            scaled = vectors * (root[rows, None] * boost[:, None])
            values.append((scaled @ (vectors / root[rows, None]).swapaxes(1, 2)).ravel())
            sources.append(rows.repeat(rows.shape[1]))
            targets.append(np.tile(rows, rows.shape[1]).ravel())
        places = np.concatenate(sources), np.concatenate(targets)
        return csr_array((np.concatenate(values), places), shape=(len(root), len(root)))

    return LeftOut(residuals, leverage, alone, regression, boosts)
