"""Saying why targets were not met."""

import numpy as np

from steelyard.auxiliaries.normal import MOST_COLUMNS
from steelyard.errors import listing
from steelyard.numerics import Flags, Floats
from steelyard.report.display import exact, number
from steelyard.steps.calibrate.problem import CalibrationProblem


def explain(
    problem: CalibrationProblem, weights: Floats, missed: Flags, method: str, names: list[str]
) -> str:
    if cause := _contradiction(problem, names) or _out_of_bounds(problem, names):
        return f"the targets cannot be met: {cause}"
    reached, misses = problem.x.totals(weights), problem.misses(weights)
    worst = [k for k in np.argsort(-misses) if missed[k]]
    named = [
        f"{names[k]} is {exact(reached[k])}, not {exact(problem.totals[k])}" for k in worst[:3]
    ]
    if misses[worst[0]] < 1e-11:
        advice = "That is as near as rounding allows: raise tolerance"
    elif np.isfinite(problem.bounds).any():
        advice = "Widen the bounds, merge thin levels or drop a target"
    else:
        advice = "Check these totals, merge thin levels, drop a target or try another method"
    return (
        f"{method} did not converge on weights that meet the targets: "
        f"{'; '.join(named)}{f' (and {len(worst) - 3:,} more)' if len(worst) > 3 else ''}. {advice}"
    )


def _contradiction(problem: CalibrationProblem, names: list[str]) -> str | None:
    """A target that the others fix at another value, whatever the weights."""
    x, weights = problem.x, problem.regression_weights
    if x.shape[1] > MOST_COLUMNS:
        return None
    reached = problem.design_totals
    for _ in range(2):  # the second pass removes the first one's rounding
        reached = reached + x.totals(
            weights * x.dot(problem.normal.solve(problem.totals - reached))
        )
    misses = np.abs(reached - problem.totals) / problem.scale
    worst = int(misses.argmax())
    if misses[worst] <= max(problem.tolerance, 1e-10):
        return None
    column = x.dot(np.eye(1, len(misses), worst)[0])
    ties = np.abs(problem.normal.solve(x.totals(weights * column))) * problem.scale
    others = [names[k] for k in np.flatnonzero(ties > 1e-6 * ties.max())]
    if not others:
        return (
            f"{names[worst]} is zero in every row, but its target is {exact(problem.totals[worst])}"
        )
    return (
        f"in this sample the targets for {listing(others, 8)} fix {names[worst]} at "
        f"{exact(reached[worst])}, but its own target is {exact(problem.totals[worst])}; "
        "correct one of them or merge levels"
    )


def _out_of_bounds(problem: CalibrationProblem, names: list[str]) -> str | None:
    """A target that is out of reach even with all of its rows at a bound."""
    x, (lower, upper) = problem.x, problem.bounds
    usable = problem.design_totals > 0
    usable[x.levels :] &= x.numeric.min(axis=0) >= 0
    needed = np.divide(
        problem.totals, problem.design_totals, out=np.ones(len(usable)), where=usable
    )
    excess = np.where(usable, np.maximum(needed - upper, lower - needed), -1)
    beyond = [k for k in np.argsort(-excess) if excess[k] > 0]
    if not beyond:
        return None
    named = listing([f"{names[k]} by {number(needed[k])}" for k in beyond], 3)
    return (
        f"on average the weights must be multiplied, for {named}, outside the bounds {lower:g} to "
        f"{upper:g} (which limit calibrated / design weight); widen the bounds or merge levels"
    )
