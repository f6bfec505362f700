"""Calibration on principal components."""

import bisect
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import ClassVar, Literal

import attrs
import numpy as np
from scipy import linalg

import steelyard as sy
from steelyard_plugins.calibrators.classical import LIMITS
from steelyard_plugins.calibrators.priors import GAUSSIAN
from steelyard_plugins.calibrators.spectrum import Partial, exact_columns, path_table

_BATCH = 48  # components scored at once


@attrs.frozen(kw_only=True)
class PrincipalComponents:
    """Calibrate by chi2 on the first principal components (Cardot, Goga and Shehzad, 2017).

    They are those of the unscaled columns, less their regression on the exact ones.
    """

    components: int | Literal["positive"] = sy.option(
        "positive", "How many. positive: stop before the first negative weight.", above=-1
    )
    axes: Literal["population", "sample"] | None = sy.option(
        None, "Whose components. Absent: the population's if there is a frame."
    )
    exact: sy.Columns = sy.option((), "Variables to meet exactly, as a known population size is.")

    uses: ClassVar = LIMITS
    approximates: ClassVar = True

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        exact = exact_columns(problem, self.exact)
        axes = self.axes or ("population" if problem.frame else "sample")
        sample = Partial(problem.x, problem.residuals.weights, exact)
        if axes == "population":
            variances, vectors = _population_axes(problem, exact)
        else:
            plain = sample if problem.q is None else Partial(problem.x, problem.weights, exact)
            variances, vectors = _axes(plain.products / problem.weights.sum())
        count = self._count(problem, sample, vectors)
        solved = _solved(problem, exact, vectors[:count])
        if solved is None and self.components == "positive":  # the bounds allow fewer
            count = bisect.bisect(
                range(1, count), False, key=lambda r: not _solved(problem, exact, vectors[:r])
            )
            solved = _solved(problem, exact, vectors[:count])
        if solved is None:
            raise sy.UnsolvedError(
                f"{count:,} components cannot be met; use fewer or widen the bounds"
            )
        weights, regression = solved

        def table() -> object:
            last, stride = count + min(count + 10, 50), count // 60 + 1
            steps = enumerate(islice(_path(problem, sample, vectors), last))
            shown = ((r, w) for r, w in steps if (count - r) % stride == 0)
            return path_table(problem, exact, "components", shown)

        share = variances.cumsum() / variances.sum()
        return sy.Calibrated(
            weights,
            regression,
            approximate=~exact,
            diagnostics={
                "tuning": {"components": [count], "axes": [axes]},
                "components": {"variance": variances, "cumulative_share": share},
                "path": table,
            },
            tuned=True,
            note=f"{count:,} {axes} components",
            settled=attrs.evolve(self, components=count, axes=axes),
        )

    def _count(self, problem: sy.CalibrationProblem, sample: Partial, vectors: sy.Floats) -> int:
        if self.components != "positive":
            if self.components > len(vectors):
                raise sy.SteelyardError(
                    f"there are only {len(vectors):,} components, not {self.components:,}"
                )
            return self.components
        positive = takewhile(lambda weights: weights.min() > 0, _path(problem, sample, vectors))
        if not (count := sum(1 for _ in positive)):
            raise sy.SteelyardError("the exact targets alone need negative weights; list fewer")
        return count - 1  # the path starts with none


def _axes(covariance: sy.Floats) -> tuple[sy.Floats, sy.Floats]:
    """The variances from the largest down, and a row of loadings for each."""
    values, vectors = linalg.eigh(covariance, driver="evd")
    kept = np.flatnonzero(values > 1e-14 * values.max(initial=0))[::-1]
    return values[kept], vectors.T[kept]


def _population_axes(
    problem: sy.CalibrationProblem, exact: sy.Flags
) -> tuple[sy.Floats, sy.Floats]:
    frame, key = problem.frame, ("axes", exact.tobytes())
    if frame is None:
        raise sy.SteelyardError('population axes need a frame; give one, or say axes = "sample"')
    if key not in frame.cache:
        rows = frame.x.shape[0]
        frame.cache[key] = _axes(Partial(frame.x, np.ones(rows), exact).products / rows)
    return frame.cache[key]


def _path(
    problem: sy.CalibrationProblem, sample: Partial, vectors: sy.Floats
) -> Iterator[sy.Floats]:
    """The weights with 0, 1, 2, ... components, until the sample cannot tell one more apart.

    Each is made orthogonal to those before it, so that it adds a term and changes no other.
    """
    weights, gaps = sample.gaps(problem)
    yield weights
    done = np.empty((0, len(gaps)))
    for start in range(0, len(vectors), _BATCH):
        batch = vectors[start : start + _BATCH]
        size = np.sqrt(np.einsum("kp,kp->k", batch @ sample.products, batch).clip(1e-300))
        batch = (batch - batch @ sample.products @ done.T @ done) / size[:, None]
        factor, failed = linalg.lapack.dpotrf(batch @ sample.products @ batch.T, lower=True)
        usable = factor.diagonal()[: failed - 1 if failed else None] > 1e-5
        count = len(usable) if usable.all() else int(usable.argmin())
        new = linalg.solve_triangular(factor[:count, :count], batch[:count], lower=True)
        for term in sample.residuals(new * (new @ gaps)[:, None]):
            yield (weights := weights + problem.residuals.weights * term)
        if count < len(batch):
            return
        done = np.vstack([done, new])


def _solved(
    problem: sy.CalibrationProblem, exact: sy.Flags, vectors: sy.Floats
) -> tuple[sy.Floats, sy.Regression] | None:
    """The weights for the exact columns and these components' scores, if there are any.

    With no components they are given regardless, so that the core can name the exact target missed.
    """
    own = np.flatnonzero(exact)
    loadings = np.zeros((len(own) + len(vectors), len(exact)))
    loadings[np.arange(len(own)), own] = 1
    loadings[len(own) :, ~exact] = vectors
    kept = problem.select(exact)
    x = kept.x.with_numeric(problem.x.dot(loadings[kept.x.levels :]).T)
    reduced = attrs.evolve(kept, x=x, totals=loadings @ problem.totals)
    found = sy.solve(reduced, GAUSSIAN.link(reduced))
    if found.error > problem.tolerance and len(vectors):
        return None
    return found.weights, attrs.evolve(reduced.residuals, loadings=loadings)
