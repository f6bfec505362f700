"""Finding the ids of people and households by how their rows hang together."""

from collections.abc import Collection, Mapping
from typing import Literal

import attrs
import numpy as np
import pandas as pd

from steelyard.activity import progress
from steelyard.numerics import Floats, Integers
from steelyard.steps.synthesize.columns import FEW
from steelyard.steps.synthesize.identifiers.names import INBORN, SHARED, TIME, named
from steelyard.steps.synthesize.identifiers.values import HOUSEHOLD

_FEWEST_GROUPS = 6
_SMALL = 50  # rows in the group of the average row: a household over many waves
_TINY = 5  # the same for a household at one time
_MOST_PAIRS = 20_000
_BEYOND_AGES = 120  # a file that is sorted by age has no more groups


@attrs.frozen
class Groups:
    """The rows that share each value of one column, and how other columns behave within them."""

    count: int
    size: float  # of the average row's group
    together: bool  # the rows of a group follow each other in the file
    even: bool  # their sizes vary less than they would by chance
    constant: list[str]  # the same throughout a group, far beyond chance
    traits: list[str]  # of those, the ones that are not just bands or labels of this column
    waves: list[str]  # never the same twice in a group, far beyond chance
    counted: bool  # a constant column gives each group's number of rows, as a household's size does

    @property
    def are_households(self) -> bool:
        """On signs that no amount shows by being worked out from other columns, as BMI is."""
        small = self.size < HOUSEHOLD and self.count > _BEYOND_AGES
        return small and (self.together or self.counted)


def groups_of(name: str, columns: Mapping[str, Floats]) -> Groups | None:
    """Judged on pairs of rows from one group, against pairs from any two. None if few repeat."""
    values, rng = columns[name], np.random.default_rng(0)
    rows = np.flatnonzero(~np.isnan(values))
    sizes = np.bincount(pd.factorize(values[rows])[0])
    if len(sizes) < _FEWEST_GROUPS or sizes.mean() < 1.1 or sizes.max() > len(rows) / 4:
        return None
    together = _lie_together(values[rows])
    rows = rng.permutation(rows)
    rows = rows[np.argsort(values[rows], kind="stable")]
    ranked = values[rows]
    first, second = rows[_pairs(ranked, 10 * _MOST_PAIRS // max(len(columns), 30))]
    leaders = rows[np.flatnonzero(np.diff(ranked, prepend=np.nan) != 0)][:_MOST_PAIRS]
    constant, traits, waves = [], [], []
    for other, own in columns.items():
        if other == name:
            continue
        kind = _behaviour(own[first], own[second])
        if kind == "waves":
            waves.append(other)
        elif kind == "constant":
            constant.append(other)
            levels = pd.factorize(own[leaders])[0]
            if np.count_nonzero(np.diff(levels)) > 1.5 * len(pd.unique(levels)):
                traits.append(other)
    size, even = float(sizes @ sizes / len(rows)), sizes.var() < 0.3 * (sizes.mean() - 1)
    members = np.unique(ranked, return_counts=True)[1][:_MOST_PAIRS]
    agree = ((columns[other][leaders] == members)[members > 1] for other in constant)
    counted = any(own.sum() > 0.8 * len(own) for own in agree)
    return Groups(len(sizes), size, together, bool(even), constant, traits, waves, counted)


def _lie_together(values: Floats) -> bool:
    """Whether equal values follow each other, and not as the ties of a sorted amount do."""
    distinct, sizes = np.unique(values, return_counts=True)
    runs = np.count_nonzero(np.diff(values)) + 1
    if runs - len(distinct) > 0.05 * (len(values) - len(distinct)):
        return False
    # An amount has most of its ties where its values lie closest.
    crowded, sparse = np.array_split(sizes[np.argsort(np.gradient(distinct), kind="stable")], 2)
    return bool(crowded.mean() < 1.25 * sparse.mean())


def _pairs(ranked: Floats, most: int) -> Integers:
    """Places with equal values that lie one, two or three apart; up to `most` of each."""
    pairs = []
    for lag in (1, 2, 3):
        at = np.flatnonzero(ranked[lag:] == ranked[:-lag])
        at = at[:: len(at) // most + 1]
        pairs.append([at, at + lag])
    return np.hstack(pairs)


def _behaviour(first: Floats, second: Floats) -> Literal["constant", "waves"] | None:
    """Whether the pairs with no blank are equal far more often than by chance, or far less."""
    known = ~np.isnan(first + second)
    same, count = int(np.count_nonzero(first == second)), int(np.count_nonzero(known))
    if 0.03 * count < same < 0.9 * count:
        return None  # whatever chance gives, which takes longer to find
    counts = np.unique(np.append(first[known], second[known]), return_counts=True)[1]
    by_chance = counts @ (counts - 1) / (2 * max(2 * count - 1, 1))
    if by_chance >= 12 and same <= 0.03 * by_chance:
        return "waves"
    fixed = count - by_chance >= 30 and count - same <= 0.1 * (count - by_chance)
    return "constant" if fixed else None


def structural_ids(
    columns: Mapping[str, Floats], keys: Collection[str], dates: Collection[str]
) -> dict[str, Groups]:
    """The columns whose groups are people or households. `keys` are known to be identifiers."""
    times = {name for name in columns if name in dates or named(TIME, name)} - set(keys)
    groups = {
        name: own
        for name in progress(columns, "Looking for ids")
        if name not in times and (own := groups_of(name, columns))
    }
    found: dict[str, Groups] = {}
    # An id and its wave each occur once in the other. The id is the one that fixes more.
    for name in sorted(groups, key=lambda n: (n not in keys, -_fixed(groups[n]), -groups[n].count)):
        own = groups[name]
        if name not in keys and any(wave in found for wave in own.waves):
            continue
        if _are_units(name, own):
            found[name] = own
    return found


def _are_units(name: str, groups: Groups) -> bool:
    fixed = _fixed(groups)
    if groups.count <= FEW:
        return bool(groups.waves and groups.constant) or (groups.even and fixed >= 3)
    if groups.waves:
        return True
    if groups.size > _SMALL or named(SHARED, name):
        return False
    households = groups.size < _TINY and groups.count > _BEYOND_AGES
    return fixed + groups.even >= 2 or (households and (groups.together or fixed > 0))


def _fixed(groups: Groups) -> int:
    """One trait is weak evidence, as a town fixes its region; but no town fixes a sex."""
    return len(groups.traits) + any(named(INBORN, name) for name in groups.constant)
