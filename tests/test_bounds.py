"""`weight_bounds`, bounds by row, the tightest bounds, and what is said when none will do."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import linprog

import steelyard as sy
from steelyard_plugins.calibrators.priors import Prior
from test_calibrate import dummies, reachable

METHODS = [
    {"method": "chi2"},
    {"method": "raking"},
    {"method": "logit"},
    {"method": "constrained", "distance": "absolute"},
    *({"method": "mem", "prior": prior} for prior in ("exponential", "uniform", "two-point")),
    {"method": "mem", "prior": "discrete", "support": [0.1, 1, 4]},
]


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_weight_bounds_hold_also_for_design_weights_outside_them(survey, targets, method):
    found = sy.calibrate(survey, targets=targets, weight="w", weight_bounds=(5.5, 11.5), **method)
    assert survey.w.min() < 5.5 < 11.5 < survey.w.max()
    assert found.weights.between(5.5 - 1e-9, 11.5 + 1e-9).all()
    assert found.weights.groupby(survey.age).sum().to_dict() == pytest.approx(targets["age"])


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_bounds_may_be_columns_and_join_weight_bounds(survey, targets, method):
    data = survey.assign(top=np.where(survey.hours > 35, 1.05, 2))
    options = {"bounds": (0.5, "top"), "weight_bounds": (0, 14)}
    weights = sy.calibrate(data, targets=targets, weight="w", **options, **method).weights
    assert (weights <= np.minimum(14, data.w * data.top) + 1e-9).all()
    assert (weights >= data.w / 2 - 1e-9).all()


def test_weight_bounds_are_on_a_persons_weight_under_same_within(survey, targets):
    data = survey.assign(home=np.arange(120) // 2, w=8.0)
    options = {"targets": targets, "weight": "w", "same_within": "home"}
    assert sy.calibrate(data, **options).weights.max() > 12
    assert sy.calibrate(data, weight_bounds=(1, 12), **options).weights.max() == pytest.approx(12)


def feasible(x, d, totals, lower, upper):
    return linprog(np.zeros(len(d)), A_eq=x * d, b_eq=totals, bounds=(lower, upper)).success


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_the_tightest_bounds_are_within_a_fifth_of_a_percent_of_the_limit(survey, targets, method):
    targets["hours"] = 27_000
    found = sy.calibrate(survey, targets=targets, weight="w", bounds="tightest", **method)
    half = found.diagnostics["bounds"]["upper"].item() - 1
    x, totals = dummies(survey, targets)
    assert (found.weights / survey.w - 1).abs().max() <= half + 1e-9
    assert not feasible(x, survey.w.to_numpy(), totals, 1 - half / 1.002, 1 + half / 1.002)
    assert "tightest bounds" in repr(found)


@given(st.integers(0, 10_000))
def test_a_refusal_names_a_minimal_conflict_and_bounds_that_work(seed):
    rng = np.random.default_rng(seed)
    base = rng.integers(0, 4, 80)
    data = pd.DataFrame(
        {name: np.where(rng.random(80) < 0.7, base, rng.integers(0, 4, 80)) for name in "abc"}
    )
    d = rng.uniform(1, 3, 80)
    targets = reachable(data, d * np.exp(0.8 * (data.a - data.b).clip(-1, 1)), "abc")
    x, totals = dummies(data, targets)
    options = {"method": "logit", "targets": targets, "weight": "d"}
    try:
        sy.calibrate(data.assign(d=d), bounds=(0.7, 1.4), **options)
    except sy.SteelyardError as error:
        conflict, advice = str(error).split("The nearest that would work")
    else:
        assert feasible(x, d, totals, 0.7, 1.4)
        return
    names = [f"{name} '{level}'" for name in targets for level in targets[name]] + ["population"]
    x, totals = np.vstack([x, np.ones(80)]), np.append(totals, totals[:4].sum())
    named = np.flatnonzero([name in conflict.split("(out of reach too")[0] for name in names])
    assert not feasible(x[named], d, totals[named], 0.7, 1.4)
    for rest in (np.delete(named, k) for k in range(len(named)) if len(named) > 1):
        assert feasible(x[rest], d, totals[rest], 0.7, 1.4)
    for pair in re.findall(r"\[(.*?), (.*?)\]", advice):
        lower, upper = map(float, pair)
        sy.calibrate(data.assign(d=d), bounds=(lower, upper), **options)
        assert not feasible(x, d, totals, min(lower + 0.02, 0.7), max(upper * 0.98, 1.4))


def test_a_conflict_between_two_levels_gives_the_shortfall():
    data = pd.DataFrame(
        {"age": ["young"] * 3 + ["old"] * 6, "job": ["student"] * 2 + ["a", "b"] * 3 + ["a"]}
    )
    targets = {"age": {"young": 200, "old": 800}, "job": {"student": 260, "a": 400, "b": 340}}
    with pytest.raises(sy.SteelyardError, match="without negative weights") as refusal:
        sy.calibrate(data, targets=targets)
    assert set(re.findall(r"'(\w+)'", str(refusal.value))) == {"young", "student"}
    assert re.search(r"\b60 (short|over)", str(refusal.value))


def test_a_third_party_prior_takes_a_few_lines(survey, targets):
    def inverse_gaussian(u):
        mean = np.maximum(1 - 2 * u, 0) ** -0.5
        return mean, mean**3

    weights = sy.calibrate(
        survey, method="mem", prior=Prior(inverse_gaussian), targets=targets, weight="w"
    ).weights
    x, totals = dummies(survey, targets)
    assert x @ weights == pytest.approx(totals)
    u = (survey.w / weights) ** 2  # must be additive in the margins
    assert u.tolist() == pytest.approx(np.linalg.lstsq(x.T, u)[0] @ x)
