"""Calibration as a convex programme."""

import warnings
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.calibrators.classical import LIMITS, calibrated
from steelyard_plugins.calibrators.priors import DISTANCES

_SLACK = 1e-6  # kept under a cap, so that the last correction cannot cross it


@attrs.frozen(kw_only=True)
class Constrained:
    """The nearest weights under target ranges, bounds and a cap on the design effect, by cvxpy.

    Targets may have `lower` and `upper` limits in place of a total.
    """

    distance: Literal["chi2", "raking", "absolute", "minimax"] = sy.option(
        "chi2", "absolute is the sum of |w - d| / q, and minimax the largest |w / d - 1| / q."
    )
    max_deff: float | None = sy.option(
        None, "A cap on Kish's design effect, n sum(w²) / sum(w)².", above=1, below=float("inf")
    )

    uses: ClassVar = (*LIMITS, "ranges")

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        # Under a cap, the best ratio depends on the design weight too.
        small, groups = problem.collapsed(
            (problem.weights / problem.counts).round(9) if self.max_deff else None
        )
        low, high = small.ranges or (small.totals, small.totals)
        ratios = self._unconstrained(small, low == high)
        if ratios is None:
            ratios = _polished(small, self._programme(small, low, high), low, high)
        weights = problem.weights * ratios[groups]
        if self.max_deff and _deff(problem, weights) > self.max_deff:
            raise sy.UnsolvedError("the solver's answer breaks max_deff; raise it a little")
        solved = {"distinct_rows": [len(ratios)], "deff": [_deff(problem, weights)]}
        # A range leaves its total free to vary, so only exact targets reduce standard errors.
        residuals = (problem if (low == high).all() else problem.select(low == high)).residuals
        if not (low == high).all():
            residuals = attrs.evolve(residuals, loadings=np.eye(len(low))[low == high])
        note = "only exact targets reduce standard errors" * bool(problem.ranges)
        return sy.Calibrated(weights, residuals, diagnostics={"programme": solved}, note=note)

    def _unconstrained(self, problem: sy.CalibrationProblem, fixed: sy.Flags) -> sy.Floats | None:
        """The answer without ranges or the cap. If it keeps those anyway, it is the optimum."""
        if self.distance not in DISTANCES:
            return None
        exact = attrs.evolve(problem.select(fixed), ranges=None)
        prior = DISTANCES[self.distance]
        weights = (
            calibrated(exact, prior).weights
            if fixed.any()
            else problem.weights * np.clip(1, *problem.bounds)
        )
        if problem.misses(weights).max() > problem.tolerance:
            return None
        if self.max_deff and _deff(problem, weights) > self.max_deff:
            return None
        return weights / problem.weights

    def _programme(
        self, problem: sy.CalibrationProblem, low: sy.Floats, high: sy.Floats
    ) -> sy.Floats:
        cp = _cvxpy()
        d = problem.weights
        change = cp.Variable(len(d))  # w / d - 1
        constraints = _constraints(problem, change, low, high)
        if self.max_deff:
            shares = problem.counts / problem.counts.sum()
            weights = cp.multiply(d / d.sum(), 1 + change)
            spread = cp.norm(cp.multiply(shares**-0.5, weights))
            constraints.append(spread <= np.sqrt(self.max_deff * (1 - _SLACK)) * cp.sum(weights))
        q = 1 if problem.q is None else problem.q
        cost = d / q / np.mean(d / q)
        objective = {
            "chi2": lambda: cost @ cp.square(change),
            "raking": lambda: cost @ (-cp.entr(1 + change) - change),
            "absolute": lambda: cost @ cp.abs(change),
            "minimax": lambda: cp.max(cp.abs(change) / q),
        }[self.distance]()
        status = _status(cp.Problem(cp.Minimize(objective), constraints))
        if status == cp.OPTIMAL:
            return 1 + change.value
        advice = "widen any bounds or ranges, or try another distance"
        if (
            self.max_deff
            and _status(cp.Problem(cp.Minimize(spread), constraints[:-1])) == cp.OPTIMAL
        ):
            least = _deff(problem, d * (1 + change.value))
            advice = (
                f"the least design effect that meets the rest is about {least + 5e-5:.4f}; raise "
                "max_deff above that"
            )
        raise sy.UnsolvedError(
            f"the solver's status is {status}, not optimal; {advice}", self.distance == "raking"
        )


def _constraints(
    problem: sy.CalibrationProblem, change: Any, low: sy.Floats, high: sy.Floats
) -> list[Any]:
    """The targets and bounds, in terms of the relative change of each weight."""
    # Repeated equations would make the solver's systems singular; the core still checks them.
    fixed, needed = low == high, low == high
    if fixed.any():
        needed[fixed] = problem.select(fixed).residuals.normal.independent  # type: ignore[union-attr]
    scale = problem.scale / np.sqrt(len(problem.weights))
    matrix = (problem.x.sparse().T * problem.weights / scale[:, None]).tocsr()
    least, most = ((end - problem.design_totals) / scale for end in (low, high))
    above, below = ~fixed & np.isfinite(low), ~fixed & np.isfinite(high)
    constraints = []
    if needed.any():
        constraints.append(matrix[needed] @ change == least[needed])
    if above.any():
        constraints.append(matrix[above] @ change >= least[above])
    if below.any():
        constraints.append(matrix[below] @ change <= most[below])
    lower, upper = problem.bounds
    if np.isfinite(lower).all():
        constraints.append(change >= lower - 1)
    if np.isfinite(upper).all():
        constraints.append(change <= upper - 1)
    return constraints


def _cvxpy() -> Any:
    try:
        import cvxpy
    except ImportError as error:
        raise sy.SteelyardError(
            f"constrained needs cvxpy here ({error}), which Steelyard installs up to Python 3.14; "
            "use that Python, or run pip install cvxpy, which may need a C compiler"
        ) from None
    return cvxpy


def _status(programme: Any) -> str:
    cp = _cvxpy()
    try:
        quiet = warnings.catch_warnings(action="ignore", category=UserWarning)  # the status says it
        with quiet, sy.working("Solving the programme"):
            programme.solve(solver=cp.CLARABEL)
    except cp.SolverError:
        return "a numerical failure"
    return programme.status


def _deff(problem: sy.CalibrationProblem, weights: sy.Floats) -> float:
    members = problem.counts
    return float(members.sum() * (weights**2 / members).sum() / weights.sum() ** 2)


def _polished(
    problem: sy.CalibrationProblem, ratios: sy.Floats, low: sy.Floats, high: sy.Floats
) -> sy.Floats:
    """An interior-point answer is a few digits short of our tolerance. Newton steps add them."""
    ratios = ratios.clip(*problem.bounds)
    lower, upper = (np.broadcast_to(bound, ratios.shape) for bound in problem.bounds)
    lower = np.maximum(lower, np.where(ratios >= 0, 0, -np.inf))

    def link(u: sy.Floats, rows: slice | sy.Integers) -> tuple[sy.Floats, sy.Floats]:
        free = ratios[rows] + u
        kept = free.clip(lower[rows], upper[rows])
        return kept, 1.0 * (kept == free)

    held, weights = low == high, problem.weights * ratios
    for _ in range(5):
        missed = problem.misses(weights) > problem.tolerance
        if not missed.any():
            break
        held |= missed
        wanted = problem.x.totals(weights).clip(low, high)
        nearby = attrs.evolve(problem, totals=wanted, ranges=None, q=None).select(held)
        weights = sy.solve(nearby, link).weights
    return weights / problem.weights
