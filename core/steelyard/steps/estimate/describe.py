"""What an `estimate` step reports: its summary, diagnostics and warnings."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from steelyard.errors import counted
from steelyard.report.display import Summary
from steelyard.results import Diagnostics
from steelyard.steps.estimate import kernels
from steelyard.steps.estimate.options import EstimateOptions
from steelyard.steps.estimate.plan import EstimatePlan
from steelyard.steps.estimate.statistics import Estimates
from steelyard.steps.estimate.variance import Linearized, Replicated

_EXTREME = 0.99  # a leverage
_SMALL_FRACTION = 0.05


def describe(
    name: str, plan: EstimatePlan, table: pd.DataFrame, method: Linearized | Replicated
) -> tuple[Summary, Diagnostics]:
    weighting, first = method.weighting, method.weighting.design.stages[0]
    calibrated = not np.array_equal(weighting.weights, weighting.design.weights)
    kind, residuals, count, details = "linearized", None, 0, []
    if isinstance(method, Replicated):
        kind, count = method.replicates.kind, len(method.replicates.scales)
        details = [f"{count:,} replicates", *filter(None, [method.replicates.note])]
    elif weighting.adjustments:
        residuals = "leave-one-out" if method.left_out else "plain"
        details = [f"{residuals} residuals"] if calibrated else []
    errors = f"{kind} standard errors" + (" that allow for calibration" if calibrated else "")
    if details:
        errors += f" ({', '.join(details)})"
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
    shown = table.drop(columns=["effective_n", *filter(empty.get, empty)])
    return [f"{name}: {errors}, and {_scope(plan.options, method.degrees)}", shown], diagnostics


def _scope(options: EstimateOptions, degrees: int) -> str:
    text = f"{options.confidence * 100:g}% intervals on {degrees:,} degrees of freedom."
    if options.where:
        text += f" Only where {options.where}."
    if options.per:
        text += f" Each {options.per} counts once."
    return text


def gaps(plan: EstimatePlan, found: Estimates) -> Iterator[str]:
    """Warnings about the estimates that lack some rows, a value or a standard error."""
    blanks = found.sums[:, 0, kernels.BLANKS].tolist()
    for (statistic, variable, _), count in zip(plan.measures, blanks, strict=True):
        if statistic == "total" and count:
            rows = counted(round(count), "row")
            yield f"the total of {variable} leaves out {rows} where it is blank"
    domains = found.one_unit.shape[1]
    empty, unknown = np.isnan(found.estimate[:, :domains]), np.isnan(found.se[:, :domains])
    for which, text in (
        (empty, "no estimate for {}: no row has a value and a weight, or the denominator is zero"),
        (found.one_unit & ~empty, "no standard error for {}: the rows come from one sampled unit"),
        (
            unknown & ~empty & ~found.one_unit,
            "no standard error for {}: too few rows for a full interval, or none in some replicate",
        ),
    ):
        if which.any():
            yield text.format(plan.named(which))


def cautions(options: EstimateOptions, method: Linearized | Replicated) -> Iterator[str]:
    """Warnings about the standard errors as a whole."""
    weighting, weights = method.weighting, method.weighting.weights
    for stage in weighting.design.stages if weighting.design.supplied is None else ():
        if len(stage.lonely):
            names = stage.named(stage.lonely)
            yield f"only one unit was drawn in {names}; treated as {stage.single}"
    yield from _of_residuals(method) if isinstance(method, Linearized) else _of_replicates(method)
    if (options.weight or "").startswith("calibrated_weight") and not options.replicate_weights:
        yield (
            "these standard errors treat the weights as fixed; to allow for the calibration, "
            "give its results folder in place of the file"
        )
    calibrated_totals = options.total and weighting.adjustments
    if calibrated_totals and np.isclose(weights.sum(), np.count_nonzero(weights)):
        yield "the weights average one, so totals are on the sample's scale"


def _of_residuals(method: Linearized) -> Iterator[str]:
    leverages = [link.leverage for link in method.left_out or () if link.leverage is not None]
    if extreme := sum(int((leverage > _EXTREME).sum()) for leverage in leverages):
        yield (
            f"the calibration fits {counted(extreme, 'row')} almost exactly (leverage above "
            f"{_EXTREME}), so standard errors are rough; merge thin levels or use fewer targets"
        )


def _of_replicates(method: Replicated) -> Iterator[str]:
    design = method.weighting.design
    nonresponse = any(adjustment.nonresponse for adjustment in method.weighting.adjustments)
    if nonresponse and design.inclusion.mean() > _SMALL_FRACTION:
        yield (
            "replicates apply the fpc to nonresponse too, which understates these standard "
            "errors; use linearized ones, or give no fpc"
        )
    if design.balance or design.stages[0].partners is not None:
        yield (
            "replicates give the sample no credit for its balance or order, so these standard "
            "errors may be too large; linearized ones do"
        )
    if design.earlier:
        yield (
            "replicates leave out the clustering or random size of the avoided sample, which "
            "matters if it took much of the frame; linearized standard errors include it"
        )
