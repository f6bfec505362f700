"""The small language of `where`, `derive` and `rules`. It is interpreted here, never run as code.

Numbers and conditions are float arrays, a condition holding 1 or 0. NaN is a blank, and stays one
unless the answer would be the same whatever it held.
"""

import ast
import contextlib
import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, suggestion
from steelyard.numerics import Flags, Floats
from steelyard.tables.dates import readings
from steelyard.tables.levels import label_of, loose
from steelyard.tables.syntax import CANNOT_READ, HINT, UNREADABLE, fault, parsed
from steelyard.tables.table import Table

_YEAR_FIRST = re.compile(r"\d{4}[-/Q]\d")
_NOT_KNOWN = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "."}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
_ORDER: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@attrs.frozen
class _Column:
    name: str


def derived(table: Table, expressions: Mapping[str, str]) -> Table:
    """The table with new columns. Each may use those before it."""
    for name, text in expressions.items():
        if table.find(name):
            raise SteelyardError(
                f"{table.name} already has a column {name!r}; derive it under another name"
            )
        reader = _Interpreter(table, text)
        values, condition = reader.run()
        if isinstance(values, _Column):
            labelled = values.name in table.origin.codebook.values
            padded = any(re.match(r"0\d", label) for label in table.levels(values.name).labels)
            values = (
                reader.words(values)
                if labelled or padded or reader.is_text(values)
                else reader.number(values)
            )
        if (values := np.broadcast_to(values, len(table))).dtype.kind != "f":
            values = pd.array(values, dtype="str")
        table = table.with_column(name, values, category=condition or values.dtype.kind != "f")
    return table


def selected(table: Table, text: str) -> Flags:
    """The rows where a condition holds."""
    values = truth(table, text)
    if np.isnan(values).any():
        table.notes.append(
            f"{text!r} is blank for {table.rows(np.isnan(values))}, which are left out"
        )
    if not (values == 1).any():
        raise SteelyardError(f"{text!r} holds in no row of {table.name}")
    return values == 1


def truth(table: Table, text: str) -> Floats:
    """A condition in each row: 1, 0, or NaN where it is blank."""
    reader = _Interpreter(table, text)
    return np.broadcast_to(reader.condition(reader.run()[0]), len(table))


def computed(table: Table, text: str, part: ast.expr) -> Floats:
    """The numbers that one part of `parsed(text)` gives."""
    reader = _Interpreter(table, text)
    return np.broadcast_to(reader.number(reader.run(part)[0]), len(table))


class _Interpreter:
    def __init__(self, table: Table, text: str) -> None:
        self.table, self.text = table, text
        self.fault = functools.partial(fault, text)

    def run(self, part: ast.expr | None = None) -> tuple[Any, bool]:
        """The value, and whether it is a condition."""
        node = part or parsed(self.text)
        try:
            with np.errstate(all="ignore"):
                value = self.value(node)
        except UNREADABLE:
            raise self.fault(CANNOT_READ) from None
        asks = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "missing"
        negates = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
        return value, asks or negates or isinstance(node, ast.Compare | ast.BoolOp)

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Constant(int(number) | float(number)):
                return np.float64(number)
            case ast.Name(word) if word in ("true", "false") and not self.table.find(word):
                return np.float64(word == "true")
            case ast.Name(name):
                return _Column(self.table.column(name))
            case ast.UnaryOp(ast.USub(), operand):
                return -self.number(self.value(operand))
            case ast.UnaryOp(ast.Not(), operand):
                return 1 - self.condition(self.value(operand))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                sides = self.value(left), self.value(right)
                numbers = self.pair(*sides) if isinstance(op, ast.Sub) else map(self.number, sides)
                found = _ARITHMETIC[type(op)](*numbers)
                return np.where(np.isfinite(found), found, np.nan)
            case ast.BoolOp(op, values):
                return _joined(
                    [self.condition(self.value(v)) for v in values], isinstance(op, ast.Or)
                )
            case ast.Compare(left, ops, rest):
                pairs = zip([left, *rest], ops, rest, strict=False)
                return _joined([self.compare(self.value(a), op, b) for a, op, b in pairs], False)
            case ast.IfExp(test, body, other):
                return self.choice(
                    self.condition(self.value(test)), self.value(body), self.value(other)
                )
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as values, []):
                amounts = (self.number(self.value(value)) for value in values)
                return functools.reduce(np.minimum if name == "min" else np.maximum, amounts)
            case ast.Call(ast.Name("missing"), [ast.Name() as name], []):
                return 1.0 * self.blanks(self.value(name).name)
        raise self.fault(f"{ast.unparse(node)[:60]!r} is not allowed; {HINT}")

    def number(self, value: Any) -> Floats:
        if isinstance(value, _Column):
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
        if not isinstance(value, _Column):
            return None
        if not self.is_text(value):  # a column of nothing but blanks could be one of dates
            return numbers if np.isnan(numbers := self.number(value)).all() else None
        try:
            days = (self.times(value) - pd.Timestamp(0)) / pd.Timedelta(days=1)
        except ValueError:
            return None
        return self.by_level(value, list(days))

    def times(self, column: _Column) -> pd.DatetimeIndex:
        """Each level of a column of dates."""
        found, *others = readings(self.table.levels(column.name).labels)
        if others or found.unread:
            raise ValueError
        return pd.DatetimeIndex(found.times)

    def condition(self, value: Any) -> Floats:
        if isinstance(value, _Column):
            return self.table.flags(value.name)
        values = self.number(value)
        if not (np.isin(values, (0, 1)) | np.isnan(values)).all():
            raise self.fault("a number is used as a condition; compare it with something")
        return values

    def words(self, value: Any) -> Any:
        """Text, with None for a blank."""
        if isinstance(value, _Column):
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

    def choice(self, test: Floats, yes: Any, no: Any) -> Any:
        if self.is_text(yes) or self.is_text(no):
            return np.where(test == 1, self.words(yes), np.where(test == 0, self.words(no), None))
        return np.where(test == 1, self.number(yes), np.where(test == 0, self.number(no), np.nan))

    def compare(self, left: Any, op: ast.cmpop, node: ast.expr) -> Floats:
        if isinstance(op, ast.In | ast.NotIn):
            if not (isinstance(node, ast.List | ast.Tuple | ast.Set) and node.elts):
                raise self.fault("in needs a list, as in region in ['North', 'East']")
            found = _joined([self.equal(left, self.value(item)) for item in node.elts], True)
            return found if isinstance(op, ast.In) else 1 - found
        right = self.value(node)
        if isinstance(op, ast.Eq | ast.NotEq):
            return (
                self.equal(left, right) if isinstance(op, ast.Eq) else 1 - self.equal(left, right)
            )
        if type(op) not in _ORDER:
            raise self.fault("is does not compare; use == or missing(column)")
        if isinstance(left, _Column) and isinstance(right, str):
            return self.by_date(left, _ORDER[type(op)], right)
        a, b = self.pair(left, right)
        return np.where(np.isnan(a + b), np.nan, _ORDER[type(op)](a, b))

    def by_date(self, column: _Column, order: Callable[[Any, Any], Any], text: str) -> Floats:
        """Compare at the precision that the date is written in: every day of March is '2024-03'."""
        try:
            if not _YEAR_FIRST.match(text):
                raise ValueError
            period, times = pd.Period(text), self.times(column)
        except ValueError:
            raise self.fault(
                f"{column.name} can be ordered against text only as dates, year first, like "
                "'2024-03'; use in"
            ) from None
        return self.by_level(column, list(order(times.to_period(period.freq), period)))

    def by_level(self, column: _Column, answers: list[Any]) -> Floats:
        return np.array([*answers, np.nan])[self.table.levels(column.name).codes]

    def equal(self, left: Any, right: Any) -> Floats:
        if isinstance(right, _Column) and not isinstance(left, _Column):
            left, right = right, left
        if not (self.is_text(right) or self.is_text(left)):
            a, b = self.number(left), self.number(right)
            # 0.1 + 0.2 is 0.3, but no two whole numbers are alike.
            close = abs(a - b) <= np.minimum(1e-14 * abs(a), 1e-6)
            return np.where(np.isnan(a + b), np.nan, close)
        if not (isinstance(left, _Column) and isinstance(right, str | float)):
            a, b = self.words(left), self.words(right)
            return np.where(pd.isna(a) | pd.isna(b), np.nan, a == b)
        wanted = label_of(right)
        if isinstance(right, str) and _YEAR_FIRST.match(right):
            with contextlib.suppress(SteelyardError):  # else it is a label, such as 2020-2024
                if wanted not in self.table.levels(left.name).labels or len(wanted) == 10:
                    return self.by_date(left, operator.eq, right)
        elif isinstance(right, float) and _NOT_KNOWN & set(self.table.levels(left.name).labels):
            self.number(left)  # refuses, and names the option that makes them blanks
        spellings = [self.table.levels(left.name, as_codes).labels for as_codes in (False, True)]
        for key in (str, loose):
            for labels in spellings:
                if any(answers := [key(label) == key(wanted) for label in labels]):
                    return self.by_level(left, answers)
        hint = suggestion(wanted, spellings[0])
        if hint.startswith("did you mean") and not any(map(str.isdigit, wanted)):
            raise self.fault(f"{left.name} is never {wanted!r}; {hint}")
        self.table.notes.append(f"in {self.text!r}: {left.name} is never {wanted!r}; {hint}")
        return self.by_level(left, answers)


def _joined(conditions: list[Floats], either: bool) -> Floats:
    """`or` if `either`, else `and`."""
    deciding = float(either)
    decided = functools.reduce(np.logical_or, (values == deciding for values in conditions))
    blank = functools.reduce(np.logical_or, map(np.isnan, conditions))
    return np.where(decided, deciding, np.where(blank, np.nan, 1 - deciding))
