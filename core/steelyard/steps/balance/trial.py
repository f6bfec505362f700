"""Scoring balancers against a true table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.random import Generator

from steelyard.errors import SteelyardError, UsageError
from steelyard.numerics import Floats
from steelyard.steps.balance.options import BalanceTrialOptions
from steelyard.steps.balance.plan import BalancePlan
from steelyard.steps.balance.prepare import layout_like, prepare as prepare_plan, resolved
from steelyard.steps.trial import Measure

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


@attrs.frozen(eq=False)
class BalanceTrial:
    heading: str
    warnings: list[str]
    plans: list[BalancePlan]
    truth: Floats  # of the first table, which is the use table if there is also a supply table
    options: BalanceTrialOptions
    measures = (
        Measure("from_truth", "the mean absolute error of a cell"),
        Measure("wape", "the absolute errors as a percentage of the true table"),
        Measure("from_input", "the mean absolute change of a cell"),
        Measure("cells_changed", "how many cells differ from the input"),
        Measure("sign_changes", "how many cells changed sign"),
    )

    def case(self, rng: Generator) -> Floats:
        cells, options = self.plans[0].before, self.options
        if options.relative_noise:
            cells = cells * rng.lognormal(0, options.relative_noise, len(cells))
        if options.noise:
            cells = cells + (cells != 0) * rng.normal(0, options.noise, len(cells))
        return cells

    def score(self, variant: int, case: Floats, rng: Generator) -> dict[str, float]:
        plan, cells = self.plans[variant], case.copy()
        cells[plan.fixed] = plan.system.cells[plan.fixed]
        after, before = (
            own[: len(self.truth)] for own in (plan.run(cells, rng).answer.cells, case)
        )
        errors = np.abs(after - self.truth)
        return {
            "from_truth": errors.mean(),
            "wape": 100 * errors.sum() / np.abs(self.truth).sum(),
            "from_input": np.abs(after - before).mean(),
            "cells_changed": np.count_nonzero(after != before),
            "sign_changes": np.count_nonzero(after * before < 0),
        }

    def cautions(self, labels: Sequence[str], means: Mapping[str, Sequence[float]]) -> list[str]:
        return []


def prepare(steps: Sequence[Step], options: BalanceTrialOptions, context: Context) -> BalanceTrial:
    if steps[0].data is None:
        raise UsageError(f"{steps[0].name} needs data: the table to balance")
    source = resolved(steps[0].data, "data", context)
    plans = [prepare_plan(step, source, context) for step in steps]
    if any(not np.array_equal(plan.before, plans[0].before, equal_nan=True) for plan in plans):
        raise UsageError("the entries must all balance the same cells; set supply in the step")
    layout, notes = plans[0].system.layouts[0], list[str]()
    truth, against = layout.cells, "the table without it"
    if options.truth is not None:
        other = layout_like(layout, options.truth, "truth", context)
        truth, against = layout.aligned(other, notes), other.name
    if not (np.isfinite(truth).all() and truth.any()):
        raise SteelyardError("the true table must hold finite numbers, and not only zeros")
    noisy = " plus noise" * bool(options.noise or options.relative_noise)
    return BalanceTrial(
        f"balancing {layout.name}{noisy}, against {against}",
        [*(warning for plan in plans for warning in plan.warnings), *notes],
        plans,
        truth,
        attrs.evolve(options, truth=options.truth is not None or None),
    )
