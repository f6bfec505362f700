"""Holding every calibrator to its promise: finite weights, within bounds, that meet the targets."""

from collections.abc import Callable
from functools import cached_property

import attrs
import numpy as np

from steelyard.activity import working
from steelyard.errors import SteelyardError
from steelyard.interfaces import call
from steelyard.numerics import Flags, Floats, frozen
from steelyard.report.display import exact
from steelyard.steps.calibrate.bounds import Limits
from steelyard.steps.calibrate.diagnosis import diagnose
from steelyard.steps.calibrate.problem import Calibrated, CalibrationProblem, UnsolvedError

_ROUNDING = 1e-9


class _UnmetError(SteelyardError):
    """Its message is worked out when read: a comparison counts most failures without reading."""

    def __init__(self, explain: Callable[[], str]) -> None:
        self._explain = explain

    @cached_property
    def args(self) -> tuple[str]:  # type: ignore[override]
        with working("Finding out why the targets cannot be met"):
            return (self._explain(),)

    def __str__(self) -> str:
        return self.args[0]

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return SteelyardError, self.args


def verified(
    method: object,
    name: str,
    problem: CalibrationProblem,
    names: Callable[[], list[str]],
    limits: Limits,
) -> Calibrated:
    """Run a calibrator and return its answer, if that keeps every promise."""
    try:
        answer = call(name, method.calibrate, problem)  # type: ignore[attr-defined]
    except UnsolvedError as error:
        reason, positive = str(error), error.positive
        hard = not getattr(method, "approximates", False)
        raise _UnmetError(
            lambda: (hard and diagnose(problem, names(), limits, positive)) or reason
        ) from None
    given = answer if isinstance(answer, Calibrated) else Calibrated(answer)
    weights = _checked(given.weights, problem, name)
    soft = np.asarray(given.approximate)
    if soft.dtype != bool or soft.shape not in ((), problem.totals.shape):
        raise SteelyardError(
            f"calibrator {name!r} must give approximate as a flag for each target; tell its author"
        )
    if getattr(method, "meets_targets", True):
        missed = ~(problem.misses(weights) <= problem.tolerance)
        if np.count_nonzero(missed):
            promised = ~np.broadcast_to(soft, missed.shape)
            if (missed & promised).any():
                raise _UnmetError(
                    lambda: _explain(problem, weights, promised, name, names(), limits)
                )
    return given if weights is given.weights else attrs.evolve(given, weights=weights)


def _checked(given: object, problem: CalibrationProblem, method: str) -> Floats:
    weights = np.asarray(given)
    if weights.shape != problem.weights.shape or weights.dtype.kind not in "fiu":
        raise SteelyardError(
            f"calibrator {method!r} must return {len(problem.weights):,} weights, but returned "
            f"{type(given).__name__} of shape {weights.shape}; tell its author"
        )
    weights = frozen(np.ascontiguousarray(weights, dtype=float))
    if np.count_nonzero(np.isfinite(weights)) < len(weights):
        raise SteelyardError(f"calibrator {method!r} returned weights that are not finite numbers")
    if problem.bounded:
        (lower, upper), ratios = problem.bounds, weights / problem.weights
        if (ratios < lower - _ROUNDING).any() or (ratios > upper + _ROUNDING).any():
            raise SteelyardError(
                f"calibrator {method!r} broke the bounds: its ratios run from {ratios.min():.6g} "
                f"to {ratios.max():.6g}; tell its author"
            )
    return weights


def _explain(
    problem: CalibrationProblem,
    weights: Floats,
    promised: Flags,
    method: str,
    names: list[str],
    limits: Limits,
) -> str:
    problem = problem.select(promised)
    names = [name for name, kept in zip(names, promised, strict=True) if kept]
    if cause := diagnose(problem, names, limits, positive=weights.min() >= 0):
        return cause
    reached, misses = problem.x.totals(weights), problem.misses(weights)
    worst = [k for k in np.argsort(-misses) if not misses[k] <= problem.tolerance]
    named = [
        f"{names[k]} is {exact(reached[k])}, not {exact(problem.totals[k])}" for k in worst[:3]
    ]
    if misses.max() < 1e-11:
        advice = "That is as near as rounding allows: raise tolerance"
    elif problem.bounded:
        advice = "Widen the bounds a little, or try another method"
    else:
        advice = "Check these totals, merge thin levels, drop a target or try another method"
    rest = f" (and {len(worst) - 3:,} more)" if len(worst) > 3 else ""
    return (
        f"{method} did not converge on weights that meet the targets: {'; '.join(named)}{rest}. "
        f"{advice}"
    )
