"""What a `sample` step reports."""

import numpy as np
import pandas as pd

from steelyard.errors import counted
from steelyard.report.display import Summary
from steelyard.results import Diagnostics
from steelyard.steps.sample.drawn import Drawn
from steelyard.steps.sample.plan import SamplePlan
from steelyard.steps.sample.problem import Selected


def describe(
    plan: SamplePlan,
    drawn: Drawn,
    answers: list[list[Selected]],
    previous: pd.DataFrame | None,
    seed: int,
) -> tuple[Summary, Diagnostics]:
    units, step, columns = plan.units, plan.step, drawn.columns
    count, strata = len(units.counts), columns["stratum"]
    rows = np.bincount(strata, minlength=count)
    certain = np.bincount(units.groups, plan.chances == 1).astype(int)
    allocation = pd.DataFrame(
        {
            "stratum": units.strata.labels,
            "population": np.bincount(units.groups),
            "n": plan.sizes[:, 0],
            "certain": certain,
            "rows": rows,
            "design_weight": np.bincount(strata, drawn.weights, count) / np.maximum(rows, 1),
        }
    )
    taken = sum(len(own[0].units) for own in answers)
    sentence = f"{step.name}: drew {len(strata):,} of {len(plan.frame):,} units"
    if step.options.cluster:
        sentence += f" from {taken:,} of {len(units.groups):,} clusters"
    places = [(len(units.areas.labels), "areas"), (count * bool(step.options.strata), "strata")]
    if named := [f"{number:,} {noun}" for number, noun in places if number > 1]:
        sentence += f" in {' and '.join(named)}"
    sentence += f" by {step.method_name}, with seed {seed}."
    if units.sizes is not None:
        sentence += f" Probabilities follow {step.options.size}"
        sentence += f"; {counted(certain.sum(), units.noun)} had to be certain" * bool(
            certain.any()
        )
        sentence += "."
    if step.options.avoid is not None:
        sentence += " The rows of earlier samples were set aside, and the weights allow for that."
    if previous is not None:
        before = set(previous["label"][previous["drawn"]])
        now = [area.units[own[0].units] for area, own in zip(plan.areas, answers, strict=True)]
        kept = len(before.intersection(plan.labels[np.concatenate(now)]))
        sentence += f" Kept {kept:,} of the previous {len(before):,} clusters."
    summary: Summary = [sentence]
    if 1 < count <= 12:
        plain = {"certain": not certain.any(), "rows": (rows == plan.sizes[:, 0]).all()}
        summary.append(allocation.drop(columns=[*filter(plain.get, plain)]))
    diagnostics = {"allocation": allocation}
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


def _balance(plan: SamplePlan, drawn: Drawn) -> pd.DataFrame:
    weights = np.zeros(len(plan.frame))
    weights[drawn.columns["row"]] = drawn.weights
    names = [(v.name, level) for v in plan.variables for level in v.labels or [""]]
    parts = [
        pd.DataFrame(names, columns=["variable", "level"]).assign(
            area=label, frame=area.totals[1:], sample=area.first.x.totals(weights[area.rows])[1:]
        )
        for area, label in zip(plan.areas, plan.units.areas.labels, strict=True)
    ]
    table = pd.concat(parts, ignore_index=True)
    table["relative_miss"] = table["sample"] / table["frame"].where(table["frame"] != 0) - 1
    return table if len(parts) > 1 else table.drop(columns="area")


def _own_tables(plan: SamplePlan, answers: list[list[Selected]]) -> Diagnostics:
    parts: dict[str, list[pd.DataFrame]] = {}
    for own, label in zip(answers, plan.units.areas.labels, strict=True):
        for k, answer in enumerate(own):
            place = ({"area": label} if label else {}) | ({"stage": k + 1} if own[1:] else {})
            for name, columns in answer.diagnostics.items():
                parts.setdefault(name, []).append(pd.DataFrame({**place, **columns}))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
