"""What ridge and principal components share: the soft columns with the exact ones taken out."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import linalg

import steelyard as sy


def exact_columns(problem: sy.CalibrationProblem, names: Iterable[str]) -> sy.Flags:
    """The named variables' columns, and the population size if it is known."""
    exact = problem.columns(names)
    exact[0] |= problem.x.has_constant and problem.x.sizes[0] == 1
    return exact


class Partial:
    """The weighted regression of the soft columns on the exact ones."""

    def __init__(self, x: sy.Auxiliaries, weights: sy.Floats, exact: sy.Flags) -> None:
        self.x, self.exact = x, exact
        centre = x.centre if x.has_constant and x.sizes[0] == 1 else None
        self._shift = np.zeros(x.shape[1])
        if centre is not None:
            self._shift[x.levels :] = centre
        gram = x.gram(weights, centre)
        own, across = gram[np.ix_(exact, exact)], gram[np.ix_(exact, ~exact)]
        size = np.sqrt(np.outer(own.diagonal(), own.diagonal())).clip(1e-300)
        self._inverse = linalg.pinvh(own / size, rtol=1e-11) / size if exact.any() else own
        self._slopes = self._inverse @ across
        self.products = gram[np.ix_(~exact, ~exact)] - across.T @ self._slopes
        """The weighted sums of products of the soft columns' residuals."""

    def gaps(self, problem: sy.CalibrationProblem) -> tuple[sy.Floats, sy.Floats]:
        """The chi2 weights that meet the exact targets, and the soft targets' gaps after that."""
        gap = problem.totals - problem.design_totals
        gap = gap - gap[0] * self._shift
        coefficients = np.zeros(len(gap))
        coefficients[self.exact] = self._inverse @ gap[self.exact]
        weights = problem.weights + problem.residuals.weights * self._dot(coefficients)
        return weights, gap[~self.exact] - gap[self.exact] @ self._slopes

    def residuals(self, directions: sy.Floats) -> sy.Floats:
        """For each row of `directions`, that combination of the soft columns' residuals."""
        coefficients = np.zeros((len(directions), len(self.exact)))
        coefficients[:, ~self.exact] = directions
        coefficients[:, self.exact] = -directions @ self._slopes.T
        return self._dot(coefficients)

    def _dot(self, coefficients: sy.Floats) -> sy.Floats:
        return self.x.dot(coefficients) - (coefficients @ self._shift)[..., None]


def path_table(
    problem: sy.CalibrationProblem,
    exact: sy.Flags,
    name: str,
    path: Iterable[tuple[float, sy.Floats]],
) -> pd.DataFrame:
    """Along a tuning path: the spread of w / d, the share of positive weights, and the imbalance.

    That is the root mean square of the soft targets' misses, as means in standard deviations.
    """
    spread = np.sqrt(problem.x.variances(problem.weights))
    soft, rows = ~exact & (spread > 0), []
    for value, weights in path:
        ratios = weights / problem.weights
        misses = (problem.x.totals(weights) - problem.totals)[soft] / (spread[soft] * weights.sum())
        imbalance = np.sqrt(misses @ misses / max(soft.sum(), 1))
        rows.append((value, ratios.std() / ratios.mean(), (weights > 0).mean(), imbalance))
    return pd.DataFrame(rows, columns=[name, "spread", "share_positive", "imbalance"])
