"""Generalized calibration."""

from typing import ClassVar, Literal

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.calibrators.classical import LIMITS
from steelyard_plugins.calibrators.priors import DISTANCES


@attrs.frozen(kw_only=True)
class Instrument:
    """Meet the totals of x with weights d F(q z'b) that depend on other variables z.

    The instruments need be known only in the sample, so they can be what drives nonresponse. There
    must be as many independent instruments as independent targets.
    """

    instruments: sy.Columns = sy.option(
        help="The columns z. A constant is added when the population size is a target.",
        reads="variables",
    )
    distance: Literal["chi2", "raking", "logit"] = sy.option("chi2", "The function F.")

    uses: ClassVar = LIMITS
    reaches_tightest: ClassVar = False

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        z, base = problem.data["instruments"], problem.residuals
        if problem.x.has_constant:
            z = z.with_constant()
        needed, given = base.normal.rank, sy.Regression(z, base.weights).normal.rank
        if given != needed:
            raise sy.SteelyardError(
                f"there are {needed} independent targets but {given} independent instruments, "
                "counting any constant; give as many of one as of the other"
            )
        regression = attrs.evolve(base, instruments=z)
        if regression.normal.rank < needed:
            raise sy.SteelyardError(
                "in this sample the instruments are unrelated to some target; choose others"
            )
        found = sy.solve(problem, DISTANCES[self.distance].link(problem), regression)
        if found.error > problem.tolerance:  # other weights may exist, but none of this form
            otherwise = ", or widen the bounds" if problem.bounded else ""
            raise sy.SteelyardError(
                "no weights that depend on these instruments were found to meet the targets; "
                f"choose instruments more closely related to them{otherwise}"
            )
        # With nonresponse b does not vanish in large samples, so the regression needs F'.
        if found.slopes is not None:
            regression = attrs.evolve(
                regression, weights=base.weights * np.maximum(found.slopes, 1e-6)
            )
        return sy.Calibrated(found.weights, regression)
