"""Running a balancer on arrays, and looking for the cause when it finds no answer."""

from __future__ import annotations

import contextlib
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator

from steelyard.errors import SteelyardError, UnbalancedError
from steelyard.interfaces import call
from steelyard.numerics import Floats, Integers, frozen
from steelyard.steps.balance.diagnosis import emptied, examine
from steelyard.steps.balance.problem import Balanced, BalancingProblem
from steelyard.steps.balance.system import System
from steelyard.steps.balance.verify import Verified, is_full_matrix, verified

# Up to this many cells, a flow is quick enough to come first. A larger table is examined only if
# the method fails or nearly empties a cell, which gives the same answer.
_EXAMINED_FIRST = 20_000


@attrs.frozen(eq=False)
class Outcome:
    answer: Balanced  # its cells include the fixed ones
    forced: Integers  # the cells that no balanced table can keep above zero
    largest_miss: float


@attrs.frozen(eq=False)
class BalancePlan:
    method: Any
    method_name: str
    tolerance: float
    flip_signs: bool
    system: System
    before: Floats  # the cells as given; the system's have the fixed values
    fixed: Integers
    held: Integers  # those, and the cells of no variance
    data: dict[str, Floats]
    warnings: list[str]

    def run(self, cells: Floats, rng: Generator) -> Outcome:
        given = self._problem(cells)
        solved, found = self._solve(self._settled(given), rng)
        forced = np.empty(0, dtype=np.int64)
        if solved.cells is not given.cells:
            forced = np.flatnonzero(solved.cells != given.cells)
        found.answer.cells[self.held] = cells[self.held]
        return Outcome(found.answer, forced, found.largest_miss)

    def _solve(
        self, problem: BalancingProblem, rng: Generator
    ) -> tuple[BalancingProblem, Verified]:
        """The problem with its forced cells at zero, and the answer to that."""
        may_force = not (self.flip_signs or is_full_matrix(problem, self.system))
        found = None
        if not (may_force and len(problem.cells) <= _EXAMINED_FIRST and problem.network):
            with contextlib.suppress(UnbalancedError):
                found = self._attempt(problem, rng)
        if found and not (may_force and found.nearly_emptied):
            return problem, found
        forced = examine(problem, self.system)
        if len(forced):
            problem, found = self._settled(self._without(problem, forced)), None
        return problem, found or self._attempt(attrs.evolve(problem, examined=True), rng)

    def _attempt(self, problem: BalancingProblem, rng: Generator) -> Verified:
        answer = call(self.method_name, self.method.balance, problem, rng)
        return verified(self.method_name, answer, problem, self.system)

    def _settled(self, problem: BalancingProblem) -> BalancingProblem:
        """Without the cells that a total of zero empties, which may empty others in turn."""
        while len(zeros := emptied(problem, self.system)):
            problem = self._without(problem, zeros)
        return problem

    def _without(self, problem: BalancingProblem, places: Integers) -> BalancingProblem:
        cells = problem.cells.copy()
        cells[places] = 0
        return attrs.evolve(problem, cells=frozen(cells), start=self.system.sums(cells))

    def _problem(self, cells: Floats) -> BalancingProblem:
        """What is left to balance once the held cells are taken off the table and its totals."""
        system, totals = self.system, self.system.totals
        held = np.zeros(len(totals))
        if len(self.held):
            known = np.zeros(len(cells))
            known[self.held] = cells[self.held]
            sums, cells = system.sums(known), np.subtract(cells, known, out=known)
            totals, held = totals - sums.net, sums.gross
            totals[np.abs(totals) <= 1e-13 * held] = 0  # rounding
        start = system.sums(cells)
        # In a grid every cell counts towards a total, so finite sums vouch for the cells.
        if not (system.grid and np.isfinite(start.gross.sum() + held.sum())):
            _require_finite(system, start.gross.sum())
        return BalancingProblem(
            cells=frozen(cells),
            totals=frozen(totals),
            tolerance=self.tolerance,
            se=frozen(system.se),
            flip_signs=self.flip_signs,
            data={name: frozen(values) for name, values in self.data.items()},
            start=start,
            examined=False,
            system=system,
            held=held,
        )


def _require_finite(system: System, gross: float) -> None:
    if len(bad := np.flatnonzero(~np.isfinite(system.cells))):
        raise SteelyardError(
            f"{system.layouts[0].name} is not a finite number in {system.named_cells(bad)}; mend it"
        )
    if not np.isfinite(gross):
        raise SteelyardError("the cells are too large to add up; use a larger unit")
