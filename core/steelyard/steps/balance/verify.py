"""Checking what any balancer gives back: its shape, its totals, its zeros and its signs."""

import attrs
import numpy as np

from steelyard.errors import SteelyardError, UnbalancedError
from steelyard.interfaces import call
from steelyard.numerics import Floats, frozen, vector_kernel
from steelyard.steps.balance.problem import Balanced, BalancingProblem
from steelyard.steps.balance.system import Sums, System


@attrs.frozen(eq=False)
class Verified:
    answer: Balanced
    largest_miss: float
    nearly_emptied: bool  # a cell has all but vanished, as one would that the totals force to zero


def verified(name: str, given: object, problem: BalancingProblem, system: System) -> Verified:
    """`given` is what the method called `name` returned."""
    answer = _well_shaped(name, given, problem)
    cells, sums = answer.cells, system.sums(answer.cells)
    misses = problem.misses(sums)
    if not (np.isfinite(misses).all() and (system.grid or np.isfinite(cells).all())):
        raise UnbalancedError(f"method {name!r} gave cells that are not finite")
    if len(missed := np.flatnonzero(misses > problem.tolerance)):
        worst = missed[np.argsort(-misses[missed])[:8]]
        raise UnbalancedError(
            f"method {name!r} did not balance the table: it misses {len(missed):,} totals, by "
            f"up to {misses.max():.2g} of their size, most of all {system.named(worst)}; check "
            "those totals, or raise tolerance"
        )
    if is_full_matrix(problem, system) and sums.all_positive:
        return Verified(answer, float(misses.max()), False)
    return Verified(answer, float(misses.max()), _check_cells(name, cells, sums, problem, system))


def is_full_matrix(problem: BalancingProblem, system: System) -> bool:
    """Whether it is a dense matrix of positive cells, which can meet any totals above 0."""
    dense = system.grid is not None and system.grid.indices is None
    return dense and len(system.layouts[0].axes) == 2 and problem.start.all_positive


def _well_shaped(name: str, given: object, problem: BalancingProblem) -> Balanced:
    answer = given if isinstance(given, Balanced) else Balanced(given)  # type: ignore[arg-type]
    cells = call(name, np.require, answer.cells, float, ["C", "W", "E"])
    for values in (cells, answer.standard_errors):
        if values is not None and np.shape(values) != problem.cells.shape:
            raise SteelyardError(
                f"method {name!r} gave the shape {np.shape(values)} for {len(problem.cells):,} "
                "cells; it must give a number for each"
            )
    return attrs.evolve(answer, cells=cells)


def _check_cells(
    name: str, cells: Floats, sums: Sums, problem: BalancingProblem, system: System
) -> bool:
    """Refuse filled zeros and changed signs, and say whether a cell was nearly emptied."""
    # A cell that is forced to zero can hold no more than the totals are missed by.
    slack = np.abs(sums.net - problem.totals) @ (problem.se == 0) + 1e-14 * sums.gross.sum()
    growth = sums.gross.sum() / (problem.start.gross.sum() or 1)
    filled, flipped, shrunk = _count_changes(problem.cells, frozen(cells), slack, 1e-3 * growth)
    if filled:
        where = system.named_cells(np.flatnonzero((problem.cells == 0) & (cells != 0)))
        raise SteelyardError(f"method {name!r} filled zeros or fixed cells in {where}")
    if flipped and not problem.flip_signs:
        where = system.named_cells(np.flatnonzero(problem.cells * cells < 0))
        raise SteelyardError(f"method {name!r} changed signs in {where}")
    return shrunk > 0


@vector_kernel
def _count_changes(
    before: Floats, after: Floats, slack: float, ratio: float
) -> tuple[int, int, int]:
    filled = flipped = shrunk = 0
    for k in range(len(before)):
        old, new = before[k], after[k]
        filled += (old == 0) & (new != 0)
        flipped += ((old > 0) & (new < 0)) | ((old < 0) & (new > 0))
        shrunk += (abs(new) <= slack) & (abs(new) < ratio * abs(old))
    return filled, flipped, shrunk
