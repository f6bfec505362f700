"""A value in an expression, taken as numbers, words, dates or a condition."""

import functools
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError
from steelyard.numerics import Flags, Floats
from steelyard.tables.dates import readings
from steelyard.tables.expressions.syntax import fault
from steelyard.tables.levels import label_of
from steelyard.tables.table import Table


@attrs.frozen
class Column:
    name: str


class Operands:
    """A value is a `Column`, a text, or an array. `text` is the whole expression, for messages."""

    def __init__(self, table: Table, text: str) -> None:
        self.table, self.text = table, text
        self.fault = functools.partial(fault, text)

    def number(self, value: Any) -> Floats:
        if isinstance(value, Column):
            return self.table.numbers(value.name)
        if np.asarray(value).dtype.kind != "f":
            raise self.fault("text is used as a number")
        return value

    def blanks(self, name: str) -> Flags:
        if self.table.origin.file is None and self.table.cells(name).dtype.kind == "f":
            return np.asarray(pd.isna(self.table.cells(name)))  # with no label for each number
        return self.table.levels(name).codes < 0

    def pair(self, left: Any, right: Any) -> tuple[Floats, Floats]:
        """Two numbers; or two columns of dates, as days."""
        if (first := self.days(left)) is not None and (second := self.days(right)) is not None:
            return first, second
        return self.number(left), self.number(right)

    def days(self, value: Any) -> Floats | None:
        if not isinstance(value, Column):
            return None
        if not self.is_text(value):  # a column of nothing but blanks could be one of dates
            return numbers if np.isnan(numbers := self.number(value)).all() else None
        try:
            days = (self.times(value) - pd.Timestamp(0)) / pd.Timedelta(days=1)
        except ValueError:
            return None
        return self.by_level(value, list(days))

    def times(self, column: Column) -> pd.DatetimeIndex:
        """Each level of a column of dates."""
        found, *others = readings(self.table.levels(column.name).labels)
        if others or found.unread:
            raise ValueError
        return pd.DatetimeIndex(found.times)

    def condition(self, value: Any) -> Floats:
        if isinstance(value, Column):
            return self.table.flags(value.name)
        values = self.number(value)
        if not (np.isin(values, (0, 1)) | np.isnan(values)).all():
            raise self.fault("a number is used as a condition; compare it with something")
        return values

    def words(self, value: Any) -> Any:
        """Text, with None for a blank."""
        if isinstance(value, Column):
            levels = self.table.levels(value.name)
            return np.array([*levels.labels, None], dtype=object)[levels.codes]
        if np.asarray(value).dtype.kind == "f":
            return np.vectorize(lambda v: None if v != v else label_of(v), [object])(value)
        return np.asarray(value, dtype=object)

    def is_text(self, value: Any) -> bool:
        try:
            self.number(value)
        except SteelyardError:
            return True
        return False

    def by_level(self, column: Column, answers: list[Any]) -> Floats:
        return np.array([*answers, np.nan])[self.table.levels(column.name).codes]
