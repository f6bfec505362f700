"""Comparing synthesizers: all learn from the same rows, and are scored on others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.random import Generator

from steelyard.errors import SteelyardError, UsageError, counted
from steelyard.steps.synthesize import plan as planning
from steelyard.steps.synthesize.describe import scored
from steelyard.steps.synthesize.discretion import discreet
from steelyard.steps.synthesize.options import SynthesizeTrialOptions
from steelyard.steps.synthesize.real import Real, read_real
from steelyard.steps.synthesize.scores.scorecard import ALARMS, MEASURES
from steelyard.steps.trial import Measure

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step

_LOSS = Measure(
    "loss",
    "tv3_test plus the square of the share of rows that look copied, 2 x nearer_train - 1",
)
_COPIED = Measure("copied", "the share of rows that the method copied, and that had to be mixed")


@attrs.frozen(eq=False)
class SynthesisTrial:
    steps: Sequence[Step]
    reals: Sequence[Real]
    share: float | None  # of the rows to set aside afresh in each replicate; None: another table
    warnings: Sequence[str]

    @property
    def heading(self) -> str:
        real = self.reals[0]
        against = (
            f"{counted(len(real.holdout), 'row')} of the holdout"
            if real.holdout
            else f"a random {self.share:.0%} of them that is set aside in each replicate"
        )
        return (
            f"synthetic files from the {len(real.rows):,} rows of {real.table.name}, scored "
            f"against {against}"
        )

    @property
    def measures(self) -> Sequence[Measure]:
        return [_LOSS, *(Measure(name, entry[2]) for name, entry in MEASURES.items()), _COPIED]

    def case(self, rng: Generator) -> int:
        """The seed of the split."""
        return int(rng.integers(2**63))

    def planned(self, variant: int, case: int) -> planning.Plan:
        real, rng = self.reals[variant], np.random.default_rng(case)
        aside = planning.set_aside(real, self.share, rng)
        return planning.prepare(real, self.steps[variant].options, aside, rng)

    def score(self, variant: int, case: int, rng: Generator) -> Mapping[str, float]:
        step, plan = self.steps[variant], self.planned(variant, case)
        released, _ = plan.run(step.method_name, step.method, rng)
        scores = scored(plan, released, rng).scores
        # A copy of the real rows is as close to the holdout as any file can hope to be.
        copied = released.mended.copies / plan.problem.n
        loss = scores["tv3_test"] + max(2 * scores["nearer_train"] - 1, copied, 0) ** 2
        return {"loss": loss, **scores, "copied": copied}

    def cautions(self, labels: Sequence[str], means: Mapping[str, Sequence[float]]) -> list[str]:
        alarms = {
            "copied": (0.0, "copies real rows, and is scored after they were mixed"),
            **ALARMS,
        }
        return [
            f"{label} {fault} ({measure} is {value:.3f}); weigh that risk before using it"
            for measure, (limit, fault) in alarms.items()
            for label, value in zip(labels, means[measure], strict=True)
            if value > limit
        ]


def prepare(
    steps: Sequence[Step], options: SynthesizeTrialOptions, context: Context
) -> SynthesisTrial:
    first = steps[0]
    if first.data is None:
        raise SteelyardError(f"{first.name} needs data, the real rows to learn from")
    if any(step.options.holdout is not first.options.holdout for step in steps):
        raise UsageError(
            f"every entry must be scored on the same holdout; set it in [{first.name}]"
        )
    source, reals = context.resolve(first.data, "data"), list[Real]()
    for step in steps:
        alike = (real for other, real in zip(steps, reals, strict=False) if _reads_as(step, other))
        reals.append(next(alike, None) or read_real(source, step.options, context))
    if any(real.order != reals[0].order for real in reals):
        raise UsageError(
            "every entry must make the same columns in the same order to be ranked; set columns "
            f"in [{first.name}]"
        )
    share = None if reals[0].holdout else first.options.share_aside or 0.5
    trial = SynthesisTrial(steps, reals, share, [])
    warnings = [told for k in range(len(steps)) for told in trial.planned(k, 0).warnings]
    notes = [note for table in (*context.inputs, reals[0].table) for note in table.take_notes()]
    return attrs.evolve(trial, warnings=discreet([*notes, *warnings]))


def _reads_as(step: Step, other: Step) -> bool:
    keys = ("columns", "id", "weight", "categorical", "numeric", "derive", "min_count")
    return all(getattr(step.options, key) == getattr(other.options, key) for key in keys)
