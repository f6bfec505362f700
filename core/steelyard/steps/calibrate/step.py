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
from steelyard.steps.calibrate.fit import Fit
from steelyard.steps.calibrate.part import Part
from steelyard.steps.calibrate.plan import prepare
from steelyard.steps.survey import Microdata, Survey, microdata_of, weight_summary
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


def execute(step: Step, source: Result | Table, context: Context) -> Survey:
    survey = microdata_of(source, step.options)
    plan = prepare(step, survey, context)
    weighting, fit = plan.run(survey.weighting, lambda: context.rng(step.name))
    start = survey.weighting.weights
    warnings = [*plan.warnings, *_warnings(plan.part, fit, start, survey)]
    weighted = Microdata(survey.table, weighting, survey.design_columns, survey.frame, survey.added)
    weighted = weighted.with_column("calibrated_weight", fit.weights, warnings)
    return Survey(
        step, context, source, weighted, warnings, lambda: _describe(plan.part, fit, start)
    )


def _warnings(part: Part, fit: Fit, start: Floats, survey: Microdata) -> list[str]:
    warnings, goal = [], part.goal
    if not part.meets_targets and len(goal.totals):
        warnings.append(f"{part.step.method_name} does not try to meet the targets")
    if fit.weights.min() < 0:
        warnings.append(
            f"{counted(int((fit.weights < 0).sum()), 'row')} got a negative weight; "
            "bounds with a lower limit of 0 or more would prevent that"
        )
    if part.meets_targets and goal.emptied is not None:
        zeroed = (part.x.dot(goal.emptied) > 0) & (start > 0)
        if len(levels := np.flatnonzero(goal.emptied * part.x.totals(start))):
            warnings.append(
                f"{counted(int(zeroed.sum()), 'row')} got weight zero, because the target is zero "
                f"for {listing([goal.names[k] for k in levels])}"
            )
    if part.households is not None:
        units = survey.weighting.design.stages[0].units
        first = np.zeros(int(part.households.max()) + 1, dtype=np.int64)
        first[part.households] = units
        if (first[part.households] != units).any():
            column = part.step.options.same_within
            warnings.append(
                f"the design treats members of one {column} as drawn separately; if they were "
                f'drawn together, standard errors need cluster = "{column}"'
            )
    return warnings


def _describe(part: Part, fit: Fit, start: Floats) -> tuple[Summary, Diagnostics]:
    goal, step = part.goal, part.step
    targets = pd.DataFrame(goal.labels, columns=["variable", "level"]).assign(
        before=part.x.totals(start),
        target=goal.totals,
        **dict(zip(("lower", "upper"), goal.ranges or (), strict=False)),
        after=part.x.totals(fit.weights),
        relative_miss=fit.problem.misses(fit.answer.weights),
        soft=np.asarray(fit.answer.approximate, dtype=bool) | (not part.meets_targets),
    )
    variables = pd.DataFrame(
        [
            (v.name, "categorical" if v.labels else "numeric", len(v.labels or [""]))
            for v in goal.variables
            if v.name != POPULATION
        ],
        columns=["variable", "taken_as", "targets"],
    )
    weights = weight_summary({"before": start, "after": fit.weights})
    taken = [
        f"{name} ({counted(count, 'level') if kind == 'categorical' else kind})"
        for name, kind, count in variables.itertuples(index=False)
    ]
    notes = [fit.answer.note, *([f"tightest {fit.limits}"] * (step.options.bounds == "tightest"))]
    sentence = f"{step.name}: weighted {counted(len(start), 'row')} by {step.method_name}"
    sentence += f" ({'; '.join(filter(None, notes))})" if any(notes) else ""
    if len(targets):
        misses = targets["relative_miss"]
        met = int((misses <= fit.problem.tolerance).sum())
        sentence += f" on {listing(taken, 6) or 'the population size'}"
        sentence += f". Targets met: {met:,} of {len(targets):,}"
        if met < len(targets):
            sentence += (
                f"; the largest miss is {misses.max():.2%}, for {goal.names[misses.argmax()]}"
            )
    own = {
        name: pd.DataFrame(table() if callable(table) else table)
        for name, table in fit.answer.diagnostics.items()
    }
    if step.options.bounds == "tightest":
        own["bounds"] = pd.DataFrame([fit.limits.ratio], columns=["lower", "upper"])
    return [sentence + ".", weights], own | {
        "targets": targets,
        "weights": weights,
        "variables": variables,
    }
