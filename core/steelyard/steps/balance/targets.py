"""Reading a table's targets, in any of the forms that a user may give them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Floats
from steelyard.steps.balance.headings import Side, is_numbered, read_headings
from steelyard.steps.balance.layout import Layout
from steelyard.steps.balance.read import numbers
from steelyard.steps.balance.sheet import SIDES, Sheet
from steelyard.steps.balance.total_lines import is_bare_total
from steelyard.tables.levels import texts_of
from steelyard.tables.matrix import is_array
from steelyard.tables.options import holds_values
from steelyard.tables.table import Table
from steelyard.tables.targets import LIMITS, WHOLES, LongTargets, crossed_label

if TYPE_CHECKING:
    from steelyard.context import Context

_SIDE_TOTALS = re.compile(r"(row|column)s?[ _](total|sum|target)s?", re.IGNORECASE)


@attrs.frozen(eq=False)
class Given:
    """One variable's targets as the user wrote them. An array has no labels."""

    variable: Any
    labels: list[str] | None
    totals: Floats
    se: Floats | None = None
    whole: float | None = None  # what they add up to, if they are shares


def read_targets(source: Any, context: Context) -> list[Given]:
    if source is None:
        return []
    if holds_values(source):
        given = [_of_variable(variable, totals, context) for variable, totals in source.items()]
    elif is_array(source) or isinstance(source, tuple):
        raise SteelyardError('say which totals are which: targets={"row": ..., "column": ...}')
    else:
        table = context.table(source, "targets")
        given = _from_long(table) if table.find("variable") else _from_wide(table)
    if not given:
        raise SteelyardError("the targets are empty; give some, or leave the option out")
    return given


def _of_variable(variable: Any, totals: Any, context: Context) -> Given:
    """From a file, a dict, a series, a data frame of two dimensions, or an array."""
    is_mapping = isinstance(totals, Mapping)
    if isinstance(totals, str | os.PathLike) or (is_mapping and not holds_values(totals)):
        return _from_list(variable, context.table(totals, "targets"))
    labels = None
    if isinstance(totals, pd.DataFrame):
        totals = totals.stack()
    if isinstance(totals, pd.Series):
        labels, totals = list(map(crossed_label, totals.index.tolist())), totals.to_numpy()
    elif is_mapping:
        labels, totals = list(map(crossed_label, totals)), list(totals.values())
    return Given(variable, labels, numbers(totals, f"the targets for {variable}"))


def _from_list(variable: Any, table: Table) -> Given:
    """Labels, perhaps their names, and one column of totals."""
    table, headings = read_headings(table)
    amounts = headings.columns.labels
    if len(amounts) != 1:
        raise SteelyardError(
            f"{table.name} must have the labels for {variable} and one column of totals, but has "
            f"{_columns(table)}; set range to leave the others out"
        )
    return _filled(variable, headings.rows, table.numbers(amounts[0]))


def _from_wide(table: Table) -> list[Given]:
    """Labels, perhaps their names, and the columns `row total` and `column total`."""
    sides = {name: found[1] for name in table.columns if (found := _SIDE_TOTALS.fullmatch(name))}
    first = table.frame.columns[0]
    if is_numbered(table.frame.index) and not _SIDE_TOTALS.fullmatch(str(first)):
        frame = table.frame.reset_index(drop=True)
        frame[first] = texts_of(frame[first].array)  # codes may be numbers, but are no amounts
        table = attrs.evolve(table, frame=frame)
    table, headings = read_headings(table)
    if not sides or not sides.keys() <= set(headings.columns.labels):
        raise SteelyardError(
            f"{table.name} must have the columns variable, level and total, or else labels and "
            f"then row total and column total, but has {_columns(table)}; rename them, or set "
            "skip if its header is further down"
        )
    for name in (name for name in headings.columns.labels if name not in sides):
        if name.casefold() in ("se", *LIMITS):
            raise SteelyardError(
                f"{table.name}: {name} needs the columns variable, level and total beside it"
            )
        table.notes.append(f"{table.name}: did not use the column {name}")
    return [_filled(side, headings.rows, table.numbers(name)) for name, side in sides.items()]


def _columns(table: Table) -> str:
    return listing([repr(name) for name in table.columns], 8)


def _filled(variable: Any, rows: Side, totals: Floats) -> Given:
    """A line without a total is a heading, or belongs to the other side."""
    kept = np.flatnonzero(~np.isnan(totals))
    return Given(variable, [rows.labels[k] or rows.names[k] for k in kept], totals[kept])


def _from_long(table: Table) -> list[Given]:
    given = LongTargets(table, required=("variable", "level"))
    if ranges := [given.names[key] for key in LIMITS if key in given.names]:
        raise SteelyardError(
            f"{table.name}: no balancer can use {listing(ranges)}; give se instead"
        )
    given.leave_out(used=["se"])
    variables, levels = pd.Series(given.variables), pd.Series(given.levels)
    amounts, se = given.amounts, given.errors()
    found = []
    for variable, rows in variables.groupby(variables.str.casefold(), sort=False).indices.items():
        key = min(amounts, key=lambda key: np.isnan(amounts[key][rows]).sum())
        blank = np.isnan(amounts[key][rows]).all()
        if not "".join(levels[rows]) and (blank or not variable or is_bare_total(variable)):
            table.notes.append(
                f"{table.name}: left out {variables[rows[0]][:40]!r}, which is no target"
            )
            continue
        own = se[rows] if se[rows].any() else None
        labels = levels[rows].tolist()
        found.append(Given(variables[rows[0]], labels, amounts[key][rows], own, WHOLES[key]))
    return found


def from_sheet(layout: Layout, notes: list[str]) -> list[Given]:
    """The table's own total row and column."""
    stated = layout.dress.stated if isinstance(layout.dress, Sheet) else (None, None)
    found = []
    for k, (side, totals) in enumerate(zip(SIDES, stated, strict=True)):
        if totals is not None:
            empty = ~layout.shaped(layout.cells).any(axis=1 - k)
            totals = np.where(np.isnan(totals) & empty, 0, totals)
            found.append(Given(side, list(layout.axes[k].labels), totals))
    if not found:
        raise SteelyardError(
            f"{layout.name} has no total row or column to take as targets; add one labelled Total"
        )
    if len(found) == 1:
        notes.append(f"{layout.name} has only {found[0].variable} totals, so only those are met")
    return found


def by_side(given: Sequence[Given]) -> dict[str, dict[str, float]]:
    return {
        str(own.variable).casefold(): dict(zip(own.labels, own.totals.tolist(), strict=True))
        for own in given
        if own.labels and own.totals.ndim == 1
    }
