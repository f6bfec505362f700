"""The compiled parts of the search: counting tables, and keeping the changes that improve them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

import steelyard as sy

Table = tuple[tuple[int, sy.Integers], ...]
"""For each of a table's columns, its number and the class of each of its codes."""


class Layout(NamedTuple):
    """Where a row falls in each table. All tables share one array of cells.

    Column j is in `tables[uses[j]:uses[j + 1]]`. From `starts[j]` on, `steps` holds for each of its
    codes in turn how far that code moves a row in each of those tables.
    """

    offsets: Any  # each table's first cell, and then the number of cells
    uses: Any
    tables: Any
    starts: Any
    steps: Any


class Barriers(NamedTuple):
    """What no row should be: `problem.forbidden` as flat tables, and `problem.banned` as hashes."""

    columns: Any  # each rule's, filled up to one length with columns of stride 0
    strides: Any
    offsets: Any
    forbidden: Any
    multipliers: Any
    banned: Any  # sorted


def cells_in(table: Table) -> int:
    return math.prod(int(classes.max()) + 1 for _, classes in table)


def layout_of(tables: Sequence[Table], columns: int) -> Layout:
    users: list[list[int]] = [[] for _ in range(columns)]
    moves: list[list[sy.Integers]] = [[] for _ in range(columns)]
    offsets = [0]
    for t, table in enumerate(tables):
        stride = 1
        for j, classes in table:
            users[j].append(t)
            moves[j].append(classes * stride)
            stride *= int(classes.max()) + 1
        offsets.append(offsets[-1] + stride)
    steps = [np.array(own, np.uint32).T.ravel() for own in moves]
    return Layout(
        np.array(offsets, np.uint32),
        np.cumsum([0, *map(len, users)]),
        np.array([t for own in users for t in own], np.uint32),
        np.cumsum([0, *map(len, steps)]),
        np.concatenate(steps),
    )


def barriers_of(problem: sy.SynthesisProblem, nested: bool) -> Barriers:
    """With `nested`, a row may also not put a town in another region than the real rows do."""
    rules = [*problem.forbidden, *(_outside_nests(problem) if nested else ())]
    width = max((len(own) for own, _ in rules), default=0)
    columns, strides = np.zeros((2, len(rules), width), np.int64)
    for r, (own, cells) in enumerate(rules):
        columns[r, : len(own)] = own
        strides[r, : len(own)] = [math.prod(cells.shape[k + 1 :]) for k in range(cells.ndim)]
    flat = [cells.ravel() for _, cells in rules]
    multipliers = np.random.default_rng(0).integers(2**62, size=len(problem.sizes))
    return Barriers(
        columns,
        strides,
        np.cumsum([0, *map(len, flat)]),
        np.concatenate([np.zeros(0, bool), *flat]),
        multipliers,
        np.sort(problem.banned @ multipliers),
    )


def _outside_nests(problem: sy.SynthesisProblem) -> Iterator[tuple[tuple[int, int], Any]]:
    for inner, *outer in problem.nests:
        for j in outer:
            empty = np.ones((problem.sizes[inner], problem.sizes[j]), bool)
            empty[problem.codes[:, inner], problem.codes[:, j]] = False
            yield (inner, j), empty


def cleared(rows: sy.Integers, barriers: Barriers, rng: Generator) -> sy.Integers:
    """With copies of other rows in place of those that cross a barrier."""
    wrong = faults(rows, barriers) > 0
    if not wrong.all():
        rows[wrong] = rows[rng.choice(np.flatnonzero(~wrong), wrong.sum())]
    return rows


def counts(layout: Layout, rows: sy.Integers, weights: sy.Floats | None = None) -> sy.Floats:
    """The weight of these rows in each cell of every table."""
    totals = np.zeros(layout.offsets[-1])
    for part in runs(layout, len(rows), "Counting"):
        own = np.ones(part.stop - part.start) if weights is None else weights[part].copy()
        _count(rows[part].copy(), own, layout, totals)
    return totals


def runs(layout: Layout, count: int, what: str) -> Iterator[slice]:
    """Runs of rows short enough that Ctrl-C, which a kernel cannot hear, need not wait."""
    step = max(20_000_000 // len(layout.offsets), 1)
    for start in sy.progress(range(0, count, step), what):
        yield slice(start, min(start + step, count))


@sy.kernel
def _locate(row: Any, layout: Layout, places: Any) -> None:
    offsets, uses, tables, starts, steps = layout
    for t in range(len(places)):
        places[t] = offsets[t]
    for j in range(len(row)):
        width = uses[j + 1] - uses[j]
        own, step = tables[uses[j] : uses[j + 1]], steps[starts[j] + row[j] * width :]
        for u in range(width):
            places[own[u]] += step[u]


@sy.kernel
def _count(rows: Any, weights: Any, layout: Layout, totals: Any) -> None:
    places = np.empty(len(layout.offsets) - 1, np.uint32)
    for i in range(len(rows)):
        _locate(rows[i], layout, places)
        for t in range(len(places)):
            totals[places[t]] += weights[i]


@sy.kernel
def _faults(row: Any, barriers: Barriers) -> int:
    columns, strides, offsets, forbidden, multipliers, banned = barriers
    found = 0
    for r in range(len(strides)):
        cell = offsets[r]
        for k in range(strides.shape[1]):
            cell += strides[r, k] * row[columns[r, k]]
        found += forbidden[cell]
    if len(banned):
        key = 0
        for j in range(len(row)):
            key += multipliers[j] * row[j]
        found += banned[min(np.searchsorted(banned, key), len(banned) - 1)] == key
    return found


@sy.kernel
def faults(rows: Any, barriers: Barriers) -> sy.Integers:
    """How many barriers each row crosses."""
    found = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        found[i] = _faults(rows[i], barriers)
    return found


@sy.kernel
def _change(cells: Any, old: Any, new: Any) -> float:
    """What the loss gains if a row moves. A cell holds its excess of rows, and its weight."""
    half = np.float32(0.5)
    gain = cells[new, 1] * (half + cells[new, 0]) + cells[old, 1] * (half - cells[old, 0])
    return gain * np.float32(2 * (new != old))


@sy.kernel
def replace_rows(rows: Any, donors: Any, layout: Layout, cells: Any, barriers: Barriers) -> None:
    """Put each donor in its row's place, if that lowers the loss."""
    old = np.empty(len(layout.offsets) - 1, np.uint32)
    new = np.empty_like(old)
    for i in range(len(rows)):
        _locate(rows[i], layout, old)
        _locate(donors[i], layout, new)
        change = np.float32(0)
        for t in range(len(old)):
            change += _change(cells, old[t], new[t])
        worse = _faults(donors[i], barriers) - _faults(rows[i], barriers)
        if worse < 0 or (worse == 0 and change < 0):
            for t in range(len(old)):
                cells[old[t], 0] -= 1
                cells[new[t], 0] += 1
            for j in range(rows.shape[1]):  # assigning the whole row takes seconds to compile
                rows[i, j] = donors[i, j]


@sy.kernel
def mutate_cells(rows: Any, donors: Any, layout: Layout, cells: Any, barriers: Barriers) -> None:
    """Give each cell its donor's code, if that lowers the loss."""
    _, uses, tables, starts, steps = layout
    places = np.empty(len(layout.offsets) - 1, np.uint32)
    for i in range(len(rows)):
        row = rows[i]
        _locate(row, layout, places)
        wrong = _faults(row, barriers)
        for j in range(len(row)):
            was, code, width = row[j], donors[i, j], uses[j + 1] - uses[j]
            if was == code:
                continue
            own = tables[uses[j] : uses[j + 1]]
            before, after = steps[starts[j] + was * width :], steps[starts[j] + code * width :]
            change = np.float32(0)
            for u in range(width):
                old = places[own[u]]
                new = np.uint32(old + after[u] - before[u])
                change += _change(cells, old, new)
            if change >= 0 and not wrong:
                continue
            row[j] = code
            now = _faults(row, barriers)
            if now > wrong or (now == wrong and change >= 0):
                row[j] = was
                continue
            for u in range(width):
                cells[places[own[u]], 0] -= 1
                places[own[u]] += after[u] - before[u]
                cells[places[own[u]], 0] += 1
            wrong = now
