"""Saying why targets were not met: which conflict, by how much, and what bounds would do."""

import math

import attrs
import numpy as np

from steelyard.auxiliaries.normal import MOST_COLUMNS
from steelyard.errors import listing
from steelyard.numerics import Floats, Integers
from steelyard.report.display import exact, number
from steelyard.steps.calibrate.bounds import OPEN, Limits
from steelyard.steps.calibrate.conflict import part_of, smallest_conflict, with_population
from steelyard.steps.calibrate.feasibility import blocked, decide, nearest, within
from steelyard.steps.calibrate.problem import CalibrationProblem
from steelyard.steps.calibrate.proofs import excess, reach


def diagnose(
    problem: CalibrationProblem, names: list[str], limits: Limits, positive: bool
) -> str | None:
    """Why no weights can meet the targets, or None if some can or it cannot be told.

    With `positive`, negative weights count as out of bounds.
    """
    if not 0 < problem.x.shape[1] <= MOST_COLUMNS or problem.weights.min() < 0:
        return None
    floor = 0 if positive else -np.inf
    problem = attrs.evolve(problem, q=None)
    small = within(problem, np.maximum(problem.bounds[0], floor), problem.bounds[1]).collapsed()[0]
    small = with_population(small)
    names = ["the population size"] * (len(small.totals) - len(names)) + names
    if small.ranges is None and (proof := _contradiction(small)) is not None:
        last, *others = smallest_conflict(small, proof, _contradiction)
        return f"the targets contradict each other: {_implied(small, last, others, names)}"
    if blocked(small):
        shortfall = _single_level(small, names)
    elif (proof := decide(small).proof) is not None:
        conflict = smallest_conflict(small, proof, lambda part: decide(part).proof)
        shortfall = _shortfall(small, conflict, names)
    else:
        return None
    where = f"within {limits}" if str(limits) else "without negative weights"
    working = _working_limits(problem if limits.reference is not None else small, limits, floor)
    advice = f"The nearest that would work: {working}. Or merge" if working else "Merge"
    return (
        f"the targets cannot be met {where}: {shortfall}. {advice} thin levels, or correct or "
        "drop a target"
    )


def _contradiction(problem: CalibrationProblem) -> Floats | None:
    """Multipliers that make the columns cancel and the targets not, whatever the weights."""
    x, fit = problem.x, problem.residuals
    gap = problem.totals - problem.design_totals
    for _ in range(2):  # the second pass removes the first one's rounding
        gap = gap - x.totals(fit.weights * x.dot(fit.normal.solve(gap)))
    worst = int(np.abs(gap / problem.scale).argmax())
    if abs(gap[worst]) <= max(problem.tolerance, 1e-10) * problem.scale[worst]:
        return None
    column = np.eye(1, len(gap), worst)[0]
    return column - fit.coefficients(x.dot(column))


def _named(problem: CalibrationProblem, columns: list[int], names: list[str]) -> str:
    low, high = problem.ranges or (problem.totals, problem.totals)
    values = [" to ".join(dict.fromkeys([exact(low[k]), exact(high[k])])) for k in columns]
    return listing([f"{names[k]} ({value})" for k, value in zip(columns, values, strict=True)], 8)


def _implied(problem: CalibrationProblem, last: int, others: list[int], names: list[str]) -> str:
    wanted = problem.totals[last]
    if not others:
        return f"{names[last]} is zero in every row, but its target is {exact(wanted)}"
    rest = problem.select(np.isin(np.arange(len(names)), others))
    column = problem.x.dot(np.eye(1, len(names), last)[0])
    implied = float(rest.residuals.coefficients(column) @ rest.totals)
    return (
        f"in this sample, {_named(problem, others, names)} "
        f"{'fixes' if len(others) == 1 else 'fix'} {names[last]} at {exact(implied)}, but its "
        f"target is {exact(wanted)}, a gap of {_rough(wanted - implied)}. Correct one of them, or "
        "merge levels"
    )


def _single_level(problem: CalibrationProblem, names: list[str]) -> str:
    """Levels that are out of reach even with all of their rows at a bound."""
    (low, high), gaps = reach(problem), excess(problem)
    least, most = problem.ranges or (problem.totals,) * 2
    beyond = [k for k in np.argsort(-gaps) if gaps[k] > problem.tolerance]
    k = beyond[0]
    wanted, reached = (least[k], high[k]) if least[k] > high[k] else (most[k], low[k])
    text = (
        f"{names[k]} {_reach(wanted, reached)}, and would need its weights multiplied by "
        f"{number(wanted / problem.design_totals[k])} on average"
    )
    if beyond[1:]:
        text += f" (out of reach too: {listing([names[j] for j in beyond[1:]])})"
    return text


def _rough(gap: float) -> str:
    return number(float(f"{abs(gap):.4g}"))


def _reach(wanted: float, reached: float) -> str:
    gap = _rough(wanted - reached)
    if reached < wanted:
        return f"can reach at most {number(reached)}, {gap} short of its target {exact(wanted)}"
    return f"cannot go below {number(reached)}, {gap} over its target {exact(wanted)}"


def _shortfall(problem: CalibrationProblem, conflict: Integers, names: list[str]) -> str:
    """How near the most telling target can come while the rest of the conflict is met."""
    last, *others = conflict
    part = part_of(problem, conflict)
    own = np.sort(conflict) == last
    ratios = decide(part.select(~own)).ratios
    if ratios is None:
        variables = dict.fromkeys(filter(None, (problem.variables[k] for k in conflict)))
        return (
            f"those of {listing(list(variables), 10)} conflict, above all "
            f"{_named(problem, list(conflict[:5]), names)}"
        )
    step = np.where(own, part.x.totals(part.weights * ratios) - part.totals, 0)

    def moved(t: float) -> CalibrationProblem:
        ranges = part.ranges and (part.ranges[0] + t * step, part.ranges[1] + t * step)
        return attrs.evolve(part, totals=part.totals + t * step, ranges=ranges)

    move = nearest(moved, 2e-5) * step.sum()
    wanted = problem.ranges[int(move > 0)][last] if problem.ranges else problem.totals[last]
    given = f"with {_named(problem, others, names)} met, " if others else ""
    return f"{given}{names[last]} {_reach(wanted, wanted + move)}"


def _working_limits(problem: CalibrationProblem, limits: Limits, floor: float) -> str | None:
    """The least widening of one end that works, or else of every end together."""
    given = np.array([[e if np.ndim(e) == 0 else np.nan for e in limits.ratio], limits.weight])
    movable = np.isfinite(given) & ((given > floor) | [False, True])

    def limited(ends: Floats) -> Limits:
        lower, upper = (
            old if np.ndim(old) else new for old, new in zip(limits.ratio, ends[0], strict=True)
        )
        ratio = OPEN if limits.ratio is OPEN else (lower, upper)
        return Limits(ratio, OPEN if limits.weight is OPEN else tuple(ends[1]), limits.reference)

    def problem_with(ends: Floats) -> CalibrationProblem:
        lower, upper = limited(ends).ratios()
        return within(problem, np.maximum(lower, floor), upper)

    def least(free: np.ndarray) -> str | None:
        widest = problem_with(np.where(free, [floor, np.inf], given))
        if blocked(widest) or (ratios := decide(widest).ratios) is None:
            return None
        weights = ratios * (1 if limits.reference is None else limits.reference)
        reached = np.array([[ratios.min(), ratios.max()], [weights.min(), weights.max()]])
        with np.errstate(invalid="ignore"):
            move = np.where(free & ((reached - given) * [-1, 1] > 0), reached - given, 0)
        ends = given + move * nearest(lambda t: problem_with(given + t * move), 2e-3)
        for at in map(tuple, np.argwhere(move)):
            ends[at] = _rounded(ends[at], outward=move[at])
        return str(limited(ends))

    each = [np.arange(4).reshape(2, 2) == k for k in np.flatnonzero(movable)[::-1]]
    found = [text for text in map(least, each) if text]
    return "; or ".join(found) or (least(movable) if len(each) > 1 else None)


def _rounded(value: float, outward: float) -> float:
    """To three digits, and always outward: a method may only approach its bounds."""
    if value == 0:
        return 0
    unit = 10.0 ** (math.floor(math.log10(abs(value))) - 2)
    return unit * (
        math.floor(value / unit + 1.05) if outward > 0 else math.ceil(value / unit - 1.05)
    )
