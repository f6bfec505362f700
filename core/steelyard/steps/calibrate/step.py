"""The `calibrate` step, from a survey and targets to a survey."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from steelyard.auxiliaries.variables import POPULATION
from steelyard.errors import Faults, SteelyardError
from steelyard.numerics import varies_within
from steelyard.results import Result, State
from steelyard.steps.calibrate.describe import describe, warnings_of
from steelyard.steps.calibrate.plan import CalibrationPlan
from steelyard.steps.calibrate.prepare import prepare
from steelyard.steps.survey import Microdata, Survey, microdata_of
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


def execute(step: Step, source: Result | Table, context: Context) -> Survey:
    faults = Faults()
    warnings: list[str] = []
    survey = microdata_of(source, step.options, context, faults).by_household(
        step.options.same_within, warnings
    )
    plan = prepare(step, survey, context, faults)
    cautions = _households_apart(plan, survey)
    if any(part.goal.errors is not None for part in plan.parts):
        cautions.append(
            "standard errors leave out the targets' own, so they are too small for outcomes that "
            "go closely with a target that has an se"
        )
    weighting, fits = plan.run(survey.weighting, context.streams(step.name))
    warnings += [*plan.warnings, *warnings_of(fits), *cautions]
    weighted = survey.reweighted("calibrated_weight", weighting, warnings, cautions)
    start = survey.weighting.weights
    return Survey(
        step,
        context,
        source,
        weighted,
        warnings,
        lambda: describe(step, fits, start, weighting.weights),
        lambda: _state(plan),
    )


def _households_apart(plan: CalibrationPlan, survey: Microdata) -> list[str]:
    """Refuse or warn where the design splits the groups of `same_within`."""
    column, cautions = plan.step.options.same_within, []
    for part in plan.parts if column else ():
        stage = survey.weighting.design.stages[0]
        own = slice(None) if part.responded is None else part.responded
        units = (stage.units if part.places is None else stage.units[part.places])[own]
        assert part.rows.households is not None
        if not varies_within(households := part.rows.households[own], units).any():
            continue
        if (
            len(stage.groups) < len(stage.units)
            or varies_within(households, stage.groups[units]).any()
        ):
            raise SteelyardError(
                f"the same {column} occurs in several strata or clusters; if its numbers restart, "
                f'cross it with those, as in same_within = "{survey.design_columns[0]}*{column}"'
            )
        cautions = [
            f"the design treats members of one {column} as drawn separately; if they were drawn "
            f'together, standard errors need cluster = "{column}"'
        ]
    return cautions


def _state(plan: CalibrationPlan) -> State:
    """What a results folder needs to repeat this calibration: the targets, and any frame used."""
    goals = [attrs.asdict(part.goal) for part in plan.parts]
    if not (plan.frame and any(part.frame and part.frame.used for part in plan.parts)):
        return State({"goals": goals})
    variables = [v for part in plan.parts for v in part.goal.variables if v.name != POPULATION]
    names = [name for v in variables for name in (v.name, v.per) if name]
    names += filter(plan.frame.find, plan.parts[0].group)
    return State({"goals": goals}, plan.frame.only(plan.frame.select(names)))
