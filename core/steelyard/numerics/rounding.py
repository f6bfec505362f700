"""Whole numbers that keep their sum."""

import numpy as np

from steelyard.numerics import Floats, Integers


def apportioned(amounts: Floats, sizes: Floats) -> Integers:
    """Each row scaled to its size and rounded by largest remainder. Ties go to the earlier."""
    sums = amounts.sum(axis=1)
    scaled = amounts * (sizes / np.where(sums > 0, sums, 1))[:, None]
    whole = np.floor(scaled + 1e-7)
    order = np.argsort(np.round(whole - scaled, 7), axis=1, kind="stable")
    extra = np.argsort(order, axis=1) < (sizes - whole.sum(axis=1))[:, None]
    return (whole + extra).astype(np.int64)
