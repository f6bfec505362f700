"""The one solver: damped Newton steps on the dual problem, for any link function."""

from collections.abc import Callable, Iterator

import attrs
import numpy as np

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.auxiliaries.normal import InstrumentEquations, NormalEquations
from steelyard.auxiliaries.regression import Regression
from steelyard.numerics import Floats, Integers, spans
from steelyard.steps.calibrate.problem import CalibrationProblem
from steelyard.steps.calibrate.proofs import refuter

Link = Callable[[Floats, slice | Integers], tuple[Floats, Floats]]
"""From u for some rows, and which rows they are, to F(u) and F'(u). F must not decrease."""

_MOST_STEPS = 200
_MOST_TRIALS = 60  # in one line search
_PATIENCE = 30  # steps without progress; the targets are then out of reach
_DOUBT = 8  # every so many steps, if progress is poor, see if the bounds are in the way
_CHUNK = 8192  # rows that a link works on at once, so that its temporaries stay in the cache
_STIFF_ROWS = 300  # treated exactly when a step would cross a pole of F
_REUSE = 5  # a factorization is kept while each step divides the error by this


@attrs.frozen(eq=False)
class Solution:
    coefficients: Floats
    weights: Floats
    slopes: Floats | None  # None where they are all 1
    gap: Floats  # targets less totals, and less the penalty's pull: the dual's downhill direction
    error: float  # the largest relative gap


def solve(
    problem: CalibrationProblem, link: Link, regression: Regression | None = None
) -> Solution:
    """The weights d F(q x'b) that meet the targets, or else the nearest found.

    The regression's `penalty` lets target j be missed by penalty[j] b[j], and its `instruments`
    stand for x inside F. A link with F(0) = F'(0) = 1 can save a pass by having `unit = True`.
    """
    regression = regression or problem.residuals
    provable = problem.bounded and regression.penalty is None and not regression.instruments
    points = iterates(problem, link, regression)
    best = next(points)
    for count, point in enumerate(points, 1):
        doubted = provable and count % _DOUBT == 0 and point.error > best.error / 2
        best = point if point.error < best.error else best
        if doubted and problem.weights.min() > 0 and refuter(problem)(point.coefficients):
            break
    return best


def iterates(
    problem: CalibrationProblem, link: Link, regression: Regression, start: Floats | None = None
) -> Iterator[Solution]:
    """Each step's point, from the coefficients `start` or else from the design weights."""
    search = _Search(problem, link, regression)
    point = search.start() if start is None else search.at(start)
    best, waited, normal = point.error, 0, None
    yield point
    for _ in range(_MOST_STEPS):
        if point.error <= problem.aim or waited > _PATIENCE:
            return
        fresh = normal is None
        with np.errstate(all="ignore"):  # a step that overflows is shortened
            normal = normal or search.curvature(point).normal
            moved = search.step(point, normal, best)
        if moved is None or moved.error * _REUSE > point.error:
            normal = None
        if moved is not None:
            yield (point := moved)
        elif fresh:
            return
        waited = 0 if point.error < 0.99 * best else waited + 1
        best = min(best, point.error)


@attrs.frozen(eq=False)
class _Search:
    problem: CalibrationProblem
    link: Link
    regression: Regression

    def start(self) -> Solution:
        problem = self.problem
        zero = np.zeros((self.regression.instruments or problem.x).shape[1])
        if not getattr(self.link, "unit", False):
            return self.at(zero)
        return self._point(zero, problem.weights, None, problem.design_totals)

    def _u(self, coefficients: Floats) -> Floats:
        u = (self.regression.instruments or self.problem.x).dot(coefficients)
        if self.problem.q is not None:
            u *= self.problem.q
        return u

    def at(self, coefficients: Floats) -> Solution:
        problem, u = self.problem, self._u(coefficients)
        weights = np.empty(len(u))
        for rows in spans(len(u), 1, _CHUNK):
            ratio, slope = self.link(u[rows], rows)
            np.multiply(ratio, problem.weights[rows], out=weights[rows])
            u[rows] = slope
        return self._point(coefficients, weights, u, problem.x.totals(weights))

    def _point(self, b: Floats, weights: Floats, slopes: Floats | None, totals: Floats) -> Solution:
        gap = self.problem.totals - totals
        if self.regression.penalty is not None:
            gap -= self.regression.penalty * b
        return Solution(b, weights, slopes, gap, np.abs(gap / self.problem.scale).max(initial=0))

    def curvature(self, point: Solution) -> Regression:
        """Rows at a bound have no slope; a floor that falls with the error keeps them in play."""
        if point.slopes is None:
            return self.regression
        floor = np.minimum(point.weights / self.problem.weights, 1)  # a tiny ratio may have less
        floor[floor <= 0] = 1
        floor *= min(max(1e-3 * point.error, 1e-8), 1e-4)
        slopes = np.maximum(point.slopes, floor, out=floor)
        slopes *= self.regression.weights
        return attrs.evolve(self.regression, weights=slopes)

    def step(
        self, point: Solution, normal: NormalEquations | InstrumentEquations, best: float
    ) -> Solution | None:
        step = normal.solve(point.gap)
        if isinstance(normal, InstrumentEquations):
            return self._with_smaller_gap(point, step)
        trial = self.at(point.coefficients + step)
        if not trial.error < np.inf and len(point.weights) > 10 * _STIFF_ROWS:
            bent, stiff = trial, np.empty(0, dtype=int)
            for _ in range(3):
                highest = np.argpartition(self._u(bent.coefficients), -_STIFF_ROWS)[-_STIFF_ROWS:]
                stiff = np.union1d(stiff, highest)
                if (bent := self.at(point.coefficients + self._bent(point, stiff))).error < np.inf:
                    break
            if moved := self._along(point, bent.coefficients - point.coefficients, bent, best):
                return moved
        return self._along(point, step, trial, best)

    def _bent(self, point: Solution, rows: Integers) -> Floats:
        """The step that treats these rows exactly, and only the others as linear.

        Near a pole of F a few rows would otherwise cut every step short. In whitened coordinates
        the others act on the few as a unit penalty, so this is a small problem of the same kind.
        """
        problem = self.problem
        x, weights = problem.x.take(rows), problem.weights[rows]
        q = None if problem.q is None else problem.q[rows]
        u = x.dot(point.coefficients) * (1 if q is None else q)
        rest = self.curvature(point).weights.copy()
        rest[rows] *= 1e-9
        normal = NormalEquations(problem.x, rest, self.regression.penalty)
        white = Auxiliaries.of(normal.whiten(x.dense()))
        totals = normal.whiten((point.gap + x.totals(point.weights[rows]))[None])[0]
        small = CalibrationProblem(white, weights, totals, 1e-9, q=q)
        found = solve(
            small,
            lambda v, part: self.link(u[part] + v, rows[part]),
            attrs.evolve(small.residuals, penalty=np.ones(len(totals))),
        )
        return normal.solve(point.gap - x.totals(found.weights - point.weights[rows]))

    def _along(
        self, point: Solution, step: Floats, trial: Solution, best: float
    ) -> Solution | None:
        """A point along `step` that lowers the dual objective or halves the best error so far.

        The objective is convex, so it has fallen wherever its slope is still downhill. That slope
        is the step times the gap, which is why a link needs no integral. `trial` is the full step.
        """
        initial = float(step @ point.gap)
        if not initial > 0:
            return None
        short, long, length = 0.0, 1.0, 1.0
        short_slope, long_slope = initial, -np.inf
        found = None
        for _ in range(_MOST_TRIALS):
            slope = float(step @ trial.gap)
            downhill = 0 <= slope < np.inf
            enough = length == 1 or slope <= initial / 2
            if trial.error <= best / 2 or (downhill and enough):
                return trial
            if downhill:
                short, short_slope, found = length, slope, trial
            else:
                long, long_slope = length, slope if slope < 0 else -np.inf
            secant = 0.95 * short_slope / (short_slope - long_slope)
            length = short + (long - short) * max(secant, 0.25)
            trial = self.at(point.coefficients + length * step)
        return found

    def _with_smaller_gap(self, point: Solution, step: Floats) -> Solution | None:
        """With instruments there is no objective, so the step is halved until the gap shrinks."""
        size = np.linalg.norm(point.gap / self.problem.scale)
        for halvings in range(_MOST_TRIALS):
            trial = self.at(point.coefficients + step / 2**halvings)
            if np.linalg.norm(trial.gap / self.problem.scale) < size:
                return trial
        return None
