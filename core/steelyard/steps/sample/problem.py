"""What a sampler is given, and what it may give back."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.numerics import Floats, Integers, frozen, spans, sums_by

Rule = Literal["hajek", "poisson", "successive", "local", "balanced"]
_QUERIES = 100_000  # for neighbours at a time, so that Ctrl-C is heard


@attrs.frozen(slots=False, eq=False)
class Stage:
    """One stage of selection in one area, with all its strata together. Arrays are read-only."""

    probabilities: Floats
    """Each unit's inclusion probability, 0 and 1 included. A group's add up to a whole number."""
    groups: Integers
    """Each unit's stratum, or at a later stage its drawn parent, counting from 0."""
    x: Auxiliaries
    """A constant and the `on` variables, a row per element."""
    unit: Integers
    """Each element's sampling unit."""
    state: Any = None
    """What the sampler kept from the stage before; None at a first stage."""
    variables: Mapping[str, NDArray[Any]] = attrs.Factory(dict)
    """The `on` variables in the user's order, by element: integer codes, or floats for amounts."""
    reach: Floats | None = None
    """At a later stage, the probability that each group had of being drawn."""
    data: Mapping[str, Floats] = attrs.Factory(dict)
    """At a first stage, by unit: the columns that the method's options read."""
    previous: Mapping[str, Floats] | None = None
    """At a first stage, by unit: the `memory` of the `previous` sample, NaN for a new unit."""

    @cached_property
    def sample_sizes(self) -> Integers:
        """How many units to draw from each group."""
        return frozen(np.rint(np.bincount(self.groups, self.probabilities)).astype(np.int64))

    @cached_property
    def members(self) -> Integers:
        """The units in order of group: group g has `members[starts[g]:starts[g + 1]]`."""
        return frozen(np.argsort(self.groups, kind="stable"))

    @cached_property
    def starts(self) -> Integers:
        return frozen(np.concatenate([[0], np.bincount(self.groups).cumsum()]))

    @cached_property
    def certain(self) -> Integers:
        return frozen(np.flatnonzero(self.probabilities == 1))

    @cached_property
    def has_extremes(self) -> bool:
        """Whether any unit is certain, or cannot be drawn."""
        return bool(self.probabilities.min() == 0 or self.probabilities.max() == 1)

    @cached_property
    def open(self) -> Integers:
        """The units that are left to chance, in order of group."""
        chances = self.probabilities[self.members]
        return frozen(self.members[(chances > 0) & (chances < 1)])

    @property
    def clustered(self) -> bool:
        return len(self.unit) > len(self.groups)

    @cached_property
    def totals(self) -> Floats:
        """Units by the columns of `x`: each unit's sums, weighted for the stages before."""
        found = self._means * np.bincount(self.unit)[:, None] if self.clustered else self._means
        return frozen(found if self.reach is None else found / self.reach[self.groups, None])

    @cached_property
    def coordinates(self) -> Floats:
        """Each unit's place for distances: its means of `x`, with amounts standardized."""
        scales = self._means.std(axis=0)
        varies = scales > 1e-12 * np.abs(self._means).max(axis=0)
        scales[: self.x.levels] = 1
        return frozen((self._means - self._means.mean(axis=0))[:, varies] / scales[varies])

    @cached_property
    def ordered(self) -> Integers:
        """As `members`, but sorted within groups by `variables` (a cluster by its means)."""
        counts = np.bincount(self.unit)
        keys = [sums_by(self.unit, values) / counts for values in self.variables.values()]
        return frozen(np.lexsort([*reversed(keys), self.groups]))

    @cached_property
    def _means(self) -> Floats:
        return (self.x.averaged(self.unit) if self.clustered else self.x).dense()

    def nearest(self, units: Integers, rng: np.random.Generator) -> Integers:
        """For each of these units, the position among them of a nearest other one of its group.

        A unit that is alone in its group is its own nearest.
        """
        from scipy.spatial import KDTree

        groups, points = self.groups[units], self.coordinates[units]
        apart = 4 * (1 + np.ptp(points, axis=0).sum())
        points = np.column_stack([points, groups * apart])
        points += rng.normal(0, 1e-6, points.shape)  # breaks ties, on which the tree is slow
        rough = 0 if points.shape[1] <= 6 else 1  # in many dimensions, within twice the least
        tree, found = KDTree(points, balanced_tree=False), np.empty(len(units), dtype=np.int64)
        for part in spans(len(units), 1, _QUERIES):  # in the tree's order, for the cache's sake
            own = tree.indices[part]
            found[own] = tree.query(points[own], [2], eps=rough)[1][:, 0]
        found = np.minimum(found, len(units) - 1)
        return np.where(groups[found] == groups, found, np.arange(len(units)))


def release(stage: Stage) -> None:
    """Let go of the dense matrices, which would otherwise live as long as the result."""
    for name in ("totals", "coordinates", "_means"):
        vars(stage).pop(name, None)


@attrs.frozen(eq=False)
class Selected:
    """A sampler's answer, where the indices of the chosen units are not all there is to say."""

    units: Integers
    variance: Rule = attrs.field(
        default="hajek",
        validator=attrs.validators.in_(Rule.__args__),  # type: ignore[attr-defined]
    )
    """The rule for standard errors. Under "poisson" the sample size is random, and under
    "successive" the units are listed in the order in which they were drawn."""
    state: Any = None
    """Handed to the next stage."""
    diagnostics: Mapping[str, Mapping[str, Any]] = attrs.Factory(dict)
    """Tables for the report, each as columns by name."""
    memory: Callable[[], Mapping[str, NDArray[Any]]] | None = None
    """Gives columns of numbers by unit, to be saved for a later sample's `previous`."""
