"""R survey's answers on a two-stage sample of the ACS households; `data/r_answers.R` makes them."""

import json

import pytest

import steelyard as sy
from conftest import DATA

CASES = json.loads((DATA / "r_answers.json").read_text())["cases"]
KEYS = ["statistic", "variable", "level", "tenure"]


@pytest.mark.parametrize("name", CASES)
def test_same_weights_estimates_and_errors_as_r(name):
    case = CASES[name]
    survey = sy.calibrate(DATA / "two_stage.csv", tolerance=1e-12, **case["calibrate"])
    assert (survey.weights**2).sum() == pytest.approx(case["squares"], rel=1e-8)
    table = sy.estimate(
        survey,
        total="income",
        mean=["income", "reported"],
        ratio="income/persons",
        proportion=["vehicles", "dwelling"],
        quantile="income",
        at=[0.25, 0.5],
        by="tenure",
        variance=case["variance"],
    ).data
    table = table.fillna({"level": "", "tenure": ""}).set_index(KEYS)
    assert len(case["estimates"]) >= 12
    for want in case["estimates"]:
        row = table.loc[tuple(want.get(key, "") for key in KEYS)]
        figures = {key: value for key, value in want.items() if key not in KEYS}
        assert row[list(figures)].to_dict() == pytest.approx(figures, rel=1e-7), want
