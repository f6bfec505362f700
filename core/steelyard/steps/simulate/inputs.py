"""Reading the history, the frame and the known values into codes that agree with each other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from steelyard.auxiliaries.likely import ALIVE, is_simulated
from steelyard.errors import Faults, SteelyardError, counted, listing
from steelyard.numerics import Flags, Integers
from steelyard.options import options_of
from steelyard.results import Result
from steelyard.steps.calibrate.target_table import targets_of
from steelyard.steps.simulate.calendar import Calendar, read_calendar
from steelyard.steps.simulate.coding import Coding, id_ranks
from steelyard.steps.simulate.declared import DeclaredTables
from steelyard.steps.simulate.options import SimulateOptions
from steelyard.steps.simulate.problem import BLANK, Codes, Declared
from steelyard.steps.simulate.records import Records
from steelyard.tables.expressions import derived
from steelyard.tables.strays import refuse_strays
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


@attrs.frozen(eq=False)
class Inputs:
    options: SimulateOptions
    variables: list[str]
    static: list[str]
    codings: dict[str, Coding]  # of those and of the traits
    groups: list[tuple[str, ...]]
    history: Records
    frame: Records | None
    known: Records | None
    targets: Table | None
    tables: dict[int, Declared]
    calendar: Calendar

    @property
    def periods(self) -> list[int]:
        return self.calendar.periods

    def through(self, periods: list[int]) -> Inputs:
        return attrs.evolve(self, calendar=attrs.evolve(self.calendar, periods=periods))


def read_inputs(step: Step, source: Result | Table, context: Context) -> Inputs:
    options: SimulateOptions = step.options
    tables = {"history": source if isinstance(source, Table) else source.as_table("history")}
    for role, given in (("frame", options.frame), ("known", options.known)):
        if given is not None:
            tables[role] = context.table(given, role)
    tables = {role: _recoded(table, role, options) for role, table in tables.items()}
    variables, static = _names(tables["history"], options)
    targets = None if options.targets is None else targets_of(options.targets, context)
    declared = DeclaredTables(getattr(step.method, "tables", None), variables, static, context)
    groups, traits = _traits(step, tables, variables)
    codings = {name: declared.coding(name) for name in [*variables, *static]}
    codings |= {name: Coding(name) for name in traits if name not in codings}
    for name in traits:
        if "frame" in tables and name not in static:  # the frame's spelling is the one to show
            _trait(tables["frame"], codings[name])
    calendar, times = read_calendar(options, tables, targets)
    faults, records = Faults(), dict[str, Records]()
    ranks = id_ranks(list(tables.values()), options.id)
    for (role, table), household in zip(tables.items(), ranks, strict=True):
        with faults:
            values, rows = _values(table, codings, variables, static), np.arange(len(table))
            own = {name: _trait(table, codings[name]) for name in traits}
            found = Records(table, rows, household, times[role], values, _alive(table), own)
            records[role] = _sorted(found, len(calendar.times), options)
    with faults:
        matched = declared.matched(codings)
    faults.refuse()
    history, frame, known = records["history"], records.get("frame"), records.get("known")
    return Inputs(
        options,
        variables,
        static,
        codings,
        groups,
        history,
        frame,
        known,
        targets,
        matched,
        calendar,
    )


def _traits(
    step: Step, tables: dict[str, Table], variables: list[str]
) -> tuple[list[tuple[str, ...]], list[str]]:
    """The crossings that the method reads, and the columns of those and of the geography."""
    history, frame = tables["history"], tables.get("frame", tables["history"])

    def crossing(name: str) -> tuple[str, ...]:
        parts = [name] if history.find(name) or frame.find(name) else name.split("*")
        return tuple(history.find(part.strip()) or frame.column(part.strip()) for part in parts)

    groups = list(map(crossing, _read_by(step.method)))
    grouping = [name for group in groups for name in group]
    if changing := [name for name in grouping if name in variables]:
        raise SteelyardError(f"{listing(changing)} changes, so it cannot define a group")
    geography = [name for name in (step.options.area, step.options.psu) if name and crossing(name)]
    return groups, geography + grouping


def _read_by(method: Any) -> list[str]:
    given = [getattr(method, o.name) for o in options_of(method.__class__).values() if o.reads]
    listed = [[value] if isinstance(value, str) else value for value in given]
    return [name for names in listed if isinstance(names, tuple | list) for name in names]


def _recoded(table: Table, role: str, options: SimulateOptions) -> Table:
    if is_simulated(table):
        raise SteelyardError(
            f"{table.name} is itself simulated, and its likeliest values would pass for observed "
            "ones; start from the same input as before, with more periods"
        )
    if table.origin.path:
        refuse_strays(table)
    if role == "history":
        return derived(table, options.derive)
    for name, text in options.derive.items():
        with Faults():  # it need not have the columns to derive from
            table = table if table.find(name) else derived(table, {name: text})
    return table


def _names(history: Table, options: SimulateOptions) -> tuple[list[str], list[str]]:
    variables, static = (
        list(dict.fromkeys(history.column(name) for name in history.expand(names)))
        for names in (options.variables, options.static)
    )
    variables = [name for name in variables if name != history.find(ALIVE)]
    own = [history.find(name or "") for name in (options.id, options.time)]
    places = [history.find(name or "") for name in (options.psu, options.area)]
    if twice := [n for n in variables if n in [*static, *own, *places]] + [*{*static} & {*own}]:
        raise SteelyardError(f"{listing(twice)} has two roles; leave it under one option")
    if amounts := [n for n in history.select(options.numeric) if n in [*variables, *static]]:
        raise SteelyardError(
            f"{listing(amounts)} is listed under numeric, but only categories can be simulated or "
            "predict; derive classes from it"
        )
    if not variables:
        raise SteelyardError(f"variables needs a column other than {ALIVE}")
    history.select(options.categorical)
    return variables, static


def _values(
    table: Table, codings: dict[str, Coding], variables: list[str], static: list[str]
) -> Codes:
    names, faults = [*variables, *static], Faults()
    values = np.full((len(names), len(table)), BLANK, dtype=np.uint8)
    for row, name in enumerate(names):
        if not table.find(name):
            continue
        with faults:
            coding, before = codings[name], len(codings[name].labels)
            values[row] = codes = coding.read(table, name, may_add=name in static).codes
            if not before and name in variables:
                coding.note_oddities(table, codes)
            if not coding.labels:
                raise SteelyardError(f"{table.name}: {name} is blank in every row")
            if len(coding.labels) >= BLANK:
                raise SteelyardError(
                    f"{table.name}: {name} has {len(coding.labels):,} categories, and the limit "
                    f"is {BLANK - 1}; derive fewer classes from it"
                )
            if before and (new := coding.labels[before:]):
                table.notes.append(
                    f"{table.name}: {name} has {counted(len(new), 'level')} that the history lacks "
                    f"({listing([repr(label) for label in new])}), so no effect was learned there"
                )
    faults.refuse()
    return values


def _trait(table: Table, coding: Coding) -> Integers:
    if not table.find(coding.name):
        return np.full(len(table), -1)
    return coding.read(table, coding.name, may_add=True).codes


def _alive(table: Table) -> Flags:
    return table.flags(ALIVE) != 0 if table.find(ALIVE) else np.ones(len(table), dtype=bool)


def _sorted(records: Records, times: int, options: SimulateOptions) -> Records:
    keys = records.household * times + records.time
    if (keys[1:] > keys[:-1]).all():
        return records
    order = np.argsort(keys, kind="stable")
    records, table = records.take(order), records.table
    if (twice := np.diff(keys[order], prepend=-1) == 0).any():
        twice &= ~np.roll(twice, 1)  # each is named once
        columns = [options.id, *[options.time] * bool(table.find(options.time))]
        raise SteelyardError(
            f"{table.name} has duplicate rows for {records.named(twice, *columns)}; keep one row "
            "for each household and wave"
        )
    return records
