"""Columns of many categories that lie within those of others, as towns do within regions."""

from collections.abc import Sequence

import attrs
import numpy as np
import pandas as pd
from numpy.random import Generator

from steelyard.numerics import Flags, varies_within
from steelyard.steps.synthesize.protection import Protected
from steelyard.steps.synthesize.rows import Rows, keys_of

_MANY = 48  # with fewer categories, a method finds the nesting as it does any relation

Nest = tuple[int, ...]
"""A column, and then the coarser ones that it fixes."""


def find_nests(protected: Sequence[Protected], train: Rows) -> list[Nest]:
    """Coarsest first."""
    plain = [k for k, own in enumerate(protected) if own.variable.reach is None]
    plain.sort(key=lambda k: protected[k].variable.size)
    nests = []
    for place, k in enumerate(plain):
        if protected[k].variable.size <= _MANY:
            continue
        rows = _kept(protected[k], train, k) & ~np.isnan(train.values[k])
        inner, outer = protected[k].codes[rows], []
        for j in plain[:place]:
            codes = protected[j].codes[rows]
            if np.ptp(codes) and not varies_within(inner, codes).any():
                outer.append(j)
        if outer:
            nests.append((k, *outer))
    return nests


def kept_nested(
    protected: Sequence[Protected], nests: Sequence[Nest], train: Rows, rng: Generator
) -> list[Protected]:
    """With each rare town replaced by a common one of its own region, where that has any."""
    found = list(protected)
    for k, *outer in nests:
        if found[k].blanked or not found[k].rare:
            continue
        kept, codes = _kept(found[k], train, k), found[k].codes.copy()
        regions = keys_of(found[j].codes for j in outer)
        for rows in pd.Series(regions).groupby(regions).indices.values():
            donors, rare = rows[kept[rows] & ~np.isnan(train.values[k][rows])], rows[~kept[rows]]
            if len(donors):
                weights = train.weights[donors]
                codes[rare] = rng.choice(codes[donors], len(rare), p=weights / weights.sum())
        found[k] = attrs.evolve(found[k], codes=codes)
    return found


def _kept(own: Protected, train: Rows, k: int) -> Flags:
    """The rows whose real value is common enough to have stayed."""
    return own.variable.codes_of(train.values[k]) >= 0
