"""One run of a calibrator, and what it means for standard errors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.regression import LeftOut, Regression
from steelyard.design.weighting import Linearization
from steelyard.interfaces import call
from steelyard.numerics import Floats, Integers
from steelyard.numerics.sharing import cached_property
from steelyard.steps.calibrate.bounds import Limits
from steelyard.steps.calibrate.problem import Calibrated, CalibrationProblem
from steelyard.steps.calibrate.units import Units

if TYPE_CHECKING:
    from steelyard.design.sparse import SparseRegression
    from steelyard.steps.calibrate.part import Part

_ROWS_PER_TARGET = 10
_MOST_SPARSE_AMOUNTS = 30


@attrs.frozen(slots=False, eq=False)
class Fit:
    part: Part
    start: Floats
    units: Units
    problem: CalibrationProblem
    limits: Limits
    answer: Calibrated
    weights: Floats  # for every row of the part

    @property
    def group(self) -> dict[str, str]:
        return self.part.group

    @property
    def included(self) -> Floats:
        """1 for each row that was weighted, and 0 for the rest."""
        return self.units.spread(np.ones(len(self.problem.weights)))

    @cached_property
    def overfitted(self) -> bool:
        """Whether plain residuals are far too small: it was tuned, or has few rows a target."""
        fit, most = self.answer.residuals, len(self.problem.weights) / _ROWS_PER_TARGET
        return self.answer.tuned or (
            isinstance(fit, Regression) and fit.x.shape[1] > most and fit.normal.rank > most
        )

    @cached_property
    def _regression(self) -> Regression | None:
        """The method's residuals, if their coefficients can be traced to the targets."""
        fit = self.answer.residuals
        known = isinstance(fit, Regression) and (
            fit.x is self.problem.x or fit.loadings is not None
        )
        return fit if known else None  # type: ignore[return-value]

    def plain(self) -> Linearization | None:
        if self.answer.residuals is None:
            return None
        return self._linearization(
            self.answer.residuals, self.answer.weights / self.problem.weights
        )

    def left_out(self, clusters: Integers) -> Linearization | None:
        """Leave-one-out residuals go with the design weights, scaled to the calibrated sum.

        A row that alone determines part of its fit carries all of that part's error, so it keeps
        its calibrated weight if that is larger.
        """
        if (left_out := getattr(self.answer.residuals, "left_out", None)) is None:
            return None
        clusters = pd.factorize(self.units.first(clusters))[0]
        found: LeftOut | None = call(self.part.step.method_name, left_out, clusters)
        if found is None:
            return None
        weights, design = self.answer.weights, self.problem.weights
        ratios = np.maximum(weights.sum() / design.sum(), found.alone * np.abs(weights) / design)
        return self._linearization(found.residuals, ratios, found)

    def _linearization(
        self, residuals: Callable[[Floats], Floats], ratios: Floats, left_out: LeftOut | None = None
    ) -> Linearization | None:
        part, units, goal = self.part, self.units, self.part.goal
        moves = part.meets_targets and bool(
            goal.of_sample or goal.estimated or goal.floating is not None
        )
        if moves and self._regression is None and not self._only_floats:
            return None
        factors = units.spread(ratios * (part.stretch * part.shrink))

        def own(values: Floats) -> Floats:
            if units.are_rows:
                return call(part.step.method_name, residuals, values) * factors
            means = units.means(values)
            fitted = means - call(part.step.method_name, residuals, means)
            return (values - units.spread(fitted)) * factors

        def through_targets(values: Floats) -> Floats:
            return own(values) + self._by_targets(values)

        def response(values: Floats) -> Floats:
            return own(values) * self._response(ratios)

        return Linearization(
            through_targets if moves else own,
            left_out.leverage if left_out else None,
            None if part.responded is None else response,
            lambda: self._sparse(left_out, ratios, factors, moves),
        )

    def _response(self, ratios: Floats) -> Floats:
        """By row: the standard deviation from responding or not, for a residual of 1."""
        rates = 1 / np.maximum(ratios * self.part.stretch, 1)
        if not self.part.meets_targets:  # the weights say nothing of who responds
            rates = rates * (self.start @ (self.weights != 0) / self.start.sum())
        return self.start * self.units.spread(np.sqrt(1 - rates))

    def _sparse(
        self, left_out: LeftOut | None, ratios: Floats, factors: Floats, moves: bool
    ) -> SparseRegression | None:
        """The linearization as matrices, if it is a plain regression with few amounts."""
        from scipy.sparse import csr_array, diags_array, eye_array

        from steelyard.design.sparse import SparseRegression

        part, units, count = self.part, self.units, len(self.start)
        fit = left_out.regression if left_out else self.answer.residuals
        if not isinstance(fit, Regression) or fit.instruments is not None:
            return None
        if fit.x.numeric.shape[1] > _MOST_SPARSE_AMOUNTS:
            return None
        if moves and (
            part.goal.estimated or fit is not self._regression or fit.x is not self.problem.x
        ):
            return None
        of_sample = moves and part.goal.of_sample
        unit = units.spread(np.arange(1.0, len(ratios) + 1)).astype(int) - 1
        members = diags_array(1.0 * (unit >= 0)) @ eye_array(len(ratios), format="csr")[unit]
        means = members if units.members is None else members @ diags_array(1 / units.members)
        by_unit, scaling = fit.x.sparse(), diags_array(factors, format="csr")
        if left_out:
            if (boosts := left_out.boosts()) is None:
                return None
            scaling += means @ boosts @ (members.T @ scaling)
        x = members @ by_unit
        found = SparseRegression(
            means @ diags_array(fit.weights) @ by_unit,
            fit.normal.solve,
            x,
            scaling,
            part.rows.x.sparse() * part.shrink if of_sample else csr_array(x.shape),
            np.zeros(count) if part.responded is None else self._response(ratios),
        )
        if not moves or of_sample:
            return found
        assert part.goal.floating is not None
        fixed, size = self.problem.totals * ~part.goal.floating * part.shrink, self.start.sum()
        return found.floating(self.weights / size, fixed / size)

    @property
    def _only_floats(self) -> bool:
        goal = self.part.goal
        return goal.floating is not None and bool(goal.floating.all()) and not goal.estimated

    def _by_targets(self, values: Floats) -> Floats:
        """The part of the derivatives that comes from targets which the sample itself estimates."""
        part, goal, totals = self.part, self.part.goal, self.problem.totals
        if self._only_floats:
            return (values @ self.weights / self.start.sum())[:, None]
        assert self._regression
        slopes = self._regression.coefficients(self.units.means(values)) * part.shrink
        if self._regression.loadings is not None:
            slopes = slopes @ self._regression.loadings
        if goal.of_sample:
            return part.rows.x.dot(slopes)
        found, pull = part.answered_totals(self.start), np.zeros(slopes.shape)
        for margin in goal.estimated:  # a larger share of blanks takes weight from the other levels
            own, wanted, seen = slopes[:, margin], totals[margin], found[margin]
            gain = wanted.sum() * (own[:, -1] - own[:, :-1] @ wanted[:-1] / wanted[:-1].sum())
            pull[:, margin] = (
                np.outer(gain, np.eye(len(seen))[-1] - seen[-1] / seen.sum()) / seen.sum()
            )
        derivatives = part.rows.x.dot(pull) * (True if part.responded is None else part.responded)
        if goal.floating is not None:
            fixed = slopes @ (totals * ~goal.floating)
            derivatives += ((values @ self.weights - fixed) / self.start.sum())[:, None]
        return derivatives
