"""Sequential trees: each column comes from a real row that is alike in the columns before it."""

from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

import steelyard as sy
from steelyard_plugins.synthesizers.ties import candidates_among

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


def from_trees(
    problem: sy.SynthesisProblem, count: int, leaf: int, rng: Generator, cautious: bool = False
) -> sy.Integers:
    """Rows drawn column by column, from trees whose leaves hold at least `leaf` real rows.

    `cautious` trees make no split that chance could explain, and learn from a limited sample.
    """
    chosen = np.sort(rng.permutation(len(problem.codes))[: _MOST_ROWS if cautious else None])
    codes = np.asfortranarray(problem.codes[chosen])
    grower = _Grower(problem, codes, problem.weights[chosen], leaf, cautious)
    rows, drawn = np.zeros((count, len(problem.sizes)), np.int16, order="F"), list[int]()
    for k in sy.progress(range(len(problem.sizes)), "Growing trees"):
        if k in drawn:
            continue
        # A town and its region come from one real row, so that they agree.
        nest = next((own for own in reversed(problem.nests) if k in own), (k,))
        donors = grower.donors(rows, drawn, nest, rng)
        for j in sorted(set(nest) - set(drawn)):
            rows[:, j] = codes[donors, j]
            drawn.append(j)
    return np.ascontiguousarray(rows)


@attrs.frozen(eq=False)
class _Grower:
    """Grows trees on the real rows `codes`."""

    problem: sy.SynthesisProblem
    codes: sy.Integers
    weights: sy.Floats
    leaf: int
    cautious: bool

    def donors(
        self, rows: sy.Integers, drawn: list[int], nest: tuple[int, ...], rng: Generator
    ) -> sy.Integers:
        """For each row, a real one from its leaf of a tree on the columns that are drawn."""
        from sklearn.tree import DecisionTreeClassifier

        if not drawn:
            real, synthetic = np.zeros(len(self.codes), np.intp), np.zeros(len(rows), np.intp)
            return _from_leaves(real, synthetic, self.weights, rng)
        y = self._outcome(nest)
        scores = self._predictors(candidates_among(self.problem, drawn, nest[0]), y)
        tree = DecisionTreeClassifier(
            criterion="entropy",
            min_samples_leaf=self.leaf,
            min_samples_split=3 * self.leaf,
            min_impurity_decrease=_chance_gain(y, self.weights) if self.cautious else 0,
            random_state=rng.integers(2**31),
        )
        x = _features(self.codes, scores)
        real = tree.fit(x, y, self.weights).apply(x)
        synthetic = tree.apply(_features(rows, scores), check_input=False)
        return _from_leaves(real, synthetic, self.weights, rng)

    def _outcome(self, nest: tuple[int, ...]) -> sy.Integers:
        """Each real row's class. Towns too small for one of their own go by their region."""
        most = min(_MOST_CLASSES, len(self.codes) // 2)
        y, *coarser = (
            pooled(self.problem.groups[k], self.problem.codes[:, k], most)[self.codes[:, k]]
            for k in nest
        )
        if coarser:
            finest = max(coarser, key=lambda own: len(np.unique(own[y == most - 1])))
            return np.where(y == most - 1, y + finest, y)
        return y

    def _predictors(self, candidates: list[int], y: sy.Integers) -> dict[int, sy.Floats]:
        """The columns most strongly tied to `y`, each with a number for each of its codes."""
        sizes, ordered = self.problem.sizes, self.problem.ordered
        found = {k: _scored(self.codes[:, k], sizes[k], y, ordered[k]) for k in candidates}
        strongest = sorted(found, key=lambda k: -found[k][1])[:_MOST_PREDICTORS]
        return {k: found[k][0] for k in strongest}


def _features(rows: sy.Integers, scores: dict[int, sy.Floats]) -> Any:
    features = np.empty((len(scores), len(rows)), np.float32)
    for feature, (k, own) in zip(features, scores.items(), strict=True):
        own.astype(np.float32).take(rows[:, k], out=feature, mode="clip")
    return features.T


def _from_leaves(
    real: sy.Integers, synthetic: sy.Integers, weights: sy.Floats, rng: Generator
) -> sy.Integers:
    """Given each row's leaf: for each synthetic row a real one of that leaf, drawn by weight."""
    order = np.argsort(real, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(real)))
    first, last = starts[synthetic], starts[synthetic + 1] - 1
    chances = rng.random(len(synthetic))
    if np.ptp(weights):
        cumulative = np.append(0, np.cumsum(weights[order]))
        low, high = cumulative[first], cumulative[last + 1]
        at = np.searchsorted(cumulative, low + (high - low) * chances, "right") - 1
    else:
        at = first + ((last + 1 - first) * chances).astype(np.intp)
    return order[np.clip(at, first, last)]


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
