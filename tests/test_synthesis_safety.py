"""Nothing of one person reaches anything that is shown or saved, whatever the method."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings, strategies as st

import steelyard as sy
from conftest import DATA
from steelyard.tables.options import FileOptions
from steelyard.tables.read import read_table
from test_synthesize import METHODS, Copy, people

CASE = DATA / "synthesis_leak"


def everything(result, folder):
    return repr(result) + "".join(path.read_text() for path in result.save(folder))


def replicated(made, real):
    return len(made.merge(real[list(made)].drop_duplicates(keep=False)))


@pytest.mark.parametrize("seed", range(20))
def test_the_pitfall(seed):
    expect, real = (
        json.loads((CASE / "case.json").read_text())["expect"],
        pd.read_csv(CASE / "data.csv"),
    )
    result = sy.synthesize(CASE / "data.csv", n=2000, seed=seed)
    made, values = result.data, expect["values"]
    assert made.shape == (2000, 4)
    assert "case_ref" in result.warnings[0]
    assert "astronaut" not in set(made.job)
    assert made.income.max() <= values["at_most"]["income"]
    assert made.income.median() == pytest.approx(values["median"]["income"], rel=0.1)
    for name, shares in values["shares"].items():
        assert made[name].value_counts(normalize=True).to_dict() == pytest.approx(shares, abs=0.06)
    assert replicated(made, real) == 0


def test_nothing_rare_is_shown_or_saved(tmp_path):
    real = pd.read_csv(CASE / "data.csv", dtype={"job": "category"})
    rule = {"when": "job == 'pilot2'", "require": "income < 1e6"}
    result = sy.synthesize(real, rules=rule, derive={"odd": "job == 'z9'"}, holdout=0.2, seed=1)
    text = everything(result, tmp_path)
    assert "job is never 'pilot2'" in text
    assert not [word for word in ("astronaut", "9870000", "9,870,000", "ZQ") if word in text]
    assert "astronaut" not in result.data.job.cat.categories


def test_earlier_steps_are_not_saved_beside_it(tmp_path):
    weighted = sy.calibrate(pd.read_csv(CASE / "data.csv"), population=2000)
    result = sy.synthesize(weighted, seed=1)
    assert "astronaut" not in everything(result, tmp_path / "made")
    weighted.save(tmp_path / "real")
    with pytest.raises(sy.SteelyardError, match="holds real rows"):
        result.save(tmp_path / "real")
    with pytest.raises(sy.SteelyardError, match="holds real rows"):
        sy.run({"synthesize": {"data": CASE / "data.csv"}}).save(tmp_path / "real")
    study = {"calibrate": {"data": CASE / "data.csv", "population": 2000}, "synthesize": {}}
    assert (
        "also saves and reports the real data of calibrate" in (both := sy.run(study)).warnings[-1]
    )
    assert both.save(tmp_path / "real")  # which replaces the real rows that were there


def test_a_folder_with_a_frame_or_an_older_survey_is_refused(tmp_path):
    real = people().assign(id=lambda rows: range(len(rows)), year=2020)
    made = sy.synthesize(real, columns=["sex", "age"], method="independent", seed=1)
    options = {"id": "id", "time": "year", "variables": "sex", "periods": 2021}
    sy.simulate(real, method="carry-forward", **options).save(tmp_path / "frame")
    sy.sample(real, n=50, seed=1).save(tmp_path / "older")
    for folder in ("older", "tables"):
        sy.balance([[1, 2], [3, 4]]).save(tmp_path / folder)
    for folder, file in (("frame", "simulate.csv"), ("older", "sample.csv")):
        with pytest.raises(sy.SteelyardError, match=f"holds real rows.*{file}"):
            made.save(tmp_path / folder)
    for format in ("csv", "parquet", "csv"):
        assert made.save(tmp_path / "tables", format)


@pytest.mark.parametrize("format", ["sav", "dta", "parquet", "xlsx"])
def test_a_codebook_loses_its_rare_labels(format, tmp_path):
    real = people().assign(job=[9.0] + [1.0] * 300 + [2.0] * 280 + [-1.0] * 19, id=range(600))
    labels = {"job": {1: "nurse", 2: "clerk", 9: "astronaut", -1: "refused"}, "id": {5: "Fifth"}}
    pyreadstat.write_sav(
        real,
        tmp_path / "a.sav",
        variable_value_labels=labels,
        column_labels={"job": "Occupation"},
        missing_ranges={"job": [-1]},
    )
    rule = {"when": "job == 'nurse'", "require": "rooms > 1"}
    result = sy.synthesize(tmp_path / "a.sav", rules=rule, seed=1)
    saved, *reports = result.save(tmp_path / "made", format)
    assert not any("astronaut" in path.read_text() for path in reports)
    book = read_table(FileOptions(path=str(saved)), tmp_path).origin.codebook
    assert {name: dict(pairs) for name, pairs in book.values.items()} == {
        "job": {1: "nurse", 2: "clerk"}
    }
    assert book.titles == {"job": "Occupation"}
    assert result.data.rooms[result.data.job == 1].min() == 2
    assert result.data.job.isna().sum() == pytest.approx(19, abs=3)


rng = np.random.default_rng(5)
IDENTIFIERS = {
    "name": [f"Person {k:x}" for k in rng.permutation(600)],
    "comment": [f"it was {k}" if k % 5 == 0 else None for k in range(600)],
    "row": rng.permutation(600) + 1001,
    "drawn": rng.choice(3000, 600, replace=False),
    "a": rng.integers(10**8, 10**9, 600),
    "person_no": rng.integers(10_000, 99_999, 600),
    "CustomerID": rng.integers(1, 10**6, 600).astype(float),
    "padded": [f"{k:06}" for k in rng.choice(99_999, 600, replace=False)],
    "tel": [f"555-{k:04}-{k % 97}" for k in range(600)],
}
AMOUNTS = {
    "household_income": rng.lognormal(10.5, 0.7, 600).round(),
    "price": rng.integers(100_000, 900_000, 600),
    "number_of_visits": rng.poisson(30, 600),
    "sorted_age": np.sort(rng.integers(0, 100, 600)),
    "paid": rng.integers(0, 500, 600),
    "score": rng.random(600),
    "region_id": rng.integers(1, 25, 600),
}


def test_identifiers_are_left_out_and_named_and_amounts_are_kept():
    real = pd.DataFrame(IDENTIFIERS | AMOUNTS)
    result = sy.synthesize(real, method="independent", seed=1)
    assert list(result.data) == list(AMOUNTS)
    assert all(name in result.warnings[0] for name in IDENTIFIERS)
    assert "drawn" in sy.synthesize(real, method="independent", numeric="drawn").data


@pytest.mark.parametrize("key", ["hhid", "group", "dwelling_no"])
def test_one_household_counts_as_one_person(key):
    homes = np.repeat(np.arange(150), 8)
    real = people(1200).assign(**{key: homes * (1 if key == "group" else 7)})
    real["home"] = np.where(homes == 3, "lighthouse", np.where(homes % 2, "flat", "house"))
    real["wealth"] = np.where(homes < 2, 5e7, 1000.5 * homes)
    result = sy.synthesize(real, seed=1)
    assert "households will not be kept" in result.warnings[1]
    assert key not in result.data
    assert set(result.data.home) == {"flat", "house"}
    assert result.data.wealth.max() < 150_000


@pytest.mark.parametrize("count", [600, 60_000])
def test_no_number_that_one_person_holds_is_passed_on(count):
    real = people(count).assign(pay=np.random.default_rng(1).lognormal(10, 1, count))
    made = sy.synthesize(real, method="independent", n=100_000, seed=1).data
    capped = real.pay.clip(real.pay.nsmallest(10).max(), real.pay.nlargest(10).min())
    assert made.pay.mean() == pytest.approx(capped.mean(), rel=0.005)
    assert made.pay.std() == pytest.approx(capped.std(), rel=0.02)
    assert not made.pay.isin(real.pay).any()
    assert made.pay.max() < real.pay.nlargest(10).min()


def test_many_rare_categories_are_left_blank_and_do_not_swell_the_common_ones():
    real = people().assign(trade=[f"rare {k}" for k in range(150)] + ["a", "b", "c"] * 150)
    shares = sy.synthesize(real, seed=1).data.trade.fillna("").value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx(dict.fromkeys(["", "a", "b", "c"], 0.25), abs=0.01)


def test_a_method_that_copies_gives_no_real_row_and_is_named():
    real = people()
    result = sy.synthesize(real, method=Copy(), seed=1)
    assert "copied real rows" in result.warnings[-1]
    assert replicated(result.data, real) == 0
    assert abs(result.data.age.corr(real.age)) < 0.15


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda problem: problem.codes[:5], "600 rows by 5"),
        (lambda problem: problem.codes * 1.0, "whole numbers"),
        (lambda problem: problem.codes - 1, "codes that do not exist"),
        (lambda problem: problem.codes.sort(), "read-only"),
    ],
)
def test_a_wrong_answer_is_refused(answer, message):
    class Wrong:
        def synthesize(self, problem, rng):
            return answer(problem)

    with pytest.raises(sy.SteelyardError, match=message):
        sy.synthesize(people(), method=Wrong())


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.integers(60, 300),
    st.lists(
        st.tuples(
            st.sampled_from([1.1, 1.5, 3]), st.booleans(), st.sampled_from([0, 0.01, 0.4, 0.97])
        ),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from([*METHODS, Copy()]),
)
def test_any_file_loses_its_unique_rows_and_rare_values(seed, count, columns, method):
    rng, real = np.random.default_rng(seed), pd.DataFrame()
    for k, (tail, text, blanks) in enumerate(columns):
        values = pd.Series(rng.zipf(tail, count) % (15 if text else 500) + 0.5)
        real[f"x{k}"] = ("c" + values.astype("str") if text else values).mask(
            rng.random(count) < blanks
        )
    made = sy.synthesize(real, method=method, seed=seed).data
    assert replicated(made, real) == 0
    for name in made:
        if real[name].nunique() > 20 or (
            real[name].dtype == float and (real[name].value_counts() < 5).sum() >= 10
        ):
            ranked = real[name].dropna().sort_values()
            assert made[name].dropna().between(ranked.iloc[4], ranked.iloc[-5]).all()
        else:
            assert (real[name].value_counts()[made[name].dropna().unique()] >= 5).all()


def test_the_report_tells_a_board_what_passed_and_which_files_are_real(tmp_path):
    def results(**options):
        return set(sy.synthesize(people(3000), seed=1, **options).diagnostics["checks"].result)

    assert results(holdout=0.5) == {"to confirm", "passed"}
    assert "not measured" in results()
    assert "failed" in results(method=Copy())
    sy.run({"calibrate": {"data": people(), "population": 2000}, "synthesize": {}}).save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "synthetic rows are in <b>synthesize.csv</b>" in page
    assert "confidential results: calibrate.csv" in page


def test_a_pair_is_reported_under_its_own_columns_where_a_gap_is_learned():
    real = people().assign(start=np.arange(600) % 300 + 0.5)
    result = sy.synthesize(real.assign(end=real.start + real.rooms), rules="end > start", seed=1)
    assert set(result.diagnostics["associations"].second) <= set(result.data)
