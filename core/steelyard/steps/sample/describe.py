"""What a `sample` step reports."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from steelyard.design.spread import distribution, effective_n
from steelyard.errors import counted
from steelyard.numerics import Floats
from steelyard.report.display import Summary
from steelyard.results import Diagnostics
from steelyard.steps.sample.drawn import Drawn
from steelyard.steps.sample.plan import SamplePlan
from steelyard.steps.sample.problem import Selected

_MOST_SHOWN, _BINS = 12, 30


def describe(
    plan: SamplePlan,
    drawn: Drawn,
    answers: list[list[Selected]],
    previous: pd.DataFrame | None,
    seed: int,
) -> tuple[Summary, Diagnostics]:
    allocation = _allocation(plan, drawn)
    sentences = [_drew(plan, drawn, answers, seed), *_remarks(plan, drawn, allocation)]
    if previous is not None and plan.labels is not None:
        before = set(previous["label"][previous["drawn"]])
        now = [area.units[own[0].units] for area, own in zip(plan.areas, answers, strict=True)]
        kept = len(before.intersection(plan.labels[np.concatenate(now)]))
        sentences.append(f"Kept {kept:,} of the previous {len(before):,} clusters.")
    summary: Summary = [" ".join(sentences)]
    if 1 < len(allocation) <= _MOST_SHOWN:
        plain = {
            "certain": not allocation["certain"].any(),
            "rows": allocation["rows"].equals(allocation["n"]),
        }
        summary.append(allocation.drop(columns=[*filter(plain.get, plain)]))
    diagnostics = {"allocation": allocation, **_weights(drawn.weights)}
    if plan.variables:
        diagnostics["balance"] = balance = _balance(plan, drawn)
        if (misses := balance["relative_miss"].abs()).notna().any():
            worst = balance.loc[misses.idxmax()]
            name = f"{worst['variable']} {worst['level']}".strip()
            summary.append(
                f"The weighted sample is within {misses.max():.2%} of the frame on every total of "
                f"the variables sampled on; {name} is furthest."
            )
    return summary, diagnostics | _own_tables(plan, answers)


def _allocation(plan: SamplePlan, drawn: Drawn) -> pd.DataFrame:
    units, strata = plan.units, drawn.columns["stratum"]
    rows = np.bincount(strata, minlength=len(units.counts))
    return pd.DataFrame(
        {
            "stratum": units.strata.labels,
            "population": np.bincount(units.groups),
            "n": plan.sizes[:, 0],
            "certain": np.bincount(units.groups, plan.chances == 1).astype(int),
            "rows": rows,
            "design_weight": np.bincount(strata, drawn.weights, len(rows)) / np.maximum(rows, 1),
        }
    )


def _drew(plan: SamplePlan, drawn: Drawn, answers: list[list[Selected]], seed: int) -> str:
    units, step = plan.units, plan.step
    sentence = f"{step.name}: drew {len(drawn.weights):,} of {len(plan.frame):,} units"
    if step.options.cluster:
        taken = sum(len(own[0].units) for own in answers)
        sentence += f" from {taken:,} of {len(units.groups):,} clusters"
    strata = len(units.counts) if step.options.strata else 0
    places = [(len(units.areas.labels), "areas"), (strata, "strata")]
    if named := [f"{number:,} {noun}" for number, noun in places if number > 1]:
        sentence += f" in {' and '.join(named)}"
    return f"{sentence} by {step.method_name}, with seed {seed}."


def _remarks(plan: SamplePlan, drawn: Drawn, allocation: pd.DataFrame) -> Iterator[str]:
    options, columns = plan.step.options, drawn.columns
    if options.size and (certain := allocation["certain"].sum()):
        units = counted(certain, plan.units.noun)
        yield f"Probabilities follow {options.size}; {units} had to be certain."
    elif options.size:
        yield f"Probabilities follow {options.size}."
    clusters, *later = plan.units.stages
    if clusters is not None and len(later) == 1 and later[0] is None:
        own = clusters[columns["row"]]
        short = np.bincount(clusters)[own] < plan.sizes[columns["stratum"], 1]
        if count := len(np.unique(own[short])):
            yield f"In {counted(count, 'cluster')} there were too few rows, so all were taken."
    if options.avoid is not None:
        yield "The rows of earlier samples were set aside, and the weights allow for that."


def _weights(weights: Floats) -> Diagnostics:
    low, high, effective = weights.min(), weights.max(), effective_n(weights)
    spread = {"rows": len(weights), "sum": weights.sum(), "minimum": low, "maximum": high}
    spread |= {"effective_n": effective, "deff": len(weights) / effective}
    return {
        "weights": pd.DataFrame([spread]),
        "distribution": distribution(weights, _BINS, (0, high)),
    }


def _balance(plan: SamplePlan, drawn: Drawn) -> pd.DataFrame:
    weights = np.zeros(len(plan.frame))
    weights[drawn.columns["row"]] = drawn.weights
    names = [(v.name, level) for v in plan.variables for level in v.labels or [""]]
    table = pd.DataFrame(names * len(plan.areas), columns=["variable", "level"])
    if len(plan.areas) > 1:
        table["area"] = np.repeat(plan.units.areas.labels, len(names))
    table["frame"] = np.concatenate([area.totals[1:] for area in plan.areas])
    table["sample"] = np.concatenate([a.first.x.totals(weights[a.rows])[1:] for a in plan.areas])
    table["relative_miss"] = table["sample"] / table["frame"].where(table["frame"] != 0) - 1
    return table


def _own_tables(plan: SamplePlan, answers: list[list[Selected]]) -> Diagnostics:
    parts: dict[str, list[pd.DataFrame]] = {}
    for own, label in zip(answers, plan.units.areas.labels, strict=True):
        for k, answer in enumerate(own):
            place = ({"area": label} if label else {}) | ({"stage": k + 1} if own[1:] else {})
            for name, columns in answer.diagnostics.items():
                parts.setdefault(name, []).append(pd.DataFrame({**place, **columns}))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
