"""`compare` for simulators: a backtest on the history's later waves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from steelyard.errors import SteelyardError, UsageError, counted, listing
from steelyard.numerics import Flags, Integers
from steelyard.steps.simulate import plan as planning, tally
from steelyard.steps.simulate.counting import counts_by, likeliest, run_starts
from steelyard.steps.simulate.describe import intervals
from steelyard.steps.simulate.inputs import Inputs, read_inputs
from steelyard.steps.simulate.options import REPLICATES, SimulateTrialOptions
from steelyard.steps.simulate.problem import BLANK, Codes, SimulationProblem
from steelyard.steps.simulate.records import Records
from steelyard.steps.simulate.statements import Place, Stated, Statements, as_shares, statements_of
from steelyard.steps.trial import Measure

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step

_BRIER = Measure("brier", "the squared error of a household's probabilities, summed over levels")
_ACCURACY = Measure("accuracy", "the share of likeliest values that are right")
_RMSE = Measure("psu_rmse", "the root mean squared error of the PSUs' shares, in percentage points")
_COVERAGE = Measure("coverage", "the share of the PSUs' true counts within their 90% intervals")


@attrs.frozen(eq=False)
class Variant:
    method: Any
    name: str
    replicates: int
    horizons: list[tuple[SimulationProblem, Codes]]  # each with its true values


@attrs.frozen(eq=False)
class Backtest:
    heading: str
    measures: Sequence[Measure]
    warnings: Sequence[str]
    variants: list[Variant]

    def case(self, rng: np.random.Generator) -> None:
        """The waves are what they were; only the methods' own draws differ."""

    def score(self, variant: int, case: None, rng: np.random.Generator) -> Mapping[str, float]:
        own = self.variants[variant]
        scores = [
            _scores(problem, tally.run(own.method, own.name, problem, own.replicates, rng), truth)
            for problem, truth in own.horizons
        ]
        return {m.name: float(np.mean([s[m.name] for s in scores])) for m in self.measures}

    def cautions(self, labels: Sequence[str], means: Mapping[str, Sequence[float]]) -> list[str]:
        found = [
            "every replicate faces the same held-out waves, so the standard errors show only the "
            "methods' own randomness"
        ]
        first, other = (
            labels[int(np.argmin(np.nan_to_num(means[m.name], nan=np.inf)))]
            for m in (self.measures[0], _BRIER)
        )
        if first != other:
            found.append(f"{first} is best for PSUs, but {other} for single households")
        found += [
            f"the 90% intervals of {label} held only {share:.0%} of the true counts"
            for label, share in zip(labels, means.get(_COVERAGE.name, ()), strict=False)
            if share < 0.8
        ]
        return found


def prepare(steps: Sequence[Step], options: SimulateTrialOptions, context: Context) -> Backtest:
    source = context.resolve(steps[0].data, "data")
    variants, warnings, scored = [], list[str](), []
    for step in steps:
        inputs = _with_held_out(read_inputs(step, source, context), warnings)
        for option, own in (("true_totals", "targets"), ("known_share", "known")):
            if getattr(options, option) and getattr(inputs, own) is not None:
                raise UsageError(f"compare has {option}, and {step.name} has {own}; remove one")
        inputs, later = _split(inputs, options.known_share, context.streams("known_share")())
        horizons = []
        for count in range(1, len(inputs.periods) + 1):
            plan = planning.prepare(step, inputs.through(inputs.periods[:count]))
            # The scored households are a part of the frame, so the user's totals serve as shares.
            given = as_shares(statements_of(inputs, plan.geography, plan.warnings))
            given = _true_totals(plan, later) if options.true_totals else given
            plan = plan.controlled(given, partial(context.streams(step.name), 1))
            horizons.append((plan.problem, _truth(plan, later, inputs.periods[count - 1])))
        warnings += plan.warnings
        replicates = step.options.replicates or REPLICATES
        variants.append(Variant(step.method, step.method_name, replicates, horizons))
        scored.append((inputs.variables, inputs.periods, plan.problem.psu.tobytes()))
    if any(own != scored[0] for own in scored):
        raise UsageError(
            "the simulators are scored on different variables, waves, households or PSUs; give "
            "those under the step, for all of them"
        )
    waves = listing([inputs.calendar.labels[time] for time in inputs.periods], 8)
    heading = (
        f"a backtest of {counted(len(plan.problem), 'household')} against their values in {waves}"
        + ", controlled to their true totals" * options.true_totals
        + f", with {options.known_share:.0%} of them known" * bool(options.known_share)
    )
    grouped = len(plan.problem.area) > 1
    measures = [_RMSE, _BRIER, _ACCURACY, _COVERAGE] if grouped else [_BRIER, _ACCURACY]
    return Backtest(heading, measures, list(dict.fromkeys(warnings)), variants)


def _with_held_out(inputs: Inputs, warnings: list[str]) -> Inputs:
    """The periods if they are waves of the history, or else as many of its last waves."""
    waves, name = np.unique(inputs.history.time).tolist(), inputs.history.table.name
    if set(inputs.periods) <= set(waves):
        return inputs
    count = min(len(inputs.periods), len(waves) - 2)
    if inputs.periods[0] <= waves[-1] or count < 1:
        raise SteelyardError(
            f"a backtest needs two waves to learn from and later ones as periods, but {name} has "
            f"{listing([inputs.calendar.labels[wave] for wave in waves], 20)}"
        )
    unused = [key for key in ("frame", "targets", "known") if getattr(inputs, key) is not None]
    warnings.append(
        f"{name} ends before the periods, so its last {counted(count, 'wave')} stood in for them"
        + f", without the values of {listing(unused)}" * bool(unused)
    )
    calendar = attrs.evolve(inputs.calendar, periods=waves[-count:], dated=True)
    frame = _placed(inputs, waves[-count - 1])
    return attrs.evolve(inputs, calendar=calendar, frame=frame, targets=None, known=None)


def _placed(inputs: Inputs, wave: int) -> Records | None:
    """Where only the frame says where households are: their rows of this wave, with its places."""
    history = inputs.history
    if not inputs.frame or all((codes >= 0).any() for codes in history.traits.values()):
        return None
    frame = inputs.frame.latest()
    own = history.take((history.time == wave) & np.isin(history.household, frame.household))
    rows = np.searchsorted(frame.household, own.household)
    traits = {
        name: np.where(codes[rows] < 0, own.traits[name], codes[rows])
        for name, codes in frame.traits.items()
    }
    return attrs.evolve(own, traits=traits)


def _split(inputs: Inputs, share: float, rng: np.random.Generator) -> tuple[Inputs, Records]:
    """Inputs from before the periods, for the households whose later values are all there."""
    history, count = inputs.history, len(inputs.variables)
    # Those scored all lived on, so exits are not simulated.
    earlier = history.take(history.alive & (history.time < inputs.periods[0]))
    whole = history.alive & (history.values[:count] != BLANK).all(axis=0)
    later = history.take(whole & np.isin(history.time, inputs.periods))
    frame = inputs.frame or earlier.take(earlier.time == earlier.time.max(initial=0))
    ids, waves = np.unique(later.household, return_counts=True)
    ids = np.intersect1d(ids[waves == len(inputs.periods)], frame.household)
    if not len(ids):
        raise SteelyardError(
            f"no household of {history.table.name} was seen just before the periods and in all of "
            "them, so there is nothing to score; give fewer periods"
        )
    later = later.take(np.isin(later.household, ids))
    known = inputs.known and inputs.known.take(np.isin(inputs.known.household, ids))
    if share:
        told = rng.permutation(ids)[: int(share * len(ids))]
        known = later.take(np.isin(later.household, told))
        values = np.where(np.arange(len(known.values))[:, None] < count, known.values, BLANK)
        traits = {name: np.full_like(codes, -1) for name, codes in known.traits.items()}
        known = attrs.evolve(known, values=values, traits=traits)
    frame = frame.take(np.isin(frame.household, ids))
    return attrs.evolve(inputs, history=earlier, frame=frame, known=known), later


def _true_totals(plan: planning.Plan, later: Records) -> Statements:
    problem, statements = plan.problem, Statements()
    areas = np.split(np.arange(len(problem.area)), np.flatnonzero(np.diff(problem.area)) + 1)
    for time in plan.inputs.periods:
        counts = _by_psu(problem, _truth(plan, later, time))
        for v, name in enumerate(problem.variables):
            own = counts[:, problem.offsets[v] : problem.offsets[v + 1]].astype(float)
            statements[time, name] = [
                Stated(Place(f"area {k + 1}", 1, psus), own[psus].sum(axis=0), shares=True)
                for k, psus in enumerate(areas)
            ]
    return statements


def _truth(plan: planning.Plan, later: Records, time: int) -> Codes:
    own = later.take((later.time == time) & np.isin(later.household, plan.households.ids))
    found = np.empty((len(plan.problem.variables), len(plan.problem)), dtype=np.uint8)
    found[:, plan.places[plan.households.among(own.household)]] = own.values[: len(found)]
    return found


def _by_psu(problem: SimulationProblem, values: Codes) -> Integers:
    return counts_by(values, problem.offsets, run_starts(problem.psu, len(problem.area)), None)


def _scores(problem: SimulationProblem, outcome: tally.Outcome, truth: Codes) -> dict[str, float]:
    """Each is a mean over the variables. Households whose value is known are not scored."""
    counts, expected = _by_psu(problem, truth), outcome.expected(problem)
    misses = expected / np.maximum(expected[:, -1:], 1e-300) - counts / counts[:, -1:]
    briers, hits, squares = [], [], []
    for v, values in enumerate(truth):
        levels = slice(problem.offsets[v], problem.offsets[v + 1])
        free: Flags = np.ones(len(problem), dtype=bool)
        free[problem.fixed(len(problem.periods) - 1, v)[0]] = False
        chances = outcome.probabilities[levels][:, free]
        errors = chances - (np.arange(len(chances))[:, None] == values[free])
        briers += [(errors**2).sum(axis=0).mean()] if free.any() else []
        hits += [(likeliest(chances) == values[free]).mean()] if free.any() else []
        squares.append((misses[:, levels] ** 2).mean())
    if not briers:
        raise SteelyardError("every held-out value is known, so there is nothing to score")
    _, lower, upper = intervals(problem, outcome, expected)[:, :, :-1]
    inside = ((lower - 1e-6 <= counts[:, :-1]) & (counts[:, :-1] <= upper + 1e-6))[lower == lower]
    return {
        _BRIER.name: float(np.mean(briers)),
        _ACCURACY.name: float(np.mean(hits)),
        _RMSE.name: 100 * float(np.mean(squares)) ** 0.5,
        _COVERAGE.name: float(inside.mean()) if inside.size else np.nan,
    }
