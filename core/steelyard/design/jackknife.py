"""The jackknife: leave out one unit at a time, and give its weight to the rest of its stratum."""

from collections.abc import Callable

import attrs
import numpy as np

from steelyard.design.design import Design, DesignStage
from steelyard.numerics import Floats, Integers

MOST_SINGLE = 10_000  # with more units than this, they are left out in random batches
BATCHES = 500
# A later stage's variance is weighted by the chance of its parent. The usual jackknife omits it,
# which is harmless for a small chance and gives a standard error of zero for a certain one.
_NEGLIGIBLE_REACH = 0.1


@attrs.frozen(eq=False)
class Replicate:
    stage: DesignStage
    group: int
    dropped: Integers
    scale: float  # of its squared deviation

    def weights(self, design: Floats) -> Floats:
        stage, count = self.stage, self.stage.counts[self.group]
        factors = np.ones(len(stage.groups))
        factors[(stage.groups == self.group) & (stage.fractions < 1)] = count / (
            count - len(self.dropped)
        )
        factors[self.dropped] = 0
        return design * factors[stage.units]


def jackknife(
    design: Design, most: int | None, rng: Callable[[], np.random.Generator]
) -> list[Replicate]:
    """A replicate per unit, or about `most` replicates of random batches within strata."""
    groups = []
    for stage in design.stages:
        counted = (stage.coefficients > 0) & (stage.reach[stage.groups] > _NEGLIGIBLE_REACH)
        units = np.flatnonzero(counted)
        units = units[np.argsort(stage.groups[units], kind="stable")]
        parts = np.split(units, np.flatnonzero(np.diff(stage.groups[units])) + 1)
        groups += [(stage, part) for part in parts if len(part)]
    total = sum(len(units) for _, units in groups)
    most = most or (total if total <= MOST_SINGLE else BATCHES)
    shuffle = rng().permutation if most < total else np.asarray
    replicates = []
    for stage, units in groups:
        group, count = int(stage.groups[units[0]]), len(units)
        batches = np.array_split(shuffle(units), min(count, max(2, round(most * count / total))))
        for batch in batches:
            share = stage.reach[group] * (1 - stage.fractions[batch].mean())
            scale = share * (count - len(batch)) / (len(batch) * len(batches))
            replicates.append(Replicate(stage, group, batch, scale))
    return replicates
