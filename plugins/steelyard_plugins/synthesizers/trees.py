"""Sequential trees: each column comes from a real row that is alike in the columns before it."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

import steelyard as sy

_MOST_CLASSES = 48
_MOST_PREDICTORS = 20
_MOST_ROWS = 100_000


def pooled(groups: sy.Integers, codes: sy.Integers, most: int) -> sy.Integers:
    """`groups`, with the smallest joined into one where there are more than `most`."""
    if groups.max() < most:
        return groups
    ranks = np.argsort(np.argsort(-np.bincount(groups[codes]), kind="stable"))
    return np.minimum(ranks, most - 1)[groups]


def systematic(weights: Any, count: int, rng: Generator) -> sy.Integers:
    """So many indices in random order, each as often as its weight says, to within one."""
    cumulative = np.cumsum(weights)
    points = (np.arange(count) + rng.random()) * cumulative[-1] / count
    return rng.permutation(np.searchsorted(cumulative[:-1], points, "right"))


def from_margins(problem: sy.SynthesisProblem, count: int, rng: Generator) -> sy.Integers:
    """Rows whose columns are independent, and as near to the real shares as whole rows can be."""
    rows = np.empty((count, len(problem.sizes)), np.int16)
    for column, real in zip(rows.T, problem.codes.T, strict=True):
        column[:] = systematic(np.bincount(real, problem.weights), count, rng)
    return rows


@attrs.frozen(eq=False)
class _Tree:
    model: Any  # None for the first column
    predictors: sy.Integers
    scores: list[sy.Floats]  # for each predictor, the number that stands for each code
    donors: sy.Integers  # the real codes, sorted by leaf
    starts: sy.Integers  # each leaf's first donor
    cumulative: sy.Floats  # the weight before each donor

    def draw(self, rows: sy.Integers, rng: Generator) -> sy.Integers:
        leaves = np.zeros(len(rows), np.intp)
        if self.model:
            leaves = self.model.apply(_features(rows, self.predictors, self.scores))
        first, last = self.starts[leaves], self.starts[leaves + 1] - 1
        low, high = self.cumulative[first], self.cumulative[last + 1]
        at = np.searchsorted(self.cumulative, low + (high - low) * rng.random(len(rows)), "right")
        return self.donors[np.clip(at - 1, first, last)]


def from_trees(
    problem: sy.SynthesisProblem, count: int, leaf: int, rng: Generator, cautious: bool = False
) -> sy.Integers:
    """Rows drawn column by column, from trees whose leaves hold at least `leaf` real rows.

    `cautious` trees make no split that chance could explain, and learn from a limited sample.
    """
    chosen = np.sort(rng.permutation(len(problem.codes))[: _MOST_ROWS if cautious else None])
    codes, weights = np.asfortranarray(problem.codes[chosen]), problem.weights[chosen]
    rows = np.zeros((count, len(problem.sizes)), np.int16, order="F")
    for k in sy.progress(range(len(problem.sizes)), "Growing trees"):
        rows[:, k] = _grown(problem, codes, weights, k, leaf, cautious, rng).draw(rows, rng)
    return np.ascontiguousarray(rows)


def _features(rows: sy.Integers, predictors: sy.Integers, scores: list[sy.Floats]) -> Any:
    return np.array([own[rows[:, k]] for k, own in zip(predictors, scores, strict=True)], "f4").T


def _grown(
    problem: sy.SynthesisProblem,
    codes: sy.Integers,
    weights: sy.Floats,
    target: int,
    leaf: int,
    cautious: bool,
    rng: Generator,
) -> _Tree:
    from sklearn.tree import DecisionTreeClassifier

    most = min(_MOST_CLASSES, len(codes) // 2)
    classes = pooled(problem.groups[target], problem.codes[:, target], most)
    y = classes[codes[:, target]]
    found = [_scored(codes[:, k], problem.sizes[k], y, problem.ordered[k]) for k in range(target)]
    predictors = np.argsort([-strength for _, strength in found], kind="stable")[:_MOST_PREDICTORS]
    scores = [found[k][0] for k in predictors]
    model, leaves = None, np.zeros(len(y), np.intp)
    if target:
        x = _features(codes, predictors, scores)
        model = DecisionTreeClassifier(
            criterion="entropy",
            min_samples_leaf=leaf,
            min_samples_split=3 * leaf,
            min_impurity_decrease=_chance_gain(y, weights) if cautious else 0,
            random_state=rng.integers(2**31),
        )
        leaves = model.fit(x, y, weights).apply(x)
    order = np.argsort(leaves, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(leaves)))
    cumulative = np.append(0, np.cumsum(weights[order]))
    return _Tree(model, predictors, scores, codes[order, target], starts, cumulative)


def _chance_gain(y: sy.Integers, weights: sy.Floats) -> float:
    """The bits per row that the best of some dozens of useless splits would gain."""
    freedom = int(y.max())
    statistic = 0.85 * (freedom + 4 * np.sqrt(freedom) + 8)  # near a chi-square's upper 0.5%
    return float(statistic / (2 * np.log(2)) * (weights**2).sum() / weights.sum() ** 2)


def _scored(x: sy.Integers, size: int, y: sy.Integers, ordered: bool) -> tuple[sy.Floats, float]:
    """A number for each code of a predictor, and how strongly it is tied to the target.

    The trees can only cut a line, so categories are placed along the first axis of a
    correspondence analysis with the target.
    """
    width = int(y.max()) + 1
    counts = np.bincount(x.astype(np.intp) * width + y, minlength=size * width).reshape(size, -1)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(y) + 1e-9
    residuals = (counts - expected) / np.sqrt(expected)
    strength = float((residuals**2).sum() - (size - 1) * (width - 1))
    if ordered:
        return np.arange(size, dtype=float), strength
    axis = np.linalg.svd(residuals, full_matrices=False)[0][:, 0] / np.sqrt(expected.sum(axis=1))
    return np.argsort(np.argsort(axis.round(9), kind="stable")).astype(float), strength
