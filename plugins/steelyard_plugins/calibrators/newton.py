"""The one solver: damped Newton steps on the dual problem, for any link function."""

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.calibrators.links import Link

_MOST_STEPS = 200
_MOST_TRIALS = 60  # in one line search
_PATIENCE = 30  # steps without progress; the targets are then out of reach
_CHUNK = 8192  # rows that a link works on at once, so that its temporaries stay in the cache
_REUSE = 10  # a factorization is kept while each step divides the error by this


@attrs.frozen(eq=False)
class _Point:
    coefficients: sy.Floats
    weights: sy.Floats
    slopes: sy.Floats | None  # None where they are all 1
    gap: sy.Floats  # targets less totals: the dual objective's downhill direction
    error: float


def solve(problem: sy.CalibrationProblem, link: Link) -> sy.Floats:
    """The weights d F(q x'b) that meet the targets, or the nearest, which the core refuses."""
    with np.errstate(all="ignore"):  # a step that overflows is shortened
        best = point = _start(problem, link)
        normal, waited = problem.normal, 0
        fresh = point.slopes is None
        reuse = fresh
        for _ in range(_MOST_STEPS):
            if point.error <= problem.tolerance or waited > _PATIENCE:
                break
            if not reuse:
                normal, fresh = _hessian(problem, point), True
            moved = _line_search(problem, link, point, normal.solve(point.gap), best.error)
            if moved is None and fresh:
                break
            reuse = moved is not None and moved.error * _REUSE < point.error
            point, fresh = moved or point, False
            waited = 0 if point.error < 0.99 * best.error else waited + 1
            best = point if point.error < best.error else best
    return best.weights


def _start(problem: sy.CalibrationProblem, link: Link) -> _Point:
    zero = np.zeros(len(problem.totals))
    lower, upper = problem.bounds
    if not np.all((lower < 1) & (upper > 1)):
        return _evaluate(problem, link, zero)
    gap = problem.totals - problem.design_totals
    return _Point(zero, problem.weights, None, gap, np.abs(gap / problem.scale).max())


def _evaluate(problem: sy.CalibrationProblem, link: Link, coefficients: sy.Floats) -> _Point:
    u = problem.x.dot(coefficients)
    if problem.q is not None:
        u *= problem.q
    weights = np.empty(len(u))
    for start in range(0, len(u), _CHUNK):
        rows = slice(start, start + _CHUNK)
        ratio, slope = link(u[rows], *problem.bounds)
        np.multiply(ratio, problem.weights[rows], out=weights[rows])
        u[rows] = slope
    gap = problem.totals - problem.x.totals(weights)
    return _Point(coefficients, weights, u, gap, np.abs(gap / problem.scale).max())


def _hessian(problem: sy.CalibrationProblem, point: _Point) -> sy.NormalEquations:
    """Rows at a bound have no slope. A floor that vanishes with the error keeps them in play."""
    assert point.slopes is not None
    floor = np.minimum(point.weights / problem.weights, 1)  # a tiny ratio may rightly have less
    floor[floor <= 0] = 1
    floor *= min(max(1e-3 * point.error, 1e-8), 1e-4)
    slopes = np.maximum(point.slopes, floor, out=floor)
    slopes *= problem.regression_weights
    return sy.NormalEquations(problem.x, slopes)


def _line_search(
    problem: sy.CalibrationProblem, link: Link, point: _Point, step: sy.Floats, best: float
) -> _Point | None:
    """A point along `step` that lowers the dual objective or halves the best error so far.

    The objective is convex, so it has fallen wherever its slope is still downhill. That slope is
    the step times the gap, which is why a link needs no integral.
    """
    initial = float(step @ point.gap)
    if not initial > 0:
        return None
    short, long, length = 0.0, 1.0, 1.0
    short_slope, long_slope = initial, -np.inf
    found = None
    for _ in range(_MOST_TRIALS):
        trial = _evaluate(problem, link, point.coefficients + length * step)
        slope = float(step @ trial.gap)
        if trial.error <= best / 2 or (
            0 <= slope < np.inf and (length == 1 or slope <= initial / 2)
        ):
            return trial
        if 0 <= slope < np.inf:
            short, short_slope, found = length, slope, trial
        else:
            long, long_slope = length, slope if slope < 0 else -np.inf
        secant = 0.95 * short_slope / (short_slope - long_slope)
        length = short + (long - short) * max(secant, 0.25)
    return found
