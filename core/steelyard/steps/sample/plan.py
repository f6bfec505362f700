"""Preparing a frame for sampling once, and drawing from it as often as needed."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import attrs
import numpy as np

from steelyard.auxiliaries.variables import encode, variables_of
from steelyard.design.design import Design, DesignStage
from steelyard.design.weighting import Weighting
from steelyard.errors import SteelyardError, counted, listing
from steelyard.interfaces import call
from steelyard.numerics import Floats, Integers, frozen
from steelyard.steps.sample.allocation import proportional
from steelyard.steps.sample.problem import Stage
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.study import Step


@attrs.frozen(eq=False)
class SamplePlan:
    step: Step
    stage: Stage
    strata: list[str]  # their labels; one blank without strata
    warnings: list[str]

    def run(self, rng: np.random.Generator) -> Weighting:
        name, stage = self.step.method_name, self.stage
        rows = self._verified(call(name, self.step.method.select, stage, rng))
        return Weighting(
            drawn_design(stage.probabilities[rows], stage.groups[rows], self.strata), rows
        )

    def _verified(self, answer: object) -> Integers:
        """The chosen units in the frame's order, if they are what the stage asked for."""
        rows, stage = np.asarray(answer), self.stage
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or not len(rows):
            fault = "did not return a list of unit indices"
        elif (rows := np.sort(rows).astype(np.int64))[0] < 0 or rows[-1] >= len(stage.groups):
            fault = "chose a unit that is not in the frame"
        elif (rows[1:] == rows[:-1]).any():
            fault = "chose a unit twice"
        else:
            drawn = np.bincount(stage.groups[rows], minlength=len(self.strata))
            if (drawn == stage.sample_sizes).all():
                return rows
            k = int((drawn != stage.sample_sizes).argmax())
            fault = (
                f"chose {drawn[k]:,} units in {_name(self.strata, k)}, not "
                f"{stage.sample_sizes[k]:,}"
            )
        raise SteelyardError(f"sampler {self.step.method_name!r} {fault}; tell its author")


def _name(labels: list[str], stratum: int) -> str:
    return f"stratum {labels[stratum]!r}" if labels[stratum] else "the sample"


def drawn_design(chances: Floats, strata: Integers, labels: list[str]) -> Design:
    stage = DesignStage(
        np.arange(len(strata)), strata, chances, np.ones(len(labels)), partial(_name, labels)
    )
    return Design(frozen(1 / chances), lambda: (stage,))


def prepare(step: Step, frame: Table) -> SamplePlan:
    options = step.options
    if options.n > len(frame):
        raise SteelyardError(
            f"n is {options.n:,}, but {frame.name} has only {counted(len(frame), 'row')}"
        )
    groups: Integers = np.zeros(len(frame), dtype=np.int64)
    labels = [""]
    if strata := frame.select(options.strata):
        levels = frame.groups(strata, "stratum")
        groups, labels = levels.codes, levels.labels
    warnings: list[str] = []
    sizes = np.bincount(groups)
    chances = _allocate(options.n, sizes, labels, warnings) / sizes
    categorical, numeric = (
        [*frame.select(options.categorical), *strata],
        frame.select(options.numeric),
    )
    x = encode(frame, variables_of(frame, frame.expand(options.on), categorical, numeric))
    stage = Stage(frozen(chances[groups]), frozen(groups), x, frozen(np.arange(len(frame))))
    return SamplePlan(step, stage, labels, warnings)


def _allocate(n: int, sizes: Integers, labels: list[str], warnings: list[str]) -> Integers:
    """A stratum needs one unit for unbiased estimates, and two for standard errors."""
    if n < len(sizes):
        raise SteelyardError(
            f"n is {n:,}, too few to draw from each of {len(sizes):,} strata; "
            "raise n or use fewer strata"
        )
    needed = int(np.minimum(2, sizes).sum())
    if n < needed:
        warnings.append(f"standard errors need two units a stratum, which takes n = {needed:,}")
    allocation = proportional(n, sizes, floor := 2 if n >= needed else 1)
    raised = np.flatnonzero(n * sizes < (np.minimum(floor, sizes) - 0.5) * sizes.sum())
    if len(raised):
        warnings.append(
            f"strata too small for a proportional share of {floor} were raised to it: "
            + listing([repr(labels[k]) for k in raised])
        )
    return allocation
