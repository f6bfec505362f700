"""Which tables the search fits, and what it wants in each cell."""

from functools import partial, reduce

import numpy as np
from numpy.random import Generator

import steelyard as sy
from steelyard_plugins.synthesizers.model import Model
from steelyard_plugins.synthesizers.search import Layout, Table, cells_in, counts, layout_of
from steelyard_plugins.synthesizers.ties import triples_of
from steelyard_plugins.synthesizers.trees import pooled

_MOST_CLASSES = 20  # of a column in a three-way table
_MOST_CELLS, _MOST_IN_ALL = 250_000, 5_000_000  # of the extra tables
_MOST_EXTRA = 3000
_SCREENED = 30_000  # rows on which candidates are tried
_BATCH = 100_000  # cells that are counted together, and stay in the processor's cache
_TRUSTED = 2.5  # standard errors from the real count; at twice that the model counts for nothing
MARGIN, PAIR, EXTRA = range(3)


def choose_tables(
    problem: sy.SynthesisProblem, model: Model, rng: Generator
) -> tuple[list[Table], list[int]]:
    """Every margin and the model's pairs, then the extra tables that the model fits worst.

    The candidates for those are pairs in full detail, and three-way tables. Gives each one's kind.
    """
    count = len(problem.sizes)
    fine = [(j, np.arange(size)) for j, size in enumerate(problem.sizes)]
    coarse = [
        (j, pooled(own, problem.codes[:, j], _MOST_CLASSES)) for j, own in enumerate(problem.groups)
    ]
    pairs: list[Table] = [tuple((j, model.classes[j]) for j in own) for own in model.pairs]
    in_full: list[Table] = [tuple(fine[j] for j in own) for own in model.pairs]
    detailed = [
        table
        for table, pair in zip(in_full, pairs, strict=True)
        if cells_in(pair) < cells_in(table) <= _MOST_CELLS
    ]
    triples = [tuple(coarse[j] for j in own) for own in triples_of(problem)]
    extra: list[Table] = detailed + triples
    affordable = min(_MOST_EXTRA, 200_000_000 // max(problem.n, len(problem.codes)))
    most = np.clip(affordable, 5 * count, 25 * count)
    sizes = np.array([cells_in(table) for table in extra])
    if len(extra) > most or sizes.sum() > _MOST_IN_ALL:
        worst = np.argsort(-_misfits(extra, problem, model.rows, rng), kind="stable")[:most]
        extra = [extra[k] for k in np.sort(worst[np.cumsum(sizes[worst]) <= _MOST_IN_ALL])]
    kinds = [MARGIN] * count + [PAIR] * len(pairs) + [EXTRA] * len(extra)
    return [*((own,) for own in fine), *pairs, *extra], kinds


def _misfits(
    tables: list[Table], problem: sy.SynthesisProblem, model: sy.Integers, rng: Generator
) -> sy.Floats:
    """Each table's two-sample chi-square, real against model, in standard errors above chance."""
    rows = rng.permutation(len(problem.codes))[:_SCREENED]
    real, weights, drawn = problem.codes[rows], problem.weights[rows], model[: 2 * len(rows)]
    weights = weights / weights.mean()
    ratio, found = len(real) / len(drawn), []
    batches = np.cumsum([cells_in(table) for table in tables]) // _BATCH
    for batch in sy.progress(np.unique(batches), "Choosing tables"):
        layout = layout_of(
            [tables[k] for k in np.flatnonzero(batches == batch)], len(problem.sizes)
        )
        a, b = counts(layout, real, weights), counts(layout, drawn)
        terms = (a - ratio * b) ** 2 / np.maximum(ratio * (a + b), 1e-9)
        square, cells = (
            np.add.reduceat(own, layout.offsets[:-1]) for own in (terms, 1.0 * (a + b > 0))
        )
        found.append((square - cells) / np.sqrt(2 * cells))
    return np.concatenate(found)


def targets_of(
    problem: sy.SynthesisProblem,
    tables: list[Table],
    kinds: list[int],
    layout: Layout,
    model: Model,
) -> tuple[sy.Floats, sy.Floats]:
    """Each cell's wanted count, and the weight of missing it.

    Margins and large two-way cells want the real count. Any other cell wants the model's, unless
    that is plainly wrong there.
    """
    rows, sizes = len(problem.codes), np.diff(layout.offsets)
    kind = np.repeat(np.array(kinds, np.int8), sizes)
    count = partial(counts, layout)
    people = real = squares = count(problem.codes)
    if np.ptp(problem.weights):
        real, squares = (count(problem.codes, problem.weights**power) for power in (1, 2))
    expected = count(model.rows) * (rows / len(model.rows))
    empty = people == 0
    credible = np.repeat(_unseen_share(people, expected, layout), sizes)
    expected[empty] *= credible[empty]
    error = np.sqrt((squares + expected * np.mean(problem.weights**2)) / 2 + 1)
    trust = np.clip(2 - abs(expected - real) / (_TRUSTED * error), 0, 1)
    trust[(kind == MARGIN) | ((kind == PAIR) & (people >= model.floor))] = 0
    two_way = np.repeat([len(table) == 2 for table in tables], sizes)
    impossible = empty & two_way & ((_if_independent(problem, tables) >= 5) | (credible < 0.02))
    trust[impossible] = 0
    wanted = real + trust * (expected - real)
    # A margin must outweigh all the tables that its column is in, or small levels would shrink.
    weights = np.array([2 * len(problem.sizes), 1, 0.15])[kind] / np.sqrt(wanted + 0.1)
    weights[impossible] = len(problem.sizes)
    return wanted * (problem.n / rows), weights


def _if_independent(problem: sy.SynthesisProblem, tables: list[Table]) -> sy.Floats:
    """The count in each cell if no column were tied to another."""
    rows = len(problem.codes)
    margins = [np.bincount(codes, problem.weights) / rows for codes in problem.codes.T]
    shares = ([np.bincount(classes, margins[j]) for j, classes in table] for table in tables)
    # A table's first column runs fastest.
    return rows * np.concatenate([reduce(np.outer, own[::-1]).ravel() for own in shares])


def _unseen_share(people: sy.Floats, expected: sy.Floats, layout: Layout) -> sy.Floats:
    """How much of what the model puts in each table's empty cells is credible.

    By Good and Turing, a new sample would put as many rows there as now sit alone in a cell.
    """
    lone = np.add.reduceat(1.0 * (people == 1), layout.offsets[:-1])
    unseen = np.add.reduceat(expected * (people == 0), layout.offsets[:-1])
    return np.minimum(lone / np.maximum(unseen, 1e-9), 1)
