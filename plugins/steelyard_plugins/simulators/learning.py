"""Learning each node from the history's pairs of consecutive waves."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.simulators import logit
from steelyard_plugins.simulators.draws import Codes
from steelyard_plugins.simulators.nodes import level_counts
from steelyard_plugins.simulators.panel import Panel
from steelyard_plugins.simulators.shocks import drift_sd, psu_sd

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_COVARIANCES = 30_000_000  # a node's levels times the square of its features
_MOST_CELLS = 1_000_000
_PSEUDO_COUNTS = 5
_Terms = list[tuple[int, int, int]]  # as those of `Factors`


class Rows(NamedTuple):
    """How many rows of a posterior go to each part. The waves' effects have the rest."""

    tables: int
    habits: int
    messages: int


@attrs.frozen(eq=False)
class Learned:
    """A node's parameters, as distributions to draw from."""

    terms: sy.Integers
    posterior: logit.Posterior
    rows: Rows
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


@attrs.frozen(eq=False)
class _Lesson:
    """The pairs that one node learns from."""

    panel: Panel
    name: str
    size: int
    used: sy.Integers  # among the panel's pairs
    outcomes: Codes

    @classmethod
    def of(cls, panel: Panel, name: str, size: int, outcomes: Codes, parents: list[int]) -> _Lesson:
        whole = (np.vstack([outcomes, panel.state[parents]]) != panel.problem.BLANK).all(axis=0)
        return cls(panel, name, size, np.arange(len(whole)), outcomes).only(whole)

    def only(self, kept: sy.Flags) -> _Lesson:
        if not kept.any():
            raise sy.SteelyardError(
                f"no household has {self.name} and its parents in two waves in a row, so nothing "
                "shows how it changes; add a wave, declare its probabilities under tables, or use "
                "carry-forward"
            )
        return attrs.evolve(self, used=self.used[kept], outcomes=self.outcomes[kept])

    @property
    def before(self) -> sy.Integers:
        return self.panel.before[self.used]

    def cells(self, parents: list[int]) -> sy.Integers:
        """Each pair's row in a joint table of these parents."""
        cells = np.zeros(len(self.used), dtype=np.int64)
        for parent in parents:
            cells = cells * self.panel.sizes[parent] + self.panel.state[parent, self.used]
        return cells

    def counts(self, parents: list[int]) -> sy.Integers:
        rows = math.prod(self.panel.sizes[parent] for parent in parents)
        return level_counts(self.cells(parents), self.outcomes, rows, self.size)


@attrs.frozen(eq=False)
class _Tables:
    """How a node depends on its parents."""

    terms: _Terms
    indicators: csr_array  # pairs by the rows that are fitted as weights
    offsets: sy.Floats  # pairs by levels: the scores before any fit
    counts: sy.Floats | None = None

    @property
    def width(self) -> int:
        return int(self.indicators.shape[1])


def learn(
    panel: Panel, v: int, parents: list[int], joint: bool, history: bool, notes: list[str]
) -> Learned:
    """A variable's node. Its own previous value is the first of its parents."""
    problem = panel.problem
    lesson = _Lesson.of(panel, problem.variables[v], problem.sizes[v], panel.state[v], parents)
    zeros, ruling = np.zeros((1, lesson.size)), []
    if declared := problem.tables.get(v):
        zeros = np.where(declared.table == 0, -np.inf, 0).reshape(-1, lesson.size)
        ruling = list(declared.parents)
        lesson = _possible(lesson, zeros, ruling, notes)
    tables = _joint(lesson, parents) if joint else _additive(lesson, parents)
    if declared:
        first = tables.width if tables.counts is None else len(tables.counts)
        terms = tables.terms + _terms(ruling, panel.sizes, first)
        offsets = tables.offsets + zeros[lesson.cells(ruling)]
        tables = attrs.evolve(tables, terms=terms, offsets=offsets)
    rows = Rows(tables.width, lesson.size * history, lesson.size * len(panel.groupings))
    _check_size(lesson, sum(rows))
    habits = [panel.habits(v, lesson.before)] if history else []
    messages = [panel.messages(v, grouping, lesson.before) for grouping in panel.groupings]
    centres = np.zeros((0, lesson.size)) if joint else _centres(lesson, parents[0], habits, rows)
    return _fitted(lesson, tables, [*habits, *messages], rows, centres, zeros)


def learn_exits(panel: Panel) -> Learned:
    """The node of being alive, which depends on the static columns and the last values."""
    past = list(range(len(panel.problem.variables), len(panel.sizes)))
    lesson = _Lesson.of(panel, "alive", 2, panel.survived.astype(np.uint8), past)
    tables = _additive(lesson, past)
    _check_size(lesson, tables.width)
    return _fitted(lesson, tables, [], Rows(tables.width, 0, 0), np.zeros((0, 2)), np.zeros((1, 2)))


def _possible(lesson: _Lesson, zeros: sy.Floats, ruling: list[int], notes: list[str]) -> _Lesson:
    if np.isinf(zeros).all(axis=1).any():
        raise sy.SteelyardError(f"the table for {lesson.name} has a row of nothing but zeros")
    possible = zeros[lesson.cells(ruling), lesson.outcomes] == 0
    if odd := np.count_nonzero(~possible):
        notes.append(
            f"the history has {odd:,} move{'s' * int(odd > 1)} of {lesson.name} that its table "
            "rules out, and that nothing was learned from"
        )
    return lesson.only(possible)


def _centres(lesson: _Lesson, lag: int, habits: list[sy.Floats], rows: Rows) -> sy.Floats:
    """The smallest weights that give every level the pooled odds ratio of being kept.

    Priors centred on zero would make those at a rare level far too likely to leave it.
    """
    moves = lesson.counts([lag])
    shares, stayers = moves.sum(axis=0) / moves.sum(), moves.diagonal()
    movers = moves.sum(axis=1) - stayers
    staying = math.log((stayers @ (1 - shares) + 0.5) / (movers @ shares + 0.5))
    # The last value counts in its table, and again as a share of the habits.
    share = sum(np.take_along_axis(own, lesson.cells([lag])[:, None], 1).mean() for own in habits)
    shape = rows.tables + rows.habits, lesson.size
    return (np.eye(*shape, -1) + share * np.eye(*shape, -rows.tables)) * staying / (1 + share**2)


def _additive(lesson: _Lesson, parents: list[int]) -> _Tables:
    """A constant, and then a table for each parent."""
    from scipy.sparse import csr_array

    count = len(lesson.used)
    *firsts, width = np.cumsum([1, *(lesson.panel.sizes[p] for p in parents)]).tolist()
    terms = [(0, 0, 0), *((p, 1, first) for p, first in zip(parents, firsts, strict=True))]
    cells = np.column_stack([lesson.cells([p]) * stride + first for p, stride, first in terms])
    starts = np.arange(count + 1) * len(terms)
    indicators = csr_array((np.ones(cells.size), cells.ravel(), starts), (count, width))
    return _Tables(terms, indicators, np.zeros((count, lesson.size)))


def _joint(lesson: _Lesson, parents: list[int]) -> _Tables:
    """One table of counts, with each row shrunk towards the variable's own transitions."""
    from scipy.sparse import csr_array

    size, sizes = lesson.size, lesson.panel.sizes
    if (cells := size * math.prod(sizes[parent] for parent in parents)) > _MOST_CELLS:
        raise sy.SteelyardError(
            f"the table of {lesson.name} would have {cells:,} cells, and the limit "
            f'is {_MOST_CELLS:,}; use network = "learn", or nodes = "logit"'
        )
    own = lesson.counts(parents[:1]) + 1 / size
    prior = (own / own.sum(axis=1, keepdims=True)).repeat(cells // size**2, axis=0)
    counts = lesson.counts(parents) + _PSEUDO_COUNTS * prior
    offsets = np.log(counts)[lesson.cells(parents)]
    return _Tables(_terms(parents, sizes, 0), csr_array((len(offsets), 0)), offsets, counts)


def _terms(parents: list[int], sizes: list[int], first: int) -> _Terms:
    """Those of a joint table that starts at this row."""
    strides = [math.prod(sizes[p] for p in parents[k + 1 :]) for k in range(len(parents))]
    return [*((p, stride, -1) for p, stride in zip(parents, strides, strict=True)), (0, 0, first)]


def _check_size(lesson: _Lesson, features: int) -> None:
    features += len(np.unique(lesson.panel.problem.history.wave[lesson.before]))
    if features > (most := math.isqrt(_MOST_COVARIANCES // lesson.size)):
        raise sy.SteelyardError(
            f"{lesson.name} would have {features:,} parameters for each of its {lesson.size} "
            f"levels, and the limit is {most:,}; merge levels, give it fewer parents in network, "
            "or do without messages"
        )


def _fitted(
    lesson: _Lesson,
    tables: _Tables,
    shares: list[sy.Floats],
    rows: Rows,
    centres: sy.Floats,
    zeros: sy.Floats,
) -> Learned:
    """`centres` are the prior means of the first weights; the others' are zero."""
    from scipy.sparse import csr_array, hstack

    history = lesson.panel.problem.history
    wave = np.unique(history.wave[lesson.before], return_inverse=True)[1]
    waves = np.eye(wave.max() + 1)[wave] - np.bincount(wave) / len(wave)
    x = hstack([tables.indicators, *map(csr_array, [*shares, waves])], format="csr")
    offsets = tables.offsets + x[:, : len(centres)] @ centres
    posterior, chances = logit.fit(x, lesson.outcomes, offsets)
    posterior = logit.recentred(posterior, x, lesson.outcomes, offsets, chances)
    posterior.mean[: len(centres)] += centres
    shock = psu_sd(history.psu[lesson.before], lesson.outcomes, chances)
    drift, terms = drift_sd(posterior.mean[sum(rows) :]), np.array(tables.terms)
    return Learned(terms, posterior, rows, tables.counts, zeros, shock, drift, len(lesson.used))
