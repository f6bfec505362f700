"""From a simulation's inputs to the problem that its method is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import attrs
import numpy as np

from steelyard.errors import SteelyardError
from steelyard.numerics import Floats, Integers, frozen
from steelyard.steps.simulate.controls import check_totals, with_controls
from steelyard.steps.simulate.geography import Geography, geography_of, grouped
from steelyard.steps.simulate.households import Households, households_of
from steelyard.steps.simulate.inputs import Inputs
from steelyard.steps.simulate.known import check_columns, note_changed_traits, note_impossible
from steelyard.steps.simulate.problem import BLANK, History, Lives, Period, SimulationProblem
from steelyard.steps.simulate.statements import Statements, as_shares
from steelyard.steps.simulate.timeline import Timeline, timeline_of
from steelyard.steps.simulate.totals import HOUSEHOLDS

if TYPE_CHECKING:
    from steelyard.study import Step

_MOST_TIERS = 50


@attrs.frozen(eq=False)
class Plan:
    step: Step
    inputs: Inputs
    households: Households
    geography: Geography
    places: Integers  # each household's place in the problem
    timeline: Timeline
    problem: SimulationProblem
    warnings: list[str]

    def controlled(
        self, statements: Statements, stream: Callable[..., np.random.Generator]
    ) -> Plan:
        problem, warnings = self.problem, list(self.warnings)
        counts = HOUSEHOLDS not in problem.variables and HOUSEHOLDS in {n for _, n in statements}
        turnover = counts or not problem.history.alive.all()
        if turnover and not getattr(self.step.method, "turnover", False):
            warnings.append(
                f"{self.step.method_name} adds and removes only listed households, so it takes "
                "any totals as shares"
            )
            turnover = False
            statements = as_shares(statements)
        if turnover and problem.lives is None:
            problem = attrs.evolve(problem, lives=_lives(self, problem.start))
        problem = with_controls(problem, statements, self.timeline.times, turnover, stream)
        check_totals(problem, turnover, warnings)
        if self.step.options.priority and not statements:
            warnings.append("priority has no effect without targets")
        return attrs.evolve(self, problem=problem, warnings=list(dict.fromkeys(warnings)))


def prepare(step: Step, inputs: Inputs) -> Plan:
    """The problem without its targets, which `Plan.controlled` adds."""
    warnings: list[str] = []
    households = households_of(inputs, warnings)
    check_columns(inputs, households, warnings)
    note_changed_traits(inputs, households, warnings)
    geography, psu, history_psu = geography_of(inputs, households)
    groups = [grouped(inputs, households, names)[:2] for names in inputs.groups]
    waves = np.flatnonzero(np.bincount(inputs.history.time))
    history = _history(inputs, waves, [history_psu, *(own[1] for own in groups)])
    timeline = timeline_of(inputs, waves, history, households.as_of[~households.entrant], warnings)
    start = timeline.after[households.as_of] - households.entrant
    in_order = (psu[1:] >= psu[:-1]).all()
    order = slice(None) if in_order else np.argsort(psu, kind="stable")
    places = np.arange(len(psu))
    places[order] = places.copy()
    seen = places[households.among(households.seen.household)]
    problem = SimulationProblem(
        inputs.variables,
        inputs.static,
        [inputs.codings[name].labels for name in [*inputs.variables, *inputs.static]],
        history,
        frozen(np.ascontiguousarray(households.values[:, order])),
        (frozen(seen), frozen(households.seen.values)),
        frozen(start[order]),
        frozen(psu[order]),
        frozen(geography.area),
        _periods(inputs, households, places, timeline),
        priority=_priority(inputs, households, places),
        strict="strict" in step.options.priority,
        groups=[frozen(own[0][order]) for own in groups],
        tables={v: attrs.evolve(t, table=frozen(t.table)) for v, t in inputs.tables.items()},
    )
    plan = Plan(step, inputs, households, geography, places, timeline, problem, warnings)
    if households.entrant.any() or not households.known.alive.all():
        lives = _lives(plan, problem.start)
        if (lives.gone < len(timeline.times)).all():
            raise SteelyardError("by the known values, no household is left in the last period")
        plan = attrs.evolve(plan, problem=attrs.evolve(problem, lives=lives))
    note_impossible(inputs, households, places, plan.problem, warnings)
    return plan


def _history(inputs: Inputs, waves: Integers, places: list[Integers]) -> History:
    """Up to the last period. `places` are the PSU of each row, and then its groups."""
    rows = inputs.history
    wave = np.searchsorted(waves, rows.time)
    arrays: list[np.ndarray] = [rows.values, rows.household, wave, rows.alive, *places]
    if not (kept := rows.time <= inputs.periods[-1]).all():
        arrays = [array.compress(kept, -1) for array in arrays]
    values, household, wave, alive, psu, *groups = map(frozen, arrays)
    return History(values, household, wave, alive, psu, groups)


def _periods(
    inputs: Inputs, households: Households, places: Integers, timeline: Timeline
) -> list[Period]:
    known, count = households.known, len(inputs.variables)
    own = households.among(known.household)
    order = np.argsort(places[own], kind="stable")
    order = order[known.alive[order]]
    periods = []
    for label, time in zip(timeline.labels, timeline.times, strict=True):
        rows, values = order[known.time[order] == time], {}
        for v in range(count if len(rows) else 0):
            if len(told := rows[known.values[v, rows] != BLANK]):
                values[v] = frozen(places[own[told]]), frozen(known.values[v, told])
        periods.append(Period(label, values))
    return periods


def _lives(plan: Plan, start: Integers) -> Lives:
    known, count = plan.households.known, len(plan.timeline.times)
    born, certain, gone = np.zeros_like(start), start - 1, np.full_like(start, count)
    entrants = plan.places[plan.households.entrant]
    born[entrants] = start[entrants]
    own = plan.places[plan.households.among(known.household)]
    steps = plan.timeline.after[known.time] - 1
    np.minimum.at(gone, own[~known.alive], steps[~known.alive])
    np.maximum.at(certain, own[known.alive], steps[known.alive])
    return Lives(frozen(born), frozen(np.where(gone < count, gone - 1, certain)), frozen(gone))


def _priority(
    inputs: Inputs, households: Households, places: Integers
) -> Floats | Literal["age"] | None:
    given = inputs.options.priority
    name = next((name for name in given if name != "strict"), "age" if given else "equal")
    if name in ("age", "equal"):
        return None if name == "equal" else "age"
    found = np.full(len(places), np.nan)
    for source in households.sources:
        if source is households.sources[0] or source.table.find(name):
            table = source.table.take(source.rows)
            values = table.complete_numbers(name, "priority")
            if (values <= 0).any():
                raise SteelyardError(
                    f"{table.name}: a priority must be above zero, but {name} is not in "
                    f"{table.rows(values <= 0, values)}"
                )
            found[places[households.among(source.household)]] = values
    found[np.isnan(found)] = np.nanmin(found)
    if found.max() > 1e6 * found.min():
        raise SteelyardError(
            f"the highest {name} is over a million times the lowest; bring them closer"
        )
    if "strict" in given and (tiers := len(np.unique(found))) > _MOST_TIERS:
        raise SteelyardError(
            f"{name} has {tiers:,} different values, and strict takes up to {_MOST_TIERS} tiers; "
            "derive classes from it"
        )
    return frozen(found)
