"""Targets: read from a table or summed over a frame, and made to agree on the population size."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.variables import POPULATION, Variable, encode
from steelyard.errors import SteelyardError, listing, refuse
from steelyard.numerics import Floats
from steelyard.report.display import exact
from steelyard.tables.levels import texts_of
from steelyard.tables.table import Table

_WHOLES = {"total": None, "percent": 100.0, "share": 1.0}
_SHARE_ROUNDING = 0.005
_TOTAL_ROUNDING = 0.001


@attrs.frozen(eq=False)
class Target:
    """One variable's totals: one for each level, or just one if it is numeric."""

    variable: Variable
    totals: list[float]
    whole: float | None = None  # 100 or 1 while the totals are still percentages or shares


def population_target(size: float) -> Target:
    return Target(Variable(POPULATION, [""]), [size])


def long_form(targets: Mapping[str, Any]) -> pd.DataFrame:
    """`{"sex": {"F": 510, "M": 490}, "income": 3e7}` as a table of targets."""
    rows = [
        (variable, level, total)
        for variable, totals in targets.items()
        for level, total in (totals.items() if hasattr(totals, "items") else [("", totals)])
    ]
    return pd.DataFrame(rows, columns=["variable", "level", "total"], dtype=object)


def read_targets(table: Table) -> list[Target]:
    names = {name.casefold(): name for name in table.columns}
    amounts = [name for name in _WHOLES if name in names]
    if not amounts or "variable" not in names:
        raise SteelyardError(
            f"{table.name} must have the columns variable, level and total (or percent, or share), "
            f"but has {listing([repr(name) for name in table.columns], 8)}"
        )
    for name in names.keys() & {"se", "lower", "upper", "per"}:
        raise SteelyardError(f"{table.name}: no method here can use the column {name}; remove it")
    if extra := [names[name] for name in names if name not in ("variable", "level", *amounts)]:
        table.notes.append(f"{table.name}: did not use the column {listing(extra)}")
    variables = texts_of(table.series(names["variable"]))
    levels = texts_of(table.series(names["level"])) if "level" in names else [""] * len(table)
    values = {name: table.numbers(names[name]).tolist() for name in amounts}
    rows: dict[str, list[int]] = {}
    for row, variable in enumerate(variables):
        rows.setdefault(variable, []).append(row)
    targets, faults = [], []
    for variable, own in rows.items():
        try:
            columns = {name: [column[row] for row in own] for name, column in values.items()}
            targets.append(_target(variable, [levels[row] for row in own], columns))
        except ValueError as error:
            faults.append(f"{table.name}: {error}")
    refuse(faults)
    return targets


def _target(name: str, labels: list[str], columns: dict[str, list[float]]) -> Target:
    if not name:
        raise ValueError(
            f"a row has no variable (its level is {labels[0]!r}); name the variable in every row, "
            "remove rows of sums, and give a population size as the option population"
        )
    amount = next((key for key, column in columns.items() if not math.isnan(sum(column))), None)
    if amount is None:
        key, column = min(columns.items(), key=lambda item: np.isnan(item[1]).sum())
        blank = [repr(label) for label, v in zip(labels, column, strict=True) if label and v != v]
        raise ValueError(
            f"the {key} of {name} {listing(blank)}".strip() + " is missing; fill it in"
        )
    totals = dict(zip(labels, columns[amount], strict=True))
    if len(totals) < len(labels):
        for label, total in zip(labels, columns[amount], strict=True):
            if total != totals[label]:
                raise ValueError(
                    f"{name} {label!r} is listed twice, as {exact(total)} and "
                    f"{exact(totals[label])}; keep one"
                )
    if "" not in totals:
        if min(totals.values()) < 0:
            raise ValueError(
                f"{name} {min(totals, key=totals.__getitem__)!r} has a negative {amount}"
            )
        return Target(Variable(name, list(totals)), list(totals.values()), _WHOLES[amount])
    if len(totals) > 1:
        raise ValueError(
            f"{name} has a row with no level beside rows with one; fill it in or remove it"
        )
    if amount != "total":
        raise ValueError(f"{name} has no level, so it is numeric and needs a total, not a {amount}")
    return Target(Variable(name, None), [totals[""]])


def frame_targets(frame: Table, variables: Sequence[Variable]) -> list[Target]:
    totals = encode(frame, variables).totals(np.ones(len(frame)))
    ends = np.cumsum([len(variable.labels or [""]) for variable in variables])
    return [
        Target(v, part.tolist()) for v, part in zip(variables, np.split(totals, ends), strict=False)
    ]


def reconcile(targets: Sequence[Target], weights: Floats, warnings: list[str]) -> list[Target]:
    """Turn shares into totals and mend rounding, so that every margin has the same sum.

    That sum is the first margin's that is in totals, or else the sum of the design weights.
    """
    first = next((t for t in targets if t.variable.labels and t.whole is None), None)
    size = math.fsum(first.totals) if first else float(weights.sum())
    mended, faults = [], []
    for target in targets:
        name, found = target.variable.name, math.fsum(target.totals)
        if target.variable.labels is None:
            mended.append(target)
            continue
        if target.whole:
            wanted, allowed = target.whole, _SHARE_ROUNDING
            gap = f"the targets for {name} add up to {exact(found)}, not {exact(wanted)}"
        else:
            assert first
            wanted, allowed = size, _TOTAL_ROUNDING
            other = first.variable.name
            other = "the population size is" if other == POPULATION else f"those for {other} to"
            gap = f"the targets for {name} add up to {exact(found)} but {other} {exact(size)}"
        if found == 0:
            faults.append(f"the targets for {name} are all zero")
        elif abs(found - wanted) > allowed * max(wanted, 0 if target.whole else found) * (1 + 1e-9):
            faults.append(f"{gap}, more than rounding explains; correct them")
        else:
            if abs(found - wanted) > 1e-11 * wanted:
                warnings.append(f"{gap}; those for {name} were scaled to agree")
            mended.append(Target(target.variable, [t * (size / found) for t in target.totals]))
    refuse(faults)
    return mended


def labels_of(variables: Sequence[Variable]) -> list[tuple[str, str]]:
    """The variable and level of each column of the auxiliary matrix."""
    return [(v.name, label) for v in variables for label in v.labels or [""]]


def names_of(variables: Sequence[Variable]) -> list[str]:
    """Each column as a message names it."""
    return [
        "the population size" if name == POPULATION else f"{name} {label!r}" if label else name
        for name, label in labels_of(variables)
    ]
