"""Making margins agree with each other, where rounding is all that keeps them apart."""

import itertools
import math
from collections.abc import Sequence

import attrs
import numpy as np

from steelyard.errors import SteelyardError
from steelyard.numerics import Floats, sums_by
from steelyard.report.display import exact
from steelyard.steps.balance.layout import Coordinates
from steelyard.steps.balance.system import Family
from steelyard.tables.targets import SHARE_ROUNDING, TOTAL_ROUNDING

_ADVICE = "correct them, or give the totals an se and use least-squares"


def reconciled(
    margins: Sequence[Family],
    wholes: Sequence[float | None],
    cells: Floats,
    fixed: tuple[Coordinates, Floats],
    tolerance: float,
    warnings: list[str],
) -> list[Family]:
    """Turn shares into totals, and give all sure margins the sum of the first that is in totals."""
    counted = [m for m, whole in zip(margins, wholes, strict=True) if not whole]
    first = next((m for m in counted if _is_sure(m)), counted[0] if counted else None)
    size = float(first.totals.sum() if first else cells.sum())
    mended = []
    for margin, whole in zip(margins, wholes, strict=True):
        if whole:
            margin = _from_shares(margin, whole, size, warnings)
        elif first and _is_sure(margin):
            margin = _scaled_to(first, margin, fixed, warnings)
        mended.append(margin)
    for pair in itertools.combinations(filter(_is_sure, mended), 2):
        _require_overlap_agrees(*pair, tolerance)
    return mended


def _from_shares(margin: Family, whole: float, size: float, warnings: list[str]) -> Family:
    found = float(margin.totals.sum())
    gap = f"the {margin.noun} totals add up to {exact(found)}, not {exact(whole)}"
    if abs(found - whole) > SHARE_ROUNDING * whole * (1 + 1e-9):
        raise SteelyardError(f"{gap}; correct them")
    if not math.isclose(found, whole):
        warnings.append(f"{gap}; they were scaled to agree")
    se = None if margin.se is None else margin.se * size / found
    return attrs.evolve(margin, totals=margin.totals * size / found, se=se)


def _scaled_to(
    first: Family, margin: Family, fixed: tuple[Coordinates, Floats], warnings: list[str]
) -> Family:
    """Each total takes a share of the gap by the room that its fixed cells leave it."""
    size, found = float(first.totals.sum()), float(margin.totals.sum())
    if found == size:
        return margin
    gross, gap = float(np.abs(margin.totals).sum()), abs(found - size)
    words = (
        f"the {margin.noun} totals add up to {exact(found)} but the {first.noun} totals to "
        f"{exact(size)}"
    )
    if gap > TOTAL_ROUNDING * max(abs(found), abs(size)) + 1e-12 * gross:
        raise SteelyardError(
            f"{words}, a gap of {exact(gap)} that is more than rounding explains; {_ADVICE}"
        )
    if gap > 1e-11 * gross:
        warnings.append(f"{words}; the {margin.noun} totals were scaled to agree")
    ids = margin.terms[0].ids[tuple(fixed[0][k] for k in margin.terms[0].axes)]
    room = np.abs(margin.totals - sums_by(ids, fixed[1], len(margin.totals)))
    return attrs.evolve(margin, totals=margin.totals + room * ((size - found) / (room.sum() or 1)))


def _is_sure(margin: Family) -> bool:
    return margin.se is None


def _require_overlap_agrees(one: Family, other: Family, tolerance: float) -> None:
    shared = sorted({*one.terms[0].axes} & {*other.terms[0].axes})
    if not shared:
        return
    sums, gross = [], []
    for margin in (one, other):
        kept, totals = margin.terms[0].axes, margin.totals.reshape(margin.terms[0].ids.shape)
        first = np.moveaxis(totals, [kept.index(k) for k in shared], range(len(shared)))
        rows = first.reshape(math.prod(first.shape[: len(shared)]), -1)
        sums.append(rows.sum(axis=1))
        gross.append(np.abs(rows).sum(axis=1))
    gaps = np.abs(sums[0] - sums[1]) - tolerance * np.maximum(*gross)
    if gaps.max() > 0:
        axes = tuple(one.axes[one.terms[0].axes.index(k)] for k in shared)
        worst = int(gaps.argmax())
        level = attrs.evolve(one, axes=axes).labels(np.array([worst]))[0]
        raise SteelyardError(
            f"{'*'.join(axis.name for axis in axes)} {level} adds up to {exact(sums[0][worst])} "
            f"in the {one.noun} totals but to {exact(sums[1][worst])} in the {other.noun} totals; "
            f"{_ADVICE}"
        )
