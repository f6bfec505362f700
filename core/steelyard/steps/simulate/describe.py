"""What a `simulate` step reports."""

import numpy as np
import pandas as pd

from steelyard.errors import counted, listing
from steelyard.numerics import Flags, Floats
from steelyard.report.display import Summary
from steelyard.results import Diagnostics
from steelyard.steps.simulate.counting import counts_by
from steelyard.steps.simulate.frames import geography_table
from steelyard.steps.simulate.plan import Plan
from steelyard.steps.simulate.problem import SimulationProblem
from steelyard.steps.simulate.tally import Outcome, by_tier, tiers
from steelyard.steps.simulate.totals import HOUSEHOLDS

FEWEST = 20  # replicates, for an interval
START = "last seen"
_TAKEN = ("variable", "level", "expected", "share", "sd", "lower", "upper", "controlled")


def describe(plan: Plan, outcome: Outcome, seed: int) -> tuple[Summary, Diagnostics]:
    problem, tally = plan.problem, outcome.tally
    last, expected = problem.periods[-1], outcome.expected(problem)
    trends = _trends(problem, outcome, expected)
    diagnostics = {"trends": trends, "psu": _psus(plan, outcome, expected)}
    if any(period.controls for period in problem.periods):
        diagnostics["control"] = control = _control(problem, outcome, expected)
        if len(control):
            diagnostics["audit"] = _audit(control)
    if tally and any(key[0] == "moved" for key in tally.audit):
        diagnostics["moved"] = _moved(problem, outcome)
    for name, columns in outcome.simulated.diagnostics.items() if outcome.simulated else ():
        diagnostics[name] = pd.DataFrame(columns)
    ends = [trends[trends["period"] == label][:-1] for label in (START, last.label)]
    shares = ends[0][["variable", "level"]].reset_index(drop=True)
    for name, own in zip((START, last.label), ends, strict=True):
        shares[f"% {name}" if name == START else f"% in {name}"] = 100 * own["share"].to_numpy()
    return [_sentence(plan, outcome, expected, seed), shares], diagnostics


def _sentence(plan: Plan, outcome: Outcome, expected: Floats, seed: int) -> str:
    problem, step, tally = plan.problem, plan.step, outcome.tally
    last = problem.periods[-1]
    stays = problem.listed(len(problem.periods) - 1)
    sentence = (
        f"{step.name}: moved {counted(int(stays.sum()), 'household')} to {last.label} in "
        f"{counted(len(problem.periods), 'step')} by {step.method_name}"
        + (f", over {counted(tally.replicates, 'replicate')} with seed {seed}." if tally else ".")
    )
    if plan.inputs.frame and len(problem.history.pairs):
        found = np.isin(plan.households.ids, problem.history.household)
        sentence += f" The history has {found.sum():,} of them."
    if last.controls:
        names = [own.name for own in last.controls.values()]
        drawn = tally and any(own.errors is not None for own in last.controls.values())
        sentence += f" The totals of {listing(names, 12)} meet their targets"
        sentence += ", as redrawn in each replicate." if drawn else "."
    if told := [own[0] for own in last.known.values()]:
        count = len(np.unique(np.concatenate(told)))
        sentence += f" {counted(count, 'household')} kept known values in {last.label}."
    if problem.lives:
        listed = stays.sum() if outcome.alive is None else outcome.alive.sum()
        sentence += (
            f" Listed as new: {plan.households.entrant.sum():,}; as gone: {(~stays).sum():,}. "
            f"Expected besides: {expected[:, -1].sum() - listed:,.0f} new, which have no row and "
            f"cannot be sampled, and {stays.sum() - listed:,.0f} gone."
        )
    return sentence


def _levels(problem: SimulationProblem) -> pd.DataFrame:
    pairs = zip(problem.variables, problem.labels, strict=False)
    rows = [(name, level) for name, labels in pairs for level in labels]
    return pd.DataFrame([*rows, (HOUSEHOLDS, "")], columns=["variable", "level"])


def _tiled(outer: pd.DataFrame, inner: pd.DataFrame) -> pd.DataFrame:
    """Every row of one beside every row of the other."""
    left = outer.take(np.arange(len(outer)).repeat(len(inner)))
    right = inner.take(np.tile(np.arange(len(inner)), len(outer)))
    left = left.rename(columns=lambda name: f"{name}_" if name in _TAKEN else name)
    return pd.concat([part.reset_index(drop=True) for part in (left, right)], axis=1)


def _controlled(problem: SimulationProblem, step: int) -> Flags:
    """PSUs by all levels and then households."""
    period = problem.periods[step]
    found = np.zeros((len(problem.area), problem.offsets[-1] + 1), dtype=bool)
    for v, control in period.controls.items():
        found[control.groups >= 0, problem.offsets[v] : problem.offsets[v + 1]] = True
    found[:, -1] = period.count.groups >= 0 if period.count else problem.lives is None
    return found


def _shares(counts: Floats) -> Floats:
    shares = counts / np.where(counts[:, -1:] > 0, counts[:, -1:], np.nan)
    shares[:, -1] = np.nan
    return shares.ravel()


def intervals(problem: SimulationProblem, outcome: Outcome, expected: Floats) -> Floats:
    """The standard deviation and the 5% and 95% points of each of `expected`, or NaN."""
    tally = outcome.tally
    if tally is None or tally.replicates < FEWEST:
        return np.full((3, *expected.shape), np.nan)
    # An area's total drifts in ways that no history shows, unless a target holds it.
    alone = (np.bincount(problem.area) == 1)[problem.area, None]
    unsure = alone & ~_controlled(problem, len(problem.periods) - 1)
    lower, upper = tally.psus.interval(expected)
    return np.where(
        unsure, np.nan, np.array([tally.psus.sd, lower, np.minimum(upper, upper[:, -1:])])
    )


def _psus(plan: Plan, outcome: Outcome, expected: Floats) -> pd.DataFrame:
    problem = plan.problem
    sd, lower, upper = intervals(problem, outcome, expected)
    return _tiled(geography_table(plan), _levels(problem)).assign(
        expected=expected.ravel(),
        share=_shares(expected),
        sd=sd.ravel(),
        lower=lower.ravel(),
        upper=upper.ravel(),
        controlled=_controlled(problem, len(problem.periods) - 1).ravel(),
    )


def _trends(problem: SimulationProblem, outcome: Outcome, expected: Floats) -> pd.DataFrame:
    old = None if problem.lives is None else problem.lives.born < problem.start.clip(1)
    values = problem.values[: len(problem.variables)]
    first = counts_by(values, problem.offsets, np.array([0, len(problem)]), old)[0].astype(float)
    for own in np.split(first, problem.offsets[1:])[:-1]:  # blanks are spread like the rest
        own *= first[-1] / max(own.sum(), 1)
    steps = range(0 if outcome.tally else len(problem.periods) - 1, len(problem.periods))
    between = list(outcome.tally.trend.mean[:-1]) if outcome.tally else []
    counts = np.array([first, *between, expected.sum(axis=0)])
    held = [np.zeros(len(first), dtype=bool), *(_controlled(problem, s).all(axis=0) for s in steps)]
    periods = pd.DataFrame({"period": [START, *(problem.periods[s].label for s in steps)]})
    return _tiled(periods, _levels(problem)).assign(
        expected=counts.ravel(), share=_shares(counts), controlled=np.concatenate(held)
    )


def _control(problem: SimulationProblem, outcome: Outcome, expected: Floats) -> pd.DataFrame:
    tally, parts = outcome.tally, []
    for step, period in enumerate(problem.periods):
        for v, control in period.controls.items():
            tilt = np.full(control.stated.shape, np.nan)
            if tally:
                met = tally.audit["met", step, v] / tally.replicates
                tilt = tally.audit.get(("tilt", step, v), tilt) / tally.replicates
            elif period is problem.periods[-1]:
                met = control.by_group(expected[:, problem.offsets[v] : problem.offsets[v + 1]])
            else:
                continue
            target = np.where(control.shares[:, None], control.wanted(met.sum(1)), control.stated)
            parts.append(
                {
                    "period": np.full(met.size, period.label),
                    "where": np.repeat([place or "all" for place in control.places], met.shape[1]),
                    "variable": np.full(met.size, control.name),
                    "level": np.tile(control.labels, len(met)),
                    "target": target.ravel(),
                    "known": control.fixed.ravel(),
                    "result": met.ravel(),
                    "gap": np.round(met - target, 6).ravel() + 0,
                    "tilt": tilt.ravel(),
                }
            )
    return pd.DataFrame(
        {key: np.concatenate([p[key] for p in parts]) for key in (parts or [{}])[0]}
    )


def _audit(control: pd.DataFrame) -> pd.DataFrame:
    sizes = control.assign(gap=control["gap"].abs(), tilt=control["tilt"].abs())
    found = sizes.groupby(["period", "variable"], sort=False).agg(
        places=("where", "nunique"),
        known=("known", "sum"),
        widest_gap=("gap", "max"),
        mean_tilt=("tilt", "mean"),
        largest_tilt=("tilt", "max"),
    )
    return found.dropna(axis=1, how="all").reset_index()


def _moved(problem: SimulationProblem, outcome: Outcome) -> pd.DataFrame:
    assert outcome.tally
    rows, edges = [], tiers(problem)
    for (name, step, v), sums in sorted(outcome.tally.audit.items()):
        if name != "moved":
            continue
        period, priorities = problem.periods[step], problem.priorities(step, v)
        free = problem.listed(step) & (period.controls[v].groups >= 0)[problem.psu]
        free[problem.fixed(step, v)[0]] = False
        own = np.ones(len(problem)) if priorities is None else priorities
        counts = by_tier(edges, own[free])
        rows += [
            (period.label, problem.variables[v], edge, count, moved / outcome.tally.replicates)
            for edge, count, moved in zip(edges, counts, sums, strict=True)
            if count or moved
        ]
    return pd.DataFrame(rows, columns=["period", "variable", "priority", "households", "moved"])
