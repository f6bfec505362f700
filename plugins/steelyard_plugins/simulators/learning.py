"""Learning each node from the history's pairs of consecutive waves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.simulators import logit
from steelyard_plugins.simulators.draws import Codes
from steelyard_plugins.simulators.network import lag
from steelyard_plugins.simulators.nodes import habits, heard, level_counts

_MOST_PAIRS = 250_000
_MOST_WEIGHTS = 100_000
_MOST_CELLS = 1_000_000
_PSEUDO_COUNTS = 5
_LEAST_DRIFT = 0.25


@attrs.frozen(eq=False)
class Grouping:
    """Those who hear each other. -1 is in no group."""

    name: str
    households: sy.Integers
    rows: sy.Integers  # of the history


@attrs.frozen(slots=False, eq=False)
class Panel:
    """The pairs of waves to learn from."""

    problem: sy.SimulationProblem
    groupings: Sequence[Grouping]

    @cached_property
    def before(self) -> sy.Integers:
        """Each pair's first row."""
        pairs = self.problem.history.pairs
        if len(pairs) <= _MOST_PAIRS:
            return pairs
        return pairs[np.sort(np.random.default_rng(0).permutation(len(pairs))[:_MOST_PAIRS])]

    @cached_property
    def survived(self) -> sy.Flags:
        return self.problem.history.alive[self.before + 1]

    @cached_property
    def state(self) -> Codes:
        """`problem.parents` by pairs."""
        history, count = self.problem.history, len(self.problem.variables)
        now = np.where(self.survived, history.values[:count, self.before + 1], self.problem.BLANK)
        static = [self._filled(row)[self.before] for row in history.values[count:]]
        return np.array([*now, *static, *history.values[:count, self.before]], dtype=np.uint8)

    def _filled(self, values: Codes) -> Codes:
        """A blank takes its household's last value before it, or else its first after it."""
        household, rows = self.problem.history.household, np.arange(len(values))
        for way in (slice(None), slice(None, None, -1)):
            last = np.maximum.accumulate(np.where(values[way] != self.problem.BLANK, rows, 0))
            values = np.where(
                household[way][last] == household[way], values[way][last], values[way]
            )
            values = values[way]
        return values

    def habits(self, v: int, before: sy.Integers) -> sy.Floats:
        history = self.problem.history
        firsts = np.searchsorted(history.household, history.household[before])
        sums = (
            np.append(0, np.cumsum(history.values[v] == k)) for k in range(self.problem.sizes[v])
        )
        return habits(np.column_stack([own[before + 1] - own[firsts] for own in sums]))

    def messages(self, v: int, grouping: Grouping, before: sy.Integers) -> sy.Floats:
        history, size = self.problem.history, self.problem.sizes[v]
        values, waves = history.values[v], int(history.wave.max()) + 1
        seen = (values != self.problem.BLANK) & history.alive
        overall = level_counts(history.wave[seen], values[seen], waves, size)
        overall = overall / np.maximum(overall.sum(axis=1, keepdims=True), 1)
        keys, cells = np.unique(grouping.rows * np.int64(waves) + history.wave, return_inverse=True)
        counts = level_counts(cells[seen], values[seen], len(keys), size)
        whole, own = heard(counts, overall[keys % waves])
        found = whole[cells[before]]
        found[np.arange(len(before)), values[before]] -= own[cells[before]]
        return found * (grouping.rows[before, None] >= 0)


@attrs.frozen(eq=False)
class Learned:
    """A node's parameters, as distributions to draw from."""

    terms: sy.Integers
    posterior: logit.Posterior  # the parents' tables, then habits, messages and waves
    rows: tuple[int, int, int]  # of the posterior: for the tables, for habits, for messages
    counts: sy.Floats | None  # the Dirichlet distributions of a joint table
    zeros: sy.Floats  # a table of 0, and minus infinity where the user declared a zero
    psu_sd: float
    drift_sd: float
    pairs: int

    def parameters(self, rng: np.random.Generator, sign: int) -> tuple[sy.Floats, ...]:
        """One replicate's tables end to end, and its weights of habits and of messages."""
        drawn = self.posterior.draw(sign * rng.standard_normal(self.posterior.mean.size))
        tables, habit, echoes, _ = np.split(drawn, np.cumsum(self.rows))
        if self.counts is not None:
            own = rng.spawn(2)[sign > 0].standard_gamma(self.counts)
            tables = np.log(np.maximum(own, 1e-12))
        size = drawn.shape[1]
        parts = np.vstack([tables, self.zeros]), habit, echoes.reshape(-1, size, size)
        return tuple(map(np.ascontiguousarray, parts))


def learn(
    panel: Panel, v: int | None, parents: list[int], joint: bool, history: bool, notes: list[str]
) -> Learned:
    """The node of a variable, or with None that of being alive."""
    from scipy.sparse import csr_array, hstack

    problem = panel.problem
    name, size = ("alive", 2) if v is None else (problem.variables[v], problem.sizes[v])
    sizes = [*problem.sizes, *problem.sizes[: len(problem.variables)]]
    outcomes = panel.survived.astype(np.uint8) if v is None else panel.state[v]
    used = np.flatnonzero(
        (np.vstack([outcomes, panel.state[parents]]) != problem.BLANK).all(axis=0)
    )
    zeros, closed = np.zeros((1, size)), []
    if v is not None and v in problem.tables:
        closed = list(problem.tables[v].parents)
        zeros = np.where(problem.tables[v].table == 0, -np.inf, 0).reshape(-1, size)
        if np.isinf(zeros).all(axis=1).any():
            raise sy.SteelyardError(f"the table for {name} has a row of nothing but zeros")
    offsets = zeros[_cells(panel.state[:, used], closed, sizes)]
    possible = offsets[np.arange(len(used)), outcomes[used]] == 0
    if odd := np.count_nonzero(~possible):
        notes.append(
            f"the history has {odd:,} move{'s' * int(odd > 1)} of {name} that its table rules out, "
            "and that nothing was learned from"
        )
    used, offsets = used[possible], offsets[possible]
    if not len(used):
        raise sy.SteelyardError(
            f"no household has {name} and its parents in two waves in a row, so nothing shows how "
            "it changes; add a wave, declare its probabilities under tables, or use carry-forward"
        )
    state, outcomes, before = panel.state[:, used], outcomes[used], panel.before[used]
    if joint:
        assert v is not None
        counts = _dirichlet(problem, v, state, parents, sizes)
        offsets = offsets + np.log(counts)[_cells(state, parents, sizes)]
        terms, first, parts = _joint(parents, sizes, 0), len(counts), []
    else:
        counts, firsts = None, np.cumsum([1, *(sizes[p] for p in parents)]).tolist()
        terms = [(0, 0, 0), *((p, 1, at) for p, at in zip(parents, firsts, strict=False))]
        first = firsts[-1]
        cells = np.column_stack([state[p] * np.int64(stride) + at for p, stride, at in terms])
        starts = np.arange(len(used) + 1) * len(terms)
        parts = [csr_array((np.ones(cells.size), cells.ravel(), starts), (len(used), first))]
    habit = [panel.habits(v, before)] if history and v is not None else []
    messages = [] if v is None else [panel.messages(v, own, before) for own in panel.groupings]
    wave = np.unique(problem.history.wave[before], return_inverse=True)[1]
    rows = 0 if joint else first, size * len(habit), size * len(messages)
    if (count := (sum(rows) + int(wave.max()) + 1) * size) > _MOST_WEIGHTS:
        raise sy.SteelyardError(
            f"{name} would have {count:,} parameters, and the limit is {_MOST_WEIGHTS:,}; merge "
            "levels, give it fewer parents in network, or do without messages"
        )
    waves = np.eye(wave.max() + 1)[wave] - np.bincount(wave) / len(wave)
    x = hstack([*parts, *map(csr_array, [*habit, *messages, waves])], format="csr")
    posterior, chances = logit.fit(x, outcomes, offsets)
    psu_sd = _psu_sd(problem.history.psu[before], outcomes, chances)
    terms += _joint(closed, sizes, first) if v in problem.tables else []
    drift = _drift(posterior, waves.shape[1])
    return Learned(np.array(terms), posterior, rows, counts, zeros, psu_sd, drift, len(used))


def _cells(state: Codes, parents: list[int], sizes: list[int]) -> sy.Integers:
    cells = np.zeros(state.shape[1], dtype=np.int64)
    for parent in parents:
        cells = cells * sizes[parent] + state[parent]
    return cells


def _joint(parents: list[int], sizes: list[int], first: int) -> list[tuple[int, int, int]]:
    strides = [math.prod(sizes[p] for p in parents[k + 1 :]) for k in range(len(parents))]
    return [*((p, stride, -1) for p, stride in zip(parents, strides, strict=True)), (0, 0, first)]


def _dirichlet(
    problem: sy.SimulationProblem, v: int, state: Codes, parents: list[int], sizes: list[int]
) -> sy.Floats:
    """Each row's counts, shrunk towards the variable's own transitions. Its lag is first."""
    size, count = sizes[v], math.prod(sizes[parent] for parent in parents)
    if count * size > _MOST_CELLS:
        raise sy.SteelyardError(
            f"the table of {problem.variables[v]} would have {count * size:,} cells, and the limit "
            f'is {_MOST_CELLS:,}; use network = "learn", or nodes = "logit"'
        )
    own = level_counts(state[lag(problem, v)], state[v], size, size) + 1 / size
    prior = (own / own.sum(axis=1, keepdims=True)).repeat(count // size, axis=0)
    return (
        level_counts(_cells(state, parents, sizes), state[v], count, size) + _PSEUDO_COUNTS * prior
    )


def _psu_sd(psu: sy.Integers, outcomes: Codes, chances: sy.Floats) -> float:
    """The PSUs' residuals beyond what chance explains, by the method of moments."""
    from scipy.sparse import csr_array

    size, rows = chances.shape[1], np.flatnonzero(psu >= 0)
    shape = int(psu.max()) + 2, len(psu)
    members = csr_array((np.ones(len(rows)), (psu[rows], rows)), shape)
    residuals = members @ (np.eye(size)[outcomes] - chances)
    spread: Any = np.stack([-(members @ (chances * row[:, None])) for row in chances.T], axis=1)
    spread[:, range(size), range(size)] += members @ chances
    excess = (residuals**2).sum() - np.einsum("gkk", spread).sum()
    variance = max(excess, 0) / max((spread**2).sum(), 1e-300)
    return math.sqrt(variance)


def _drift(posterior: logit.Posterior, waves: int) -> float:
    """The spread of the waves' own effects, on top of what a few waves are too few to show."""
    own = posterior.mean[-waves:]
    freedom = (waves - 1) * (own.shape[1] - 1)
    return math.sqrt(_LEAST_DRIFT**2 + ((own**2).sum() / freedom if freedom else 0))
