"""The `estimate` step, from a survey to a table of estimates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from steelyard.design.replicates import STREAM
from steelyard.errors import Faults, counted, listing
from steelyard.numerics import Floats
from steelyard.report.display import Summary
from steelyard.results import Diagnostics, Output, Result, StepResult
from steelyard.steps.estimate import kernels
from steelyard.steps.estimate.plan import EstimatePlan, prepare
from steelyard.steps.estimate.statistics import Estimates, design_effects
from steelyard.steps.estimate.variance import Linearized, Replicated, choose
from steelyard.steps.survey import Microdata, microdata_of, replicate_table
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step

_EXTREME = 0.99


class EstimateTable(StepResult):
    """`data` has a row per statistic and domain."""

    table: pd.DataFrame
    replicates: pd.DataFrame | None = None

    @property
    def data(self) -> pd.DataFrame:
        return self.table

    def extras(self) -> dict[str, Output]:
        if self.replicates is None:
            return {}
        facts = self.replicates.attrs
        scales = pd.DataFrame({"column": self.replicates.columns[1:], "scale": facts["scales"]})
        scales = scales.assign(
            **{key: facts[key] for key in ("variance", "mse", "degrees_of_freedom")}
        )
        return {"replicates": Output(self.replicates), "replicate_scales": Output(scales)}


def execute(step: Step, source: Result | Table, context: Context) -> EstimateTable:
    faults, options = Faults(), step.options
    warnings: list[str] = []
    survey = microdata_of(source, options, context, faults).by_household(options.per, warnings)
    plan = prepare(step, survey, faults)
    method = choose(options, survey.weighting, context.streams(STREAM))
    found = plan.run(method)
    table = _table(plan, found, survey)
    warnings += [
        *plan.warnings,
        *survey.cautions,
        *_warnings(plan, found),
        *_cautions(plan, method, survey),
    ]
    result = EstimateTable(
        step, context, source, warnings, lambda: _describe(step, plan, table, method)
    )
    result.table = table
    if options.export_replicates:
        assert isinstance(method, Replicated)
        result.replicates = replicate_table(survey.table, method.weighting, method.replicates)
        result.replicates.insert(0, "full_sample_weight", survey.weighting.weights)
    return result


def _table(plan: EstimatePlan, found: Estimates, survey: Microdata) -> pd.DataFrame:
    sums, (later, earlier) = found.sums, plan.outcomes.domains.pairs

    def counts(key: int) -> np.ndarray:
        own = sums[..., key].round().astype(int)
        return np.hstack([own, own[:, later] + own[:, earlier]])

    def domains_only(values: Floats) -> Floats:
        return np.pad(values, [(0, 0), (0, len(later))], constant_values=np.nan)

    squares = np.where(sums[..., kernels.ROWS] > 0, sums[..., kernels.SQUARES], 1)
    return plan.labelled(
        {
            "estimate": found.estimate,
            "se": found.se,
            "lower": found.lower,
            "upper": found.upper,
            "n": counts(kernels.ROWS),
            "n_missing": counts(kernels.BLANKS),
            "effective_n": domains_only(sums[..., kernels.WEIGHT] ** 2 / squares),
            "deff": domains_only(design_effects(plan.outcomes, found, survey.weighting)),
        }
    )


def _warnings(plan: EstimatePlan, found: Estimates) -> list[str]:
    warnings = [
        f"the total of {variable} leaves out {counted(round(blanks), 'row')} where it is blank"
        for (statistic, variable, _), blanks in zip(
            plan.measures, found.sums[:, 0, kernels.BLANKS], strict=True
        )
        if statistic == "total" and blanks
    ]
    count = found.one_unit.shape[1]
    empty, unknown = np.isnan(found.estimate[:, :count]), np.isnan(found.se[:, :count])
    for which, text in (
        (empty, "no estimate for {}: no row has a value and a weight, or the denominator is zero"),
        (found.one_unit & ~empty, "no standard error for {}: the rows come from one sampled unit"),
        (
            unknown & ~empty & ~found.one_unit,
            "no standard error for {}: too few rows for a full interval, or none in some replicate",
        ),
    ):
        if which.any():
            warnings.append(text.format(plan.named(which)))
    return warnings


def _cautions(plan: EstimatePlan, method: Linearized | Replicated, survey: Microdata) -> list[str]:
    """About the standard errors as a whole."""
    options, weighting, cautions = plan.options, method.weighting, []
    for stage in weighting.design.stages if weighting.design.supplied is None else ():
        if len(stage.lonely):
            names = listing([stage.name(group) for group in stage.lonely[:5]], 5, len(stage.lonely))
            cautions.append(f"only one unit was drawn in {names}; treated as {stage.single}")
    if isinstance(method, Linearized):
        leverages = [link.leverage for link in method.left_out or () if link.leverage is not None]
        if extreme := sum(int((leverage > _EXTREME).sum()) for leverage in leverages):
            cautions.append(
                f"the calibration fits {counted(extreme, 'row')} almost exactly (leverage above "
                f"{_EXTREME}), so standard errors are rough; merge thin levels or use fewer targets"
            )
    elif weighting.design.inclusion.mean() > 0.05 and any(
        a.nonresponse for a in weighting.adjustments
    ):
        cautions.append(
            "replicates apply the fpc to nonresponse too, which understates these standard "
            "errors; use linearized ones, or give no fpc"
        )
    design = weighting.design
    if isinstance(method, Replicated) and (design.balance or design.stages[0].partners is not None):
        cautions.append(
            "replicates give the sample no credit for its balance or order, so these standard "
            "errors may be too large; linearized ones do"
        )
    if isinstance(method, Replicated) and design.earlier:
        cautions.append(
            "replicates leave out the clustering or random size of the avoided sample, which "
            "matters if it took much of the frame; linearized standard errors include it"
        )
    if (options.weight or "").startswith("calibrated_weight") and not options.replicate_weights:
        cautions.append(
            "these standard errors treat the weights as fixed; to allow for the calibration, "
            "give its results folder in place of the file"
        )
    weights = survey.weighting.weights
    if (
        options.total
        and weighting.adjustments
        and np.isclose(weights.sum(), np.count_nonzero(weights))
    ):
        cautions.append("the weights average one, so totals are on the sample's scale")
    return cautions


def _describe(
    step: Step, plan: EstimatePlan, table: pd.DataFrame, method: Linearized | Replicated
) -> tuple[Summary, Diagnostics]:
    weighting, options = method.weighting, step.options
    first, residuals = weighting.design.stages[0], None
    calibrated = not np.array_equal(weighting.weights, weighting.design.weights)
    if isinstance(method, Linearized):
        kind, count = "linearized", 0
        residuals = (
            ("leave-one-out" if method.left_out else "plain") if weighting.adjustments else None
        )
        detail = f"{residuals} residuals" * calibrated
    else:
        kind, count = method.replicates.kind, len(method.replicates.scales)
        detail = ", ".join(filter(None, [f"{count:,} replicates", method.replicates.note]))
    sentence = f"{step.name}: {kind} standard errors" + " that allow for calibration" * calibrated
    sentence += f" ({detail})" * bool(detail)
    sentence += (
        f", and {options.confidence * 100:g}% intervals on {method.degrees:,} degrees of freedom."
    )
    sentence += f" Only where {options.where}." * bool(options.where)
    sentence += f" Each {options.per} counts once." * bool(options.per)
    variance = {
        "variance": kind,
        "residuals": residuals,
        "replicates": count,
        "calibrations": len(weighting.adjustments),
        "strata": len(first.reach),
        "first_stage_units": len(first.groups),
        "degrees_of_freedom": method.degrees,
    }
    diagnostics = {"variance": pd.DataFrame([variance]), "estimates": table}
    if calibrated:
        before = plan.outcomes.under(weighting.design.weights).ravel()
        diagnostics["estimates"] = table.assign(before_calibration=before)
    empty = {"level": table["level"].isna().all(), "n_missing": not table["n_missing"].any()}
    return [sentence, table.drop(columns=["effective_n", *filter(empty.get, empty)])], diagnostics
