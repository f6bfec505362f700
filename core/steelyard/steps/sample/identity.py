"""Knowing a saved sample's rows again, after they have been sorted or saved by another program."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard.errors import SteelyardError
from steelyard.numerics import Floats, Integers
from steelyard.tables.levels import loose
from steelyard.tables.table import Table

_ALIKE = 1e-5  # a spreadsheet may round numbers by less than this share
_ADVICE = (
    "keep them all as they were, and give the answers to calibrate as interviews, or mark those "
    "that answered for its respondent"
)


def identity(table: Table, design: Sequence[str], each_row: bool) -> pd.DataFrame:
    """The design's columns, and with `each_row` as many others as it takes to tell rows apart."""
    found: dict[str, NDArray[Any]] = {}
    keys: Integers = np.zeros(len(table), dtype=np.int64)
    for name in dict.fromkeys([*design, *table.columns]):
        if name not in design and (not each_row or keys.max() + 1 == len(keys)):
            break
        try:
            values = table.numbers(name)
            values = values if np.nansum(values % 1) else _labels(table, name)
        except SteelyardError:
            values = _labels(table, name)
        finer = _joined(keys, _codes(values, values))
        if name in design or finer.max() > keys.max():
            found[name], keys = values, finer
    return pd.DataFrame(found, index=range(len(table)))


def places(table: Table, saved: pd.DataFrame) -> Integers:
    """For each row of the table, its place when `saved` was taken."""
    count = len(saved)
    if len(table) != count:
        raise SteelyardError(f"it has {len(table):,} rows, and {count:,} were drawn; {_ADVICE}")
    keys: Integers = np.zeros(2 * count, dtype=np.int64)
    for name in saved:
        before = saved[name].to_numpy()
        now = table.numbers(name) if before.dtype.kind == "f" else _labels(table, name)
        keys = _joined(keys, _codes(np.concatenate([before, now]), before))
        if not np.array_equal(np.sort(keys[:count]), np.sort(keys[count:])):
            raise SteelyardError(
                f"in {name}, its rows differ from those that were drawn; {_ADVICE}"
            )
    ranks = np.argsort(np.argsort(keys[count:], kind="stable"))
    return np.argsort(keys[:count], kind="stable")[ranks]


def _labels(table: Table, name: str) -> NDArray[Any]:
    levels = table.levels(name).compact(sort=False)
    return np.array([*map(loose, levels.labels), ""], dtype=object)[levels.codes]


def _codes(values: NDArray[Any], known: Floats) -> Integers:
    """A code for each label, or for each run of known numbers that rounding could confuse."""
    if values.dtype.kind != "f":
        return pd.factorize(values)[0]
    known = np.unique(known[~np.isnan(known)])
    apart = np.diff(known) > _ALIKE * np.abs(known[1:])
    borders = np.append((known[1:] + known[:-1])[apart] / 2, np.inf)
    return np.searchsorted(borders, values)


def _joined(keys: Integers, codes: Integers) -> Integers:
    return pd.factorize(keys * (codes.max() + 1) + codes)[0]
