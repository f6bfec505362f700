"""From a survey's rows to the units that a calibrator sees, and back.

Rows that can have no weight are left out, and under `same_within` a household is one unit.
So every method gets both without knowing of either.
"""

from __future__ import annotations

from typing import TypeVar

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.errors import SteelyardError
from steelyard.numerics import Flags, Floats, Integers, frozen
from steelyard.numerics.sharing import cached_property

_Values = TypeVar("_Values")


@attrs.frozen(slots=False, eq=False)
class Units:
    rows: Integers | None  # those included; None for all
    count: int  # of all rows, where some are left out
    households: Integers | None = None  # of the included rows, counting from 0
    column: str | None = None

    @classmethod
    def of(cls, included: Flags | None, households: Integers | None, column: str | None) -> Units:
        rows, count = (None, 0) if included is None else (np.flatnonzero(included), len(included))
        if rows is not None and not len(rows):
            raise SteelyardError(
                "no row can have a weight: each has a zero weight or a zero target"
            )
        if households is None:
            return cls(rows, count)
        return cls(
            rows, count, pd.factorize(households if rows is None else households[rows])[0], column
        )

    @property
    def are_rows(self) -> bool:
        return self.rows is None and self.households is None

    @cached_property
    def members(self) -> Integers | None:
        return None if self.households is None else frozen(np.bincount(self.households))

    @cached_property
    def _firsts(self) -> Integers:
        """Households are numbered as they first occur, so each first row raises the highest."""
        assert self.households is not None
        return np.flatnonzero(np.diff(np.maximum.accumulate(self.households), prepend=-1))

    def matrix(self, x: Auxiliaries) -> Auxiliaries:
        if self.rows is not None:
            x = x.take(self.rows)
        return x if self.households is None else x.averaged(self.households)

    def sums(self, values: Floats) -> Floats:
        """Rows to units, along the last axis."""
        if self.rows is not None:
            values = values.take(self.rows, axis=-1)
        if (households := self.households) is None:
            return values
        return np.apply_along_axis(lambda row: np.bincount(households, row), -1, values)

    def means(self, values: Floats) -> Floats:
        return self.sums(values) if self.members is None else self.sums(values) / self.members

    def first(self, values: np.ndarray) -> np.ndarray:
        """Each unit's value in its first row."""
        if self.rows is not None:
            values = values[self.rows]
        if self.households is None:
            return values
        return values[self._firsts]

    def spread(self, values: Floats) -> Floats:
        """Units to rows, along the last axis, with 0 for the rows left out."""
        if self.households is not None:
            values = values.take(self.households, axis=-1)
        if self.rows is None:
            return values
        out = np.zeros((*values.shape[:-1], self.count))
        out.T[self.rows] = values.T
        return out

    def shared(self, values: _Values, what: str) -> _Values:
        """A value for each unit, which its rows must agree on. A constant stays as it is."""
        if self.are_rows or not isinstance(values, np.ndarray):
            return values
        found = self.first(values)
        if self.households is not None:
            own = values if self.rows is None else values[self.rows]
            if not np.allclose(own, found[self.households], rtol=1e-9, atol=0):
                raise SteelyardError(
                    f"same_within gives one weight to each {self.column}, but the {what} differs "
                    "within one; make it the same for all members, and draw or declare whole "
                    "groups as the cluster"
                )
        return frozen(found)  # type: ignore[return-value]
