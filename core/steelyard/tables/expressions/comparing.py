"""Comparing two values in an expression: 1, 0, or NaN where either is blank."""

import contextlib
import itertools
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, suggestion
from steelyard.numerics import Floats
from steelyard.tables.expressions.operands import Column, Operands
from steelyard.tables.levels import label_of, loose

_YEAR_FIRST = re.compile(r"\d{4}[-/Q]\d")
_NOT_KNOWN = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "."}

Order = Callable[[Any, Any], Any]


def ordered(operands: Operands, left: Any, order: Order, right: Any) -> Floats:
    if isinstance(left, Column) and isinstance(right, str):
        return _by_date(operands, left, order, right)
    a, b = operands.pair(left, right)
    return np.where(np.isnan(a + b), np.nan, order(a, b))


def equal(operands: Operands, left: Any, right: Any) -> Floats:
    if isinstance(right, Column) and not isinstance(left, Column):
        left, right = right, left
    if not (operands.is_text(right) or operands.is_text(left)):
        a, b = operands.number(left), operands.number(right)
        # 0.1 + 0.2 is 0.3, but no two whole numbers are alike.
        close = abs(a - b) <= np.minimum(1e-14 * abs(a), 1e-6)
        return np.where(np.isnan(a + b), np.nan, close)
    if isinstance(left, Column) and isinstance(right, str | float):
        return _has_label(operands, left, right)
    a, b = operands.words(left), operands.words(right)
    return np.where(pd.isna(a) | pd.isna(b), np.nan, a == b)


def _has_label(operands: Operands, column: Column, value: str | float) -> Floats:
    """A level may be named by its label or its code, exactly or else loosely."""
    table, name, wanted = operands.table, column.name, label_of(value)
    spellings = [table.levels(name, as_codes).labels for as_codes in (False, True)]
    if isinstance(value, str) and _YEAR_FIRST.match(value):
        with contextlib.suppress(SteelyardError):  # else it is a label, such as 2020-2024
            if wanted not in spellings[0] or len(wanted) == 10:
                return _by_date(operands, column, operator.eq, value)
    elif isinstance(value, float) and _NOT_KNOWN.intersection(spellings[0]):
        operands.number(column)  # refuses, and names the option that makes them blanks
    keys: list[Callable[[str], str]] = [str, loose]
    for key, labels in itertools.product(keys, spellings):
        if any(answers := [key(label) == key(wanted) for label in labels]):
            return operands.by_level(column, answers)
    hint = suggestion(wanted, spellings[0])
    if hint.startswith("did you mean") and not any(map(str.isdigit, wanted)):
        raise operands.fault(f"{name} is never {wanted!r}; {hint}")
    table.notes.append(f"in {operands.text!r}: {name} is never {wanted!r}; {hint}")
    return operands.by_level(column, answers)


def _by_date(operands: Operands, column: Column, order: Order, text: str) -> Floats:
    """Compare at the precision that the date is written in: every day of March is '2024-03'."""
    try:
        if not _YEAR_FIRST.match(text):
            raise ValueError
        period, times = pd.Period(text), operands.times(column)
    except ValueError:
        raise operands.fault(
            f"{column.name} can be ordered against text only as dates, year first, like "
            "'2024-03'; use in"
        ) from None
    return operands.by_level(column, list(order(times.to_period(period.freq), period)))
