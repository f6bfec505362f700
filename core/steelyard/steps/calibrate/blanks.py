"""What `on_missing` does to a target whose variable has blanks."""

import math

import attrs
import numpy as np

from steelyard.auxiliaries.likely import living_factor, plain_name
from steelyard.auxiliaries.variables import MISSING, POPULATION, Variable
from steelyard.errors import SteelyardError
from steelyard.numerics import Flags, Floats
from steelyard.steps.calibrate.targets import Target
from steelyard.tables.table import Table


@attrs.frozen(eq=False)
class Blanks:
    table: Table
    weights: Floats
    skip: bool  # or else they are a level
    size: float | None  # of the population
    warnings: list[str]

    def allowed(self, target: Target) -> Target:
        """The target with a level or a value for its variable's blanks."""
        name = target.variable.name
        if name == POPULATION or plain_name(name) != name:
            return target
        if target.variable.labels is None:
            blank = np.isnan(self.table.numbers(name))
            target = self._with_value(target, blank)
        else:
            blank = _blank_levels(self.table, name)
            target = self._with_level(target, blank)
        if blank.any():
            how = "left out of that target" if self.skip else f"the level {MISSING}"
            self.warnings.append(f"{name} is missing in {self.table.rows(blank)}, which are {how}")
        return target

    def _with_value(self, target: Target, blank: Flags) -> Target:
        """A blank counts as the population's mean, which leaves that mean to the other rows."""
        variable = target.variable
        if blank.any() and not (self.skip and self.size and not variable.per):
            raise SteelyardError(
                f"{variable.name} is numeric and is missing in {self.table.rows(blank)}; that "
                'needs on_missing = "skip" and a population size'
            )
        fill = target.totals[0] / self.size if self.size else None
        return attrs.evolve(target, variable=attrs.evolve(variable, fill=fill))

    def _with_level(self, target: Target, blank: Flags) -> Target:
        name = target.variable.name
        totals = dict(zip(target.variable.labels or (), target.totals, strict=True))
        if (MISSING in totals and not self.skip) or (MISSING not in totals and not blank.any()):
            return target
        if target.ranges:
            raise SteelyardError(f"{name} has ranges, so its blanks need a target of their own")
        if target.errors and (not self.skip or MISSING in totals):
            raise SteelyardError(f'{name} has an se, so its blanks need on_missing = "skip"')
        size = math.fsum(totals.values())
        totals.pop(MISSING, None)
        share = 0.0 if self.skip else float(np.average(blank, weights=self.weights))
        if share:
            self.warnings.append(
                f"{name} has no target for {MISSING}, which keeps its share of the design "
                f"weights, {share:.1%}"
            )
        factor = (1 - share) * size / math.fsum(totals.values())
        totals = {label: total * factor for label, total in totals.items()}
        if not self.skip:
            totals[MISSING] = share * size
        variable = attrs.evolve(target.variable, labels=list(totals))
        return attrs.evolve(
            target, variable=variable, totals=list(totals.values()), estimated=share > 0
        )


def allowing_blanks(variable: Variable, source: Table, weights: Floats) -> Variable:
    """The same for a variable whose totals are to be summed over `source`."""
    if living_factor(source, variable.name):
        return variable
    if variable.labels is None:
        values = source.numbers(variable.name)
        known = ~np.isnan(values)
        fill = weights[known] @ values[known] / weights[known].sum()
        return attrs.evolve(variable, fill=float(fill))
    if _blank_levels(source, variable.name).any():
        return attrs.evolve(variable, labels=[*variable.labels, MISSING])
    return variable


def _blank_levels(table: Table, name: str) -> Flags:
    return table.crossed(table.crossing(name)).codes < 0
