"""A table as a flow: each total is a node, and each cell an arc between its two totals."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np

from steelyard.numerics import Flags, Floats, Integers, kernel, sums_by
from steelyard.steps.balance.system import Family, System

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@attrs.frozen(eq=False)
class Network:
    """A balanced table sends each cell's absolute value from its tail to its head.

    Each node then sends out its `supplies` more than it takes in. The last node is the outside,
    where a cell ends if it counts towards only one sure total.
    """

    places: Integers  # of each arc's cell
    tails: Integers
    heads: Integers
    supplies: Floats

    @classmethod
    def of(cls, system: System, cells: Floats, totals: Floats, sure: Flags) -> Network | None:
        """The flow between the totals that are `sure`, if they make one."""
        # What a row sends out, a column takes in. An identity has both sides in its own signs.
        sides = sure.astype(float)
        for family, first in _families_of(system, sure)[1:2]:
            sides[first : first + len(family.totals)] *= 1 if family.identity else -1
        outside, entries = len(totals), system.matrix.tocoo(copy=False)
        ways = entries.data * sides[entries.row] * cells[entries.col]
        ends = np.full((2, len(cells)), outside, dtype=np.int32)
        for end, own in zip(ends, (ways > 0, ways < 0), strict=True):
            end[entries.col[own]] = entries.row[own]
            if np.count_nonzero(end != outside) < np.count_nonzero(own):
                return None
        places, supplies = np.flatnonzero(ends[0] != ends[1]), totals * sides
        return cls(places, ends[0, places], ends[1, places], np.append(supplies, -supplies.sum()))

    @cached_property
    def around(self) -> tuple[Integers, Integers]:
        """Where each node's arcs start in a list, and that list. An arc is at both its ends."""
        incidence = self.incidence
        return incidence.indptr.astype(np.int64), incidence.indices

    @property
    def incidence(self) -> csr_array:
        """Nodes by arcs: 1 at an arc's tail and -1 at its head."""
        from scipy.sparse import csc_array

        count, ends = len(self.places), np.column_stack([self.tails, self.heads]).ravel()
        columns = np.tile([1.0, -1.0], count), ends, np.arange(0, 2 * count + 1, 2, dtype=np.int32)
        return csc_array(columns, (len(self.supplies), count)).tocsr()

    def left(self, flows: Floats) -> Floats:
        """What each node has still to send."""
        count = len(self.supplies)
        return self.supplies - sums_by(self.tails, flows, count) + sums_by(self.heads, flows, count)

    def maximum_flow(self) -> tuple[Floats, Floats]:
        """The flows that send as much as can be sent, and what each node has left."""
        flows, left = np.zeros(len(self.places)), self.supplies.copy()
        graph = *self.around, self.tails, self.heads
        linked = np.diff(graph[0]) > 0
        while True:  # Dinic's method; scipy's takes only whole numbers
            levels = np.where(left > 0, 0, -1)
            sources = np.flatnonzero(left > 0)
            queue = np.resize(sources, np.count_nonzero(linked | (left > 0)))
            _measure_levels(*graph, flows, queue, len(sources), levels)
            if not (levels[left < 0] >= 0).any():
                return flows, left
            paths = np.empty((2, len(left) + 1), dtype=np.int64)
            _send(*graph, flows, left, levels, graph[0].copy(), *paths)


def _families_of(system: System, sure: Flags) -> list[tuple[Family, int]]:
    """Those with a sure total, and where the totals of each start."""
    pairs = zip(system.families, system.firsts.tolist(), strict=False)
    return [(own, first) for own, first in pairs if sure[first : first + len(own.totals)].any()]


@kernel
def _measure_levels(
    starts: Integers,
    arcs: Integers,
    tails: Integers,
    heads: Integers,
    flows: Floats,
    queue: Integers,
    size: int,
    levels: Integers,
) -> None:
    """Each node's distance from the first `size` in the queue, by ways that can carry more."""
    front = 0
    while front < size < len(queue):  # a full queue holds every node that has an arc
        node, front = queue[front], front + 1
        for k in range(starts[node], starts[node + 1]):
            arc = arcs[k]
            other = tails[arc] + heads[arc] - node
            if levels[other] < 0 and (tails[arc] == node or flows[arc] > 0):
                levels[other], queue[size], size = levels[node] + 1, other, size + 1


@kernel
def _send(
    starts: Integers,
    arcs: Integers,
    tails: Integers,
    heads: Integers,
    flows: Floats,
    left: Floats,
    levels: Integers,
    untried: Integers,
    path: Integers,
    trail: Integers,
) -> None:
    """Send all that can go by rising levels. `path` holds a way's arcs, and `trail` its nodes."""
    for source in range(len(left)):
        depth, trail[0] = 0, source
        while left[source] > 0 and depth >= 0:
            node = trail[depth]
            if left[node] < 0:
                amount = min(left[source], -left[node])
                for k in range(depth):  # only going against an arc is limited
                    amount = amount if tails[path[k]] == trail[k] else min(amount, flows[path[k]])
                for k in range(depth):
                    flows[path[k]] += amount if tails[path[k]] == trail[k] else -amount
                left[source] -= amount
                left[node] += amount
                depth = 0
            elif untried[node] == starts[node + 1]:
                levels[node], depth = -1, depth - 1
            else:
                arc = arcs[untried[node]]
                other = tails[arc] + heads[arc] - node
                if levels[other] == levels[node] + 1 and (tails[arc] == node or flows[arc] > 0):
                    path[depth], trail[depth + 1], depth = arc, other, depth + 1
                else:
                    untried[node] += 1
