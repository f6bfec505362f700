"""Which columns are tied most closely. A wide file has too many pairs to look at them all."""

import itertools
import math

import numpy as np

import steelyard as sy

_PARTNERS = 40
_MOST_PAIRS, _MOST_TRIPLES = 12_000, 10_000


def pairs_of(problem: sy.SynthesisProblem) -> list[tuple[int, ...]]:
    """All pairs of columns; or in a wide file, each column with its closest partners."""
    count = len(problem.sizes)
    if math.comb(count, 2) <= _MOST_PAIRS:
        return list(itertools.combinations(range(count), 2))
    closest = _closest(problem)[:, :_PARTNERS].tolist()
    return sorted({(min(j, k), max(j, k)) for j in range(count) for k in closest[j]})


def triples_of(problem: sy.SynthesisProblem) -> list[tuple[int, ...]]:
    """All triples; or in a wide file, each column with pairs of its closest partners."""
    count = len(problem.sizes)
    if math.comb(count, 3) <= _MOST_TRIPLES:
        return list(itertools.combinations(range(count), 3))
    closest = _closest(problem)[:, : math.isqrt(2 * _MOST_TRIPLES // count)].tolist()
    found = ((j, *pair) for j in range(count) for pair in itertools.combinations(closest[j], 2))
    return sorted({tuple(sorted(own)) for own in found})


def candidates_among(problem: sy.SynthesisProblem, drawn: list[int], target: int) -> list[int]:
    """The columns already drawn; or in a wide file, the closest of them to the target."""
    if len(drawn) <= _PARTNERS:
        return drawn
    order = np.argsort(-_ties(problem, target)[drawn], kind="stable")
    return [drawn[k] for k in order[:_PARTNERS]]


def _closest(problem: sy.SynthesisProblem) -> sy.Integers:
    ties = np.array([_ties(problem, j) for j in range(len(problem.sizes))])
    return np.argsort(-ties, kind="stable")


def _ties(problem: sy.SynthesisProblem, j: int) -> sy.Floats:
    """Column j's chi-square with each other, in standard errors above what chance gives."""
    degrees = np.array([groups[-1] for groups in problem.groups])  # groups rise with the codes
    effective_rows = len(problem.weights) ** 2 / (problem.weights @ problem.weights)
    squares = effective_rows * problem.associations()[j] ** 2 * np.minimum(degrees, degrees[j])
    freedom = degrees * degrees[j]
    ties = (squares - freedom) / np.sqrt(2 * freedom + 1)
    ties[j] = -np.inf
    return ties
