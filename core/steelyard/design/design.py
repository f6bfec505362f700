"""A sample design, and the variance of a total under it."""

from collections.abc import Callable

import attrs
import numpy as np

from steelyard.design.balance import Balance, BalancedResiduals
from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Floats, Integers, kernel, varies_within, vector_kernel
from steelyard.numerics.sharing import cached_property


@attrs.frozen(slots=False, eq=False)
class DesignStage:
    """One stage of selection: units, drawn within groups (strata, or the stage before's units)."""

    units: Integers  # each row's unit
    groups: Integers  # each unit's group
    fractions: Floats  # each unit's chance within its group; 0 if drawn with replacement
    reach: Floats  # each group's own chance, which is the weight of its variance
    name: Callable[[int], str]  # a group in the user's words
    independent: bool = False  # units are drawn apart, so that their number is random
    partners: Integers | None = None  # for each unit a like one, from which variance is judged
    single: str = "refuse"  # what to do about a group with one unit

    def named(self, groups: Integers) -> str:
        return listing([self.name(group) for group in groups[:5]], 5, len(groups))

    @cached_property
    def counts(self) -> Integers:
        """In each group, the number of units that were left to chance."""
        return _count_by_chance(self.groups, self.fractions, len(self.reach))

    @cached_property
    def lonely(self) -> Integers:
        """The groups whose variance cannot be estimated, having just one such unit."""
        single = (self.counts == 1).nonzero()[0]
        return single[(self.reach[single] > 0) & (not self.independent)] if len(single) else single

    @cached_property
    def shares(self) -> Floats:
        """Each unit's part in the variance: its group's reach, times 1 less its own chance."""
        reach, lonely = self.reach, self.lonely
        if len(lonely):
            others = len(reach) - len(lonely)
            if self.single == "refuse" or (self.single == "average" and not others):
                raise SteelyardError(
                    f"only one unit was drawn in {self.named(lonely)}, so no standard error can be "
                    "given; merge such a stratum with a similar one, or set single_psu to "
                    '"adjust", "certainty" or, if other strata have two units, "average"'
                )
            reach = reach * (len(reach) / others if self.single == "average" else 1)
            reach[lonely] = 0
        return reach.take(self.groups) * (1 - self.fractions)

    @cached_property
    def coefficients(self) -> Floats:
        """Hájek's (1 - p) n / (n - 1), which is exact for simple random sampling."""
        return self.shares * (self.counts / np.maximum(self.counts - 1, 1)).take(self.groups)

    @cached_property
    def alone(self) -> Integers:
        """The one unit that was left to chance in each lonely group."""
        return np.flatnonzero(np.isin(self.groups, self.lonely) & (self.fractions < 1))

    def variance(self, scores: Floats, out: Floats) -> None:
        if self.independent or self.partners is not None:
            for k, score in enumerate(scores):
                sums = np.bincount(self.units, score)
                squares = (
                    sums**2 if self.partners is None else (sums - sums[self.partners]) ** 2 / 2
                )
                out[k] += self.shares @ squares
        else:
            _add_variance(scores, self.units, self.groups, self.coefficients, len(self.reach), out)
        if self.single == "adjust" and len(alone := self.alone):
            for k, score in enumerate(scores):
                sums = np.bincount(self.units, score)
                out[k] += (1 - self.fractions[alone]) @ (sums[alone] - sums.mean()) ** 2


@attrs.frozen(slots=False, eq=False)
class Design:
    weights: Floats
    build: Callable[[], tuple[DesignStage, ...]]  # weighting alone never needs the stages
    supplied: Floats | None = None  # replicate weights from the file, a row for each replicate
    balance: Balance | None = None
    earlier: tuple[tuple[Integers, Floats], ...] = ()
    """For each avoided sample that took rows in lots: each row's lot, and its part in the lot's
    standard deviation."""

    @cached_property
    def _residuals(self) -> BalancedResiduals | None:
        if self.balance is None:
            return None
        return BalancedResiduals(attrs.evolve(self, balance=None), self.balance)

    @cached_property
    def stages(self) -> tuple[DesignStage, ...]:
        return self.build()

    def clustered(self, households: Integers) -> "Design | None":
        """With households as the units, if the design has said nothing else of what those are."""
        first = self.stages[0]
        if (
            len(first.groups) < len(first.units)
            or first.fractions.any()
            or self.supplied is not None
        ):
            return None
        ids, rows, units = np.unique(households, return_index=True, return_inverse=True)
        if len(ids) == len(units) or varies_within(units, first.groups).any():
            return None
        stage = DesignStage(units, first.groups[rows], np.zeros(len(ids)), first.reach, first.name)
        return Design(self.weights, lambda: (stage,))

    def treated(self, single: str) -> "Design":
        """With a treatment for strata of one unit. At a later stage, one unit adds no variance."""
        rules = [single, *["certainty"] * (len(self.stages) - 1)]
        stages = tuple(
            attrs.evolve(s, single=rule) for s, rule in zip(self.stages, rules, strict=True)
        )
        return attrs.evolve(self, build=lambda: stages)

    def degrees_of_freedom(self, weights: Floats) -> int:
        """First-stage units less strata, counting those that have any weight."""
        first, used = self.stages[0], self._residuals.degrees_used if self._residuals else 0
        if not np.count_nonzero(weights == 0) and not first.independent:
            return max(len(first.groups) - len(first.reach) - used, 1)
        groups = first.groups[np.bincount(first.units, weights != 0) > 0]
        return max(len(groups) - int(np.count_nonzero(np.bincount(groups))) - used, 1)

    @cached_property
    def chance_units(self) -> Integers:
        """Each row's outermost unit that was left to chance, or -1 if the row was certain."""
        found, offset = np.full(len(self.weights), -1), 0
        for stage in reversed(self.stages):
            _mark_by_chance(stage.units, stage.fractions, offset, found)
            offset += len(stage.groups)
        return found

    @cached_property
    def inclusion(self) -> Floats:
        """Each row's chance of selection, as far as population counts give it; else 0."""
        last = self.stages[-1]
        return (last.reach[last.groups] * last.fractions)[last.units]

    def variance(self, scores: Floats) -> Floats:
        """The variance of the sum of each row of `scores`, which are weighted values."""
        out = np.zeros(len(scores))
        for lots, spreads in self.earlier:
            out += [(np.bincount(lots, score * spreads) ** 2).sum() for score in scores]
        if self._residuals:
            scores, error = self._residuals(scores)
            out += error**2
        for stage in self.stages:
            stage.variance(scores, out)
        return out


@kernel
def _count_by_chance(groups: Integers, fractions: Floats, count: int) -> Integers:
    counts = np.zeros(count, dtype=np.int64)
    for unit in range(len(groups)):
        counts[groups[unit]] += fractions[unit] < 1
    return counts


@kernel
def _mark_by_chance(units: Integers, fractions: Floats, offset: int, found: Integers) -> None:
    for i in range(len(units)):
        if fractions[units[i]] < 1:
            found[i] = units[i] + offset


@vector_kernel
def _add_variance(
    scores: Floats, units: Integers, groups: Integers, coefficients: Floats, count: int, out: Floats
) -> None:
    mass, sums, ones = np.zeros(count), np.empty(len(groups)), np.ones(len(groups))
    _add_by_group(groups, coefficients, ones, mass)
    for k in range(len(scores)):
        sums[:] = 0
        for i in range(len(units)):
            sums[np.uint64(units[i])] += scores[k, i]
        means = np.zeros(count)
        _add_by_group(groups, coefficients, sums, means)
        for group in range(count):
            means[group] = means[group] / mass[group] if mass[group] > 0 else 0.0
        total = 0.0
        for unit in range(len(groups)):
            total += coefficients[unit] * (sums[unit] - means[np.uint64(groups[unit])]) ** 2
        out[k] += total


@kernel
def _add_by_group(groups: Integers, weights: Floats, values: Floats, out: Floats) -> None:
    """Neighbours are often of one group, whose sum then need not go through memory."""
    group, total = groups[0], 0.0
    for unit in range(len(groups)):
        if groups[unit] != group:
            out[group] += total
            group, total = groups[unit], 0.0
        total += weights[unit] * values[unit]
    out[group] += total
