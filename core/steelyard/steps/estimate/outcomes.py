"""What to estimate and the data for it, as arrays; and the point estimates under any weights."""

from __future__ import annotations

import attrs
import numpy as np

from steelyard.numerics import Floats, Integers, frozen
from steelyard.numerics.sharing import cached_property
from steelyard.steps.estimate import kernels as k
from steelyard.steps.estimate.domains import Domains


@attrs.frozen(slots=False, eq=False)
class Outcomes:
    """Laid out as `kernels` describes."""

    values: Floats
    measures: Integers
    points: Floats  # one a measure: a level's code, or a quantile's share
    domains: Domains

    def take(self, rows: Integers) -> Outcomes:
        return Outcomes(
            self.values.take(rows, axis=1), self.measures, self.points, self.domains.take(rows)
        )

    @property
    def kinds(self) -> Integers:
        """Each measure's kind, as a column."""
        return self.measures[:, :1]

    @cached_property
    def arrays(self) -> tuple[Floats, Integers, Integers, Floats]:
        return self.values, self.measures, self.domains.codes, self.domains.shares

    @cached_property
    def quantile_measures(self) -> list[int]:
        return [m for m, kind in enumerate(self.measures[:, 0].tolist()) if kind == k.QUANTILE]

    @cached_property
    def has_proportions(self) -> bool:
        return k.PROPORTION in self.measures[:, 0].tolist()

    @cached_property
    def _orders(self) -> dict[int, Integers]:
        return {
            y: np.argsort(self.values[y]) for y in set(self.measures[self.quantile_measures, 1])
        }

    def quantiles(self, measure: int, weights: Floats, shares: Floats) -> Floats:
        y = self.measures[measure, 1]
        return k.quantiles(
            self.values[y], self._orders[y], *self.arrays[2:], frozen(weights), shares
        )

    @cached_property
    def _points(self) -> Floats:
        return self.points[:, None].repeat(len(self.domains.tables), axis=1)

    def cut_points(self, weights: Floats) -> Floats:
        """`points` for every domain, with each quantile's share replaced by its value."""
        points = self._points.copy()
        for m in self.quantile_measures:
            points[m] = self.quantiles(m, weights, points[m])
        return points

    def sums(self, points: Floats, weights: Floats, units: Integers) -> tuple[Floats, Floats]:
        """The kernel's sums, and each statistic; for a quantile, the share at or below it."""
        return k.sums(*self.arrays, points, frozen(weights), units)

    def with_differences(self, values: Floats) -> Floats:
        """Measures by domains, and then by pairs of domains."""
        if not self.domains.pairs.size:
            return values
        later, earlier = self.domains.pairs
        return np.hstack([values, values[:, later] - values[:, earlier]])

    def under(self, weights: Floats) -> Floats:
        """Every estimate under these weights. With ones, on a frame, that is the truth."""
        points = self.cut_points(weights)
        statistics = self.sums(points, weights, np.zeros(len(weights), dtype=np.int64))[1]
        return self.with_differences(np.where(self.kinds == k.QUANTILE, points, statistics))
