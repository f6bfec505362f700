"""The `estimate` step, from a survey to a table of estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from steelyard.design.jackknife import Replicate
from steelyard.design.weighting import Weighting
from steelyard.errors import SteelyardError, counted
from steelyard.report.display import Summary
from steelyard.results import Diagnostics, Result, StepResult
from steelyard.steps.estimate import kernels
from steelyard.steps.estimate.plan import EstimatePlan, prepare
from steelyard.steps.estimate.statistics import Estimates, design_effects
from steelyard.steps.estimate.variance import Linearized, choose
from steelyard.steps.survey import microdata_of
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step

_EXTREME = 0.99


class EstimateTable(StepResult):
    """`data` has a row per statistic and domain."""

    table: pd.DataFrame

    @property
    def data(self) -> pd.DataFrame:
        return self.table


def execute(step: Step, source: Result | Table, context: Context) -> EstimateTable:
    survey = microdata_of(source, step.options)
    plan, weighting = prepare(step, survey.table), survey.weighting
    method = choose(step.options, weighting, lambda: context.rng(step.name))
    if isinstance(method, Linearized) and step.options.replicates:
        raise SteelyardError('replicates are for the jackknife; say variance = "jackknife" too')
    found = plan.run(weighting, method, lambda items: context.progress(items, "jackknife"))
    sums = found.sums
    table = plan.labelled(
        {
            "estimate": found.estimate,
            "se": found.se,
            "lower": found.lower,
            "upper": found.upper,
            "n": sums[..., kernels.ROWS].astype(int),
            "n_missing": sums[..., kernels.BLANKS].astype(int),
            "effective_n": sums[..., kernels.WEIGHT] ** 2
            / np.where(sums[..., kernels.ROWS] > 0, sums[..., kernels.SQUARES], 1),
            "deff": design_effects(plan.outcomes, found, weighting.weights),
        }
    )
    warnings = [*plan.warnings, *_warnings(plan, found)]
    if isinstance(method, Linearized) and method.left_out:
        extreme = sum(
            int((link.leverage > _EXTREME).sum())
            for link in method.left_out
            if link.leverage is not None
        )
        if extreme:
            warnings.append(
                f"the calibration fits {counted(extreme, 'row')} almost exactly (leverage above "
                f"{_EXTREME}), so standard errors are rough; merge thin levels or use fewer targets"
            )
    if (step.options.weight or "").startswith("calibrated_weight"):
        warnings.append(
            "these standard errors treat the weights as fixed; to allow for the calibration, "
            "calibrate and estimate in one study"
        )
    result = EstimateTable(
        step, context, source, warnings, lambda: _describe(step, table, weighting, method)
    )
    result.table = table
    return result


def _warnings(plan: EstimatePlan, found: Estimates) -> list[str]:
    warnings = [
        f"the total of {variable} leaves out {counted(int(blanks), 'row')} where it is blank"
        for (statistic, variable, _), blanks in zip(
            plan.measures, found.sums[:, 0, kernels.BLANKS], strict=True
        )
        if statistic == "total" and blanks
    ]
    empty = np.isnan(found.estimate)
    for which, text in (
        (empty, "no estimate for {}: no row has a value and a weight, or the denominator is zero"),
        (found.one_unit & ~empty, "no standard error for {}: the rows come from one sampled unit"),
        (np.isnan(found.se) & ~empty & ~found.one_unit, "too few rows for a full interval of {}"),
    ):
        if which.any():
            warnings.append(text.format(plan.named(which)))
    return warnings


def _describe(
    step: Step, table: pd.DataFrame, weighting: Weighting, method: Linearized | list[Replicate]
) -> tuple[Summary, Diagnostics]:
    design, first = weighting.design, weighting.design.stages[0]
    replicates = None if isinstance(method, Linearized) else method
    residuals = None
    if isinstance(method, Linearized) and weighting.adjustments:
        residuals = "leave-one-out" if method.left_out else "plain"
    how = "linearized standard errors"
    if replicates is not None:
        batches = any(len(replicate.dropped) > 1 for replicate in replicates)
        how = f"jackknife standard errors ({len(replicates):,} replicates"
        how += ", each leaving out a random batch of units)" if batches else ")"
    if weighting.adjustments:
        how += " that allow for calibration" + (f" ({residuals} residuals)" if residuals else "")
    sentence = (
        f"{step.name}: {how}, and {step.options.confidence * 100:g}% intervals on "
        f"{design.degrees_of_freedom:,} degrees of freedom."
    )
    variance = {
        "variance": "linearized" if replicates is None else "jackknife",
        "residuals": residuals,
        "replicates": len(replicates or ()),
        "calibrations": len(weighting.adjustments),
        "strata": len(first.reach),
        "first_stage_units": len(first.groups),
        "degrees_of_freedom": design.degrees_of_freedom,
    }
    empty = {"level": table["level"].isna().all(), "n_missing": not table["n_missing"].any()}
    hidden = ["effective_n", *filter(empty.get, empty)]
    return [sentence, table.drop(columns=hidden)], {"variance": pd.DataFrame([variance])}
