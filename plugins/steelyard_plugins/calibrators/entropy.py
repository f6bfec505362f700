"""Maximum entropy on the mean."""

from typing import ClassVar, Literal

import attrs

import steelyard as sy
from steelyard_plugins.calibrators import priors
from steelyard_plugins.calibrators.classical import LIMITS, calibrated

_NAMED = {
    "gaussian": priors.GAUSSIAN,
    "poisson": priors.POISSON,
    "uniform": priors.UNIFORM,
    "two-point": priors.TWO_POINT,
}
_Name = Literal["gaussian", "poisson", "exponential", "gamma", "uniform", "two-point", "discrete"]


@attrs.frozen(kw_only=True)
class MaximumEntropy:
    """The weights whose distribution is nearest to a prior on w / d (Gamboa, Loubes and Rochet).

    The gaussian prior gives chi2, poisson gives raking, two-point gives logit, and exponential and
    gamma give empirical likelihood. Uniform and two-point lie on the bounds; the rest are clipped.
    """

    prior: _Name | priors.Prior = sy.option("poisson", "The prior on the ratio of the weights.")
    shape: float | None = sy.option(None, "The gamma prior's shape.", above=0, below=float("inf"))
    support: tuple[float, ...] = sy.option(
        (), "The discrete prior's values.", above=-float("inf"), below=float("inf")
    )
    probabilities: tuple[float, ...] = sy.option((), "Their probabilities. Absent: equal.", above=0)

    uses: ClassVar = LIMITS

    def __attrs_post_init__(self) -> None:
        if self.shape and self.prior != "gamma":
            raise ValueError("shape belongs to the gamma prior")
        if self.prior != "discrete":
            if self.support or self.probabilities:
                raise ValueError("support and probabilities belong to the discrete prior")
        elif not min(self.support, default=1) < 1 < max(self.support, default=1):
            raise ValueError("the discrete prior needs a support with values on both sides of 1")
        elif self.probabilities and (
            len(self.probabilities) != len(self.support) or abs(sum(self.probabilities) - 1) > 0.005
        ):
            raise ValueError("give one probability for each value of the support, adding up to 1")

    def chosen_prior(self) -> priors.Prior:
        if isinstance(self.prior, priors.Prior):
            return self.prior
        if self.prior == "discrete":
            chances = tuple(self.probabilities) or (1.0,) * len(self.support)
            return priors.discrete(tuple(self.support), chances)
        return _NAMED.get(self.prior) or priors.gamma(self.shape or 1.0)

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        answer = calibrated(problem, self.chosen_prior())
        if self.support and problem.misses(answer.weights).max() > problem.tolerance:
            raise sy.UnsolvedError(
                f"the targets need ratios beyond the prior's support, {min(self.support):g} to "
                f"{max(self.support):g}; widen it"
            )
        return answer
