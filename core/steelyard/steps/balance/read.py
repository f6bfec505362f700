"""Whatever a user gives as a table, as a layout."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Floats, Integers
from steelyard.steps.balance.layout import Axis, Dense, Layout, Long, Sparse
from steelyard.steps.balance.sheet import SIDES, read_sheet
from steelyard.steps.balance.total_lines import is_bare_total
from steelyard.tables.table import Table

MOST_CELLS = 1_000_000_000


def layout_of(
    source: Any, role: str, targets: Mapping[str, Mapping[str, float]] | None = None
) -> Layout:
    """From a `Table` or an array."""
    if not isinstance(source, Table):
        return _array(source, f"the {role}")
    value = next((name for name in source.columns if name.casefold() == "value"), None)
    if value and (len(source.columns) < 3 or source.frame.iloc[:, 0].duplicated().any()):
        return _long(source, value)
    return read_sheet(source, targets or {})


def numbers(source: Any, name: str) -> Floats:
    """An array's numbers, uncopied if they are already floats."""
    try:
        if np.ma.is_masked(source) or np.iscomplexobj(source):
            raise TypeError
        return np.asarray(source, dtype=float)
    except (TypeError, ValueError):
        raise SteelyardError(f"{name} must be a full array of real numbers") from None


def _array(source: Any, name: str) -> Layout:
    dense = isinstance(source, np.ndarray | list)
    shape = np.shape(source) if not isinstance(source, list) else numbers(source, name).shape
    if not (len(shape) >= 2 if dense else len(shape) == 2) or 0 in shape:
        raise SteelyardError(f"{name} must have rows and columns, but has the shape {shape}")
    if (math.prod(shape) if dense else source.nnz) > MOST_CELLS:
        raise SteelyardError(f"{name} has over {MOST_CELLS:,} cells; give it as a sparse matrix")
    names = SIDES if len(shape) == 2 else [f"axis {k}" for k in range(len(shape))]
    axes = tuple(map(Axis, names, map(range, shape)))
    if dense:
        return Dense.of(numbers(source, name), name=name, axes=axes, dress=np.asarray)
    rows = source.tocsr()
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return Sparse(
        name=name,
        axes=axes,
        cells=numbers(rows.data, name),
        indptr=rows.indptr,
        indices=rows.indices,
        dress=type(source),
    )


def _long(table: Table, value: str) -> Layout:
    names = [name for name in table.columns if name != value]
    if not names:
        raise SteelyardError(f"{table.name} needs a column for each dimension beside {value}")
    parts = [table.groups([name], "label") for name in names]
    for name, part in zip(names, parts, strict=True):
        if totals := [repr(label) for label in part.labels if is_bare_total(label)]:
            raise SteelyardError(
                f"{table.name}: {name} has the level {listing(totals)}; move those rows to the "
                "targets, or rename the level if it is no total"
            )
    axes = tuple(Axis(name, part.labels) for name, part in zip(names, parts, strict=True))
    codes, shape = tuple(part.codes for part in parts), tuple(map(len, axes))
    cells = table.complete_numbers(value, "value")
    dress = partial(_with_values, table.frame, table.columns[value])
    if len(axes) > 1 and math.prod(shape) == len(cells):  # if it lists every cell, it is an array
        places, array = np.ravel_multi_index(codes, shape), np.full(shape, np.nan)
        array.ravel()[places] = cells
        if not np.isnan(array.sum()):
            return Dense.of(array, name=table.name, axes=axes, dress=partial(dress, places))
    if (again := pd.DataFrame(dict(enumerate(codes))).duplicated().to_numpy()).any():
        raise SteelyardError(
            f"{table.name} lists a cell again in {table.rows(again)}; add those up, or add the "
            "column that tells them apart"
        )
    dress = partial(dress, slice(None))
    return Long(name=table.name, axes=axes, cells=cells, codes=codes, dress=dress)


def _with_values(
    frame: pd.DataFrame, column: Any, places: Integers | slice, cells: Floats
) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    frame[column] = cells.ravel()[places]
    return frame
