"""The arrays of one calibration, and how they become a method's problem and then weights."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Flags, Floats, Integers, frozen
from steelyard.report.display import exact
from steelyard.steps.calibrate.bounds import OPEN, Limits, require_room, tightest
from steelyard.steps.calibrate.fit import Fit
from steelyard.steps.calibrate.problem import CalibrationProblem, Frame
from steelyard.steps.calibrate.targets import Goal
from steelyard.steps.calibrate.units import Units
from steelyard.steps.calibrate.verify import verified

if TYPE_CHECKING:
    from steelyard.study import Step

Random = Callable[[], np.random.Generator]


@attrs.frozen(slots=False, eq=False)
class Part:
    step: Step
    goal: Goal
    x: Auxiliaries
    limits: Limits
    q: Floats | None
    households: Integers | None
    data: dict[str, Auxiliaries]
    frame: Frame | None

    @cached_property
    def meets_targets(self) -> bool:
        return getattr(self.step.method, "meets_targets", True)

    def take(self, rows: Integers) -> Part:
        return Part(
            self.step,
            self.goal,
            self.x.take(rows),
            self.limits.take(rows),
            None if self.q is None else frozen(self.q[rows]),
            None if self.households is None else self.households[rows],
            {name: columns.take(rows) for name, columns in self.data.items()},
            self.frame,
        )

    def anchored(self, start: Floats) -> Part:
        """Settle, on the full sample's weights, what its replicates must keep."""
        if self.limits.weight is OPEN:
            return self
        return attrs.evolve(self, limits=attrs.evolve(self.limits, reference=start))

    def fit(self, start: Floats, rng: Random) -> Fit:
        options = self.step.options
        units = Units.of(self._weighable(start), self.households, options.same_within)
        units.shared(start, "design weight")
        limits = self._limits(units)
        problem = CalibrationProblem(
            units.matrix(self.x),
            frozen(units.sums(start)),
            self.goal.totals,
            options.tolerance,
            limits.ratios(),
            units.shared(self.q, "q"),
            self.goal.ranges,
            self.goal.columns,
            units.members,
            {name: units.matrix(columns) for name, columns in self.data.items()},
            self.frame,
            rng,
        )
        if self.meets_targets:
            self._require_rows(problem)
        if options.bounds == "tightest":
            limits = attrs.evolve(limits, ratio=tightest(problem))
            problem = attrs.evolve(problem, bounds=limits.ratios())
        if problem.bounded:
            require_room(limits, *problem.bounds)
        step = self.step
        answer = verified(step.method, step.method_name, problem, lambda: self.goal.names, limits)
        weights = answer.weights
        if not units.are_rows:
            weights = frozen(start * units.spread(weights / problem.weights))
        return Fit(step.method_name, units, problem, limits, answer, weights)

    def _limits(self, units: Units) -> Limits:
        limits = self.limits
        if units.are_rows or limits.ratio is limits.weight is OPEN:
            return limits
        lower, upper = (units.shared(bound, "bound") for bound in limits.ratio)
        ratio = OPEN if limits.ratio is OPEN else (lower, upper)
        return Limits(ratio, limits.weight, units.shared(limits.reference, "design weight"))

    def _weighable(self, start: Floats) -> Flags | None:
        """The rows with neither a zero weight nor a zero target, or None if that is all."""
        emptied = self.goal.emptied if self.meets_targets else None
        if emptied is None:
            return None if start.all() else start != 0
        zeroed = (self.x.dot(emptied) > 0) & (start != 0)
        lowest = max(np.max(np.where(zeroed, self.limits.ratio[0], 0)), self.limits.weight[0])
        if zeroed.any() and lowest > 0:
            levels = np.flatnonzero(emptied * self.x.totals(start))
            raise SteelyardError(
                f"the target of {listing([self.goal.names[k] for k in levels])} is zero, which "
                f"needs weights of zero, outside {self.limits}; remove those rows"
            )
        return (start != 0) & ~zeroed

    def _require_rows(self, problem: CalibrationProblem) -> None:
        reached = problem.design_totals[: self.x.levels]
        if reached.all():
            return
        least = (problem.ranges[0] if problem.ranges else problem.totals)[: self.x.levels]
        if len(empty := np.flatnonzero((reached == 0) & (least > 0))):
            named = [f"{self.goal.names[k]} (target {exact(least[k])})" for k in empty]
            raise SteelyardError(
                f"no row of the sample can carry weight for {listing(named)}; "
                "merge such a level with another, or remove its target"
            )
