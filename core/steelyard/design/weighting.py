"""A sample's weights, with the design and every calibration that made them. Arrays only."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from steelyard.design.design import Design
from steelyard.design.replicates import Replicates
from steelyard.errors import SteelyardError
from steelyard.numerics import Flags, Floats, Integers

if TYPE_CHECKING:
    from steelyard.design.sparse import SparseRegression


@attrs.frozen(eq=False)
class Linearization:
    derivatives: Callable[[Floats], Floats]
    """From estimates' derivatives by the new weights to those by the old, a row per estimate."""
    leverage: Floats | None = None  # where the residuals leave one out
    response: Callable[[Floats], Floats] | None = None
    """From the same derivatives to each row's standard deviation from responding or not."""
    sparse: Callable[[], SparseRegression | None] = lambda: None
    """The same as matrices, where that is possible, which makes many small domains quick."""


@attrs.frozen(eq=False)
class Adjustment:
    """One calibration, as variance estimation needs it."""

    weights: Floats
    redo: Callable[[Floats], Floats]
    """The same calibration from other starting weights."""
    plain: Callable[[], Linearization | None]
    """None if the method declared no residuals, so that only replication will do."""
    left_out: Callable[[Integers], Linearization | None]
    """With residuals from the fit without each row's cluster, if the method has those."""
    overfitted: Callable[[], bool]
    """Whether plain residuals would be far too small."""
    nonresponse: bool
    included: Callable[[], Flags]
    """The rows that it weighted. One of them may still have been given zero, at a bound."""


@attrs.frozen(eq=False)
class Weighting:
    design: Design
    rows: Integers | None = None  # the sample's rows in the table that steps were prepared on
    adjustments: tuple[Adjustment, ...] = ()

    @property
    def weights(self) -> Floats:
        return self.adjustments[-1].weights if self.adjustments else self.design.weights

    @property
    def included(self) -> Flags:
        """The rows that have a weight, or could have one in a replicate."""
        if self.adjustments:
            return self.adjustments[-1].included()
        weighted, supplied = self.design.weights != 0, self.design.supplied
        return weighted if supplied is None or weighted.all() else weighted | supplied.any(axis=0)

    def adjusted(self, adjustment: Adjustment) -> Weighting:
        return Weighting(self.design, self.rows, (*self.adjustments, adjustment))

    def treated(self, single: str) -> Weighting:
        if single == "refuse":
            return self
        return Weighting(self.design.treated(single), self.rows, self.adjustments)

    def variance(self, influence: Floats, chain: Sequence[Linearization]) -> Floats:
        """The linearized variance of each estimate, from its derivatives by the final weights."""
        response: Floats | float = 0.0
        for link in reversed(chain):
            # The fpc takes a share off all the variance, but response is as random in a census.
            if link.response and self.design.inclusion.any():
                response += link.response(influence) ** 2 @ self.design.inclusion
            influence = link.derivatives(influence)
        variance = self.design.variance(influence * self.design.weights)
        return variance if isinstance(response, float) else variance + response

    def degrees(self, replicates: Replicates) -> int:
        if self.design.supplied is not None:
            return len(replicates.scales) - 1
        own = self.design.degrees_of_freedom(self.weights)
        return min(own, replicates.degrees or own)

    def replicated(self, replicates: Replicates, run: range) -> tuple[Floats, Integers, Floats]:
        """These replicates' weights as a weight and a cell for each row, and factors by cell."""
        if not self.adjustments:
            return replicates.cells.weights, *replicates.together(run)
        count = len(self.weights)
        factors = np.array([self.replicate(replicates, r) for r in run])
        return np.ones(count), np.arange(count), factors

    def replicate(self, replicates: Replicates, r: int) -> Floats:
        """A replicate's design weights, taken through every calibration."""
        weights = replicates.weights(r)
        try:
            for adjustment in self.adjustments:
                weights = adjustment.redo(weights)
        except SteelyardError as error:
            raise SteelyardError(
                f"{replicates.kind} replicate {r + 1:,} of {len(replicates.scales):,}"
                f"{replicates.name(r)} cannot be calibrated: {error}"
            ) from error
        return weights
