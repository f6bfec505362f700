"""Proving that no weights within the bounds meet the targets, without solving anything."""

from collections.abc import Callable

import numpy as np

from steelyard.numerics import Floats
from steelyard.steps.calibrate.problem import CalibrationProblem

_UNBOUNDED = 1e6  # stands for an infinite bound


def refuter(problem: CalibrationProblem) -> Callable[[Floats], bool]:
    """Tells whether some multiples of the targets add up to more than the bounds can reach."""
    low, high = (problem.weights * np.clip(b, -_UNBOUNDED, _UNBOUNDED) for b in problem.bounds)
    if problem.x.has_constant and low.min() >= 0:
        high = np.minimum(high, problem.totals[: problem.x.sizes[0]].sum())

    def refutes(multipliers: Floats) -> bool:
        u = problem.x.dot(multipliers)
        at_low = low @ np.minimum(u, 0)
        gap = multipliers @ problem.totals - at_low - high @ np.maximum(u, 0, out=u)
        return bool(gap > problem.tolerance * (np.abs(multipliers) @ problem.scale))

    return refutes


def reach(problem: CalibrationProblem) -> tuple[Floats, Floats]:
    """Each level's total with all of its rows at the lower bound, and with all at the upper."""
    x = problem.x
    low, high = (
        x.totals(problem.weights * np.clip(bound, -1e12, 1e12))[: x.levels]
        for bound in problem.bounds
    )
    return low, high


def excess(problem: CalibrationProblem) -> Floats:
    """How far each level's target lies beyond its reach, relatively; negative if within."""
    (low, high), levels = reach(problem), problem.x.levels
    least, most = (end[:levels] for end in problem.ranges or (problem.totals,) * 2)
    return np.maximum(least - high, low - most) / problem.scale[:levels]
