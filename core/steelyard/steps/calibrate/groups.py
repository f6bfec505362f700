"""The groups of rows that `by` weights apart, each with its targets and its share of the frame."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from steelyard.errors import Faults, listing
from steelyard.numerics import Flags, Integers
from steelyard.steps.calibrate.target_table import TargetTable
from steelyard.tables.levels import cross
from steelyard.tables.matching import match
from steelyard.tables.table import Table

MOST_GROUPS = 20_000


@attrs.frozen(eq=False)
class Group:
    labels: dict[str, str]
    rows: Integers | None  # in the survey; None for all
    sample: Table  # those rows
    target_rows: Sequence[int]
    frame: Table | None

    def __str__(self) -> str:
        return named(self.labels)


def named(labels: Mapping[str, str | None]) -> str:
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
        return [Group({}, rows, table.take(rows), range(len(given.table) if given else 0), frame)]
    table, faults = table.take(rows), Faults()
    parts = [table.groups([name], "group") for name in by]
    crossed, codes = cross(parts)
    if len(crossed.labels) > MOST_GROUPS:
        faults.append(f"by makes {len(crossed.labels):,} groups; the limit is {MOST_GROUPS:,}")
    faults.refuse()
    members = _members(crossed.codes, len(crossed.labels))
    firsts = np.array([own[0] for own in members])
    columns = [[part.labels[code] for code in own] for part, own in zip(parts, codes, strict=True)]
    labels = [dict(zip(by, own, strict=True)) for own in zip(*columns, strict=True)]
    targets = _target_rows(given, table.take(firsts), faults) if given else [()] * len(labels)
    frames = _frames(frame, by, crossed.labels, faults)
    places = members if rows is None else [rows[own] for own in members]
    fields = zip(labels, places, _split(table, members), targets, frames, strict=True)
    groups = list(itertools.starmap(Group, fields))
    for group in groups:
        if given and not group.target_rows:
            faults.append(f"{given.table.name} has no targets for {group}; add them")
        if group.frame is not None and not len(group.frame):
            faults.append(f"{group.frame.name} has no rows for {group}")
    faults.refuse()
    return groups


def _members(codes: Integers, count: int) -> Sequence[Integers]:
    """The rows of each code from 0, in their order."""
    ends = np.bincount(codes + 1, minlength=count + 1).cumsum()
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])[1:]


def _split(table: Table, members: Sequence[Integers]) -> list[Table]:
    """By one sort and many slices, since each `take` from a file's text passes over all of it."""
    frame = table.frame.take(np.concatenate(members))
    edges = itertools.pairwise(itertools.accumulate(map(len, members), initial=0))
    return [attrs.evolve(table, frame=frame.iloc[start:end]) for start, end in edges]


def _target_rows(given: TargetTable, groups: Table, faults: Faults) -> list[Sequence[int]]:
    """The rows of the targets that hold for each of `groups`. A blank cell holds for all."""
    cells = {name: given.labels(name) for name in given.by}
    if not cells:
        return [range(len(given.table))] * len(groups)
    rows: dict[tuple[str | None, ...], list[int]] = {}
    for row, key in enumerate(zip(*cells.values(), strict=True)):
        rows.setdefault(key, []).append(row)
    spelled = []  # each group's label as the targets have it, or None
    for name, column in cells.items():
        wanted = sorted(set(column) - {""})
        found = match(groups, [name], wanted)
        places = np.take(found.places, found.levels.codes)
        spelled.append([wanted[place] if place >= 0 else None for place in places])
    keys = [
        [key for key in itertools.product(*((label, "") for label in own)) if key in rows]
        for own in zip(*spelled, strict=True)
    ]
    used = set(itertools.chain.from_iterable(keys))
    if absent := [named(dict(zip(cells, key, strict=True))) for key in rows if key not in used]:
        faults.append(
            f"{given.table.name} has targets for {listing(absent)}, but the survey has no such "
            "rows; remove them"
        )
    return [sorted(row for key in own for row in rows[key]) for own in keys]


def _frames(
    frame: Table | None, by: list[str], labels: list[str], faults: Faults
) -> Sequence[Table | None]:
    """Each group's rows of the frame, or all of it if it lacks a column of `by`."""
    if frame is None or not all(map(frame.find, by)):
        return [frame] * len(labels)
    found = match(frame, [frame.column(name) for name in by], labels)
    codes = np.array([*found.places, -1])[found.levels.codes]
    if (codes < 0).any():
        faults.append(
            f"the survey has no rows in the group of {frame.rows(codes < 0)} of {frame.name}; "
            "merge groups"
        )
    return _split(frame, _members(codes, len(labels)))


def by_group(notes: Sequence[tuple[dict[str, str], Sequence[str]]]) -> list[str]:
    """Each group's warnings or faults, under its name. What several share is said once."""
    groups: dict[str, list[str]] = {}
    for labels, own in notes:
        for text in dict.fromkeys(own):
            groups.setdefault(text, []).append(named(labels))
    return [
        text if len(names) == len(notes) else f"for {listing(names)}: {text}"
        for text, names in groups.items()
    ]
