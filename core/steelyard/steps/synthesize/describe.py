"""What a synthesis shows and reports. No table here holds a rare or extreme real value."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from steelyard.errors import counted, listing
from steelyard.numerics import Floats, sums_by
from steelyard.report.display import Summary
from steelyard.results import Diagnostics
from steelyard.steps.synthesize.columns import Categories, Column, Dates, Numbers
from steelyard.steps.synthesize.plan import Plan
from steelyard.steps.synthesize.problem import Synthesized
from steelyard.steps.synthesize.protection import Protected
from steelyard.steps.synthesize.release import Released
from steelyard.steps.synthesize.rows import People, Rows, quantiles
from steelyard.steps.synthesize.scores.scorecard import ALARMS, MEASURES, Scorecard, score
from steelyard.steps.synthesize.variables import Variable

if TYPE_CHECKING:
    from steelyard.study import Step

_MOST_PAIRS = 600
_MANY = 0.05


def scored(plan: Plan, released: Released, rng: Generator) -> Scorecard:
    synthetic = Rows(released.values, np.ones(plan.problem.n))
    return score(plan.real.columns, plan.train, plan.test, synthetic, rng)


def cautions(released: Released) -> list[str]:
    count, mended, found = len(released.values[0]), released.mended, []
    if mended.copies:
        found.append(
            f"the method copied real rows: {counted(mended.copies, 'row')} had to be mixed with "
            "each other, which weakens every relation; do not release this file"
        )
    elif released.close:
        found.append(
            "many rows have the categories and ranges of one real row each, far more than chance "
            "explains; set holdout and read the risk scores, or choose another method"
        )
    if (changed := mended.changed + mended.replaced) > _MANY * count + 5:
        found.append(
            f"{changed / count:.0%} of the rows had to be changed to obey the rules or to differ "
            "from unique real rows, which may distort the tables; read the scorecard"
        )
    return found


def describe(
    step: Step, plan: Plan, released: Released, answer: Synthesized, seed: int, rng: Generator
) -> tuple[Summary, Diagnostics]:
    card = scored(plan, released, rng)
    rows = [
        (MEASURES[name][0], name, value, card.real.get(name, np.nan), *MEASURES[name][1:])
        for name, value in card.scores.items()
    ]
    scorecard = pd.DataFrame(rows, columns=["kind", "measure", "value", "real", "ideal", "meaning"])
    mended = released.mended
    tables = {
        "scorecard": scorecard,
        "columns": pd.DataFrame(_columns(plan)),
        "margins": pd.DataFrame(_margins(plan, released)),
        "associations": _associations(plan, card),
        "mended": pd.DataFrame(
            {
                "mend": [
                    "numbers drawn again within their ranges",
                    "cells taken from a similar row",
                    "replaced by a similar synthetic row",
                    "mixed with others, as copies of real rows",
                ],
                "rows": [mended.redrawn, mended.changed, mended.replaced, mended.copies],
            }
        ),
    }
    if plan.rules:
        broken = [(str(rule), rule.broken, 0) for rule in plan.rules]
        tables["rules"] = pd.DataFrame(broken, columns=["rule", "real_rows", "synthetic_rows"])
    for name, table in answer.diagnostics.items():
        tables[f"method_{name}" if name in tables else name] = pd.DataFrame(table)
    weighted = "weighted " * bool(np.ptp(plan.train.weights))
    sentence = (
        f"{step.name}: made {counted(plan.problem.n, 'row')} of "
        f"{counted(len(plan.real.order), 'column')} from {len(plan.train):,} {weighted}real rows "
        f"by {step.method_name}{f' ({answer.note})' if answer.note else ''}, seed {seed}. None is "
        f"a unique real row{' or breaks a rule' * bool(plan.rules)}, and rare categories and "
        "extreme values are gone. That is no formal privacy guarantee."
    )
    for name, (limit, fault) in ALARMS.items():
        if card.scores.get(name, 0) > limit:
            sentence += f" By {name}, the file {fault}."
    shown = scorecard.drop(columns=["meaning", *([] if plan.test else ["real"])])
    hint = ["Set holdout to score prediction and the risk to the people in the data."]
    return [sentence, *_taken_as_numbers(plan), shown, *(hint * (not plan.test))], tables


def _taken_as_numbers(plan: Plan) -> list[str]:
    pairs = zip(plan.real.columns, plan.protected, strict=True)
    names = [
        c.name for c, own in pairs if isinstance(c, Numbers) and own.variable.reach is not None
    ]
    told = f"Taken as amounts: {listing(names, 12)}. If one holds codes, list it under categorical."
    return [told] if names else []


def _columns(plan: Plan) -> Iterator[dict[str, Any]]:
    def entry(name: str, kind: str, codes: int | None = None, done: str = "") -> dict[str, Any]:
        return {"column": name, "taken_as": kind, "codes": codes or "", "protection": done}

    for column, own in zip(plan.real.columns, plan.protected, strict=True):
        kind = {Categories: "categories", Dates: "dates"}.get(type(column), "numbers")
        yield entry(column.name, kind, own.variable.size, _protection(own))
    for name in plan.real.formulas:
        yield entry(name, "derived from the synthetic columns")
    for name, reason in plan.real.left_out.items():
        yield entry(name, reason, done="left out")


def _protection(own: Protected) -> str:
    if own.variable.reach is not None:
        return "extremes capped" + ", rare values blurred" * bool(own.variable.reach.any())
    return "rare values left blank" if own.blanked else "rare values replaced" * bool(own.rare)


def _margins(plan: Plan, released: Released) -> Iterator[dict[str, Any]]:
    """Shares by level. A real share is withheld where too few people make it up."""
    sides = zip(plan.real.columns, plan.protected, plan.train.values, released.values, strict=True)
    for column, own, real, synthetic in sides:
        labels, (theirs, ours) = _classes(column, own.variable, real, synthetic)
        before = _shares(theirs, plan.people, len(labels))
        after = np.bincount(ours, minlength=len(labels)) / len(ours)
        for label, a, b in zip(labels, before, after, strict=False):
            if b or a == a:
                yield {"column": column.name, "level": label, "real": a, "synthetic": b}


def _classes(
    column: Column, variable: Variable, real: Floats, synthetic: Floats
) -> tuple[list[str], list[Any]]:
    """Labels, and each row's place among them, or the place after the last if it has none."""
    if variable.reach is None:
        labels = ["(blank)" if v != v else column.label(v) for v in variable.values]
        return labels, [variable.codes_of(own) % (len(labels) + 1) for own in (real, synthetic)]
    cuts = quantiles(synthetic, 10)  # real deciles would be real people's values
    ends = [column.label(cut) for cut in cuts]
    labels = [*(f"up to {end}" for end in ends), f"over {ends[-1]}" if ends else "any", "(blank)"]
    places = [
        np.where(np.isnan(own), len(cuts) + 1, np.searchsorted(cuts, own))
        for own in (real, synthetic)
    ]
    return labels, places


def _shares(places: Any, people: People, count: int) -> Floats:
    """Among the rows that are shown, so that what is withheld cannot be found by subtraction."""
    held = np.append(people.holders(places), np.zeros(count))[:count]
    totals = sums_by(places, people.weights, count)[:count]
    totals = np.where(held >= people.min_count, totals, np.nan)
    return totals / (np.nansum(totals) or 1)


def _associations(plan: Plan, card: Scorecard) -> pd.DataFrame:
    (real, synthetic), names = card.associations, plan.problem.names
    rows = [
        (names[a], names[b], real[a, b], synthetic[a, b])
        for a, b in itertools.combinations(range(len(names)), 2)
    ]
    rows.sort(key=lambda row: -abs(row[2] - row[3]))
    table = pd.DataFrame(rows[:_MOST_PAIRS], columns=["first", "second", "real", "synthetic"])
    return table.round(4)
