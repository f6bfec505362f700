"""Files as people save them: the clean file's result, or a message that names the cause."""

import gzip

import pandas as pd
import pytest

import steelyard as sy

CLEAN = (
    "code,town,y,w\n007,São Paulo,1.5,10\nNA,Oslo,2.25,20\n007,Oslo,1200,30\nNA,São Paulo,4,40\n"
)
SEMICOLONS = CLEAN.replace(",", ";")


def totals(tmp_path, content, name="data.csv", **file):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return sy.estimate({"path": path, **file}, total="y", by=["code", "town"], weight="w").data


@pytest.mark.parametrize(
    ("content", "file"),
    [
        (SEMICOLONS, {}),
        (SEMICOLONS.replace(".", ","), {}),
        (SEMICOLONS.replace(".", ",").replace("1200", "1.200"), {"thousands": "."}),
        (CLEAN.replace("1200", '"1,200"'), {"thousands": ","}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "|"), {}),
        (CLEAN.replace(",", " , "), {}),
        (CLEAN.replace("\n", "\r\n").rstrip(), {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        (CLEAN.replace("\n", "\n,,,\n \n"), {}),
        (CLEAN.replace("y,w", "Y,W"), {}),
        (CLEAN.replace("ã", "a\u0303", 1), {}),
        ("\ufeff" + CLEAN, {}),
        ("Survey of towns\n\n" + CLEAN, {}),
        ("Survey of towns, 2026\n" + SEMICOLONS, {}),
        ("Survey of towns,,,\n,,,\n" + CLEAN, {}),
        ("a,b,c,d\n" + CLEAN, {"skip": 1}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (gzip.compress(CLEAN.encode()), {"name": "data.csv.gz"}),
    ],
)
def test_another_way_of_saving_gives_the_same_result(tmp_path, content, file):
    clean = totals(tmp_path, CLEAN)
    assert clean.estimate.tolist() == [36220, 36015, 205, 36045, 175]
    assert clean.code.dropna().tolist() == ["007", "NA"]
    pd.testing.assert_frame_equal(totals(tmp_path, content, **file), clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "encoding"),
        (CLEAN.replace("1.5", "1.5,9"), "has 5"),
        (CLEAN.replace(",1.5", ""), "has 3"),
        (CLEAN.replace(",20", ',"20'), "quote"),
        (CLEAN.replace("town", "y"), "more than one column named 'y'"),
        (CLEAN.replace("2.25", "n/a"), "row 2: 'n/a'.*missing"),
        (CLEAN.replace("2.25", "nan"), "row 2: 'nan'"),
        (CLEAN.replace("1200", '"1,200"'), "row 3: '1,200'.*thousands"),
        ("code;town;y;w\n1;a;41.250;1\n2;b;7;1\n", "decimals or thousands"),
        ("code;town;y;w\n1;a;41,250;1\n2;b;7;1\n", "decimals or thousands"),
        (CLEAN + "Total,,1207.75,\n", "row 5 looks like a row of sums"),
        (CLEAN + ",,1207.75,100\n", "row 5 looks like a row of sums"),
        (CLEAN + "Total (n=4),,1207.75,100\nAverage,,302,25\n", "row 5 looks like a row of sums"),
        (CLEAN + "Source: the census,,,\n", "row 5 looks like a footnote"),
        ("code\ttown\ty\tw\n1\ta\t41.250\t1\n2\tb\t950\t1\n", "decimals or thousands"),
        ("code,town,y,w\n", "no rows"),
        ("", "data.csv"),
    ],
)
def test_a_damaged_or_ambiguous_file_is_refused(tmp_path, content, message):
    with pytest.raises(sy.SteelyardError, match=message):
        totals(tmp_path, content)


@pytest.mark.parametrize("missing", [-9, ["-9", "n/a"], {"y": [-9]}])
def test_missing_codes_are_blanks(tmp_path, missing):
    row = totals(tmp_path, CLEAN.replace("1200", "-9.0"), missing=missing).iloc[0]
    assert (row.estimate, row.n_missing) == (220, 1)


def test_parquet_is_read_with_its_types(tmp_path, survey):
    survey.to_parquet(tmp_path / "survey.parquet")
    from_file = sy.estimate(tmp_path / "survey.parquet", mean="spend", by="sex").data
    assert from_file.equals(sy.estimate(survey, mean="spend", by="sex").data)


def test_targets_may_differ_in_case_spacing_and_order(tmp_path, survey, targets):
    path = tmp_path / "targets.csv"
    path.write_text(
        "Level;VARIABLE;Total\nm ;Sex;490\nf;Sex;510,0\n60+;age;320\n18-29;age;280\n30-59;age;400"
    )
    found = sy.calibrate(survey, targets=path)
    assert found.weights.tolist() == pytest.approx(
        sy.calibrate(survey, targets=targets).weights.tolist()
    )
    assert any("took 'F' for 'f'" in warning for warning in found.warnings)


def test_loose_matching_must_be_one_to_one():
    data = pd.DataFrame({"code": ["01", "001", "2"]})
    with pytest.raises(sy.SteelyardError, match="no target for '0"):
        sy.calibrate(data, targets={"code": {"1": 5, "2": 5}})


def test_a_word_among_many_numbers_is_not_taken_for_a_level(frame):
    dirty = frame.astype({"income": "str"})
    dirty.loc[5, "income"] = "refused"
    with pytest.raises(sy.SteelyardError, match="income must hold numbers.*'refused'"):
        sy.calibrate(sy.sample(dirty, n=100, seed=1), on="income")
