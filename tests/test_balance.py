"""The balance step as users meet it: sheets, targets, outputs and the core's checks."""

import json
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steelyard as sy
from conftest import ROOT

ROWS, COLUMNS = ["Farms", "Mines", "Mills", "Shops"], ["Homes", "State", "Stocks", "Exports"]
TABLE = pd.DataFrame(
    [[50.5, 30, 9, 20], [20, 60, -6, 0], [35, 15, 4, 8], [10, 25, -4, 3]], ROWS, COLUMNS
)
TARGETS = {
    "row": dict(zip(ROWS, [120, 80, 60, 40], strict=True)),
    "column": dict(zip(COLUMNS, [130, 140, -5, 35], strict=True)),
}
LONG = pd.DataFrame(
    [(side, *pair) for side, own in TARGETS.items() for pair in own.items()],
    columns=["variable", "level", "total"],
)


@pytest.fixture(scope="module")
def clean():
    return sy.balance(TABLE, targets=TARGETS).data


def with_totals(table, label="Total"):
    table = table.assign(**{label: table.sum(axis=1)})
    return pd.concat([table, table.sum().to_frame(label).T])


@pytest.mark.parametrize("label", ["Total", "TOTAL OUTPUT", "Summe", "T001", "All"])
def test_totals_are_recognized_and_added_up_again(label, clean):
    result = sy.balance(with_totals(TABLE, label), targets=TARGETS)
    pd.testing.assert_frame_equal(result.data, with_totals(clean, label))
    assert all(f"{label!r} as a total" in warning for warning in result.warnings)


def test_subtotals_and_targets_for_totals(clean):
    def sheet(table):
        table = with_totals(table)
        table.insert(2, "Total domestic", table["Homes"] + table["State"])
        return table

    targets = pd.concat([LONG, pd.DataFrame([["row", "Total", 300]], columns=LONG.columns)])
    pd.testing.assert_frame_equal(sy.balance(sheet(TABLE), targets=targets).data, sheet(clean))


FLOWS = [[10, 20, 7], [30, 40, 9], [5, 3, 8]]


@pytest.mark.parametrize(
    ("more", "totals"),
    [
        ({"Total value added": [45, 59, 25], "Total output": [90, 122, 49]}, 1),
        ({"Total value added": [45, 59, 25], "Output": [90, 122, 49]}, 1),
        ({"Output": [46, 63, 24]}, 1),
        (
            {
                "Total use": [45, 63, 24],
                "D1": [20, 30, 4],
                "B2": [9, 5, 2],
                "B1G": [29, 35, 6],
                "P1": [74, 98, 30],
            },
            3,
        ),
        (
            {
                "Total value added": [29, 35, 6],
                "D1": [20, 30, 4],
                "B2": [9, 5, 2],
                "P1": [74, 98, 30],
            },
            2,
        ),
        ({"Total exports": [41, 70, 20]}, 0),
    ],
)
def test_which_lines_are_totals(more, totals):
    sheet = pd.DataFrame([*FLOWS, *more.values()], [*"abc", *more], list("xyz"))
    aims = 2 * (sheet.iloc[-1] if totals else sheet.sum())
    for table, side in ((sheet, "column"), (sheet.T, "row")):
        result = sy.balance(table, targets={side: aims})
        assert np.allclose(result.data, 2 * table, rtol=0.03)
        assert result.diagnostics["fit"]["cells"].item() == sheet.size - 3 * totals


def test_an_account_that_happens_to_be_a_sum():
    table = pd.DataFrame([*FLOWS, [45, 63, 24]], list("abcd"), list("xyz"))
    result = sy.balance(table, targets={"row": 2 * table.sum(axis=1), "column": 2 * table.sum()})
    assert np.allclose(result.data, 2 * table) and "'d' looks a little" in result.warnings[0]
    alike = pd.DataFrame(np.outer([1, 2, 3], [11, 23, 37]), list("abc"), list("xyz"))
    assert np.allclose(sy.balance(alike, targets={"column": 2 * alike.sum()}).data, 2 * alike)


def test_an_office_workbook(tmp_path):
    table = with_totals(TABLE.assign(Loans=[4, 8, 2, 9]))
    rows = [
        ["Use table"] + [""] * 7,
        [""] * 8,
        ["", "", *table],
        ["", "", *(f"The {c}" for c in table)],
    ]
    rows += [
        ["A", "B", *range(1, 7)],
        *([code, f"All {code}", *row] for code, *row in table.itertuples()),
    ]
    pd.DataFrame(rows).to_excel(path := tmp_path / "use.xlsx", header=False, index=False)
    found = sy.balance(path, targets="totals").data
    assert np.allclose(found.loc[table.index, table.columns], table)


def test_a_blank_total_is_no_zero(tmp_path):
    (path := tmp_path / "t.csv").write_text("p,x,y,Total\na,10,20,35\nb,30,40,\nc,,,\n")
    with pytest.raises(sy.SteelyardError, match="total of row b is missing"):
        sy.balance(path, targets="totals")


def test_several_levels_of_labels():
    table = TABLE.set_axis(pd.MultiIndex.from_product([["a", "b"], [1, 2]])).T
    for own, side in ((table, "column"), (table.T, "row")):
        found = sy.balance(own.abs(), targets={side: 2 * table.abs().sum()}).data
        pd.testing.assert_frame_equal(found, 2.0 * own.abs())


def test_rounding_is_mended_where_there_is_room():
    fixed = pd.DataFrame({"row": [0, 1], "column": 0, "value": [10.05, 30]})
    targets = {"row": [30, 70], "column": [40.05, 60]}
    found = sy.balance(np.array([[10, 20], [30, 40]]), targets=targets, fixed=fixed).data
    assert found == pytest.approx(np.array([[10.05, 19.95], [30, 40]]))


def test_an_account_named_like_a_total_is_balanced_and_named(clean):
    names = {"Exports": "Total exports"}
    result = sy.balance(TABLE.rename(columns=names), targets=LONG.replace(names))
    assert np.allclose(result.data, clean)
    assert "balanced as an account" in result.warnings[0]


def test_a_sheets_own_totals_are_targets_only_when_asked(clean):
    square = TABLE.set_axis(ROWS, axis=1)
    plain = sy.balance(square).data
    assert np.allclose(sy.balance(with_totals(square)).data, with_totals(plain))
    sheet = with_totals(clean.set_axis(ROWS, axis=1))
    sheet.iloc[:4, :4] = square
    with pytest.raises(sy.SteelyardError, match='targets = "totals"'):
        sy.balance(sheet)
    assert np.allclose(sy.balance(sheet, targets="totals").data.iloc[:4, :4], clean)


def test_accounts_are_matched_by_label():
    square = TABLE.abs().set_axis(ROWS, axis=1)
    turned = sy.balance(square[ROWS[::-1]])
    assert np.allclose(turned.data[ROWS], sy.balance(square).data)
    assert "no targets are given" in turned.warnings[0]
    with pytest.raises(sy.SteelyardError, match="row Farms.* has no column; give targets"):
        sy.balance(TABLE)


SAVED = {
    "semicolons": lambda t: t.to_csv(sep=";", decimal=","),
    "a title": lambda t: "Use table, 2020\n\n" + t.to_csv(),
    "blanks": lambda t: t.replace(0, np.nan).to_csv(),
    "minus signs": lambda t: t.to_csv().replace("-", "\N{MINUS SIGN}"),
    "upper case": lambda t: t.rename(index=str.upper, columns=str.upper).to_csv(),
    "names": lambda t: t.assign(name=["a b", "c", "dd", "f"])[["name", *t]].to_csv(),
    "unlabelled totals": lambda t: with_totals(t, "").to_csv(),
    "a footnote": lambda t: t.to_csv() + ",,,,\nSource: made up,,,,\n",
}


@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them(how, clean, cli):
    Path("table.csv").write_text(SAVED[how](TABLE))
    LONG.to_csv("targets.csv", index=False)
    done = cli("balance table.csv --targets targets.csv --out out")
    assert done.exit_code == 0, done.output
    found = pd.read_csv("out/balance.csv", index_col=0).select_dtypes("number")
    assert np.allclose(found.iloc[:4, :4], clean)


@pytest.mark.parametrize("format", ["csv", "xlsx", "parquet", "sav", "dta"])
def test_a_saved_table_can_be_read_again(format, clean, tmp_path):
    sy.balance(TABLE, targets=TARGETS).save(tmp_path / "out", format)
    again = sy.balance(tmp_path / f"out/balance.{format}", targets=TARGETS)
    assert np.allclose(again.data, clean) and list(again.data.index) == ROWS


def test_a_blank_beside_zeros_may_be_unknown(tmp_path):
    TABLE.replace(60, np.nan).to_csv(path := tmp_path / "table.csv")
    with pytest.raises(sy.SteelyardError, match=r"has zeros, but is blank in \(Mines, State\)"):
        sy.balance(path, targets=TARGETS)
    assert sy.balance({"path": path, "missing": 0}, targets=TARGETS).data["State"]["Mines"] == 0


def test_labels_in_a_column_stay_there(clean):
    found = sy.balance(TABLE.reset_index(names="sector"), targets=TARGETS).data
    pd.testing.assert_frame_equal(found, clean.reset_index(names="sector"))


def test_rounding_is_mended_and_said(clean):
    nudged = LONG.assign(total=LONG["total"] + 0.2 * (LONG["level"] == "Homes"))
    result = sy.balance(TABLE, targets=nudged)
    assert "300.2 but the row totals to 300" in result.warnings[0]
    assert np.allclose(result.data.sum(axis=1), clean.sum(axis=1), rtol=1e-9)
    shares = LONG.assign(percent=LONG["total"] / 3).drop(columns="total")
    found = sy.balance(TABLE, targets=shares).data
    assert np.allclose(found.sum(), clean.sum() * TABLE.sum().sum() / 300)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets": LONG.replace(120, 130)}, "add up to 300 but the row totals to 310"),
        ({"targets": LONG.drop(1)}, "no target for row Mines"),
        ({"targets": LONG.replace("Mines", "Minez")}, "no row 'Minez'; did you mean 'Mines'"),
        ({"targets": LONG.replace(80, np.nan)}, "total of row Mines is missing"),
        ({"targets": pd.concat([LONG, LONG[:1].assign(total=5)])}, "two totals"),
        ({"targets": LONG.replace("row", "line")}, "'line', which the data lacks"),
        ({"targets": TARGETS | {"row": TARGETS["row"] | {"Total": 9}}}, "is not the 300 of its"),
        ({"targets": {"row": [1, 2, 3]}}, r"shape \(3,\)"),
        ({"data": TABLE.replace(60, np.nan)}, r"NaN\) in \(Mines, State\)"),
        ({"data": TABLE.replace(60, "n/a")}, r"\(Mines, State\): 'n/a'"),
        ({"data": TABLE.replace(60, np.inf)}, "infinite"),
        (
            {"data": TABLE.replace(60, np.nan).to_numpy()},
            r"not a finite number in 1 cell, \(1, 1\)",
        ),
        ({"data": TABLE.rename({"Mines": "Farms"})}, "more than one row labelled 'Farms'"),
        ({"data": TABLE.abs()}, "column Stocks must add up to -5, but has no negative cell"),
        ({"data": np.ones(4)}, "must have rows and columns"),
        ({"fixed": pd.DataFrame({"row": ["Sea"], "column": "Homes", "value": 1})}, "Sea, Homes"),
        ({"method": "least-squares", "variance": "sise"}, "did you mean 'size'"),
        ({"method": "least-squares", "variance": TABLE}, "negative or not finite in 2 cells"),
        ({"method": "least-squares", "variance": TABLE[1:] ** 2}, "has no row Farms"),
    ],
)
def test_refusals(changes, message):
    options = {"data": TABLE, "targets": TARGETS} | changes
    with pytest.raises(sy.SteelyardError, match=message):
        sy.balance(options.pop("data"), **options)


def test_variances_are_matched_by_label_and_zero_holds_a_cell():
    variance = TABLE.abs()
    variance.loc["Farms", "Homes"] = 0
    options = {"targets": TARGETS, "method": "least-squares"}
    found = sy.balance(TABLE, variance=variance.iloc[::-1, ::-1], **options).data
    fixed = pd.DataFrame({"row": ["Farms"], "column": "Homes", "value": 50.5})
    assert np.allclose(found, sy.balance(TABLE, fixed=fixed, **options).data)


def test_a_fixed_cell_may_fill_a_zero():
    fixed = pd.DataFrame({"row": [1], "column": [3], "value": [2.5]})
    for table in (TABLE.to_numpy(), sparse.csc_array(TABLE.to_numpy())):
        found = sy.balance(table, targets=TARGETS, fixed=fixed).data
        assert (found[1, 3], found[[1]].sum()) == (2.5, pytest.approx(80))
        assert table[1, 3] == 0


@attrs.frozen
class Dishonest:
    how: str

    def balance(self, problem, rng):
        if self.how == "writes":
            problem.cells[0] = 1
        matrix = problem.constraints.toarray()
        exact = problem.cells + np.linalg.lstsq(matrix, problem.totals - matrix @ problem.cells)[0]
        cycle = np.zeros((4, 4), order="F")
        cycle[np.ix_([0, 1], [0, 3 if self.how == "fills" else 1])] = [[1, -1], [-1, 1]]
        moved = exact + cycle.ravel() * (99 if self.how == "flips" else -1)
        return {"idle": problem.cells, "nan": exact * np.nan, "short": exact[1:]}.get(
            self.how, moved
        )


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("idle", "did not balance"),
        ("nan", "not finite"),
        ("short", "shape"),
        ("writes", "read-only"),
        ("fills", r"filled zeros .* \(1, 3\)"),
        ("flips", "changed signs"),
    ],
)
def test_the_core_verifies_any_balancer(how, message):
    with pytest.raises(sy.SteelyardError, match=message):
        sy.balance(np.ascontiguousarray(TABLE), targets=TARGETS, method=Dishonest(how))


def test_the_report_maps_and_lists_the_changes(tmp_path, clean):
    odd = {"Farms": "<script>"}
    options = {"method": "least-squares", "standard_errors": True}
    result = sy.balance(TABLE.rename(odd), targets=LONG.replace(odd), **options)
    result.save(tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "<script>" not in page and page.count("<rect") == 15
    top = result.diagnostics["largest_changes"].iloc[0]
    assert abs(top["change"]) == np.abs(result.data - TABLE.rename(odd)).max().max()
    errors = pd.read_csv(tmp_path / "out/balance_se.csv", index_col=0)
    assert np.allclose(errors, result.standard_errors)


def test_arrays_stay_out_of_the_report(tmp_path):
    sy.balance(np.ones((3, 3, 3)), targets={0: np.array([1.0, 2, 3])}).save(tmp_path)
    (step,) = json.loads((tmp_path / "report.json").read_text())["steps"]
    assert step["options"]["data"] == "an array of shape (3, 3, 3)"
    assert pd.read_csv(tmp_path / "balance.csv").groupby("axis 0")[
        "value"
    ].sum().tolist() == pytest.approx([1, 2, 3])


@pytest.mark.parametrize("form", ["long", "named", "bare"])
def test_a_balanced_table_as_targets(form, survey, targets):
    old = pd.crosstab(survey["sex"], survey["age"])
    table = {"long": old.stack().reset_index(name="value"), "named": old}.get(
        form, old.rename_axis(index=None, columns=None)
    )
    study = {
        "balance": {"data": table, "targets": {"row": targets["sex"], "column": targets["age"]}},
        "calibrate": {"data": survey, "weight": "w", "targets": "@balance"},
    }
    weights = sy.run(study)["calibrate"].weights
    expected = sy.balance(old, targets=study["balance"]["targets"]).data
    assert np.allclose(weights.groupby([survey["sex"], survey["age"]]).sum().unstack(), expected)


def test_the_us_example_and_its_comparison():
    later = pd.read_csv(ROOT / "examples/data/us_use_summary_2022.csv", index_col=0)
    found = sy.run(ROOT / "examples/use-table.toml").data
    wape = 100 * (found - later).abs().sum().sum() / later.abs().sum().sum()
    assert wape == pytest.approx(10.00475, abs=1e-4)
    scores = sy.compare(ROOT / "examples/use-table.toml").data
    assert scores["wape"][0] == pytest.approx(wape)


BOOK = ROOT / "examples/data/us_use.xlsx"
NAMES = {"Farms": "Farming", "Mines": "Mining", "Mills": "Milling", "Shops": "Retail trade"}


def test_the_workbook_of_the_guide(tmp_path):
    totals = {"path": BOOK, "sheet": "totals 2022"}
    result = sy.balance({"path": BOOK, "sheet": "2017"}, targets=totals)
    result.save(tmp_path / "out", "xlsx")
    sheets = pd.read_excel(tmp_path / "out/balance.xlsx", None, index_col=0, engine="openpyxl")
    later = pd.read_csv(ROOT / "examples/data/us_use_summary_2022.csv", index_col=0)
    found = sheets["data"]
    assert found.loc["T006", "T007"] == pytest.approx(later.filter(like="V00", axis=0).sum().sum())
    assert found.loc["T008", "21"] == pytest.approx(later[["211", "212", "213"]].sum().sum())
    assert found.index[-1].startswith("Source") and found.iloc[-1].isna().all()
    assert "Mining" in sheets["value labels"]["label"].tolist()
    assert result.diagnostics["largest_changes"]["column_name"][0].startswith("Personal")
    again = sy.balance(tmp_path / "out/balance.xlsx", targets=totals)
    assert again.diagnostics["fit"]["change_percent"].item() < 1e-6


def test_headings_and_footnotes_are_no_accounts(tmp_path, clean):
    sheet = with_totals(clean)
    sheet.iloc[:4, :4] = TABLE
    lines = sheet.to_csv().splitlines()
    lines[3:3] = ["Industry,,,,,"]
    lines += ["Note. Detail may not add to total due to rounding.,,,,,"]
    (path := tmp_path / "t.csv").write_text("\n".join(lines))
    found = sy.balance(path, targets="totals").data
    assert np.allclose(found.dropna(), with_totals(clean))
    assert found.iloc[[2, -1]].isna().all(axis=None)


def test_a_blank_row_of_a_further_table_is_still_an_account(tmp_path):
    variance = TABLE.abs()
    variance.loc["Mills"] = np.nan
    variance.to_csv(path := tmp_path / "v.csv")
    targets = {"column": TARGETS["column"]}
    found = sy.balance(TABLE, targets=targets, method="least-squares", variance=path).data
    assert found.loc["Mills"].equals(TABLE.loc["Mills"])


def test_names_stand_for_codes_and_mark_totals(clean):
    sheet = with_totals(TABLE, "T").rename(columns={"T": "Total"})
    sheet.insert(0, "name", [*NAMES.values(), "Total output"])
    sheet.loc["T", "Homes"] = 500  # only its name says that it is a total
    targets = pd.concat([LONG.replace(NAMES), LONG[:1].assign(level="Total output", total=300)])
    found = sy.balance(sheet, targets=targets).data
    assert np.allclose(found.iloc[:, 1:], with_totals(clean))


def test_totals_as_people_lay_them_out(tmp_path, clean):
    wide = pd.DataFrame(TARGETS).add_suffix(" total")
    wide.to_csv(tmp_path / "wide.csv")
    for side, totals in TARGETS.items():
        pd.Series(totals, name="2022").rename_axis("code").to_csv(tmp_path / f"{side}.csv")
    apart = {"row": tmp_path / "row.csv", "column": {"path": str(tmp_path / "column.csv")}}
    for targets in (wide, wide.reset_index(), tmp_path / "wide.csv", apart):
        assert np.allclose(sy.balance(TABLE, targets=targets).data, clean)
    codes = pd.DataFrame({"code": [1, 0], "row total": [6, 4]})
    assert sy.balance(np.ones((2, 2)), targets=codes).data[:, 0] == pytest.approx([2, 3])
    with pytest.raises(sy.SteelyardError, match="one column of totals"):
        sy.balance(TABLE, targets={"row": tmp_path / "wide.csv"})
    with pytest.raises(sy.SteelyardError, match="or else labels and then row total"):
        sy.balance(TABLE, targets=wide.set_axis(["output", "input"], axis=1))
    with pytest.raises(sy.SteelyardError, match="no target for row Mines"):
        sy.balance(TABLE, targets=wide.replace(80, np.nan))


@pytest.mark.parametrize("left_out", [0, 1])
def test_a_long_table_keeps_its_order_whether_or_not_it_lists_zeros(left_out, clean):
    long = TABLE.rename_axis(index="row", columns="column").stack().reset_index(name="value")
    long = long[(long["value"] != 0) | (not left_out)].sample(frac=1, random_state=0)
    found = sy.balance(long, targets=TARGETS).data
    assert found.index.equals(long.index)
    assert np.allclose(found["value"], [clean.loc[r, c] for r, c, _ in long.to_numpy()])
    with pytest.raises(sy.SteelyardError, match="lists a cell again"):
        sy.balance(pd.concat([long[1:], long[-1:]]), targets=TARGETS)


def test_a_word_that_rows_share_is_no_name():
    sheet = TABLE.assign(flow=["Total", "Imported"] * 2, name=NAMES)[["flow", "name", *COLUMNS]]
    result = sy.balance(sheet, targets={"column": 2 * TABLE.abs().sum() * np.sign(TABLE.sum())})
    assert not result.warnings and result.diagnostics["fit"]["cells"].item() == 16
    assert set(result.diagnostics["largest_changes"]["row_name"]) == set(NAMES.values())


def test_several_total_columns_may_lack_a_code(tmp_path):
    lines = [",,a,b,c,,d,e,f,", ",Name,A,B,C,Total goods,D,E,F,Total", "a,A,1,1,1,3,1,1,1,6"]
    (path := tmp_path / "t.csv").write_text("\n".join([*lines, "b,B,2,2,2,6,2,2,2,12"]))
    targets = {"row": {"a": 12, "b": 24}, "column": dict.fromkeys("abcdef", 6)}
    found = sy.balance({"path": path, "skip": 0}, targets=targets).data
    assert found.loc["b"].tolist()[-8:] == pytest.approx([4, 4, 4, 12, 4, 4, 4, 24])


def test_a_column_without_a_code_is_published_under_its_name(tmp_path):
    lines = ["code,name,a,b,,c,d,", ",,A,B,Total goods,C,D,Total use", "x,Ore,1,2,3,3,4,10"]
    (path := tmp_path / "t.csv").write_text("\n".join([*lines, "y,Oil,5,1,6,1,2,9"]))
    result = sy.balance({"path": path, "skip": 0}, targets={"row": {"x": 20, "y": 9}})
    written = pd.read_csv(result.save(tmp_path / "out")[0])
    assert written[["Total goods", "Total use"]].to_numpy().ravel() == pytest.approx([6, 20, 6, 9])


def test_the_row_numbers_of_sorted_targets_are_no_labels():
    table = pd.DataFrame(np.ones((4, 2)))
    targets = pd.DataFrame({"code": [2, 0, 3, 1], "row total": [30, 10, 40, 20]})
    found = sy.balance(table, targets=targets.sort_values("code")).data
    assert found.sum(axis=1).tolist() == pytest.approx([10, 20, 30, 40])


def test_fixed_cells_beyond_a_total_are_named_as_the_cause():
    fixed = pd.DataFrame({"row": ["Farms"], "column": ["Homes"], "value": [125]})
    with pytest.raises(sy.SteelyardError, match=r"Farms must add up to 120, which is -5 beyond"):
        sy.balance(TABLE, targets=TARGETS, fixed=fixed)


def test_totals_in_other_units_show_as_a_plain_percentage(tmp_path):
    result = sy.balance(TABLE.abs(), targets={"row": 1000 * TABLE.abs().sum(axis=1)})
    result.save(tmp_path)
    assert "99,900%" in str(result) and "<b>99,900%" in (tmp_path / "report.html").read_text()


def test_the_codes_of_a_filtered_table_are_no_amounts():
    table = pd.DataFrame({"code": ["0", "3", "1", "2"], "a": 1.0, "b": 3.0}).iloc[[2, 3, 1]]
    found = sy.balance(table, targets={"row": {"1": 4, "2": 8, "3": 12}}).data
    assert found.code.tolist() == ["1", "2", "3"]
    assert found.a.tolist() == pytest.approx([1, 2, 3])
