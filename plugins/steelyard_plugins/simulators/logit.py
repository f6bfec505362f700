"""Multinomial logistic regression with standard normal priors, by Newton's method."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import numpy as np

import steelyard as sy

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_JOINT = 4000  # weights, for the whole covariance; beyond them, each level's stands alone
_DRAWS = 24
_ROOM = 1 << 20  # numbers in one dense piece of the design


@attrs.frozen(eq=False)
class Posterior:
    """Laplace's approximation."""

    mean: sy.Floats  # features by levels
    roots: sy.Floats  # of the covariance's diagonal blocks, with each level's features together

    def draw(self, noise: sy.Floats) -> sy.Floats:
        # Not a matrix product, whose last digits could depend on the number of threads.
        errors = np.einsum("bij,bj->bi", self.roots, noise.reshape(len(self.roots), -1))
        return self.mean + errors.reshape(self.mean.shape[::-1]).T


def fit(x: csr_array, outcomes: sy.Integers, offsets: sy.Floats) -> tuple[Posterior, sy.Floats]:
    """At the mode; also the fitted probabilities. An offset of minus infinity rules a level out."""
    weights, chances = _mode(x, outcomes, offsets, None)
    roots = _joint_root if weights.size <= MOST_JOINT else _roots_by_level
    return Posterior(weights, roots(x, chances)), chances


def recentred(
    posterior: Posterior,
    x: csr_array,
    outcomes: sy.Integers,
    offsets: sy.Floats,
    chances: sy.Floats,
) -> Posterior:
    """Move the mean so that draws fit the outcomes on average, as those of the true posterior do.

    Noise of variance v around the mode multiplies a rare outcome's chance by exp(v / 2).
    """
    rng, variances = np.random.default_rng(0), np.zeros(chances.shape)
    for noise in rng.standard_normal((_DRAWS, posterior.mean.size)):
        errors = x @ (posterior.draw(noise) - posterior.mean)
        variances += (errors - np.einsum("ik,ik->i", errors, chances)[:, None]) ** 2 / _DRAWS
    return Posterior(_mode(x, outcomes, offsets + variances / 2, posterior)[0], posterior.roots)


def _mode(
    x: csr_array, outcomes: sy.Integers, offsets: sy.Floats, near: Posterior | None
) -> tuple[sy.Floats, sy.Floats]:
    from scipy.special import log_softmax

    rows = np.arange(len(outcomes))

    def evaluated(weights: sy.Floats) -> tuple[float, sy.Floats]:
        logs = log_softmax(x @ weights + offsets, axis=1)
        return (weights**2).sum() / 2 - logs[rows, outcomes].sum(), np.exp(logs)

    weights = near.mean if near else np.zeros((x.shape[1], offsets.shape[1]))
    loss, chances = evaluated(weights)
    guide, guided = near.roots if near else _roots_by_level(x, chances), loss
    for _ in range(100):
        if loss < 0.9 * guided:  # the guide is costly, and an older one serves
            guide, guided = _roots_by_level(x, chances), loss
        residuals = chances.copy()
        residuals[rows, outcomes] -= 1
        gradient = x.T @ residuals + weights
        step = _newton_step(x, chances, gradient, guide)
        if (gain := (step * gradient).sum()) < 1e-6:
            return weights, chances
        while (tried := evaluated(weights - step))[0] > loss - 1e-4 * gain and gain > 1e-9:
            step, gain = step / 2, gain / 2
        weights, (loss, chances) = weights - step, tried
    raise sy.SteelyardError("a node's fit did not converge; give it fewer parents in network")


def _newton_step(
    x: csr_array, chances: sy.Floats, gradient: sy.Floats, guide: sy.Floats
) -> sy.Floats:
    """By conjugate gradients. `guide` holds the roots of something like the inverse Hessian."""
    from scipy.sparse.linalg import LinearOperator, cg

    shape, transposed = gradient.shape, x.T

    def curved(weights: sy.Floats) -> sy.Floats:
        changes = x @ weights
        changes -= np.einsum("ik,ik->i", changes, chances)[:, None]
        return transposed @ (changes * chances) + weights

    def guided(weights: sy.Floats) -> sy.Floats:
        found = (guide @ (guide.mT @ weights.T.reshape(len(guide), -1, 1))).reshape(shape[::-1]).T
        return found - found.mean(axis=1, keepdims=True)  # at the mode, a row adds up to zero

    def operator(function: Callable[[sy.Floats], sy.Floats]) -> LinearOperator:
        square = gradient.size, gradient.size
        return LinearOperator(square, lambda flat: function(flat.reshape(shape)), dtype=float)

    step, _ = cg(operator(curved), gradient.ravel(), rtol=0.03, maxiter=200, M=operator(guided))
    return step.reshape(shape)


def _roots_by_level(x: csr_array, chances: sy.Floats) -> sy.Floats:
    """As if each level's counts were Poisson, which is exact for the odds in a table of counts."""
    return np.array([_root(own + np.eye(len(own))) for own in _grams(x, chances)])


def _joint_root(x: csr_array, chances: sy.Floats) -> sy.Floats:
    width, size = x.shape[1], chances.shape[1]
    precision = np.eye(size * width).reshape(size, width, size, width)
    for k in range(size - 1):
        grams = _grams(x, chances[:, k, None] * chances[:, k + 1 :])
        for j, gram in enumerate(grams, k + 1):
            precision[k, :, j] = precision[j, :, k] = -gram
            precision[k, :, k] += gram
            precision[j, :, j] += gram
    return _root(precision.reshape(size * width, -1))[None]


def _root(precision: sy.Floats) -> sy.Floats:
    """A matrix that, times its transpose, is the inverse."""
    from scipy.linalg import cholesky, lapack

    return lapack.dtrtri(cholesky(precision))[0]


def _grams(x: csr_array, weights: sy.Floats) -> sy.Floats:
    """x'Wx for each column of weights."""
    width = x.shape[1]
    found, count = np.zeros((weights.shape[1], width, width)), max(_ROOM // width, 1)
    for first in range(0, len(weights), count):
        part = x[first : first + count].toarray()
        for gram, root in zip(found, np.sqrt(weights[first : first + count].T), strict=True):
            scaled = part * root[:, None]
            gram += scaled.T @ scaled
    return found
