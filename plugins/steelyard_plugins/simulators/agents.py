"""Ludington's household agents: each moves by a Bayesian network, and all are held to totals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

import steelyard as sy
from steelyard_plugins.simulators.draws import Lookup
from steelyard_plugins.simulators.engine import Model
from steelyard_plugins.simulators.evidence import Evidence
from steelyard_plugins.simulators.learning import Learned, learn, learn_exits
from steelyard_plugins.simulators.network import Parents, listed, ordered, parents_of
from steelyard_plugins.simulators.panel import Grouping, Panel, usual_groupings

_FEW_PAIRS = 100


@attrs.frozen(kw_only=True)
class Agents:
    """Draw each household's future from its own past, its other values and its neighbours'.

    It assumes that households go on changing as they did in the history, apart from what the
    targets say.
    """

    network: Literal["all", "learn"] | dict[str, sy.Columns] = sy.option(
        "all",
        "Each variable's parents: all that it may have, those that pgmpy learns, or by variable. "
        "previous_x is last period's x.",
    )
    tables: dict[str, Any] = sy.option(
        attrs.Factory(dict),
        "Declared probabilities by variable: a table of its parents, itself and probability. A "
        "table of only zeros rules those moves out, and the rest is learned.",
    )
    messages: bool | sy.Columns = sy.option(
        True,
        "The columns or crossings whose groups pass messages. True: the PSU, and households alike "
        "in every static column.",
        reads="variables",
    )
    nodes: Literal["logit", "table"] = sy.option(
        "logit", "A learned node has a table for each parent, or one joint table."
    )
    history: bool = sy.option(True, "Whether a household's earlier values count, beyond its last.")

    uses, turnover = ("priority",), True

    def simulate(self, problem: sy.SimulationProblem, rng: np.random.Generator) -> sy.Simulated:
        notes: list[str] = []
        declared = {
            v: Lookup.of(list(own.parents), own.table)
            for v, own in problem.tables.items()
            if not np.isnan(own.table).any()
        }
        learns = len(declared) < len(problem.variables)
        panel = Panel(problem, self._groupings(problem) if learns else [])
        if not learns and (self.network == "learn" or self.nodes == "table" or problem.groups):
            notes.append("every variable has a whole table, so nothing is learned")
        parents = parents_of(problem, self.network, panel.state)
        order = ordered(problem, parents)
        nodes, exits = self._learn(panel, parents, declared, notes)
        learned = [v for v, node in enumerate(nodes) if isinstance(node, Learned)]
        model = Model(
            problem,
            (int(rng.integers(1 << 32)), int(rng.integers(1 << 32))),
            order,
            nodes,
            exits,
            _numbered(problem, panel.groupings) if learns or exits else np.empty((0, 0), np.int32),
            {v: problem.visits(v) for v in learned if self.history},
            np.flatnonzero(problem.values.max(axis=1) == problem.BLANK).tolist(),
            [Evidence.of(problem, period.known, parents, order) for period in problem.periods],
        )
        return sy.Simulated(model.replicate, _described(panel, model, parents), notes)

    def _learn(
        self, panel: Panel, parents: Parents, declared: dict[int, Lookup], notes: list[str]
    ) -> tuple[list[Lookup | Learned], Learned | None]:
        problem, count = panel.problem, len(parents)
        if len(declared) == count and panel.survived.all():
            return [declared[v] for v in range(count)], None
        import scipy.linalg  # noqa: F401  # loaded now, so that its threads are limited too
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1):  # their number could change the last digits
            joint = self.nodes == "table"
            nodes = [
                declared.get(v) or learn(panel, v, parents[v], joint, self.history, notes)
                for v in sy.progress(range(count), "Learning how each variable changes")
            ]
            exits = None if panel.survived.all() else learn_exits(panel)
        fewest = min(node.pairs for node in [*nodes, exits] if isinstance(node, Learned))
        if fewest < _FEW_PAIRS:
            notes.append(
                f"only {fewest} pairs of consecutive waves show how households change, so the "
                "probabilities rest largely on priors"
            )
        if len(panel.before) < len(problem.history.pairs):
            notes.append(f"learned from {len(panel.before):,} of the history's pairs of waves")
        psus = np.unique(problem.history.psu[panel.before])
        if len(problem.area) > 1 and np.count_nonzero(psus >= 0) < 2:
            notes.append(
                "the history does not say which PSU its households are in, so PSUs' intervals "
                "leave out their own shocks and may be too narrow"
            )
        return nodes, exits

    def _groupings(self, problem: sy.SimulationProblem) -> list[Grouping]:
        if isinstance(self.messages, bool):
            return usual_groupings(problem) if self.messages else []
        found = list(map(Grouping, listed(self.messages), problem.groups, problem.history.groups))
        if blank := [own.name for own in found if (own.rows < 0).all()]:
            raise sy.SteelyardError(
                f"the history has no values of {blank[0]}, so its messages cannot be learned"
            )
        return found


def _numbered(problem: sy.SimulationProblem, groupings: Sequence[Grouping]) -> NDArray[np.int32]:
    """Each grouping's groups and then the PSUs, in one series. 0 is no group."""
    rows, count = [], 1
    for own in [*(grouping.households for grouping in groupings), problem.psu]:
        rows.append(np.where(own >= 0, own + count, 0))
        count += int(own.max()) + 1
    return np.array(rows, dtype=np.int32)


def _described(panel: Panel, model: Model, parents: Parents) -> dict[str, Any]:
    problem, count = model.problem, len(parents)
    kinds = ["current"] * count + ["static"] * len(problem.static) + ["previous"] * count
    names = [*problem.variables, *problem.static, *problem.variables]
    arcs = [(names[p], kinds[p], names[v]) for v in model.order for p in parents[v]]
    rows = []
    for name, node in [*((names[v], model.nodes[v]) for v in model.order), ("alive", model.exits)]:
        if isinstance(node, Learned):
            kind = "logit" if node.counts is None else "table"
            heard = ", ".join(own.name for own in panel.groupings if node.rows.messages)
            rows.append((name, kind, node.pairs, heard, node.psu_sd, node.drift_sd))
        elif node:
            rows.append((name, "declared", 0, "", 0.0, 0.0))
    columns = ["variable", "kind", "pairs", "messages", "psu_shock", "area_shock"]
    return {
        "network": pd.DataFrame(arcs, columns=["parent", "when", "child"]),
        "nodes": pd.DataFrame(rows, columns=columns),
    }
