"""Coming back from the field with a file of interviews."""

import numpy as np
import pandas as pd
import pytest

import steelyard as sy

JOIN = {"id": "id", "respondent": "interviewed", "on": "tenure"}


@pytest.fixture(scope="module")
def drawn(frame):
    listed = frame[["id", "zone", "tenure", "persons"]].assign(id=frame.id.map("{:06d}".format))
    return sy.sample(listed, method="pps", n=[20, 8], cluster="zone", size="persons", seed=1)


@pytest.fixture
def interviews(frame, drawn):
    rows = frame.loc[drawn.data.index, ["id", "income", "head_age"]]
    return rows.sample(frac=0.75, random_state=1)


def test_it_equals_a_merge_by_hand_and_survives_its_folder(drawn, interviews, cli, tmp_path):
    drawn.save("drawn")
    interviews.to_csv("interviews.csv", index=False)  # whose ids have lost their leading zeros
    joined = "--interviews interviews.csv --id id --respondent interviewed"
    assert cli(f"calibrate drawn {joined} --on tenure --out weighted").exit_code == 0
    (tmp_path / "interviews.csv").unlink()
    by_hand = drawn.data.join(interviews.drop(columns="id"))
    by_hand.assign(answered=by_hand.income.notna()).to_csv("drawn/sample.csv", index=False)
    expected = sy.calibrate("drawn", respondent="answered", on="tenure")
    pd.testing.assert_frame_equal(
        *(sy.estimate(own, mean="income", by="head_age").data for own in ("weighted", expected))
    )


def test_the_file_is_read_in_its_own_way(drawn, interviews, tmp_path):
    interviews["income"] = np.where(interviews.id % 5, interviews.income / 8, -9)
    interviews.to_csv(path := tmp_path / "interviews.csv", sep=";", decimal=",", index=False)
    file = {"path": path, "decimal": ",", "missing": {"income": [-9]}}
    sy.calibrate(drawn, interviews=file, **JOIN).save(tmp_path / "weighted")
    known = interviews.assign(income=interviews.income.mask(interviews.income == -9))
    expected = sy.calibrate(drawn, interviews=known, **JOIN)
    pd.testing.assert_frame_equal(
        *(sy.estimate(own, mean="income").data for own in (tmp_path / "weighted", expected))
    )


def test_value_labels_come_along(drawn, interviews, tmp_path):
    coded = interviews.assign(mood=interviews.id % 2)
    coded.to_stata(tmp_path / "x.dta", value_labels={"mood": {0: "low", 1: "high"}})
    weighted = sy.calibrate(drawn, interviews=tmp_path / "x.dta", **JOIN)
    assert sy.estimate(weighted, proportion="mood").data.level.tolist() == ["low", "high"]


def test_a_column_of_the_sample_is_never_replaced(drawn, interviews):
    returned = drawn.data.loc[interviews.index].assign(persons=9, design_weight=0)
    weighted = sy.calibrate(drawn, interviews=returned, **JOIN)
    added = ["persons_interview", "interviewed", "calibrated_weight"]
    pd.testing.assert_frame_equal(weighted.data.drop(columns=added), drawn.data)
    assert any("is now persons_interview" in warning for warning in weighted.warnings)


def test_an_outcome_code_may_say_who_responded(drawn, interviews):
    interviews["outcome"] = np.where(interviews.id % 4, "complete", "refused")
    derive = {"answered": "interviewed and outcome == 'complete'"}
    weighted = sy.calibrate(
        drawn, interviews=interviews, derive=derive, **JOIN | {"respondent": "answered"}
    )
    assert (weighted.weights > 0).sum() == (interviews.outcome == "complete").sum()
    assert sy.calibrate(weighted, on="tenure").weights.sum() == pytest.approx(62_041)


def test_what_would_mislead_is_refused(drawn, interviews):
    for table, options, message in [
        (interviews, {"respondent": None}, 'respondent = "interviewed"'),
        (interviews, {"id": None}, "go together"),
        (pd.concat([interviews, interviews[:1]]), {}, "the same id is in 2 rows"),
        (interviews.assign(id=interviews.id + 100_000), {}, "is not in the sample"),
        (interviews, {"id": "zone"}, "has no column 'zone'"),
    ]:
        with pytest.raises(sy.SteelyardError, match=message):
            sy.calibrate(drawn, interviews=table, **JOIN | options)
    with pytest.raises(sy.SteelyardError, match="has no interview for"):
        sy.estimate(drawn, interviews=interviews, id="id", mean="income")


@pytest.mark.parametrize("respondent", ["eligible", "complete"])
def test_a_row_with_no_interview_must_be_marked_as_a_nonrespondent(drawn, interviews, respondent):
    options = JOIN | {"respondent": respondent, "derive": {"eligible": "persons > 0"}}
    with pytest.raises(sy.SteelyardError, match='no interview for 40 rows.*"interviewed and'):
        sy.calibrate(drawn, interviews=interviews.assign(complete=1), **options)


def test_the_id_may_be_a_list_of_columns(drawn, interviews):
    zoned = interviews.join(drawn.data.zone)
    found = sy.calibrate(drawn, interviews=zoned, **JOIN | {"id": ["zone", "id"]})
    expected = sy.calibrate(drawn, interviews=interviews, **JOIN)
    pd.testing.assert_frame_equal(found.data, expected.data)
