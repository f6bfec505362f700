"""The rows that replicates vary together, and the few of those that a jackknife's block changes."""

import itertools
import math
from functools import cached_property

import attrs
import numpy as np

from steelyard.design.design import Design, DesignStage
from steelyard.numerics import Floats, Integers

# A later stage's variance is weighted by the chance of its parent. The usual methods omit it,
# which is harmless for a small chance and gives a standard error of zero for a certain one.
_NEGLIGIBLE_REACH = 0.1


def varied_units(stage: DesignStage) -> Integers:
    """The units that replicates vary, in order of group."""
    units = np.flatnonzero((stage.shares > 0) & (stage.reach[stage.groups] > _NEGLIGIBLE_REACH))
    return units[np.argsort(stage.groups[units], kind="stable")]


@attrs.frozen(eq=False)
class Cells:
    """Rows that share their factor in every replicate, such as those of one cluster."""

    of_row: Integers
    weights: Floats  # by row: what the factors multiply
    units: dict[DesignStage, Integers | slice]  # each cell's unit, at each stage that is varied
    count: int

    @classmethod
    def of(cls, design: Design) -> "Cells":
        stages = list(design.stages)
        while stages[1:] and not len(varied_units(stages[-1])):
            stages.pop()
        units: dict[DesignStage, Integers | slice] = {stages[-1]: slice(None)}
        for inner, outer in itertools.pairwise(reversed(stages)):
            units[outer] = inner.groups[units[inner]]
        return cls(stages[-1].units, design.weights, units, len(stages[-1].groups))


@attrs.frozen(slots=False, eq=False)
class Deletions:
    """A jackknife's replicates. Each has a stage, a stratum's units, and those that it drops."""

    plans: list[tuple[DesignStage, Integers, Integers]]
    cells: Cells

    def factors(self, r: int) -> Floats:
        stage = self.plans[r][0]
        return self._marked(r, np.ones(len(stage.groups)))[self.cells.units[stage]]

    def _marked(self, r: int, by_unit: Floats) -> Floats:
        _, units, dropped = self.plans[r]
        by_unit[units], by_unit[dropped] = len(units) / (len(units) - len(dropped)), 0
        return by_unit

    @cached_property
    def widest(self) -> int:
        """About the most cells that one replicate changes."""
        shares = (len(units) / len(stage.groups) for stage, units, _ in self.plans)
        return math.ceil(self.cells.count * max(shares, default=1))

    def together(self, run: range) -> tuple[Integers, Floats]:
        """The cells that none of these replicates changes become one, the first."""
        scratch = {stage: np.ones(len(stage.groups)) for stage in self.cells.units}
        for r in run:
            self._marked(r, scratch[self.plans[r][0]])
        changed = np.zeros(self.cells.count, dtype=bool)
        for stage, units in self.cells.units.items():
            changed |= scratch[stage][units] != 1
            scratch[stage][:] = 1
        theirs = {
            stage: np.arange(len(stage.groups))[units][changed]
            for stage, units in self.cells.units.items()
        }
        factors = np.ones((len(run), 1 + np.count_nonzero(changed)))
        for k, r in enumerate(run):
            stage, units, _ = self.plans[r]
            factors[k, 1:] = self._marked(r, scratch[stage])[theirs[stage]]
            scratch[stage][units] = 1
        return (changed.cumsum() * changed)[self.cells.of_row], factors
