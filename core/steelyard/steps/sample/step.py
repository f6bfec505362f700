"""The `sample` step, from a frame to a survey."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steelyard.design.declared import refuse_weighted
from steelyard.design.weighting import Weighting
from steelyard.errors import SteelyardError
from steelyard.report.display import Summary
from steelyard.results import Diagnostics, Result, State
from steelyard.steps.sample.plan import drawn_design, prepare
from steelyard.steps.survey import Microdata, Survey, recoded
from steelyard.tables.strays import refuse_strays
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


def execute(step: Step, source: Result | Table, context: Context) -> Survey:
    frame = frame_of(source, step)
    plan = prepare(step, frame)
    drawn = plan.run(context.streams(step.name)())
    sizes, taken = np.diff(plan.stage.starts), plan.stage.sample_sizes
    allocation = pd.DataFrame(
        {"stratum": plan.strata, "population": sizes, "n": taken, "design_weight": sizes / taken}
    )
    origin = frame.origin
    place = {"path": str(origin.path.resolve()), "sha256": origin.digest} if origin.path else None
    return _survey(
        step,
        context,
        frame.take(drawn.rows),
        drawn,
        lambda: frame,
        allocation,
        place,
        list(plan.warnings),
    )


def restore(
    step: Step,
    table: Table,
    frame: Callable[[], Table | None],
    entry: dict[str, Any],
    context: Context,
) -> Survey:
    """A saved sample, from its rows, their design weights and its part of the report."""
    allocation = pd.DataFrame(entry["diagnostics"]["allocation"])
    labels = allocation["stratum"].tolist()
    groups = np.zeros(len(table), dtype=np.int64)
    if strata := table.select(step.options.strata):
        found = table.groups(strata, "stratum")
        groups = pd.Index(labels).get_indexer(found.labels)[found.codes]
    if groups.min() < 0 or not np.array_equal(
        np.bincount(groups, minlength=len(labels)), allocation["n"]
    ):
        raise SteelyardError("its rows are no longer those that were drawn")
    drawn = Weighting(
        drawn_design(1 / allocation["design_weight"].to_numpy()[groups], groups, labels)
    )
    return _survey(step, context, table, drawn, frame, allocation, entry["state"]["frame"], [])


def _survey(
    step: Step,
    context: Context,
    table: Table,
    drawn: Weighting,
    frame: Callable[[], Table | None],
    allocation: pd.DataFrame,
    place: dict[str, Any] | None,
    warnings: list[str],
) -> Survey:
    weighting = Weighting(drawn.design)
    microdata = Microdata(table, weighting, step.options.strata, frame, step.options.derive)
    microdata = microdata.reweighted("design_weight", weighting, warnings)
    return Survey(
        step,
        context,
        table,
        microdata,
        warnings,
        partial(_describe, step, allocation, context.seed),
        lambda: State({"frame": place}),
    )


def frame_of(source: Result | Table, step: Step) -> Table:
    if not isinstance(source, Table):
        raise SteelyardError("sample takes a frame of the whole population, not an earlier result")
    refuse_weighted(source)
    if source.origin.path:
        refuse_strays(source)
    return recoded(source, step.options)


def _describe(step: Step, allocation: pd.DataFrame, seed: int) -> tuple[Summary, Diagnostics]:
    count = len(allocation)
    sentence = (
        f"{step.name}: drew {allocation['n'].sum():,} of {allocation['population'].sum():,} units"
        f"{f' in {count:,} strata' * (count > 1)} by {step.method_name}, with seed {seed}."
    )
    return [sentence, allocation] if 1 < count <= 12 else [sentence], {"allocation": allocation}
