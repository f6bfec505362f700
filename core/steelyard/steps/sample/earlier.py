"""What a sample leaves for later ones, and how `avoid` and `previous` take it up."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Integers
from steelyard.results import Result, State
from steelyard.steps.sample.drawn import Drawn
from steelyard.steps.sample.plan import SamplePlan
from steelyard.steps.sample.problem import Selected
from steelyard.tables.levels import loose
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context


def state_of(source: Any, name: str, context: Context) -> State:
    earlier = context.resolve(source, f"sample for {name}")
    steps = earlier.steps() if isinstance(earlier, Result) else []
    samples = [step for step in steps if step.kind.name == "sample"]
    if len(samples) > 1:
        raise SteelyardError(
            f"the study given for {name} holds several samples "
            f"({listing([step.name for step in samples])}); pick one, as in "
            f'result["{samples[-1].name}"]'
        )
    state = samples[0].state() if samples else None
    if state is None or "left" not in state.tables:
        raise SteelyardError(
            f'{name} takes a sample that Steelyard drew, as "@step", a result or a results folder, '
            "since the weights depend on how it was drawn"
        )
    return state


def avoided(state: State, frame: Table) -> pd.DataFrame:
    """By row of the frame: whether it is `taken`, and its chance of being `left`."""
    if state.facts["fingerprint"] != frame.fingerprint():
        raise SteelyardError(f"the sample to avoid was not drawn from {frame.name}; use its frame")
    before = state.tables["left"]
    if (lost := before["left"].to_numpy() < 1e-12).any():
        raise SteelyardError(
            f"the sample to avoid takes {frame.rows(lost)} with certainty, so no other sample "
            "could stand for them; make it smaller, or remove avoid"
        )
    if before["taken"].all():
        raise SteelyardError("the samples to avoid have taken every row; remove avoid")
    return before


def to_avoid(plan: SamplePlan, drawn: Drawn, before: pd.DataFrame | None) -> pd.DataFrame:
    """As `avoided`, once this sample too has been drawn."""
    if before is None:
        before = pd.DataFrame({"taken": False, "left": np.ones(len(plan.frame))})
    found = {name: before[name].to_numpy(copy=True) for name in before}
    free: Integers = np.flatnonzero(~found["taken"])
    chances, first = plan.probabilities(), plan.units.stages[0]
    found["taken"][free[drawn.columns["row"]]] = True
    found["left"][free] *= 1 - chances
    if first is not None or drawn.rules[0] == "poisson":
        # Rows leave together, or in a random number, which adds to every later sample's variance.
        first = np.arange(len(free)) if first is None else first
        own, units, spreads = plan.chances[first], *np.zeros((2, len(before)))
        units[free] = first
        spreads[free] = chances * np.sqrt((1 - own) / np.maximum(own * (1 - chances), 1e-300))
        found |= {
            f"earlier_unit_{len(found)}": units.astype(int),
            f"earlier_spread_{len(found)}": spreads,
        }
    return pd.DataFrame(found)


def recalled(state: State, cluster: str) -> pd.DataFrame:
    """By first-stage unit: its `label`, whether it was `drawn`, and the sampler's own columns."""
    if "memory" not in state.tables:
        raise SteelyardError(
            "the previous sample kept nothing to go on; it must have been drawn by the same "
            "method, with cluster"
        )
    if loose(before := state.facts["cluster"][0]) != loose(cluster):
        raise SteelyardError(
            f"the previous sample drew clusters of {before}, not of {cluster}; if they are the "
            "same, give the column its old name"
        )
    return state.tables["memory"]


def to_recall(plan: SamplePlan, answers: list[list[Selected]]) -> dict[str, pd.DataFrame]:
    parts = []
    for area, (answer, *_) in zip(plan.areas, answers, strict=True):
        if answer.memory is None or plan.labels is None:
            return {}
        own = {f"own_{name}": values for name, values in answer.memory().items()}
        drawn = np.isin(np.arange(len(area.units)), answer.units)
        parts.append(pd.DataFrame({"label": plan.labels[area.units], "drawn": drawn} | own))
    return {"memory": pd.concat(parts, ignore_index=True)}
