"""The two ways to a variance, linearization and replication, and the choice between them."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import attrs
import numpy as np

from steelyard.activity import progress
from steelyard.design.replicates import Replicates, Streams, replicates_of
from steelyard.design.weighting import Linearization, Weighting
from steelyard.errors import SteelyardError
from steelyard.numerics import Floats, Integers, frozen, spans
from steelyard.parallel.loop import block_size, blocks
from steelyard.steps.estimate import kernels, small_domains
from steelyard.steps.estimate.options import EstimateOptions
from steelyard.steps.estimate.outcomes import Outcomes

if TYPE_CHECKING:
    from steelyard.design.sparse import SparseRegression

_Arrays = tuple[Floats, Integers, Integers, Floats, Floats, Integers, Floats]  # of `add_influence`
_CHUNK = 1 << 18  # influence values held at once
_ROOM = 1 << 22  # the numbers in a block of replicates


@attrs.frozen(eq=False)
class Linearized:
    weighting: Weighting
    plain: list[Linearization]
    left_out: list[Linearization] | None

    @property
    def degrees(self) -> int:
        return self.weighting.design.degrees_of_freedom(self.weighting.weights)

    def variances(
        self, outcomes: Outcomes, points: Floats, sums: Floats, estimate: Floats
    ) -> Floats:
        """Measures by domains, and then by pairs of domains."""
        items = np.arange(points.size).reshape(points.shape)
        arrays = *outcomes.arrays, points, outcomes.domains.tables, sums
        if points.size * outcomes.values.shape[1] <= _CHUNK and not outcomes.domains.pairs.size:
            return self._of(arrays, items.ravel()).reshape(points.shape)
        found = small_domains.variances(outcomes, points, sums, self.weighting, self._sparse_chains)
        own, gaps = np.hsplit(found, [points.shape[1]])
        later, earlier = (items.take(side, axis=1) for side in outcomes.domains.pairs)
        for out, terms in ((own, [items]), (gaps, [later, earlier])):
            left = np.isnan(out)
            out[left] = self._in_turn(arrays, *(term[left] for term in terms))
        return found

    def _sparse_chains(self) -> list[list[SparseRegression]] | None:
        if self.weighting.design.balance:
            return None
        chains = [self.plain, self.left_out] if self.left_out else [self.plain]
        found = [[own for link in chain if (own := link.sparse())] for chain in chains]
        return found if all(len(chain) == len(self.plain) for chain in found) else None

    def _in_turn(self, arrays: _Arrays, *terms: Integers) -> Floats:
        found = np.empty(len(terms[0]))
        for part in progress(spans(len(found), len(self.weighting.weights), _CHUNK), "variances"):
            found[part] = self._of(arrays, *(term[part] for term in terms))
        return found

    def _of(self, arrays: _Arrays, *terms: Integers) -> Floats:
        """The variances of these items, or of their differences from a second set."""
        influence = np.zeros((len(terms[0]), len(self.weighting.weights)))
        for k, items in enumerate(terms):
            kernels.add_influence(*arrays, items, 1.0 - 2 * k, influence)
        found = self._variance(influence)
        if self.plain and math.isnan(found.sum()):
            raise SteelyardError("a calibrator's residuals are not finite numbers; tell its author")
        return found

    def _variance(self, influence: Floats) -> Floats:
        """Leaving one out ignores how uneven the weights became, so plain residuals are a floor."""
        variance = self.weighting.variance(influence, self.plain)
        if self.left_out is None:
            return variance
        return np.maximum(variance, self.weighting.variance(influence, self.left_out))


@attrs.frozen(eq=False)
class Replicated:
    weighting: Weighting
    replicates: Replicates

    @property
    def degrees(self) -> int:
        return self.weighting.degrees(self.replicates)

    def variances(
        self, outcomes: Outcomes, points: Floats, sums: Floats, estimate: Floats
    ) -> Floats:
        """In one pass over the replicates, keeping none."""
        scales, full = self.replicates.scales, outcomes.with_differences(estimate)
        if self.weighting.adjustments:  # a longer block pays only if many statistics share it
            size = block_size((len(self.weighting.weights) + full.size) // min(len(full), 16))
        else:
            size = self.replicates.most_together(_ROOM, full.size)
        work = partial(self._moments, outcomes, points, full)
        moments = np.zeros((3, *full.shape))
        for found in blocks(work, len(scales), size, self.replicates.kind):
            moments += found
        plain, scaled, squared = moments
        mean = 0 if self.replicates.mse else plain / max(len(scales), 1)
        return np.maximum(squared - 2 * mean * scaled + scales.sum() * mean**2, 0)

    def _moments(self, outcomes: Outcomes, points: Floats, full: Floats, run: range) -> Floats:
        """The sums, over these replicates, of the deviations, scaled deviations and squares."""
        weights, cells, factors = self.weighting.replicated(self.replicates, run)
        varies = (factors != factors[0]).any(axis=0)
        block = frozen(weights), cells, np.ascontiguousarray(factors.T), varies
        scales, moments = self.replicates.scales[run], np.empty((3, *full.shape))
        for m, kind in enumerate(outcomes.measures[:, 0]):
            found, bottoms = kernels.replicated_sums(*outcomes.arrays, points, m, *block)
            if kind != kernels.TOTAL:
                found /= np.where(bottoms == 0, np.nan, bottoms)
            deviations = outcomes.with_differences(found.T).T - full[m, :, None]
            moments[:, m] = deviations.sum(axis=1), deviations @ scales, deviations**2 @ scales
        return moments


def choose(
    options: EstimateOptions, weighting: Weighting, streams: Streams
) -> Linearized | Replicated:
    """What was asked for; or else linearization where it is sound, and the jackknife where not."""
    weighting = weighting.treated(options.single_psu)
    if weighting.design.supplied is not None and options.variance is None:
        raise SteelyardError(
            "the type of replicate weights is never guessed; set variance to "
            '"sdr", "jackknife", "bootstrap" or "brr", as their publisher says'
        )
    if options.variance in (None, "linearized"):
        found = _linearized(weighting, options.residuals)
        if isinstance(found, Linearized):
            return found
        if options.variance or options.residuals:
            raise SteelyardError(
                f"the calibrator declares no {found}, so standard errors cannot be linearized; "
                'remove variance and residuals, or say variance = "jackknife"'
            )
    return Replicated(weighting, replicates_of(weighting.design, options, streams))


def _linearized(weighting: Weighting, residuals: str | None) -> Linearized | str:
    """The linearization, or what is lacking for it."""
    plain, chosen = [], []
    for adjustment in weighting.adjustments:
        if (link := adjustment.plain()) is None:
            return "residuals for these targets"
        plain.append(link)
        if residuals == "leave-one-out" or (residuals is None and adjustment.overfitted()):
            # A certain row has no variance, so it does not matter what it is left out with.
            units = weighting.design.chance_units
            link = adjustment.left_out(np.where(units < 0, -1 - np.arange(len(units)), units))
            if link is None:
                return "leave-one-out residuals"
        chosen.append(link)
    leaves_out = any(link.leverage is not None for link in chosen)
    return Linearized(weighting, plain, chosen if leaves_out else None)
