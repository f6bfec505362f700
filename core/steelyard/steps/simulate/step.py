"""The `simulate` step, from a history of households to their current frame."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import attrs
import pandas as pd

from steelyard.errors import SteelyardError
from steelyard.report.display import Summary
from steelyard.results import Diagnostics, Output, Result, StepResult
from steelyard.steps.simulate import tally
from steelyard.steps.simulate.describe import FEWEST, describe
from steelyard.steps.simulate.frames import Frames, current_frame, layout_of, refuse_clashes
from steelyard.steps.simulate.inputs import read_inputs
from steelyard.steps.simulate.options import REPLICATES
from steelyard.steps.simulate.plan import Plan, prepare
from steelyard.steps.simulate.statements import statements_of
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step

_SAVED = ("psu", "control")
_MOST_IN_REPORT = 500  # rows of those tables; their files are whole


class CurrentFrame(StepResult):
    """A row for each household in `data`, with its probabilities. It is a frame for `sample`."""

    def __init__(
        self,
        step: Step,
        context: Context,
        source: Result | Table | None,
        warnings: list[str],
        describe: Callable[[], tuple[Summary, Diagnostics]],
        table: Callable[[], Table],
        frames: Callable[[], Frames] | None,
    ) -> None:
        super().__init__(step, context, source, warnings, describe)
        self._table, self._frames = cache(table), frames

    @cached_property
    def data(self) -> pd.DataFrame:
        return self._table().frame.copy(deep=False)

    @cached_property
    def frames(self) -> Frames:
        """`replicate_frame` as an object that can be pickled."""
        if self._frames is None:
            raise SteelyardError("a results folder holds no model to draw from; run simulate again")
        return self._frames()

    def replicate_frame(self, r: int, unlisted: bool = False) -> pd.DataFrame:
        """The frame drawn in replicate `r`, counting from 0, with the rows of `data`.

        Its column `alive` is 0 for a household that has vanished. With `unlisted`, the entrants
        that have no row follow, without an id.
        """
        return self.frames(r, unlisted)

    def as_table(self, role: str) -> Table:
        return self._identified

    @cached_property
    def _identified(self) -> Table:
        table = self._table()
        return attrs.evolve(table, origin=attrs.evolve(table.origin, digest=table.fingerprint()))

    def output(self, typed: bool) -> Output:
        table = self._table()
        return Output(table.typed(table.amounts) if typed else table.frame, table.origin.codebook)

    def extras(self) -> dict[str, Output]:
        if self._frames is None:
            return {}
        tables = {key: self.diagnostics[key] for key in _SAVED if key in self.diagnostics}
        tables |= {f"frame_{r + 1}": self.frames(r, True) for r in range(self._step.options.frames)}
        return {key: Output(table) for key, table in tables.items()}

    def entry(self) -> dict[str, Any]:
        table, tables = self._identified, self.diagnostics
        return super().entry() | {
            "diagnostics": tables | {k: tables[k][:_MOST_IN_REPORT] for k in _SAVED if k in tables},
            "frame": {"origin": table.origin.stored(table.frame), "digest": table.origin.digest},
        }


def execute(step: Step, source: Result | Table, context: Context) -> CurrentFrame:
    inputs = read_inputs(step, source, context)
    streams = context.streams(step.name)
    plan = prepare(step, inputs)
    plan = plan.controlled(
        statements_of(inputs, plan.geography, plan.warnings), partial(streams, 1)
    )
    refuse_clashes(plan)
    replicates = step.options.replicates or REPLICATES
    outcome = tally.run(step.method, step.method_name, plan.problem, replicates, streams(0))
    layout, seed = cache(partial(layout_of, plan)), context.seed

    def frames() -> Frames:
        own, answer = layout(), outcome.simulated or outcome.probabilities
        shape = own.table.frame, own.places, own.cells, own.psus
        return Frames(step.method_name, plan.problem, answer, seed, *shape)

    return CurrentFrame(
        step,
        context,
        source,
        warnings_of(plan, outcome),
        partial(describe, plan, outcome, seed),
        lambda: current_frame(plan, layout(), outcome),
        frames,
    )


def warnings_of(plan: Plan, outcome: tally.Outcome) -> list[str]:
    found, name, periods = list(plan.warnings), plan.step.method_name, plan.problem.periods
    if outcome.simulated and outcome.tally:
        found += outcome.simulated.warnings
        found += [
            f"{count:,} of {outcome.tally.replicates:,} replicates {text}"
            for text, count in sorted(outcome.tally.warnings.items())
        ]
        if outcome.tally.replicates < FEWEST:
            found.append(
                f"with fewer than {FEWEST} replicates there are no intervals, and the "
                "probabilities are rough"
            )
        return found
    if plan.step.options.replicates:
        found.append(f"{name} draws nothing, so replicates has no effect")
    if any(control.errors is not None for p in periods for control in p.controls.values()):
        found.append(f"{name} draws nothing, so it meets targets that have an se exactly")
    return found
