"""The variance of a balanced sample (Deville and Tillé, 2005), plus what is left unbalanced."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

from steelyard.numerics import Floats, Integers

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from steelyard.design.design import Design


@attrs.frozen(eq=False)
class Balance:
    x: Floats  # sampled rows by variables
    areas: Integers
    totals: list[Floats]  # what each area was balanced on


class _Fit(NamedTuple):
    units: Integers
    x: Floats
    solver: Floats  # from the units' scores to coefficients
    inflation: Floats
    imbalance: Floats
    rank: int


@attrs.frozen(slots=False, eq=False)
class BalancedResiduals:
    """Regressions on `x` among the last stage's units, one for each area.

    An estimate's error is that of its residuals, plus the coefficients times the known imbalance.
    """

    design: Design
    balance: Balance

    def __call__(self, scores: Floats) -> tuple[Floats, Floats]:
        """Residual scores by row, and each estimate's error from imbalance."""
        sums, error = self._centred(self._by_unit @ scores.T), np.zeros(len(scores))
        for fit in self._fits:
            coefficients = fit.solver @ sums[fit.units]
            sums[fit.units] = (sums[fit.units] - fit.x @ coefficients) * fit.inflation[:, None]
            error += fit.imbalance @ coefficients
        residuals = np.zeros(scores.shape)
        residuals[:, self._heads] = sums.T
        return residuals, error

    @property
    def degrees_used(self) -> int:
        return sum(fit.rank for fit in self._fits) if len(self.design.stages) == 1 else 0

    @cached_property
    def _by_unit(self) -> csr_array:
        return summing(self.design.stages[-1].units)

    @cached_property
    def _heads(self) -> Integers:
        return np.unique(self.design.stages[-1].units, return_index=True)[1]

    @cached_property
    def _uncertainty(self) -> Floats:
        return 1 - self.design.inclusion[self._heads]

    @cached_property
    def _shares(self) -> Floats:
        """Each unit's part in its stratum's mean, where there is one stage; else none."""
        first, own = self.design.stages[0], self._uncertainty
        if len(self.design.stages) > 1:
            return 0 * own
        return own / np.maximum(np.bincount(first.groups, own)[first.groups], 1e-300)

    def _centred(self, values: Floats) -> Floats:
        groups = self.design.stages[-1].groups
        return values - (summing(groups, self._shares) @ values)[groups]

    @cached_property
    def _fits(self) -> list[_Fit]:
        return list(self._fitted())

    def _fitted(self) -> Iterator[_Fit]:
        weighted = self._by_unit @ (self.balance.x * self.design.weights[:, None])
        centred, areas = self._centred(weighted), self.balance.areas[self._heads]
        for area, totals in enumerate(self.balance.totals):
            units = np.flatnonzero(areas == area)
            root = np.sqrt(self._uncertainty[units])
            scale = np.linalg.norm(weighted[units], axis=0)
            scale[scale == 0] = 1
            left, values, right = np.linalg.svd(centred[units] * root[:, None] / scale, False)
            kept = values > 1e-9
            # With fewer than two units to a coefficient, plain scores are the safer guide.
            if 2 * kept.sum() > np.count_nonzero(root) - self._shares[units].sum():
                continue
            left, room = left[:, kept], np.maximum(1 - self._shares[units], 1e-12)
            leverage = np.minimum((left**2).sum(axis=1) / room, 0.75)
            yield _Fit(
                units,
                centred[units],
                (right[kept].T / values[kept] / scale[:, None]) @ (left.T * root),
                1 / (1 - leverage),  # as if each unit had been left out of its own fit
                weighted[units].sum(axis=0) - totals,
                int(kept.sum()),
            )


def summing(groups: Integers, weights: Floats | None = None, count: int = 0) -> csr_array:
    """Groups by members: the matrix that adds up each group's values, times these weights."""
    from scipy.sparse import csr_array

    weights = np.ones(len(groups)) if weights is None else weights
    shape = max(count, groups.max() + 1), len(groups)
    return csr_array((weights, (groups, np.arange(len(groups)))), shape)
