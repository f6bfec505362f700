"""Penalized calibration."""

from functools import cached_property
from typing import ClassVar, Literal

import attrs
import numpy as np
from scipy import linalg

import steelyard as sy
from steelyard_plugins.calibrators.classical import LIMITS
from steelyard_plugins.calibrators.priors import DISTANCES
from steelyard_plugins.calibrators.spectrum import Partial, exact_columns, path_table

_MANY_LEVELS = 500  # then a few solutions cost less than one eigendecomposition


@attrs.frozen(kw_only=True)
class Ridge:
    """Trade the targets off against the weights' spread (Bardsley and Chambers, 1984).

    Minimizes the distance plus the sum of the soft targets' squared misses over the penalty.
    Where the targets have an `se`, that says how soft each is, and those without one are exact.
    """

    penalty: float | Literal["positive"] | None = sy.option(
        None,
        "Larger misses the targets by more. positive: the least that keeps chi2 weights positive. "
        "Absent: half the number of soft targets times the mean design weight.",
        above=0,
        below=float("inf"),
    )
    exact: sy.Columns = sy.option((), "Variables to meet exactly, as a known population size is.")
    standardize: bool = sy.option(True, "Measure each miss in its column's standard deviations.")
    distance: Literal["chi2", "raking", "logit"] | None = sy.option(
        None, "Absent: raking, or chi2 for the positive rule."
    )

    uses: ClassVar = (*LIMITS, "se")
    approximates: ClassVar = True

    def __attrs_post_init__(self) -> None:
        if self.penalty == "positive" and self.distance not in (None, "chi2"):
            raise ValueError(f"the positive rule is for the chi2 distance, not {self.distance}")

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        distance = self.distance or ("chi2" if self.penalty == "positive" else "raking")
        exact, units = self._units(problem)
        path, needed = _Path(problem, exact, units[~exact]), _needed(problem)
        # The design weights may be far from the population's scale, as after nonresponse.
        stretch = float(np.clip(1, 0.8 * needed, 1.25 * needed))
        if problem.errors is not None:
            penalty = _weighing_errors(problem, distance)
        elif self.penalty == "positive":
            penalty = path.least_positive()
        else:
            usual = max((~exact).sum(), 1) * stretch * problem.residuals.weights.mean() / 2
            penalty = self.penalty or usual
        regression = attrs.evolve(problem.residuals, penalty=np.where(exact, 0, penalty * units))
        found = sy.solve(problem, DISTANCES[distance].link(problem), regression)
        met = problem.misses(found.weights)[exact] <= problem.tolerance
        if found.error > problem.tolerance and met.all():  # else the core names the exact target
            raise sy.UnsolvedError("ridge did not converge; raise the penalty or widen the bounds")
        # What the penalty holds back depends on how freely the weights can move.
        if problem.bounded and found.slopes is not None:
            regression = attrs.evolve(
                regression, weights=regression.weights * np.maximum(found.slopes, 1e-6)
            )
        elif distance == "raking" and stretch != 1:
            regression = attrs.evolve(regression, weights=regression.weights * stretch)
        fixed = None if problem.errors is not None else float(penalty)
        chosen = {"penalty": [penalty], "distance": [distance], "soft_targets": [(~exact).sum()]}
        return sy.Calibrated(
            found.weights,
            regression,
            approximate=~exact,
            diagnostics={"tuning": chosen, "path": lambda: path.table(penalty)},
            tuned=True,
            note=f"penalty {penalty:.4g}, {distance} distance",
            settled=attrs.evolve(self, penalty=fixed, distance=distance),
        )

    def _units(self, problem: sy.CalibrationProblem) -> tuple[sy.Flags, sy.Floats]:
        """The exact columns, and the square of the unit that each column's miss is measured in."""
        exact = exact_columns(problem, self.exact)
        if problem.errors is not None:
            if self.penalty or not self.standardize:
                raise sy.SteelyardError(
                    "the targets' se already say how soft they are; remove penalty and standardize"
                )
            return exact | (problem.errors == 0), problem.errors**2
        units = problem.x.variances(problem.weights) if self.standardize else np.ones(len(exact))
        return exact, np.where(units == 0, 1, units)


def _weighing_errors(problem: sy.CalibrationProblem, distance: str) -> float:
    """The penalty that weighs each target and the sample's own estimate by their precision.

    The sample's variance is taken as that of rows drawn one by one with their design weights.
    """
    weights, needed = problem.weights, _needed(problem)
    full = weights if problem.copies is None else weights / problem.copies
    # Raking's curvature grows with the weights when they are scaled up, and the others' does not.
    variance = weights @ full * (needed if distance == "raking" else needed**2)
    return float(problem.residuals.weights.sum() / variance)


def _needed(problem: sy.CalibrationProblem) -> float:
    """The population size over the design weights' sum, or 1 if the size is not known."""
    known = problem.x.has_constant and problem.x.sizes[0] == 1
    return problem.totals[0] / problem.weights.sum() if known else 1.0


@attrs.frozen(slots=False, eq=False)
class _Path:
    """The chi2 weights at any penalty, from one eigendecomposition."""

    problem: sy.CalibrationProblem
    exact: sy.Flags
    units: sy.Floats

    @cached_property
    def _parts(self) -> tuple[Partial, sy.Floats, sy.Floats, sy.Floats, sy.Floats]:
        partial = Partial(self.problem.x, self.problem.residuals.weights, self.exact)
        base, gaps = partial.gaps(self.problem)
        scale = self.units**-0.5
        values, vectors = linalg.eigh(partial.products * np.outer(scale, scale), driver="evd")
        kept = values > 1e-11 * values.max(initial=0)
        directions = vectors[:, kept].T * scale
        return partial, base, values[kept], directions, directions @ gaps

    def weights(self, penalties: sy.Floats) -> sy.Floats:
        partial, base, values, directions, gaps = self._parts
        pull = partial.residuals(gaps / (values + penalties[:, None]) @ directions)
        return base + self.problem.residuals.weights * pull

    def least_positive(self) -> float:
        """Come down from a huge penalty, and stop before the first weight that is not positive."""
        values = self._parts[2]
        if not len(values):
            return 1.0  # there is nothing to trade off
        grid = np.geomspace(1e6 * values.max(), 1e-6 * values.min(), 64)
        for refinement in range(3):
            blocks = np.array_split(grid, max(len(grid) * len(self.problem.weights) >> 22, 1))
            positive = np.concatenate([self.weights(block).min(axis=1) > 0 for block in blocks])
            if positive.all():
                return float(grid[-1])
            if not positive[0] and not refinement:
                raise sy.SteelyardError(
                    "the exact targets alone need negative weights, so no penalty is positive; "
                    "list fewer, or remove the penalty option"
                )
            last = max(int(positive.argmin()) - 1, 0)
            grid = np.geomspace(grid[last], grid[last + 1], 16)
        return float(grid[0])

    def table(self, chosen: float) -> object:
        penalties = chosen * np.logspace(3, -3, 13)
        many = self.problem.x.levels > _MANY_LEVELS
        weights = map(self._solved, penalties) if many else self.weights(penalties)
        return path_table(self.problem, self.exact, "penalty", zip(penalties, weights, strict=True))

    def _solved(self, penalty: float) -> sy.Floats:
        problem, penalties = self.problem, np.zeros(len(self.exact))
        penalties[~self.exact] = penalty * self.units
        fit = attrs.evolve(problem.residuals, penalty=penalties)
        pull = problem.x.dot(fit.normal.solve(problem.totals - problem.design_totals))
        return problem.weights + fit.weights * pull
