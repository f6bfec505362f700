"""A labelled matrix as people keep it: with names, blanks, footnotes, and total lines."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, counted, listing
from steelyard.numerics import Flags, Floats
from steelyard.steps.balance.headings import Headings, Side, read_headings
from steelyard.steps.balance.layout import Axis, Dense
from steelyard.steps.balance.total_lines import Lines, find_lines, is_grand_total, named_totals
from steelyard.tables.levels import loose
from steelyard.tables.matrix import numbers_of
from steelyard.tables.table import Table

SIDES = ("row", "column")
_FOOTNOTE = re.compile(r"^(notes?|sources?|legend)\b|^[\[(*]|:( |$)|^\d+[.)] .*\.$", re.IGNORECASE)


@attrs.frozen(eq=False)
class Sheet:
    headings: Headings
    lines: tuple[Lines, Lines]
    stated: tuple[Floats | None, Floats | None]  # the accounts' totals, as the sheet gives them

    @property
    def dimensions(self) -> list[str]:
        """What the rows and the columns are, as far as the corner or a data frame's axes say."""
        stubs, header = self.headings.stubs, self.headings.header
        corner = stubs.columns[0] if self.headings.labelled_by_column else stubs.index.name
        names = [*re.split(r"\s*[*/\\]\s*", str(corner or "")), header.name]
        return [str(name or side) for name, side in zip(names, SIDES, strict=False)]

    def __call__(self, accounts: Floats, totals: bool = True) -> pd.DataFrame:
        """The sheet with new cells, and its totals added up again or else left blank."""
        (rows, columns), stubs = self.lines, self.headings.stubs
        values = accounts
        if values.shape != (shape := (len(rows.side.labels), len(columns.side.labels))):
            values = np.full(shape, np.nan)
            values[np.ix_(rows.accounts, columns.accounts)] = accounts
        for lines, view in ((rows, values), (columns, values.T)) if totals else ():
            for line, members in lines.totals.items():
                view[line] = view[np.intersect1d(members, lines.accounts)].sum(axis=0)
        frame = pd.DataFrame(values, stubs.index, self.headings.header, copy=False)
        return pd.concat([stubs, frame], axis=1) if stubs.shape[1] else frame


def read_sheet(table: Table, targets: Mapping[str, Mapping[str, float]]) -> Dense:
    """`targets`, by side and label, help to tell an account from a total or a heading."""
    table, headings = read_headings(table)
    sides = headings.rows, headings.columns
    if not len(headings.header):
        raise SteelyardError(f"{table.name} has labels but no columns of numbers")
    names = list(table.columns)[-len(headings.header) :]
    given = numbers_of(table, names, lambda i, j: _cell(sides, i, j))
    aims = [_by_label(own, targets.get(side, {})) for side, own in zip(SIDES, sides, strict=True)]
    values, remarks = given, []
    if np.isnan(given.sum()):
        blank = np.isnan(given)
        _check_blanks(given, blank, sides, table)
        values, known = np.where(blank, 0, given), set(map(loose, [*aims[0], *sides[1].labels]))
        remarks = _remarks(given, blank, sides[0], known) if table.origin.file else []
    rows, columns = lines = find_lines(values, sides, aims, remarks, bool(table.origin.file))
    stated = (
        None if columns.grand is None else given[rows.accounts, columns.grand],
        None if rows.grand is None else given[rows.grand, columns.accounts],
    )
    axes = tuple(_axis(side, own, table) for side, own in zip(SIDES, lines, strict=True))
    if values.shape != tuple(map(len, axes)):
        values = values[np.ix_(rows.accounts, columns.accounts)]
    return Dense.of(values, name=table.name, axes=axes, dress=Sheet(headings, lines, stated))


def _cell(sides: tuple[Side, Side], row: int, column: int) -> str:
    return f"({sides[0].labels[row]}, {sides[1].labels[column]})"


def _by_label(side: Side, aims: Mapping[str, float]) -> Mapping[str, float]:
    """Targets may call a line by its name."""
    labels = {name: label for label, name in zip(side.labels, side.names, strict=True) if name}
    own = set(side.labels)
    return {key if key in own else labels.get(key, key): aim for key, aim in aims.items()}


def _check_blanks(values: Floats, blank: Flags, sides: tuple[Side, Side], table: Table) -> None:
    """Blanks count as zeros, unless they may mean that a value is unknown."""
    file, (rows, columns) = table.origin.file, (~named_totals(side) for side in sides)
    if file:
        rows &= ~blank.all(axis=1)
    inside = rows[:, None] & columns
    if not len(places := np.argwhere(blank & inside)):
        return
    cells = listing([_cell(sides, i, j) for i, j in places[:3]], 3, len(places))
    if not file:
        raise SteelyardError(
            f"{table.name} has no value (NaN) in {cells}; fill it in, with fillna(0) if it is zero"
        )
    if not file.missing and (values[inside] == 0).any():
        raise SteelyardError(
            f"{table.name} has zeros, but is blank in {cells}; fill it in, or set the file's "
            "missing to 0 if blanks and zeros mean the same"
        )
    table.notes.append(f"{table.name}: took {counted(len(places), 'blank cell')} as zero: {cells}")


def _remarks(values: Floats, blank: Flags, rows: Side, known: Collection[str]) -> list[int]:
    """Headings and footnotes. Where zeros are left blank, a blank row may also be an account."""
    empty, has_zeros = blank.all(axis=1), (values == 0).any()
    last = np.flatnonzero(~empty).max(initial=-1)
    return [
        k
        for k in np.flatnonzero(empty).tolist()
        if not ((label := rows.labels[k]) and loose(label) in known)
        and not is_grand_total(rows, k)
        and (has_zeros or not label or (k > last and _FOOTNOTE.search(label)))
    ]


def _axis(noun: str, lines: Lines, table: Table) -> Axis:
    """The accounts, with a note on each line that is none."""
    side, accounts = lines.side, lines.accounts.tolist()
    labels, names = [side.labels[k] for k in accounts], [side.names[k] for k in accounts]
    if lines.totals:
        totals = listing(side.quoted(lines.totals))
        table.notes.append(
            f"{table.name}: took {noun} {totals} as a total of other {noun}s, so it is not "
            "balanced but added up again"
            if len(lines.totals) == 1
            else f"{table.name}: took each of the {noun}s {totals} as a total of others, so they "
            "are not balanced but added up again"
        )
    if "" in labels:
        raise SteelyardError(
            f"{table.name}: {noun} {accounts[labels.index('')] + 1:,} has numbers but no label; "
            "label it, or remove it if it is a total"
        )
    if not labels:
        raise SteelyardError(f"{table.name} has only totals, and no {noun}s to balance")
    if remarks := side.quoted(lines.remarks):
        table.notes.append(f"{table.name}: found no amounts in {noun} {listing(remarks)}")
    if doubtful := side.quoted(lines.doubtful):
        table.notes.append(
            f"{table.name}: {noun} {listing(doubtful)} looks a little like a total, but is "
            "balanced as an account; remove it if it is a total"
        )
    if len(set(labels)) < len(labels):
        twice = [repr(label) for label, count in Counter(labels).items() if count > 1]
        raise SteelyardError(
            f"{table.name} has more than one {noun} labelled {listing(twice)}; rename them, or, "
            "if it is a long table with a row for each cell, name its column of numbers value"
        )
    return Axis(noun, labels, names if any(names) else ())
