"""From a survey's rows to the units that a calibrator sees, and back.

Rows that can have no weight are left out, and under `same_within` a household is one unit.
So every method gets both without knowing of either.
"""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.errors import SteelyardError
from steelyard.numerics import Flags, Floats, Integers


@attrs.frozen(slots=False, eq=False)
class Units:
    included: Flags | None  # None: every row
    households: Integers | None  # of the included rows, counting from 0

    @classmethod
    def of(cls, included: Flags | None, households: Integers | None) -> Units:
        if included is not None and not included.any():
            raise SteelyardError(
                "no row can have a weight: each has a zero weight or a zero target"
            )
        if households is None:
            return cls(included, None)
        if included is not None and np.isin(households[~included], households[included]).any():
            raise SteelyardError(
                "same_within needs one weight for a whole group, but some members have a zero "
                "weight or a zero target and others do not; remove those members"
            )
        return cls(
            included, pd.factorize(households if included is None else households[included])[0]
        )

    @property
    def are_rows(self) -> bool:
        return self.included is None and self.households is None

    def matrix(self, x: Auxiliaries) -> Auxiliaries:
        if self.included is not None:
            x = x.take(np.flatnonzero(self.included))
        return x if self.households is None else x.averaged(self.households)

    def sums(self, values: Floats) -> Floats:
        """Rows to units, along the last axis."""
        if self.included is not None:
            values = values[..., self.included]
        if (households := self.households) is None:
            return values
        return np.apply_along_axis(lambda row: np.bincount(households, row), -1, values)

    def means(self, values: Floats) -> Floats:
        return self.sums(values) / self._members

    @cached_property
    def _members(self) -> Integers | int:
        return 1 if self.households is None else np.bincount(self.households)

    def spread(self, values: Floats) -> Floats:
        """Units to rows, along the last axis, with 0 for the rows left out."""
        if self.households is not None:
            values = values[..., self.households]
        if self.included is None:
            return values
        out = np.zeros((*values.shape[:-1], len(self.included)))
        out[..., self.included] = values
        return out

    def require_equal(self, values: Floats, what: str, column: str) -> None:
        means = self.spread(self.means(values))
        differs = (np.abs(values - means) > 1e-9 * means) & (means > 0)
        if differs.any():
            raise SteelyardError(
                f"same_within gives one weight to each {column}, but the {what} differs within "
                f"one (first at row {differs.argmax() + 1:,} of the survey); make it the same "
                f"for all members, and draw or declare whole groups as the cluster"
            )
