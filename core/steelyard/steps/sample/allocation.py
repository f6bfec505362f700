"""Sharing out: a sample size among strata, and inclusion probabilities among units."""

from collections.abc import Callable

import numpy as np

from steelyard.numerics import Floats, Integers, sums_by
from steelyard.numerics.rounding import apportioned

_WINDOW = 3  # how far the whole-number optimum is sought from the real-valued one
_DOUBTFUL = 100  # units on each side of the margin, among which the integer programme chooses


def inclusion(sizes: Floats, groups: Integers, n: Integers) -> Floats:
    """Probabilities in proportion to size. Those that would pass 1 are 1, and the rest grow."""
    certain = np.zeros(len(sizes), dtype=bool)
    while True:
        free = np.where(certain, 0, sizes)
        among = sums_by(groups, free, len(n))
        left = n - np.bincount(groups[certain], minlength=len(n))
        chances = free * (left / np.where(among > 0, among, 1))[groups]
        if not (over := chances > 1 - 1e-12).any():
            return chances + certain
        certain |= over


def equal_chances(takes: Integers, parents: Integers) -> Floats:
    """At a later stage, each unit's probability: so many of its parent's units, or all of them."""
    return np.minimum(takes / np.bincount(parents)[parents], 1)


def proportional(n: int, shares: Floats, lower: Integers, upper: Integers) -> Integers:
    """Whole numbers within the limits that add up to n, rounded by largest remainder."""
    quotas = _largest_within(n, lambda t: np.clip(t * shares, lower, upper))
    return apportioned(quotas[None], np.array([n], dtype=float))[0]


def neyman(n: int, spreads: Floats, lower: Integers, upper: Integers) -> Integers:
    """The whole numbers that minimize the sum of spreads / n, exactly.

    A stratum's k-th unit gains spread / (k (k - 1)), so the best n are all those above some gain.
    """
    spreads = spreads / (spreads.max() or 1) + 1e-30
    whole = _largest_within(
        n, lambda t: np.clip(np.floor(0.5 + np.sqrt(0.25 + t * spreads)), lower, upper)
    ).astype(np.int64)
    gains = np.where(whole < upper, spreads / whole / (whole + 1), -1)
    whole[np.argsort(-gains, kind="stable")[: n - whole.sum()]] += 1
    return whole


def smallest(spreads: Floats, lower: Integers, upper: Integers) -> Integers:
    """The fewest units for which, in every row of `spreads`, the sum of spreads / n is at most 1.

    Chromy's (1987) iteration gives real numbers, and an integer programme the whole ones near them.
    """
    real, prices = _chromy(spreads, lower, upper)
    for window in (_WINDOW * 4**k for k in range(12)):
        base = np.maximum(real.astype(np.int64) - window, lower)
        steps = base[:, None] + np.arange(2 * window + 1)
        strata, before = np.nonzero(steps < upper[:, None])[0], steps[steps < upper[:, None]]
        gains = spreads[:, strata] / before / (before + 1)
        excess = spreads @ (1 / base) - 1
        if (excess <= 0).all():
            return base
        if (gains.sum(axis=1) >= excess).all():
            break
    added = _fewest_steps(gains[excess > 0], excess[excess > 0], prices[excess > 0])
    return base + np.bincount(strata[added], minlength=len(base))


def _chromy(spreads: Floats, lower: Integers, upper: Integers) -> tuple[Floats, Floats]:
    """The real-valued optimum, and the price of each constraint."""
    prices = np.ones(len(spreads))
    for _ in range(2000):
        real = np.clip(np.sqrt(prices @ spreads), lower, upper)
        loads = spreads @ (1 / real)
        if loads.max() < 1 + 1e-7 and prices @ np.abs(loads - 1) < 1e-3:
            break
        prices = np.clip(prices * loads**2, 1e-100, 1e100)
    return real, prices


def _fewest_steps(gains: Floats, needed: Floats, prices: Floats) -> Integers:
    """The fewest columns of `gains` that add up to what is needed in every row.

    No choice is shorter than the best columns by price that meet the priced need. If those meet
    every need they are the answer, and otherwise only columns near the last of them are in doubt.
    """
    order = np.argsort(-prices @ gains, kind="stable")
    reached = gains[:, order].cumsum(axis=1)
    least = int(np.count_nonzero(prices @ reached[:, :-1] < prices @ needed)) + 1
    enough = np.count_nonzero((reached[:, :-1] < needed[:, None]).any(axis=0)) + 1
    if enough <= least:
        return order[:enough]
    from scipy.optimize import LinearConstraint, milp

    sure, doubtful = np.split(order[: enough + _DOUBTFUL], [max(least - _DOUBTFUL, 0)])
    needed, gains = needed - gains[:, sure].sum(axis=1), gains[:, doubtful]
    scale = np.maximum(gains.mean(axis=1), 1e-300)
    found = milp(
        np.ones(len(doubtful)),
        integrality=1,
        bounds=(0, 1),
        constraints=LinearConstraint(gains / scale[:, None], np.maximum(needed, 0) / scale),
        options={"node_limit": 10_000, "mip_rel_gap": 0},
    )
    return np.append(sure, doubtful[found.x > 0.5])


def _largest_within(n: int, sizes: Callable[[float], Floats]) -> Floats:
    """The sizes at the largest t for which they add up to no more than n."""
    low, high = 1e-100, 1e100
    for _ in range(64):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if sizes(middle).sum() <= n else (low, middle)
    return sizes(low)
