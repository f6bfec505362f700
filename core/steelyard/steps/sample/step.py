"""The `sample` step, from a frame to a survey."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from steelyard.design.weighting import Weighting
from steelyard.errors import SteelyardError
from steelyard.report.display import Summary
from steelyard.results import Diagnostics, Result
from steelyard.steps.sample.plan import SamplePlan, prepare
from steelyard.steps.survey import Microdata, Survey
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


def execute(step: Step, source: Result | Table, context: Context) -> Survey:
    frame = frame_of(source)
    plan = prepare(step, frame)
    drawn = plan.run(context.rng(step.name))
    assert drawn.rows is not None
    warnings = list(plan.warnings)
    microdata = Microdata(
        frame.take(drawn.rows), Weighting(drawn.design), step.options.strata, frame
    )
    microdata = microdata.with_column("design_weight", drawn.weights, warnings)
    return Survey(step, context, frame, microdata, warnings, lambda: _describe(plan, context.seed))


def frame_of(source: Result | Table) -> Table:
    if not isinstance(source, Table):
        raise SteelyardError(
            "sample takes a frame, not an earlier result; give a file or data frame"
        )
    return source


def _describe(plan: SamplePlan, seed: int) -> tuple[Summary, Diagnostics]:
    sizes, drawn = np.diff(plan.stage.starts), plan.stage.sample_sizes
    allocation = pd.DataFrame(
        {"stratum": plan.strata, "population": sizes, "n": drawn, "design_weight": sizes / drawn}
    )
    within = f" in {len(sizes):,} strata" if len(sizes) > 1 else ""
    sentence = (
        f"{plan.step.name}: drew {drawn.sum():,} of {sizes.sum():,} units{within} "
        f"by {plan.step.method_name}, with seed {seed}."
    )
    return [sentence, allocation] if 1 < len(sizes) <= 12 else [sentence], {
        "allocation": allocation
    }
