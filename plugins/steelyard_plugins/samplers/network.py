"""The population's Bayesian network, whose cells a sample should reproduce."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

import steelyard as sy
from steelyard_plugins.structure import enough_of, learned_arcs


@attrs.frozen(eq=False)
class Network:
    cuts: dict[str, sy.Floats]  # between the classes of each amount
    parents: dict[str, list[str]]

    @classmethod
    def learn(cls, variables: Mapping[str, Any], classes: int, most_parents: int) -> Network:
        part = {name: values[enough_of(len(values))] for name, values in variables.items()}
        cuts = {
            name: np.unique(np.quantile(values, np.arange(1, classes) / classes))
            for name, values in part.items()
            if values.dtype.kind == "f"
        }
        network = cls(cuts, {name: [] for name in part})
        nodes = {name: codes for name, codes in network.nodes(part).items() if np.ptp(codes)}
        if most_parents and len(nodes) > 1:
            names = list(nodes)
            for parent, child in learned_arcs(list(nodes.values()), most_parents):
                network.parents[names[child]].append(names[parent])
        return network

    def nodes(self, variables: Mapping[str, Any]) -> dict[str, sy.Integers]:
        return {
            name: np.searchsorted(self.cuts[name], values) if name in self.cuts else values
            for name, values in variables.items()
        }

    def cells(self, nodes: Mapping[str, sy.Integers]) -> list[sy.Integers]:
        """For each node, each element's cell in the table of the node and its parents."""
        found = []
        for name, parents in self.parents.items():
            cells = nodes[name].astype(np.int64)
            for parent in parents:
                cells = cells * (int(nodes[parent].max()) + 1) + nodes[parent]
            found.append(pd.factorize(cells)[0])
        return found
