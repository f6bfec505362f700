"""Rows of a file that are no units: sums, footnotes and extra headers."""

import contextlib
import re

import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError
from steelyard.tables.table import Table

_SUMS = re.compile(r"(grand |sub-? ?)?(totals?|sum|average|mean)\b\s*(:|\(.*\))?", re.IGNORECASE)
_ENDS = 4  # rows looked at, at each end


def is_sum_word(text: object) -> bool:
    return isinstance(text, str) and bool(_SUMS.fullmatch(text.strip()))


def refuse_strays(table: Table) -> None:
    """Each would count as one more unit, and a row of sums would double every total."""
    count = len(table)
    for row in dict.fromkeys([*range(max(count - _ENDS, 0), count), *range(min(_ENDS, count))]):
        cells = {name: cell for name, cell in table.frame.iloc[row].items() if not _blank(cell)}
        if found := _labelled(table, cells) or (
            row >= count - _ENDS and _unlabelled(table, row, cells)
        ):
            raise SteelyardError(
                f"{table.name}: row {row + 1:,} looks like {found}; remove it, or if it is a unit, "
                "read the file yourself and give the data frame"
            )


def _blank(cell: object) -> bool:
    return not cell.strip() if isinstance(cell, str) else np.ndim(cell) == 0 and bool(pd.isna(cell))  # type: ignore[arg-type]


def _labelled(table: Table, cells: dict[str, object]) -> str | None:
    for name, cell in cells.items():
        if is_sum_word(cell) and (table.frame[name] == cell).sum() == 1 < len(table):
            if name in table.frame.columns[:3] or len(cells) < len(table.columns):
                return f"a row of sums ({name} is {cell!r})"
        elif isinstance(cell, str) and cell.startswith('{"ImportId"'):
            return "the last of a Qualtrics export's two extra header rows"
    return None


def _unlabelled(table: Table, row: int, cells: dict[str, object]) -> str | None:
    first = table.frame.columns[0]
    if list(cells) == [first] and len(table.columns) > 1:
        text = str(cells[first])
        return f"a footnote ({text[:40]!r})" if ": " in text or len(text.split()) > 3 else None
    for name in cells if first not in cells and row > 2 else ():
        with contextlib.suppress(SteelyardError):
            values = table.numbers(str(name))
            if np.count_nonzero(np.nan_to_num(values[:row])) > 2 and np.isclose(
                values[row], np.nansum(values[:row]), 1e-6, 0
            ):
                return f"a row of sums ({name} is the sum of the rows above)"
    return None
