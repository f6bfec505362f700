"""Sharing a sample size out among strata."""

import numpy as np

from steelyard.numerics import Integers


def proportional(n: int, sizes: Integers, floor: int) -> Integers:
    """Whole numbers that add up to n, in proportion to `sizes` and none below the floor.

    A quota under the floor is raised to it; the rest are rounded by largest remainder.
    """
    floors = np.minimum(floor, sizes)
    raised = np.zeros(len(sizes), dtype=bool)
    while True:
        left, among = n - floors[raised].sum(), max(sizes[~raised].sum(), 1)
        whole, remainder = np.divmod(left * sizes, among)
        short = ~raised & (whole < floors)
        if not short.any():
            break
        raised |= short
    whole[raised], remainder[raised] = floors[raised], -1
    whole[np.argsort(-remainder, kind="stable")[: n - whole.sum()]] += 1
    return whole
