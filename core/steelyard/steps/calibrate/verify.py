"""Holding every calibrator to its promise: finite weights, within bounds, that meet the targets."""

from collections.abc import Callable

import numpy as np

from steelyard.errors import SteelyardError
from steelyard.numerics import frozen
from steelyard.steps.calibrate.diagnosis import explain
from steelyard.steps.calibrate.problem import Calibrated, CalibrationProblem

_ROUNDING = 1e-9


def verified(
    answer: object,
    problem: CalibrationProblem,
    method: str,
    names: Callable[[], list[str]],
    meets_targets: bool,
) -> Calibrated:
    given = answer if isinstance(answer, Calibrated) else Calibrated(answer)  # type: ignore[arg-type]
    weights = np.asarray(given.weights)
    if weights.shape != problem.weights.shape or weights.dtype.kind not in "fiu":
        raise SteelyardError(
            f"calibrator {method!r} must return {len(problem.weights):,} weights, but returned "
            f"{type(given.weights).__name__} of shape {weights.shape}; tell its author"
        )
    weights = frozen(np.ascontiguousarray(weights, dtype=float))
    if not np.isfinite(weights).all():
        raise SteelyardError(f"calibrator {method!r} returned weights that are not finite numbers")
    lower, upper = problem.bounds
    if lower > -np.inf or upper < np.inf:
        ratios = weights / problem.weights
        if ratios.min() < lower - _ROUNDING or ratios.max() > upper + _ROUNDING:
            raise SteelyardError(
                f"calibrator {method!r} broke the bounds {lower:g} to {upper:g}: its ratios run "
                f"from {ratios.min():.6g} to {ratios.max():.6g}; tell its author"
            )
    if meets_targets:
        missed = ~(problem.misses(weights) <= problem.tolerance)
        if missed.any() and (missed := missed & ~np.asarray(given.approximate, dtype=bool)).any():
            raise SteelyardError(explain(problem, weights, missed, method, names()))
    return Calibrated(weights, given.residuals, given.approximate, given.diagnostics)
