"""Dates as whole numbers of months, days or seconds, and back in the spelling that they came in."""

from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError
from steelyard.numerics import Floats, Integers
from steelyard.tables.dates import Times, readings, times_in
from steelyard.tables.levels import label_of
from steelyard.tables.table import Table

PACKED = "%Y%m%d"


@attrs.frozen
class Calendar:
    unit: str  # numpy's: M, D or s
    spelling: str | None  # the format of dates that are text
    dtype: Any

    def times(self, values: Floats) -> pd.DatetimeIndex:
        known = ~np.isnan(values)
        times = np.full(len(values), "NaT", "datetime64[us]")
        times[known] = values[known].astype(np.int64).astype(f"datetime64[{self.unit}]")
        return pd.DatetimeIndex(times)

    def written(self, values: Floats) -> Any:
        places, distinct = pd.factorize(values, use_na_sentinel=False)
        times = self.times(distinct)
        if self.spelling == PACKED and self.dtype.kind in "fiu":
            numbers = pd.Series(times.year * 10_000 + times.month * 100 + times.day)
            return numbers.astype(self.dtype).array.take(places)
        if self.spelling:
            return times.strftime(self.spelling).astype("str").array.take(places)
        if self.dtype == object:
            return np.where(times.isna(), None, times if self.unit == "s" else times.date)[places]
        if zone := getattr(self.dtype, "tz", None):
            times = times.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        return pd.array(times, dtype=self.dtype).take(places)


def read_dates(table: Table, name: str, unit: str | None = None) -> tuple[Floats, Calendar]:
    """Each row's date in `unit`, or else in the largest unit that loses no more than a second."""
    series, spelling = table.series(name), None
    if is_dated(series):
        times = pd.DatetimeIndex(series).tz_localize(None).as_unit("us").to_numpy()
    else:
        levels = table.levels(name).compact(sort=False)
        spelling, distinct = _parsed(table, name, levels.labels, levels.codes)
        if spelling.endswith("%z"):
            spelling = spelling.removesuffix("%z")
            table.notes.append(f"{table.name}: times in {name} are taken without their UTC offsets")
        times = np.append(distinct, np.datetime64("NaT", "us"))[levels.codes]
    known = times[~np.isnat(times)]
    unit = unit or next((u for u in "MD" if (known.astype(f"datetime64[{u}]") == known).all()), "s")
    counts = times.astype(f"datetime64[{unit}]").astype(np.int64)
    return np.where(np.isnat(times), np.nan, counts), Calendar(unit, spelling, series.dtype)


def are_packed(numbers: Floats) -> bool:
    """Whether all are dates such as 20240331."""
    known = numbers[~np.isnan(numbers)]
    if not (len(known) and known.min() > 1800_00_00 and known.max() < 2200_00_00):
        return False
    texts = [label_of(number) for number in pd.unique(known).tolist()]
    return not np.isnat(times_in(texts, PACKED)).any()


def is_dated(series: pd.Series) -> bool:
    return series.dtype.kind == "M" or pd.api.types.infer_dtype(series) in ("date", "datetime")


def _parsed(table: Table, name: str, labels: list[str], codes: Integers) -> tuple[str, Times]:
    """The one format that fits every label, and the times."""
    if all(map(str.isdigit, labels)) and not np.isnat(times := times_in(labels, PACKED)).any():
        return PACKED, times
    found, *others = readings(labels)
    where = f"{table.name}: {name}"
    if found.spelling is None or not found.usual.all():
        rows = table.rows(np.isin(codes, np.flatnonzero(~found.usual)))
        raise SteelyardError(
            f"{where} holds dates, but {rows} cannot be read like the others; "
            "write them all as 2024-03-31, set the file's missing (codes for a blank), or list the "
            "column under categorical"
        )
    if others:
        raise SteelyardError(
            f"{where} holds dates whose day could come first or second; "
            "write them as 2024-03-31, or list the column under categorical"
        )
    return found.spelling, found.times
