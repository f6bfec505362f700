"""Learning the arcs of a Bayesian network, for the samplers and simulators that use one."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
from numpy.typing import NDArray

import steelyard as sy

Arc = tuple[int, int]  # a parent and its child

_MOST_ROWS = 100_000


def enough_of(rows: int) -> slice:
    """An evenly spaced part of a large table, which shows its structure as well as the whole."""
    return slice(None, None, 1 + (rows - 1) // _MOST_ROWS)


def learned_arcs(
    nodes: Sequence[NDArray[Any]],
    most_parents: int,
    required: Collection[Arc] = (),
    forbidden: Collection[Arc] = (),
) -> list[Arc]:
    """Hill climbing on the Bayesian information criterion. Each node is a column of codes."""
    with sy.working("Learning the network"):
        from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch

        search = HillClimbSearch(
            scoring_method="bic-d",
            max_indegree=most_parents,
            expert_knowledge=ExpertKnowledge(
                required_edges=sorted(required), forbidden_edges=sorted(forbidden)
            ),
            return_type="dag",
            show_progress=False,
        )
        # Numbers as names: pgmpy breaks ties by hash, and that of text differs from run to run.
        table = pd.DataFrame(dict(enumerate(nodes)), dtype="category")
        arcs = search.fit(table).causal_graph_.edges
    return sorted((int(parent), int(child)) for parent, child in arcs)
