"""The steps after simulate, where households may have vanished: 600 rows stand for 500."""

import numpy as np
import pandas as pd
import pytest

import steelyard as sy

HOMES = pd.DataFrame({"id": range(600), "year": 2020, "ten": ["own", "rent"] * 300})
HOMES["area"] = np.repeat(["a", "b"], 300)
TOTALS = pd.DataFrame(
    [
        ("a", "households", None, 200),
        ("a", "ten", "own", 150),
        ("a", "ten", "rent", 50),
        ("b", "ten", "own", 120),
        ("b", "ten", "rent", 180),
    ],
    columns=["area", "variable", "level", "total"],
)
MOVES = {"own": {"own": 0.8, "rent": 0.2}, "rent": {"own": 0.3, "rent": 0.7}}
STEP = {"data": HOMES, "id": "id", "time": "year", "area": "area", "variables": "ten"}
STEP |= {"periods": 2021, "targets": TOTALS, "tables": {"ten": MOVES}, "replicates": 20}
OWNERS = {"ten": {"own": 270, "rent": 230}}
LIVING = {"area": {"a": 200, "b": 300}}
SHARES = pd.DataFrame({"variable": "ten", "level": ["own", "rent"], "percent": [54, 46]})


@pytest.fixture(scope="module")
def frame():
    return sy.simulate(**STEP, seed=1)


@pytest.fixture(scope="module")
def drawn(frame):
    return sy.sample(frame, method="cube", n=120, on="ten", seed=1)


def owners(survey):
    found = sy.estimate(survey, total="p_ten_own", mean="p_ten_own").data
    return found.estimate.tolist()


def test_a_sample_is_balanced_on_the_households_that_exist(drawn):
    assert owners(drawn) == pytest.approx([270, 0.54], rel=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"on": "ten"},
        {"on": ["ten", "p_alive"]},
        {"on": "ten", "on_missing": "skip"},
        {"on": "ten", "by": "area"},
        {"on": "ten", "method": "raking"},
        {"targets": OWNERS},
        {"targets": SHARES},
        {"targets": OWNERS, "population": 600},
        {"targets": OWNERS, "on": ["ten", "area"]},
        {"targets": SHARES, "on": ["ten", "p_alive"]},
        {"targets": OWNERS | {"area": {"a": 300, "b": 300}}},
        {"targets": OWNERS | LIVING},
    ],
)
def test_calibration_meets_the_totals_of_the_households_that_exist(drawn, options):
    weighted = sy.calibrate(drawn, **options)
    assert weighted.weights @ (drawn.data.p_alive * drawn.data.p_ten_own) == pytest.approx(270)
    assert owners(weighted) == pytest.approx([270, 0.54])
    assert weighted.weights.sum() == pytest.approx(600, rel=0.03)
    assert not any("same variables" in note for note in weighted.warnings)


def test_targets_are_met_without_the_frame(drawn):
    alone = {"data": drawn.data, "weight": "design_weight"}
    assert owners(sy.calibrate(**alone, targets=OWNERS)) == pytest.approx([270, 0.54])
    assert owners(sy.calibrate(**alone, targets=SHARES)) == pytest.approx([270, 0.54], rel=0.02)


@pytest.mark.parametrize("framed", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"method": "raking"}, {"on_missing": "skip"}, {"population": 600}]
)
def test_targets_for_a_static_column_count_the_households_that_exist(
    drawn, framed, options, tmp_path
):
    given = {"data": drawn} if framed else {"data": drawn.data, "weight": "design_weight"}
    percent = pd.DataFrame({"variable": "area", "level": ["A", "B"], "percent": [40, 60]})
    for targets, rel in ((LIVING, 1e-6), (percent, 0.02)):
        weighted = sy.calibrate(**given, targets=targets, **options)
        found = (weighted.weights * drawn.data.p_alive).groupby(drawn.data.area).sum()
        assert found.tolist() == pytest.approx([200, 300], rel=rel)
        assert owners(weighted) == pytest.approx([270, 0.54], rel=0.03)
    if framed and not options:
        weighted.save(tmp_path / "weighted")
        assert owners(tmp_path / "weighted") == pytest.approx(owners(weighted))


def test_a_population_that_leaves_no_room_for_the_vanished_is_refused(drawn):
    for targets in (OWNERS, OWNERS | LIVING, LIVING):
        with pytest.raises(sy.SteelyardError, match="only 500 for all rows"):
            sy.calibrate(drawn, targets=targets, population=500)


def test_the_advice_of_estimate_leads_to_the_share_through_folders(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.save("frame")
    sy.sample("frame", method="cube", n=120, on="ten", seed=1).save("drawn")
    sy.calibrate("drawn", on="ten", frame="frame").save("weighted")
    assert "the mean of p_ten_*" in " ".join(sy.estimate("weighted", proportion="ten").warnings)
    found = sy.estimate("weighted", mean="p_ten_*", ratio="p_ten_own/p_alive").data
    assert found.estimate.tolist() == pytest.approx([0.54, 0.46, 0.54])
    assert found.se.max() < 1e-6


@pytest.mark.parametrize("calibrate", [{"on": "ten"}, {"targets": OWNERS}])
def test_compare_is_unbiased(calibrate):
    study = {"seed": 1, "simulate": STEP, "sample": {"n": 200}, "calibrate": calibrate}
    study["estimate"] = {"proportion": "ten", "total": "one", "derive": {"one": "id >= 0"}}
    study["compare"] = {"replicates": 200, "populations": 10, "calibrate": ["none", "chi2"]}
    table = sy.compare(study).data.query("level != 'rent'")
    assert table.truth.tolist() == pytest.approx([500, 0.54] * 2)
    assert (table.bias.abs() < 0.015 * table.truth).all()


@pytest.mark.parametrize("methods", [[{}, "carry-forward"], ["carry-forward", {}]])
def test_simulators_are_compared_though_only_one_lets_households_vanish(methods):
    study = {"seed": 1, "simulate": STEP, "sample": {"n": 200}, "calibrate": {"on": "ten"}}
    study["estimate"] = {"proportion": "ten"}
    study["compare"] = {"replicates": 100, "simulate": methods, "score": "estimates"}
    table = sy.compare(study).data.query("level == 'own'")
    assert table.truth.nunique() == 1
    assert (table.failures == 0).all()
    assert (table.bias.abs() < 0.015).all()


def test_answers_meet_the_targets_once_the_vanished_are_left_out(frame, drawn):
    truth = frame.replicate_frame(0)
    answers = {"data": drawn.data.assign(ten=truth.ten, alive=truth.alive)}
    answers |= {"weight": "design_weight"}
    weighted = sy.calibrate(**answers, targets=OWNERS, respondent="alive")
    assert sy.estimate(weighted, proportion="ten").data.estimate[0] == pytest.approx(0.54)
    assert weighted.weights.sum() == pytest.approx(500)
    kept = sy.calibrate(**answers, targets=LIVING)
    assert (kept.weights * kept.data.alive).groupby(kept.data.area).sum().tolist() == pytest.approx(
        [200, 300]
    )
    rows = sy.calibrate(**answers, targets={"area": {"a": 300, "b": 300}})
    assert rows.weights.sum() == pytest.approx(600)
    assert "rows whose alive is 0 count" in " ".join(rows.warnings)
