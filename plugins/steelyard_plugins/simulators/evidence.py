"""Drawing a node given what is known, in the same period, of the nodes that depend on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.simulators.branches import Branches, Tables, add_likelihoods
from steelyard_plugins.simulators.draws import Codes
from steelyard_plugins.simulators.network import Parents
from steelyard_plugins.simulators.nodes import Node

MOST_COMBINATIONS = 4096
CANDIDATES = 64
_AT_ONCE = 2000  # agents in one compiled call, which Ctrl-C cannot stop


@attrs.frozen(eq=False)
class Bearing:
    """The households for which later nodes say something of one variable."""

    rows: sy.Integers  # among the evidence's households
    later: sy.Integers  # the variables that are drawn after it
    matters: sy.Flags  # by row and variable: whether that node enters the likelihood
    candidates: sy.Integers  # by row: 0 to sum over the unknown nodes, or how often to draw them


@attrs.frozen(eq=False)
class Evidence:
    """The households of which some values are known in a period."""

    households: sy.Integers
    told: sy.Flags  # by household and variable
    bearings: dict[int, Bearing]  # by variable, where there is any

    @classmethod
    def of(
        cls,
        problem: sy.SimulationProblem,
        known: Mapping[int, tuple[sy.Integers, Codes]],
        parents: Parents,
        order: list[int],
    ) -> Evidence | None:
        """None if nothing that is known bears on what is not."""
        if not known:
            return None
        households = np.unique(np.concatenate([own for own, _ in known.values()]))
        told = np.zeros((len(order), len(households)), dtype=bool)
        for v, (own, _) in known.items():
            told[v, np.searchsorted(households, own)] = True
        partly = ~told.all(axis=0)
        households, told = households[partly], np.ascontiguousarray(told[:, partly])
        bits, bearings = np.log2(problem.sizes[: len(order)]), {}
        for place, v in enumerate(order):
            later = order[place + 1 :]
            matters = _matters(v, later, parents, told)
            if len(rows := np.flatnonzero(matters.any(axis=0))):
                unknown = bits[v] + bits @ (matters & ~told)[:, rows]
                candidates = CANDIDATES * (unknown > np.log2(MOST_COMBINATIONS) + 1e-9)
                bearings[v] = Bearing(rows, np.array(later), matters.T[rows].copy(), candidates)
        return cls(households, told.T.copy(), bearings) if bearings else None


@attrs.frozen(eq=False)
class Likelihoods:
    """The evidence of a period, with the nodes as they stand in one replicate."""

    evidence: Evidence
    agents: sy.Integers  # one for each of its households
    tables: Tables

    @classmethod
    def of(
        cls, evidence: Evidence, agents: sy.Integers, nodes: Sequence[Node], state: Codes
    ) -> Likelihoods:
        return cls(evidence, agents, Tables.of([node.factors(state, agents) for node in nodes]))

    def given(
        self, v: int, state: Codes, rng: np.random.Generator
    ) -> tuple[sy.Integers, sy.Floats]:
        """Some agents, and for each level of `v` the probability of what is known of them.

        The state holds the known values, and those that were drawn before `v`.
        """
        own, sizes = self.evidence.bearings[v], self.tables.sizes
        agents, found = self.agents[own.rows], np.zeros((len(own.rows), sizes[v]))
        room = max(MOST_COMBINATIONS, CANDIDATES * sizes[v])
        branches = Branches.empty(len(state), sizes.max(), room)
        for first in range(0, len(agents), _AT_ONCE):
            part = slice(first, first + _AT_ONCE)
            rows, values = own.rows[part], state.T[agents[part]].copy()
            cases = rows, values, self.evidence.told[rows], own.matters[part], own.candidates[part]
            add_likelihoods(v, own.later, self.tables, *cases, rng, branches, found[part])
        return agents, found


def _matters(v: int, later: list[int], parents: Parents, told: sy.Flags) -> sy.Flags:
    """Variables by households: the later nodes on which the likelihood of `v` depends."""
    needed = told.copy()  # known, or an unknown ancestor of one that is
    for u in reversed(later):
        needed[[p for p in parents[u] if p in later]] |= needed[u]
    families = {u: [p for p in [u, *parents[u]] if p in later or p == v] for u in later}
    linked = np.zeros_like(needed)  # unknown, and tied to v through nodes that matter
    linked[v] = ~told[v]
    matters, before = np.zeros_like(needed), -1
    while before < (before := int(matters.sum())):
        for u, family in families.items():
            matters[u] |= needed[u] & linked[family].any(axis=0)
            linked[family] |= matters[u] & ~told[family]
    return matters
