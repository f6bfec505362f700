"""Row passes for estimates. Every statistic is the sum of w a, or that over the sum of w b.

`values` has a row per outcome column, with NaN for a blank. A row of `measures` is a kind of
statistic and its rows of `values` for y and x. `domains`, `tables` and `shares` are those of
`Domains`. `points`, measures by domains, holds a level's code or a quantile's value.
"""

import numpy as np

from steelyard.numerics import Flags, Floats, Integers, kernel

TOTAL, MEAN, PROPORTION, RATIO, QUANTILE = range(5)
TOP, BOTTOM, WEIGHT, SQUARES, ROWS, BLANKS, FIRST_UNIT, LAST_UNIT, ALONE = range(9)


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
    shares: Floats,
    points: Floats,
    weights: Floats,
    units: Integers,
) -> tuple[Floats, Floats]:
    """The sums named above, and each statistic, as measures by domains."""
    out, statistics = np.zeros((*points.shape, ALONE + 1)), np.empty(points.shape)
    for m in range(len(measures)):
        kind, y, x, found = measures[m, 0], values[measures[m, 1]], values[measures[m, 2]], out[m]
        for table in range(len(domains)):
            domain, i = domains[table], 0
            while i < len(weights):  # a run of one domain's rows at a time, added up in registers
                d = domain[i]
                if d < 0:
                    i += 1
                    continue
                point, top, bottom, weight, squares, rows = points[m, d], 0.0, 0.0, 0.0, 0.0, 0.0
                fresh, first, last = found[d, ROWS] == 0, found[d, FIRST_UNIT], found[d, LAST_UNIT]
                while i < len(weights) and domain[i] == d:
                    share = shares[table, i] if len(shares) else 1.0
                    w = weights[i] * share
                    if np.isnan(y[i] + x[i]):
                        found[d, BLANKS] += share * (w != 0)
                    else:
                        a, b = _terms(kind, y[i], x[i], point)
                        top, bottom = top + w * a, bottom + w * b
                        if w != 0:
                            first = units[i] if fresh else first
                            last = units[i] if fresh or units[i] != first else last
                            fresh = False
                            weight += w
                            squares += w * weights[i]
                            rows += share
                    i += 1
                found[d, TOP] += top
                found[d, BOTTOM] += bottom
                found[d, WEIGHT] += weight
                found[d, SQUARES] += squares
                found[d, ROWS] += rows
                found[d, FIRST_UNIT], found[d, LAST_UNIT] = first, last
        for d in range(len(found)):
            bottom = found[d, BOTTOM]
            if kind == TOTAL:  # over no rows it is zero, unless there were rows and all were blank
                bottom = 1.0 * (bottom != 0 or found[d, BLANKS] == 0)
            statistics[m, d] = found[d, TOP] / bottom if bottom else np.nan
            found[d, ALONE] = found[d, ROWS] > 0 and found[d, FIRST_UNIT] == found[d, LAST_UNIT]
    return out, statistics


@kernel
def replicated_sums(
    values: Floats,
    measures: Integers,
    domains: Integers,
    shares: Floats,
    points: Floats,
    m: int,
    weights: Floats,
    cells: Integers,
    factors: Floats,
    varies: Flags,
) -> tuple[Floats, Floats]:
    """One measure's top and bottom sums, as domains by replicates.

    A row's weight is multiplied by its cell's `factors`, which are cells by replicates. A cell
    whose factor never `varies`, like most in a jackknife, is added once for all replicates.
    """
    kind, y, x = measures[m, 0], values[measures[m, 1]], values[measures[m, 2]]
    count = factors.shape[1]
    tops, bottoms = np.zeros((points.shape[1], count)), np.zeros((points.shape[1], count))
    steady = np.zeros((points.shape[1], 2))
    for table in range(len(domains)):
        for i in range(len(weights)):
            d, cell = domains[table, i], cells[i]
            if d < 0 or np.isnan(y[i] + x[i]):
                continue
            a, b = _terms(kind, y[i], x[i], points[m, d])
            w = weights[i] * (shares[table, i] if len(shares) else 1.0)
            if varies[cell]:
                for r in range(count):
                    tops[d, r] += w * a * factors[cell, r]
                    bottoms[d, r] += w * b * factors[cell, r]
            else:
                steady[d, 0] += w * a * factors[cell, 0]
                steady[d, 1] += w * b * factors[cell, 0]
    for d in range(len(steady)):
        for r in range(count):
            tops[d, r] += steady[d, 0]
            bottoms[d, r] += steady[d, 1]
    return tops, bottoms


@kernel
def intervals(estimate: Floats, variance: Floats, unknown: Flags, critical: float) -> Floats:
    """Standard errors, lower ends and upper ends. An `unknown` variance is set to NaN."""
    out = np.empty((3, *estimate.shape))
    for m, d in np.ndindex(estimate.shape):
        if unknown[m, d] or np.isnan(estimate[m, d]):
            variance[m, d] = np.nan
        out[0, m, d] = se = np.sqrt(variance[m, d])
        out[1, m, d], out[2, m, d] = estimate[m, d] - critical * se, estimate[m, d] + critical * se
    return out


@kernel
def spreads(
    values: Floats,
    measures: Integers,
    domains: Integers,
    shares: Floats,
    points: Floats,
    weights: Floats,
    found: Floats,
) -> Floats:
    """The weighted sum of squared deviations from each statistic, given its `sums`."""
    out = np.zeros(points.shape)
    for m in range(len(measures)):
        kind, y, x = measures[m, 0], values[measures[m, 1]], values[measures[m, 2]]
        centres = found[m, :, TOP] / found[m, :, BOTTOM]
        for table in range(len(domains)):
            for i, d in enumerate(domains[table]):
                if d >= 0 and not np.isnan(y[i] + x[i]):
                    a, b = _terms(kind, y[i], x[i], points[m, d])
                    w = weights[i] * (shares[table, i] if len(shares) else 1.0)
                    out[m, d] += w * (a - centres[d] * b) ** 2
    return out


@kernel
def _slope(kind: int, top: float, bottom: float) -> tuple[float, float]:
    """A statistic's derivative by a row's weight is (a - centre b) scale. Gives those two."""
    if kind == TOTAL:
        return 0.0, 1.0
    return (top / bottom, 1 / bottom) if bottom else (0.0, 0.0)


@kernel
def own_influence(
    values: Floats,
    measures: Integers,
    domains: Integers,
    shares: Floats,
    points: Floats,
    found: Floats,
    m: int,
) -> Floats:
    """Tables by rows: the derivative by each row's weight of one measure in the row's domain."""
    kind, y, x = measures[m, 0], values[measures[m, 1]], values[measures[m, 2]]
    out = np.zeros(domains.shape)
    for table in range(len(domains)):
        for i, d in enumerate(domains[table]):
            if d >= 0 and not np.isnan(y[i] + x[i]):
                a, b = _terms(kind, y[i], x[i], points[m, d])
                centre, scale = _slope(kind, found[m, d, TOP], found[m, d, BOTTOM])
                share = shares[table, i] if len(shares) else 1.0
                out[table, i] = (a - centre * b) * scale * share
    return out


@kernel
def add_influence(
    values: Floats,
    measures: Integers,
    domains: Integers,
    shares: Floats,
    points: Floats,
    tables: Integers,
    found: Floats,
    items: Integers,
    sign: float,
    out: Floats,
) -> None:
    """Add each item's derivatives by the weights. Items count through measures by domains."""
    for k in range(len(items)):
        m, d = divmod(items[k], len(tables))
        kind, y, x = measures[m, 0], values[measures[m, 1]], values[measures[m, 2]]
        centre, scale = _slope(kind, found[m, d, TOP], found[m, d, BOTTOM])
        scale *= sign
        table = tables[d]
        domain, row = domains[table], out[k]
        for i in range(len(row)):
            if domain[i] == d and not np.isnan(y[i] + x[i]):
                a, b = _terms(kind, y[i], x[i], points[m, d])
                row[i] += (a - centre * b) * scale * (shares[table, i] if len(shares) else 1.0)


@kernel
def quantiles(
    y: Floats, order: Integers, domains: Integers, shares: Floats, weights: Floats, wanted: Floats
) -> Floats:
    """In each domain, the smallest y whose cumulative share of weight reaches the one wanted."""
    out = np.full(len(wanted), np.nan)
    needed, reached = np.zeros(len(wanted)), np.zeros(len(wanted))
    candidate = np.full(len(wanted), np.nan)
    for table in range(len(domains)):
        domain = domains[table]
        for i in range(len(y)):
            if domain[i] >= 0 and not np.isnan(y[i]):
                needed[domain[i]] += weights[i] * (shares[table, i] if len(shares) else 1.0)
        for i in order:
            d = domain[i]
            if d < 0 or np.isnan(y[i]) or weights[i] == 0 or not needed[d] > 0:
                continue
            if not np.isnan(candidate[d]) and y[i] > candidate[d]:
                continue  # settled: with negative weights, all ties had to be counted first
            reached[d] += weights[i] * (shares[table, i] if len(shares) else 1.0)
            # The slack keeps rounding from deciding a share that is reached exactly.
            candidate[d] = y[i] if reached[d] >= (wanted[d] - 1e-11) * needed[d] else np.nan
    for d in range(len(wanted)):
        if 0 <= wanted[d] <= 1 + 1e-11:
            out[d] = candidate[d]
    return out
