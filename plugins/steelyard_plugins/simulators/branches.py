"""The likelihood of a household's known values, summed over the unknown nodes before them.

A branch is one combination of the unknown nodes so far. Each new unknown node lays copies of the
branches end to end, one for each of its levels, so whatever depends on the earlier nodes alone
repeats along the branches, and is worked out once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import steelyard as sy
from steelyard_plugins.simulators.draws import Codes, Factors


class Tables(NamedTuple):
    """The `Factors` of all nodes, end to end."""

    sizes: Any
    starts: Any  # by node and one more: where its terms, its cells and its base begin
    terms: Any
    cells: sy.Floats
    base: sy.Floats

    @classmethod
    def of(cls, nodes: Sequence[Factors]) -> Tables:
        lengths = np.array([(len(n.terms), n.table.size, n.base.shape[1]) for n in nodes])
        return cls(
            lengths[:, 2].copy(),
            np.vstack([[0, 0, 0], lengths.cumsum(axis=0)]),
            np.vstack([node.terms for node in nodes]),
            np.concatenate([node.table.ravel() for node in nodes]),
            np.hstack([node.base for node in nodes]),
        )


class Branches(NamedTuple):
    """Room to work on one household. The last axes go by branch."""

    widths: Any  # by row of the state: after how many branches it repeats; 0 if it is settled
    values: Codes  # by row of the state
    weights: sy.Floats
    chances: sy.Floats  # by level of the node in hand
    common: sy.Floats  # by level alone: the factor that all branches share
    cells: Any  # of the table in hand
    sums: sy.Floats

    @classmethod
    def empty(cls, rows: int, levels: int, room: int) -> Branches:
        return cls(
            np.empty(rows, np.int64),
            np.empty((rows, room), np.uint8),
            np.empty(room),
            np.empty((levels, room)),
            np.empty(levels),
            np.empty(room, np.uint64),
            np.empty(room),
        )


@sy.kernel
def add_likelihoods(
    v: int,
    later: Any,
    tables: Tables,
    rows: Any,
    states: Codes,
    told: sy.Flags,
    matters: sy.Flags,
    candidates: Any,
    rng: np.random.Generator,
    branches: Branches,
    found: sy.Floats,
) -> None:
    """`rows` are those of the tables' base. The arrays after them have a row for each."""
    widths, values, weights, chances = branches[:4]
    size = tables.sizes[v]
    for i in range(len(rows)):
        for source in range(len(widths)):
            widths[source] = 0
        widths[v], count = size, size * max(candidates[i], 1)
        for b in range(count):
            values[v, b], weights[b] = b % size, 1.0
        for u in later:
            if not matters[i, u]:
                continue
            _multiply(tables, u, rows[i], states[i], count, branches)
            if told[i, u]:
                for b in range(count):
                    weights[b] *= chances[states[i, u], b]
            elif candidates[i]:
                widths[u] = count
                for first in range(0, count, size):
                    uniform = rng.random()  # shared by the levels of v, whose ratios are wanted
                    for b in range(first, first + size):
                        total, level = 0.0, 0
                        for k in range(tables.sizes[u] - 1):
                            total += chances[k, b]
                            level += total <= uniform
                        values[u, b] = level
            else:
                for k in range(tables.sizes[u] - 1, -1, -1):
                    for b in range(count):
                        at = np.uint64(k * count + b)
                        values[u, at], weights[at] = k, weights[b] * chances[k, b]
                widths[u] = count = count * tables.sizes[u]
        for first in range(0, count, size):
            for k in range(size):
                found[i, k] += weights[first + k]


@sy.kernel
def _multiply(
    tables: Tables, u: int, row: int, state: Codes, count: int, branches: Branches
) -> None:
    """Fill in the chances of node `u` in `count` branches."""
    widths, values, _, chances, common, cells, sums = branches
    size, starts, terms, table = tables.sizes[u], tables.starts, tables.terms, tables.cells
    for k in range(size):
        common[k], chances[k, 0] = tables.base[row, starts[u, 2] + k], 1.0
    filled, width, first, cells[0] = 1, 1, 0, 0  # `chances` and `cells` repeat after the first two
    for term in range(starts[u, 0], starts[u + 1, 0]):
        source, stride, offset = terms[term, 0], terms[term, 1] * size, terms[term, 2]
        if stride == 0 or widths[source] == 0:
            first += state[source] * stride
        else:
            own, wider = widths[source], max(width, widths[source], filled)
            for b in range(width, wider):
                cells[b] = cells[np.uint64(b - width)]
            for start in range(0, wider, own):
                for b in range(own):
                    cells[np.uint64(start + b)] += np.uint64(values[source, b] * stride)
            width = wider
        if offset < 0:  # the table has more parents
            continue
        for k in range(size):
            at = np.uint64(starts[u, 1] + offset * size + first + k)
            if width == 1:
                common[k] *= table[at]
                continue
            for start in range(width - filled, -1, -filled):  # the first copy is the last to go
                for b in range(filled):
                    to = np.uint64(start + b)
                    chances[k, to] = chances[k, b] * table[at + cells[to]]
        filled, width, first, cells[0] = max(filled, width), 1, 0, 0
    for b in range(filled):
        sums[b] = 0
    for k in range(size):
        for b in range(filled):
            sums[b] += chances[k, b] * common[k]
    for k in range(size):
        for b in range(filled):
            chances[k, b] *= common[k] / sums[b]
        for b in range(filled, count):
            chances[k, b] = chances[k, np.uint64(b - filled)]
