"""Estimates, standard errors and intervals, from arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from functools import cached_property

import attrs
import numpy as np
from scipy.special import expit, logit, stdtrit

from steelyard.design.jackknife import Replicate
from steelyard.design.weighting import Weighting
from steelyard.errors import SteelyardError
from steelyard.numerics import Flags, Floats, Integers, frozen, spans
from steelyard.steps.estimate import kernels as k
from steelyard.steps.estimate.variance import Linearized

_CHUNK = 1 << 18  # influence values held at once


@attrs.frozen(slots=False, eq=False)
class Outcomes:
    """What to estimate and the data for it, laid out as `kernels` describes."""

    values: Floats
    measures: Integers
    points: Floats  # one a measure: a level's code, or a quantile's share
    domains: Integers
    tables: Integers  # each domain's row of `domains`

    def take(self, rows: Integers) -> Outcomes:
        values, domains = self.values.take(rows, axis=1), self.domains.take(rows, axis=1)
        return Outcomes(values, self.measures, self.points, domains, self.tables)

    @cached_property
    def kinds(self) -> Integers:
        """Each measure's kind, as a column."""
        return self.measures[:, :1]

    @cached_property
    def quantile_measures(self) -> list[int]:
        return [m for m, kind in enumerate(self.measures[:, 0].tolist()) if kind == k.QUANTILE]

    @cached_property
    def _orders(self) -> dict[int, Integers]:
        return {
            y: np.argsort(self.values[y]) for y in set(self.measures[self.quantile_measures, 1])
        }

    def quantiles(self, measure: int, weights: Floats, shares: Floats) -> Floats:
        y = self.measures[measure, 1]
        return k.quantiles(self.values[y], self._orders[y], self.domains, weights, shares)

    def cut_points(self, weights: Floats) -> Floats:
        """`points` for every domain, with each quantile's share replaced by its value."""
        points = self.points[:, None].repeat(len(self.tables), axis=1)
        for m in self.quantile_measures:
            points[m] = self.quantiles(m, weights, points[m])
        return points

    def sums(self, points: Floats, weights: Floats, units: Integers) -> tuple[Floats, Floats]:
        """The kernel's sums, and each statistic; for a quantile, the share at or below it."""
        found = k.sums(self.values, self.measures, self.domains, points, frozen(weights), units)
        bottom = np.where(self.kinds == k.TOTAL, 1, found[..., k.BOTTOM])
        return found, found[..., k.TOP] / np.where(bottom == 0, np.nan, bottom)

    def true_values(self) -> Floats:
        """Each statistic when the rows are the whole population."""
        weights = frozen(np.ones(self.values.shape[1]))
        points = self.cut_points(weights)
        _, values = self.sums(points, weights, np.zeros(len(weights), dtype=np.int64))
        return np.where(self.kinds == k.QUANTILE, points, values)


@attrs.frozen(eq=False)
class Estimates:
    """Each array is measures by domains."""

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats
    variance: Floats  # for a quantile, that of the share at or below it
    sums: Floats
    one_unit: Flags  # all the rows come from one sampled unit


def estimates(
    outcomes: Outcomes,
    weighting: Weighting,
    confidence: float,
    method: Linearized | list[Replicate],
    progress: Callable[[range], Iterable[int]] = iter,
) -> Estimates:
    weights, design = weighting.weights, weighting.design
    points = outcomes.cut_points(weights)
    sums, estimate = outcomes.sums(points, weights, design.chance_units)
    if isinstance(method, Linearized):
        variance = _linearized(outcomes, method, points, sums)
    else:
        variance = _replicated(outcomes, weighting, points, estimate, method, progress)
    # Within one unit the formula gives zero for a mean, however uncertain that mean is.
    same_unit = (sums[..., k.FIRST_UNIT] == sums[..., k.LAST_UNIT]) & (sums[..., k.ROWS] > 0)
    certain = same_unit & (sums[..., k.FIRST_UNIT] < 0)
    one_unit = same_unit & ~certain & (outcomes.kinds != k.TOTAL)
    variance[one_unit | np.isnan(estimate)] = np.nan
    se = np.sqrt(variance)
    critical = _t_quantile(design.degrees_of_freedom, confidence)
    lower, upper = estimate - critical * se, estimate + critical * se
    if (rows := outcomes.measures[:, 0] == k.PROPORTION).any():
        lower[rows], upper[rows] = _proportion_interval(
            estimate[rows], critical * se[rows], sums[rows], certain[rows], confidence
        )
    for m in outcomes.quantile_measures:  # Woodruff (1952)
        lower[m], upper[m] = (outcomes.quantiles(m, weights, end[m]) for end in (lower, upper))
        estimate[m], se[m] = points[m], (upper[m] - lower[m]) / (2 * critical)
    return Estimates(estimate, se, lower, upper, variance, sums, one_unit)


@functools.lru_cache
def _t_quantile(degrees: int, confidence: float) -> float:
    return float(stdtrit(degrees, (1 + confidence) / 2))


def _linearized(outcomes: Outcomes, method: Linearized, points: Floats, sums: Floats) -> Floats:
    variance = np.empty(points.size)
    data = outcomes.values, outcomes.measures, outcomes.domains, points, outcomes.tables, sums
    for part in spans(points.size, outcomes.values.shape[1], _CHUNK):
        variance[part] = method.variance(k.influence(*data, part.start, part.stop))
    return variance.reshape(points.shape)


def _replicated(
    outcomes: Outcomes,
    weighting: Weighting,
    points: Floats,
    estimate: Floats,
    replicates: list[Replicate],
    progress: Callable[[range], Iterable[int]],
) -> Floats:
    """Squared deviations from the replicates' mean, summed in one pass."""
    design = weighting.design
    plain, scaled, squared = np.zeros((3, *estimate.shape))
    for r in progress(range(len(replicates))):
        replicate = replicates[r]
        try:
            weights = weighting.redo(replicate.weights(design.weights))
        except SteelyardError as error:
            raise SteelyardError(
                f"jackknife replicate {r + 1:,} of {len(replicates):,}, which leaves out part of "
                f"{replicate.stage.name(replicate.group)}, cannot be calibrated: {error}"
            ) from error
        deviation = outcomes.sums(points, weights, design.chance_units)[1] - estimate
        plain += deviation
        scaled += replicate.scale * deviation
        squared += replicate.scale * deviation**2
    mean, scales = plain / max(len(replicates), 1), sum(replicate.scale for replicate in replicates)
    return np.maximum(squared - 2 * mean * scaled + scales * mean**2, 0)


def _proportion_interval(
    share: Floats, margin: Floats, sums: Floats, certain: Flags, confidence: float
) -> tuple[Floats, Floats]:
    """On the logit scale. At 0 or 1, where that has no width, the exact binomial limit."""
    with np.errstate(divide="ignore", invalid="ignore"):
        centre, half = logit(share), margin / (share * (1 - share))
        inside = (share > 0) & (share < 1)
        lower = np.where(inside, expit(centre - half), share - margin)
        upper = np.where(inside, expit(centre + half), share + margin)
        edge = ((1 - confidence) / 2) ** (sums[..., k.SQUARES] / sums[..., k.WEIGHT] ** 2)
    open_ended = ~certain & ~np.isnan(margin)
    return (
        np.where(open_ended & (share == 1), edge, lower),
        np.where(open_ended & (share == 0), 1 - edge, upper),
    )


def design_effects(outcomes: Outcomes, found: Estimates, weights: Floats) -> Floats:
    """Each variance over that of a simple random sample of as many rows, without replacement."""
    rows, size, bottom = (found.sums[..., key] for key in (k.ROWS, k.WEIGHT, k.BOTTOM))
    # Weights that average one or less say nothing of the population's size.
    finite = weights.sum() > 1.001 * np.count_nonzero(weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        simple = size * found.sums[..., k.SPREAD] / (rows - 1) * (1 - finite * rows / size)
        simple /= np.where(outcomes.kinds == k.TOTAL, 1, bottom**2)
        return np.where(simple > 0, found.variance / simple, np.nan)
