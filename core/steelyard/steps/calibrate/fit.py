"""One run of a calibrator, and what it means for standard errors."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.regression import LeftOut, Regression
from steelyard.design.weighting import Linearization
from steelyard.interfaces import call
from steelyard.numerics import Floats, Integers
from steelyard.steps.calibrate.bounds import Limits
from steelyard.steps.calibrate.problem import Calibrated, CalibrationProblem
from steelyard.steps.calibrate.units import Units

_ROWS_PER_TARGET = 10


@attrs.frozen(slots=False, eq=False)
class Fit:
    method: str
    units: Units
    problem: CalibrationProblem
    limits: Limits
    answer: Calibrated
    weights: Floats  # for every row

    @cached_property
    def overfitted(self) -> bool:
        """Whether plain residuals are far too small: it was tuned, or has few rows a target."""
        residuals, most = self.answer.residuals, len(self.problem.weights) / _ROWS_PER_TARGET
        crowded = isinstance(residuals, Regression) and residuals.x.shape[1] > most
        return self.answer.tuned or (crowded and residuals.normal.rank > most)  # type: ignore[union-attr]

    def plain(self) -> Linearization | None:
        if self.answer.residuals is None:
            return None
        ratios = self.answer.weights / self.problem.weights
        return Linearization(partial(self._derivatives, self.answer.residuals, ratios))

    def left_out(self, clusters: Integers) -> Linearization | None:
        """Leave-one-out residuals go with the design weights, scaled to the calibrated sum.

        A row that alone determines part of its fit carries all of that part's error, so it keeps
        its calibrated weight if that is larger.
        """
        if not hasattr(self.answer.residuals, "left_out"):
            return None
        clusters = pd.factorize(self.units.first(clusters))[0]
        found: LeftOut | None = call(self.method, self.answer.residuals.left_out, clusters)  # type: ignore[union-attr]
        if found is None:
            return None
        weights, design = self.answer.weights, self.problem.weights
        ratios = np.maximum(weights.sum() / design.sum(), found.alone * np.abs(weights) / design)
        return Linearization(partial(self._derivatives, found.residuals, ratios), found.leverage)

    def _derivatives(
        self, residuals: Callable[[Floats], Floats], ratios: Floats, values: Floats
    ) -> Floats:
        units = self.units
        if units.are_rows:
            return call(self.method, residuals, values) * ratios
        means = units.means(values)
        fitted = means - call(self.method, residuals, means)
        return (values - units.spread(fitted)) * units.spread(ratios)
