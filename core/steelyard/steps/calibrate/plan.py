"""Preparing a calibration once, and running it on any sample or replicate of the table."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.auxiliaries.variables import Variable, encode
from steelyard.design.weighting import Adjustment, Weighting
from steelyard.errors import SteelyardError, listing
from steelyard.interfaces import call
from steelyard.numerics import Flags, Floats, Integers, frozen
from steelyard.report.display import exact
from steelyard.steps.calibrate.gather import gather_targets
from steelyard.steps.calibrate.problem import Calibrated, CalibrationProblem
from steelyard.steps.calibrate.targets import names_of
from steelyard.steps.calibrate.units import Units
from steelyard.steps.calibrate.verify import verified
from steelyard.steps.survey import Microdata

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


@attrs.frozen(eq=False)
class Fit:
    """One run of a calibrator."""

    units: Units
    problem: CalibrationProblem
    answer: Calibrated
    weights: Floats  # for every row

    def linearize(self, residuals: Callable[[Floats], Floats], values: Floats) -> Floats:
        units, ratios = self.units, self.answer.weights / self.problem.weights
        if units.are_rows:
            return residuals(values) * ratios
        means = units.means(values)
        return (values - units.spread(means - residuals(means))) * units.spread(ratios)


@attrs.frozen(slots=False, eq=False)
class CalibrationPlan:
    step: Step
    variables: list[Variable]
    totals: Floats
    x: Auxiliaries
    q: Floats | None
    households: Integers | None
    warnings: list[str]

    @cached_property
    def names(self) -> list[str]:
        return names_of(self.variables)

    @property
    def meets_targets(self) -> bool:
        return getattr(self.step.method, "meets_targets", True)

    def run(self, weighting: Weighting) -> tuple[Weighting, Fit]:
        plan = self if weighting.rows is None else self._take(weighting.rows)
        fit = plan._fit(weighting.weights)
        declared, name = fit.answer.residuals, self.step.method_name
        adjustment = Adjustment(
            fit.weights,
            redo=lambda weights: plan._fit(weights).weights,
            linearize=declared and (lambda values: call(name, fit.linearize, declared, values)),
        )
        return weighting.adjusted(adjustment), fit

    def _take(self, rows: Integers) -> CalibrationPlan:
        q = None if self.q is None else frozen(self.q[rows])
        households = None if self.households is None else self.households[rows]
        x = self.x.take(rows)
        return CalibrationPlan(self.step, self.variables, self.totals, x, q, households, [])

    def _fit(self, start: Floats) -> Fit:
        options = self.step.options
        units = Units.of(self._weighable(start), self.households)
        if self.households is not None:
            for what, values in (("design weight", start), ("q", self.q)):
                if values is not None:
                    units.require_equal(values, what, options.same_within)
        problem = CalibrationProblem(
            units.matrix(self.x),
            frozen(units.sums(start)),
            self.totals,
            options.tolerance,
            options.bounds or (-np.inf, np.inf),
            None if self.q is None else frozen(units.means(self.q)),
        )
        if self.meets_targets:
            self._require_respondents(problem)
        name = self.step.method_name
        answer = call(name, self.step.method.calibrate, problem)
        answer = verified(answer, problem, name, lambda: self.names, self.meets_targets)
        weights = answer.weights
        if not units.are_rows:
            weights = frozen(start * units.spread(weights / problem.weights))
        return Fit(units, problem, answer, weights)

    def _weighable(self, start: Floats) -> Flags | None:
        """The rows with neither a zero weight nor a zero target, or None if that is all."""
        lowest, emptied = start.min(), self.totals[: self.x.levels] == 0
        if lowest < 0:
            raise SteelyardError(
                "the weights to calibrate include negative ones; "
                "use raking or bounds in the calibration before this one"
            )
        if not (self.meets_targets and emptied.any()):
            return None if lowest > 0 else start > 0
        columns = np.zeros(len(self.totals))
        columns[: self.x.levels] = emptied
        zeroed = (self.x.dot(columns) > 0) & (start > 0)
        if zeroed.any() and (bounds := self.step.options.bounds) and bounds[0] > 0:
            levels = np.flatnonzero(columns * self.x.totals(start))
            raise SteelyardError(
                f"the target of {listing([self.names[k] for k in levels])} is zero, which needs "
                f"weights of zero, below the lower bound of {bounds[0]:g}; remove those rows"
            )
        return (start > 0) & ~zeroed

    def _require_respondents(self, problem: CalibrationProblem) -> None:
        levels = self.x.levels
        reached = problem.design_totals[:levels]
        if reached.all():
            return
        if len(empty := np.flatnonzero((reached == 0) & (self.totals[:levels] > 0))):
            named = [f"{self.names[k]} (target {exact(self.totals[k])})" for k in empty]
            raise SteelyardError(
                f"no row of the sample can carry weight for {listing(named)}; "
                "merge such a level with another, or remove its target"
            )


def prepare(step: Step, survey: Microdata, context: Context) -> CalibrationPlan:
    options, table = step.options, survey.table
    warnings: list[str] = []
    targets = gather_targets(options, survey, context, warnings)
    if not targets and getattr(step.method, "meets_targets", True):
        raise SteelyardError(
            f"{step.name} has nothing to calibrate to; give targets, or on with a frame"
        )
    variables = [target.variable for target in targets]
    totals = frozen(np.array([total for target in targets for total in target.totals], dtype=float))
    q = households = None
    if options.q is not None:
        q = table.complete_numbers(options.q, "q")
        if not q.min() > 0:
            raise SteelyardError(
                f"{table.name}: q must be positive, but {options.q} is not in "
                f"{table.rows(q <= 0, q)}"
            )
    if options.same_within is not None:
        levels = table.levels(options.same_within)
        table.require(options.same_within, levels.codes >= 0, "same_within needs it in every row")
        households = levels.codes
    return CalibrationPlan(
        step, variables, totals, encode(table, variables), q, households, warnings
    )
