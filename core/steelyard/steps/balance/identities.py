"""Sums that must equal each other: an account's two sides, and supply and use."""

from collections.abc import Sequence

import attrs
import numpy as np

from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Integers
from steelyard.report.display import exact
from steelyard.steps.balance.layout import Axis, Layout
from steelyard.steps.balance.matching import axes_of, combined
from steelyard.steps.balance.sheet import SIDES, Sheet
from steelyard.steps.balance.system import Family, Term
from steelyard.steps.balance.targets import Given
from steelyard.steps.balance.total_lines import unit_of


def accounts(layout: Layout, notes: list[str]) -> Family:
    """Each account's row sum equals its column sum."""
    stated = layout.dress.stated if isinstance(layout.dress, Sheet) else (None, None)
    advice = "give targets" + ', or targets = "totals" for its own' * any(
        totals is not None for totals in stated
    )
    if len(layout.axes) != 2:
        raise SteelyardError(f"{layout.name} has {len(layout.axes)} dimensions; {advice}")
    rows, columns = layout.axes
    ids = rows.find(columns.labels, notes)
    lone = [np.setdiff1d(np.arange(len(rows)), ids), np.flatnonzero(ids < 0)]
    if len(lone[0]) or len(lone[1]):
        filled = layout.coordinates(np.flatnonzero(layout.cells))
        for k, side in enumerate(SIDES):
            if names := layout.axes[k].named(np.intersect1d(lone[k], filled[k])):
                raise SteelyardError(
                    "without targets, each account's row sum must equal its column sum, but in "
                    f"{layout.name} {side} {listing(names)} has no {SIDES[1 - k]}; {advice}"
                )
    _require_plain_totals(layout, stated)
    notes.append("no targets are given, so each account's row sum is made equal to its column sum")
    terms = Term(0, (0,), np.arange(len(rows))), Term(0, (1,), ids, -1)
    return Family("account", (rows,), terms, np.zeros(len(rows)), identity=True)


def _require_plain_totals(layout: Layout, stated: Sequence[np.ndarray | None]) -> None:
    """Totals that are not the cells' sums were probably meant as targets."""
    for k, totals in enumerate(stated):
        if totals is None:
            continue
        values = layout.shaped(layout.cells)
        sums, unit = values.sum(axis=1 - k), unit_of(values)
        rounding = 1e-3 * np.abs(sums) + unit * np.sqrt(np.count_nonzero(values, axis=1 - k))
        for line in np.flatnonzero((np.abs(totals - sums) > rounding) & (totals != 0))[:1]:
            raise SteelyardError(
                f"{layout.name} gives {SIDES[k]} {layout.axes[k].labels[line]} the total "
                f"{exact(totals[line])}, but its cells add up to {exact(sums[line])}; to balance "
                'to such totals say targets = "totals", or else remove them'
            )


def supply_and_use(use: Layout, supply: Layout, notes: list[str]) -> list[Family]:
    """Each product's supply equals its use, and each industry's output equals its inputs."""
    if len(use.axes) != 2 or len(supply.axes) != 2:
        raise SteelyardError("supply and use must both be tables of rows and columns")
    if any(isinstance(axis.labels, range) for axis in (*use.axes, *supply.axes)):
        raise SteelyardError(
            "supply and use tables are matched by their labels; give them as data frames or files"
        )
    products, industries = (
        ours.find(theirs.labels, notes) for theirs, ours in zip(use.axes, supply.axes, strict=True)
    )
    filled = supply.coordinates(np.flatnonzero(supply.cells))[0]
    if unused := supply.axes[0].named(np.setdiff1d(filled, products)):
        raise SteelyardError(
            f"row {listing(unused)} of {supply.name} is no row of {use.name}; both must have a row "
            "for each product, so transpose a make table"
        )
    families = [_identity("product", supply.axes[0], 0, products, 1)]
    added, final = np.flatnonzero(products < 0), np.flatnonzero(industries < 0)
    if len(final) == len(industries):
        notes.append("supply and use share no column, so only products are balanced")
    elif len(final) and not len(added):
        notes.append(
            f"{use.name} has no rows of value added, so only products are balanced, not industries"
        )
    else:
        families.append(_identity("industry", supply.axes[1], 1, industries, -1))
        other = np.setdiff1d(np.arange(len(supply.axes[1])), industries)
        parts = {
            "value added": use.axes[0].named(added),
            "final uses": use.axes[1].named(final),
            "imports, margins or taxes": supply.axes[1].named(other),
        }
        if taken := [f"{listing(names, 8)} as {role}" for role, names in parts.items() if names]:
            notes.append(f"supply and use differ in their labels; took {'; '.join(taken)}")
    return families


def _identity(noun: str, axis: Axis, side: int, in_use: Integers, sign: int) -> Family:
    shared = np.sort(in_use[in_use >= 0])
    ids = np.full(len(axis) + 1, -1)
    ids[shared] = np.arange(len(shared))
    terms = Term(1, (side,), ids[:-1], sign), Term(0, (side,), ids[in_use], -sign)
    labels = Axis(noun, axis.named(shared))
    return Family(noun, (labels,), terms, np.zeros(len(shared)), identity=True)


def partial_family(given: Given, use: Layout, supply: Layout, notes: list[str]) -> Family:
    """Beside a supply table, any of the rows and columns of either table may have a target."""
    axes = axes_of(given.variable, use)
    if given.labels is None or given.whole or len(axes) > 1:
        raise SteelyardError("with supply, give the targets as totals of labelled rows or columns")
    (side,) = axes
    own = use.axes[side]
    extra = np.flatnonzero(own.find(supply.axes[side].labels, []) < 0)
    both = attrs.evolve(own, labels=[*own.labels, *supply.axes[side].named(extra)])
    found = both.find(given.labels, notes)
    if strays := [repr(given.labels[k]) for k in np.flatnonzero(found < 0)]:
        raise SteelyardError(f"neither table has a {own.name} {listing(strays)}; mend the targets")
    totals, se = combined(given, found, len(both), own.name)
    known = np.flatnonzero(~np.isnan(totals))
    ids, in_supply = np.full(len(both), -1), np.full(len(supply.axes[side]), -1)
    ids[known] = np.arange(len(known))
    in_supply[extra] = ids[len(own) :]
    terms = Term(0, axes, ids[: len(own)]), Term(1, axes, in_supply)
    labels = Axis(own.name, both.named(known))
    return Family(own.name, (labels,), terms, totals[known], None if se is None else se[known])
