"""A sample design, and the variance of a total under it."""

from collections.abc import Callable
from functools import cached_property

import attrs
import numpy as np

from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Floats, Integers, kernel


@attrs.frozen(slots=False, eq=False)
class DesignStage:
    """One stage of selection: units, drawn within groups (strata, or the stage before's units)."""

    units: Integers  # each row's unit
    groups: Integers  # each unit's group
    fractions: Floats  # each unit's chance within its group; 0 if drawn with replacement
    reach: Floats  # each group's own chance, which is the weight of its variance
    name: Callable[[int], str]  # a group in the user's words

    @cached_property
    def counts(self) -> Integers:
        """In each group, the number of units that were left to chance."""
        return np.bincount(self.groups[self.fractions < 1], minlength=len(self.reach))

    @cached_property
    def coefficients(self) -> Floats:
        """Hájek's (1 - p) n / (n - 1), which is exact for simple random sampling."""
        if len(alone := np.flatnonzero((self.counts == 1) & (self.reach > 0))):
            raise SteelyardError(
                "only one unit was drawn in "
                f"{listing([self.name(g) for g in alone[:5]], 5, len(alone))}, so no standard "
                "error can be given; merge such a stratum with a similar one, or give no fpc if "
                "it is a later stage that takes one unit"
            )
        factors = self.reach * self.counts / np.maximum(self.counts - 1, 1)
        return factors[self.groups] * (1 - self.fractions)


@attrs.frozen(slots=False, eq=False)
class Design:
    weights: Floats
    build: Callable[[], tuple[DesignStage, ...]]  # weighting alone never needs the stages

    @cached_property
    def stages(self) -> tuple[DesignStage, ...]:
        return self.build()

    @cached_property
    def degrees_of_freedom(self) -> int:
        """First-stage units less strata."""
        return max(len(self.stages[0].groups) - len(self.stages[0].reach), 1)

    @cached_property
    def chance_units(self) -> Integers:
        """Each row's outermost unit that was left to chance, or -1 if the row was certain."""
        found, offset = np.array(-1), 0
        for stage in reversed(self.stages):
            found = np.where(stage.fractions[stage.units] < 1, stage.units + offset, found)
            offset += len(stage.groups)
        return found

    def variance(self, scores: Floats) -> Floats:
        """The variance of the sum of each row of `scores`, which are weighted values."""
        out = np.zeros(len(scores))
        for stage in self.stages:
            _add_variance(
                scores, stage.units, stage.groups, stage.coefficients, len(stage.reach), out
            )
        return out


@kernel
def _add_variance(
    scores: Floats, units: Integers, groups: Integers, coefficients: Floats, count: int, out: Floats
) -> None:
    mass = np.zeros(count)
    for unit in range(len(groups)):
        mass[groups[unit]] += coefficients[unit]
    sums = np.empty(len(groups))
    for k in range(len(scores)):
        sums[:] = 0
        for i in range(len(units)):
            sums[units[i]] += scores[k, i]
        means = np.zeros(count)
        for unit in range(len(groups)):
            means[groups[unit]] += coefficients[unit] * sums[unit]
        for group in range(count):
            means[group] = means[group] / mass[group] if mass[group] > 0 else 0.0
        total = 0.0
        for unit in range(len(groups)):
            total += coefficients[unit] * (sums[unit] - means[groups[unit]]) ** 2
        out[k] += total
