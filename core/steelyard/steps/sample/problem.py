"""What a sampler is given."""

from functools import cached_property

import attrs
import numpy as np

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.numerics import Floats, Integers, frozen


@attrs.frozen(slots=False, eq=False)
class Stage:
    """One stage of selection, with all its strata together. Its arrays are read-only."""

    probabilities: Floats
    """Each unit's inclusion probability. Within a group they add up to a whole number."""
    groups: Integers
    """Each unit's stratum, counting from 0."""
    x: Auxiliaries
    """The `on` variables, a row per element."""
    unit: Integers
    """Each element's sampling unit."""
    state: object = None
    """What the sampler kept from the stage before; None at a first stage."""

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
