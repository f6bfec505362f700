"""What pollsters and statistics offices do every month."""

import numpy as np
import pandas as pd
import pytest

import steelyard as sy
from steelyard.steps.calibrate.target_table import long_form


@pytest.fixture
def percents(targets):
    return long_form(targets).assign(percent=lambda t: t.total / 10).drop(columns="total")


@pytest.fixture
def people(survey):
    home = np.sqrt(np.arange(120) * 25).astype(int)
    rng = np.random.default_rng(2)
    return survey.assign(
        home=home,
        w=rng.uniform(5, 12, 60)[home],
        tenure=rng.choice(["own", "rent"], 60)[home],
        rent=rng.uniform(300, 900, 60)[home],
        wave=np.where(home % 2, "02", "01"),
        answered=np.where(rng.random(120) < 0.7, "yes", "no"),
    )


def shares(weighted, column):
    sums = weighted.weights.groupby(weighted.data[column]).sum()
    return (100 * sums / sums.sum()).to_dict()


def exact_se(data, weigh, **statistic):
    """From each row's true effect on the estimate, by central differences."""

    def estimate(weights):
        return sy.estimate(weigh(data.assign(w=weights)), **statistic).data["estimate"].iloc[-1]

    scores = [(estimate(data.w + h) - estimate(data.w - h)) / 2e-4 for h in 1e-4 * np.diag(data.w)]
    return np.std(scores, ddof=1) * np.sqrt(len(data))


def test_each_wave_is_weighted_apart_to_its_own_or_shared_targets(people, targets):
    own = pd.concat(
        [long_form({"sex": {"F": 500 * k, "M": 500 * k}}).assign(Wave=k) for k in (2, 1)]
    )
    found = sy.calibrate(people, targets=own, weight="w", by="wave")
    for k, (_, rows) in enumerate(people.groupby("wave"), 1):
        alone = sy.calibrate(rows, targets={"sex": {"F": 500 * k, "M": 500 * k}}, weight="w")
        assert found.weights[rows.index].tolist() == pytest.approx(alone.weights.tolist())
    assert found.diagnostics["targets"]["wave"].tolist() == ["01", "01", "02", "02"]
    shared = sy.calibrate(people, targets=targets, by="wave")
    assert shared.weights.groupby(people.wave).sum().tolist() == pytest.approx([1000, 1000])
    for table, options, message in (
        (own, {}, "list it under by"),
        (own[own.Wave == 1], {"by": "wave"}, "no targets for wave '02'"),
        (
            pd.concat([own, own[:2].assign(Wave=3)]),
            {"by": "wave"},
            "wave '3', but the survey has no such",
        ),
        (own, {"by": "wave", "bounds": (0.5, 3)}, "for wave '02': the targets cannot be met"),
    ):
        with pytest.raises(sy.SteelyardError, match=message):
            sy.calibrate(people, targets=table, weight="w", **options)


def test_groups_take_their_own_part_of_the_frame_also_in_compare(frame):
    study = {
        "seed": 1,
        "sample": {"data": frame, "n": 400},
        "calibrate": {},
        "estimate": {"mean": "income"},
    }
    study["compare"] = {
        "replicates": 20,
        "calibrate": [{"on": "size", "by": "tenure"}, {"on": "tenure*size"}],
    }
    apart, crossed = sy.compare(study).data[["bias", "rmse", "interval_width"]].to_numpy()
    assert apart == pytest.approx(crossed)


def test_a_poll_gets_capped_weights_that_average_one(people, percents):
    found = sy.calibrate(
        people, targets=percents, by="wave", scale="mean-one", weight_bounds=(0.5, 1.55)
    )
    assert found.weights.groupby(people.wave).mean().tolist() == pytest.approx([1, 1])
    assert found.weights.max() == pytest.approx(1.55)
    assert shares(found, "age") == pytest.approx({"18-29": 28, "30-59": 40, "60+": 32})
    assert found.diagnostics["weights"]["at_upper"].sum() == np.isclose(found.weights, 1.55).sum()


@pytest.mark.parametrize("variance", ["linearized", "jackknife"])
def test_the_scale_changes_no_mean_and_no_error(people, targets, variance):
    plain, scaled = (
        sy.estimate(
            sy.calibrate(people, targets=targets, weight="w", scale=scale),
            mean="spend",
            variance=variance,
        ).data
        for scale in (None, "mean-one")
    )
    assert scaled[["estimate", "se"]].to_numpy() == pytest.approx(
        plain[["estimate", "se"]].to_numpy()
    )


def test_person_and_household_totals_are_met_together(people, targets):
    homes = long_form({"tenure": {"own": 200, "rent": 260}, "rent": 270_000}).assign(per="home")
    table = pd.concat([homes, long_form(targets)])
    found = sy.calibrate(people, targets=table, weight="w", cluster="home", same_within="home")
    once = found.data.drop_duplicates("home")
    assert once.groupby("tenure").calibrated_weight.sum().tolist() == pytest.approx([200, 260])
    assert once.rent @ once.calibrated_weight == pytest.approx(270_000)
    assert found.weights.sum() == pytest.approx(1000)
    total = sy.estimate(found, total="rent", per="home").data.squeeze()
    assert (total.estimate, total.se, total.n) == pytest.approx((270_000, 0, len(once)), abs=0.01)
    with pytest.raises(sy.SteelyardError, match="differs within"):
        sy.calibrate(people, targets=long_form(targets).assign(per="home"))


def test_per_equals_estimating_from_a_file_of_households(people):
    options = {
        "mean": "rent",
        "quantile": "rent",
        "proportion": "tenure",
        "weight": "w",
        "cluster": "home",
    }
    heads_only = people.assign(rent=people.rent.mask(people.home.duplicated()))
    found = sy.estimate(heads_only, per="home", by="wave", **options).data
    pd.testing.assert_frame_equal(
        found, sy.estimate(people.drop_duplicates("home"), by="wave", **options).data
    )
    with pytest.raises(sy.SteelyardError, match="spend differs within"):
        sy.estimate(people, mean="spend", per="home")


def test_respondents_are_calibrated_to_the_full_sample_and_then_to_targets(people, targets):
    people.loc[people.answered == "no", ["spend", "age"]] = np.nan
    first = sy.calibrate(people, respondent="answered", on=["tenure", "hours"], weight="w")
    assert (first.weights[people.answered == "no"] == 0).all()
    assert first.weights @ people.hours == pytest.approx(people.w @ people.hours)
    assert "to the full sample" in repr(first)
    second = sy.calibrate(first, targets=targets)
    assert second.weights.groupby(people.age).sum().to_dict() == pytest.approx(targets["age"])
    direct = sy.calibrate(people, respondent="answered", targets=targets, weight="w")
    alone = sy.calibrate(people[people.answered == "yes"], targets=targets, weight="w")
    assert direct.weights[direct.weights > 0].tolist() == pytest.approx(alone.weights.tolist())
    assert sy.estimate(second, total="spend").warnings == []


@pytest.mark.parametrize("job", ["nonresponse", "chain", "percent", "mixed", "by", "level", "skip"])
def test_standard_errors_are_exact_for_linear_calibration(people, targets, percents, job):
    linear = {"method": "chi2", "weight": "w"}

    def weigh(data):
        if job in ("percent", "mixed"):
            table = (
                percents
                if job == "percent"
                else pd.concat([percents, long_form({"hours": 12_000})])
            )
            return sy.calibrate(data, targets=table, **linear)
        if job in ("level", "skip"):
            data = data.assign(age=data.age.mask(data.index % 7 == 0))
            return sy.calibrate(data, targets=percents, on_missing=job, **linear)
        if job == "by":
            return sy.calibrate(data, targets=percents[:2], by="wave", **linear)
        first = sy.calibrate(data, respondent="answered", on="hours", **linear)
        return (
            first
            if job == "nonresponse"
            else sy.calibrate(first, method="chi2", targets={"sex": targets["sex"]})
        )

    data, statistic = people.head(60), {"total": "spend"}
    found = sy.estimate(weigh(data), **statistic).data["se"].item()
    assert found == pytest.approx(exact_se(data, weigh, **statistic), rel=1e-6)
    assert sy.estimate(weigh(data), variance="jackknife", **statistic).data[
        "se"
    ].item() == pytest.approx(found, rel=0.15)


def test_a_census_with_nonresponse_has_the_variance_of_the_response(frame):
    census, rng = frame.head(600).assign(N=600, w=1), np.random.default_rng(0)
    chance = np.where(census.tenure == "own", 0.8, 0.4)
    options = {"respondent": "r", "on": "tenure", "weight": "w", "fpc": "N"}
    found = pd.concat(
        sy.estimate(
            sy.calibrate(census.assign(r=rng.random(600) < chance), **options), mean="income"
        ).data
        for _ in range(300)
    )
    assert np.sqrt((found.se**2).mean()) == pytest.approx(found.estimate.std(), rel=0.1)


def test_blanks_can_skip_a_margin_or_be_a_level(people, targets):
    people.loc[:11, "age"] = None
    people.loc[5:9, "hours"] = None
    skipped = sy.calibrate(
        people, targets=targets | {"hours": 26_000}, weight="w", on_missing="skip"
    )
    assert shares(skipped, "age") == pytest.approx({"18-29": 28, "30-59": 40, "60+": 32})
    assert skipped.weights.groupby(people.sex).sum().to_dict() == pytest.approx(targets["sex"])
    assert sy.estimate(skipped, mean="hours").data["estimate"].item() == pytest.approx(26)
    assert "age is missing in 12 rows" in skipped.warnings[0]
    level = sy.calibrate(people, targets=targets, weight="w", on_missing="level")
    assert level.weights[:12].sum() == pytest.approx(1000 * people.w[:12].sum() / people.w.sum())
    assert shares(level, "age") == pytest.approx(shares(skipped, "age"))
    targets["age"] |= {"60+": 270, "Missing": 50}
    assert sy.calibrate(people, targets=targets, on_missing="level").weights[
        :12
    ].sum() == pytest.approx(50)


def test_thin_levels_merge_with_their_thinner_neighbour():
    data = pd.DataFrame({"age": ["a"] * 9 + ["b"] * 2 + ["c"] * 6 + ["e"] * 8 + ["z"]})
    targets = {"age": {"a": 90, "b": 30, "c": 50, "d": 16, "e": 64, "z": 0}}
    found = sy.calibrate(data, targets=targets, merge_below=5)
    assert found.diagnostics["targets"]["level"].tolist() == ["a", "b + c + d", "e", "z"]
    assert found.weights.tolist() == pytest.approx([10] * 9 + [12] * 8 + [8] * 8 + [0])
    assert "'b + c + d'" in found.warnings[0]


def test_a_difference_allows_for_the_covariance_of_a_panel():
    rng = np.random.default_rng(0)
    first = rng.normal(50, 10, 400)
    second = first + rng.normal(1, 2, 400)
    panel = pd.DataFrame(
        {"id": np.tile(range(400), 2), "wave": np.repeat([1, 2], 400), "y": [*first, *second]}
    )
    table = sy.estimate(panel, mean="y", quantile="y", difference="wave", cluster="id").data
    mean, median = table[table.wave == "2 - 1"].itertuples()
    assert (mean.estimate, mean.se) == pytest.approx(
        ((second - first).mean(), (second - first).std(ddof=1) / 20)
    )
    draws = rng.integers(0, 400, (500, 400))
    assert median.se == pytest.approx(
        np.std(np.median(second[draws], 1) - np.median(first[draws], 1)), rel=0.35
    )


def test_differences_are_taken_within_each_domain(people):
    table = sy.estimate(people, mean="spend", by="sex", difference="age").data
    means = people.groupby(["sex", "age"]).spend.mean()
    row = table[(table.sex == "F") & (table.age == "60+ - 18-29")]
    assert row.estimate.item() == pytest.approx(means["F", "60+"] - means["F", "18-29"])
    assert table.age.str.contains(" - ").sum() == 9


def test_all_faults_are_reported_at_once(people, targets):
    people.loc[3, ["w", "sex"]] = [-1, "X"]
    people.loc[4, ["w", "tenure"]] = [np.nan, None]
    targets["age"] |= {"under 18": 200}
    with pytest.raises(sy.SteelyardError) as refusal:
        sy.calibrate(
            people,
            targets=targets | {"tenure": {"own": 500, "rent": 500}, "regoin": 1},
            weight="w",
            q="nope",
        )
    for part in (
        "w is negative",
        "w is missing",
        "'X'",
        "tenure is missing",
        "1200",
        "'regoin'",
        "'nope'",
        "'under 18'",
    ):
        assert part in str(refusal.value)


def test_shares_of_households_hold_whatever_their_number(people, percents):
    once = people.drop_duplicates("home")
    own = (100 * once.groupby("tenure").w.sum() / once.w.sum()).to_dict()
    homes = long_form({"tenure": own}).rename(columns={"total": "percent"}).assign(per="home")
    options = {"weight": "w", "same_within": "home", "population": 1.1 * people.w.sum()}
    assert (
        sy.calibrate(people, targets=homes, **options).weights / people.w
    ).tolist() == pytest.approx([1.1] * 120)
    found = sy.calibrate(
        people, targets=pd.concat([percents, homes.assign(percent=[30, 70])]), **options
    )
    assert sy.estimate(
        found, proportion="tenure", per="home"
    ).data.estimate.tolist() == pytest.approx([0.3, 0.7])
    shown = found.diagnostics["targets"].tail(2)
    assert (shown.after / shown.after.sum()).tolist() == pytest.approx([0.3, 0.7])


def test_per_takes_households_as_clusters_unless_told_otherwise(people):
    inferred, declared = (
        sy.estimate(people, mean="rent", per="home", cluster=c).data for c in (None, "home")
    )
    assert inferred.equals(declared)


def test_skipped_blanks_do_not_stand_in_for_a_level_with_no_rows(people, targets):
    people["age"] = people.age.mask(people.age == "60+")
    with pytest.raises(
        sy.SteelyardError, match="no row of the sample can carry weight for age '60"
    ):
        sy.calibrate(people, targets=targets, on_missing="skip")


@pytest.mark.parametrize(
    "name", ["rows", "deff", "lower", "level", "variable", "before_calibration", "n"]
)
def test_a_group_column_may_be_named_like_one_of_ours(people, percents, name, tmp_path):
    weighted = sy.calibrate(people.rename(columns={"wave": name}), targets=percents, by=name)
    result = sy.estimate(weighted, mean="spend", by=name)
    result.save(tmp_path)
    assert result.diagnostics["estimates"].iloc[1:, 3].tolist() == ["01", "02"]
