"""RAS, and GRAS for negative cells (Junius and Oosterhaven, 2003; Lenzen et al., 2007)."""

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.balancers.anderson import Anderson
from steelyard_plugins.balancers.array_sweep import ArraySweep
from steelyard_plugins.balancers.sweeps import ListSweep, MatrixSweep

_PATIENCE = 60  # sweeps in which the miss should halve
_MOST_FOR_NEWTON = 2_000  # totals; with more, its steps are slow just where sweeps are


@attrs.frozen(kw_only=True)
class Ras:
    """Scale rows, columns and any other totals in turn until all are met.

    The result is the closest table in entropy. Negative cells are divided by the factors that
    positive ones are multiplied by (GRAS), so zeros and signs are kept.
    """

    sweeps: int = sy.option(10_000, "The most passes over the totals.", above=0)

    def balance(self, problem: sy.BalancingProblem, rng: np.random.Generator) -> sy.Balanced:
        if not problem.misses(problem.start).max() > problem.tolerance / 10:
            return sy.Balanced(problem.cells, {"sweeps": 0}, "it was balanced already")
        with np.errstate(all="ignore"), sy.working("Scaling"):  # an overflow is undone
            run = _Run(problem, self.sweeps)
            if answer := run.until_stalled(_PATIENCE):
                return answer
            # With no conflict found, it is worth going on while the pace could arrive in time.
            if problem.examined and run.count < self.sweeps:
                answer = _by_newton(problem, run.count) or run.until_stalled(self.sweeps // 10)
        if answer:
            return answer
        raise sy.UnbalancedError(
            f"ras still misses a total by {run.least:.2g} of its size after {run.count:,} sweeps; "
            "the totals may nearly conflict, so check them, or raise sweeps or tolerance"
        )


def _sweep_for(problem: sy.BalancingProblem) -> MatrixSweep | ArraySweep | ListSweep:
    grid = problem.grid
    if grid and grid.sides:
        return MatrixSweep(problem)
    if grid and grid.indices is None and not problem.start.taken.any():
        return ArraySweep(problem)
    return ListSweep(problem)


class _Run:
    """Sweeps, each from multipliers that are extrapolated from those before."""

    def __init__(self, problem: sy.BalancingProblem, most: int) -> None:
        self._sweep, self._tolerance, self._most = _sweep_for(problem), problem.tolerance, most
        sizes = problem.scales(problem.start.gross)
        self._anderson = Anderson(np.sqrt(sizes[self._sweep.ids] / sizes.max()))
        self._point, self._noise = self._sweep.start, 1e-13 * sizes.sum()
        self.count, self.least, self._improved = 0, np.inf, 0

    def until_stalled(self, patience: int) -> sy.Balanced | None:
        """The answer, unless that many sweeps pass without halving the miss."""
        before, expected = 0.0, np.inf
        while self.count < min(self._most, self._improved + patience + 1):
            swept = self._sweep(self._point, last=expected < self._tolerance)
            self.count, miss = self.count + 1, swept.miss
            if miss < 0.9 * self._tolerance:
                note = f"{self.count:,} sweeps"
                return sy.Balanced(self._sweep.cells(), {"sweeps": self.count}, note)
            if not (np.isfinite(miss) or np.isfinite(before)):  # even a plain sweep overflows
                break
            if miss < self.least / 2:
                self.least, self._improved = miss, self.count
            before, expected = miss, miss * (miss / before if before else 1.0)
            self._point = self._anderson.next(
                self._point, swept.multipliers, swept.objective, self._noise
            )
        return None


def _by_newton(problem: sy.BalancingProblem, sweeps: int) -> sy.Balanced | None:
    """The same table by Newton's method, which cells of very different sizes do not slow down."""
    if len(problem.totals) > _MOST_FOR_NEWTON:
        return None
    from steelyard_plugins.balancers.newton import Distance, closest  # it loads scipy

    entropy = Distance(
        start=np.zeros(len(problem.cells)),
        gains=np.sign(problem.cells),
        cells=lambda logs: problem.cells * np.exp(logs),
        slopes=lambda logs, cells: np.abs(cells),
    )
    cells, steps = closest(problem, entropy)
    if not problem.misses(problem.sums(cells)).max() < problem.tolerance:
        return None
    note = f"{sweeps:,} sweeps, then {steps} steps of Newton's method"
    return sy.Balanced(cells, {"sweeps": sweeps, "steps": steps}, note)
