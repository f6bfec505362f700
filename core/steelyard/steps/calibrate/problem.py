"""What a calibrator is given, and what it may give back."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.auxiliaries.regression import Regression
from steelyard.errors import SteelyardError, suggestion
from steelyard.numerics import Flags, Floats, Integers, frozen, spans, sums_by
from steelyard.numerics.sharing import cached_property, shared

Bound = float | Floats


class Frame:
    """The population's rows. It outlives a sample, so `cache` can keep work across replicates."""

    def __init__(self, build: Callable[[], Auxiliaries]) -> None:
        self._build = build
        self.cache: dict[Any, Any] = {}

    @cached_property
    def x(self) -> Auxiliaries:
        """With the same columns as the problem's."""
        return self._build()

    @property
    def used(self) -> bool:
        return "x" in vars(self)


@attrs.frozen(slots=False, eq=False)
class CalibrationProblem:
    """Find weights near `weights` whose totals of `x` are `totals`. Its arrays are read-only."""

    x: Auxiliaries
    weights: Floats
    """The design weights. None is zero; only supplied replicate weights can be negative."""
    totals: Floats
    tolerance: float = 1e-8
    bounds: tuple[Bound, Bound] = (-np.inf, np.inf)
    """On the ratio of new to design weight: each a number, or one for each row."""
    q: Floats | None = None
    ranges: tuple[Floats, Floats] | None = None
    """The lowest and highest value allowed for each total, where some have a range."""
    variables: Sequence[str] = ()
    """The variable that each column belongs to."""
    members: Integers | Floats | None = None
    """Where a row is a household: how many of the survey's rows share its weight."""
    data: Mapping[str, Auxiliaries] = attrs.Factory(dict)
    """The survey's columns that the method's own options name."""
    frame: Frame | None = None
    rng: Callable[[], np.random.Generator] = np.random.default_rng
    """Gives this step's random generator."""
    copies: Floats | None = None
    """In a replicate: each row's weight over its weight in the full sample."""
    errors: Floats | None = None
    """If some totals are estimates: their standard errors, as if independent, and 0 elsewhere."""

    @property
    def counts(self) -> Floats:
        """How many of the survey's rows each row stands for, in a replicate too."""
        counts = np.ones(len(self.weights)) if self.copies is None else self.copies
        return counts if self.members is None else counts * self.members

    @property
    def aim(self) -> float:
        """What to solve to. A looser tolerance only accepts more; it never stops a solver early."""
        return min(self.tolerance, 1e-8)

    @cached_property
    def bounded(self) -> bool:
        lower, upper = self.bounds
        by_row = isinstance(lower, np.ndarray) or isinstance(upper, np.ndarray)
        return by_row or (lower, upper) != (-np.inf, np.inf)

    @cached_property
    def design_totals(self) -> Floats:
        return frozen(shared(Auxiliaries.totals, self.x, self.weights))

    @cached_property
    def scale(self) -> Floats:
        """What each target's miss is measured against: itself, unless it could well be zero."""
        x, scale = self.x, np.abs(self.totals)
        if x.numeric.size and (signed := x.numeric.min(axis=0) < 0).any():
            gross = sum(
                self.weights[rows] @ np.abs(x.numeric[rows]) for rows in spans(*x.numeric.shape)
            )
            scale[x.levels :] = np.maximum(scale[x.levels :], gross * signed)
        if np.count_nonzero(scale) < len(scale):
            scale = np.where(scale > 0, scale, np.where(self.design_totals, self.design_totals, 1))
        return frozen(np.abs(scale))

    def misses(self, weights: Floats) -> Floats:
        """How far these weights leave each target, relatively. The core's test uses this."""
        reached = self.x.totals(weights)
        wanted = self.totals if self.ranges is None else reached.clip(*self.ranges)
        return np.abs(reached - wanted) / self.scale

    @cached_property
    def residuals(self) -> Regression:
        """The regression on `x`, weighted by design weight times q."""
        weights = self.weights if self.q is None else frozen(self.weights * self.q)
        return shared(Regression, self.x, weights)

    def columns(self, names: Iterable[str]) -> Flags:
        """Flag the columns of these variables, which may be patterns."""
        flags = np.zeros(len(self.totals), dtype=bool)
        for name in names:
            found = [name] if name in self.variables else fnmatch.filter(self.variables, name)
            if not found:
                hint = suggestion(name, self.variables)
                raise SteelyardError(f"{name!r} is not among the targets; {hint}")
            flags |= np.isin(self.variables, found)
        return flags

    def select(self, columns: Flags) -> CalibrationProblem:
        """The problem with only the flagged targets."""
        return attrs.evolve(
            self,
            x=self.x.select(columns),
            totals=self.totals[columns],
            ranges=self.ranges and (self.ranges[0][columns], self.ranges[1][columns]),
            errors=None if self.errors is None else self.errors[columns],
            variables=[name for name, kept in zip(self.variables, columns, strict=False) if kept],
        )

    def collapsed(self, *columns: Floats | None) -> tuple[CalibrationProblem, Integers]:
        """With identical rows added together, and each row's place there.

        Rows must agree in `x`, `q`, their bounds and these other columns.
        """
        one, groups = self.x.distinct(self.q, *self.bounds, *columns)
        lower, upper = (
            bound[one] if isinstance(bound, np.ndarray) else bound for bound in self.bounds
        )
        smaller = attrs.evolve(
            self,
            x=self.x.take(one),
            weights=sums_by(groups, self.weights),
            bounds=(lower, upper),
            q=None if self.q is None else self.q[one],
            members=sums_by(groups, self.counts),
            copies=None,
            data={},
        )
        return smaller, groups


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
    """Named tables: data frames, dicts of columns, or functions that give one when it is wanted."""
    tuned: bool = False
    """Whether it was tuned or fitted on the sample, so that plain residuals are too small."""
    note: str = ""
    """What was chosen, in a few words, for the summary."""
    settled: Any = None
    """The method with what it chose made fixed, for replicates. Choosing again would add noise."""


class UnsolvedError(SteelyardError):
    """Raised by a calibrator that finds no answer. The core adds the cause, if it can find one."""

    def __init__(self, message: str, positive: bool = False) -> None:
        super().__init__(message)
        self.positive = positive  # the method allows no negative weights
