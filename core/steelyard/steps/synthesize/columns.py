"""A real column as floats, whatever it holds, and floats as cells of the same kind again."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError
from steelyard.numerics import Floats
from steelyard.steps.synthesize.dates import Calendar, are_packed, is_dated, read_dates
from steelyard.tables.dates import LOOKS_LIKE
from steelyard.tables.levels import label_of, loose
from steelyard.tables.matching import match
from steelyard.tables.table import Table

FEW = 20  # a column of numbers with no more distinct values than this is taken value by value
_NUMERAL = re.compile(r"[-+(\N{MINUS SIGN}]?[$€£]? ?[.,]?\d[\d.,' \u202f]*([eE][-+]?\d+)? ?[%€)]?")
_PADDED = re.compile(r"0\d+")


@attrs.frozen(eq=False)
class Numbers:
    name: str
    dtype: Any  # of the output; None for whichever fits

    def read(self, table: Table) -> Floats:
        return table.numbers(self.name)

    def typed(self, values: Floats) -> Any:
        """Cells for expressions to read."""
        return values

    def written(self, values: Floats) -> Any:
        """Cells for the output."""
        whole = bool((values % 1 == 0).all() and (abs(values) < 2**53).all())
        if self.dtype == "str":
            return pd.array([None if v != v else label_of(v) for v in values.tolist()], "str")
        if self.dtype is None:
            return values.astype(np.int64) if whole else values
        if isinstance(self.dtype, np.dtype):
            return values.astype(self.dtype) if whole or self.dtype.kind == "f" else values
        return pd.Series(values).astype(self.dtype).array

    def label(self, value: float) -> str:
        return f"{value:.10g}"


@attrs.frozen(eq=False)
class Dates:
    name: str
    calendar: Calendar

    def read(self, table: Table) -> Floats:
        return read_dates(table, self.name, self.calendar.unit)[0]

    def typed(self, values: Floats) -> Any:
        return self.calendar.times(values).array

    def written(self, values: Floats) -> Any:
        return self.calendar.written(values)

    def label(self, value: float) -> str:
        return label_of(self.calendar.times(np.array([value]))[0])


@attrs.frozen(eq=False)
class Categories:
    """A value is a place in `codes`, `labels` and `cells`."""

    name: str
    codes: list[str]
    labels: list[str]  # value labels where there are any, and otherwise the codes
    cells: Any  # each level's commonest spelling

    def read(self, table: Table) -> Floats:
        """Levels that only this table has come after the known ones."""
        found = match(attrs.evolve(table, notes=[]), [self.name], self.labels)  # notes name levels
        by_code = {loose(code): place for place, code in enumerate(self.codes)}
        places = [
            place if place >= 0 else by_code.get(loose(label), len(self.codes) + k)
            for k, (place, label) in enumerate(zip(found.places, found.levels.labels, strict=True))
        ]
        return np.array([*places, np.nan])[found.levels.codes]

    def typed(self, values: Floats) -> Any:
        return pd.Categorical.from_codes(_places(values), self.codes)

    def written(self, values: Floats) -> Any:
        cells = self.cells.take(_places(values), allow_fill=True)
        return cells.remove_unused_categories() if isinstance(cells, pd.Categorical) else cells

    def label(self, value: float) -> str:
        return self.labels[int(value)]


Column = Numbers | Dates | Categories


def _places(values: Floats) -> Any:
    return np.where(np.isnan(values), -1, values).astype(np.intp)


def read_column(table: Table, name: str, declared: str | None) -> tuple[Column, Floats]:
    """What a column holds, and its values with NaN for a blank.

    `declared` is "categorical" or "numeric" where the user has said.
    """
    series = table.series(name)
    if declared is None and (series.dtype == "category" or table.origin.derived.get(name)):
        declared = "categorical"
    if declared == "categorical" or (declared is None and _mostly_labelled(table, name)):
        return _categories(table, name)
    if is_dated(series):
        return _dates(table, name)
    if series.dtype.kind in "fiu" or declared == "numeric":
        dtype = series.dtype if series.dtype.kind in "fiu" else None
        found: tuple[Column, Floats] = Numbers(name, dtype), table.amounts_of(name)
    else:
        found = _spelled(table, name) or _categories(table, name)
    packed = declared is None and isinstance(found[0], Numbers) and are_packed(found[1])
    return _dates(table, name) if packed and len(pd.unique(found[1])) > FEW else found


def _dates(table: Table, name: str) -> tuple[Column, Floats]:
    values, calendar = read_dates(table, name)
    return Dates(name, calendar), values


def _spelled(table: Table, name: str) -> tuple[Column, Floats] | None:
    """A column of text as the dates or numbers that it spells, if it does."""
    labels = table.levels(name, as_codes=True).labels
    if _mostly(LOOKS_LIKE, labels):
        read = _dates
    elif _mostly(_NUMERAL, labels) and not any(map(_PADDED.fullmatch, labels)):
        read = _spelled_numbers
    else:
        return None
    if len(labels) > FEW:
        return read(table, name)
    # A few values can as well be categories, if a word is among them or their text would change.
    with contextlib.suppress(SteelyardError):
        column, values = read(table, name)
        cells = column.written(pd.unique(values[~np.isnan(values)]))
        if cells.dtype != "str" or set(cells) == set(labels):
            return column, values
    return None


def _mostly(pattern: re.Pattern[str], labels: Sequence[str]) -> bool:
    sample = labels[:2000]
    return sum(bool(pattern.fullmatch(label)) for label in sample) > 0.8 * len(sample)


def _mostly_labelled(table: Table, name: str) -> bool:
    if not (pairs := table.origin.codebook.values.get(name)):
        return False
    codes = table.levels(name, as_codes=True).compact(sort=False).labels
    labelled = {label_of(code) for code, _ in pairs}
    return len(codes) <= FEW or 2 * len(labelled.intersection(codes)) > len(codes)


def _spelled_numbers(table: Table, name: str) -> tuple[Column, Floats]:
    try:
        values = table.numbers(name)
    except SteelyardError as error:
        raise SteelyardError(f"{error}. If they are codes, list {name} under categorical") from None
    # A CSV file has no types. Anywhere else, the user chose to hold these numbers as text.
    own = [table.columns[key] for key in table.columns if key not in table.origin.derived]
    untyped = table.origin.file and (table.frame.dtypes[own] == "str").all()
    typed = pd.api.types.infer_dtype(table.series(name)) != "string"
    return Numbers(name, None if untyped or typed else "str"), values


def _categories(table: Table, name: str) -> tuple[Column, Floats]:
    levels, series = table.levels(name, as_codes=True).compact(), table.series(name)
    spellings = pd.factorize(series)[0]
    first = np.flatnonzero(~pd.Series(spellings).duplicated().to_numpy() & (levels.codes >= 0))
    first = first[np.argsort(-np.bincount(spellings + 1)[spellings[first] + 1], kind="stable")]
    rows = first[np.unique(levels.codes[first], return_index=True)[1]]
    pairs = table.origin.codebook.values.get(name, ())
    named = levels.relabelled({label_of(code): label_of(text) for code, text in pairs})
    if len({label.casefold() for label in named.labels}) < len(named.labels):
        table.crossed([name])  # it notes that they are kept apart
    column = Categories(name, levels.labels, named.labels, series.array.take(rows))
    return column, np.where(levels.codes < 0, np.nan, levels.codes)
