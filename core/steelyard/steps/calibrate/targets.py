"""Targets, and making them agree on the population size."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from steelyard.auxiliaries.variables import POPULATION, Variable
from steelyard.errors import Faults
from steelyard.numerics import Flags, Floats, frozen
from steelyard.report.display import exact
from steelyard.tables.targets import SHARE_ROUNDING, TOTAL_ROUNDING


@attrs.frozen(eq=False)
class Target:
    """One variable's totals: one for each level, or just one if it is numeric."""

    variable: Variable
    totals: list[float]
    whole: float | None = None  # 100 or 1 while the totals are still percentages or shares
    ranges: list[tuple[float, float]] | None = None  # where some total may lie between two limits
    floats: bool = False  # shares of the design weights' sum, which is itself an estimate
    free: bool = False  # shares of households, whose number is not known; totals are of rows
    estimated: bool = False  # the last level keeps its share of the design weights
    errors: list[float] | None = None  # each total's standard error, as a share of that total

    @classmethod
    def stored(cls, fields: dict[str, Any]) -> "Target":
        """From `attrs.asdict`, as `report.json` has it."""
        ranges = fields["ranges"] and [(float(low), float(high)) for low, high in fields["ranges"]]
        flags = {key: fields[key] for key in ("floats", "free", "estimated")}
        variable = Variable(**fields["variable"])
        return cls(variable, fields["totals"], ranges=ranges, errors=fields.get("errors"), **flags)


@attrs.frozen(slots=False, eq=False)
class Goal:
    """All the targets, laid out like the columns of the auxiliary matrix."""

    targets: Sequence[Target]
    of_sample: bool = False  # the totals are the full sample's, so they vary with its weights

    @cached_property
    def variables(self) -> list[Variable]:
        return [target.variable for target in self.targets]

    @cached_property
    def totals(self) -> Floats:
        return frozen(np.array([total for t in self.targets for total in t.totals], dtype=float))

    @cached_property
    def ranges(self) -> tuple[Floats, Floats] | None:
        if not any(target.ranges for target in self.targets):
            return None
        pairs = [p for t in self.targets for p in t.ranges or zip(t.totals, t.totals, strict=True)]
        low, high = frozen(np.array(pairs).T)
        return low, high

    @cached_property
    def errors(self) -> Floats | None:
        """Relative standard errors that may be taken as independent, with 0 for a sure total.

        A margin's shares vary together, as a sample's do. Independent errors that are larger by
        the root of 1 - share come to the same, once the margin's sum is held.
        """
        if not any(target.errors for target in self.targets):
            return None
        found = [np.array(target.errors or [0.0] * len(target.totals)) for target in self.targets]
        for own, target in zip(found, self.targets, strict=True):
            if target.errors and len(own) > 1:
                own /= np.sqrt(1 - np.divide(target.totals, sum(target.totals)))
        return np.concatenate(found)

    @cached_property
    def floating(self) -> Flags | None:
        if not any(target.floats for target in self.targets):
            return None
        return np.array([target.floats for target in self.targets for _ in target.totals])

    @cached_property
    def estimated(self) -> list[slice]:
        """The columns of each margin whose last level's target is its share in the sample."""
        ends = itertools.accumulate(len(target.totals) for target in self.targets)
        return [
            slice(end - len(t.totals), end)
            for t, end in zip(self.targets, ends, strict=True)
            if t.estimated
        ]

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        """Each column's variable and level."""
        return [
            (f"{v.name} per {v.per}" if v.per else v.name, label)
            for v in self.variables
            for label in v.labels or [""]
        ]

    @cached_property
    def columns(self) -> list[str]:
        """Each column's variable."""
        return [name for v in self.variables for name in [v.name] * len(v.labels or [""])]

    @cached_property
    def names(self) -> list[str]:
        """Each column as a message names it."""
        return [
            "the population size" if name == POPULATION else f"{name} {label!r}" if label else name
            for name, label in self.labels
        ]

    @cached_property
    def emptied(self) -> Floats | None:
        """1 for each level whose target is zero, if any is."""
        most = self.ranges[1] if self.ranges else self.totals
        if most.all():
            return None
        flags = (most == 0) & np.array([bool(label) for _, label in self.labels])
        return 1.0 * flags if flags.any() else None


def population_target(size: float, floats: bool = False) -> Target:
    return Target(Variable(POPULATION, [""]), [size], floats=floats)


def summed(totals: Floats, variables: Sequence[Variable]) -> list[Target]:
    found = iter(totals.tolist())
    return [Target(v, [next(found) for _ in v.labels or [""]]) for v in variables]


def reconcile(
    targets: Sequence[Target],
    design_sum: float,
    warnings: list[str],
    faults: Faults,
) -> list[Target]:
    """Turn shares into totals and mend rounding, so that margins of one unit have the same sum.

    That sum is the first margin's that is in totals, or else the design weights'.
    """
    firsts: dict[str | None, Target] = {}
    for target in targets:
        if target.variable.labels and not (target.whole or target.ranges):
            firsts.setdefault(target.variable.per, target)
    mended = []
    for target in targets:
        if target.variable.labels is None or target.ranges:
            mended.append(target)
            continue
        name, found, first = (
            target.variable.name,
            math.fsum(target.totals),
            firsts.get(target.variable.per),
        )
        free = first is None and target.variable.per is not None
        first = first or firsts.get(None)
        size = math.fsum(first.totals) if first else design_sum
        wanted = target.whole or size
        allowed = SHARE_ROUNDING * wanted if target.whole else TOTAL_ROUNDING * max(wanted, found)
        if found == 0:
            faults.append(f"the targets for {name} are all zero")
            continue
        if abs(found - wanted) > 1e-11 * wanted:
            gap = f"the targets for {name} add up to {exact(found)}{_against(target, first, size)}"
            if abs(found - wanted) > allowed * (1 + 1e-9):
                faults.append(f"{gap}, more than rounding explains; {advice(target, found)}")
            else:
                warnings.append(f"{gap}; those for {name} were scaled to agree")
        totals = [total * (size / found) for total in target.totals]
        mended.append(
            Target(target.variable, totals, floats=first is None, free=free, errors=target.errors)
        )
    return mended


def _against(target: Target, first: Target | None, size: float) -> str:
    if target.whole or first is None:
        return f", not {exact(target.whole or size)}"
    if first.variable.name == POPULATION:
        return f" but the population size is {exact(size)}"
    return f" but those for {first.variable.name} to {exact(size)}"


def advice(target: Target, found: float) -> str:
    if target.whole == 1 and abs(found - 100) < 1:
        return "name the column percent"
    return "correct them"
