"""Targets: read from a table or summed over a frame, and made to agree on the population size."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.variables import POPULATION, Variable
from steelyard.errors import SteelyardError, listing, refuse
from steelyard.numerics import Floats, frozen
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
    ranges: list[tuple[float, float]] | None = None  # where some total may lie between two limits


@attrs.frozen(slots=False, eq=False)
class Goal:
    """All the targets, laid out like the columns of the auxiliary matrix."""

    variables: list[Variable]
    totals: Floats
    ranges: tuple[Floats, Floats] | None = None

    @classmethod
    def of(cls, targets: Sequence[Target]) -> "Goal":
        totals = frozen(np.array([total for t in targets for total in t.totals], dtype=float))
        ranges = None
        if any(target.ranges for target in targets):
            pairs = [p for t in targets for p in t.ranges or zip(t.totals, t.totals, strict=True)]
            low, high = frozen(np.array(pairs).T)
            ranges = low, high
        return cls([target.variable for target in targets], totals, ranges)

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        """Each column's variable and level."""
        return [(v.name, label) for v in self.variables for label in v.labels or [""]]

    @cached_property
    def columns(self) -> list[str]:
        """Each column's variable."""
        return [name for v in self.variables for name in [v.name] * len(v.labels or [""])]

    @cached_property
    def names(self) -> list[str]:
        """Each column as a message names it."""
        return [
            "the population size" if name == POPULATION else f"{name} {label!r}" if label else name
            for name, label in self.labels
        ]

    @cached_property
    def emptied(self) -> Floats | None:
        """1 for each level whose target is zero, if any is."""
        most = self.ranges[1] if self.ranges else self.totals
        if most.all():
            return None
        flags = (most == 0) & np.array([bool(label) for _, label in self.labels])
        return 1.0 * flags if flags.any() else None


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
    limits = [name for name in ("lower", "upper") if name in names]
    if not (amounts or limits) or "variable" not in names:
        raise SteelyardError(
            f"{table.name} must have the columns variable, level and total (or percent, or share), "
            f"but has {listing([repr(name) for name in table.columns], 8)}"
        )
    for name in names.keys() & {"se", "per"}:
        raise SteelyardError(f"{table.name}: no method here can use the column {name}; remove it")
    if extra := [
        names[name] for name in names if name not in ("variable", "level", *amounts, *limits)
    ]:
        table.notes.append(f"{table.name}: did not use the column {listing(extra)}")
    variables = texts_of(table.series(names["variable"]))
    levels = texts_of(table.series(names["level"])) if "level" in names else [""] * len(table)
    values = {name: table.numbers(names[name]).tolist() for name in amounts + limits}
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
    blank = [math.nan] * len(labels)
    lower, upper = columns.pop("lower", blank), columns.pop("upper", blank)
    if not (lower is upper or np.isnan([lower, upper]).all()):
        return _ranged_target(name, labels, columns, lower, upper)
    columns = columns or {"total": blank}
    amount = next((key for key, column in columns.items() if not math.isnan(sum(column))), None)
    if amount is None:
        key, column = min(columns.items(), key=lambda item: np.isnan(item[1]).sum())
        empty = [repr(label) for label, v in zip(labels, column, strict=True) if label and v != v]
        raise ValueError(
            f"the {key} of {name} {listing(empty)}".strip() + " is missing; fill it in"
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


def _ranged_target(
    name: str,
    labels: list[str],
    columns: dict[str, list[float]],
    lower: list[float],
    upper: list[float],
) -> Target:
    """A row with a limit may lie anywhere within its limits; its total, if any, is only shown."""
    if len(set(labels)) < len(labels) or any(
        not np.isnan(columns[key]).all() for key in columns.keys() - {"total"}
    ):
        raise ValueError(f"{name} has lower or upper limits, so list each level once, as totals")
    totals, ranges = [], []
    for label, total, low, high in zip(
        labels, columns.get("total", [math.nan] * len(labels)), lower, upper, strict=True
    ):
        known = [end for end in (low, high) if not math.isnan(end)]
        if low > high or total < low or total > high:
            raise ValueError(f"{name} {label!r} must have lower, total and upper in that order")
        totals.append(sum(known) / len(known) if known and math.isnan(total) else total)
        ranges.append((np.fmax(low, -np.inf), np.fmin(high, np.inf)) if known else (total, total))
    return attrs.evolve(_target(name, labels, {"total": totals}), ranges=ranges)


def frame_targets(totals: Floats, variables: Sequence[Variable]) -> list[Target]:
    found = iter(totals.tolist())
    return [Target(v, [next(found) for _ in v.labels or [""]]) for v in variables]


def reconcile(targets: Sequence[Target], weights: Floats, warnings: list[str]) -> list[Target]:
    """Turn shares into totals and mend rounding, so that every margin has the same sum.

    That sum is the first margin's that is in totals, or else the sum of the design weights.
    """
    first = next((t for t in targets if t.variable.labels and not (t.whole or t.ranges)), None)
    size = math.fsum(first.totals) if first else float(weights.sum())
    mended, faults = [], []
    for target in targets:
        name, found = target.variable.name, math.fsum(target.totals)
        if target.variable.labels is None or target.ranges:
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
