"""The `estimate` step, from a survey to a table of estimates."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from steelyard.design.replicates import STREAM
from steelyard.errors import Faults
from steelyard.numerics import Floats
from steelyard.results import Output, Result, StepResult
from steelyard.steps.estimate import kernels
from steelyard.steps.estimate.describe import cautions, describe, gaps
from steelyard.steps.estimate.plan import EstimatePlan, prepare
from steelyard.steps.estimate.statistics import Estimates, design_effects
from steelyard.steps.estimate.variance import Replicated, choose
from steelyard.steps.survey import Microdata, microdata_of, replicate_table
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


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
    warnings += [*plan.warnings, *survey.cautions, *gaps(plan, found), *cautions(options, method)]
    told = partial(describe, step.name, plan, table, method)
    result = EstimateTable(step, context, source, warnings, told)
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
