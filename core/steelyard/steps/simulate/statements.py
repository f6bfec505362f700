"""Reading the targets: which totals hold where and when."""

from __future__ import annotations

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import Faults, SteelyardError, listing
from steelyard.numerics import Floats, Integers, sums_by
from steelyard.report.display import exact
from steelyard.steps.calibrate.target_table import TargetTable
from steelyard.steps.calibrate.targets import Target, advice
from steelyard.steps.simulate.geography import Geography
from steelyard.steps.simulate.inputs import Inputs
from steelyard.steps.simulate.totals import HOUSEHOLDS
from steelyard.tables.levels import texts_of
from steelyard.tables.table import Table
from steelyard.tables.targets import LIMITS, SHARE_ROUNDING, WHOLES

_READ = ("variable", "level", "se", "per", *WHOLES, *LIMITS)


@attrs.frozen(eq=False)
class Place:
    name: str
    depth: int  # 0 for the whole frame, and the most for a PSU
    psus: Integers


@attrs.frozen(eq=False)
class Stated:
    place: Place
    totals: Floats
    shares: bool = False
    errors: Floats | None = None


Statements = dict[tuple[int, str], list[Stated]]  # by time and variable


def statements_of(inputs: Inputs, geography: Geography, warnings: list[str]) -> Statements:
    table, options = inputs.targets, inputs.options
    if table is None:
        return {}
    columns = [*inputs.history.table.columns, *(inputs.frame or inputs.history).table.columns]
    names = Table.of(pd.DataFrame(dict.fromkeys([*columns, HOUSEHOLDS], ("",))), "the history")
    names.notes = table.notes
    by = [options.time, *geography.codings]
    given = TargetTable(table, names, by, under="area or psu", errors=True)
    cells = pd.DataFrame({name: given.labels(name) for name in by})
    unread = [name for name in table.columns if name.casefold() not in _READ]
    unread = [name for name in unread if name not in given.by.values()]
    _refuse_parts(table, unread, (inputs.frame or inputs.history).table)
    if not table.find(options.time) and len(inputs.periods) > 1:
        warnings.append(
            f"{table.name} has no column {options.time}, so its targets hold in the last period"
        )
    places, faults, unused = _Places(geography, cells, table), Faults(), set()
    reader, wanted = _Reader(inputs, given), {*inputs.variables, HOUSEHOLDS}
    others: dict[str, None] = {}
    found: Statements = {}
    for key, rows in cells.groupby(by if by[1:] else by[0], sort=True).indices.items():
        time, *labels = key if by[1:] else [key]
        when = inputs.calendar.places[time] if time else inputs.periods[-1]
        if when not in inputs.periods:
            unused.add(when)
            continue
        targets = given.targets(rows.tolist(), "refuse", faults)
        others |= {t.variable.name: None for t in targets if t.variable.name not in wanted}
        if not (targets := [t for t in targets if t.variable.name in wanted]):
            continue
        if not time and table.find(options.time):
            faults.append(f"{table.name}: a row has no {options.time}; fill it in")
        with faults:
            place = places.find(labels, any(any(target.totals) for target in targets))
            for target in targets if place else ():
                with faults:
                    assert place
                    stated = reader.stated(target, place, rows, inputs.calendar.labels[when])
                    found.setdefault((when, target.variable.name), []).append(stated)
    times = [inputs.calendar.labels[time] for time in sorted(unused)]
    reasons = [
        f"{listing(names)}, which {'are' if names[1:] else 'is'} not among {option}"
        for names, option in ((times, "periods"), (list(others), "variables"))
        if names
    ]
    if reasons and not (found or faults):
        faults.append(f"{table.name} has targets only for {', and for '.join(reasons)}")
    if unread and any("listed twice" in fault for fault in faults):
        faults.append(
            f"{table.name}: did not use the column {listing(unread)}; if it says where or when a "
            f"total holds, name it as in the frame ({listing(by)})"
        )
    faults.refuse()
    warnings += [f"{table.name}: did not use the targets for {reason}" for reason in reasons]
    return found


def _refuse_parts(targets: Table, unread: list[str], frame: Table) -> None:
    """The shares of one region must not pass for those of the whole frame."""
    for name in unread:
        if column := frame.find(name):
            label, held = texts_of(targets.cells(name))[0], set(texts_of(frame.cells(column)))
            if label and label in held and held - {label, ""}:
                raise SteelyardError(
                    f"{targets.name} has targets for {name} {label!r}, which is only part of the "
                    f"frame; give {column} as area or psu, or remove that column if they hold "
                    "for all"
                )


def as_shares(statements: Statements) -> Statements:
    return {key: [attrs.evolve(s, shares=True) for s in own] for key, own in statements.items()}


class _Places:
    def __init__(self, geography: Geography, cells: pd.DataFrame, table: Table) -> None:
        self.geography, self.table = geography, table
        self.levels = {
            name: coding.places(cells[name].unique().tolist(), table)
            for name, coding in geography.codings.items()
        }
        self.members = {
            name: pd.Series(codes).groupby(codes).indices for name, codes in geography.codes.items()
        }

    def find(self, labels: list[str], needed: bool) -> Place | None:
        """None for a place with neither households nor a total above zero."""
        given = {name: label for name, label in zip(self.levels, labels, strict=True) if label}
        name = ", ".join(f"{column} {label!r}" for column, label in given.items())
        if not given:
            return Place("", 0, np.arange(len(self.geography.area)))
        inner = list(given)[-1]
        psus = self.members[inner].get(self.levels[inner][given[inner]], np.empty(0, dtype=int))
        for column, label in list(given.items())[:-1]:
            psus = psus[self.geography.codes[column][psus] == self.levels[column][label]]
        depth = list(self.levels).index(inner) + 1
        if depth == 2 and len(psus) > 1:
            raise SteelyardError(f"{self.table.name}: {name} is in several areas; say which")
        if needed and not len(psus):
            raise SteelyardError(
                f"{self.table.name} has targets for {name}, where the frame has no household; "
                "correct the label or remove them"
            )
        return Place(name, depth, psus) if len(psus) else None


class _Reader:
    def __init__(self, inputs: Inputs, given: TargetTable) -> None:
        self.inputs, self.given = inputs, given
        self.levels: dict[tuple[str, ...], dict[str, int]] = {}

    def stated(self, target: Target, place: Place, rows: Integers, period: str) -> Stated:
        table, name, labels = self.given.table, target.variable.name, target.variable.labels
        where = f"{name} in {place.name + ' in ' if place.name else ''}{period}"
        errors = self.given.errors(rows, name, labels or [""])
        if not target.whole and any(abs(total - round(total)) > 1e-6 for total in target.totals):
            table.notes.append(f"{table.name}: rounded the totals of {name} to whole households")
        if target.ranges or target.variable.per:
            raise SteelyardError(f"{table.name}: simulate cannot use lower, upper or per; use se")
        if name == HOUSEHOLDS and name not in self.inputs.variables:
            if labels or target.totals[0] < 0 or any(errors):
                raise SteelyardError(
                    f"{table.name}: {where} must be one total, not negative, with no level or se"
                )
            return Stated(place, np.array(target.totals))
        if not labels:
            raise SteelyardError(f"{table.name}: {where} has no level; give a total for each")
        coding = self.inputs.codings[name]
        if (key := (name, *labels)) not in self.levels:
            self.levels[key] = coding.places(labels, table)
        codes, amounts = [self.levels[key][label] for label in labels], target.totals
        if odd := [repr(a) for a, k, t in zip(labels, codes, amounts, strict=True) if k < 0 and t]:
            raise SteelyardError(
                f"{table.name}: {name} has the unknown category {listing(odd)}; in "
                f"{coding.source} it has {listing([repr(label) for label in coding.labels], 12)}"
            )
        if len(set(codes) - {-1}) < len(coding.labels):
            table.notes.append(f"{table.name}: a level of {name} with no target was given zero")
        gap = abs(sum(amounts) / target.whole - 1) if target.whole else 0
        if gap > SHARE_ROUNDING * (1 + 1e-9):
            raise SteelyardError(
                f"{table.name}: the targets for {where} add up to {exact(sum(amounts))}, not "
                f"{exact(target.whole or 0)}; {advice(target, sum(amounts))}"
            )
        if gap > 1e-9:
            table.notes.append(f"{table.name}: scaled the shares of {name} to add up")

        def spread(values: list[float]) -> Floats:
            return sums_by(np.add(codes, 1), np.array(values), len(coding.labels) + 1)[1:]

        if np.count_nonzero(errors) == 1:
            raise SteelyardError(
                f"{table.name}: only one level of {where} has an se, but the levels add up to "
                "the number of households; give it for at least two"
            )
        varied = spread(errors) if any(errors) else None
        return Stated(place, spread(amounts), bool(target.whole), varied)
