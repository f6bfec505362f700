"""RAS, and GRAS for negative cells (Junius and Oosterhaven, 2003; Lenzen et al., 2007)."""

from collections.abc import Iterator

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.balancers.anderson import Anderson
from steelyard_plugins.balancers.array_sweep import ArraySweep
from steelyard_plugins.balancers.sweeps import ListSweep, MatrixSweep

_PATIENCE = 60  # sweeps in which the miss should halve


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
        sweep = _sweep_for(problem)
        # Once a conflict is ruled out, go on while the pace could still arrive in time.
        patience = max(_PATIENCE, self.sweeps // 10) if problem.examined else _PATIENCE
        least, improved, newton = np.inf, 0, problem.examined
        with np.errstate(all="ignore"), sy.working("Scaling"):  # an overflow is undone
            for count, miss in zip(
                range(1, self.sweeps + 1), _misses(problem, sweep), strict=False
            ):
                if miss < 0.9 * problem.tolerance:
                    return sy.Balanced(sweep.cells(), {"sweeps": count}, f"{count:,} sweeps")
                if miss < least / 2:
                    least, improved = miss, count
                if newton and count > improved + _PATIENCE:
                    if answer := _by_newton(problem, count):
                        return answer
                    newton = False
                if count > improved + patience:
                    break
        raise sy.UnbalancedError(
            f"ras still misses a total by {least:.2g} of its size after {count:,} sweeps; the "
            "totals may nearly conflict, so check them, or raise sweeps or tolerance"
        )


def _sweep_for(problem: sy.BalancingProblem) -> MatrixSweep | ArraySweep | ListSweep:
    grid = problem.grid
    if grid and grid.sides:
        return MatrixSweep(problem)
    if grid and grid.indices is None and not problem.start.taken.any():
        return ArraySweep(problem)
    return ListSweep(problem)


def _misses(
    problem: sy.BalancingProblem, sweep: MatrixSweep | ArraySweep | ListSweep
) -> Iterator[float]:
    """Sweep again and again, from extrapolated multipliers, and give each sweep's miss."""
    sizes = problem.scales(problem.start.gross)
    anderson, noise = Anderson(np.sqrt(sizes[sweep.ids] / sizes.max())), 1e-13 * sizes.sum()
    point, miss, expected = sweep.start, None, np.inf
    while True:
        swept = sweep(point, last=expected < problem.tolerance)
        yield swept.miss
        miss, expected = swept.miss, swept.miss * (swept.miss / miss if miss else 1.0)
        point = anderson.next(point, swept.multipliers, swept.objective, noise)


def _by_newton(problem: sy.BalancingProblem, sweeps: int) -> sy.Balanced | None:
    """The same table by Newton's method, which cells of very different sizes do not slow down."""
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
