"""Whether any weights within the bounds meet the targets, and how far a limit must move if not.

Linear calibration clipped to the bounds has a solution whenever any weights do. When none do, its
coefficients run off along a direction that proves it (Farkas' lemma). So the solver decides both.
"""

from collections.abc import Callable

import attrs
import numpy as np

from steelyard.auxiliaries.matrix import Shares
from steelyard.numerics import Floats, Integers
from steelyard.steps.calibrate.newton import iterates
from steelyard.steps.calibrate.problem import Bound, CalibrationProblem
from steelyard.steps.calibrate.proofs import excess, refuter


@attrs.frozen(eq=False)
class Verdict:
    ratios: Floats | None = None  # of weights that meet the targets
    proof: Floats | None = None  # multipliers of the targets that show that none do
    coefficients: Floats | None = None  # of those weights, for a like problem to start from

    def __bool__(self) -> bool:
        return self.ratios is not None


def decide(problem: CalibrationProblem, start: Floats | None = None) -> Verdict:
    """Neither ratios nor a proof means that the problem is too near the edge to tell."""
    rows = len(problem.weights)
    problem = _without_ranges(attrs.evolve(problem, q=None, tolerance=max(problem.tolerance, 1e-9)))
    lower, upper = (np.broadcast_to(bound, problem.weights.shape) for bound in problem.bounds)
    centre = np.clip(1, lower, upper)

    def link(u: Floats, part: slice | Integers) -> tuple[Floats, Floats]:
        free = centre[part] + u
        ratio = np.minimum(np.maximum(free, lower[part]), upper[part])
        return ratio, 1.0 * (ratio == free)

    refutes = refuter(problem)
    for point in iterates(problem, link, problem.residuals, start):
        if point.error <= problem.tolerance:
            return Verdict((point.weights / problem.weights)[:rows], None, point.coefficients)
        if refutes(point.coefficients):
            return Verdict(proof=point.coefficients)
    return Verdict()


def blocked(problem: CalibrationProblem) -> bool:
    """Whether some level is out of reach by itself, which is quick to tell."""
    return bool((excess(problem) > problem.tolerance).any())


def nearest(problem_at: Callable[[float], CalibrationProblem], precision: float) -> float:
    """The least t, within a relative precision, whose problem has a solution. That at 1 must."""
    start, solved = None, 1.0

    def solvable(t: float) -> bool:
        nonlocal start, solved
        if t < solved and not blocked(own := problem_at(t)) and (verdict := decide(own, start)):
            start, solved = verdict.coefficients, t
        return t >= solved

    # Often a single level is all that is in the way, and then one solution answers every trial.
    if blocked(problem_at(0)):
        solvable(_bisected(lambda t: not blocked(problem_at(t)), precision))
    return _bisected(solvable, precision)


def _bisected(works: Callable[[float], bool], precision: float) -> float:
    """Results folders restore only while `tightest` tries these same values of t."""
    bad, good = 0.0, 1.0
    while good - bad > precision * good and good > 1e-9:
        middle = (bad + good) / 2
        bad, good = (bad, middle) if works(middle) else (middle, good)
    return good


def within(problem: CalibrationProblem, lower: Bound, upper: Bound) -> CalibrationProblem:
    return attrs.evolve(problem, bounds=(lower, upper))


def _without_ranges(problem: CalibrationProblem) -> CalibrationProblem:
    """Each range becomes an exact total and one more row, which takes up the slack."""
    if problem.ranges is None:
        return problem
    from scipy.sparse import eye_array, vstack

    x, (low, high) = problem.x, problem.ranges
    ranged = np.flatnonzero(low < high)
    slack, size = eye_array(len(low), format="csr")[ranged], problem.scale[ranged]
    ends = [1 + (problem.totals[ranged] - end[ranged]) / size for end in (high, low)]
    lower, upper = (
        np.append(np.broadcast_to(bound, x.shape[0]), end)
        for bound, end in zip(problem.bounds, ends, strict=True)
    )
    shares = vstack([x.indicators(), slack[:, : x.levels]], format="csr")
    numeric = np.vstack([x.numeric, slack[:, x.levels :].toarray()])
    return CalibrationProblem(
        Shares(shares, x.sizes, numeric, has_constant=False),
        np.append(problem.weights, size),
        problem.totals + size @ slack,
        problem.tolerance,
        (lower, upper),
    )
