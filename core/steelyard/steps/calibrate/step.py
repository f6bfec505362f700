"""The `calibrate` step, from a survey and targets to a survey."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from steelyard.auxiliaries.variables import POPULATION
from steelyard.errors import counted, listing
from steelyard.numerics import Floats
from steelyard.report.display import Summary
from steelyard.results import Diagnostics, Result
from steelyard.steps.calibrate.plan import CalibrationPlan, Fit, prepare
from steelyard.steps.calibrate.targets import labels_of
from steelyard.steps.survey import Microdata, Survey, microdata_of, weight_summary
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


def execute(step: Step, source: Result | Table, context: Context) -> Survey:
    survey = microdata_of(source, step.options)
    plan = prepare(step, survey, context)
    weighting, fit = plan.run(survey.weighting)
    start = survey.weighting.weights
    warnings = [*plan.warnings, *_warnings(plan, fit, start, survey)]
    weighted = Microdata(survey.table, weighting, survey.design_columns, survey.frame, survey.added)
    weighted = weighted.with_column("calibrated_weight", fit.weights, warnings)
    return Survey(step, context, source, weighted, warnings, lambda: _describe(plan, fit, start))


def _warnings(plan: CalibrationPlan, fit: Fit, start: Floats, survey: Microdata) -> list[str]:
    warnings = []
    if not plan.meets_targets and len(plan.totals):
        warnings.append(f"{plan.step.method_name} does not try to meet the targets")
    if fit.weights.min() < 0:
        warnings.append(
            f"{counted(int((fit.weights < 0).sum()), 'row')} got a negative weight; "
            "bounds with a lower limit of 0 or more would prevent that"
        )
    if fit.units.included is not None and (zeroed := (start > 0) & ~fit.units.included).any():
        levels = plan.x.levels
        emptied = np.flatnonzero((plan.totals == 0)[:levels] & (plan.x.totals(start)[:levels] > 0))
        warnings.append(
            f"{counted(int(zeroed.sum()), 'row')} got weight zero, because the target is zero "
            f"for {listing([plan.names[k] for k in emptied])}"
        )
    if plan.households is not None:
        units = survey.weighting.design.stages[0].units
        first = np.zeros(plan.households.max() + 1, dtype=np.int64)
        first[plan.households] = units
        if (first[plan.households] != units).any():
            column = plan.step.options.same_within
            warnings.append(
                f"the design treats members of one {column} as drawn separately; if they were "
                f'drawn together, standard errors need cluster = "{column}"'
            )
    return warnings


def _describe(plan: CalibrationPlan, fit: Fit, start: Floats) -> tuple[Summary, Diagnostics]:
    targets = pd.DataFrame(labels_of(plan.variables), columns=["variable", "level"]).assign(
        before=plan.x.totals(start),
        target=plan.totals,
        after=plan.x.totals(fit.weights),
        relative_miss=fit.problem.misses(fit.answer.weights),
    )
    variables = pd.DataFrame(
        [
            (v.name, "categorical" if v.labels else "numeric", len(v.labels or [""]))
            for v in plan.variables
            if v.name != POPULATION
        ],
        columns=["variable", "taken_as", "targets"],
    )
    weights = weight_summary({"before": start, "after": fit.weights})
    taken = [
        f"{name} ({counted(count, 'level') if kind == 'categorical' else kind})"
        for name, kind, count in variables.itertuples(index=False)
    ]
    sentence = f"{plan.step.name}: weighted {counted(len(start), 'row')} by {plan.step.method_name}"
    if len(targets):
        met = int((targets["relative_miss"] <= fit.problem.tolerance).sum())
        sentence += f" on {listing(taken, 10) or 'the population size'}"
        sentence += f". Targets met: {met:,} of {len(targets):,}"
    own = {name: pd.DataFrame(table) for name, table in fit.answer.diagnostics.items()}
    return [sentence + ".", weights], own | {
        "targets": targets,
        "weights": weights,
        "variables": variables,
    }
