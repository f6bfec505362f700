"""Narrowing targets that cannot be met down to a few that conflict."""

import itertools
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from steelyard.numerics import Floats, Integers, sums_by
from steelyard.steps.calibrate.problem import CalibrationProblem

Refute = Callable[[CalibrationProblem], Floats | None]
"""Gives multipliers of the targets that prove them out of reach, or None."""

_MOST_PAIRED = 12  # with more variables than this, pairs are not all tried
_MOST_NAMED = 32  # a conflict that needs more targets is left at its variables
_MOST_WORK = 20_000_000  # rows times targets, in the search among levels


def with_population(problem: CalibrationProblem) -> CalibrationProblem:
    """With the population size as the first target, if the margins imply one.

    Against it a level can stand for all the others of its margin, which keeps a conflict short.
    """
    x = problem.x
    if not x.has_constant or x.sizes[0] == 1 or problem.ranges:
        return problem
    totals = np.append(problem.totals[: x.sizes[0]].sum(), problem.totals)
    return attrs.evolve(
        problem, x=x.with_constant(), totals=totals, variables=["", *problem.variables]
    )


def part_of(problem: CalibrationProblem, columns: Integers) -> CalibrationProblem:
    return problem.select(np.isin(np.arange(len(problem.totals)), columns)).collapsed()[0]


def smallest_conflict(problem: CalibrationProblem, proof: Floats, refute: Refute) -> Integers:
    """Columns that cannot all be met, but could without any one; the most telling first."""
    x = problem.x
    known = np.arange(int(x.has_constant and x.sizes[0] == 1))  # the population size
    ends = np.cumsum([*x.sizes, *[1] * x.numeric.shape[1]])
    variables: list[Integers] = [*np.split(np.arange(len(problem.totals)), ends[:-1])[len(known) :]]
    blame = _blame(problem, proof, variables)
    variables.sort(key=lambda columns: -blame[columns].max())

    def refuted(groups: Sequence[Integers]) -> Floats | None:
        columns = np.sort(np.concatenate([known, *groups]))
        found = refute(part_of(problem, columns)) if len(columns) else None
        return None if found is None else sums_by(columns, found, len(problem.totals))

    few = [*itertools.combinations(variables[:_MOST_PAIRED], 1)]
    few += itertools.combinations(variables[:_MOST_PAIRED], 2) if len(variables) > 2 else []
    pair = next((list(group) for group in few if refuted(group) is not None), None)
    guilty = pair or _narrow(variables, refuted) or variables
    if (own := refuted(guilty)) is not None:
        blame = _blame(problem, own, guilty)
    columns = np.concatenate([known[:0], *guilty])
    columns = columns[np.argsort(-blame[columns], kind="stable")]
    if part_of(problem, columns).x.shape[0] * len(columns) <= _MOST_WORK:
        columns = np.concatenate(_narrow(list(columns[:, None]), refuted) or [columns])
    alone = len(columns) > 0 and refute(part_of(problem, columns)) is not None
    return columns if alone else np.append(columns, known)


def _blame(problem: CalibrationProblem, proof: Floats, variables: Sequence[Integers]) -> Floats:
    """How much each target matters to a proof. A margin's common part is the population's."""
    blame = np.abs(proof) * problem.scale
    for columns in variables:
        if len(columns) > 1 and problem.x.has_constant:
            order = np.lexsort((problem.totals[columns], proof[columns]))
            middle = order[(len(order) - 1) // 2 : len(order) // 2 + 1]
            common = proof[columns[middle[problem.totals[columns[middle]].argmax()]]]
            blame[columns] = np.abs(proof[columns] - common) * problem.weights.sum()
    return blame


def _narrow(
    groups: list[Integers], refuted: Callable[[Sequence[Integers]], Floats | None]
) -> list[Integers] | None:
    """Take the shortest run of the first groups that conflicts, and drop each that it can spare."""
    lengths = sorted({min(2**k, len(groups)) for k in range(_MOST_NAMED.bit_length())})
    kept = next((groups[:n] for n in lengths if refuted(groups[:n]) is not None), None)
    for k in reversed(range(len(kept or ()))):
        assert kept
        if len(kept) > 1 and refuted(kept[:k] + kept[k + 1 :]) is not None:
            del kept[k]
    return kept
