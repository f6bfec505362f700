"""Finding a table within the rows that a person saved."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

TOP = 30  # lines searched for the header


def header_line(filled: Sequence[int], stated: bool) -> tuple[int, int]:
    """From each line's count of filled cells: the first line more than half as full as is usual.

    Also gives that usual count. Where the user `stated` the place, it is the first line with any.
    """
    counts = sorted(filter(None, filled))
    usual = counts[len(counts) // 2] if counts else 0
    needed = 1 if stated else usual // 2 + 1
    return next((line for line, count in enumerate(filled) if count >= needed), 0), usual


def without_blanks(table: pa.Table) -> pa.Table:
    """Drop the empty rows and the empty, unnamed columns that spreadsheets leave."""

    def blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if not pa.types.is_large_string(column.type):
            return column.is_null()
        return pc.equal(pc.utf8_trim_whitespace(column), "")

    named = [
        name.strip() or not pc.all(blank(c)).as_py()
        for name, c in zip(table.column_names, table.columns, strict=True)
    ]
    table = table.select([k for k, keep in enumerate(named) if keep])
    unnamed = [k for k, name in enumerate(table.column_names) if not name.strip()]
    if 1 < len(unnamed) <= table.num_columns / 2:  # such as a matrix's codes, names and totals
        names = table.column_names
        for k in unnamed[1:]:
            names[k] = f"column {k + 1}"
        table = table.rename_columns(names)
    empty = pa.scalar(True)
    for column in table.columns:
        empty = pc.and_(empty, blank(column))
        if not pc.any(empty).as_py():
            return table
    return table.filter(pc.invert(empty)) if table.num_columns else table
