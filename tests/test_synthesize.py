"""The step as a user meets it: kinds of column, files, weights, rules, refusals and `compare`."""

import datetime
import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steelyard as sy
from conftest import ROOT

METHODS = ["ga", "cart", "independent"]


def people(count=600, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(0, 90, count)
    pay = np.where(age < 16, np.nan, (rng.lognormal(9.5, 0.4, count) + 200 * age).round(2))
    married = (age >= 18) & (rng.random(count) < 0.6)
    return pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], count),
            "age": age,
            "marital": np.where(married, "married", "single"),
            "pay": pay,
            "rooms": rng.integers(1, 6, count),
        }
    )


RULES = [
    {"when": "marital == 'married'", "require": "age >= 18"},
    {"require": "missing(pay) == (age < 16)"},
]


@pytest.mark.parametrize("method", METHODS)
def test_every_kind_of_column_comes_back_as_it_went_in(method):
    rng, real = np.random.default_rng(1), people()
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 600), "D")
    real = real.assign(
        day=days.where(rng.random(600) > 0.1),
        born=[day.date() for day in days],
        moment=(days + pd.Timedelta(hours=9, minutes=30)).tz_localize("Europe/Oslo"),
        grade=pd.Categorical(rng.choice(["low", "high"], 600), ["low", "high"], ordered=True),
        owner=rng.random(600) < 0.4,
        area=rng.choice(["007", "020"], 600),
        digits=rng.choice(["1.1", "1.10"], 600),
        wave=rng.choice(["13/1/2020", "1/2/2020"], 600),
        words=pd.Series(rng.choice(["a", "b", None], 600), dtype=object),
        children=pd.array(rng.choice([0, 1, 2, None], 600), "Int64"),
        height=rng.normal(1.7, 0.1, 600).round(2).astype("float32"),
        nothing=np.nan,
        same="x",
    )
    before = real.copy()
    result = sy.synthesize(real, method=method, n=900, seed=1)
    made = result.data
    pd.testing.assert_frame_equal(real, before)
    pd.testing.assert_series_equal(made.dtypes, real.dtypes)
    assert len(made) == 900
    assert np.allclose(made.isna().mean(), real.isna().mean(), atol=0.05)
    assert all(set(made[name]) == set(real[name]) for name in ("area", "digits", "wave"))
    assert {type(day) for day in made.born} == {datetime.date}
    assert set(made.moment.dt.strftime("%H:%M")) == {"09:30"}
    assert (made.day.dropna().dt.normalize() == made.day.dropna()).all()
    assert (made.pay.dropna().round(2) == made.pay.dropna()).all()
    assert abs(made.day.mean() - real.day.mean()) < pd.Timedelta(days=30)
    assert len(result.diagnostics["margins"].column.unique()) == real.shape[1]


def test_the_seed_decides_the_rows_and_a_holdout_does_not():
    first = sy.synthesize(people(), seed=3).data
    pd.testing.assert_frame_equal(
        sy.synthesize(people(), holdout=people(seed=1), seed=3).data, first
    )
    assert not sy.synthesize(people(), seed=4).data.equals(first)


@pytest.mark.parametrize("n", [1, 7, 20_000])
def test_any_number_of_rows(n):
    result = sy.synthesize(people(), n=n, rules=RULES, holdout=0.3, seed=1)
    assert len(result.data) == n
    assert result.diagnostics["scorecard"].set_index("measure").value.uniques_train == 0


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"])
def test_a_file_gives_the_same_rows_however_it_is_spelled(spelling, tmp_path):
    real = people().assign(day=pd.date_range("2020-01-01", periods=600))
    text = real.assign(day=real.day.dt.strftime(spelling))
    text.to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    made = sy.synthesize(tmp_path / "a.csv", rules="day >= '2020-03'", seed=1).data
    made["day"] = pd.to_datetime(made.day, format=spelling)
    pd.testing.assert_frame_equal(made, sy.synthesize(real, rules="day >= '2020-03'", seed=1).data)
    assert made.day.min() >= pd.Timestamp("2020-03-01")


@pytest.mark.parametrize("method", METHODS)
def test_the_output_is_self_weighting(method):
    real = people(2000)
    real["w"] = np.where(real.sex == "F", 3.0, 1.0) * np.where(real.age > 60, 2, 1)
    real.loc[:49, ["w", "marital"]] = 0.0, "refused"
    made = sy.synthesize(real, method=method, weight="w", n=4000, seed=1).data
    assert "w" not in made
    assert "refused" not in set(made.marital)
    assert (made.sex == "F").mean() == pytest.approx(
        np.average(real.sex == "F", weights=real.w), abs=0.02
    )
    assert made.age.mean() == pytest.approx(np.average(real.age, weights=real.w), abs=1.2)


def test_a_survey_brings_its_weights_and_leaves_its_design_out(tmp_path):
    real = people().assign(w=2.0)
    weighted = sy.calibrate(real, weight="w", targets={"sex": {"F": 900, "M": 300}})
    weighted.save(tmp_path / "survey")
    for source in (weighted, tmp_path / "survey"):
        made = sy.synthesize(source, seed=1).data
        assert list(made) == list(people())
        assert (made.sex == "F").mean() == pytest.approx(0.75, abs=0.01)
    with pytest.raises(sy.SteelyardError, match="already carries its weights"):
        sy.synthesize(weighted, weight="w")
    with pytest.raises(sy.SteelyardError, match="no weight is given"):
        sy.synthesize(weighted.data)


@pytest.mark.parametrize("method", METHODS)
def test_rules_hold_in_every_row(method):
    real, rng = people(), np.random.default_rng(2)
    real["rent"], real["food"] = rng.gamma(9, 50, (2, 600)).round(2)
    real["spend"] = (real.rent + real.food).round(2)
    real["start"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 600), "D")
    real["end"] = real.start + pd.to_timedelta(rng.integers(0, 30, 600), "D")
    rules = [*RULES, "spend == rent + food", "end >= start", "end - start < 200"]
    result = sy.synthesize(real, method=method, rules=rules, seed=1)
    made = result.data
    assert made.age[made.marital == "married"].min() >= 18
    assert (made.pay.isna() == (made.age < 16)).all()
    assert np.allclose(made.spend, made.rent + made.food)
    assert (made.end - made.start).dt.days.between(0, 199).all()
    assert made.spend.mean() == pytest.approx(real.spend.mean(), rel=0.03)
    assert not result.diagnostics["rules"].real_rows.any()


def test_a_rule_that_the_real_data_breaks_is_reported_and_still_holds():
    real = people()
    result = sy.synthesize(real, rules={"when": "rooms > 3", "require": "age >= 10"}, seed=1)
    broken = len(real.query("rooms > 3 and age < 10"))
    assert f"breaks the rule age >= 10 when rooms > 3 in {broken} rows" in result.warnings[0]
    assert result.data.query("rooms > 3 and age < 10").empty


def test_a_blank_passes_a_rule_only_where_real_blanks_do():
    rules = [{"when": "marital == 'married'", "require": "pay > 0"}, "pay > 100"]
    made = sy.synthesize(people(), method="independent", rules=rules, seed=1).data
    assert made.pay[made.marital == "married"].notna().all()
    assert made.pay.isna().any()


def test_numbers_stay_within_their_bands_with_no_rule():
    real = people(3000)
    real["band"] = pd.cut(real.age, [-1, 24, 37, 66, 99]).astype("str")
    made = sy.synthesize(real, seed=1).data
    assert (pd.cut(made.age, [-1, 24, 37, 66, 99]).astype("str") == made.band).mean() > 0.995
    assert (made.pay.isna() == (made.age < 16)).mean() > 0.995


def test_dates_written_as_one_number_stay_dates():
    days = pd.date_range("2020-01-01", periods=600)
    made = sy.synthesize(people().assign(day=days.strftime("%Y%m%d").astype(int)), seed=1).data
    assert pd.to_datetime(made.day.astype("str"), format="%Y%m%d").isin(days).all()
    assert made.day.dtype == int


def test_derived_columns_agree_with_the_synthetic_ones_or_replace_them():
    derive = {"band": "'old' if age >= 65 else 'young'", "each": "pay / rooms"}
    rule = {"when": "band == 'old'", "require": "rooms < 5"}
    made = sy.synthesize(people(), derive=derive, rules=rule, seed=1).data
    assert ((made.band == "old") == (made.age >= 65)).all()
    assert np.allclose(made.each, made.pay / made.rooms, equal_nan=True)
    assert made.rooms[made.age >= 65].max() == 4
    made = sy.synthesize(people(), derive=derive, columns=["band", "sex"], seed=1).data
    assert list(made) == ["band", "sex"]
    assert (made.band == "old").sum() == pytest.approx((people().age >= 65).sum(), abs=2)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.head(30), {}, "too small to protect: it has 30 rows"),
        (None, {"min_count": 100}, "needs at least 1,000"),
        (None, {"holdout": 0.95}, "set fewer aside"),
        (None, {"holdout": "20%"}, "a share between 0 and 1"),
        (None, {"holdout": 0.01}, "the holdout has 6 rows"),
        (None, {"holdout": people().drop(columns="age")}, "holdout has no column 'age'"),
        (None, {"rules": "agee > 3"}, "did you mean 'age'"),
        (None, {"rules": "age > 3", "columns": ["sex", "pay"]}, "no column 'age'; add it to"),
        (None, {"rules": "age + 3"}, "a number is used as a condition"),
        (None, {"rules": "1 < 2"}, "names no column"),
        (None, {"rules": "__import__('os').getcwd()"}, "is not allowed"),
        (None, {"rules": {"if": "age > 3"}}, "a rule has require"),
        (None, {"rules": ["age > 50", "age < 40"]}, "cannot be made to obey the rule age"),
        (None, {"categorical": "age", "numeric": "age"}, "both categorical and numeric"),
        (None, {"n": 10**9}, "pass the limit"),
        (None, {"mutation": 2}, "a rate from 0 to 1"),
        (None, {"population": 1, "crossover": "matrix"}, "population of 2"),
        (None, {"method": "cart", "population": 5}, "no option 'population'"),
        (lambda f: f.assign(id=range(600)), {"rules": "id > 0"}, "reads id, which is left out"),
        (lambda f: f.assign(id=range(600))[["id"]], {}, "no column to synthesize"),
        (lambda f: f.assign(pay=f.pay.astype("str").fillna("n/a")), {}, "'n/a'.*missing"),
        (
            lambda f: f.assign(day=[f"{k % 12 + 1}/{k % 11 + 1}/2020" for k in f.age]),
            {},
            "first or second",
        ),
        (
            lambda f: f.assign(day=[f"2020-02-{k % 31 + 1:02}" for k in f.age]),
            {},
            "cannot be read like",
        ),
    ],
)
def test_refusals_name_the_cause(change, options, message):
    with pytest.raises(sy.SteelyardError, match=message):
        sy.synthesize(change(people()) if change else people(), seed=1, **options)


def test_the_command_takes_rules_and_a_share_to_hold_out(cli):
    people().to_csv("a.csv", index=False)
    done = cli(
        """synthesize a.csv --holdout 0.25 --seed 1 --out made --rules "rooms in [1, 2, 3, 4]" """
        """--rules '{ when = "age > 80", require = "rooms < 3" }'"""
    )
    assert "600 rows of 5 columns from 450 real rows" in " ".join(done.output.split())
    assert pd.read_csv("made/synthesize.csv").query("rooms == 5 or (age > 80 and rooms > 2)").empty
    tables = json.loads(Path("made/report.json").read_text())["steps"][0]["diagnostics"]
    page = Path("made/report.html").read_text()
    assert len(tables["scorecard"]) == 15
    assert all(row["measure"] in page for row in tables["scorecard"])
    assert page.count("<circle") == 10
    assert page.count("<polyline") == 1


def test_the_census_example_keeps_its_rules_and_its_promise():
    study = tomllib.loads((ROOT / "examples/synthetic.toml").read_text())
    result = sy.run(ROOT / "examples/synthetic.toml")["synthesize"]
    made, scores = result.data, result.diagnostics["scorecard"].set_index("measure").value
    assert len(result.diagnostics["rules"]) == len(study["synthesize"]["rules"])
    for column, age in {"MSP": 15, "PINCP": 15, "EDU": 3, "DPHY": 5, "DREM": 5}.items():
        assert (made[column].isna() == (age > made.AGEP)).all()
    assert ((made.OWN_RENT == "c0") == (made.HOUSING_TYPE != "c1")).all()
    assert not (made.NOC >= made.NPF).any()
    assert scores.tv2_train < 0.014
    assert scores.member3_auc < 0.558


class Copy:
    def synthesize(self, problem, rng):
        return problem.codes[: problem.n]


def test_compare_does_not_reward_copying():
    real = pd.read_csv(ROOT / "examples/data/acs_people.csv.gz").head(1600).iloc[:, :13]
    entries = [{"method": Copy(), "label": "copy"}, {"method": "cart", "leaf": 1, "label": "near"}]
    study = {
        "seed": 1,
        "synthesize": {"data": real},
        "compare": {"replicates": 2, "synthesize": [*entries, "independent", "ga"]},
    }
    result = sy.compare(study)
    scores = result.data.set_index("synthesize")
    assert scores.loss.idxmin() == "ga"
    assert scores.tv3_test["near"] < scores.tv3_test["independent"]
    assert scores.loss["independent"] < scores.loss[["copy", "near"]].min()
    told = " ".join(result.warnings)
    assert "copy copies real rows" in told
    assert "near stays close" in told
    study["compare"]["synthesize"] = ["ga", {"method": "cart", "columns": ["SEX", "EDU"]}]
    with pytest.raises(sy.SteelyardError, match="the same columns"):
        sy.compare(study)
