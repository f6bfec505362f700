"""Commands and config files, as a user types them."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import steelyard as sy
from steelyard.steps.calibrate.target_table import long_form

STUDY = """
[weighting]
do = "calibrate"
data = "survey.csv"
targets = "targets.csv"
weight = "w"
method = "logit"
bounds = [0.5, 2]

[estimate]
data = "@weighting"
mean = "spend"
"""


@pytest.fixture
def files(cli, survey, targets):
    survey.to_csv("survey.csv", index=False)
    long_form(targets).to_csv("targets.csv", index=False)
    Path("study.toml").write_text(STUDY)


@pytest.mark.parametrize("line", ["--help", "calibrate --help", "compare --help", "methods"])
def test_help_imports_no_numpy(line):
    command = [sys.executable, "-X", "importtime", "-m", "steelyard", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "click" in done.stderr
    assert "numpy" not in done.stderr


@pytest.mark.parametrize("bounds", ["0.5,2", "0.5 2", "'[0.5, 2.0]'", ".5 --bounds 2"])
def test_python_flags_and_config_give_the_same_weights(cli, files, survey, targets, bounds):
    wanted = sy.calibrate(survey, targets=targets, weight="w", method="logit", bounds=(0.5, 2))
    cli(
        f"calibrate survey.csv --targets targets.csv --weight w --method logit --bounds {bounds} "
        "--out a"
    )
    cli("run study.toml --out b")
    for path in ("a/calibrate.csv", "b/weighting.csv"):
        assert pd.read_csv(path)["calibrated_weight"].tolist() == pytest.approx(
            wanted.weights.tolist()
        )


def test_set_changes_and_removes_settings_and_paths_follow_the_config(cli, files, monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    cli(
        "run ../study.toml --set weighting.method=chi2 --set weighting.bounds= --set "
        "estimate.by=sex,age --seed 7 --out o"
    )
    report = json.loads(Path("o/report.json").read_text())
    weighting, estimate = (step["options"] for step in report["steps"])
    assert (weighting["method"], weighting["bounds"], weighting["tolerance"]) == (
        "chi2",
        None,
        1e-8,
    )
    assert (estimate["by"], report["seed"]) == (["sex", "age"], 7)
    assert [len(entry["sha256"]) for entry in report["inputs"]] == [64, 64]


def test_set_reaches_into_a_files_settings_and_into_derive(cli):
    Path("a.csv").write_text("y\n10\n-9\n30\n")
    Path("a.toml").write_text('[estimate]\ndata = "a.csv"\nmean = "z"')
    cli("run a.toml --set estimate.data.missing=-9 --set 'estimate.derive.z=min(y, 20)' --out o")
    assert pd.read_csv("o/estimate.csv")["estimate"].item() == 15


def test_lists_take_commas_repeats_and_patterns(cli, files):
    for k, flags in enumerate(
        ["--mean hours,spend", "--mean hours --mean spend", "--mean 'h*,sp*'"]
    ):
        assert cli(f"estimate survey.csv {flags} --out {k}").exit_code == 0
        assert pd.read_csv(f"{k}/estimate.csv")["variable"].tolist() == ["hours", "spend"]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("calibrate survey.csv --method rakng", 2, "did you mean 'raking'"),
        ("calibrate survey.csv --same_within x", 2, "--same-within"),
        ("calibrate survey.csv --tolerance tight", 2, "tolerance must be a number"),
        ("calibrate survey.csv --weight a --weight b", 2, "more than once"),
        ("estimate survey.csv --mean hours spend", 2, "Lists take commas"),
        ("sample survey.csv --n 9 --size w", 2, "(systematic, poisson, pps,"),
        ("sample survey.csv --n 2.7", 2, "n must be one or more whole numbers"),
        ("calibrate nowhere.csv --targets targets.csv", 1, "cannot read nowhere.csv"),
        ("calibrate survey.csv --targets survey.csv", 1, "must have the columns variable"),
        ("calibrate survey.csv --targets targets.csv --weight sex", 1, "row 1: 'M'"),
        ("run study.toml --set weighting.bonds=1", 1, "did you mean 'bounds'"),
        ("run study.toml --set weighing.bounds=1", 1, "did you mean 'weighting'"),
        ("run study.toml --set weighting.do=calibrat", 1, "did you mean 'calibrate'"),
        ("run study.toml --set estimate.data=@weights", 1, "did you mean 'weighting'"),
        ("run study.toml --set sed=1", 1, "did you mean 'seed'"),
        ("run study.toml --set weighting.weight=3", 1, "weight must be text"),
        ("run study.toml --set estimate.mean=spnd", 1, "did you mean 'spend'"),
        ("run survey.csv", 1, "not valid TOML"),
        ("run study.toml --plugin survey.csv", 1, "could not be loaded"),
        ("compare study.toml", 1, "no [compare] table"),
    ],
)
def test_a_fault_gives_one_message_and_no_output(cli, files, line, status, message):
    done = cli(f"{line} --out out")
    assert (done.exit_code, done.stdout, Path("out").exists()) == (status, "", False)
    assert sum(line.startswith("Error: ") for line in done.stderr.splitlines()) == 1
    assert message in done.stderr


def test_missing_codes_add_up_when_the_flag_is_repeated(cli):
    Path("a.csv").write_text("y,z\n10,1\n-9,1\n30,1\n-8,1\n")
    cli("estimate a.csv --mean y --missing y=-9 --missing y=-8 --out o")
    assert pd.read_csv("o/estimate.csv")["estimate"].item() == 20
    assert "out of date: estimate.csv" in cli("calibrate a.csv --population 8 --out o").stdout


def test_a_step_name_cannot_leave_the_results_folder(survey):
    with pytest.raises(sy.SteelyardError, match="may hold only"):
        sy.run({"../x": {"do": "estimate", "data": survey, "mean": "spend"}})


def test_python_functions_show_their_options_and_suggest_them(survey):
    assert inspect.signature(sy.calibrate).parameters["tolerance"].default == 1e-8
    assert "same_within: " in sy.calibrate.__doc__
    with pytest.raises(sy.SteelyardError, match="did you mean 'weight'"):
        sy.estimate(survey, mean="spend", weights="w")
    assert all(hasattr(sy, name) for name in sy.__all__)


def test_the_examples_are_listed_and_go_to_a_folder_of_their_name(cli):
    assert "households  Which design and weighting" in cli("example").stdout
    assert cli("example poll").exit_code == 0 and Path("poll/data/poll.sav").exists()


def test_the_bundled_example_runs_where_it_is_copied(cli):
    assert cli("example households here").exit_code == 0
    assert cli("run here/households.toml --out out").exit_code == 0
    names = {"sample.csv", "calibrate.csv", "estimate.csv", "report.html", "report.json"}
    names |= {"sample_design.parquet", "sample_left.parquet"}
    assert {path.name for path in Path("out").iterdir()} == names
    Path("here/households.toml").write_text("mine")
    assert "already exists" in cli("example households here").stderr
