"""The `sample` step, from a frame to a survey."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from steelyard.design.declared import refuse_weighted
from steelyard.design.weighting import Weighting
from steelyard.errors import SteelyardError, listing
from steelyard.report.display import Summary
from steelyard.report.record import as_described
from steelyard.results import Diagnostics, Result, State
from steelyard.steps.sample import earlier
from steelyard.steps.sample.describe import describe
from steelyard.steps.sample.drawn import Drawn
from steelyard.steps.sample.identity import identity, places
from steelyard.steps.sample.plan import cluster_name
from steelyard.steps.sample.succession import draw_after
from steelyard.steps.survey import Microdata, Survey, recoded
from steelyard.tables.strays import refuse_strays
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step

_KEY = "key_"


def execute(step: Step, source: Result | Table, context: Context) -> Survey:
    source = _population(source)
    frame = frame_of(source, step)
    whole = source if isinstance(source, Table) else source.as_table("frame")
    options, past = step.options, None
    if options.avoid is not None:
        refuse_predetermined(step, "avoid")
        past = earlier.state_of(options.avoid, "avoid", context)
    elif options.previous is not None:
        past = earlier.state_of(options.previous, "previous", context)
    draw = draw_after(step, frame, whole, past, context.streams(step.name))
    plan, drawn = draw.plan, draw.drawn
    table = plan.frame.take(drawn.columns["row"])

    @cache
    def state() -> State:
        origin, (facts, design) = frame.origin, drawn.stored()
        facts["frame"] = origin.path and {
            "path": str(origin.path.resolve()),
            "sha256": origin.digest,
        }
        named = [
            *design_columns([step]),
            *(v.name for v in plan.variables),
            *filter(None, [options.size]),
        ]
        # Unless the order or an earlier sample matters, rows alike in the design are exchangeable.
        each_row = "left" in design or "partner_0" in design
        design = design.join(identity(table, table.select(named), each_row).add_prefix(_KEY))
        legacy = draw.legacy()
        tables = {"design": design} | legacy.tables
        return State(facts | legacy.facts | {"tables": list(tables)}, tables=tables)

    told = partial(describe, plan, drawn, draw.answers, draw.previous, context.seed)
    made_by = None if isinstance(source, Table) else source
    warnings = list(plan.warnings)
    return _survey(step, context, made_by, table, drawn, lambda: frame, warnings, told, state)


def restore(
    step: Step,
    made_by: Result | None,
    table: Table,
    frame: Callable[[], Table | None],
    entry: dict[str, Any],
    stored: Callable[[str], pd.DataFrame],
    context: Context,
) -> Survey:
    """A saved sample. Its rows may have been sorted, and columns added."""
    facts, design = entry["state"], stored("design")
    keys = design.filter(regex=f"^{_KEY}").rename(columns=lambda name: name.removeprefix(_KEY))
    design = design.take(places(table, keys)).reset_index(drop=True)
    return _survey(
        step,
        context,
        made_by,
        table,
        Drawn.restored(facts, design.drop(columns=keys.add_prefix(_KEY).columns)),
        frame,
        [],
        partial(as_described, entry),
        lambda: State(
            facts, tables={key: stored(key) for key in facts["tables"]} | {"design": design}
        ),
    )


def _survey(
    step: Step,
    context: Context,
    made_by: Result | None,  # the step that gave the frame
    table: Table,
    drawn: Drawn,
    frame: Callable[[], Table | None],
    warnings: list[str],
    told: Callable[[], tuple[Summary, Diagnostics]],
    state: Callable[[], State],
) -> Survey:
    weighting = Weighting(drawn.design(partial(cluster_name, table, step)))
    microdata = Microdata(table, weighting, design_columns([step]), frame, step.options.derive)
    microdata = microdata.reweighted("design_weight", weighting, warnings)
    return Survey(step, context, made_by or table, microdata, warnings, told, state)


def refuse_predetermined(step: Step, use: str) -> None:
    if option := getattr(step.method, "predetermined", None):
        raise SteelyardError(
            f"{use} needs a fresh random draw, but {option} fixes the sample; remove one of them"
        )


def design_columns(steps: Sequence[Step]) -> tuple[str, ...]:
    return tuple(c for s in steps for c in (*s.options.area, *s.options.strata, *s.options.cluster))


def _population(source: Result | Table) -> Result | Table:
    """A table, or the one step behind a result that gave a frame."""
    if isinstance(source, Table):
        return source
    if source.steps()[-1].kind.gives == "microdata":
        return source.as_table("frame")
    frames = [step for step in source.steps() if step.kind.gives == "frame"]
    if not frames:
        raise SteelyardError("sample takes a frame of the whole population, not an earlier result")
    if len(frames) > 1:
        raise SteelyardError(
            f"the data holds several frames ({listing([step.name for step in frames])}); name one, "
            "as a step of the result or as its file in the folder"
        )
    return frames[0]


def frame_of(source: Result | Table, step: Step) -> Table:
    if not isinstance(source := _population(source), Table):
        source = source.as_table("frame")
    refuse_weighted(source)
    if source.origin.path:
        refuse_strays(source)
    return recoded(source, step.options)
