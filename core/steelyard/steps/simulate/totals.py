"""One variable's targets in one period, and the whole numbers that they come to in a replicate."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from steelyard.errors import Faults, counted, listing
from steelyard.numerics import Flags, Floats, Integers
from steelyard.numerics.rounding import apportioned
from steelyard.report.display import exact
from steelyard.tables.targets import TOTAL_ROUNDING

HOUSEHOLDS = "households"


@attrs.frozen(eq=False)
class Control:
    """Totals for groups of households. A group is a PSU, an area or the whole frame."""

    name: str
    labels: Sequence[str]
    period: str
    places: Sequence[str]
    """Each group as a message names it; the whole frame has an empty name."""
    groups: Integers
    """Each PSU's group, or -1 if it has no targets. A group's PSUs are neighbours."""
    stated: Floats
    """Groups by levels."""
    shares: Flags
    """The groups whose targets are shares of however many households they have."""
    fixed: Integers
    """Groups by levels: the households that cannot be moved."""
    errors: Floats | None = None
    stream: Callable[[int], np.random.Generator] | None = None

    def by_group(self, by_psu: np.ndarray) -> Floats:
        """Sums over the first axis."""
        held = np.flatnonzero(self.groups >= 0)
        firsts = np.flatnonzero(np.diff(self.groups[held], prepend=-1))
        return np.add.reduceat(by_psu[held], firsts, dtype=float)

    def where(self, group: int) -> str:
        return "".join(f" in {part}" for part in (self.places[group], self.period) if part)

    def wanted(self, sizes: Floats) -> Floats:
        """The targets before rounding, for groups of these sizes."""
        sums = self.stated.sum(axis=1)
        return self.stated * (sizes / np.where(sums > 0, sums, 1))[:, None]

    def open(self, households: Integers, replicate: int | None = None) -> Integers:
        """Groups by levels: how many of those that can move must be there.

        `households` is the number in each PSU. In a replicate, targets with `se` are redrawn.
        """
        sizes = self.by_group(households)
        wanted = self.wanted(sizes)
        self._check(sizes, wanted)
        if self.errors is not None and self.stream and replicate is not None:
            # Two replicates in a row err in opposite ways, so that their mean is the target.
            noise = self.stream(replicate // 2).standard_normal(wanted.shape)
            sums = np.maximum(self.stated.sum(axis=1), 1e-300)
            errors = self.errors * (sizes / sums)[:, None]
            wanted = wanted + _summing_to_zero(errors, noise) * (-1) ** replicate
        return apportioned(np.maximum(wanted - self.fixed, 0), sizes - self.fixed.sum(axis=1))

    def _check(self, sizes: Floats, wanted: Floats) -> None:
        faults, sums = Faults(), self.stated.sum(axis=1)
        apart = ~self.shares & (
            np.abs(sums - sizes) > np.maximum(TOTAL_ROUNDING * sizes, 0.5) + 1e-9
        )
        if apart.any():
            faults.append(self._misfit(np.flatnonzero(apart).tolist(), sizes))
        over = (self.fixed > wanted + 1 - 1e-9) & ~apart[:, None]
        for group, level in np.argwhere(over if self.errors is None else over & (self.errors == 0)):
            faults.append(
                f"the target for {self.name} {self.labels[level]!r}{self.where(group)} is "
                f"{exact(wanted[group, level])}, but known values already put "
                f"{counted(self.fixed[group, level], 'household')} there; correct one of them"
            )
        faults.refuse()

    def _misfit(self, groups: list[int], sizes: Floats) -> str:
        group, *others = groups
        text = (
            f"the targets for {self.name}{self.where(group)} add up to "
            f"{exact(self.stated[group].sum())}, but there are {sizes[group]:.0f} households"
        )
        if others:
            text += f", and they do not fit in {counted(len(others), 'more place')}"
        text += "; correct them"
        if empty := np.flatnonzero(self.stated[group] == 0).tolist():
            text += f" (there are none for {listing([repr(self.labels[k]) for k in empty])})"
        return (
            f"{text}, give them as share or percent, or, if households have come or gone, state "
            f"their number as the total of the variable {HOUSEHOLDS}"
        )


def _summing_to_zero(errors: Floats, noise: Floats) -> Floats:
    """Errors given that they cancel, and widened to make up for the variance lost by that."""
    variances, drawn = errors**2, errors * noise
    whole = np.maximum(variances.sum(axis=1, keepdims=True), 1e-300)
    count = np.count_nonzero(errors, axis=1, keepdims=True)
    drawn = drawn - variances * drawn.sum(axis=1, keepdims=True) / whole
    return drawn * np.sqrt(count / np.maximum(count - 1, 1))
