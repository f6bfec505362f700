"""Link functions. A distance is just its link F: the weights are d F(q x'b) for some b.

A link takes u and the bounds, and returns F(u) and F'(u). Within the bounds F(0) = F'(0) = 1.
"""

from collections.abc import Callable

import numpy as np

import steelyard as sy

Link = Callable[[sy.Floats, float, float], tuple[sy.Floats, sy.Floats]]


def _truncated(
    ratio: sy.Floats, slope: sy.Floats, lower: float, upper: float
) -> tuple[sy.Floats, sy.Floats]:
    if lower == -np.inf and upper == np.inf:
        return ratio, slope
    clipped = ratio.clip(lower, upper)
    return clipped, np.where(clipped == ratio, slope, 0.0)


def linear(u: sy.Floats, lower: float, upper: float) -> tuple[sy.Floats, sy.Floats]:
    return _truncated(1 + u, np.ones(len(u)), lower, upper)


def exponential(u: sy.Floats, lower: float, upper: float) -> tuple[sy.Floats, sy.Floats]:
    ratio = np.exp(u)
    return _truncated(ratio, ratio, lower, upper)


def logistic(u: sy.Floats, lower: float, upper: float) -> tuple[sy.Floats, sy.Floats]:
    """Deville and Särndal's (1992) case 6."""
    width = upper - lower
    rate = width / ((upper - 1) * (1 - lower))
    rise = width / (1 + np.exp(np.log((upper - 1) / (1 - lower)) - rate * u))
    return lower + rise, rise * (rate - rate / width * rise)
