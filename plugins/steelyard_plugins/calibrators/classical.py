"""The calibration distances of Deville and Särndal (1992).

Each approaches the regression estimator as the sample grows, so each declares its residuals.
"""

from typing import ClassVar

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.calibrators import links
from steelyard_plugins.calibrators.newton import solve
from steelyard_plugins.calibrators.sweeps import sweep


@attrs.frozen
class Uncalibrated:
    """Keep the design weights: the Horvitz-Thompson estimator, as a baseline."""

    meets_targets: ClassVar = False

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        return sy.Calibrated(problem.weights, residuals=lambda values: values)


@attrs.frozen
class ChiSquare:
    """Minimize the sum of (w - d)² / (d q): the regression estimator. With bounds, truncated."""

    uses: ClassVar = ("bounds", "q")

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        return sy.Calibrated(solve(problem, links.linear), problem.residuals)


@attrs.frozen
class Raking:
    """Minimize the sum of (w log(w / d) - w + d) / q. With bounds, truncated."""

    uses: ClassVar = ("bounds", "q")

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        weights = sweep(problem)
        if weights is None:
            weights = solve(problem, links.exponential)
        return sy.Calibrated(weights, problem.residuals)


@attrs.frozen
class Logit:
    """Keep w / d strictly within the bounds, which it approaches smoothly."""

    uses: ClassVar = ("bounds", "q")
    requires: ClassVar = ("bounds",)

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        lower, upper = problem.bounds
        if not -np.inf < lower < 1 < upper < np.inf:
            raise sy.SteelyardError(
                f"logit needs finite bounds on either side of 1, not {lower:g} and {upper:g}: "
                "they limit the ratio of calibrated to design weight"
            )
        return sy.Calibrated(solve(problem, links.logistic), problem.residuals)
