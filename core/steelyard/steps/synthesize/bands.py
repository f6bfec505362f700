"""The points of a column of numbers at which another column changes, as an age group does."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from steelyard.numerics import Floats
from steelyard.steps.synthesize.columns import FEW, Column
from steelyard.steps.synthesize.rows import Rows
from steelyard.steps.synthesize.scores.tabulation import is_numeric

_MOST_CELLS = 400_000
_FEWEST = 8  # rows of one level that do not lie together by chance


def band_ends(columns: Sequence[Column], rows: Rows) -> Iterator[tuple[int, float]]:
    """Each column of numbers, with the ends of the ranges that one level has to itself.

    A code that lay across such a point would give, say, an age of 24 to someone in the band 25-34.
    """
    step = math.ceil(len(rows) * len(columns) / _MOST_CELLS)
    sample = [values[::step] for values in rows.values]
    levels, known = zip(*map(_levels, sample), strict=True)
    table = np.column_stack(levels) + (FEW + 1) * np.arange(len(columns))
    for k, values in enumerate(sample):
        if not is_numeric(columns[k], values):
            continue
        ranked = table[np.argsort(values, kind="stable")[: np.count_nonzero(values == values)]]
        begins = np.diff(ranked, axis=0, prepend=-1) != 0
        runs, held = np.bincount(ranked[begins]), np.bincount(ranked.ravel())
        for cell in np.flatnonzero((runs == 1) & (held >= _FEWEST) & (held < len(ranked))):
            other, level = divmod(cell, FEW + 1)
            whole, value = rows.values[other], known[other][level]
            inside = np.isnan(whole) if value != value else whole == value
            if inside.any():
                yield k, math.nextafter(np.nanmin(rows.values[k][inside]), -math.inf)
                yield k, float(np.nanmax(rows.values[k][inside]))


def _levels(values: Floats) -> tuple[Floats, Floats]:
    """Each row's level and each level's value. Of many values, only the blanks are a level."""
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    if len(distinct) > FEW + 1:
        return np.isnan(values).astype(int), np.array([np.inf, np.nan])
    return codes, distinct
