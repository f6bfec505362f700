"""Newton's method on the dual: the multipliers at which the closest cells meet the totals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import steelyard as sy
from steelyard_plugins.balancers.normal import NormalEquations, constraints_of

_MOST_STEPS = 200
# Steps in which the miss must halve, before and after the core has looked for a conflict.
_PATIENCE, _PATIENCE_EXAMINED = 10, 60


class Distance(NamedTuple):
    """Each cell has a position, which moves by `gains` times the sum of its totals' multipliers."""

    start: sy.Floats
    gains: sy.Floats
    cells: Callable[[sy.Floats], sy.Floats]  # at these positions
    slopes: Callable[[sy.Floats, sy.Floats], sy.Floats]  # by multiplier, at positions and cells


def closest(problem: sy.BalancingProblem, distance: Distance) -> tuple[sy.Floats, int]:
    """The cells, and how many steps they took. If it gives up, they miss the totals."""
    constraints, doubts = constraints_of(problem), problem.se**2
    enough = max(min(problem.tolerance / 10, 1e-11), 1e-15)
    positions, aims = distance.start, problem.totals
    cells, slopes = distance.cells(positions), np.empty(0)
    least, improved, patience = np.inf, 0, _PATIENCE_EXAMINED if problem.examined else _PATIENCE
    for step in range(_MOST_STEPS):
        sums = problem.sums(cells)
        gaps = aims - sums.net
        scales = problem.scales(np.maximum(sums.gross, (doubts > 0) * problem.start.gross))
        if (miss := np.abs(gaps / scales).max()) < least / 2:
            least, improved = miss, step
        if not miss > enough or step > improved + patience:
            return cells, step
        before, slopes = slopes, distance.slopes(positions, cells)
        if not np.array_equal(slopes, before):
            equations = NormalEquations(constraints, slopes, doubts)
        direction = equations.solve(gaps)
        line = _Line(distance, positions, cells, constraints.spread(direction))
        length = line.search(float(direction @ gaps), float(direction**2 @ doubts))
        positions, cells, aims = line.positions, line.cells, aims - length * doubts * direction
    return cells, _MOST_STEPS


class _Line:
    """The dual along one direction. `positions` and `cells` are those of the last length tried."""

    def __init__(
        self, distance: Distance, positions: sy.Floats, cells: sy.Floats, along: sy.Floats
    ) -> None:
        self._distance, self._along, self._origin = distance, along, (positions, cells)
        self.positions, self.cells = positions, cells

    def search(self, rise: float, bend: float) -> float:
        """A step of at most 1 that nearly reaches the top of the dual.

        Its slope starts at `rise`, and uncertain totals lower that by `bend` for a whole step.
        """
        low, high = 0.0, 1.0
        if rise - bend - self._fall(high) >= -1e-3 * rise:
            return high
        for _ in range(80):
            length = (low + high) / 2 if low else high / 8
            if 0 <= (slope := rise - length * bend - self._fall(length)) <= 0.01 * rise:
                break
            low, high = (length, high) if slope > 0 else (low, length)
        return length

    def _fall(self, length: float) -> float:
        """Go this far, and say by how much the cells' moves have lowered the dual's slope."""
        positions, cells = self._origin
        self.positions = self._distance.gains * self._along
        self.positions *= length
        self.positions += positions
        self.cells = self._distance.cells(self.positions)
        return float(self._along @ (self.cells - cells))
