"""What one replicate draws once and holds over all periods: parameters and shocks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import steelyard as sy
from steelyard_plugins.simulators.draws import Lookup
from steelyard_plugins.simulators.learning import Learned
from steelyard_plugins.simulators.network import lag
from steelyard_plugins.simulators.nodes import Node, Softmax, heard, level_counts
from steelyard_plugins.simulators.population import Population


class Parameters:
    """The last of `nodes` is that of being alive, or None."""

    def __init__(
        self,
        problem: sy.SimulationProblem,
        nodes: Sequence[Lookup | Learned | None],
        rng: np.random.Generator,
        sign: int,
    ) -> None:
        self.problem, self.nodes, self.drawn = problem, nodes, {}
        for v, node in enumerate(nodes):
            if isinstance(node, Learned):
                size = node.zeros.shape[1]
                shocks = sign * node.psu_sd * rng.standard_normal((len(problem.area), size))
                # Half of an area's drift is common to all areas.
                own = rng.standard_normal((problem.area[-1] + 2, size))
                drifts = (own[:-1] + own[-1]) * sign * node.drift_sd / 2**0.5
                self.drawn[v] = *node.parameters(rng, sign), shocks, drifts[problem.area]

    def node(self, v: int, now: Population, step: int) -> Node:
        """A node as it stands in a period, once the messages of the one before have been sent."""
        node, problem = self.nodes[v], self.problem
        if not isinstance(node, Learned):
            assert node
            return node
        weights, habit, echoes, shocks, drifts = self.drawn[v]
        period, size = problem.periods[step], weights.shape[1]
        control = period.controls.get(v) if v < len(problem.variables) else period.count
        shocks = shocks + drifts * (control.groups[:, None] < 0 if control else 1)
        count = int(now.groups[-1, 0] - now.psu[0])  # the groups that pass messages
        effects, own = np.zeros((count, size)), np.zeros(count)
        living = slice(None) if now.alive is None else now.alive
        for groups, echo in zip(now.groups, echoes, strict=False):
            counts = level_counts(groups[living], now.state[lag(problem, v)][living], count, size)
            messages, weight = heard(counts, counts.sum(axis=0) / max(counts.sum(), 1))
            used = 1 + np.flatnonzero(counts[1:].any(axis=1))  # those of 0 are in no group
            effects[used], own[used] = np.einsum("gj,jk", messages[used], echo), weight[used]
        groups = now.groups[-1 - len(echoes) :]
        visits = now.visits.get(v, np.empty((0, 0), dtype=np.uint16))
        effects = np.vstack([effects, shocks])
        return Softmax(
            node.terms, weights, lag(problem, v), visits, habit, groups, effects, own, echoes
        )
