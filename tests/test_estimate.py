"""Standard errors by enumeration and by a second route, and the cases where there is none."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import steelyard as sy
from conftest import DATA


def one(result):
    (row,) = result.data.itertuples()
    return row


@pytest.mark.parametrize("variance", ["linearized", "jackknife"])
def test_the_two_stage_variance_is_unbiased_over_all_samples(variance):
    y = np.random.default_rng(1).gamma(2, 10, (3, 3))
    totals, variances = [], []
    for psus in itertools.combinations(range(3), 2):
        for picks in itertools.product(itertools.combinations(range(3), 2), repeat=2):
            rows = [(p, y[p, k]) for p, pick in zip(psus, picks, strict=True) for k in pick]
            data = pd.DataFrame(rows, columns=["psu", "y"]).assign(w=2.25, N=3, M=3)
            design = {"weight": "w", "cluster": "psu", "fpc": ["N", "M"]}
            row = one(sy.estimate(data, total="y", variance=variance, **design))
            totals.append(row.estimate)
            variances.append(row.se**2)
    assert np.mean(totals) == pytest.approx(y.sum())
    assert np.mean(variances) == pytest.approx(np.var(totals))


def test_a_drawn_sample_has_the_textbook_error_and_a_design_effect_of_one(frame):
    drawn = sy.sample(frame, n=400, seed=2)
    row = one(sy.estimate(drawn, mean="income"))
    assert row.se == pytest.approx(drawn.data.income.sem() * np.sqrt(1 - 400 / len(frame)))
    assert (row.deff, row.effective_n, row.n) == pytest.approx((1, 400, 400))


def test_a_census_has_no_error(frame):
    table = sy.estimate(
        sy.sample(frame.head(50), n=50), mean="income", proportion="tenure", by="size"
    ).data
    assert (table.se == 0).all()
    assert table.lower.to_numpy() == pytest.approx(table.upper.to_numpy())


def test_a_domain_mean_is_a_ratio_and_blanks_are_a_domain(survey):
    women = survey.sex == "F"
    data = survey.assign(top=survey.spend * women, bottom=women, hers=survey.spend.where(women))
    domain = sy.estimate(data, mean="spend", by="sex", weight="w").data.iloc[1]
    ratio = one(sy.estimate(data, ratio="top/bottom", weight="w"))
    blanks = one(sy.estimate(data, mean="hers", weight="w"))
    assert (domain.estimate, domain.se) == pytest.approx((ratio.estimate, ratio.se))
    assert (blanks.estimate, blanks.se) == pytest.approx((ratio.estimate, ratio.se))
    assert (blanks.n, blanks.n_missing) == (women.sum(), (~women).sum())
    assert f"leaves out {(~women).sum()} rows" in sy.estimate(data, total="hers").warnings[0]


def test_each_by_entry_is_a_table_and_a_star_crosses(survey):
    table = sy.estimate(survey, total="spend", by=["sex", "sex*age"], weight="w").data
    assert list(table.columns) == [
        *("statistic", "variable", "level", "sex", "age", "estimate", "se", "lower", "upper"),
        *("n", "n_missing", "effective_n", "deff"),
    ]
    weighted = survey.spend * survey.w
    by_sex, by_both = weighted.groupby(survey.sex), weighted.groupby([survey.sex, survey.age])
    assert table.estimate.tolist() == pytest.approx([weighted.sum(), *by_sex.sum(), *by_both.sum()])
    assert table.age.isna().sum() == 3


@given(st.integers(0, 1000), st.floats(0.01, 0.99))
def test_quantiles_invert_the_weighted_distribution(seed, share):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"y": rng.integers(0, 12, 30), "w": rng.uniform(0.1, 5, 30)})
    wanted = np.quantile(data.y, share, weights=data.w, method="inverted_cdf")
    assert one(sy.estimate(data, quantile="y", at=share, weight="w")).estimate == wanted


def test_standard_errors_follow_a_chain_of_calibrations(survey, targets):
    def chain(weights):
        first = sy.calibrate(survey.assign(w=weights), method="chi2", targets=targets, weight="w")
        return sy.calibrate(first, method="chi2", targets={"hours": 26_000}, population=1000)

    # For linear calibration, each row's score is exactly the total's response to its weight.
    steps = 1e-4 * np.diag(survey.w)
    scores = [
        (chain(survey.w + h).weights - chain(survey.w - h).weights) @ survey.spend / 2e-4
        for h in steps
    ]
    table = sy.estimate(chain(survey.w), total=["spend", "hours"]).data
    assert table.se.tolist() == pytest.approx([np.std(scores, ddof=1) * np.sqrt(120), 0], abs=1e-3)


def test_a_jackknife_of_random_batches_is_unbiased_for_the_full_one(survey):
    options = {"total": "spend", "weight": "w", "strata": "sex"}
    full = one(sy.estimate(survey, **options)).se ** 2
    batched = [
        one(sy.estimate(survey, variance="jackknife", replicates=24, seed=seed, **options)).se ** 2
        for seed in range(200)
    ]
    assert np.mean(batched) == pytest.approx(full, rel=0.06)


def test_a_jackknife_replicate_that_cannot_be_calibrated_is_an_error(survey, targets):
    survey.loc[0, "sex"] = "X"
    targets["sex"] = {"F": 505, "M": 485, "X": 10}
    with pytest.raises(sy.SteelyardError, match="replicate 1 of 120.*sex 'X'"):
        sy.estimate(sy.calibrate(survey, targets=targets), mean="spend", variance="jackknife")


def test_a_domain_in_one_cluster_has_no_standard_error_rather_than_zero():
    design = {"weight": "weight", "strata": "county", "cluster": "zone"}
    result = sy.estimate(DATA / "two_stage.csv", mean="income", by="zone", **design)
    assert result.data.se.notna().tolist() == [True] + [False] * 40
    assert "one sampled unit" in result.warnings[0]


def test_a_proportion_of_zero_has_the_exact_binomial_limit():
    data = pd.DataFrame({"g": ["a"] * 20 + ["b"] * 20, "y": ["no"] * 30 + ["yes"] * 10})
    table = sy.estimate(data, proportion="y", by="g").data.set_index(["level", "g"])
    assert table.loc[("yes", "a"), ["lower", "upper"]].tolist() == pytest.approx(
        [0, 0.168433], abs=1e-6
    )
    assert table.loc[("no", "a"), ["lower", "upper"]].tolist() == pytest.approx(
        [0.831567, 1], abs=1e-6
    )


def test_cluster_labels_count_only_within_their_stratum(survey):
    data = survey.assign(psu=np.arange(120) % 5)
    data["unique"] = data.sex + data.psu.astype(str)
    reused, unique = (
        one(sy.estimate(data, mean="spend", strata="sex", cluster=name))
        for name in ("psu", "unique")
    )
    assert reused.se == pytest.approx(unique.se)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": "sex"}, "sex must hold numbers"),
        ({"mean": ["spnd", "hors"]}, "(?s)2 faults.*'spend'.*'hours'"),
        ({"ratio": "spend"}, "two columns"),
        ({}, "say what to estimate"),
        ({"mean": "spend", "at": 0.5}, "no quantile"),
        ({"quantile": "spend", "at": 50}, "below 1"),
        ({"mean": "spend", "replicates": 50}, "need a variance"),
        ({"mean": "spend", "fpc": "w"}, "varies within the sample"),
        ({"mean": "spend", "fpc": "fraction"}, "population count, not a fraction"),
        ({"mean": "spend", "cluster": ["sex", "age"], "fpc": "fraction"}, "2 stages but 1 fpc"),
        ({"mean": "spend", "strata": "sex", "cluster": "sex"}, "only one unit.*'F'"),
    ],
)
def test_bad_requests_are_refused(survey, options, message):
    with pytest.raises(sy.SteelyardError, match=message):
        sy.estimate(survey.assign(fraction=0.1), weight="w", **options)


def test_nobody_gets_unweighted_estimates_or_a_second_design_by_accident(survey, targets):
    weighted = sy.calibrate(survey, targets=targets, weight="w")
    with pytest.raises(sy.SteelyardError, match='weight = "calibrated_weight"'):
        sy.estimate(weighted.data, mean="spend")
    with pytest.raises(sy.SteelyardError, match="already carries its design"):
        sy.estimate(weighted, mean="spend", strata="sex")
