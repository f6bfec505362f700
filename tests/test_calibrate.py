"""Calibration against independent solutions, and its refusals."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import linprog, minimize
from scipy.special import xlogy

import steelyard as sy


def dummies(data, targets):
    columns, totals = [], []
    for name, wanted in targets.items():
        for level, total in wanted.items() if isinstance(wanted, dict) else [(None, wanted)]:
            columns.append(data[name] if level is None else data[name] == level)
            totals.append(total)
    return np.array(columns, dtype=float), np.array(totals)


def reachable(data, weights, margins, numerics=()):
    data = data.assign(true=weights)
    targets = {name: data.groupby(name)["true"].sum().to_dict() for name in margins}
    return targets | {name: data[name] @ weights for name in numerics}


DISTANCES = {
    "chi2": lambda g: (g - 1) ** 2 / 2,
    "raking": lambda g: xlogy(g, g) - g + 1,
    "logit": lambda g: xlogy(g - 0.7, (g - 0.7) / 0.3) + xlogy(1.4 - g, (1.4 - g) / 0.4),
}


@pytest.mark.parametrize("method", DISTANCES)
def test_weights_minimize_the_stated_distance_within_bounds(method, survey, targets):
    data = survey.head(60).assign(w=lambda d: d.w * 1000 / d.w.sum(), q=np.linspace(0.5, 2, 60))
    targets["hours"] = 1.04 * (data.w @ data.hours)
    x, totals = dummies(data, targets)
    d, q = data.w.to_numpy(), data.q.to_numpy()
    direct = minimize(
        lambda g: d / q @ DISTANCES[method](g) / 100,
        np.ones(60),
        method="SLSQP",
        bounds=[(0.7 + 1e-9, 1.4 - 1e-9)] * 60,
        constraints={"type": "eq", "fun": lambda g: (x @ (d * g) / totals - 1)[1:]},
        options={"ftol": 1e-14, "maxiter": 500},
    )
    found = sy.calibrate(data, method=method, targets=targets, weight="w", q="q", bounds=(0.7, 1.4))
    assert direct.success
    assert found.weights.to_numpy() / d == pytest.approx(direct.x, abs=1e-4)
    assert (found.weights / d).max() > 1.38  # the bounds matter here


@given(
    st.integers(0, 10_000),
    st.sampled_from(["chi2", "raking", "logit"]),
    st.lists(st.sampled_from([2, 5, 30, 80]), min_size=1, max_size=4),
    st.booleans(),
    st.booleans(),
)
def test_targets_that_some_weights_meet_are_met(seed, method, sizes, numeric, bounded):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([40, 400, 4000]))
    data = pd.DataFrame({f"m{j}": rng.integers(0, size, n) for j, size in enumerate(sizes)})
    margins = list(data)
    data["x"], data["d"] = rng.normal(0, 1e4, n), rng.lognormal(0, 1.5, n)
    targets = reachable(data, data.d * rng.uniform(0.41, 2.4, n), margins, ["x"] * numeric)
    bounds = (0.4, 2.5) if bounded or method == "logit" else None
    weights = sy.calibrate(data, method=method, targets=targets, weight="d", bounds=bounds).weights
    x, totals = dummies(data, targets)
    assert np.all(
        np.abs(x @ weights - totals) <= 1.01e-8 * np.maximum(abs(totals), abs(x) @ data.d)
    )
    if bounds:
        assert (weights / data.d).between(0.4 - 1e-12, 2.5 + 1e-12).all()


@pytest.mark.parametrize("method", ["chi2", "raking", "logit"])
def test_bounds_are_solved_just_inside_the_limit_and_refused_just_outside(method, frame):
    targets = reachable(frame, np.ones(len(frame)), ["tenure", "size", "head_age"], ["income"])
    for seed in range(10):
        data = frame.sample(200, random_state=seed).assign(d=len(frame) / 200)
        x, totals = dummies(data, targets)
        x, ones = x * data.d.to_numpy() / totals[:, None], np.ones((200, 1))
        half = linprog(
            np.eye(201)[-1],
            np.block([[np.eye(200), -ones], [-np.eye(200), -ones]]),
            np.repeat([1, -1], 200),
            np.pad(x, [(0, 0), (0, 1)]),
            np.ones(len(x)),
        ).fun
        options = {"method": method, "targets": targets, "weight": "d"}
        found = sy.calibrate(data, bounds=(1 - 1.001 * half, 1 + 1.001 * half), **options)
        assert found.diagnostics["targets"]["relative_miss"].max() <= 1e-8
        with pytest.raises(sy.SteelyardError, match="bounds"):
            sy.calibrate(data, bounds=(1 - 0.999 * half, 1 + 0.999 * half), **options)


def test_sweeps_and_newton_agree(survey, targets):
    swept = sy.calibrate(survey, targets=targets, weight="w", tolerance=1e-12)
    stepped = sy.calibrate(survey.assign(q=1), targets=targets, weight="w", q="q", tolerance=1e-12)
    assert swept.weights.to_numpy() == pytest.approx(stepped.weights.to_numpy(), rel=1e-10)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_raking_does_not_depend_on_the_scale_of_design_weights(survey, targets, factor):
    targets["hours"] = 26_000
    usual = sy.calibrate(survey, targets=targets, weight="w").weights
    scaled = sy.calibrate(survey.assign(w=survey.w * factor), targets=targets, weight="w").weights
    assert scaled.to_numpy() == pytest.approx(usual.to_numpy(), rel=1e-6)


def test_a_variable_far_from_zero_is_not_mistaken_for_the_constant(survey, targets):
    near = sy.calibrate(survey, method="chi2", targets=targets | {"hours": 27_000}, weight="w")
    far = sy.calibrate(
        survey.assign(hours=survey.hours + 1e7),
        method="chi2",
        targets=targets | {"hours": 27_000 + 1e10},
        weight="w",
    )
    assert far.weights.to_numpy() == pytest.approx(near.weights.to_numpy(), rel=1e-5)


def test_a_loose_tolerance_accepts_more_but_still_calibrates(survey, targets):
    tight, loose = (
        sy.calibrate(survey, targets=targets, weight="w", tolerance=t) for t in (1e-8, 0.5)
    )
    assert loose.weights.equals(tight.weights)


def test_a_sample_is_not_taken_for_a_frame_nor_a_frame_for_another_population(frame):
    drawn = sy.sample(frame, n=500, seed=1)
    with pytest.raises(sy.SteelyardError, match="not the whole population"):
        sy.calibrate(frame.head(99), on="tenure", frame=drawn)
    with pytest.raises(sy.SteelyardError, match="not the whole population"):
        sy.sample(drawn.data, n=10)
    with pytest.raises(sy.SteelyardError, match="has 62,041 rows"):
        sy.calibrate(drawn, on="income", population=70_000)


def test_household_numbers_that_restart_are_refused_until_crossed(survey, targets):
    data = survey.assign(area=np.arange(120) // 60, home=np.arange(120) % 60 // 2)
    options = {"targets": targets, "strata": "area", "cluster": "home"}
    with pytest.raises(sy.SteelyardError, match='same_within = "area.home"'):
        sy.calibrate(data, same_within="home", **options)
    assert sy.calibrate(data, same_within="area*home", **options).weights.nunique() > 6


def test_a_result_is_freed_as_soon_as_it_is_dropped(frame):
    gc.disable()
    try:
        weighted = sy.calibrate(sy.sample(frame, n=99), on="tenure")
        result = sy.estimate(weighted, mean="income", variance="jackknife")
        watched = [weakref.ref(step) for step in result.steps()]
        del weighted, result
        assert [step() for step in watched] == [None] * 3
    finally:
        gc.enable()


def test_a_total_of_zero_is_met(survey, targets):
    data = survey.assign(change=survey.hours - 22)
    weights = sy.calibrate(data, targets=targets | {"change": 0}, weight="w").weights
    assert abs(weights @ data.change) < 1e-3 < abs(data.w @ data.change)


def test_bounds_may_exclude_one(survey, targets):
    found = sy.calibrate(
        survey.assign(w=survey.w / 2), targets=targets, weight="w", bounds=(1.5, 3)
    )
    assert (found.weights / survey.w * 2).between(1.5 - 1e-12, 3 + 1e-12).all()
    assert found.weights.sum() == pytest.approx(1000)


def test_a_zero_design_weight_stays_zero_and_changes_nothing(survey, targets):
    survey.loc[:9, "w"] = 0
    weights = sy.calibrate(survey, method="chi2", targets=targets, weight="w").weights
    without = sy.calibrate(survey.loc[10:], method="chi2", targets=targets, weight="w").weights
    assert (weights[:10] == 0).all()
    assert weights[10:].to_numpy() == pytest.approx(without.to_numpy())


@pytest.mark.parametrize("method", ["chi2", "raking"])
def test_same_within_gives_one_weight_a_household(survey, targets, method):
    data = survey.assign(home=np.arange(120) // 3, w=8.0)
    found = sy.calibrate(data, method=method, targets=targets, weight="w", same_within="home")
    assert (found.weights.groupby(data.home).nunique() == 1).all()
    assert found.weights.groupby(data.sex).sum().to_dict() == pytest.approx(targets["sex"])
    declared = sy.calibrate(
        data, method=method, targets=targets, weight="w", same_within="home", cluster="home"
    )
    assert sy.estimate(found, mean="spend").data.equals(sy.estimate(declared, mean="spend").data)
    assert "take each home as one" in found.warnings[0]
    with pytest.raises(sy.SteelyardError, match="design weight differs"):
        sy.calibrate(data.assign(w=survey.w), targets=targets, weight="w", same_within="home")


def test_inputs_are_untouched_and_later_edits_do_not_reach_the_result(survey, targets):
    survey.index = [f"p{k}" for k in range(120)]
    before = survey.copy()
    found = sy.calibrate(survey, targets=targets, weight="w")
    pd.testing.assert_frame_equal(survey, before)
    survey.loc[:, "w"] = 1.0
    assert found.weights.index.equals(before.index)
    assert found.data["w"].equals(before["w"])
    assert found.diagnostics["weights"]["sum"][0] == pytest.approx(before.w.sum())


@pytest.mark.parametrize("dtype", ["str", "object", "category", "string[python]"])
def test_every_column_type_gives_the_same_weights(survey, targets, dtype):
    usual = sy.calibrate(survey, targets=targets, weight="w").weights
    other = survey.astype({"sex": dtype, "age": dtype, "w": "Float64"})
    assert sy.calibrate(other, targets=targets, weight="w").weights.equals(usual)


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint8", "float64", "Int32", "category"])
def test_numeric_codes_match_their_labels(survey, targets, dtype):
    usual = sy.calibrate(survey, targets=targets, weight="w").weights
    coded = survey.assign(sex=survey.sex.map({"F": 2, "M": 1}).astype(dtype))
    found = sy.calibrate(coded, targets=targets | {"sex": {"1": 490, 2.0: 510}}, weight="w")
    assert found.weights.to_numpy() == pytest.approx(usual.to_numpy())


def test_on_takes_totals_and_the_population_size_from_the_frame(frame):
    drawn = sy.sample(frame, n=500, seed=1)
    found = sy.calibrate(drawn, on=["income", "tenure*size"])
    assert found.weights @ found.data.income == pytest.approx(frame.income.sum())
    by_cell = found.data.groupby(["tenure", "size"])["calibrated_weight"].sum()
    assert by_cell.to_numpy() == pytest.approx(frame.groupby(["tenure", "size"]).size().to_numpy())
    assert sy.calibrate(drawn, on="income").weights.sum() == pytest.approx(len(frame))
    same = sy.calibrate(
        drawn.data, weight="design_weight", on=["income", "tenure*size"], frame=frame
    )
    assert same.weights.equals(found.weights)


def test_few_whole_numbers_must_be_declared_codes_or_amounts(frame):
    drawn = sy.sample(frame[frame.persons < 6], n=500, seed=1)
    with pytest.raises(sy.SteelyardError, match="persons.*categorical or numeric"):
        sy.calibrate(drawn, on="persons")
    for kind, count in (("categorical", 5), ("numeric", 1)):
        taken = sy.calibrate(drawn, on="persons", **{kind: "persons"}).diagnostics["variables"]
        assert taken.to_numpy().tolist() == [["persons", kind, count]]


def test_a_users_column_is_never_overwritten(survey, targets):
    found = sy.calibrate(
        survey.rename(columns={"w": "calibrated_weight"}),
        targets=targets,
        weight="calibrated_weight",
    )
    assert found.data["calibrated_weight"].tolist() == survey.w.tolist()
    assert found.data["calibrated_weight_2"].sum() == pytest.approx(1000)
    assert "calibrated_weight_2" in found.warnings[0]


def test_negative_weights_are_reported(survey, targets):
    found = sy.calibrate(survey, method="chi2", targets=targets | {"hours": 40_000}, weight="w")
    assert f"{(found.weights < 0).sum()} rows got a negative weight" in found.warnings[0]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"weight": "wt"}, "no column 'wt'; did you mean 'w'"),
        ({"w": "n/a"}, {}, "w must hold numbers.*index 3: 'n/a'"),
        ({"w": -1.0}, {}, "w is negative.*index 3"),
        ({"w": np.nan}, {}, "w is missing.*index 3"),
        ({"w": np.inf}, {}, "w is infinite.*index 3"),
        ({"sex": None, "age": "old"}, {}, r"2 faults:\n- .*sex is missing.*\n- .*age.*'old'"),
        ({"hours": 0.0}, {"q": "hours"}, "q must be positive"),
        ({}, {"more": {"hours": 60_000}}, "hours can reach at most 49,700"),
        ({}, {"more": {"sex*age": {"F*60+": 1000}}}, "no target for"),
        ({}, {"more": {"hours": 1}, "categorical": "hours"}, "targets say the opposite"),
        ({}, {"more": {"sex": {"F": -1, "M": 1001}}}, "negative total"),
        ({}, {"population": 2000}, "add up to 1000 but the population size is 2000"),
        ({}, {"bounds": (0.99, 1.01)}, "cannot be met within bounds"),
        ({}, {"bounds": (2, 0.5)}, "lower and then the upper"),
        ({}, {"method": "logit"}, "needs bounds"),
        ({}, {"method": "logit", "bounds": (1.1, 2)}, "would work: bounds = .0.768, 2."),
        ({}, {"method": "none", "bounds": (0.5, 2)}, "cannot use bounds"),
        ({}, {"on": "hours"}, "no totals are known for hours"),
        ({}, {"targets": None}, "nothing to calibrate to"),
    ],
)
def test_bad_input_is_refused_by_name(survey, targets, change, options, message):
    for column, value in change.items():
        if isinstance(value, str):
            survey[column] = survey[column].astype(object)
        survey.loc[3, column] = value
    options = {"targets": targets | options.get("more", {}), "weight": "w"} | options
    options.pop("more", None)
    with pytest.raises(sy.SteelyardError, match=message):
        sy.calibrate(survey, **options)


@pytest.mark.parametrize("method", ["chi2", "raking"])
def test_targets_that_contradict_each_other_are_named(survey, targets, method):
    data = survey.assign(old=np.where(survey.age == "60+", "yes", "no"))
    targets["old"] = {"yes": 300, "no": 700}
    with pytest.raises(sy.SteelyardError, match="contradict each other") as refusal:
        sy.calibrate(data, method=method, targets=targets, weight="w")
    assert "old 'yes' (300) fixes age '60+' at 300" in str(refusal.value)
