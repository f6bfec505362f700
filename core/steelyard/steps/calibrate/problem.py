"""What a calibrator is given, and what it may give back."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.auxiliaries.normal import NormalEquations
from steelyard.numerics import Flags, Floats, frozen


@attrs.frozen(slots=False, eq=False)
class CalibrationProblem:
    """Find weights near `weights` whose totals of `x` are `totals`. Its arrays are read-only."""

    x: Auxiliaries
    weights: Floats
    """The design weights, all positive."""
    totals: Floats
    tolerance: float = 1e-8
    bounds: tuple[float, float] = (-np.inf, np.inf)
    """On the ratio of new to design weight."""
    q: Floats | None = None

    @cached_property
    def design_totals(self) -> Floats:
        return frozen(self.x.totals(self.weights))

    @cached_property
    def scale(self) -> Floats:
        """What each target's miss is measured against: itself, unless it could well be zero."""
        x, scale = self.x, np.abs(self.totals)
        if x.numeric.size and (signed := np.flatnonzero(x.numeric.min(axis=0) < 0)).size:
            gross = self.weights @ np.abs(x.numeric[:, signed])
            scale[x.levels + signed] = np.maximum(scale[x.levels + signed], gross)
        if not scale.all():
            scale = np.where(scale > 0, scale, np.where(self.design_totals, self.design_totals, 1))
        return frozen(scale)

    def misses(self, weights: Floats) -> Floats:
        """How far these weights leave each target, relatively. The core's test uses this."""
        return np.abs(self.x.totals(weights) - self.totals) / self.scale

    @cached_property
    def regression_weights(self) -> Floats:
        return self.weights if self.q is None else frozen(self.weights * self.q)

    @cached_property
    def normal(self) -> NormalEquations:
        """The normal equations of the regression on `x`, weighted by design weight times q."""
        return NormalEquations(self.x, self.regression_weights)

    def residuals(self, values: Floats) -> Floats:
        """Each row of `values` less its fit in that regression."""
        fitted = self.x.dot(self.normal.solve(self.x.totals(values * self.regression_weights)))
        return np.subtract(values, fitted, out=fitted)


@attrs.frozen(eq=False)
class Calibrated:
    """A calibrator's answer, where it has more to say than bare weights."""

    weights: Floats
    residuals: Callable[[Floats], Floats] | None = None
    """What is left of each row of outcome values after calibration, for standard errors.

    `problem.residuals` is right for methods that approach the regression estimator.
    Without it, standard errors come from the jackknife.
    """
    approximate: bool | Flags = False
    """The targets that are not promised."""
    diagnostics: Mapping[str, Any] = attrs.Factory(dict)
    """Named tables, each as a data frame or a dict of columns."""
