import numpy as np
import pandas as pd
import pytest

import steelyard as sy

NA = np.nan
TEXT = (
    "age,job,size,hours "
    "worked,wave\n17,none,1,0,2024-09\n40,full,4+,38.5,2024-10\n,part,2,,2025-01\n70,,1,5,2025-01\n"
)


@pytest.fixture
def derive(tmp_path):
    (tmp_path / "data.csv").write_text(TEXT)
    return lambda text: sy.calibrate(
        tmp_path / "data.csv", method="none", derive={"new": text}
    ).data["new"]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("age >= 18", [0, 1, NA, 1]),
        ("18 <= age < 65", [0, 1, NA, 0]),
        ("job == 'full'", [0, 1, 0, NA]),
        ("job not in ['full', 'part']", [1, 0, 0, NA]),
        ("age > 65 or job == 'part'", [0, 0, 1, 1]),
        ("age < 65 and not job == 'part'", [1, 1, 0, 0]),
        ("size == 1", [1, 0, 0, 1]),
        ("missing(age)", [0, 0, 1, 0]),
        ("min(age, 65) - 2 * max(`hours worked`, 1)", [15, -37, NA, 55]),
        ("age / `hours worked`", [NA, 40 / 38.5, NA, 14]),
        ("wave >= '2024-10'", [0, 1, 1, 1]),
        ("'child' if age < 18 else 'old' if age > 65 else job", ["child", "full", NA, "old"]),
        ("0 if missing(age) else age", [17, 40, 0, 70]),
    ],
)
def test_values_and_blanks(derive, text, values):
    assert derive(text).tolist() == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agee > 1", "did you mean 'age'"),
        ("job == 'ful'", "did you mean 'full'"),
        ("job = 'full'", "cannot be read"),
        ("job + 1", "must hold numbers"),
        ("size > '2'", "only as dates"),
        ("age + 1 and age > 2", "used as a condition"),
        ("age > 1 & age < 5", "not allowed"),
        ("__import__('os').getcwd()", "not allowed"),
        ("age.real", "not allowed"),
        ("(" * 500 + "1" + ")" * 500, "cannot be read"),
    ],
)
def test_anything_else_is_refused(derive, text, message):
    with pytest.raises(sy.SteelyardError, match=message):
        derive(text)


def test_a_recode_is_repeated_on_the_frame_and_kept_for_later_steps(frame):
    drawn = sy.sample(frame, n=300, seed=1)
    weighted = sy.calibrate(
        drawn, derive={"large": "persons >= 4", "rich": "income > 9e4"}, on="large"
    )
    table = sy.estimate(weighted, mean="large", where="true").data
    assert table["estimate"].item() == pytest.approx((frame.persons >= 4).mean())
    with pytest.raises(sy.SteelyardError, match="already has a column"):
        sy.estimate(weighted, mean="rich", derive={"rich": "1"})


def test_from_the_command_line(cli):
    with open("data.csv", "w") as file:
        file.write(TEXT)
    line = ["estimate", "data.csv", "--derive", "adult=age >= 18", "--mean", "adult", "--out", "o"]
    done = cli([*line, "--where", "job in ['none', 'full']", "--missing", "age=17"])
    assert pd.read_csv("o/estimate.csv")[["estimate", "n", "n_missing"]].iloc[0].tolist() == [
        1,
        1,
        1,
    ]
    assert "left out" in " ".join(done.stdout.split())


def test_dates_are_compared_at_the_precision_written():
    data = pd.DataFrame(
        {
            "t": pd.to_datetime(
                ["2024-01-02 00:00", "2024-01-31 00:00", "2024-01-31 12:00", "2024-02-01 00:00"]
            ),
            "y": 1,
        }
    )
    counts = {
        "t > '2024-01'": 1,
        "t <= '2024-01'": 3,
        "t < '2024/01/03'": 1,
        "t == '2024-01-31'": 2,
        "t < '2024-01-31T06:00'": 2,
    }
    assert {
        text: sy.estimate(data, total="y", where=text).data["n"].item() for text in counts
    } == counts


def test_a_files_blanks_are_never_compared_or_copied_as_values(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1.50,10\nNA,-9\n2,30\n")
    with pytest.raises(sy.SteelyardError, match="'NA'.*missing"):
        sy.estimate(tmp_path / "a.csv", derive={"z": "x == 1.5"}, mean="z")
    file = {"path": tmp_path / "a.csv", "missing": ["NA", -9]}
    table = sy.estimate(file, derive={"z": "x == 1.5", "copy": "y"}, mean=["z", "copy"]).data
    assert table["estimate"].tolist() == [0.5, 20]
