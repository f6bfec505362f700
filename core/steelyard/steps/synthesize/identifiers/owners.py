"""Whose each row is, where an identifier repeats."""

from collections.abc import Collection, Mapping

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import listing
from steelyard.numerics import Floats, Integers
from steelyard.steps.synthesize.columns import FEW
from steelyard.steps.synthesize.identifiers.structure import groups_of
from steelyard.steps.synthesize.identifiers.values import HOUSEHOLD
from steelyard.steps.synthesize.rows import keys_of


@attrs.frozen(eq=False)
class Owners:
    repeating: list[str]
    key: str | None  # the one whose rows count as one person
    units: Integers | None

    def warnings(self) -> list[str]:
        if not self.repeating:
            return []
        counting = f"; rows with the same {self.key} count as one person for min_count"
        return [
            f"values repeat in {listing(self.repeating)}, as the id of a household or a panel "
            "member does. Rows are synthesized one by one, so households will not be kept, nor "
            f"histories{counting if self.key else ''}"
        ]


def owners_of(
    keys: Mapping[str, bool],
    columns: Mapping[str, Floats],
    declared: Collection[str],
    clusters: Collection[str],
    min_count: int,
) -> Owners:
    """By the row's household, or else by its panel member.

    `keys` says of each whether equal values are surely one unit's, which equal remarks are not.
    """
    units, usable = {}, {}  # the second holds each key's mean rows to a unit
    for name, sure in keys.items():
        codes = pd.factorize(columns[name])[0]
        own = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
        sizes = np.unique(own, return_counts=True)[1]
        if (sizes.max() > 1) if sure else (sizes.mean() > 1.2 and sizes.max() < 3 * HOUSEHOLD):
            units[name] = own
            households = sizes.mean() < HOUSEHOLD and len(sizes) >= 10 * min_count
            if name not in clusters or households:
                usable[name] = sizes.mean()
    if not usable:
        return Owners(list(units), None, None)
    # In a panel, a household has several people's rows.
    limit = max(HOUSEHOLD, 5 * min(usable.values()))
    plausible = {
        name: (keys[name], each)
        for name, each in usable.items()
        if each < (limit if keys[name] else HOUSEHOLD)
        or (name in declared and len(units[name]) > FEW * each)
    }
    key = max(plausible, key=plausible.__getitem__, default=min(usable, key=usable.__getitem__))
    return Owners(list(units), key, _with_blanks_grouped(key, units[key], columns))


def _with_blanks_grouped(key: str, units: Integers, columns: Mapping[str, Floats]) -> Integers:
    """Rows with no id are taken as one person's where they agree in all that an id fixes."""
    blank = np.isnan(columns[key])
    if not blank.any() or not (groups := groups_of(key, columns)):
        return units
    fixed = [np.zeros(blank.sum()), *(columns[name][blank] for name in groups.constant)]
    kinds = pd.Series(keys_of(fixed))
    size = int(np.quantile(np.bincount(units[~blank]), 0.95, method="higher"))
    turns = kinds.groupby(kinds).cumcount() // size
    units[blank] = len(units) + kinds.groupby([kinds, turns]).ngroup().to_numpy()
    return units
