"""The plans of a comparison's steps, prepared on whole frames, and the estimates' true values."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np

from steelyard.auxiliaries.coded import Coded
from steelyard.auxiliaries.likely import ALIVE
from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.context import Context
from steelyard.design.design import Design
from steelyard.design.weighting import Weighting
from steelyard.errors import Faults
from steelyard.numerics import Floats
from steelyard.steps.calibrate import prepare as calibrate
from steelyard.steps.estimate import plan as estimate
from steelyard.steps.sample import plan as sample
from steelyard.steps.survey import Microdata
from steelyard.study import Step
from steelyard.tables.table import Table

_EXACT = 1e-7  # a relative error this small is the solver's tolerance, not sampling error


@attrs.frozen(eq=False)
class Recipe:
    """How to prepare a plan, on the frame or on a population that it stands for."""

    step: Step
    frame: int
    before: tuple[Step, ...]  # the steps whose new columns it may use
    design_columns: tuple[str, ...]


@attrs.frozen(slots=False, eq=False)
class Scored:
    """An estimate step's plan, with the truth."""

    plan: estimate.EstimatePlan

    @cached_property
    def truth(self) -> Floats:
        return self.plan.outcomes.under(np.ones(self.plan.outcomes.values.shape[1]))

    @cached_property
    def slack(self) -> Floats:
        outcomes = self.plan.outcomes
        sizes = attrs.evolve(outcomes, values=np.abs(outcomes.values))
        gross = sizes.under(np.ones(outcomes.values.shape[1]))[:, :1]
        return _EXACT * np.fmax(np.abs(self.truth), gross)

    @cached_property
    def marks(self) -> Floats:
        return np.vstack([self.truth, self.slack])

    def is_like(self, other: Scored, truth: bool) -> bool:
        if self is other or self.names != other.names:
            return self is other
        return not (truth and (np.abs(self.truth - other.truth) > self.slack).any())

    @cached_property
    def names(self) -> list[Any]:
        plan = self.plan
        return [(measure, *domain.items()) for measure in plan.measures for domain in plan.domains]


def prepared(recipe: Recipe, frame: Table, population: Table, context: Context) -> Any:
    """A sampler sees the frame, and so do a calibration's totals. Answers are the population's."""
    step = recipe.step
    if step.kind.takes == "frame":
        return sample.prepare(step, _recoded(frame, (step,), ()).table)
    survey = _recoded(population, (*recipe.before, step), recipe.design_columns)
    if step.kind.gives == "estimates":
        plan = estimate.prepare(step, survey, Faults())
        return Scored(plan if population is frame else _of_living(plan, population))
    known = survey if population is frame else _recoded(frame, (*recipe.before, step), ())
    survey = attrs.evolve(survey, frame=partial(getattr, known, "table"))
    return calibrate.prepare(step, survey, context, Faults())


def _of_living(plan: estimate.EstimatePlan, population: Table) -> estimate.EstimatePlan:
    """A household that has vanished is in no domain."""
    domains = plan.outcomes.domains
    codes = np.where(population.numbers(ALIVE) > 0, domains.codes, -1).astype(domains.codes.dtype)
    outcomes = attrs.evolve(plan.outcomes, domains=attrs.evolve(domains, codes=codes))
    return attrs.evolve(plan, outcomes=outcomes)


def with_shared_matrices(plans: list[Any]) -> list[Any]:
    """Calibrations with equal matrices get the same one, so that they can share work on it."""
    known: list[Coded] = []

    def first_like(x: Auxiliaries) -> Auxiliaries:
        if not isinstance(x, Coded):
            return x
        for other in known:
            if (
                other.sizes == x.sizes
                and np.array_equal(other.codes, x.codes)
                and np.array_equal(other.numeric, x.numeric)
            ):
                return other
        known.append(x)
        return x

    for plan in plans:
        if len(getattr(plan, "parts", ())) == 1:
            (part,) = plan.parts
            rows = attrs.evolve(part.rows, x=first_like(part.rows.x))
            plan.parts[0] = attrs.evolve(part, rows=rows)
    return plans


def _recoded(table: Table, steps: tuple[Step, ...], columns: tuple[str, ...]) -> Microdata:
    survey = Microdata(table, Weighting(Design(np.ones(len(table)), tuple)), columns)
    for step in steps:
        survey = survey.recoded(step.options)
    return survey
