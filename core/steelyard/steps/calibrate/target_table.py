"""Reading a table of targets in long form."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.variables import MISSING, Variable
from steelyard.errors import Faults, SteelyardError, listing
from steelyard.report.display import exact
from steelyard.steps.calibrate.targets import Target
from steelyard.tables.levels import texts_of
from steelyard.tables.options import holds_values
from steelyard.tables.strays import is_sum_word
from steelyard.tables.table import Table
from steelyard.tables.targets import LIMITS, WHOLES, LongTargets, crossed_label

if TYPE_CHECKING:
    from steelyard.context import Context

_OWN = ("variable", "level", "per", *WHOLES, *LIMITS)
_FRACTIONS = 0.01  # percentages whose sum is this near 1 can only be fractions
_Columns = dict[str, list[float]]


def long_form(targets: Mapping[str, Any]) -> pd.DataFrame:
    """`{"sex": {"F": 510, "M": 490}, "income": 3e7}` as a table of targets."""
    rows = [
        (
            crossed_label(variable),
            crossed_label(level),
            total,
        )
        for variable, totals in targets.items()
        for level, total in (totals.items() if hasattr(totals, "items") else [("", totals)])
    ]
    return pd.DataFrame(rows, columns=["variable", "level", "total"], dtype=object)


def targets_of(source: Any, context: Context) -> Table:
    if holds_values(source):
        source = long_form(source)
    return context.table(source, "targets")


class TargetTable:
    """The rows of a table of targets, checked against the survey's columns."""

    def __init__(
        self,
        table: Table,
        survey: Table,
        by: Sequence[str],
        under: str = "by",
        errors: bool = False,
    ) -> None:
        """`under` is the option that `by` comes from. With `errors`, `se` is left to the caller."""
        self.table, self.survey, self._keeps_errors = table, survey, not errors
        self._used: dict[str, list[str]] = {}  # the survey's levels, by variable
        given = LongTargets(table)
        self.by = {
            name: found
            for name in by
            if (found := table.find(name)) and found.casefold() not in _OWN
        }
        for name in given.leave_out(used=["per", "se", *self.by.values()]):
            if survey.find(name) and len(set(given.texts(name))) > 1:
                raise SteelyardError(
                    f"{table.name} has targets for each {name}; list it under {under}, or remove "
                    "that column"
                )
        self._variables, self._levels = given.variables, given.levels
        self._pers = given.texts("per")
        self._values = {key: column.tolist() for key, column in given.amounts.items()}
        self._errors = given.errors() if "se" in given.names else None
        self._idle = set(self._idle_rows(given)) if "" in given.levels else set()

    def _idle_rows(self, given: LongTargets) -> Iterator[int]:
        """The rows that only head a variable's levels, or hold a remark."""
        for row, name in enumerate(given.variables):
            if given.levels[row] or given.has_amount(row):
                continue
            if given.variables[row + 1 : row + 2] == [name] and given.levels[row + 1]:
                yield row
            elif " " in name and not self.survey.find(name):
                self.table.notes.append(f"{self.table.name}: left out the note {name[:40]!r}")
                yield row

    @property
    def names(self) -> set[str]:
        """The variables and household columns, as the table spells them."""
        return {*self._variables, *self._pers}

    def targets(self, rows: Sequence[int], blanks: str, faults: Faults) -> list[Target]:
        """The targets in these rows, leaving out those at fault."""
        rows = [row for row in rows if row not in self._idle] if self._idle else rows
        spellings = dict.fromkeys([self._variables[row] for row in rows])
        names = {name: self._column(name, faults) for name in spellings}
        own: dict[tuple[str, str], list[int]] = {}
        for row in rows:
            if name := names[self._variables[row]]:
                own.setdefault((name, self._pers[row]), []).append(row)
        targets = []
        for (name, per), places in own.items():
            with faults:
                targets.append(self._complete_target(name, per, places, blanks))
        return targets

    def _complete_target(self, name: str, per: str, rows: list[int], blanks: str) -> Target:
        columns = {key: [column[row] for row in rows] for key, column in self._values.items()}
        labels = [self._levels[row] for row in rows]
        try:
            target = self._target(name, labels, columns, blanks)
            if self._errors is not None and self._keeps_errors and self._errors[rows].any():
                errors = {self._levels[row]: self._errors[row] for row in rows}
                target = _with_errors(target, errors)
        except ValueError as error:
            raise SteelyardError(f"{self.table.name}: {error}") from None
        if not per:
            return target
        variable = attrs.evolve(target.variable, per="*".join(self.survey.crossing(per)))
        return attrs.evolve(target, variable=variable)

    def labels(self, name: str) -> list[str]:
        """Each row's label in a column of `by`; empty ones if the table lacks it."""
        return (
            texts_of(self.table.cells(self.by[name])) if name in self.by else [""] * len(self.table)
        )

    def errors(self, rows: Iterable[int], name: str, labels: Sequence[str]) -> list[float]:
        """The `se` of these levels of a variable in these rows, with 0 for none."""
        if self._errors is None:
            return [0.0] * len(labels)
        own = [row for row in rows if self.survey.find(self._variables[row]) == name]
        found = {self._levels[row]: self._errors[row] for row in own}
        return [found[label] for label in labels]

    def _column(self, name: str, faults: Faults) -> str | None:
        """A variable as the survey spells it."""
        if name in self.survey.columns:
            return name
        if is_sum_word(name) and not self.survey.find(name):
            self.table.notes.append(f"{self.table.name}: left out the row of sums named {name!r}")
        elif not name:
            faults.append(
                f"{self.table.name}: a row has no variable; name one in every row, remove rows "
                "of sums, and give a population size as the option population"
            )
        else:
            with faults:
                return "*".join(self.survey.crossing(name))
        return None

    def _target(self, name: str, labels: list[str], columns: _Columns, blanks: str) -> Target:
        nothing = [math.nan] * len(labels)
        lower, upper = (columns.pop(key, nothing) for key in LIMITS)
        if not (lower is upper or np.isnan([lower, upper]).all()):
            return _ranged(name, labels, columns, lower, upper)
        amount, values = _amounts(name, labels, columns or {"total": nothing})
        unlabelled = not any(labels) and (amount != "total" or not self.table.find("level"))
        if unlabelled and len(set(values)) > 1:
            raise ValueError(f"{name} has several rows but no levels; name their column level")
        for k in (0, len(labels) - 1) if len(labels) > 2 else ():
            may_be_sum = is_sum_word(labels[k]) or (not labels[k] and blanks != "level")
            if may_be_sum and math.isclose(2 * values[k], sum(values), rel_tol=0.0025):
                self.table.notes.append(f"{self.table.name}: left out the row of sums for {name}")
                del labels[k], values[k]
                break
        if amount == "percent" and len(labels) > 1 and abs(sum(values) - 1) < _FRACTIONS:
            amount = "share"
            self.table.notes.append(
                f"{self.table.name}: read percentages that add up to 1 as fractions, which is how "
                "a spreadsheet holds them"
            )
        if blanks != "refuse" and len(labels) > 1:
            labels = [MISSING if self._means_blank(name, label) else label for label in labels]
        return _plain(name, labels, amount, values)

    def _means_blank(self, name: str, label: str) -> bool:
        """A word such as missing does, unless the survey has a level of that name."""
        if label.casefold() not in ("", "missing", MISSING):
            return False
        if name not in self._used:
            self._used[name] = self.survey.crossed(self.survey.crossing(name)).labels
        return label not in self._used[name]


def _amounts(name: str, labels: list[str], columns: _Columns) -> tuple[str, list[float]]:
    """The first of total, percent and share that is filled for every level."""
    for key, column in columns.items():
        if not math.isnan(sum(column)):
            return key, column
    key, column = min(columns.items(), key=lambda item: np.isnan(item[1]).sum())
    empty = [repr(label) for label, v in zip(labels, column, strict=True) if label and v != v]
    raise ValueError(f"the {key} of {name} {listing(empty)}".strip() + " is missing; fill it in")


def _plain(name: str, labels: list[str], amount: str, values: list[float]) -> Target:
    totals = dict(zip(labels, values, strict=True))
    for label, total in zip(labels, values, strict=True) if len(totals) < len(labels) else ():
        if total != totals[label]:
            raise ValueError(
                f"{name} {label!r} is listed twice, as {exact(total)} and {exact(totals[label])}; "
                "keep one"
            )
    if "" not in totals:
        if min(values) < 0:
            raise ValueError(
                f"{name} {labels[values.index(min(values))]!r} has a negative {amount}"
            )
        return Target(Variable(name, list(totals)), list(totals.values()), WHOLES[amount])
    if len(totals) > 1:
        raise ValueError(
            f"{name} has a row with no level beside rows with one; fill it in or remove it"
        )
    if amount != "total":
        raise ValueError(f"{name} has no level, so it is numeric and needs a total, not a {amount}")
    return Target(Variable(name, None), [totals[""]])


def _with_errors(target: Target, errors: dict[str, float]) -> Target:
    found = [errors.get(label, 0) for label in target.variable.labels or [""]]
    if target.ranges or not all(found) or not all(target.totals):
        raise ValueError(
            f"{target.variable.name} has an se, so every level needs one, and a target that is "
            "neither zero, a range nor for blanks"
        )
    return attrs.evolve(target, errors=np.abs(np.divide(found, target.totals)).tolist())


def _ranged(
    name: str, labels: list[str], columns: _Columns, lower: list[float], upper: list[float]
) -> Target:
    """A row with a limit may lie anywhere within its limits; its total, if any, is only shown."""
    given = columns.pop("total", [math.nan] * len(labels))
    if len(set(labels)) < len(labels) or not np.isnan(list(columns.values())).all():
        raise ValueError(f"{name} has lower or upper limits, so list each level once, as totals")
    totals, ranges = [], []
    for label, total, low, high in zip(labels, given, lower, upper, strict=True):
        known = [end for end in (low, high) if not math.isnan(end)]
        if low > high or total < low or total > high:
            raise ValueError(f"{name} {label!r} must have lower, total and upper in that order")
        totals.append(sum(known) / len(known) if known and math.isnan(total) else total)
        ranges.append((np.fmax(low, -np.inf), np.fmin(high, np.inf)) if known else (total, total))
    return attrs.evolve(
        _plain(name, labels, *_amounts(name, labels, {"total": totals})), ranges=ranges
    )
