"""A table of targets in long form, `variable,level,total`, as every step reads it."""

from collections.abc import Collection
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Floats
from steelyard.tables.levels import label_of, texts_of
from steelyard.tables.table import Table

WHOLES = {"total": None, "percent": 100.0, "share": 1.0}  # what each kind of amount adds up to
LIMITS = ("lower", "upper")
SHARE_ROUNDING = 0.005
TOTAL_ROUNDING = 0.001


class LongTargets:
    """The columns that mean the same to every step. What a variable names is left to the step."""

    def __init__(self, table: Table, required: Collection[str] = ("variable",)) -> None:
        self.table = table
        self.names = {name.casefold(): name for name in table.columns}
        kinds = [key for key in (*WHOLES, *LIMITS) if key in self.names]
        if not kinds or not self.names.keys() >= set(required):
            raise SteelyardError(
                f"{table.name} must have the columns variable, level and total (or percent, or "
                f"share), but has {listing([repr(name) for name in table.columns], 8)}; rename "
                "them, or set skip if its header is further down"
            )
        self.amounts = {key: _numbers(table, self.names[key], key == "percent") for key in kinds}
        self.variables, self.levels = self.texts("variable"), self.texts("level")
        if "" in self.variables:
            self._fill_down()

    def texts(self, key: str) -> list[str]:
        """A column's labels, which are all empty if the table lacks it."""
        name = self.names.get(key.casefold())
        return texts_of(self.table.cells(name)) if name else [""] * len(self.table)

    def errors(self) -> Floats:
        return standard_errors(self.table, self.names.get("se"), "percent" in self.names)

    def leave_out(self, used: Collection[str]) -> list[str]:
        """Note and return the columns that are neither common to all steps nor among `used`."""
        known = {"variable", "level", *self.amounts, *map(str.casefold, used)}
        others = [name for key, name in self.names.items() if key not in known]
        self.table.notes += [f"{self.table.name}: did not use the column {name}" for name in others]
        return others

    def has_amount(self, row: int) -> bool:
        return not all(np.isnan(column[row]) for column in self.amounts.values())

    def _fill_down(self) -> None:
        """A variable may be named only beside its first level, or in a heading above it."""
        variables, levels, filled = self.variables, self.levels, False
        for row in range(1, len(variables)):
            unnamed = levels[row] and not variables[row]
            if unnamed and (levels[row - 1] or not self.has_amount(row - 1)):
                variables[row], filled = variables[row - 1], True
        if filled:
            self.table.notes.append(f"{self.table.name}: took each blank variable as the one above")


def standard_errors(table: Table, column: str | None, percent: bool = False) -> Floats:
    """Each row's standard error, with 0 for none."""
    se = np.nan_to_num(_numbers(table, column, percent)) if column else np.zeros(len(table))
    if (se < 0).any():
        raise SteelyardError(f"{table.name}: se is negative in {table.rows(se < 0)}; mend it")
    return se


def crossed_label(key: Any) -> str:
    """A key of a dict of targets as the long form spells it: `("F", 1)` is `F*1`."""
    if isinstance(key, tuple):
        return "*".join(map(label_of, key))
    return "" if pd.isna(key) else label_of(key)


def _numbers(table: Table, column: str, percent: bool) -> Floats:
    if percent and (series := table.series(column)).dtype.kind not in "fiu":
        frame = table.frame.copy(deep=False)
        frame[table.columns[column]] = series.astype("str").str.rstrip("% \u00a0")
        table = attrs.evolve(table, frame=frame)
    return table.numbers(column)
