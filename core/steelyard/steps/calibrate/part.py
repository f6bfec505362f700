"""The arrays of one group's calibration, and how they become a problem and then weights."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs
import numpy as np

from steelyard.activity import working
from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Flags, Floats, Integers, frozen
from steelyard.numerics.sharing import cached_property, shared
from steelyard.steps.calibrate.bounds import OPEN, Limits, require_room, tightest
from steelyard.steps.calibrate.columns import without_rows
from steelyard.steps.calibrate.fit import Fit
from steelyard.steps.calibrate.merging import merge_thin
from steelyard.steps.calibrate.problem import CalibrationProblem, Frame
from steelyard.steps.calibrate.targets import Goal
from steelyard.steps.calibrate.units import Units
from steelyard.steps.calibrate.verify import verified

if TYPE_CHECKING:
    from steelyard.study import Step

Random = Callable[[], np.random.Generator]


@attrs.frozen(eq=False)
class Rows:
    """What is known of each row."""

    x: Auxiliaries
    stated: Auxiliaries | None  # without the rows that x spreads over a margin, if any
    limits: Limits
    q: Floats | None
    households: Integers | None
    data: dict[str, Auxiliaries]

    def take(self, rows: Integers) -> Rows:
        return Rows(
            shared(type(self.x).take, self.x, rows),
            self.stated and self.stated.take(rows),
            self.limits.take(rows),
            None if self.q is None else frozen(self.q[rows]),
            None if self.households is None else self.households[rows],
            {name: columns.take(rows) for name, columns in self.data.items()},
        )


@attrs.frozen(slots=False, eq=False)
class Part:
    step: Step
    group: dict[str, str]
    places: Integers | None  # of its rows, in the table or the sample; None for all
    goal: Goal
    rows: Rows
    responded: Flags | None
    frame: Frame | None
    base: float  # the design weights' sum that floating targets were worked out from
    stretch: float = 1.0  # brings the design weights to the targets' scale
    shrink: float = 1.0  # brings the calibrated weights to the scale asked for
    notes: tuple[str, ...] = ()

    @cached_property
    def meets_targets(self) -> bool:
        return getattr(self.step.method, "meets_targets", True)

    def take(self, sample: Integers, answered: Flags | None = None) -> Part:
        """This part within a sample of the table's rows, of which only some may have answered."""
        own, places = sample, None
        if self.places is not None:
            found = np.searchsorted(self.places, sample).clip(max=len(self.places) - 1)
            places = np.flatnonzero(self.places[found] == sample)
            own = found[places]
        if not len(own):
            raise SteelyardError("the sample has no rows there")
        responded = None if self.responded is None else self.responded[own]
        if answered is not None:
            responded = answered if places is None else answered[places]
        return Part(
            self.step,
            self.group,
            places,
            self.goal,
            self.rows.take(own),
            responded,
            self.frame,
            self.base,
        )

    def anchored(self, start: Floats) -> Part:
        """Settle, on the full sample's weights, what its replicates must keep."""
        options = self.step.options
        part = self._merged(start) if options.merge_below else self
        if options.scale:
            part = part._scaled(start)
        if options.weight_bounds:
            limits = attrs.evolve(part.rows.limits, reference=start * (part.stretch * part.shrink))
            part = attrs.evolve(part, rows=attrs.evolve(part.rows, limits=limits))
        return part

    def _merged(self, start: Floats) -> Part:
        x, stated, frame = self.rows.x, self.rows.stated, self.frame
        counted = (start != 0) & (True if self.responded is None else self.responded)
        goal, into, notes = merge_thin(
            self.goal, (stated or x).totals(1.0 * counted), self.step.options.merge_below
        )
        if not notes:
            return self
        sizes = tuple(len(variable.labels) for variable in goal.variables if variable.labels)
        rows = attrs.evolve(
            self.rows, x=x.merged(into, sizes), stated=stated and stated.merged(into, sizes)
        )
        merged = frame and Frame(lambda: frame.x.merged(into, sizes))
        return attrs.evolve(self, goal=goal, rows=rows, frame=merged, notes=tuple(notes))

    def _scaled(self, start: Floats) -> Part:
        x, weighable = self.rows.x, self._weighable(start)
        own = start if weighable is None else start[weighable]
        if not self.meets_targets:
            return attrs.evolve(self, shrink=len(own) / own.sum())
        if not x.has_constant or (self.goal.ranges and self.goal.targets[0].ranges):
            raise SteelyardError(
                "scale needs the population size; give population, or an exact margin"
            )
        size = self._totals(start)[: x.sizes[0]].sum()
        return attrs.evolve(self, stretch=size / own.sum(), shrink=len(own) / size)

    def _totals(self, start: Floats) -> Floats:
        goal = self.goal
        if goal.of_sample:
            return frozen(self.rows.x.totals(start))
        totals = goal.totals
        if goal.floating is not None:
            totals = np.where(goal.floating, start.sum() / self.base, 1) * totals
        if goal.estimated:
            found, totals = self.answered_totals(start), totals.copy()
            for margin in goal.estimated:
                own, share = totals[margin], found[margin][-1] / found[margin].sum()
                size = own.sum()
                own *= (1 - share) * size / own[:-1].sum()
                own[-1] = share * size
        return frozen(totals)

    def answered_totals(self, weights: Floats) -> Floats:
        """The respondents' totals of what they stated."""
        rows = self.rows
        return (rows.stated or rows.x).totals(
            weights if self.responded is None else weights * self.responded
        )

    def fit(self, start: Floats, rng: Random, full: Fit | None = None) -> Fit:
        """For a replicate, `full` is the full sample's fit."""
        step, options, rows = self.step, self.step.options, self.rows
        units = Units.of(self._weighable(start), rows.households, options.same_within)
        if rows.households is not None:
            units.shared(start, "design weight")
        limits = self._limits(units)
        problem = self._problem(start, units, limits, rng, full)
        if self.meets_targets:
            self._require_rows(problem, start)
        if options.bounds == "tightest":
            with working("Finding the tightest bounds"):
                limits = attrs.evolve(limits, ratio=tightest(problem))
            problem = attrs.evolve(problem, bounds=limits.ratios())
        if problem.bounded:
            require_room(limits, *problem.bounds)
        method = (full and full.answer.settled) or step.method
        answer = verified(method, step.method_name, problem, lambda: self.goal.names, limits)
        weights = answer.weights if self.shrink == 1 else answer.weights * self.shrink
        if units.members is not None:
            weights = weights / units.members
        return Fit(self, start, units, problem, limits, answer, frozen(units.spread(weights)))

    def _problem(
        self, start: Floats, units: Units, limits: Limits, rng: Random, full: Fit | None
    ) -> CalibrationProblem:
        goal, rows, design, totals = self.goal, self.rows, units.sums(start), self._totals(start)
        return CalibrationProblem(
            x=units.matrix(rows.x),
            weights=frozen(design if self.stretch == 1 else design * self.stretch),
            totals=totals,
            tolerance=self.step.options.tolerance,
            bounds=limits.ratios(),
            q=units.shared(rows.q, "q"),
            ranges=goal.ranges,
            variables=goal.columns,
            members=units.members,
            data={name: units.matrix(columns) for name, columns in rows.data.items()},
            frame=self.frame,
            rng=rng,
            copies=None if full is None else frozen(np.abs(design) / units.sums(full.start)),
            errors=None if goal.errors is None else frozen(goal.errors * np.abs(totals)),
        )

    def _limits(self, units: Units) -> Limits:
        limits = self.rows.limits
        if units.are_rows or limits.ratio is limits.weight is OPEN:
            return limits
        lower, upper = (units.shared(bound, "bound") for bound in limits.ratio)
        ratio = OPEN if limits.ratio is OPEN else (lower, upper)
        return Limits(ratio, limits.weight, units.shared(limits.reference, "design weight"))

    def _weighable(self, start: Floats) -> Flags | None:
        """The respondents with neither a zero weight nor a zero target, or None if that is all."""
        emptied, limits = self.goal.emptied if self.meets_targets else None, self.rows.limits
        weighable = start != 0
        if self.responded is not None:
            weighable &= self.responded
        if emptied is not None and (zeroed := (self.rows.x.dot(emptied) > 0) & weighable).any():
            if max(np.max(np.where(zeroed, limits.ratio[0], 0)), limits.weight[0]) > 0:
                levels = np.flatnonzero(emptied * self.rows.x.totals(1.0 * weighable))
                raise SteelyardError(
                    f"the target of {listing([self.goal.names[k] for k in levels])} is zero, "
                    f"which needs weights of zero, outside {limits}; remove those rows"
                )
            weighable &= ~zeroed
        return None if np.count_nonzero(weighable) == len(start) else weighable

    def _require_rows(self, problem: CalibrationProblem, start: Floats) -> None:
        x = problem.x
        reached = problem.design_totals[: x.levels]
        if self.rows.stated is not None:
            reached = reached * self.answered_totals(start)[: x.levels]
        if np.count_nonzero(reached) == len(reached):
            return
        least = (problem.ranges[0] if problem.ranges else problem.totals)[: x.levels]
        if len(empty := np.flatnonzero((reached == 0) & (least > 0))):
            raise without_rows([(self.goal.names[k], least[k]) for k in empty])
