"""The calibration distances of Deville and Särndal (1992).

Each approaches the regression estimator as the sample grows, so each declares its residuals.
"""

from typing import ClassVar

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.calibrators.priors import GAUSSIAN, POISSON, TWO_POINT, Prior
from steelyard_plugins.calibrators.sweeps import sweep

LIMITS = ("bounds", "weight_bounds", "q")


def calibrated(problem: sy.CalibrationProblem, prior: Prior) -> sy.Calibrated:
    """The weights nearest to the design's in a prior's distance."""
    weights = sweep(problem) if prior is POISSON else None
    if weights is None:
        weights = sy.solve(problem, prior.link(problem)).weights
    return sy.Calibrated(weights, problem.residuals)


class _Unchanged:
    def __call__(self, values: sy.Floats) -> sy.Floats:
        return values

    def left_out(self, clusters: sy.Integers) -> sy.LeftOut:
        return sy.LeftOut(self, np.zeros(len(clusters)), clusters < 0)


@attrs.frozen
class Uncalibrated:
    """Keep the design weights: the Horvitz-Thompson estimator, as a baseline."""

    meets_targets: ClassVar = False

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        return sy.Calibrated(problem.weights, _Unchanged())


@attrs.frozen
class ChiSquare:
    """Minimize the sum of (w - d)² / (d q): the regression estimator. With bounds, truncated."""

    uses: ClassVar = LIMITS

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        return calibrated(problem, GAUSSIAN)


@attrs.frozen
class Raking:
    """Minimize the sum of (w log(w / d) - w + d) / q. With bounds, truncated."""

    uses: ClassVar = LIMITS

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        return calibrated(problem, POISSON)


@attrs.frozen
class Logit:
    """Keep w / d strictly within the bounds, which it approaches smoothly."""

    uses: ClassVar = LIMITS
    requires: ClassVar = ("bounds or weight_bounds",)

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        return calibrated(problem, TWO_POINT)
