"""From a step's data to the real columns and rows that may be learned from."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from steelyard.errors import Faults, SteelyardError, counted, listing
from steelyard.results import Result
from steelyard.steps.synthesize.columns import Column, Numbers
from steelyard.steps.synthesize.discretion import quoting_only
from steelyard.steps.synthesize.identifiers.owners import owners_of
from steelyard.steps.synthesize.identifiers.search import search
from steelyard.steps.synthesize.options import SynthesizeOptions
from steelyard.steps.synthesize.overlap import refuse_overlap
from steelyard.steps.synthesize.rows import People, Rows
from steelyard.steps.synthesize.source import Weighted, weighted
from steelyard.tables.expressions import derived
from steelyard.tables.expressions.syntax import columns_in, parsed
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context

MOST_COLUMNS, MOST_CELLS = 1000, 200_000_000


@attrs.frozen(eq=False)
class Real:
    table: Table
    columns: list[Column]
    rows: Rows
    people: People
    owner: str | None  # the column whose rows count as one person
    formulas: dict[str, str]  # the derived columns that are worked out from synthetic ones
    order: list[str]  # the output's columns
    left_out: dict[str, str]  # the others, each with the reason
    warnings: list[str]
    holdout: Rows | None = None  # the rows of another table

    @property
    def identifiers(self) -> list[str]:
        return [name for name, reason in self.left_out.items() if reason == "identifier"]


def read_real(source: Result | Table, options: SynthesizeOptions, context: Context) -> Real:
    real = _read(weighted(source, options), options)
    if options.holdout is None or options.share_aside is not None:
        return real
    holdout = _holdout(context.resolve(options.holdout, "holdout"), real.columns, options)
    refuse_overlap(real.rows, holdout)
    return attrs.evolve(real, holdout=holdout)


def _read(source: Weighted, options: SynthesizeOptions) -> Real:
    with quoting_only(source.table.columns, options.expressions):
        table = derived(source.table, options.derive)
    ids = table.select(options.id)
    declared = _declared(table, options, ids)
    asked = list(dict.fromkeys(table.select(options.columns))) or list(table.columns)
    spent = [name for name in asked if name in source.spent]
    chosen = [name for name in asked if name not in spent]
    _refuse_large(len(chosen), max(len(table), options.n or 0))
    others = [name for name in table.columns if name not in asked and name not in source.spent]
    with quoting_only(table.columns, ()):
        found = search(table, chosen, others, declared, [*ids, *source.clusters])
    clusters = set(source.clusters) - set(ids)
    owners = owners_of(found.keys, found.values, ids, clusters, options.min_count)
    if owners.key is None and found.markers:
        markers = dict.fromkeys(found.markers, True)
        owners = owners_of(markers, found.values, (), (), options.min_count)
    order = [name for name in chosen if name not in found.keys]
    identifiers = [name for name in chosen if name in found.keys]
    warnings = _left_out([n for n in identifiers if n not in ids], spent if options.columns else [])
    if not order:
        told = warnings[0] if warnings else "give more than its weights and ids"
        raise SteelyardError(f"{table.name} has no column to synthesize; {told}")
    formulas = _formulas(table, options.derive, order)
    columns = [found.columns[name] for name in order if name not in formulas]
    numbers = [c.name for c in columns if isinstance(c, Numbers) and c.name not in declared]
    return Real(
        table,
        columns,
        Rows([found.values[column.name] for column in columns], source.weights),
        People(source.weights, owners.units, options.min_count),
        owners.key,
        formulas,
        order,
        dict.fromkeys(spent, "survey design") | dict.fromkeys(identifiers, "identifier"),
        [*warnings, *source.warnings(numbers), *owners.warnings()],
    )


def _declared(table: Table, options: SynthesizeOptions, ids: list[str]) -> dict[str, str]:
    """How the user says that columns are to be taken."""
    declared = dict.fromkeys(table.select(options.categorical), "categorical")
    if both := [name for name in table.select(options.numeric) if name in declared]:
        raise SteelyardError(f"{listing(both)} cannot be both categorical and numeric; choose one")
    declared |= dict.fromkeys(table.select(options.numeric), "numeric")
    if both := [name for name in ids if name in declared]:
        raise SteelyardError(
            f"{listing(both)} cannot be both an id, which is left out, and {declared[both[0]]}, "
            "which is kept; choose one"
        )
    return declared


def _left_out(identifiers: list[str], weights: list[str]) -> list[str]:
    told = []
    if identifiers:
        told.append(
            f"left out as identifiers or free text: {listing(identifiers, len(identifiers))}. If "
            "one holds amounts or shared codes, list it under numeric or categorical"
        )
    if weights:
        told.append(f"the output is self-weighting, so it leaves out {listing(weights)}")
    return told


def _formulas(table: Table, derive: dict[str, str], order: list[str]) -> dict[str, str]:
    """The derived columns of the output whose inputs are in it too."""
    needs = {name: set(columns_in(table, parsed(text))) for name, text in derive.items()}
    return {
        name: text
        for name, text in derive.items()
        if name in order and needs[name] and needs[name] <= set(order)
    }


def _refuse_large(columns: int, rows: int) -> None:
    if columns > MOST_COLUMNS or columns * rows > MOST_CELLS:
        raise SteelyardError(
            f"{counted(rows, 'row')} of {counted(columns, 'column')} pass the limit of "
            f"{MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells; choose fewer columns or rows"
        )


def _holdout(source: Result | Table, columns: list[Column], options: SynthesizeOptions) -> Rows:
    given = weighted(source, options)
    table, faults, values = given.table, Faults(), []
    missing = {name: text for name, text in options.derive.items() if not table.find(name)}
    with quoting_only([*table.columns, *(c.name for c in columns)], options.expressions):
        table = derived(table, missing)
        for column in columns:
            with faults:
                values.append(column.read(table))
        faults.refuse()
    return Rows(values, given.weights).take(given.weights > 0)
