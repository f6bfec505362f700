"""Approximate maximum entropy on the mean: calibration on a prediction of the outcome."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar

import attrs
import numpy as np
import pandas as pd

import steelyard as sy
from steelyard_plugins.calibrators.classical import calibrated
from steelyard_plugins.calibrators.entropy import MaximumEntropy
from steelyard_plugins.calibrators.hinges import Basis, tuned_regression

_FOLDS = 5


@attrs.frozen(eq=False)
class _Prediction:
    values: sy.Floats  # for each row of the sample
    mean: float  # in the population
    unseen: Callable[[sy.Integers], sy.Floats]  # each row's, from a fit without its cluster
    note: str
    diagnostics: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen(kw_only=True)
class ApproximateEntropy(MaximumEntropy):
    """Calibrate on the population size and an estimate of E[y | x] (Gamboa, Loubes and Rochet).

    It needs a frame, and its weights are made for one outcome.
    """

    outcome: str = sy.option(help="The column y. It may have blanks.", reads="numbers")
    learner: Any = sy.option(
        None, "From Python, a scikit-learn regressor, cross-fitted. Absent: penalized hinges."
    )

    approximates: ClassVar = True

    def __attrs_post_init__(self) -> None:
        MaximumEntropy.__attrs_post_init__(self)
        fits = hasattr(self.learner, "fit") and hasattr(self.learner, "predict")
        if self.learner is not None and (not fits or isinstance(self.learner, type)):
            raise ValueError("learner must be an object with fit and predict, given from Python")

    def calibrate(self, problem: sy.CalibrationProblem) -> sy.Calibrated:
        _require_frame(problem)
        if problem.data["outcome"].shape[1] > 1:
            raise sy.SteelyardError(f"amem takes one outcome, but {self.outcome!r} matches several")
        y = problem.data["outcome"].numeric[:, 0]
        seen = np.flatnonzero(~np.isnan(y))
        if len(seen) < 2 * _FOLDS:
            raise sy.SteelyardError(
                f"only {len(seen)} rows have {self.outcome}; amem needs {2 * _FOLDS}"
            )
        if self.learner is None:
            found = _by_hinges(problem, y, seen)
        else:
            found = _by_learner(problem, y, seen, self.learner)
        constant = np.arange(len(problem.totals)) == 0
        size = problem.select(constant)
        if np.ptp(found.values) <= 1e-12 * abs(found.mean):  # a constant, up to rounding
            found = attrs.evolve(found, mean=float(found.values[0]))
        x = size.x.with_numeric(found.values[:, None])
        reduced = attrs.evolve(size, x=x, totals=size.totals[0] * np.array([1, found.mean]))
        weights = calibrated(reduced, self.chosen_prior()).weights
        if reduced.misses(weights).max() > problem.tolerance:
            raise sy.UnsolvedError(
                f"no weights of this prior{' within the bounds' * problem.bounded} meet the "
                f"predicted total of {self.outcome}; widen any bounds, or try another prior"
            )
        residuals = _Residuals(reduced.residuals, found)
        return sy.Calibrated(weights, residuals, ~constant, found.diagnostics, True, found.note)


def _require_frame(problem: sy.CalibrationProblem) -> None:
    if (frame := problem.frame) is None or problem.x.sizes[:1] != (1,):
        raise sy.SteelyardError("amem predicts for the whole population; give on and a frame")
    if problem.members is not None:
        raise sy.SteelyardError("amem predicts row by row, so it cannot use same_within")
    if "means" not in frame.cache:
        rows = frame.x.shape[0]
        frame.cache["means"] = frame.x.totals(np.full(rows, 1 / rows))
    gaps = frame.cache["means"] * problem.totals[0] - problem.totals
    if (np.abs(gaps) > 0.002 * problem.scale).any():
        raise sy.SteelyardError(
            "amem works from the frame alone, and the targets differ from its totals; remove them"
        )


@attrs.frozen(eq=False)
class _Residuals:
    """Any variable's residual from its line on the prediction: all that the weights remove."""

    line: sy.Regression
    prediction: _Prediction

    def __call__(self, values: sy.Floats) -> sy.Floats:
        return self.line(values)

    def left_out(self, clusters: sy.Integers) -> sy.LeftOut:
        overfit = self.prediction.values - self.prediction.unseen(clusters)

        def residuals(values: sy.Floats) -> sy.Floats:
            return self.line(values) + self.line.coefficients(values)[..., 1:] * overfit

        return sy.LeftOut(residuals, 0 * overfit, clusters < 0)


def _by_hinges(problem: sy.CalibrationProblem, y: sy.Floats, seen: sy.Integers) -> _Prediction:
    assert problem.frame
    if "basis" not in problem.frame.cache:
        problem.frame.cache["basis"] = Basis.of(problem.frame.x)
    basis = problem.frame.cache["basis"]
    x = basis(problem.x)
    fit, path = tuned_regression(x.take(seen), problem.x.shape[1], problem.weights[seen], y[seen])
    coefficients = fit.coefficients(y[seen])
    values = x.dot(coefficients)

    def unseen(clusters: sy.Integers) -> sy.Floats:
        left_out, found = fit.left_out(clusters[seen]), values.copy()
        assert left_out
        found[seen] = y[seen] - left_out.residuals(y[seen])
        return found

    note = f"{x.shape[1] - problem.x.shape[1]} hinges"
    return _Prediction(values, basis.means @ coefficients, unseen, note, {"path": path})


def _by_learner(
    problem: sy.CalibrationProblem, y: sy.Floats, seen: sy.Integers, learner: Any
) -> _Prediction:
    """Split the frame into folds, and predict each from the sampled units outside it."""
    assert problem.frame
    rng, sample, frame = problem.rng(), problem.x.dense()[:, 1:], problem.frame.x.dense()[:, 1:]
    frame_folds = rng.permutation(len(frame)) % _FOLDS
    # Units with the same x are interchangeable, so a sampled one takes the fold of any such.
    places = _keys(frame).get_indexer(_keys(sample))
    folds = np.where(places >= 0, frame_folds[places], rng.integers(_FOLDS, size=len(sample)))
    values, total = np.empty(len(sample)), 0.0
    for fold in sy.progress(range(_FOLDS), "Fitting the learner"):
        model, rows = copy.deepcopy(learner), seen[folds[seen] != fold]
        settings = model.get_params() if hasattr(model, "get_params") else {}
        for key in settings:
            if key.endswith("random_state") and settings[key] is None:
                model.set_params(**{key: int(rng.integers(2**31))})
        model.fit(sample[rows], y[rows])
        own = folds == fold
        predicted = np.ravel(model.predict(np.vstack([sample[own], frame[frame_folds == fold]])))
        values[own], total = predicted[: own.sum()], total + predicted[own.sum() :].sum()
    note = f"{type(learner).__name__}, cross-fitted"
    return _Prediction(values, total / len(frame), lambda clusters: values, note)


def _keys(rows: sy.Floats) -> pd.MultiIndex:
    """Each row's values, and how many rows before it have the same."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(rows), index=False)
    return pd.MultiIndex.from_arrays([hashes, hashes.groupby(hashes).cumcount()])
