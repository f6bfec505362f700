"""Results appear whole or not at all, and never replace anyone else's file."""

import itertools
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import steelyard as sy


@pytest.fixture
def weighted(survey, targets):
    return sy.calibrate(survey, targets=targets, weight="w")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_text_and_every_digit_come_back(tmp_path):
    text = 'id,note,w\n007,"a, ""b""\nc",1.50\nNA,=1+1,2e0\n'
    (tmp_path / "in.csv").write_text(text)
    found = sy.calibrate(tmp_path / "in.csv", weight="w", population=10)
    found.save(tmp_path / "out")
    before, after = (
        pd.read_csv(tmp_path / name, dtype=str, keep_default_na=False)
        for name in ("in.csv", "out/calibrate.csv")
    )
    assert after[before.columns].equals(before)
    assert list(map(float, after["calibrated_weight"])) == found.weights.tolist()
    assert found.data["w"].tolist() == [1.5, 2]


def test_a_later_run_replaces_its_own_files_and_keeps_the_rest(tmp_path, weighted, survey):
    (tmp_path / "notes.txt").write_text("mine")
    for result in (weighted, sy.estimate(survey, mean="spend"), weighted):
        result.save(tmp_path)
    assert set(contents(tmp_path)) == {
        "notes.txt",
        "calibrate.csv",
        "estimate.csv",
        "report.json",
        "report.html",
    }
    report = json.loads((tmp_path / "report.json").read_text())
    assert (list(report["files"]), list(report["earlier_files"])) == (
        ["calibrate.csv", "report.html"],
        ["estimate.csv"],
    )


@pytest.mark.parametrize("name", ["calibrate.csv", "report.json"])
@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_users_file_or_edit_is_never_replaced(tmp_path, weighted, name, earlier_run):
    if earlier_run:
        weighted.save(tmp_path)
    (tmp_path / name).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(sy.SteelyardError, match="not written by Steelyard"):
        weighted.save(tmp_path)
    assert contents(tmp_path) == before


def test_an_input_is_never_replaced(tmp_path, weighted):
    weighted.save(tmp_path)
    again = sy.calibrate(tmp_path / "calibrate.csv", weight="calibrated_weight", population=5)
    with pytest.raises(sy.SteelyardError, match="is an input"):
        again.save(tmp_path)


def test_a_failed_write_leaves_nothing_behind(tmp_path, weighted, monkeypatch):
    def full(frame, codebook, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    weighted.save(tmp_path / "old")
    before = contents(tmp_path / "old")
    monkeypatch.setattr("steelyard.report.folder.write_table", full)
    for name in ("old", "new"):
        with pytest.raises(sy.SteelyardError, match="No space left"):
            weighted.save(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["old"]
    assert contents(tmp_path / "old") == before


@pytest.mark.parametrize("failing", range(2, 8))
def test_a_move_that_fails_puts_back_what_was_there(
    tmp_path, weighted, survey, monkeypatch, failing
):
    weighted.save(tmp_path / "out")
    before, count, replace = contents(tmp_path / "out"), itertools.count(1), os.replace

    def unreliable(source, target):
        if next(count) == failing:
            raise OSError(28, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", unreliable)
    with pytest.raises(sy.SteelyardError, match="No space left"):
        sy.calibrate(survey, population=5).save(tmp_path / "out")
    assert contents(tmp_path / "out") == before


KILLED = """
import itertools, os, sys, pandas as pd, steelyard as sy
result = sy.calibrate(pd.DataFrame({"y": [1, 2]}), population=8)
count, replace = itertools.count(1), os.replace
os.replace = lambda *paths: os._exit(9) if next(count) == int(sys.argv[2]) else replace(*paths)
result.save(sys.argv[1])
"""


@pytest.mark.parametrize(("moves", "total"), [(1, 6), (3, 12), (7, 12)])
def test_a_killed_run_leaves_the_old_results_or_the_new(tmp_path, moves, total):
    sy.calibrate(pd.DataFrame({"y": [1, 2]}), population=4).save(tmp_path / "out")
    assert (
        subprocess.run([sys.executable, "-c", KILLED, tmp_path / "out", str(moves)]).returncode == 9
    )
    result = sy.estimate(tmp_path / "out", total="y")
    assert result.data["estimate"].item() == total
    assert len(result.save(tmp_path / "out")) == 4


def test_the_report_is_strict_json_with_the_whole_chain(tmp_path, survey, targets):
    first = sy.calibrate(survey, targets=targets, weight="w", bounds=(0, float("inf")))
    sy.estimate(sy.calibrate(first, population=1), mean="spend").save(tmp_path)
    report = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    assert [step["name"] for step in report["steps"]] == ["calibrate_1", "calibrate", "estimate"]
    assert report["steps"][0]["diagnostics"]["targets"][0]["target"] == 510


def test_labels_stay_text_in_a_notebook_and_a_terminal(survey):
    result = sy.estimate(survey.replace({"F": "<b>F\x1b[2J"}), mean="spend", by="sex")
    assert "&lt;b&gt;F" in result._repr_html_()
    assert "<b>F" in repr(result)
    assert "\x1b" not in repr(result)
