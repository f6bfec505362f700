"""Drawing a sample that may follow an earlier one, and may be followed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import numpy as np
import pandas as pd

from steelyard.numerics import Integers
from steelyard.results import State
from steelyard.steps.sample import earlier
from steelyard.steps.sample.drawn import Drawn
from steelyard.steps.sample.plan import SamplePlan, prepare
from steelyard.steps.sample.problem import Selected, release
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.study import Step


@attrs.frozen(eq=False)
class Draw:
    plan: SamplePlan  # on the rows that were left to draw from
    drawn: Drawn
    answers: list[list[Selected]]
    rows: Integers  # in the whole frame
    whole: Table
    generation: int
    before: pd.DataFrame | None
    previous: pd.DataFrame | None

    def legacy(self) -> State:
        """What a later sample's `avoid` or `previous` needs."""
        facts = {
            "fingerprint": self.whole.fingerprint(),
            "generation": self.generation,
            "cluster": self.plan.step.options.cluster[:1],
        }
        left = earlier.to_avoid(self.plan, self.drawn, self.before)
        return State(facts, tables={"left": left} | earlier.to_recall(self.plan, self.answers))


def draw_after(
    step: Step,
    frame: Table,
    whole: Table,
    past: State | None,
    streams: Callable[[int], np.random.Generator],
) -> Draw:
    """`whole` is the frame without the step's new columns, and `past` the earlier one's legacy."""
    before = left = previous = None
    if past and step.options.avoid is not None:
        before = earlier.avoided(past, whole)
        free = np.flatnonzero(~before["taken"].to_numpy())
        frame = attrs.evolve(frame.take(free), name=f"what is left of {frame.name}")
        left = before["left"].to_numpy()[free]
    elif past:
        previous = earlier.recalled(past, step.options.cluster[0])
    plan = prepare(step, frame, left, previous)
    generation = past.facts["generation"] + 1 if past else 0
    # A sample that follows another must not repeat its random numbers, even under the same seed.
    drawn, answers = plan.draw(streams(generation))
    for area in plan.areas:
        release(area.first)
    rows = drawn.columns["row"]
    if before is not None:
        own = before.filter(regex="^earlier_").take(rows := free[rows])
        drawn.columns.update({name: own[name].to_numpy() for name in own})
    return Draw(plan, drawn, answers, rows, whole, generation, before, previous)
