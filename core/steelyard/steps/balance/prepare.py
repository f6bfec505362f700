"""From a `balance` step's tables to a plan, matching labels once."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from steelyard.errors import Faults, SteelyardError, UsageError, suggestion
from steelyard.numerics import Floats, Integers
from steelyard.options import alternatives, options_of
from steelyard.results import Result
from steelyard.steps.balance import targets
from steelyard.steps.balance.identities import accounts, partial_family, supply_and_use
from steelyard.steps.balance.layout import Layout
from steelyard.steps.balance.listed import block_family, fixed_cells
from steelyard.steps.balance.margins import reconciled
from steelyard.steps.balance.matching import family_of
from steelyard.steps.balance.plan import BalancePlan
from steelyard.steps.balance.read import layout_of
from steelyard.steps.balance.system import Family, System
from steelyard.tables.matrix import is_array
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


def resolved(source: Any, role: str, context: Context) -> Any:
    """A `Table` or an array, from whatever an option names."""
    if is_array(source):
        return source
    found = context.resolve(source, role)
    if not isinstance(found, Result):
        return found
    return found.data if is_array(found.data) else Table.of(found.data, f"the {role}")


def layout_like(first: Layout, source: Any, role: str, context: Context) -> Layout:
    """A further table, in which the lines of the `first` are accounts even if they are blank."""
    labelled = (axis for axis in first.axes if not isinstance(axis.labels, range))
    known = {axis.name: dict.fromkeys(axis.labels, np.nan) for axis in labelled}
    return layout_of(resolved(source, role, context), role, known)


def prepare(step: Step, source: Any, context: Context) -> BalancePlan:
    """`source` is a `Table` or an array."""
    options, notes = step.options, list[str]()
    own_totals = isinstance(options.targets, str) and options.targets == "totals"
    given = [] if own_totals else targets.read_targets(options.targets, context)
    layouts = [layout_of(source, "data", targets.by_side(given))]
    if options.supply is not None:
        layouts.append(layout_like(layouts[0], options.supply, "supply", context))
    if own_totals:
        given = targets.from_sheet(layouts[0], notes)
    places: Integers = np.empty(0, dtype=np.int64)
    values = np.empty(0)
    if options.fixed is not None:
        layouts, places, values = fixed_cells(context.table(options.fixed, "fixed cells"), layouts)
    try:
        families = _families(given, layouts, (places, values), options.tolerance, notes)
    except SteelyardError as error:  # how the table was read may be the cause
        read = source.notes if isinstance(source, Table) else []
        raise SteelyardError("\nNote: ".join([str(error), *dict.fromkeys(read)])) from None
    if options.blocks is not None:
        families.append(block_family(context.table(options.blocks, "blocks"), layouts))
    before = layouts[0].cells if len(layouts) == 1 else np.concatenate([t.cells for t in layouts])
    system = System(layouts, families, _with_fixed(before, places, values))
    if system.se.any() and "se" not in getattr(step.method, "uses", ()):
        raise SteelyardError(
            f"some totals have an se, which {step.method_name} cannot use; remove it, or choose a "
            "method that can (`steelyard methods` lists them)"
        )
    data = _variances(step, layouts, context, notes)
    return BalancePlan(
        method=step.method,
        method_name=step.method_name,
        tolerance=options.tolerance,
        flip_signs=bool(options.flip_signs),
        system=system,
        before=before,
        fixed=places,
        held=_held(places, data, system, notes),
        data=data,
        warnings=notes,
    )


def _with_fixed(cells: Floats, places: Integers, values: Floats) -> Floats:
    if len(places):
        cells = cells.copy()
        cells[places] = values
    return cells


def _held(fixed: Integers, data: dict[str, Floats], system: System, notes: list[str]) -> Integers:
    """The fixed cells, and those of no variance."""
    held, cells = fixed, system.cells
    for variances in data.values():
        if len(idle := np.flatnonzero((variances > 0) & (cells == 0))):
            notes.append(f"zeros stay zero whatever their variance: {system.named_cells(idle)}")
        held = np.union1d(held, np.flatnonzero((variances == 0) & (cells != 0)))
    return held


def _families(
    given: list[targets.Given],
    layouts: list[Layout],
    fixed: tuple[Integers, Floats],
    tolerance: float,
    notes: list[str],
) -> list[Family]:
    if len(layouts) > 1:
        use, supply = layouts
        identities = supply_and_use(use, supply, notes)
        return identities + [partial_family(own, use, supply, notes) for own in given]
    if not given:
        return [accounts(layouts[0], notes)]
    margins, faults = [], Faults()
    for own in given:
        with faults:
            margins.append(family_of(own, layouts[0], notes))
    faults.refuse()
    wholes, known = [own.whole for own in given], (layouts[0].coordinates(fixed[0]), fixed[1])
    return reconciled(margins, wholes, layouts[0].cells, known, tolerance, notes)


def _variances(
    step: Step, layouts: list[Layout], context: Context, notes: list[str]
) -> dict[str, Floats]:
    """The method's options that name a table, cell by cell."""
    found = {}
    for name, option in options_of(type(step.method)).items():  # type: ignore[arg-type]
        source = getattr(step.method, name)
        words = [word for hint in alternatives(option.type) for word in typing.get_args(hint)]
        if option.reads != "variances" or source is None:
            continue
        if isinstance(source, str) and source in words:
            continue
        if isinstance(source, str) and source.replace("-", "").replace("_", "").isalpha():
            raise UsageError(f"{name} {source!r} is no file; {suggestion(source, words)}")
        sources = [source] if len(layouts) == 1 else _use_and_supply(source, name)
        pairs = zip(layouts, sources, strict=True)
        found[name] = np.concatenate([_cell_variances(*p, name, context, notes) for p in pairs])
    return found


def _use_and_supply(source: Any, name: str) -> list[Any]:
    if not (isinstance(source, Mapping) and source.keys() == {"use", "supply"}):
        raise UsageError(
            f'with supply, {name} needs a table for each: {{ use = "...", supply = "..." }}'
        )
    return [source["use"], source["supply"]]


def _cell_variances(
    layout: Layout, source: Any, name: str, context: Context, notes: list[str]
) -> Floats:
    other = layout_like(layout, source, name, context)
    variances = layout.aligned(other, notes)
    if len(bad := np.flatnonzero(~((variances >= 0) & (variances < np.inf)))):
        raise SteelyardError(
            f"{other.name} is negative or not finite in {layout.named(bad)}; mend it"
        )
    return variances
