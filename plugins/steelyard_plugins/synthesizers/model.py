"""The smooth model that the search starts from, and that its small cells follow.

Following a cell tells as much about who is in it whether the cell is large or small, but gains
more accuracy in a large one. So only two-way cells at or above a floor are followed exactly.
"""

import math

import attrs
import numpy as np
from numpy.random import Generator

import steelyard as sy
from steelyard_plugins.synthesizers.search import Barriers, cleared
from steelyard_plugins.synthesizers.ties import pairs_of
from steelyard_plugins.synthesizers.trees import from_trees, pooled, systematic

_MOST_CLASSES = 64
_MOST_CELLS = 5_000_000  # in all two-way tables, for which a wide file has fewer classes
_LEAF = 20
_LEAST_FLOOR = 10
_MOST_GAIN = 20  # of a row's weight in raking


@attrs.frozen(eq=False)
class Model:
    rows: sy.Integers  # many more than the real ones, where those are few
    classes: list[sy.Integers]  # each code's class in two-way tables
    pairs: list[tuple[int, ...]]  # the columns of those tables
    floor: int


def fit_model(problem: sy.SynthesisProblem, barriers: Barriers, rng: Generator) -> Model:
    """Rows from cautious trees, raked to the two-way cells that reach the floor."""
    real, pairs = len(problem.codes), pairs_of(problem)
    count = max(problem.n, real, min(16 * real, 100_000, 20_000_000 // len(problem.sizes)))
    rows = cleared(from_trees(problem, count, _LEAF, rng, cautious=True), barriers, rng)
    most = min(max(math.isqrt(_MOST_CELLS // max(len(pairs), 1)), 12), _MOST_CLASSES)
    classes = [pooled(*own, most) for own in zip(problem.groups, problem.codes.T, strict=True)]
    classed = _classed(problem.codes, classes)
    tables = [_table(classed, pair, problem.weights) for pair in sy.progress(pairs, "Counting")]
    floor = floor_of(np.concatenate([[0], *(table.people for table in tables)]), real)
    weights = _raked(_classed(rows, classes), tables, floor, real / count)
    return Model(rows[systematic(weights, count, rng)], classes, pairs, floor)


@attrs.frozen(eq=False)
class _RealTable:
    """The cells of a two-way table that hold anyone, with their rows and their weight."""

    pair: tuple[int, ...]
    cells: sy.Integers
    people: sy.Integers
    totals: sy.Floats


def _classed(rows: sy.Integers, classes: list[sy.Integers]) -> list[sy.Integers]:
    return [own.astype(np.int16)[codes] for own, codes in zip(classes, rows.T, strict=True)]


def _cells(classed: list[sy.Integers], pair: tuple[int, ...]) -> sy.Integers:
    return (classed[pair[0]] * _MOST_CLASSES + classed[pair[1]]).astype(np.intp)


def _table(classed: list[sy.Integers], pair: tuple[int, ...], weights: sy.Floats) -> _RealTable:
    cells = _cells(classed, pair)
    people = np.bincount(cells)
    used = np.flatnonzero(people)
    return _RealTable(pair, used, people[used], np.bincount(cells, weights)[used].astype(float))


def _raked(
    classed: list[sy.Integers], tables: list[_RealTable], floor: int, start: float
) -> sy.Floats:
    """Weights after two passes over the tables, in each of which the small cells count as one."""
    weights = np.full(len(classed[0]), start)
    followed = [table for table in tables if table.people.max() >= floor]
    for table in sy.progress(followed * 2, "Raking"):
        cells, large = _cells(classed, table.pair), table.people >= floor
        held = np.bincount(cells, weights, _MOST_CLASSES**2)
        apart = held[table.cells[large]]
        rest = (table.totals[~large].sum() + 1) / (held.sum() - apart.sum() + 1)
        factors = np.full(len(held), rest)
        factors[table.cells[large]] = (table.totals[large] + 1) / (apart + 1)
        weights *= factors[cells]
        np.minimum(weights, _MOST_GAIN * start, out=weights)
    return weights


def floor_of(people: sy.Integers, rows: int) -> int:
    """The fewest people in a cell that is followed, given the counts of all two-way cells.

    The cells followed hold just over half of the sampling error. But they number at least a tenth
    of the rows, which gives next to nothing away, and at most twice the rows.
    """
    people = np.sort(people)[::-1]
    error = np.cumsum(np.sqrt(people * (1 - people / rows)))
    followed = np.clip(np.searchsorted(error, 0.53 * error[-1]), rows // 10, 2 * rows)
    return max(math.ceil(people[min(followed, len(people) - 1)]), _LEAST_FLOOR)
