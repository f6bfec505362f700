"""The history as pairs of consecutive waves, with what each household had done and heard."""

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np
import pandas as pd

import steelyard as sy
from steelyard_plugins.simulators.draws import Codes
from steelyard_plugins.simulators.nodes import habits, heard, level_counts

_MOST_PAIRS = 250_000


@attrs.frozen(eq=False)
class Grouping:
    """Those who hear each other. -1 is in no group."""

    name: str
    households: sy.Integers
    rows: sy.Integers  # of the history


def usual_groupings(problem: sy.SimulationProblem) -> list[Grouping]:
    """The PSU, and households alike in every static column."""
    history, count, found = problem.history, len(problem.variables), []
    if len(problem.area) > 1 and (history.psu >= 0).any():
        found.append(Grouping("PSU", problem.psu, history.psu))
    if problem.static:
        static = np.hstack([problem.values[count:], history.values[count:]])
        cells = np.zeros(static.shape[1], dtype=np.int64)
        for row in static:
            cells = pd.factorize(cells * 256 + row)[0]
        cells[(static == problem.BLANK).any(axis=0)] = -1
        found.append(Grouping("*".join(problem.static), *np.split(cells, [len(problem)])))
    return found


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

    @cached_property
    def sizes(self) -> list[int]:
        """The number of levels of each row of `state`."""
        return [*self.problem.sizes, *self.problem.sizes[: len(self.problem.variables)]]

    def habits(self, v: int, before: sy.Integers) -> sy.Floats:
        """For pairs that start at these rows: the shares of their past spent at each level."""
        history = self.problem.history
        firsts = np.searchsorted(history.household, history.household[before])
        sums = (
            np.append(0, np.cumsum(history.values[v] == k)) for k in range(self.problem.sizes[v])
        )
        return habits(np.column_stack([own[before + 1] - own[firsts] for own in sums]))

    def messages(self, v: int, grouping: Grouping, before: sy.Integers) -> sy.Floats:
        """For pairs that start at these rows: what each heard from the rest of its group."""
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
