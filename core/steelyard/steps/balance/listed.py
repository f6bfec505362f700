"""Tables that list cells: those with known values, and those that make up blocks."""

from collections.abc import Sequence

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Flags, Floats, Integers
from steelyard.steps.balance.layout import Axis, Coordinates, Layout
from steelyard.steps.balance.matching import combined
from steelyard.steps.balance.system import Family, Term
from steelyard.steps.balance.targets import Given
from steelyard.tables.levels import texts_of
from steelyard.tables.table import Table
from steelyard.tables.targets import standard_errors


@attrs.frozen(eq=False)
class _Listed:
    """The rows of a list that concern one table."""

    rows: Integers
    coordinates: Coordinates


def _cells(table: Table, layouts: Sequence[Layout], own: Sequence[str]) -> list[_Listed]:
    """A cell is in the use table, unless it fits only the supply table or `table` says so."""
    names = [axis.name for axis in layouts[0].axes]
    if len(names) == 2 and not all(map(table.find, names)):
        names = ["row", "column"]
    if not all(map(table.find, [*names, own[-1]])):
        raise SteelyardError(
            f"{table.name} must have the columns {listing([*own[:-1], *names, own[-1]], 9)}, but "
            f"has {listing([repr(name) for name in table.columns], 8)}"
        )
    used = {table.find(name) for name in (*names, *own, "table", "se" * (len(own) > 1))}
    for name in table.columns.keys() - used:
        if name.casefold() == "se":
            raise SteelyardError(f"{table.name}: fixed cells are sure; remove se, or use variance")
        table.notes.append(f"{table.name}: did not use the column {name}")
    # Each distinct label is looked up once. A blank has the code -1, and so finds the last entry.
    levels = [table.levels(name, as_codes=True).compact(sort=False) for name in names]
    said = np.char.lower(texts_of(table.cells("table")) if table.find("table") else [""])
    left: Flags = np.ones(len(table), dtype=bool)
    found = []
    for layout, role in zip(layouts, ("use", "supply"), strict=False):
        pairs = zip(layout.axes, levels, strict=True)
        codes = np.array([np.append(a.find(o.labels, table.notes), -1)[o.codes] for a, o in pairs])
        rows = np.flatnonzero(left & (codes.min(axis=0) >= 0) & np.isin(said, ["", role]))
        found.append(_Listed(rows, tuple(codes[:, rows])))
        left[rows] = False
    if left.any():
        labels = [texts_of(table.cells(name)) for name in names]
        cells = pd.Series(list(map(", ".join, zip(*labels, strict=True))))
        raise SteelyardError(
            f"{table.name}: there is a cell that {layouts[0].name} does not have, in "
            f"{table.rows(left, cells)}; mend the labels"
        )
    return found


def fixed_cells(table: Table, layouts: Sequence[Layout]) -> tuple[list[Layout], Integers, Floats]:
    """The layouts with room for the cells, the cells' places among all, and their values."""
    listed = _cells(table, layouts, ["value"])
    values, places = table.complete_numbers("value", "value"), np.full(len(table), -1)
    grown, start = [], 0
    for layout, own in zip(layouts, listed, strict=True):
        grown.append(layout := layout.including(own.coordinates))
        found = layout.places(own.coordinates)
        places[own.rows] = np.where(found < 0, -1, found + start)
        start += len(layout.cells)
    if (absent := (places < 0) & (values != 0)).any():
        raise SteelyardError(
            f"{table.name}: a fixed cell is one that {layouts[0].name} does not list, in "
            f"{table.rows(absent)}; add it there with the value 0"
        )
    frame = pd.DataFrame({"place": places, "value": values})
    if (clash := (frame.duplicated("place") & ~frame.duplicated()).to_numpy()).any():
        raise SteelyardError(f"{table.name}: a cell has a second value in {table.rows(clash)}")
    frame = frame[places >= 0].drop_duplicates()
    return grown, frame["place"].to_numpy(), frame["value"].to_numpy()


def block_family(table: Table, layouts: Sequence[Layout]) -> Family:
    """A block's total may stand in one of its rows or in all."""
    listed = _cells(table, layouts, ["block", "total"])
    blocks, totals = table.groups(["block"], "block"), table.numbers("total")
    se = standard_errors(table, table.find("se") and "se")
    stated = (
        pd.DataFrame({"id": blocks.codes, "total": totals, "se": se}).dropna().drop_duplicates()
    )
    ids = stated["id"].to_numpy()
    given = Given("block", [blocks.labels[k] for k in ids], *stated[["total", "se"]].to_numpy().T)
    sums, pooled = combined(given, ids, len(blocks.labels), "block")
    if absent := [blocks.labels[k] for k in np.flatnonzero(np.isnan(sums))]:
        raise SteelyardError(f"{table.name}: block {listing(absent)} has no total; fill it in")
    terms = []
    for k, (layout, own) in enumerate(zip(layouts, listed, strict=True)):
        pairs = pd.DataFrame(
            {"place": layout.places(own.coordinates), "id": blocks.codes[own.rows]}
        )
        places, members = pairs[pairs["place"] >= 0].drop_duplicates().to_numpy().T
        terms.append(Term(k, (), members, places=places))
    return Family("block", (Axis("block", blocks.labels),), tuple(terms), sums, pooled)
