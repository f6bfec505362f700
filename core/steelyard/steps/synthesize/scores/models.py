"""The two scores that come from fitting a model."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.random import Generator

from steelyard.activity import progress
from steelyard.numerics import Flags, Floats, Integers
from steelyard.steps.synthesize.rows import Rows, quantiles

_MOST_ROWS = 50_000  # of each file
_MOST_LEVELS = 250


def auc(yes: Floats, no: Floats, weights: tuple[Floats, Floats] | None = None) -> float:
    """The chance that a `yes` scores above a `no`, with ties as half."""
    if not (len(yes) and len(no)):
        return math.nan
    ours, theirs = weights or (np.ones(len(yes)), np.ones(len(no)))
    order = np.argsort(no)
    below = np.append(0, np.cumsum(theirs[order])) / theirs.sum()
    beaten = sum(below[np.searchsorted(no[order], yes, side)] for side in ("left", "right"))
    return float(np.average(beaten / 2, weights=ours))


def model_auc(
    fitted: Rows, said: Flags, test: Rows, true: Flags, numeric: Sequence[bool], rng: Generator
) -> float:
    """How well a model of the last column, fitted to one file, predicts it in the holdout."""
    first, second = _some(fitted, rng), _some(test, rng)
    x, weights = _stacked(fitted.take(first), test.take(second), numeric)
    fit = np.arange(len(x)) < len(first)
    return _tested(x[:, :-1], np.append(said[first], true[second]), weights, fit, numeric[:-1])


def propensity_auc(train: Rows, synthetic: Rows, numeric: Sequence[bool], rng: Generator) -> float:
    """How well a model tells synthetic rows from real ones, on rows that it was not fitted to."""
    first, second = _some(train, rng), rng.permutation(len(synthetic))[:_MOST_ROWS]
    x, weights = _stacked(train.take(first), synthetic.take(second), numeric)
    rows = np.arange(len(x))
    halves = progress([rows % 2 == 0, rows % 2 == 1], "Telling synthetic rows from real")
    return float(np.mean([_tested(x, rows >= len(first), weights, fit, numeric) for fit in halves]))


def _some(file: Rows, rng: Generator) -> Integers:
    return np.sort(rng.permutation(len(file))[:_MOST_ROWS])


def _stacked(first: Rows, second: Rows, numeric: Sequence[bool]) -> tuple[Floats, Floats]:
    x = np.column_stack(
        [np.append(*pair) for pair in zip(first.values, second.values, strict=True)]
    )
    for column, is_number in zip(x.T, numeric, strict=True):
        column[:] = np.where(np.isnan(column), np.nan, _binned(column, is_number))
    return x, np.concatenate([file.weights / file.weights.mean() for file in (first, second)])


def _binned(values: Floats, is_number: bool) -> Floats | Integers:
    """With no more levels than the model takes. Its own binning of weighted rows takes seconds."""
    if not is_number:
        common = np.sort(pd.Series(values).value_counts().index[:_MOST_LEVELS])
        return pd.Index(common).get_indexer(values) % (_MOST_LEVELS + 1)
    if len(pd.unique(values)) <= _MOST_LEVELS:
        return values
    return np.searchsorted(quantiles(values, _MOST_LEVELS), values)


def _tested(x: Floats, y: Flags, weights: Floats, fit: Flags, numeric: Sequence[bool]) -> float:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from threadpoolctl import threadpool_limits

    useful = ~np.isnan(x[fit]).all(axis=0)
    if not useful.any() or len(np.unique(y[fit])) < 2:
        return math.nan
    model = HistGradientBoostingClassifier(
        max_iter=60,
        early_stopping=False,
        random_state=0,
        categorical_features=~np.array(numeric)[useful],
    )
    x, equal = x[:, useful], np.ptp(weights) == 0
    with threadpool_limits(1):  # more threads only wait for each other on a busy machine
        model.fit(x[fit], y[fit], None if equal else weights[fit])
        scores = model.decision_function(x[~fit])
    y, weights = y[~fit], weights[~fit]
    return auc(scores[y], scores[~y], (weights[y], weights[~y]))
