"""What a column's own values say of whether it is an identifier."""

import numpy as np

from steelyard.numerics import Floats
from steelyard.steps.synthesize.columns import FEW, Categories, Column, Dates
from steelyard.steps.synthesize.identifiers.names import CLASSIFICATION, LIKELY_ID, MAYBE_ID, named

_RARE = 5
HOUSEHOLD = 12  # no kind of household averages so many rows


def is_identifier(column: Column, values: Floats) -> bool:
    """Whether a column is a key, a name or free text, to judge by its name and its values."""
    values = values[~np.isnan(values)]
    if isinstance(column, Dates) or (values % 1 != 0).any():
        return False
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= FEW:
        return False
    each = counts.mean()
    if each < 20 and named(LIKELY_ID, column.name):
        return True
    # A household's rows tend to lie together. So do a sorted file's ages, but those are fewer.
    together = np.count_nonzero(np.diff(values)) < len(distinct)
    households = len(distinct) > (120 if together else 366) and each < HOUSEHOLD
    households &= not named(CLASSIFICATION, column.name)
    if (each < 1.1 or (households and together)) and named(MAYBE_ID, column.name):
        return True
    if isinstance(column, Categories):
        mostly_rare = 2 * counts[counts < _RARE].sum() > len(values)
        return bool(mostly_rare or (households and counts.max() < 3 * HOUSEHOLD))
    return bool(
        (households and np.mean(np.diff(distinct) == 1) > 0.99) or _is_key(values, distinct)
    )


def _is_key(values: Floats, distinct: Floats) -> bool:
    repeats, gaps = len(values) - len(distinct), np.diff(distinct)
    fixed_width = distinct[0] >= 1e6 and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    if repeats > 0.01 * len(values):
        return bool(fixed_width and distinct[0] >= 1e8)
    # Amounts that lay so close together would often be equal by chance.
    step = np.gcd.reduce(gaps.astype(np.int64)) if gaps.max() < 2**53 else 1
    by_chance = (10 * step / (distinct[10:] - distinct[:-10])).sum() / 2
    return bool(fixed_width or by_chance > 10 + 5 * repeats or (np.diff(values) > 0).all())
