"""The groups of rows that `by` weights apart, each with its targets and its share of the frame."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from steelyard.errors import Faults, listing
from steelyard.numerics import Flags, Integers
from steelyard.steps.calibrate.target_table import TargetTable
from steelyard.tables.levels import cross, texts_of
from steelyard.tables.matching import match
from steelyard.tables.table import Table

MOST_GROUPS = 20_000


@attrs.frozen(eq=False)
class Group:
    labels: dict[str, str]
    rows: Integers | None  # in the survey; None for all
    target_rows: Sequence[int]
    frame: Table | None

    def __str__(self) -> str:
        return named(self.labels)


def named(labels: dict[str, str]) -> str:
    return ", ".join(f"{column} {label!r}" for column, label in labels.items())


def groups_of(
    table: Table,
    by: list[str],
    weighable: Flags | None,
    given: TargetTable | None,
    frame: Table | None,
) -> list[Group]:
    """Rows that cannot be weighted belong to no group."""
    rows = None if weighable is None else np.flatnonzero(weighable)
    if not by:
        return [Group({}, rows, range(len(given.table) if given else 0), frame)]
    table, faults = table.take(rows), Faults()
    parts = [table.groups([name], "group") for name in by]
    crossed, members = cross(parts)
    if len(crossed.labels) > MOST_GROUPS:
        faults.append(f"by makes {len(crossed.labels):,} groups; the limit is {MOST_GROUPS:,}")
    faults.refuse()
    order = np.argsort(crossed.codes, kind="stable")
    places = np.split(
        order if rows is None else rows[order], np.bincount(crossed.codes).cumsum()[:-1]
    )
    holds = np.ones((len(places), len(given.table) if given else 0), dtype=bool)
    for name, column in given.by.items() if given else ():
        assert given
        cells = np.array(texts_of(given.table.cells(column)))
        wanted = np.array(sorted(set(cells) - {""}))
        found = match(table, [name], wanted.tolist())
        own = np.array([*wanted, "\0"])[found.places][found.levels.codes[order]]
        own = own[np.bincount(crossed.codes).cumsum() - 1]  # each group's, as the targets spell it
        holds &= (cells == own[:, None]) | (cells == "")
    if given and len(unused := np.flatnonzero(~holds.any(axis=0))):
        texts = {name: texts_of(given.table.cells(column)) for name, column in given.by.items()}
        absent = dict.fromkeys(
            named({name: cells[row] for name, cells in texts.items()}) for row in unused
        )
        faults.append(
            f"{given.table.name} has targets for {listing(list(absent))}, but the survey has no "
            "such rows; remove them"
        )
    in_frame = (
        _frame_rows(frame, by, crossed.labels) if frame and all(map(frame.find, by)) else None
    )
    groups = []
    for g, own_rows in enumerate(places):
        labels = {
            name: part.labels[member[g]]
            for name, part, member in zip(by, parts, members, strict=True)
        }
        if given and not holds[g].any():
            faults.append(f"{given.table.name} has no targets for {named(labels)}; add them")
        part = (
            frame
            if frame is None or in_frame is None
            else frame.take(np.flatnonzero(in_frame == g))
        )
        if part is not None and not len(part):
            faults.append(f"{part.name} has no rows for {named(labels)}")
        groups.append(Group(labels, own_rows, np.flatnonzero(holds[g]).tolist(), part))
    if frame and in_frame is not None and (in_frame < 0).any():
        faults.append(
            f"the survey has no rows in the group of {frame.rows(in_frame < 0)} of {frame.name}; "
            "merge groups"
        )
    faults.refuse()
    return groups


def _frame_rows(frame: Table, by: list[str], labels: list[str]) -> Integers:
    found = match(frame, [frame.column(name) for name in by], labels)
    return np.array([*found.places, -1])[found.levels.codes]
