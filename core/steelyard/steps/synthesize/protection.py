"""Taking the rare and the extreme out of a column, and cutting what is left into codes."""

import bisect
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.random import Generator

from steelyard.errors import SteelyardError, counted
from steelyard.numerics import Flags, Floats, Integers, sums_by
from steelyard.steps.synthesize.columns import FEW, Categories, Column, Numbers
from steelyard.steps.synthesize.rows import People, quantiles
from steelyard.steps.synthesize.variables import Grid, Variable

MOST_LEVELS = 20_000  # codes are 16-bit
_CODES = 50
_MOST_VALUES = 20_000
_MOST_REDRAWN = 0.1  # a larger share of rare categories would distort the common ones


@attrs.frozen(eq=False)
class Protected:
    """A variable, the real rows' codes in it, and what was done to them."""

    variable: Variable
    codes: Integers
    rare: int = 0  # the rows whose value was replaced
    blanked: bool = False  # by a blank, and not by a common value
    flattened: bool = False  # capping took a tenth or more off the standard deviation
    shifted: bool = False  # the total moved by over a tenth


def protect(
    column: Column, values: Floats, people: People, thresholds: Sequence[float], rng: Generator
) -> Protected:
    """Each threshold becomes the end of a code."""
    ranged, taken = (False, values) if isinstance(column, Categories) else _taken(values, people)
    if ranged and people.take(~np.isnan(values)).count >= 4 * people.min_count:
        safe = _ranges(column, taken, people, thresholds, rng)
    else:
        safe = _value_by_value(column, values, people, rng)
    if not isinstance(column, Numbers):
        return safe
    weighted = values * people.weights
    before = np.nansum(weighted)
    shift = abs(np.nansum(safe.variable.values * np.diff(safe.variable.cumulative)) - before)
    # A centred column has a total of about zero, a tenth of which means nothing.
    shifted = shift > max(0.1 * abs(before), 0.02 * np.nansum(abs(weighted)))
    return attrs.evolve(safe, shifted=bool(shifted))


def _taken(values: Floats, people: People) -> tuple[bool, Floats]:
    """Whether numbers are to be cut into ranges, and the values to cut."""
    distinct, places = np.unique(values, return_inverse=True)
    common, known = people.holders(places) >= people.min_count, ~np.isnan(distinct)
    many = bool(known.sum() > FEW)
    if len(distinct) > _CODES or not (common & known).any():
        return many, values
    rare = (known & ~common)[places]
    moved = np.where(rare, _nearest(distinct[common & known], values), values)
    varied = many or (known & ~common).sum() >= 2 * people.min_count
    if varied and _are_recipients(values, moved, people):
        return True, values
    # Whole numbers could be codes, and a rare code must not be blurred into itself.
    codes = not (distinct[known] % 1).any() and rare.sum() <= _MOST_REDRAWN * known[places].sum()
    return many, moved if codes else values


def _value_by_value(column: Column, values: Floats, people: People, rng: Generator) -> Protected:
    distinct, places = np.unique(values, return_inverse=True)
    common, blank = people.holders(places) >= people.min_count, np.isnan(distinct)
    if common.sum() > MOST_LEVELS:
        raise SteelyardError(
            f"{column.name} has {counted(int(common.sum()), 'level')}, and the limit is "
            f"{MOST_LEVELS:,}; derive a coarser column, and choose it with columns"
        )
    rare, kept = ~common[places], distinct[common & ~blank]
    values, many = values.copy(), rare.mean() > _MOST_REDRAWN
    blanked = not len(kept) or (
        isinstance(column, Categories) and many and people.take(rare).count >= people.min_count
    )
    if blanked:
        values[rare] = np.nan
    elif rare.any():
        given = values[rare]
        values[rare] = _redrawn(values, ~np.isnan(values) & ~rare, people, len(given), rng)
        if not isinstance(column, Categories):
            values[rare] = np.where(np.isnan(given), values[rare], _nearest(kept, given))
    distinct, codes = np.unique(values, return_inverse=True)
    each = np.arange(len(distinct) + 1)
    variable = Variable(distinct, each, _cumulative(codes, people), each[:-1])
    return Protected(
        variable, codes.astype(np.int16), int(rare.sum()), bool(blanked and rare.any())
    )


def _are_recipients(values: Floats, moved: Floats, people: People) -> bool:
    """Whether the rare values are much of a column's substance, and enough to draw new ones."""
    shifts, spread = abs(moved - values), np.nansum(abs(values - np.nanmedian(values)))
    enough = people.take(shifts > 0).count >= 2 * people.min_count
    return bool(enough and np.nansum(shifts) > _MOST_REDRAWN * spread)


def _nearest(kept: Floats, values: Floats) -> Floats:
    return kept[np.searchsorted((kept[1:] + kept[:-1]) / 2, values)]


def _redrawn(values: Floats, donors: Any, people: People, count: int, rng: Generator) -> Floats:
    weights = people.weights[donors]
    return rng.choice(values[donors], count, p=weights / weights.sum())


def _cumulative(places: Integers, people: People) -> Floats:
    return np.append(0, np.cumsum(sums_by(places, people.weights)))


def _ranges(
    column: Column, real: Floats, people: People, thresholds: Sequence[float], rng: Generator
) -> Protected:
    filled = ~np.isnan(real)
    single = isinstance(column, Numbers) and str(column.dtype).lower() == "float32"
    numbers, holders = real[filled], people.take(filled)
    grid = Grid.of(numbers, np.float32 if single else float)
    mirrored = attrs.evolve(grid, origin=-grid.origin)
    low, high = 0 - _cap(-numbers, holders, mirrored), _cap(numbers, holders, grid)
    values = np.clip(real, min(low, high), high)
    unit = abs(numbers).max()  # so that no square overflows
    flattened = bool((values[filled] / unit).std() < 0.9 * (numbers / unit).std())
    blanks = people.take(~filled)
    if rare := len(blanks.weights) if blanks.count < people.min_count else 0:
        values[~filled] = _redrawn(values, filled, people, rare, rng)
    distinct, places = np.unique(values, return_inverse=True)
    known = int((~np.isnan(distinct)).sum())
    ranked, held = np.sort(values[~np.isnan(values)]), people.holders(places)[:known]
    tenths = np.searchsorted(distinct, np.clip(quantiles(real, 10), low, high), "right")
    wanted = [*np.searchsorted(distinct, thresholds, "right"), *tenths, *_finer(ranked, distinct)]
    starts = _cut(wanted, held, people.min_count) + [len(distinct)] * (known < len(distinct))
    groups = np.unique(np.searchsorted([*tenths, known], starts[:-1], "right"), return_inverse=True)
    reach = _reach(distinct, held < people.min_count, ranked)
    cumulative = _cumulative(places, people)
    variable = Variable(distinct, np.array(starts), cumulative, groups[1], reach, grid)
    codes = np.repeat(np.arange(variable.size, dtype=np.int16), np.diff(starts))[places]
    return Protected(_thinned(variable, reach), codes, rare, flattened=flattened)


def _reach(distinct: Floats, rare: Flags, ranked: Floats) -> Floats:
    """A value that few hold is blurred as far as the third person on its nearer side."""
    reach, blurred = np.zeros(len(distinct)), np.flatnonzero(rare)
    centre = distinct[blurred]
    below = ranked[np.maximum(np.searchsorted(ranked, centre) - 3, 0)]
    above = ranked[np.minimum(np.searchsorted(ranked, centre, "right") + 2, len(ranked) - 1)]
    reach[blurred] = np.minimum(centre - below, above - centre)
    return reach


def _cap(values: Floats, people: People, grid: Grid) -> float:
    """A ceiling that twice `min_count` people reach, and that is no one person's own value."""
    tops = values if people.units is None else pd.Series(values).groupby(people.units).max()
    cap = np.partition(tops, -2 * people.min_count)[-2 * people.min_count]
    if people.take(values == cap).count >= people.min_count or not (values < cap).any():
        return float(cap)
    return float(grid.snapped((cap + values[values < cap].max()) / 2, np.ceil))


def _thinned(variable: Variable, reach: Floats) -> Variable:
    """With each run of rare values as one interval, so that memory does not grow with the rows."""
    values, starts = variable.values, variable.starts
    if len(values) <= _MOST_VALUES:
        return variable
    apart = reach == 0
    apart[:1000] = apart[-1000:] = apart[starts[:-1]] = apart[starts[1:] - 1] = True
    begins = apart | np.roll(apart, 1)
    begins[:: len(values) // _MOST_VALUES + 1] = True
    first = np.flatnonzero(begins)
    low, high = values[first], values[np.append(first[1:], len(values)) - 1]
    return attrs.evolve(
        variable,
        values=np.where(high > low, (low + high) / 2, low),
        starts=np.searchsorted(first, starts),
        cumulative=variable.cumulative[np.append(first, len(values))],
        reach=np.where(high > low, (high - low) / 2, reach[first]),
    )


def _finer(ranked: Floats, distinct: Floats) -> list[int]:
    """Cuts around each heap, at twentieths, in the tails, and among what the heaps leave."""

    def after(values: Floats, shares: Any) -> list[int]:
        points = values[(np.asarray(shares) * len(values)).astype(int)] if len(values) else []
        return np.searchsorted(distinct, points, "right").tolist()

    ends = np.searchsorted(ranked, distinct, "right")
    heaps = np.flatnonzero(np.diff(ends, prepend=0) > 0.1 * len(ranked))
    cuts = [*heaps, *(heaps + 1), *after(ranked, np.arange(1, 20, 2) / 20)]
    rest = ranked[~np.isin(ranked, distinct[heaps])]
    if len(rest) < 0.6 * len(ranked):
        return cuts + after(rest, np.arange(1, 12) / 12)
    return cuts + after(ranked, [0.98])


def _cut(wanted: Sequence[int], held: Integers, least: int) -> list[int]:
    """Make the cuts in turn, but none that would leave a code with too few people."""
    before, starts = np.append(0, np.cumsum(held)), [0, len(held)]
    for cut in map(int, wanted):
        k = bisect.bisect(starts, cut)
        if k < len(starts) and np.diff(before[[starts[k - 1], cut, starts[k]]]).min() >= least:
            starts.insert(k, cut)
    return starts
