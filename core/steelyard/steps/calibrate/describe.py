"""What a calibration did, as warnings, sentences and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steelyard.activity import progress
from steelyard.auxiliaries.variables import POPULATION
from steelyard.design.spread import distribution, effective_n
from steelyard.errors import counted, listing
from steelyard.interfaces import call
from steelyard.numerics import Floats
from steelyard.report.display import Summary, number
from steelyard.results import Diagnostics
from steelyard.steps.calibrate.fit import Fit
from steelyard.steps.calibrate.groups import by_group

if TYPE_CHECKING:
    from steelyard.study import Step

_Columns = dict[Any, Any]
_BINS = 40
_GROSS = 0.3  # more than a soft target with many rows is missed by chance
_MOST_SHOWN = 24  # targets in the terminal


def warnings_of(fits: list[Fit]) -> list[str]:
    part, found = fits[0].part, by_group([(fit.group, _warnings(fit)) for fit in fits])
    if not part.meets_targets and len(part.goal.totals):
        found.insert(0, f"{part.step.method_name} does not try to meet the targets")
    return found


def _warnings(fit: Fit) -> list[str]:
    part, found = fit.part, list(fit.part.notes)
    goal, x = part.goal, part.rows.x
    if fit.weights.min() < 0:
        found.append(
            f"{counted(int((fit.weights < 0).sum()), 'row')} got a negative weight; "
            "bounds with a lower limit of 0 or more would prevent that"
        )
    if part.meets_targets and goal.emptied is not None:
        rows = 1.0 * _answered(fit)
        if len(levels := np.flatnonzero(goal.emptied * x.totals(rows))):
            found.append(
                f"{counted(int(rows @ (x.dot(goal.emptied) > 0)), 'row')} got weight zero, "
                f"because the target is zero for {listing([goal.names[k] for k in levels])}"
            )
    if part.meets_targets and np.any(fit.answer.approximate):
        misses = fit.problem.misses(fit.answer.weights)
        misses[: x.levels] *= part.answered_totals(1.0 * _answered(fit))[: x.levels] >= 30
        if len(far := np.flatnonzero(misses > _GROSS)):
            found.append(
                f"the weights miss {listing([goal.names[k] for k in far])} by over "
                f"{_GROSS:.0%}; check those targets"
            )
    return found


def _answered(fit: Fit) -> np.ndarray:
    return (fit.start != 0) & (True if fit.part.responded is None else fit.part.responded)


def describe(
    step: Step, fits: list[Fit], start: Floats, weights: Floats
) -> tuple[Summary, Diagnostics]:
    diagnostics = _stacked(fits, [_tables(fit) for fit in progress(fits, "Describing groups")])
    answered = sum(int(_answered(fit).sum()) for fit in fits)
    weighted = sum(len(fit.start if fit.units.rows is None else fit.units.rows) for fit in fits)
    rows = {
        "read": len(start),
        "weighted": weighted,
        "zero_design_weight": int((start == 0).sum()),
        "nonrespondents": int((start != 0).sum()) - answered,
        "zero_target": answered - weighted,
    }
    effective = effective_n(weights)
    given = weights[weights != 0]
    diagnostics |= {
        "rows": pd.DataFrame([rows | {"effective_n": effective, "deff": weighted / effective}]),
        "distribution": distribution(given, _BINS, _ends(given)),
        "variables": _variables(fits),
    }
    summary: Summary = [_sentence(step, fits, rows, diagnostics)]
    targets, spread = diagnostics["targets"], diagnostics["weights"]
    if 0 < len(targets) <= _MOST_SHOWN:
        summary.append(_shown_targets(targets, fits))
    unused = [name for name in ("negative", "at_lower", "at_upper") if not spread[name].any()]
    if fits[0].part.group:
        spread = spread[spread["weights"] == "after"].drop(columns="weights")
    return [*summary, spread.drop(columns=unused)], diagnostics


def _stacked(fits: list[Fit], tables: list[dict[str, _Columns]]) -> Diagnostics:
    """The groups' tables one below the other, each row with its group's labels."""
    taken = {"lower", "upper", *(name for table in tables[0].values() for name in table)}
    stacked = {}
    for title in dict.fromkeys(title for own in tables for title in own):
        found = [(fit, own[title]) for fit, own in zip(fits, tables, strict=True) if title in own]
        counts = [len(next(iter(table.values()), ())) for _, table in found]
        columns = {
            f"by_{name}" if name in taken else name: np.repeat(
                [fit.group[name] for fit, _ in found], counts
            )
            for name in fits[0].group
        }
        for name in dict.fromkeys(name for _, table in found for name in table):
            parts = zip(found, counts, strict=True)
            columns[name] = np.concatenate([t.get(name, [np.nan] * n) for (_, t), n in parts])
        stacked[title] = pd.DataFrame(columns)
    return stacked


def _shown_targets(targets: pd.DataFrame, fits: list[Fit]) -> pd.DataFrame:
    """In percent where the totals are on no population's scale, as a poll's are."""
    shown = targets.drop(columns=["soft", "relative_miss"])
    part = fits[0].part
    unscaled = part.step.options.scale or part.goal.floating is not None
    if not unscaled or "lower" in shown or any(fit.problem.x.numeric.size for fit in fits):
        return shown
    margins = [shown.iloc[:, k] for k in range(len(part.group) + 1)]
    amounts = shown[["before", "target", "after"]]
    percents = 100 * amounts / amounts.groupby(margins).transform("sum")
    return shown.drop(columns=amounts.columns).join(percents.add_suffix(" %"))


def _ends(weights: Floats) -> tuple[float, float]:
    low, high = weights.min(), weights.max()
    pad = abs(high) * 0.05 if high - low <= 1e-9 * abs(high) else 0
    return low - pad, high + pad


def _tables(fit: Fit) -> dict[str, _Columns]:
    """As plain columns: with a thousand groups, data frames would take most of the run."""
    step = fit.part.step
    tables = {
        name: call(step.method_name, _columns, own) for name, own in fit.answer.diagnostics.items()
    }
    if step.options.bounds == "tightest":
        tables["bounds"] = {"lower": [fit.limits.ratio[0]], "upper": [fit.limits.ratio[1]]}
    return tables | {"targets": _targets(fit), "weights": _weights(fit)}


def _columns(given: Any) -> _Columns:
    table = pd.DataFrame(given() if callable(given) else given)
    return {name: table[name].to_numpy() for name in table}


def _targets(fit: Fit) -> _Columns:
    part, problem, answer = fit.part, fit.problem, fit.answer
    answered, weights = _answered(fit), fit.weights / part.shrink
    after, counts = part.answered_totals(weights), part.answered_totals(1.0 * answered)
    counts[problem.x.levels :] = answered.sum()
    skipped = part.rows.x.totals(weights) - after if part.rows.stated else 0
    variables, levels = np.array(part.goal.labels, dtype=object).reshape(-1, 2).T
    return {
        "variable": variables,
        "level": levels,
        "n": counts.round().astype(int),
        "before": part.answered_totals(fit.start * part.stretch),
        "target": problem.totals - skipped,
        **dict(zip(("lower", "upper"), part.goal.ranges or (), strict=False)),
        "after": after,
        "relative_miss": problem.misses(answer.weights),
        "soft": np.broadcast_to(answer.approximate, after.shape) | (not part.meets_targets),
    }


def _weights(fit: Fit) -> _Columns:
    problem = fit.problem
    kept = slice(None) if fit.units.rows is None else fit.units.rows
    before, after = (
        _spread("before", fit.start[_answered(fit)]),
        _spread("after", fit.weights[kept]),
    )
    columns = {name: [before[name], after[name]] for name in before}
    for name, bound in zip(("at_lower", "at_upper"), problem.bounds, strict=True):
        at = problem.bounded and np.isclose(fit.answer.weights / problem.weights, bound, 1e-6, 1e-9)
        columns[name] = [0, int(np.sum(at * (1 if problem.members is None else problem.members)))]
    return columns


def _spread(name: str, weights: Floats) -> dict[str, Any]:
    """With Kish's effective sample size and design effect."""
    effective = effective_n(weights)
    return {
        "weights": name,
        "rows": len(weights),
        "sum": weights.sum(),
        "minimum": weights.min(),
        "median": np.median(weights),
        "maximum": weights.max(),
        "negative": int((weights < 0).sum()),
        "effective_n": effective,
        "deff": len(weights) / effective if effective else np.inf,
    }


def _variables(fits: list[Fit]) -> pd.DataFrame:
    found = {
        f"{v.name} per {v.per}" if v.per else v.name: (
            "categorical" if v.labels else "numeric",
            len(v.labels or [""]),
        )
        for fit in reversed(fits)
        for v in fit.part.goal.variables
        if v.name != POPULATION
    }
    return pd.DataFrame(
        [(name, *rest) for name, rest in found.items()], columns=["variable", "taken_as", "targets"]
    )


def _sentence(step: Step, fits: list[Fit], rows: dict[str, int], diagnostics: Diagnostics) -> str:
    fit, targets = fits[0], diagnostics["targets"]
    text = f"{step.name}: weighted {rows['weighted']:,}"
    text += f" of {rows['read']:,} rows" if rows["weighted"] < rows["read"] else " rows"
    text += f" by {step.method_name}"
    notes = [fit.answer.note, f"tightest {fit.limits}" * (step.options.bounds == "tightest")]
    if fit.part.group:
        text += f", in {counted(len(fits), 'group')} of {listing(list(fit.part.group))},"
    elif any(notes):
        text += f" ({'; '.join(filter(None, notes))})"
    if not len(targets):
        return text.rstrip(",") + "."
    taken = [
        f"{name} ({counted(count, 'level') if kind == 'categorical' else kind})"
        for name, kind, count in diagnostics["variables"].itertuples(index=False)
    ]
    text += " to the full sample" * fit.part.goal.of_sample
    text += f" on {listing(taken, 6) or 'the population size'}."
    misses, scaled = targets["relative_miss"], not np.isclose(fit.part.shrink, 1)
    met = int((misses <= fit.problem.tolerance).sum())
    text += f" Targets met: {met:,} of {len(targets):,}"
    if met < len(targets):
        worst = targets.loc[misses.idxmax()]
        name = f"{worst['variable']} {worst['level']}".strip()
        text += f"; the largest miss is {number(100 * misses.max(), 2)}%, for {name}"
    return text + (". The weights were then scaled to average one." if scaled else ".")
