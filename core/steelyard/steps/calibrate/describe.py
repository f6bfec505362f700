"""What a calibration did, as warnings, sentences and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steelyard.auxiliaries.variables import POPULATION
from steelyard.errors import counted, listing
from steelyard.interfaces import call
from steelyard.numerics import Floats
from steelyard.report.display import Summary, number
from steelyard.results import Diagnostics
from steelyard.steps.calibrate.fit import Fit
from steelyard.steps.calibrate.groups import named

if TYPE_CHECKING:
    from steelyard.study import Step

_BINS = 40
_GROSS = 0.3  # more than a soft target with many rows is missed by chance
_MOST_SHOWN = 24  # targets in the terminal


def warnings_of(fits: list[Fit]) -> list[str]:
    warnings = []
    for fit in fits:
        part, own = fit.part, list(fit.part.notes)
        goal, x = part.goal, part.rows.x
        if not part.meets_targets and len(goal.totals):
            warnings.append(f"{part.step.method_name} does not try to meet the targets")
        if fit.weights.min() < 0:
            own.append(
                f"{counted(int((fit.weights < 0).sum()), 'row')} got a negative weight; "
                "bounds with a lower limit of 0 or more would prevent that"
            )
        if part.meets_targets and goal.emptied is not None:
            rows = 1.0 * _answered(fit)
            if len(levels := np.flatnonzero(goal.emptied * x.totals(rows))):
                own.append(
                    f"{counted(int(rows @ (x.dot(goal.emptied) > 0)), 'row')} got weight zero, "
                    f"because the target is zero for {listing([goal.names[k] for k in levels])}"
                )
        if part.meets_targets and np.any(fit.answer.approximate):
            misses = fit.problem.misses(fit.answer.weights)
            misses[: x.levels] *= part.answered_totals(1.0 * _answered(fit))[: x.levels] >= 30
            if len(far := np.flatnonzero(misses > _GROSS)):
                own.append(
                    f"the weights miss {listing([goal.names[k] for k in far])} by over "
                    f"{_GROSS:.0%}; check those targets"
                )
        warnings += [f"for {named(part.group)}: {text}" if part.group else text for text in own]
    return warnings


def _answered(fit: Fit) -> np.ndarray:
    return (fit.start != 0) & (True if fit.part.responded is None else fit.part.responded)


def describe(
    step: Step, fits: list[Fit], start: Floats, weights: Floats
) -> tuple[Summary, Diagnostics]:
    tables: dict[str, list[pd.DataFrame]] = {}
    for fit in fits:
        own = _tables(fit)
        taken = {"lower", "upper", *(column for table in own.values() for column in table)}
        labels = {f"by_{k}" if k in taken else k: v for k, v in fit.part.group.items()}
        for name, table in own.items():
            tables.setdefault(name, []).append(pd.DataFrame(labels, table.index).join(table))
    diagnostics = {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}
    answered = sum(int(_answered(fit).sum()) for fit in fits)
    weighted = sum(len(fit.start if fit.units.rows is None else fit.units.rows) for fit in fits)
    rows = {
        "read": len(start),
        "weighted": weighted,
        "zero_design_weight": int((start == 0).sum()),
        "nonrespondents": int((start != 0).sum()) - answered,
        "zero_target": answered - weighted,
    }
    effective = weights.sum() ** 2 / (weights @ weights)
    given = weights[weights != 0]
    counts, edges = np.histogram(given, _BINS, _ends(given))
    diagnostics |= {
        "rows": pd.DataFrame([rows | {"effective_n": effective, "deff": weighted / effective}]),
        "distribution": pd.DataFrame({"from": edges[:-1], "to": edges[1:], "rows": counts}),
        "variables": _variables(fits),
    }
    summary: Summary = [_sentence(step, fits, rows, diagnostics)]
    targets, spread = diagnostics["targets"], diagnostics["weights"]
    if 0 < len(targets) <= _MOST_SHOWN:
        summary.append(targets.drop(columns=["soft", "relative_miss"]))
    unused = [name for name in ("negative", "at_lower", "at_upper") if not spread[name].any()]
    if fits[0].part.group:
        spread = spread[spread["weights"] == "after"].drop(columns="weights")
    return [*summary, spread.drop(columns=unused)], diagnostics


def _ends(weights: Floats) -> tuple[float, float]:
    low, high = weights.min(), weights.max()
    pad = abs(high) * 0.05 if high - low <= 1e-9 * abs(high) else 0
    return low - pad, high + pad


def _tables(fit: Fit) -> Diagnostics:
    part, problem, answer = fit.part, fit.problem, fit.answer
    goal, answered = part.goal, _answered(fit)
    limits = dict(zip(("lower", "upper"), goal.ranges or (), strict=False))
    x, weights = part.rows.x, fit.weights / part.shrink
    after = part.answered_totals(weights)
    skipped = x.totals(weights) - after if part.rows.stated else 0
    targets = pd.DataFrame(goal.labels, columns=["variable", "level"]).assign(
        n=part.answered_totals(1.0 * answered).round(),
        before=part.answered_totals(fit.start * part.stretch),
        target=problem.totals - skipped,
        **limits,
        after=after,
        relative_miss=problem.misses(answer.weights),
        soft=np.asarray(answer.approximate) | (not part.meets_targets),
    )
    targets.loc[problem.x.levels :, "n"] = answered.sum()
    ratios, members = (
        answer.weights / problem.weights,
        1 if problem.members is None else problem.members,
    )
    ends = {
        name: int((members * np.isclose(ratios, bound, 1e-6, 1e-9)).sum()) if problem.bounded else 0
        for name, bound in zip(("at_lower", "at_upper"), problem.bounds, strict=True)
    }
    kept = slice(None) if fit.units.rows is None else fit.units.rows
    spread = [
        _spread("before", fit.start[answered]) | dict.fromkeys(ends, 0),
        _spread("after", fit.weights[kept]) | ends,
    ]
    tables = {
        name: call(part.step.method_name, _table, own) for name, own in answer.diagnostics.items()
    }
    if part.step.options.bounds == "tightest":
        tables["bounds"] = pd.DataFrame([fit.limits.ratio], columns=["lower", "upper"])
    return tables | {"targets": targets.astype({"n": int}), "weights": pd.DataFrame(spread)}


def _table(given: Any) -> pd.DataFrame:
    return pd.DataFrame(given() if callable(given) else given)


def _spread(name: str, weights: Floats) -> dict[str, Any]:
    """With Kish's effective sample size and design effect."""
    effective = weights.sum() ** 2 / (weights @ weights)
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
    misses = targets["relative_miss"]
    met = int((misses <= fit.problem.tolerance).sum())
    text += f" Targets met: {met:,} of {len(targets):,}"
    if met < len(targets):
        worst = targets.loc[misses.idxmax()]
        name = f"{worst['variable']} {worst['level']}".strip()
        text += f"; the largest miss is {number(100 * misses.max(), 2)}%, for {name}"
    return (
        text
        + "."
        + " The weights were then scaled to average one." * (not np.isclose(fit.part.shrink, 1))
    )
