"""Excel, Parquet, SPSS, Stata and SAS files, and other libraries' data frames."""

import datetime

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import steelyard as sy
from conftest import ROOT

SEX, AGE = {1: "F", 2: "M"}, {1: "18-29", 2: "30-59", 3: "60+"}


@pytest.fixture
def coded(survey):
    codes = {
        name: {v: k for k, v in labels.items()} for name, labels in (("sex", SEX), ("age", AGE))
    }
    return survey.assign(
        sex=survey.sex.map(codes["sex"]), age=survey.age.map(codes["age"]), code="007"
    )


@pytest.fixture
def wanted(survey, targets):
    return pytest.approx(sy.calibrate(survey, targets=targets, weight="w").weights.tolist())


def labelled(coded, path, **more):
    write = pyreadstat.write_sav if path.suffix == ".sav" else pyreadstat.write_dta
    write(
        coded,
        path,
        variable_value_labels={"sex": SEX, "age": AGE},
        column_labels={"spend": "Spent"},
        **more,
    )
    return path


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_targets_may_use_labels_or_codes(tmp_path, coded, targets, wanted, suffix):
    path = labelled(coded, tmp_path / f"poll.{suffix}")
    for sex in (targets["sex"], {1: 510, 2: 490}, {"f": 510, 2: 490}):
        assert (
            sy.calibrate(path, targets=targets | {"sex": sex}, weight="w").weights.tolist()
            == wanted
        )
    crossed = {"sex*age": {f"{s}*{a}": 100 for s in SEX for a in AGE.values()}}
    weighted = sy.calibrate(path, targets=crossed)
    table = sy.estimate(weighted, proportion="age", where="sex == 'F' and age != 3").data
    assert dict(zip(table.level, table.estimate, strict=True)) == pytest.approx(
        {"18-29": 0.5, "30-59": 0.5, "60+": 0}
    )


@pytest.mark.parametrize("source", ["sav", "dta"])
@pytest.mark.parametrize("format", ["sav", "dta", "xlsx", "parquet"])
def test_labels_and_codes_survive_every_format(tmp_path, coded, targets, wanted, source, format):
    sy.calibrate(labelled(coded, tmp_path / f"poll.{source}"), targets=targets, weight="w").save(
        tmp_path / "out", format
    )
    saved = tmp_path / f"out/calibrate.{format}"
    again = sy.calibrate(saved, targets=targets, weight="w")
    assert again.data["calibrated_weight"].tolist() == wanted
    assert (again.data["code"][0], again.data["sex"].tolist()) == ("007", coded.sex.tolist())
    assert again.weights.tolist() == wanted
    if format in ("sav", "dta"):
        meta = getattr(pyreadstat, f"read_{format}")(saved)[1]
        assert (meta.variable_value_labels["age"], meta.column_names_to_labels["spend"]) == (
            AGE,
            "Spent",
        )


def test_spss_missing_codes_are_blanks_and_stay_in_the_file(tmp_path, coded):
    coded.loc[:9, "spend"] = -9
    path = labelled(coded, tmp_path / "poll.sav", missing_ranges={"spend": [{"lo": -99, "hi": -1}]})
    sy.calibrate(path, method="none").save(tmp_path / "out", "sav")
    for source in (path, tmp_path / "out"):
        row = sy.estimate(source, mean="spend").data.squeeze()
        assert (row.estimate, row.n_missing) == pytest.approx((coded.spend[10:].mean(), 10))
    assert pyreadstat.read_sav(tmp_path / "out/calibrate.sav", user_missing=True)[0].spend[0] == -9


def test_labelled_codes_are_not_averaged_unnoticed(tmp_path, coded):
    result = sy.estimate(labelled(coded, tmp_path / "poll.dta"), mean="age")
    assert "labelled codes of age count as numbers" in result.warnings[0]


def test_codes_and_labels_that_could_be_confused_are_refused(tmp_path, coded):
    pyreadstat.write_sav(coded, tmp_path / "a.sav", variable_value_labels={"sex": {1: "2", 2: "1"}})
    with pytest.raises(sy.SteelyardError, match="both its codes and its value labels"):
        sy.calibrate(tmp_path / "a.sav", targets={"sex": {1: 5, 2: 6}})


def test_sas_transport_polars_and_arrow(tmp_path, survey, targets, wanted):
    pyreadstat.write_xport(survey, tmp_path / "poll.xpt")
    polars = pl.from_pandas(survey).with_columns(
        pl.col("sex").cast(pl.Categorical), pl.col("age").cast(pl.Enum(list(AGE.values())))
    )
    for source in (tmp_path / "poll.xpt", polars, pa.Table.from_pandas(survey)):
        assert sy.calibrate(source, targets=targets, weight="w").weights.tolist() == wanted


@pytest.fixture
def book(tmp_path, survey):
    book = openpyxl.Workbook()
    book.active.title = "Poll"
    for row in [["A poll"], [], [None, *survey], *([None, *row] for row in survey.to_numpy())]:
        book["Poll"].append(row)
    sheet = book.create_sheet("Targets")
    rows = [
        ("sex", "F", "51%"),
        (None, "M", "49 %"),
        (None, "Total", "100%"),
        ("age", "18-29", 28),
        (None, "30-59", 40),
    ]
    for row in [
        ("Variable", "Level", "Percent", None, "From the census"),
        *rows,
        (None, "60+", 32),
    ]:
        sheet.append(row)
    book.save(tmp_path / "poll.xlsx")
    return book


def test_a_workbook_as_people_lay_it_out(tmp_path, book, wanted):
    path = tmp_path / "poll.xlsx"
    options = {"targets": {"path": path, "sheet": "targets"}, "weight": "w", "population": 1000}
    for place in (
        {"sheet": 1},
        {"sheet": "Poll", "range": "B3:F123"},
        {"sheet": "Poll", "skip": 2},
    ):
        assert sy.calibrate({"path": path, **place}, **options).weights.tolist() == wanted
    with pytest.raises(sy.SteelyardError, match="'Poll' and 'Targets'; set sheet"):
        sy.calibrate(path, **options)


def test_an_error_cell_is_not_a_blank(tmp_path, book):
    book["Poll"]["E5"] = "#DIV/0!"
    book.save(tmp_path / "poll.xlsx")
    with pytest.raises(sy.SteelyardError, match="row 2: '#DIV/0!'"):
        sy.estimate({"path": tmp_path / "poll.xlsx", "sheet": 1}, mean="spend")


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "+SUM(A1)", "@x", "{=A1}", "007", "1e3", "mailto:a", "#N/A"]
    sy.calibrate(pd.DataFrame({"=A1": texts, "id": 2**60}), population=4).save(tmp_path, "xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "calibrate.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [
        (text, "s") for text in ["=A1", *texts]
    ]
    assert (sheet["B2"].value, sheet["C2"].value) == (str(2**60), 0.5)


def test_a_name_that_a_format_cannot_hold_is_refused_with_nothing_written(tmp_path):
    with pytest.raises(sy.SteelyardError, match="cannot write calibrate.sav.*hours worked"):
        sy.calibrate(pd.DataFrame({"hours worked": [1]}), population=4).save(
            tmp_path / "out", "sav"
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["xlsx", "sav", "dta", "sas7bdat", "xpt", "parquet", "csv.gz"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_text("y\n1\n2\n")
    with pytest.raises(sy.SteelyardError, match="cannot read"):
        sy.estimate(tmp_path / f"a.{suffix}", mean="y")


def test_an_option_that_a_format_has_no_use_for_is_refused(tmp_path):
    with pytest.raises(sy.SteelyardError, match="cannot use sheet"):
        sy.estimate({"path": tmp_path / "a.csv", "sheet": 2}, mean="y")


@pytest.mark.parametrize("format", ["csv", "xlsx", "dta", "parquet"])
def test_spss_missing_codes_never_pass_for_values_in_another_format(tmp_path, format):
    study = sy.run(ROOT / "examples/poll.toml")
    study.save(tmp_path, format)
    wanted = study.data["estimate"][0]
    assert sy.estimate(tmp_path, mean="income").data["estimate"].item() == pytest.approx(wanted)
    bare = sy.estimate(tmp_path / f"calibrate.{format}", mean="income", weight="calibrated_weight")
    assert bare.data["estimate"].item() == pytest.approx(wanted)


def test_missing_may_name_a_label(tmp_path, coded):
    file = {"path": labelled(coded, tmp_path / "poll.sav"), "missing": {"age": "60+"}}
    assert sy.estimate(file, proportion="age").data["level"].tolist() == ["18-29", "30-59"]


def test_ids_dates_and_truth_values_keep_their_kind(tmp_path):
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
    pl.DataFrame(
        {"id": [2**60 + 1, 2**60 + 3, None], "day": days, "ok": [True, False, True]}
    ).write_parquet(tmp_path / "a.parquet")
    sy.calibrate(tmp_path / "a.parquet", population=6).save(tmp_path / "a", "xlsx")
    sy.calibrate(tmp_path / "a/calibrate.xlsx", weight="calibrated_weight", population=3).save(
        tmp_path / "b", "xlsx"
    )
    row = [cell.value for cell in openpyxl.load_workbook(tmp_path / "b/calibrate.xlsx").active[3]]
    assert row[:3] == [str(2**60 + 3), datetime.datetime(2024, 1, 2), False]
    indexed = pd.DataFrame({"y": [1, 2]}, index=pd.Index(["a", "b"], name="id"))
    indexed.to_parquet(tmp_path / "c.parquet")
    for source in (indexed, tmp_path / "c.parquet"):
        sy.calibrate(source, population=6).save(tmp_path / "c")
        assert pd.read_csv(tmp_path / "c/calibrate.csv")["id"].tolist() == ["a", "b"]


def test_spss_formats_are_kept(tmp_path):
    data = pd.DataFrame(
        {"q": [1.0, 2], "day": [datetime.date(2024, 1, 1)] * 2, "at": [datetime.time(9, 30)] * 2}
    )
    pyreadstat.write_sav(
        data, tmp_path / "a.sav", variable_format={"q": "F1.0"}, variable_measure={"q": "ordinal"}
    )
    sy.calibrate(tmp_path / "a.sav", population=6).save(tmp_path / "out", "sav")
    before, after = (
        pyreadstat.read_sav(tmp_path / name)[1] for name in ("a.sav", "out/calibrate.sav")
    )
    assert before.original_variable_types.items() <= after.original_variable_types.items()
    assert after.variable_measure["q"] == "ordinal"


@pytest.mark.parametrize("format", ["dta", "sav"])
def test_a_name_that_a_format_cannot_hold_is_named(survey, tmp_path, format):
    result = sy.calibrate(survey.rename(columns={"spend": "s-i"}), population=1000)
    with pytest.raises(sy.SteelyardError, match="names are .* unlike 's-i'"):
        result.save(tmp_path / "out", format)
    assert not (tmp_path / "out").exists()
