"""What a synthesis shows and reports. No table here holds a rare or extreme real value."""

from __future__ import annotations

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
from steelyard.steps.synthesize.release import Mended, Released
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
    tables = {
        "scorecard": _scorecard(card),
        "checks": pd.DataFrame(_checks(plan, released, card), columns=["check", "found", "result"]),
        "columns": pd.DataFrame(_columns(plan)),
        "margins": pd.DataFrame(_margins(plan, released)),
        "associations": _associations(plan, card),
        "mended": _mended(released.mended),
    }
    if plan.rules:
        broken = [(str(rule), rule.broken, 0) for rule in plan.rules]
        tables["rules"] = pd.DataFrame(broken, columns=["rule", "real_rows", "synthetic_rows"])
    for name, table in answer.diagnostics.items():
        tables[f"method_{name}" if name in tables else name] = pd.DataFrame(table)
    opening = [_sentence(step, plan, card, answer.note, seed), *_taken_as_numbers(plan)]
    shown = tables["scorecard"].drop(columns="meaning")
    if plan.test:
        return [*opening, shown], tables
    hint = "Set holdout to score prediction and the risk to the people in the data."
    return [*opening, shown.drop(columns="real"), hint], tables


def _sentence(step: Step, plan: Plan, card: Scorecard, note: str, seed: int) -> str:
    rows = "weighted real rows" if np.ptp(plan.train.weights) else "real rows"
    method = f"{step.method_name} ({note})" if note else step.method_name
    sentence = (
        f"{step.name}: made {counted(plan.problem.n, 'row')} of "
        f"{counted(len(plan.real.order), 'column')} from {len(plan.train):,} {rows} by {method}, "
        f"seed {seed}. None is a unique real row{' or breaks a rule' if plan.rules else ''}, and "
        "rare categories and extreme values are gone. That is no formal privacy guarantee."
    )
    for name, (limit, fault) in ALARMS.items():
        if card.scores.get(name, 0) > limit:
            sentence += f" By {name}, the file {fault}."
    return sentence


def _scorecard(card: Scorecard) -> pd.DataFrame:
    rows = [
        (MEASURES[name][0], name, value, card.real.get(name, np.nan), *MEASURES[name][1:])
        for name, value in card.scores.items()
    ]
    return pd.DataFrame(rows, columns=["kind", "measure", "value", "real", "ideal", "meaning"])


def _checks(plan: Plan, released: Released, card: Scorecard) -> Iterator[tuple[str, str, str]]:
    """What a disclosure board asks, what was found, and how that stands."""
    real, scores, judge = plan.real, card.scores, "to confirm"
    left_out = listing(real.identifiers, len(real.identifiers)) if real.identifiers else "none"
    yield "Identifiers that were left out", left_out, judge
    person = f"the rows with the same {real.owner}" if real.owner else "each row"
    yield "Counted as one person", person, judge
    yield "Fewest people behind a released category", str(plan.people.min_count), judge
    counts = {
        "Rows equal to a unique real row": round(scores["uniques_train"] * plan.problem.n),
        "Rare categories and extreme values passed on": round(scores["rare_values_copied"]),
        "Rows that the method copied": released.mended.copies,
    }
    for check, count in counts.items():
        yield check, f"{count:,}", "failed" if count else "passed"
    attacks = {
        "nearer_train": "Rows nearer to the people learned from than to others",
        "member3_auc": "Success of an attack on who was in the data",
    }
    for name, check in attacks.items():
        if name not in scores:
            yield check, "set holdout to measure it", "not measured"
            continue
        limit = ALARMS[name][0]
        found = f"{name} is {scores[name]:.3f}; chance gives 0.5, and the limit is {limit}"
        yield check, found, "failed" if scores[name] > limit else "passed"


def _mended(mended: Mended) -> pd.DataFrame:
    rows = {
        "numbers drawn again within their ranges": mended.redrawn,
        "cells taken from a similar row": mended.changed,
        "replaced by a similar synthetic row": mended.replaced,
        "mixed with others, as copies of real rows": mended.copies,
    }
    return pd.DataFrame(rows.items(), columns=["mend", "rows"])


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
    """The pairs that differ most."""
    names = np.array([column.name for column in plan.real.columns])
    first, second = np.triu_indices(len(names), 1)
    real, synthetic = (own[first, second] for own in card.associations)
    pairs = {"first": names[first], "second": names[second], "real": real, "synthetic": synthetic}
    worst = np.argsort(-abs(real - synthetic), kind="stable")[:_MOST_PAIRS]
    return pd.DataFrame({key: values[worst] for key, values in pairs.items()}).round(4)
