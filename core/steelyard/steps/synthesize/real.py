"""From a step's data to the real columns and rows that may be learned from."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs
import numpy as np

from steelyard.activity import progress
from steelyard.design.declared import WEIGHT_COLUMNS, declared_design
from steelyard.design.options import DesignOptions
from steelyard.errors import Faults, SteelyardError, counted, listing
from steelyard.numerics import Floats
from steelyard.results import Result
from steelyard.steps.survey import Survey
from steelyard.steps.synthesize.columns import FEW, Column, Dates, Numbers, read_column
from steelyard.steps.synthesize.discretion import quoting_only
from steelyard.steps.synthesize.identifiers import is_identifier, owners
from steelyard.steps.synthesize.names import (
    AMOUNT,
    CODES,
    LIKELY_ID,
    SURELY_ID,
    holds_contacts,
    holds_personal_details,
    named,
)
from steelyard.steps.synthesize.options import SynthesizeOptions
from steelyard.steps.synthesize.overlap import refuse_overlap
from steelyard.steps.synthesize.rows import People, Rows
from steelyard.steps.synthesize.structure import structural_ids
from steelyard.tables.expressions import derived
from steelyard.tables.expressions.syntax import columns_in, parsed
from steelyard.tables.strays import refuse_strays
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context

MOST_COLUMNS, MOST_CELLS = 300, 200_000_000


@attrs.frozen(eq=False)
class Real:
    table: Table
    columns: list[Column]
    rows: Rows
    people: People
    holdout: Rows | None  # those of another table
    formulas: dict[str, str]  # the derived columns that are worked out from synthetic ones
    order: list[str]  # the output's columns
    left_out: dict[str, str]  # the others, each with the reason
    warnings: list[str]


def read_real(source: Result | Table, options: SynthesizeOptions, context: Context) -> Real:
    table, weights, left_out, clusters = _weighted(source, options)
    with quoting_only(table.columns, options.expressions):
        table, warnings = derived(table, options.derive), []
    declared = dict.fromkeys(table.select(options.categorical), "categorical")
    if both := [name for name in table.select(options.numeric) if name in declared]:
        raise SteelyardError(f"{listing(both)} cannot be both categorical and numeric; choose one")
    declared |= dict.fromkeys(table.select(options.numeric), "numeric")
    chosen = list(dict.fromkeys(table.select(options.columns))) or list(table.columns)
    if options.columns and (lost := [name for name in chosen if name in left_out]):
        warnings.append(f"the output is self-weighting, so it leaves out {listing(lost)}")
    others = [name for name in table.columns if name not in chosen and name not in left_out]
    left_out = {name: reason for name, reason in left_out.items() if name in chosen}
    chosen = [name for name in chosen if name not in left_out]
    _refuse_large(len(chosen), max(len(table), options.n or 0))
    warnings += _about_weights(weights)
    with quoting_only(table.columns, ()):
        read, found, keys = _read(table, chosen, others, declared, clusters)
    keys, amounts = _with_structure(read, found, keys, declared)
    units = owners(keys, found, clusters, options.min_count, warnings)
    if units is None:
        units = owners(dict.fromkeys(amounts, True), found, (), options.min_count, warnings)
    columns = [read[name] for name in chosen if name not in keys]
    values = [found[column.name] for column in columns]
    if ids := [name for name in chosen if name in keys]:
        left_out |= dict.fromkeys(ids, "identifier")
        warnings.insert(
            0,
            f"left out as identifiers or free text: {listing(ids, len(ids))}. If one holds "
            "amounts or shared codes, list it under numeric or categorical",
        )
    order, formulas = [column.name for column in columns], {}
    if not order:
        told = warnings[0] if warnings else "give more than its weights"
        raise SteelyardError(f"{table.name} has no column to synthesize; {told}")
    for name, text in options.derive.items():
        needs = columns_in(table, parsed(text))
        if name in order and needs and set(needs) <= set(order):
            formulas[name] = text
    modelled = [k for k, name in enumerate(order) if name not in formulas]
    columns, rows = [columns[k] for k in modelled], Rows([values[k] for k in modelled], weights)
    holdout = None
    if options.holdout is not None and options.share_aside is None:
        holdout = _holdout(context.resolve(options.holdout, "holdout"), columns, options)
        refuse_overlap(rows, holdout)
    people = People(weights, units, options.min_count)
    return Real(table, columns, rows, people, holdout, formulas, order, left_out, warnings)


def _about_weights(weights: Floats) -> Iterator[str]:
    if unused := int((weights == 0).sum()):
        yield f"nothing is learned from the {counted(unused, 'row')} of weight 0"
    if weights.max() > max(0.05 * weights.sum(), 5 * weights.mean()):
        yield (
            "one row has over a twentieth of all the weight, so many synthetic rows will resemble "
            "it; trim the weights"
        )


def _refuse_large(columns: int, rows: int) -> None:
    if columns > MOST_COLUMNS or columns * rows > MOST_CELLS:
        raise SteelyardError(
            f"{counted(rows, 'row')} of {counted(columns, 'column')} pass the limit of "
            f"{MOST_COLUMNS} columns and {MOST_CELLS:,} cells; choose fewer columns or rows"
        )


def _weighted(
    source: Result | Table, options: SynthesizeOptions
) -> tuple[Table, Floats, dict[str, str], list[str]]:
    """The table, its weights, the columns that only serve those, and its clusters."""
    if isinstance(source, Result) and isinstance(last := source.steps()[-1], Survey):
        if options.weight:
            raise SteelyardError("this survey already carries its weights; remove weight")
        table, given = last.microdata.table, [step.entry()["options"] for step in last.steps()]

        def listed(*keys: str) -> list[str]:
            found = [own[key] for own in given for key in keys if own.get(key)]
            return table.select(n for f in found for n in ([f] if isinstance(f, str) else f))

        spent = [*listed("weight", "replicate_weights", "fpc"), *WEIGHT_COLUMNS]
        weights, clusters = last.microdata.weighting.weights, listed("cluster", "same_within")
        if (weights < 0).any():
            raise SteelyardError(
                f"{counted(int((weights < 0).sum()), 'row')} of {last.name} weigh less than zero, "
                "which no number of synthetic rows can stand for; calibrate with bounds"
            )
        return table, weights, dict.fromkeys(spent, "survey design"), clusters
    if isinstance(source, Result) and source.steps()[-1].kind.gives not in ("frame", "microdata"):
        raise SteelyardError(f"the result of {source.steps()[-1].name} is not microdata")
    table = source if isinstance(source, Table) else source.as_table("data")
    faults = Faults()
    with quoting_only([*table.columns, options.weight or ""], options.expressions):
        if table.origin.path:
            refuse_strays(table)
        weighed = derived(table, options.derive) if options.weight in options.derive else table
        weights = declared_design(weighed, DesignOptions(weight=options.weight), faults).weights
        faults.refuse()
    spent = [weighed.column(options.weight), *WEIGHT_COLUMNS] if options.weight else []
    return table, weights, dict.fromkeys(spent, "survey design"), []


def _read(
    table: Table,
    chosen: list[str],
    others: list[str],
    declared: dict[str, str],
    clusters: list[str],
) -> tuple[dict[str, Column], dict[str, Floats], dict[str, bool]]:
    """Columns and their values, and the identifiers among them as `owners` takes them."""
    columns, values, keys, faults = {}, {}, {}, Faults()
    likely = [*clusters, *(name for name in table.columns if named(LIKELY_ID, name))]
    room = min(MOST_COLUMNS, max(MOST_CELLS // 10 // len(table), 2))
    names = list(dict.fromkeys([*chosen, *likely, *others[:room]]))
    for name in (names[k] for k in progress(range(len(names)), "Reading columns")):
        series, free = table.series(name), name not in declared
        sure = free and (name in clusters or named(SURELY_ID, name))
        contacts = free and holds_contacts(series)
        known = sure or contacts or (free and holds_personal_details(name, series))
        kind = declared.get(name, "categorical" if known or named(CODES, name) else None)
        # A column that was not chosen cannot be at fault, but may still say whose each row is.
        with faults if name in chosen else Faults():
            own = table if name in chosen else attrs.evolve(table, notes=[])
            columns[name], values[name] = read_column(own, name, kind)
            if known or (free and is_identifier(columns[name], values[name])):
                personal = contacts and series.nunique() > FEW  # and not a few offices
                keys[name] = sure or personal or named(LIKELY_ID, name)
    faults.refuse()
    return columns, values, keys


def _with_structure(
    columns: dict[str, Column],
    values: dict[str, Floats],
    keys: dict[str, bool],
    declared: dict[str, str],
) -> tuple[dict[str, bool], list[str]]:
    """All the identifiers, and the amounts that stay but mark a panel's members as an id would."""
    dates = [name for name, column in columns.items() if isinstance(column, Dates)]
    keys, amounts = dict(keys), []
    for name, groups in structural_ids(values, keys, dates).items():
        amount = isinstance(columns[name], Numbers) and (
            named(AMOUNT, name) or np.nansum(values[name] % 1) > 0
        )
        if name in keys or not (amount or name in declared):
            keys[name] = True
        elif groups.waves and name not in declared:
            amounts.append(name)
    return keys, amounts


def _holdout(source: Result | Table, columns: list[Column], options: SynthesizeOptions) -> Rows:
    table, weights, _, _ = _weighted(source, options)
    missing = {name: text for name, text in options.derive.items() if not table.find(name)}
    faults, values = Faults(), []
    with quoting_only([*table.columns, *(c.name for c in columns)], options.expressions):
        table = derived(table, missing)
        for column in columns:
            with faults:
                values.append(column.read(table))
        faults.refuse()
    return Rows(values, weights).take(weights > 0)
