"""Preparing a calibration once, and running it on any sample of the table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.auxiliaries.variables import encode, variables_of
from steelyard.design.weighting import Adjustment, Weighting
from steelyard.errors import SteelyardError
from steelyard.numerics import Floats, Integers
from steelyard.options import options_of
from steelyard.steps.calibrate.bounds import OPEN, Limits
from steelyard.steps.calibrate.fit import Fit
from steelyard.steps.calibrate.gather import gather
from steelyard.steps.calibrate.options import CalibrateOptions
from steelyard.steps.calibrate.part import Part, Random
from steelyard.steps.survey import Microdata
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


@attrs.frozen(eq=False)
class CalibrationPlan:
    step: Step
    part: Part
    warnings: list[str]

    def run(self, weighting: Weighting, rng: Random) -> tuple[Weighting, Fit]:
        start = weighting.weights
        if weighting.adjustments and start.min() < 0:
            raise SteelyardError(
                "the weights to calibrate include negative ones; "
                "use raking or bounds in the calibration before this one"
            )
        part = self.part if weighting.rows is None else self.part.take(weighting.rows)
        part = part.anchored(start)
        fit = part.fit(start, rng)
        adjustment = Adjustment(
            fit.weights,
            lambda weights: part.fit(weights, rng).weights,
            fit.plain,
            fit.left_out,
            lambda: fit.overfitted,
        )
        return weighting.adjusted(adjustment), fit


def prepare(step: Step, survey: Microdata, context: Context) -> CalibrationPlan:
    options, table, method = step.options, survey.table, step.method
    warnings: list[str] = []
    approximates = getattr(method, "approximates", False)
    goal, frame = gather(options, survey, context, approximates, warnings)
    if not goal.variables and getattr(method, "meets_targets", True):
        raise SteelyardError(
            f"{step.name} has nothing to calibrate to; give targets, or on with a frame"
        )
    if goal.ranges and "ranges" not in getattr(method, "uses", ()):
        raise SteelyardError(
            f"the targets have lower or upper limits, which {step.method_name} cannot use; "
            "choose a method that can, or remove those columns"
        )
    if approximates and options.bounds == "tightest":
        raise SteelyardError(
            f"{step.method_name} need not meet every target, so no bounds are tightest; give two"
        )
    x = (
        frame.x
        if frame and table is survey.frame and options.frame is None
        else encode(table, goal.variables)
    )
    part = Part(
        step,
        goal,
        x,
        _limits(options, table),
        _q(options, table),
        _households(options, table),
        _data(step, table),
        frame,
    )
    return CalibrationPlan(step, part, warnings)


def _limits(options: CalibrateOptions, table: Table) -> Limits:
    if not isinstance(options.bounds, tuple):
        return Limits(OPEN, options.weight_bounds or OPEN)
    lower, upper = (
        table.complete_numbers(end, "bound") if isinstance(end, str) else end
        for end in options.bounds
    )
    return Limits((lower, upper), options.weight_bounds or OPEN)


def _q(options: CalibrateOptions, table: Table) -> Floats | None:
    if options.q is None:
        return None
    q = table.complete_numbers(options.q, "q")
    if not q.min() > 0:
        raise SteelyardError(
            f"{table.name}: q must be positive, but {options.q} is not in {table.rows(q <= 0, q)}"
        )
    return q


def _households(options: CalibrateOptions, table: Table) -> Integers | None:
    if options.same_within is None:
        return None
    levels = table.levels(options.same_within)
    table.require(options.same_within, levels.codes >= 0, "same_within needs it in every row")
    return levels.codes


def _data(step: Step, table: Table) -> dict[str, Auxiliaries]:
    """The columns that the method's own options name."""
    data = {}
    for option in options_of(type(step.method)).values():  # type: ignore[arg-type]
        given = option.reads and getattr(step.method, option.name)
        if not given:
            continue
        names = table.expand([given] if isinstance(given, str) else given)
        if option.reads == "numbers":
            data[option.name] = Auxiliaries.of(np.array([table.numbers(name) for name in names]).T)
        else:
            kinds = table.select(step.options.categorical), table.select(step.options.numeric)
            data[option.name] = encode(table, variables_of(table, names, *kinds))
    return data
