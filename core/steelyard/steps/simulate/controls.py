"""From the stated targets to each period's controls, checked against what is known."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import attrs
import numpy as np

from steelyard.errors import Faults, SteelyardError, counted
from steelyard.numerics import Integers
from steelyard.report.display import exact
from steelyard.steps.simulate.problem import SimulationProblem
from steelyard.steps.simulate.statements import Stated, Statements
from steelyard.steps.simulate.totals import HOUSEHOLDS, Control
from steelyard.tables.targets import TOTAL_ROUNDING

_MOST_GROWTH = 10


def with_controls(
    problem: SimulationProblem,
    statements: Statements,
    times: list[int],
    turnover: bool,
    stream: Callable[..., np.random.Generator],
) -> SimulationProblem:
    """With `turnover`, the finest totals of each period also say how many households there are."""
    periods, faults = list(problem.periods), Faults()
    for step, time in enumerate(times):
        controls, count = {}, None
        for v, name in enumerate(problem.variables):
            if stated := statements.get((time, name)):
                with faults:
                    control = _control(problem, step, name, stated, problem.fixed(step, v))
                    controls[v] = attrs.evolve(control, stream=partial(stream, step, v))
        names = [HOUSEHOLDS, *problem.variables] if turnover else []
        counts = [[s for s in statements.get((time, name), ()) if not s.shares] for name in names]
        if stated := [s for own in counts for s in own]:
            depth = max(s.place.depth for s in stated)
            finest = {s.place.name: s for s in reversed(stated) if s.place.depth == depth}
            sums = [Stated(s.place, s.totals.sum(keepdims=True)) for s in finest.values()]
            count = _control(problem, step, HOUSEHOLDS, sums, None)
            with faults:
                _check_counts(problem, step, count, counts[0])
        periods[step] = attrs.evolve(periods[step], controls=controls, count=count)
    faults.refuse()
    return attrs.evolve(problem, periods=periods)


def _control(
    problem: SimulationProblem,
    step: int,
    name: str,
    stated: list[Stated],
    fixed: tuple[Integers, Integers] | None,
) -> Control:
    period = problem.periods[step].label
    stated = sorted(stated, key=lambda s: s.place.psus[0])
    groups = np.full(len(problem.area), -1)
    for group, own in enumerate(stated):
        if (other := groups[own.place.psus].max()) >= 0:
            both = [s.place.name or "the whole frame" for s in (stated[other], own)]
            raise SteelyardError(
                f"{name} has targets in {period} both for {both[0]} and for {both[1]}; give each "
                "variable's at one level of geography"
            )
        groups[own.place.psus] = group
    totals = np.array([s.totals for s in stated])
    held = np.zeros((len(stated) + 1, totals.shape[1]), dtype=np.int64)
    if fixed:
        np.add.at(held, (groups[problem.psu[fixed[0]]], fixed[1]), 1)
    errors = None
    if any(s.errors is not None for s in stated):
        errors = np.array([0 * s.totals if s.errors is None else s.errors for s in stated])
    labels = problem.labels[problem.variables.index(name)] if fixed else [""]
    places, shares = [s.place.name for s in stated], np.array([s.shares for s in stated])
    return Control(name, labels, period, places, groups, totals, shares, held[:-1], errors)


def _check_counts(
    problem: SimulationProblem, step: int, count: Control, given: list[Stated]
) -> None:
    assert problem.lives
    wanted, faults = np.rint(count.stated[:, 0]), Faults()
    if wanted.sum() > _MOST_GROWTH * len(problem):
        raise SteelyardError(
            f"the targets for {count.period} have {wanted.sum():,.0f} households, over "
            f"{_MOST_GROWTH} times the frame's {len(problem):,}; if the frame is only a part of "
            "them, give the targets as shares"
        )
    sure = problem.listed(step) & (problem.lives.certain >= step)
    least = count.by_group(np.bincount(problem.psu[sure], minlength=len(problem.area)))
    for group in np.flatnonzero(wanted < least).tolist():
        faults.append(
            f"the targets allow {counted(int(wanted[group]), 'household')}{count.where(group)}, "
            f"but known values show {least[group]:.0f}; correct one of them"
        )
    for own in given:
        groups = np.unique(count.groups[own.place.psus])
        total, finer = own.totals[0], count.stated[groups].sum()
        if groups[0] < 0 or abs(finer - total) > max(TOTAL_ROUNDING * total, 0.5):
            faults.append(
                f"the {exact(total)} {HOUSEHOLDS} of {own.place.name or 'the frame'} in "
                f"{count.period} are not the sum of the targets for its parts; correct them, or "
                "give those as shares"
            )
    faults.refuse()


def check_totals(problem: SimulationProblem, turnover: bool, warnings: list[str]) -> None:
    """Where the number of households is certain, find every fault of the targets beforehand."""
    faults = Faults()
    for step, period in enumerate(problem.periods):
        if not period.controls or (turnover and not period.count):
            continue
        sizes = np.bincount(problem.psu[problem.listed(step)], minlength=len(problem.area))
        if count := period.count:  # which of a group's PSUs has its households does not matter
            groups, firsts = np.unique(count.groups, return_index=True)
            sizes[:] = 0
            sizes[firsts[groups >= 0]] = np.rint(count.stated[:, 0])
        for control in period.controls.values():
            if count and (control.shares.any() or (count.groups[control.groups >= 0] < 0).any()):
                continue
            with faults:
                control.open(sizes)
            gaps = control.stated.sum(axis=1) - control.by_group(sizes)
            if (np.abs(gaps) > 1e-6)[~control.shares].any():
                warnings.append(
                    f"the targets for {control.name} were scaled, by no more than rounding "
                    "explains, to add up to the number of households"
                )
    faults.refuse()
