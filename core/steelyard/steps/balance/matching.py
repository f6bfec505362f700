"""Matching targets to a table's rows, columns or dimensions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from steelyard.errors import Faults, SteelyardError, listing, suggestion
from steelyard.numerics import Flags, Floats, Integers, sums_by
from steelyard.report.display import exact
from steelyard.steps.balance.layout import Axis, Layout
from steelyard.steps.balance.sheet import Sheet
from steelyard.steps.balance.system import Family, margin
from steelyard.steps.balance.targets import Given
from steelyard.steps.balance.total_lines import is_bare_total
from steelyard.tables.levels import label_of
from steelyard.tables.targets import TOTAL_ROUNDING

MOST_TOTALS = 50_000_000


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
    count, noun = math.prod(map(len, own)), "*".join(axis.name for axis in own)
    if count > MOST_TOTALS:
        raise SteelyardError(f"{noun} has over {MOST_TOTALS:,} levels; cross fewer dimensions")
    unlabelled = all(isinstance(axis.labels, range) for axis in own)
    if given.labels is None or (unlabelled and not all(map(_is_position, given.labels))):
        if not unlabelled or given.labels:
            notes.append(f"the targets for {noun} were matched by position, for want of labels")
        return _by_position(given, layout, axes)
    ids, faults = _ids(given.labels, own, notes), Faults()
    totals, se = combined(given, ids, count, noun)
    family = margin(layout, axes, np.nan_to_num(totals), se)
    unmatched = {given.labels[k]: given.totals[k] for k in np.flatnonzero(ids < 0)}
    faults += _unmatched_faults(unmatched, family, layout, notes)
    if len(absent := _filled_among(np.isnan(totals), family, layout)):
        faults.append(
            f"there is no target for {noun} {listing(family.labels(absent[:5]), 5, len(absent))}; "
            "add one, or remove it from the table if it is a total, or give totals for only some "
            "cells as blocks"
        )
    faults.refuse()
    return family


def _by_position(given: Given, layout: Layout, axes: tuple[int, ...]) -> Family:
    family = margin(layout, axes, given.totals.ravel(), given.se)
    ids = family.terms[0].ids
    if np.squeeze(given.totals).shape not in (np.squeeze(ids).shape, (ids.size,)):
        raise SteelyardError(
            f"the targets for {family.noun} have the shape {given.totals.shape}, but "
            f"{layout.name} needs {ids.shape}"
        )
    _require_finite(family.labels(np.flatnonzero(~np.isfinite(family.totals))), family.noun)
    return family


def _unmatched_faults(
    unmatched: dict[str, float], family: Family, layout: Layout, notes: list[str]
) -> list[str]:
    """A target that is no level's must be a total's, and agree with those of its parts."""
    noun, members, faults = family.noun, _total_lines(layout, family.terms[0].axes), []
    sums = [label for label in unmatched if label in members or not label or is_bare_total(label)]
    if sums:
        notes.append(f"left out the target for {noun} {_quoted(sums)}, a sum of others")
    if strays := [label for label in unmatched if label not in sums]:
        axis, *others = family.axes
        hint = "mend it" if others else suggestion(strays[0], axis.named(range(len(axis))))
        faults.append(f"{layout.name} has no {noun} {_quoted(strays)}; {hint}")
    for label in sums if family.se is None else ():
        aim, parts = unmatched[label], family.totals[members.get(label, slice(None))].sum()
        if abs(aim - parts) > TOTAL_ROUNDING * abs(aim) + 0.5:
            faults.append(
                f"{noun} {label!r} is a total, and its target of {exact(aim)} is not the "
                f"{exact(parts)} of its parts; mend or remove that target"
            )
    return faults


def _quoted(labels: Sequence[str]) -> str:
    return listing([repr(label) for label in labels])


def _filled_among(flagged: Flags, family: Family, layout: Layout) -> Integers:
    """Those of a margin's flagged totals that have a cell other than zero."""
    if not flagged.any():
        return np.flatnonzero(flagged)
    term, coordinates = family.terms[0], layout.coordinates(np.flatnonzero(layout.cells))
    filled = term.ids[tuple(coordinates[k] for k in term.axes)]
    return np.unique(filled[flagged[filled]])


def _require_finite(missing: Sequence[str], noun: str) -> None:
    if missing:
        raise SteelyardError(f"the total of {noun} {listing(missing)} is missing; fill it in")


def combined(given: Given, ids: Integers, count: int, noun: str) -> tuple[Floats, Floats | None]:
    """The totals by id, NaN where none is given. Uncertain ones for one level are pooled."""
    assert given.labels is not None
    rows = np.flatnonzero(ids >= 0)
    values, ids = given.totals[rows], ids[rows]
    _require_finite([given.labels[k] for k in rows[~np.isfinite(values)]], noun)
    se = np.zeros(len(ids)) if given.se is None else given.se[rows]
    totals, pooled, sure = np.full(count, np.nan), np.zeros(count), se == 0
    precision = sums_by(ids[~sure], se[~sure] ** -2, count)
    soft = precision > 0
    weighted = sums_by(ids[~sure], values[~sure] / se[~sure] ** 2, count)
    totals[soft] = weighted[soft] / precision[soft]
    pooled[soft] = precision[soft] ** -0.5
    totals[ids[sure]], pooled[ids[sure]] = values[sure], 0
    if (twice := sure & (totals[ids] != values)).any():
        k = twice.argmax()
        raise SteelyardError(
            f"{noun} {given.labels[rows[k]]!r} has two totals, {exact(values[k])} and "
            f"{exact(totals[ids[k]])}; keep one, or give each its se and use least-squares"
        )
    return totals, pooled if pooled.any() else None


def _is_position(label: str) -> bool:
    return label.replace("*", "").isdigit()


def _total_lines(layout: Layout, axes: tuple[int, ...]) -> dict[str, Integers]:
    """By label and by name: the accounts that each of a sheet's totals adds up."""
    if not isinstance(layout.dress, Sheet) or len(axes) > 1:
        return {}
    lines = layout.dress.lines[axes[0]]
    return {
        text: np.flatnonzero(np.isin(lines.accounts, members))
        for k, members in lines.totals.items()
        for text in filter(None, (lines.side.names[k], lines.side.labels[k]))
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
