"""The smooth model that the search starts from, and that its small cells follow.

Following a cell tells as much about who is in it whether the cell is large or small, but gains
more accuracy in a large one. So only two-way cells at or above a floor are followed exactly.
"""

import itertools
import math

import attrs
import numpy as np
from numpy.random import Generator

import steelyard as sy
from steelyard_plugins.synthesizers.search import Barriers, cleared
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
    floor: int


def fit_model(problem: sy.SynthesisProblem, barriers: Barriers, rng: Generator) -> Model:
    """Rows from cautious trees, raked to the two-way cells that reach the floor."""
    real, columns = len(problem.codes), problem.codes.T
    count = max(problem.n, real, min(16 * real, 100_000))
    rows = cleared(from_trees(problem, count, _LEAF, rng, cautious=True), barriers, rng)
    most = min(max(math.isqrt(2 * _MOST_CELLS) // len(columns), 12), _MOST_CLASSES)
    classes = [pooled(*own, most) for own in zip(problem.groups, columns, strict=True)]
    theirs, ours = (
        [own.astype(np.int16)[codes] for own, codes in zip(classes, file.T, strict=True)]
        for file in (problem.codes, rows)
    )
    pairs = list(itertools.combinations(range(len(classes)), 2))

    def cells(file: list[sy.Integers], k: int) -> sy.Integers:
        return file[pairs[k][0]] * _MOST_CLASSES + file[pairs[k][1]]

    tables = []
    for k in sy.progress(range(len(pairs)), "Counting pairs"):
        people = np.bincount(own := cells(theirs, k))
        used = np.flatnonzero(people)
        tables.append((used, people[used], np.bincount(own, problem.weights)[used]))
    floor = floor_of(np.concatenate([[0], *(people for _, people, _ in tables)]), real)
    weights = np.full(count, real / count)
    for turn in sy.progress(range(2 * len(pairs)), "Raking"):
        places, people, totals = tables[k := turn % len(pairs)]
        if (large := people >= floor).any():
            own = cells(ours, k).astype(np.intp)
            held = np.bincount(own, weights, _MOST_CLASSES**2)
            followed = held[places[large]]
            rest = (totals[~large].sum() + 1) / (held.sum() - followed.sum() + 1)
            factors = np.full(len(held), rest)
            factors[places[large]] = (totals[large] + 1) / (followed + 1)
            weights = np.minimum(weights * factors[own], _MOST_GAIN * real / count)
    return Model(rows[systematic(weights, count, rng)], classes, floor)


def floor_of(people: sy.Integers, rows: int) -> int:
    """The fewest people in a cell that is followed, given the counts of all two-way cells.

    The cells followed hold just over half of the sampling error. But they number at least a tenth
    of the rows, which gives next to nothing away, and at most twice the rows.
    """
    people = np.sort(people)[::-1]
    error = np.cumsum(np.sqrt(people * (1 - people / rows)))
    followed = np.clip(np.searchsorted(error, 0.53 * error[-1]), rows // 10, 2 * rows)
    return max(math.ceil(people[min(followed, len(people) - 1)]), _LEAST_FLOOR)
