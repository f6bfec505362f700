"""What the search minimizes: the misfit of count tables, or the paper's error in Cramér's V."""

from typing import Any

import numpy as np
from numpy.random import Generator

import steelyard as sy
from steelyard_plugins.synthesizers import search
from steelyard_plugins.synthesizers.model import Model
from steelyard_plugins.synthesizers.targets import choose_tables, targets_of
from steelyard_plugins.synthesizers.trees import from_margins

_MOST_LEVELS = 1000


class Tables:
    """The weighted sum of squares of each cell's count less the count wanted."""

    def __init__(
        self, problem: sy.SynthesisProblem, barriers: search.Barriers, model: Model, rng: Generator
    ) -> None:
        self.problem, self.barriers, self.stock = problem, barriers, model.rows
        tables, kinds = choose_tables(problem, model, rng)
        self.layout = search.layout_of(tables, len(problem.sizes))
        self.wanted, weights = targets_of(problem, tables, kinds, self.layout, model)
        self.cells = np.stack([weights, weights], axis=1).astype(np.float32)
        self.note = f"{len(tables):,} tables, following two-way cells of {model.floor:,} or more"
        self._counted = model.rows[:0]  # the candidate whose counts `cells` holds
        # Whole rows keep relations that no table sees, so they are tried until they help little.
        self._gains = {search.replace_rows: 1.0, search.mutate_cells: 0.05}

    def loss(self, rows: sy.Integers) -> float:
        if not np.array_equal(rows, self._counted):
            self.cells[:, 0] = search.counts(self.layout, rows) - self.wanted
            self._counted = rows.copy()
        return float((self.cells[:, 1] * self.cells[:, 0] ** 2).sum(dtype=float))

    def improve(self, rows: sy.Integers, rng: Generator) -> None:
        """One pass with whichever operator took the larger share off the loss when last used."""
        before, operator = self.loss(rows), max(self._gains, key=self._gains.__getitem__)
        if operator is search.replace_rows:
            donors = self.stock[rng.integers(len(self.stock), size=len(rows))]
        else:
            donors = from_margins(self.problem, len(rows), rng)
        for part in search.runs(self.layout, len(rows), "Mutating"):
            operator(rows[part], donors[part], self.layout, self.cells, self.barriers)
        self._counted = rows.copy()
        self._gains[operator] = 1 - self.loss(rows) / (before or 1)


class CramersV:
    """The mean, over pairs of columns, of the absolute error in Cramér's V."""

    note = "Cramér's V alone, which can be right while the tables are wrong"

    def __init__(self, problem: sy.SynthesisProblem, barriers: search.Barriers) -> None:
        if len(problem.sizes) < 2:
            raise sy.SteelyardError('objective = "cramers-v" needs two columns or more')
        self.problem, self.barriers, self.real = problem, barriers, problem.associations()
        sizes = [int(groups.max()) + 1 for groups in problem.groups]
        if sum(sizes) > _MOST_LEVELS:
            raise sy.SteelyardError(
                f'objective = "cramers-v" takes up to {_MOST_LEVELS:,} levels in all, not '
                f"{sum(sizes):,}; choose fewer columns"
            )
        self.starts = np.cumsum([0, *sizes])
        self.classes = np.zeros((len(sizes), max(problem.sizes)), np.int64)
        for own, groups, start in zip(self.classes, problem.groups, self.starts, strict=False):
            own[: len(groups)] = start + groups

    def loss(self, rows: sy.Integers) -> float:
        crossed = _crossed(rows, self.classes, self.starts)
        columns = len(self.real)
        errors = sum(_error(crossed, self.starts, self.real, j, 1) for j in range(columns))
        return errors / (columns * (columns - 1))

    def improve(self, rows: sy.Integers, rng: Generator) -> None:
        crossed = _crossed(rows, self.classes, self.starts)
        donors = from_margins(self.problem, len(rows), rng)
        for j in sy.progress(range(rows.shape[1]), "Mutating"):
            changed = rows.copy()
            changed[:, j] = donors[:, j]
            allowed = search.faults(changed, self.barriers) <= search.faults(rows, self.barriers)
            offers = np.where(allowed, donors[:, j], rows[:, j])
            for start in range(0, len(rows), 2000):  # so that Ctrl-C is heard
                part = slice(start, start + 2000)
                _mutate(rows[part], offers[part], j, crossed, self.classes, self.starts, self.real)


@sy.kernel
def _crossed(rows: Any, classes: Any, starts: Any) -> Any:
    """Every two-way table, as the blocks of one symmetric matrix. Its diagonal is the margins."""
    crossed = np.zeros((starts[-1], starts[-1]), np.int32)
    for i in range(len(rows)):
        for a in range(rows.shape[1]):
            for b in range(rows.shape[1]):
                crossed[classes[a, rows[i, a]], classes[b, rows[i, b]]] += 1
    return crossed


@sy.kernel
def _error(crossed: Any, starts: Any, real: Any, j: int, power: int) -> float:
    """The errors in V of the pairs that column j is in, each to this power, summed."""
    total = 0.0
    for k in range(len(real)):
        if k == j:
            continue
        ratio, down, across = 0.0, 0, 0
        for a in range(starts[j], starts[j + 1]):
            down += crossed[a, a] > 0
        for b in range(starts[k], starts[k + 1]):
            across += crossed[b, b] > 0
            for a in range(starts[j], starts[j + 1]):
                if crossed[b, a]:
                    ratio += float(crossed[b, a]) ** 2 / (float(crossed[a, a]) * crossed[b, b])
        freedom = min(down, across) - 1
        found = np.sqrt(max(ratio - 1, 0) / freedom) if freedom else 0.0
        total += abs(found - real[j, k]) ** power
    return total


@sy.kernel
def _recode(row: Any, j: int, code: int, crossed: Any, classes: Any) -> None:
    for change in (-1, 1):
        a = classes[j, row[j]]
        for k in range(len(row)):
            crossed[a, classes[k, row[k]]] += change
            crossed[classes[k, row[k]], a] += change * (k != j)
        row[j] = code


@sy.kernel
def _mutate(
    rows: Any, offers: Any, j: int, crossed: Any, classes: Any, starts: Any, real: Any
) -> None:
    """Give each row its offer in column j, if that lowers the squared errors.

    Absolute errors would stall where one pair is exact and any change to another disturbs it.
    """
    error = _error(crossed, starts, real, j, 2)
    for i in range(len(rows)):
        was = rows[i, j]
        if classes[j, was] != classes[j, offers[i]]:
            _recode(rows[i], j, offers[i], crossed, classes)
            now = _error(crossed, starts, real, j, 2)
            if now < error:
                error = now
            else:
                _recode(rows[i], j, was, crossed, classes)
