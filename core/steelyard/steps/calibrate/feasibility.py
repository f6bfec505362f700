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

_UNBOUNDED = 1e6  # stands for an infinite bound in a proof


@attrs.frozen(eq=False)
class Verdict:
    ratios: Floats | None = None  # of weights that meet the targets
    proof: Floats | None = None  # multipliers of the targets that show that none do

    def __bool__(self) -> bool:
        return self.ratios is not None


def decide(problem: CalibrationProblem) -> Verdict:
    """Neither ratios nor a proof means that the problem is too near the edge to tell."""
    rows = len(problem.weights)
    problem = _without_ranges(attrs.evolve(problem, q=None, tolerance=max(problem.tolerance, 1e-9)))
    lower, upper = (np.broadcast_to(bound, problem.weights.shape) for bound in problem.bounds)
    start = np.clip(1, lower, upper)

    def link(u: Floats, part: slice | Integers) -> tuple[Floats, Floats]:
        free = start[part] + u
        ratio = np.minimum(np.maximum(free, lower[part]), upper[part])
        return ratio, 1.0 * (ratio == free)

    low, high = (problem.weights * bound.clip(-_UNBOUNDED, _UNBOUNDED) for bound in (lower, upper))
    if problem.x.has_constant and low.min() >= 0:
        high = np.minimum(high, problem.totals[: problem.x.sizes[0]].sum())
    for point in iterates(problem, link):
        if point.error <= problem.tolerance:
            return Verdict(ratios=(point.weights / problem.weights)[:rows])
        b, u = point.coefficients, problem.x.dot(point.coefficients)
        reach = np.maximum(low * u, high * u).sum()
        if b @ problem.totals - reach > problem.tolerance * (np.abs(b) @ problem.scale):
            return Verdict(proof=b)
    return Verdict()


def nearest(problem_at: Callable[[float], CalibrationProblem], precision: float) -> float:
    """The least t, within a relative precision, whose problem has a solution. That at 1 must."""
    bad, good = 0.0, 1.0
    while good - bad > precision * good and good > 1e-9:
        middle = (bad + good) / 2
        bad, good = (bad, middle) if decide(problem_at(middle)) else (middle, good)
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
