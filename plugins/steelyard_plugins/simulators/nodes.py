"""A learned node: softmax of lookup tables, the agent's history, messages and a shock."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import steelyard as sy
from steelyard_plugins.simulators.draws import Codes, Factors, Lookup

_PRIOR_VISITS = 1.0
_BLOCK = 256


def habits(visits: NDArray[Any]) -> sy.Floats:
    """Rows by levels: the shares of an agent's past, which count for more as it grows longer."""
    return visits / (visits.sum(axis=1, keepdims=True) + _PRIOR_VISITS)


def level_counts(groups: sy.Integers, levels: Codes, count: int, size: int) -> sy.Integers:
    cells = groups.astype(np.int64) * size + levels
    return np.bincount(cells, minlength=count * size).reshape(count, size)


def heard(counts: sy.Integers, overall: sy.Floats) -> tuple[sy.Floats, sy.Floats]:
    """Each group's message with every member in it, and what one member adds to its own level.

    Among m others the message is (their counts + overall shares) / (m + 1) - overall shares.
    """
    own = 1 / np.maximum(counts.sum(axis=1), 1)
    return (counts + overall) * own[:, None] - overall, own


@attrs.frozen(eq=False)
class Softmax:
    """One node with one replicate's parameters, in one period."""

    terms: sy.Integers  # as those of `Factors`
    weights: sy.Floats  # the logarithm of their table
    lag: int  # the state's row of the variable's previous value
    visits: NDArray[np.uint16]
    habit: sy.Floats  # levels visited by levels; no rows if history is not used
    groups: NDArray[np.int32]  # groupings by agents: rows of `effects`
    effects: sy.Floats
    own: sy.Floats  # by row of `effects`
    echoes: sy.Floats  # for each grouping with messages: levels heard by levels

    def chances(self, state: Codes, agents: sy.Integers) -> sy.Floats:
        size = self.weights.shape[1]
        found = np.empty((len(agents), size))
        room = (
            np.empty((size, _BLOCK)),
            np.empty(_BLOCK, np.uint32),
            np.empty(_BLOCK),
            np.empty(_BLOCK),
        )
        own: Any = *attrs.astuple(self, recurse=False), *room, found
        _scores(state, agents.astype(np.uint64), *own)
        _scale(np.exp(found, out=found))
        return found

    def factors(self, state: Codes, agents: sy.Integers) -> Factors:
        base = attrs.evolve(self, terms=self.terms[:0]).chances(state, agents)
        return Factors(self.terms, np.exp(self.weights), base)


Node = Lookup | Softmax


@sy.kernel
def _scores(
    state: Codes,
    agents: Any,
    terms: Any,
    weights: sy.Floats,
    lag: int,
    visits: Any,
    habit: sy.Floats,
    groups: Any,
    effects: sy.Floats,
    own: sy.Floats,
    echoes: sy.Floats,
    sums: sy.Floats,
    rows: Any,
    factors: sy.Floats,
    shares: sy.Floats,
    out: sy.Floats,
) -> None:
    """Less each row's highest. A block is laid out by level, so that inner loops are long."""
    size = weights.shape[1]
    for first in range(0, len(agents), _BLOCK):
        who, block = agents[first : first + _BLOCK], out[first : first + _BLOCK]
        count = len(who)
        for i in range(count):
            rows[i], factors[i] = 0, _PRIOR_VISITS
        for k in range(size):
            for i in range(count):
                sums[k, i] = 0
        for term in range(len(terms)):
            source, stride, offset = terms[term, 0], terms[term, 1], terms[term, 2]
            for i in range(count):
                rows[i] += state[source, who[i]] * stride + max(offset, 0)
            if offset >= 0:
                _add(sums, weights, rows, count)
        for level in range(len(habit)):
            for i in range(count):
                factors[i] += visits[who[i], level]
        for level in range(len(habit)):
            for i in range(count):
                shares[i] = visits[who[i], level] / factors[i]
            for k in range(size):
                weight = habit[level, k]
                for i in range(count):
                    sums[k, i] += shares[i] * weight
        for m in range(len(groups)):
            for i in range(count):
                rows[i] = groups[m, who[i]]
            if m < len(echoes):  # an agent does not hear itself
                for k in range(size):
                    for i in range(count):
                        sums[k, i] -= own[rows[i]] * echoes[m, state[lag, who[i]], k]
            _add(sums, effects, rows, count)
        for i in range(count):
            highest = -np.inf
            for k in range(size):
                highest = max(highest, sums[k, i])
            for k in range(size):
                block[i, k] = sums[k, i] - highest


@sy.kernel
def _add(sums: sy.Floats, table: sy.Floats, rows: Any, count: int) -> None:
    """Add these rows of the table, and set them back to zero."""
    for k in range(len(sums)):
        for i in range(count):
            sums[k, i] += table[rows[i], k]
    for i in range(count):
        rows[i] = 0


@sy.kernel
def _scale(rows: sy.Floats) -> None:
    for i in range(len(rows)):
        total = 0.0
        for k in range(rows.shape[1]):
            total += rows[i, k]
        for k in range(rows.shape[1]):
            rows[i, k] /= total
