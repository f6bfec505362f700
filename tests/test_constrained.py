"""`constrained` against a plain model with a variable for every row."""

import sys

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import steelyard as sy

COLUMNS = ["variable", "level", "total", "lower", "upper"]
RANGES = pd.DataFrame(
    [
        ("sex", "F", 510, None, None),
        ("sex", "M", 490, None, None),
        ("age", "18-29", None, 290, 330),
        ("age", "30-59", 400, 360, None),
        ("age", "60+", None, None, 350),
    ],
    columns=COLUMNS,
)
OBJECTIVES = {
    "chi2": lambda w, d: cp.sum(cp.square(w - d) / d),
    "raking": lambda w, d: cp.sum(cp.kl_div(w, d)),
    "absolute": lambda w, d: cp.norm1(w - d),
    "minimax": lambda w, d: cp.max(cp.abs(w / d - 1)),
}


@pytest.mark.parametrize("distance", OBJECTIVES)
@pytest.mark.parametrize("cap", [None, 1.05])
def test_it_reaches_the_optimum_and_keeps_every_constraint(survey, distance, cap):
    survey["w"] = d = survey.w.round().to_numpy()
    w = cp.Variable(120)
    sums = {
        level: cp.sum(w[np.flatnonzero(survey.isin([level]).any(axis=1))]) for level in RANGES.level
    }
    rules = [sums["F"] == 510, sums["M"] == 490, sums["18-29"] >= 290, sums["18-29"] <= 330]
    rules += [sums["30-59"] >= 360, sums["60+"] <= 350, w >= 0.6 * d, w <= 1.8 * d]
    rules += [cp.norm(w) <= 1000 * np.sqrt(cap / 120)] if cap else []
    plain = cp.Problem(cp.Minimize(OBJECTIVES[distance](w, d)), rules)
    plain.solve(solver=cp.CLARABEL)
    found = sy.calibrate(
        survey,
        method="constrained",
        targets=RANGES,
        weight="w",
        distance=distance,
        max_deff=cap,
        bounds=(0.6, 1.8),
    )
    w.value = found.weights.to_numpy()
    assert plain.objective.value == pytest.approx(plain.solution.opt_val, rel=1e-4)
    assert max(np.max(rule.violation()) for rule in rules) < 1e-5
    assert found.diagnostics["programme"]["distinct_rows"].item() <= (48 if cap else 6)


@pytest.mark.parametrize("distance", ["chi2", "raking"])
def test_without_constraints_it_is_the_classical_method(survey, targets, distance):
    one, other = (
        sy.estimate(sy.calibrate(survey, targets=targets, weight="w", **options), mean="spend").data
        for options in ({"method": distance}, {"method": "constrained", "distance": distance})
    )
    pd.testing.assert_frame_equal(one, other, rtol=1e-6)


def test_a_range_does_not_shrink_standard_errors_as_a_total_does(survey):
    wide = pd.DataFrame([("hours", None, None, 0, 1e6)], columns=COLUMNS)
    found = sy.calibrate(survey, method="constrained", targets=wide, weight="w")
    assert found.weights.tolist() == pytest.approx(survey.w.tolist())
    plain = sy.estimate(survey, total="hours", weight="w").data["se"].item()
    assert sy.estimate(found, total="hours").data["se"].item() == pytest.approx(plain)


def test_a_cap_that_does_not_bind_leaves_replicates_alone(survey, targets):
    options = {"method": "constrained", "targets": targets, "weight": "w", "seed": 1}
    free, capped = (
        sy.calibrate(survey, max_deff=cap, **options).replicate_weights("bootstrap", 20)
        for cap in (None, 1.6)
    )
    assert (len(free) * (free**2).sum() / free.sum() ** 2).min() > 1.6
    assert capped.to_numpy() == pytest.approx(free.to_numpy())


def test_the_cap_counts_people_under_same_within(survey, targets):
    data = survey.assign(home=np.sqrt(np.arange(120) * 30).astype(int), w=8.0)
    options = {"method": "constrained", "targets": targets, "weight": "w", "same_within": "home"}
    free = sy.calibrate(data, distance="absolute", **options).weights
    capped = sy.calibrate(data, distance="absolute", max_deff=1.15, **options).weights
    assert (free**2).mean() / free.mean() ** 2 > 1.15
    assert (capped**2).mean() / capped.mean() ** 2 == pytest.approx(1.15, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_deff": 1.0001}, "infeasible, not optimal; the least design effect.*1.0"),
        ({"bounds": (0.95, 1.05)}, "cannot be met within bounds.*age '"),
        ({"method": "raking"}, "lower or upper limits, which raking cannot use"),
        ({"targets": RANGES.assign(upper=100)}, "lower, total and upper in that order"),
    ],
)
def test_refusals(survey, options, message):
    with pytest.raises(sy.SteelyardError, match=message):
        sy.calibrate(
            survey, **{"method": "constrained", "targets": RANGES, "weight": "w"} | options
        )


def test_without_cvxpy_the_refusal_says_how_to_get_it(survey, targets, monkeypatch):
    monkeypatch.setitem(sys.modules, "cvxpy", None)
    with pytest.raises(sy.SteelyardError, match="pip install cvxpy"):
        sy.calibrate(survey, targets=targets, weight="w", method="constrained", distance="absolute")
