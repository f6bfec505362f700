"""Ludington's Bayesian optimization algorithm, on a deck of samples so that it stays a design."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.samplers import cube, renewal
from steelyard_plugins.samplers.exchange import exchange
from steelyard_plugins.samplers.network import Network

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_CHECKS = 10  # points on the criterion's path
_DEAL_WORK = 1e9  # about half a second
_MOST_VALUES = 500_000_000
_learned: WeakKeyDictionary[sy.Stage, dict[Optimizer, Network]] = WeakKeyDictionary()


@attrs.frozen
class Optimizer:
    """Deal a deck of samples, improve them by exchanging units, and draw one of them at random.

    The deck holds each unit, on average, `deck` times its probability. Exchanges keep that count,
    so the probabilities are exact whatever the search does.
    """

    deck: int = sy.option(16, "How many samples are improved together.", above=1, below=1025)
    rounds: int = sy.option(1000, "Exchanges tried for each sample of the deck.", above=0)
    classes: int = sy.option(3, "Quantile classes of an amount in the network.", above=1, below=101)
    parents: int = sy.option(2, "The most parents of a node in the network.", above=-1, below=5)
    change_cost: float = sy.option(
        0.005, "With previous: how much of the criterion a changed cluster must save.", above=0
    )

    uses, requires = ("on", "previous"), ("on",)

    def select(self, stage: sy.Stage, rng: np.random.Generator) -> sy.Selected:
        cube.refuse_wide(stage)
        network = stage.state or self._network(stage)
        tables: dict[str, dict[str, object]] = {}
        if stage.state is None:
            parents = [", ".join(names) for names in network.parents.values()]
            tables["network"] = {"node": list(network.parents), "parents": parents}
        # The search is never told which sample will be drawn.
        drawn, token = int(rng.integers(self.deck)), int(rng.integers(1 << 50))
        copies, old = renewal.Copies.fresh(stage, self.deck), None
        if stage.previous is not None:
            old = renewal.old_deck(stage.previous, self.deck, drawn)
            copies = renewal.carried(stage, old)
        hands: sy.Integers = np.empty((self.deck, 0), dtype=np.int64)
        if len(stage.open):
            hands, path = self._search(stage, network, copies.mean, old, rng)
            rounds = np.arange(_CHECKS + 1) * self.rounds // _CHECKS
            tables["criterion"] = {"round": rounds, "deck_mean": path}
        memory = partial(renewal.remembered, stage, copies, hands, drawn, token)
        return sy.Selected(
            np.append(stage.certain, hands[drawn]), "balanced", network, tables, memory
        )

    def _search(
        self,
        stage: sy.Stage,
        network: Network,
        copies: sy.Floats,
        old: sy.Flags | None,
        rng: np.random.Generator,
    ) -> tuple[sy.Integers, sy.Floats]:
        """The open units of each sample of the deck, and the criterion's path."""
        nodes = network.nodes(stage.variables)
        amounts, cells = stage.totals[:, stage.x.levels :], _counts(stage, network.cells(nodes))
        hands = self._deal(stage, copies, amounts, _counts(stage, list(nodes.values())), cells, rng)
        groups = stage.groups[hands[0]]
        if old is not None:
            renewal.redealt(hands, groups, old, rng)
        units, places = np.unique(hands, return_inverse=True)
        places = places.reshape(hands.shape)
        was = np.zeros((self.deck, len(units)), dtype=bool) if old is None else old.take(units, 1)
        rounds = np.diff(np.arange(_CHECKS + 1) * self.rounds * self.deck // _CHECKS)
        features, targets = _criterion(stage, amounts, cells, units)
        path = exchange(places, groups, features, targets, rounds, was, self.change_cost, rng)
        return units[places], path

    def _network(self, stage: sy.Stage) -> Network:
        known = _learned.setdefault(stage, {})
        if self not in known:
            known[self] = Network.learn(stage.variables, self.classes, self.parents)
        return known[self]

    def _deal(
        self,
        stage: sy.Stage,
        means: sy.Floats,
        amounts: sy.Floats,
        margins: csr_array,
        cells: csr_array,
        rng: np.random.Generator,
    ) -> sy.Integers:
        """The open units of each sample, in order of group.

        No exchange changes the deck's mean totals, so the copies are rounded by the cube method.
        """
        copies, rest = np.divmod(means + 1e-11, 1)
        rest = np.where(rest > 2e-11, rest - 1e-11, 0)
        parts = [amounts, stage.totals[:, :1]]
        for counts in (margins, cells):
            width = sum(part.shape[1] for part in parts) + counts.shape[1]
            if len(rest) * width**2 < _DEAL_WORK:
                parts.append(counts.toarray())
        totals = np.ascontiguousarray(np.hstack(parts))
        totals.setflags(write=False)  # like a stage's own, so that cube is compiled only once
        columns = np.arange(totals.shape[1])
        copies[cube.balanced(rest, stage.probabilities, stage, totals, columns, rng)] += 1
        units = rng.permutation(stage.open[copies[stage.open] > 0])
        units = units[np.argsort(stage.groups[units], kind="stable")]
        return units.repeat(copies[units].astype(np.int64)).reshape(-1, self.deck).T.copy()


def _counts(stage: sy.Stage, codes: list[sy.Integers]) -> csr_array:
    """Units by the levels of each of these variables, weighted for the stages before."""
    from scipy.sparse import csr_array

    starts = np.cumsum([0, *(int(own.max()) + 1 for own in codes)])
    columns = (np.column_stack(codes) + starts[:-1]).ravel()
    rows = stage.unit.repeat(len(codes))
    weights = np.ones(len(rows)) if stage.reach is None else 1 / stage.reach[stage.groups[rows]]
    return csr_array((weights, (rows, columns)), shape=(len(stage.groups), starts[-1]))


def _criterion(
    stage: sy.Stage, amounts: sy.Floats, cells: csr_array, units: sy.Integers
) -> tuple[np.ndarray, sy.Floats]:
    """These units' weighted features and the totals to reach, scaled so that the criterion is the
    squared distance between them. An unbalanced design scores about 1.
    """
    from scipy.sparse import csr_array

    if len(units) * cells.shape[1] > _MOST_VALUES:
        raise sy.SteelyardError(
            f"the network's {cells.shape[1]:,} cells are too many for a deck of {len(units):,} "
            "units; lower parents or deck, sample by area, or use cube"
        )
    own, chances = stage.open, stage.probabilities[stage.open]
    groups = np.unique(stage.groups[own], return_inverse=True)[1]
    by_group = csr_array((1 - chances, (groups, np.arange(len(own)))))
    mass = np.bincount(groups, chances * (1 - chances))

    def variances(values: csr_array) -> sy.Floats:  # Hájek's
        squares = (1 / chances - 1) @ (values * values)
        found = squares - (1 / mass) @ (by_group @ values) ** 2
        return np.where(found > 1e-10 * squares, found, 0)

    open_amounts, open_cells = amounts[own], cells[own]
    of_amounts, of_cells = variances(open_amounts), variances(open_cells).sum()
    divisors = np.append(
        of_amounts * np.count_nonzero(of_amounts), np.full(cells.shape[1], of_cells)
    )
    halves = max(int(of_amounts.any()) + int(of_cells > 0), 1)
    scales = np.where(divisors > 0, halves * divisors, np.inf) ** -0.5
    features = np.ascontiguousarray(np.hstack([amounts[units], cells[units].toarray()]))
    features *= scales / stage.probabilities[units, None]
    targets = np.append(open_amounts.sum(axis=0), open_cells.sum(axis=0)) * scales
    return features, targets
