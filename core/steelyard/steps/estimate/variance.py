"""Choosing how a survey's standard errors are found."""

from collections.abc import Callable

import attrs
import numpy as np

from steelyard.design.jackknife import Replicate, jackknife
from steelyard.design.weighting import Linearization, Weighting
from steelyard.errors import SteelyardError
from steelyard.numerics import Floats
from steelyard.steps.estimate.options import EstimateOptions


@attrs.frozen(eq=False)
class Linearized:
    weighting: Weighting
    plain: list[Linearization]
    left_out: list[Linearization] | None

    def variance(self, influence: Floats) -> Floats:
        """Leaving one out ignores how uneven the weights became, so plain residuals are a floor."""
        variance = self.weighting.variance(influence, self.plain)
        if self.left_out is None:
            return variance
        return np.maximum(variance, self.weighting.variance(influence, self.left_out))


def choose(
    options: EstimateOptions, weighting: Weighting, rng: Callable[[], np.random.Generator]
) -> Linearized | list[Replicate]:
    """What was asked for; or else linearization where it is sound, and the jackknife where not."""
    if options.variance != "jackknife":
        found = _linearized(weighting, options.residuals)
        if isinstance(found, Linearized):
            return found
        if options.variance or options.residuals:
            raise SteelyardError(
                f"the calibrator declares no {found}, so standard errors cannot be linearized; "
                'remove variance and residuals, or say variance = "jackknife"'
            )
    return jackknife(weighting.design, options.replicates, rng)


def _linearized(weighting: Weighting, residuals: str | None) -> Linearized | str:
    """The linearization, or what is lacking for it."""
    plain, chosen = [], []
    for adjustment in weighting.adjustments:
        if (link := adjustment.plain()) is None:
            return "residuals"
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
