"""Balancing by weighted least squares (Stone, Champernowne and Meade, 1942)."""

from typing import Any, Literal

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.balancers.newton import Distance, closest
from steelyard_plugins.balancers.normal import NormalEquations, constraints_of

Variance = Literal["size", "equal", "size-squared"] | sy.Source
MOST_INVERTED = 6_000  # totals, for standard errors
_POWERS = {"equal": 0, "size": 1, "size-squared": 2}


def variance_option() -> Any:
    return sy.option(
        "size",
        "Each cell's variance: its absolute size, 1, its square, or a table labelled like the "
        "data. A cell of variance 0 stays as it is.",
        reads="variances",
    )


def variances_of(variance: Any, problem: sy.BalancingProblem) -> sy.Floats:
    sizes = np.abs(problem.cells)
    given = problem.data.get("variance")
    return (sizes ** _POWERS[variance] if given is None else given) * (sizes > 0)


@attrs.frozen(kw_only=True)
class LeastSquares:
    """The table that meets the totals with the least sum of squared changes over variances.

    A total with an `se` counts as one more observation, so such totals may conflict. No cell
    crosses zero unless `flip_signs` allows it.
    """

    uses = ("flip_signs", "se")

    variance: Variance = variance_option()
    pro_rata: bool = sy.option(
        False,
        "First scale all cells alike to the totals' size, as suits an update to another year.",
    )
    standard_errors: bool = sy.option(False, "Also give each balanced cell's standard error.")

    def balance(self, problem: sy.BalancingProblem, rng: np.random.Generator) -> sy.Balanced:
        if self.standard_errors and len(problem.totals) > MOST_INVERTED:
            raise sy.SteelyardError(
                f"standard errors are limited to {MOST_INVERTED:,} totals, and there are "
                f"{len(problem.totals):,}; aggregate the table, or do without"
            )
        variances = variances_of(self.variance, problem)
        start = problem.cells * _growth(problem) if self.pro_rata else problem.cells
        with sy.working("Solving least squares"):
            cells, steps = project(problem, start, variances)
        errors, warnings = None, []
        if self.standard_errors:
            with sy.working("Finding standard errors"):
                errors = _standard_errors(problem, variances * (cells != 0))
        stopped = np.count_nonzero((cells == 0) & (problem.cells != 0))
        if stopped and not problem.flip_signs:
            warnings.append(f"{stopped:,} cells would change sign, and stop at zero instead")
        return sy.Balanced(cells, {"steps": steps}, "", errors, tuple(warnings))


def _growth(problem: sy.BalancingProblem) -> float:
    stated = problem.totals != 0
    aim, now = problem.totals[stated].sum(), problem.start.net[stated].sum()
    if not aim * now > 0:
        raise sy.SteelyardError("pro_rata needs targets with the same sign as the table's sum")
    return float(aim / now)


def project(
    problem: sy.BalancingProblem, start: sy.Floats, variances: sy.Floats
) -> tuple[sy.Floats, int]:
    """The balanced cells nearest to `start`, and how many steps of Newton's method that took.

    With multipliers m, the cells are start + variances * (m @ constraints), stopped at zero.
    """
    signs = np.sign(problem.cells) if problem.cells.min(initial=0) < 0 else None

    def stopped(free: sy.Floats) -> sy.Floats:
        if problem.flip_signs:  # a cell that a total of zero empties is left with rounding only
            return np.where(np.abs(free) > 1e-14 * np.abs(start), free, 0.0)
        return np.maximum(free, 0) if signs is None else np.where(free * signs > 0, free, 0.0)

    def slopes(free: sy.Floats, cells: sy.Floats) -> sy.Floats:
        """A stopped cell keeps a trace of its variance, so that a total can call it back."""
        return np.multiply(variances, 1e-9, out=variances.copy(), where=cells != free)

    return closest(problem, Distance(start, variances, stopped, slopes))


def _standard_errors(problem: sy.BalancingProblem, variances: sy.Floats) -> sy.Floats:
    """The root diagonal of V - V C' (C V C' + W)^- C V. Stopped cells count as known."""
    inverse = NormalEquations(constraints_of(problem), variances, problem.se**2).inverse()
    matrix = problem.constraints.tocsc()
    explained = np.zeros(len(variances))
    _add_forms(matrix.indptr, matrix.indices, matrix.data, inverse, explained)
    explained *= variances
    return np.sqrt(variances * np.where(explained < 1 - 1e-12, 1 - explained, 0))


@sy.kernel
def _add_forms(
    indptr: sy.Integers, rows: sy.Integers, signs: sy.Floats, inverse: sy.Floats, forms: sy.Floats
) -> None:
    """For each column c of a matrix, c' inverse c."""
    for cell in range(len(forms)):
        for a in range(indptr[cell], indptr[cell + 1]):
            for b in range(indptr[cell], indptr[cell + 1]):
                forms[cell] += signs[a] * signs[b] * inverse[rows[a], rows[b]]
