"""A sample's weights, with the design and every calibration that made them. Arrays only."""

from collections.abc import Callable, Sequence

import attrs

from steelyard.design.design import Design
from steelyard.numerics import Floats, Integers


@attrs.frozen(eq=False)
class Linearization:
    derivatives: Callable[[Floats], Floats]
    """From estimates' derivatives by the new weights to those by the old, a row per estimate."""
    leverage: Floats | None = None  # where the residuals leave one out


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


@attrs.frozen(eq=False)
class Weighting:
    design: Design
    rows: Integers | None = None  # the sample's rows in the table that steps were prepared on
    adjustments: tuple[Adjustment, ...] = ()

    @property
    def weights(self) -> Floats:
        return self.adjustments[-1].weights if self.adjustments else self.design.weights

    def adjusted(self, adjustment: Adjustment) -> "Weighting":
        return Weighting(self.design, self.rows, (*self.adjustments, adjustment))

    def variance(self, influence: Floats, chain: Sequence[Linearization]) -> Floats:
        """The linearized variance of each estimate, from its derivatives by the final weights."""
        for link in reversed(chain):
            influence = link.derivatives(influence)
        return self.design.variance(influence * self.design.weights)

    def redo(self, weights: Floats) -> Floats:
        """Take other design weights through every calibration."""
        for adjustment in self.adjustments:
            weights = adjustment.redo(weights)
        return weights
