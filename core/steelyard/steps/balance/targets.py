"""Reading a table's targets, and matching them to its rows, columns or dimensions."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import Faults, SteelyardError, listing, suggestion
from steelyard.numerics import Floats, Integers, sums_by
from steelyard.report.display import exact
from steelyard.steps.balance.layout import Axis, Layout
from steelyard.steps.balance.read import numbers
from steelyard.steps.balance.sheet import SIDES, Sheet
from steelyard.steps.balance.system import Family, margin
from steelyard.steps.balance.total_lines import is_bare_total
from steelyard.tables.levels import label_of
from steelyard.tables.table import Table
from steelyard.tables.targets import LIMITS, WHOLES, LongTargets, crossed_label

MOST_TOTALS = 50_000_000


@attrs.frozen(eq=False)
class Given:
    """One variable's targets as the user wrote them. An array has no labels."""

    variable: Any
    labels: list[str] | None
    totals: Floats
    se: Floats | None = None
    whole: float | None = None  # what they add up to, if they are shares


def from_mapping(targets: Mapping[Any, Any]) -> list[Given]:
    found = []
    for variable, totals in targets.items():
        labels = None
        if isinstance(totals, pd.DataFrame):
            totals = totals.stack()
        if isinstance(totals, Mapping | pd.Series):
            keys = totals.index.tolist() if isinstance(totals, pd.Series) else totals
            labels = list(map(crossed_label, keys))
            totals = totals.to_numpy() if isinstance(totals, pd.Series) else list(totals.values())
        found.append(Given(variable, labels, numbers(totals, f"the targets for {variable}")))
    return found


def from_table(table: Table) -> list[Given]:
    given = LongTargets(table, required=("variable", "level"))
    if ranges := [given.names[key] for key in LIMITS if key in given.names]:
        raise SteelyardError(
            f"{table.name}: no balancer can use {listing(ranges)}; give se instead"
        )
    given.leave_out(used=["se"])
    variables, levels = pd.Series(given.variables), pd.Series(given.levels)
    amounts, se = given.amounts, given.errors()
    found = []
    for variable, rows in variables.groupby(variables.str.casefold(), sort=False).indices.items():
        key = min(amounts, key=lambda key: np.isnan(amounts[key][rows]).sum())
        blank = np.isnan(amounts[key][rows]).all()
        if not "".join(levels[rows]) and (blank or not variable or is_bare_total(variable)):
            table.notes.append(
                f"{table.name}: left out {variables[rows[0]][:40]!r}, which is no target"
            )
            continue
        own = se[rows] if se[rows].any() else None
        labels = levels[rows].tolist()
        found.append(Given(variables[rows[0]], labels, amounts[key][rows], own, WHOLES[key]))
    return found


def from_sheet(layout: Layout, notes: list[str]) -> list[Given]:
    """The table's own total row and column."""
    stated = layout.dress.stated if isinstance(layout.dress, Sheet) else (None, None)
    found = []
    for k, (side, totals) in enumerate(zip(SIDES, stated, strict=True)):
        if totals is not None:
            empty = ~layout.shaped(layout.cells).any(axis=1 - k)
            totals = np.where(np.isnan(totals) & empty, 0, totals)
            found.append(Given(side, list(layout.axes[k].labels), totals))
    if not found:
        raise SteelyardError(
            f"{layout.name} has no total row or column to take as targets; add one labelled Total"
        )
    if len(found) == 1:
        notes.append(f"{layout.name} has only {found[0].variable} totals, so only those are met")
    return found


def by_side(given: Sequence[Given]) -> dict[str, dict[str, float]]:
    return {
        str(own.variable).casefold(): dict(zip(own.labels, own.totals.tolist(), strict=True))
        for own in given
        if own.labels and own.totals.ndim == 1
    }


def axes_of(variable: Any, layout: Layout) -> tuple[int, ...]:
    """The axes that a name, a number, a crossing such as `sex*age` or a tuple of those means."""
    names = [axis.name.casefold() for axis in layout.axes]
    places = {name: k for k, name in enumerate(names)}
    if len(names) == 2:
        places = {"row": 0, "rows": 0, "column": 1, "columns": 1, "col": 1} | places
    parts = variable if isinstance(variable, tuple) else [variable]
    if isinstance(variable, str) and variable.casefold() not in places:
        parts = variable.split("*")
    axes = []
    for part in parts:
        key = label_of(part).casefold()
        if key not in places and not (key.isdigit() and int(key) < len(names)):
            hint = suggestion(key, [axis.name for axis in layout.axes])
            raise SteelyardError(f"the targets name {part!r}, which {layout.name} lacks; {hint}")
        axes.append(places[key] if key in places else int(key))
    if not axes or len(set(axes)) < len(axes):
        raise SteelyardError(f"the targets for {variable!r} must name each dimension once")
    return tuple(axes)


def family_of(given: Given, layout: Layout, notes: list[str]) -> Family:
    """A total for every level. One that holds only zeros may go without."""
    axes = axes_of(given.variable, layout)
    own = [layout.axes[k] for k in axes]
    shape, noun = tuple(map(len, own)), "*".join(axis.name for axis in own)
    if math.prod(shape) > MOST_TOTALS:
        raise SteelyardError(f"{noun} has over {MOST_TOTALS:,} levels; cross fewer dimensions")
    unlabelled = all(isinstance(axis.labels, range) for axis in own)
    if given.labels is None or (unlabelled and not all(map(_is_position, given.labels))):
        totals = given.totals.ravel()
        if np.squeeze(given.totals).shape not in (
            np.squeeze(np.empty(shape, bool)).shape,
            (math.prod(shape),),
        ):
            raise SteelyardError(
                f"the targets for {noun} have the shape {given.totals.shape}, but {layout.name} "
                f"needs {shape}"
            )
        if not unlabelled or given.labels:
            notes.append(f"the targets for {noun} were matched by position, for want of labels")
        family = margin(layout, axes, totals, given.se)
        require_finite(totals, family.labels(np.flatnonzero(~np.isfinite(totals))), noun)
        return family
    ids = _ids(given.labels, own, notes)
    known, faults = ids >= 0, Faults()
    ignored = _total_lines(layout, axes)
    strays = [given.labels[k] for k in np.flatnonzero(~known)]
    if sums := [
        repr(label) for label in strays if label in ignored or not label or is_bare_total(label)
    ]:
        notes.append(f"left out the target for {noun} {listing(sums)}, a sum of others")
    if strays := [label for label in strays if repr(label) not in sums]:
        hint = suggestion(strays[0], own[0].named(range(shape[0]))) if len(own) == 1 else "mend it"
        faults.append(f"{layout.name} has no {noun} {listing(list(map(repr, strays)))}; {hint}")
    totals, se = combined(given, ids, math.prod(shape), noun)
    for k in np.flatnonzero(~known) if se is None else ():
        label, aim = given.labels[k], given.totals[k]
        parts = np.nansum(totals[ignored.get(label, slice(None))])
        if repr(label) in sums and abs(aim - parts) > 1e-3 * abs(aim) + 0.5:
            faults.append(
                f"{noun} {label!r} is a total, and its target of {exact(aim)} is not the "
                f"{exact(parts)} of its parts; mend or remove that target"
            )
    family = margin(layout, axes, np.nan_to_num(totals), se)
    if np.isnan(totals).any():
        coordinates = layout.coordinates(np.flatnonzero(layout.cells))
        filled = np.ravel_multi_index([coordinates[k] for k in axes], shape)
        if len(absent := np.unique(filled[np.isnan(totals)[filled]])):
            faults.append(
                f"there is no target for {noun} "
                f"{listing(family.labels(absent[:5]), 5, len(absent))}; add one, or remove it "
                "from the table if it is a total, or give totals for only some cells as blocks"
            )
    faults.refuse()
    return family


def require_finite(totals: Floats, labels: Sequence[str], noun: str) -> None:
    if not np.isfinite(totals).all():
        raise SteelyardError(f"the total of {noun} {listing(labels)} is missing; fill it in")


def combined(given: Given, ids: Integers, count: int, noun: str) -> tuple[Floats, Floats | None]:
    """The totals by id, NaN where none is given. Uncertain ones for one level are pooled."""
    assert given.labels is not None
    rows = np.flatnonzero(ids >= 0)
    values, ids = given.totals[rows], ids[rows]
    require_finite(values, [given.labels[k] for k in rows[~np.isfinite(values)]], noun)
    se = np.zeros(len(ids)) if given.se is None else given.se[rows]
    totals, pooled, sure = np.full(count, np.nan), np.zeros(count), se == 0
    precision = sums_by(ids[~sure], se[~sure] ** -2, count)
    soft = precision > 0
    totals[soft] = (
        sums_by(ids[~sure], (values / np.where(sure, 1, se) ** 2)[~sure], count)[soft]
        / precision[soft]
    )
    pooled[soft] = precision[soft] ** -0.5
    totals[ids[sure]], pooled[ids[sure]] = values[sure], 0
    for k in np.flatnonzero(sure & (totals[ids] != values))[:1]:
        raise SteelyardError(
            f"{noun} {given.labels[rows[k]]!r} has two totals, {exact(values[k])} and "
            f"{exact(totals[ids[k]])}; keep one, or give each its se and use least-squares"
        )
    return totals, pooled if pooled.any() else None


def _is_position(label: str) -> bool:
    return label.replace("*", "").isdigit()


def _total_lines(layout: Layout, axes: tuple[int, ...]) -> dict[str, Integers]:
    """By label: the accounts that each of a sheet's totals adds up."""
    if not isinstance(layout.dress, Sheet) or len(axes) > 1:
        return {}
    lines = layout.dress.lines[axes[0]]
    return {
        lines.labels[k]: np.searchsorted(lines.accounts, own) for k, own in lines.totals.items()
    }


def _ids(labels: list[str], axes: Sequence[Axis], notes: list[str]) -> Integers:
    if len(axes) == 1:
        return axes[0].find(labels, notes)
    parts = [label.split("*") for label in labels]
    parts = [own if len(own) == len(axes) else [""] * len(axes) for own in parts]
    codes = np.array(
        [axis.find(own, notes) for axis, own in zip(axes, zip(*parts, strict=True), strict=True)]
    )
    ids = np.ravel_multi_index(tuple(codes), tuple(map(len, axes)), mode="clip")
    return np.where(codes.min(axis=0) < 0, -1, ids)
