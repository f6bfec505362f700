"""Row passes for estimates. Every statistic is the sum of w a, or that over the sum of w b.

`values` has a row per outcome column, with NaN for a blank. A row of `measures` is a kind of
statistic and its rows of `values` for y and x. `domains` has a row per table, holding each
unit's domain or -1. `points`, measures by domains, holds a level's code or a quantile's value.
"""

import numpy as np

from steelyard.numerics import Floats, Integers, kernel

TOTAL, MEAN, PROPORTION, RATIO, QUANTILE = range(5)
TOP, BOTTOM, WEIGHT, SQUARES, ROWS, BLANKS, FIRST_UNIT, LAST_UNIT, SPREAD = range(9)


@kernel
def _terms(kind: int, y: float, x: float, point: float) -> tuple[float, float]:
    if kind == RATIO:
        return y, x
    if kind == PROPORTION:
        return (1.0 if y == point else 0.0), 1.0
    if kind == QUANTILE:
        return (1.0 if y <= point else 0.0), 1.0
    return y, 1.0


@kernel
def sums(
    values: Floats,
    measures: Integers,
    domains: Integers,
    points: Floats,
    weights: Floats,
    units: Integers,
) -> Floats:
    """The sums named above, each as measures by domains. Rows without weight do not count."""
    out = np.zeros((points.shape[0], points.shape[1], SPREAD + 1))
    for m in range(len(measures)):
        kind, y, x, found = measures[m, 0], values[measures[m, 1]], values[measures[m, 2]], out[m]
        for table in range(len(domains)):
            domain = domains[table]
            for i in range(len(weights)):
                d, w = domain[i], weights[i]
                if d < 0 or w == 0:
                    continue
                if np.isnan(y[i] + x[i]):
                    found[d, BLANKS] += 1
                    continue
                a, b = _terms(kind, y[i], x[i], points[m, d])
                if found[d, ROWS] == 0:
                    found[d, FIRST_UNIT] = found[d, LAST_UNIT] = units[i]
                elif units[i] != found[d, FIRST_UNIT]:
                    found[d, LAST_UNIT] = units[i]
                found[d, TOP] += w * a
                found[d, BOTTOM] += w * b
                found[d, WEIGHT] += w
                found[d, SQUARES] += w * w
                found[d, ROWS] += 1
            for i in range(len(weights)):
                d = domain[i]
                if d >= 0 and not np.isnan(y[i] + x[i]):
                    a, b = _terms(kind, y[i], x[i], points[m, d])
                    centre = found[d, TOP] / found[d, BOTTOM]
                    found[d, SPREAD] += weights[i] * (a - centre * b) ** 2
    return out


@kernel
def influence(
    values: Floats,
    measures: Integers,
    domains: Integers,
    points: Floats,
    tables: Integers,
    found: Floats,
    start: int,
    stop: int,
) -> Floats:
    """For estimates `start` to `stop`, their derivatives by each unit's weight."""
    out = np.zeros((stop - start, values.shape[1]))
    for k in range(start, stop):
        m, d = divmod(k, len(tables))
        if found[m, d, BOTTOM] == 0 and measures[m, 0] != TOTAL:
            continue
        kind, y, x = measures[m, 0], values[measures[m, 1]], values[measures[m, 2]]
        centre, scale = 0.0, 1.0
        if kind != TOTAL:
            centre, scale = found[m, d, TOP] / found[m, d, BOTTOM], 1 / found[m, d, BOTTOM]
        domain, row = domains[tables[d]], out[k - start]
        for i in range(len(row)):
            if domain[i] == d and not np.isnan(y[i] + x[i]):
                a, b = _terms(kind, y[i], x[i], points[m, d])
                row[i] = (a - centre * b) * scale
    return out


@kernel
def quantiles(
    y: Floats, order: Integers, domains: Integers, weights: Floats, shares: Floats
) -> Floats:
    """In each domain, the smallest y whose cumulative share of the weight reaches its `shares`."""
    out = np.full(len(shares), np.nan)
    needed, reached = np.zeros(len(shares)), np.zeros(len(shares))
    candidate = np.full(len(shares), np.nan)
    for table in range(len(domains)):
        domain = domains[table]
        for i in order:
            if domain[i] >= 0 and not np.isnan(y[i]):
                needed[domain[i]] += weights[i]
        for i in order:
            d = domain[i]
            if d < 0 or np.isnan(y[i]) or weights[i] == 0 or not needed[d] > 0:
                continue
            if not np.isnan(candidate[d]) and y[i] > candidate[d]:
                continue  # settled: with negative weights, all ties had to be counted first
            reached[d] += weights[i]
            # The slack keeps rounding from deciding a share that is reached exactly.
            candidate[d] = y[i] if reached[d] >= (shares[d] - 1e-11) * needed[d] else np.nan
    for d in range(len(shares)):
        if 0 <= shares[d] <= 1 + 1e-11:
            out[d] = candidate[d]
    return out
