"""R survey's answers on a two-stage sample of the ACS households; `data/r_answers.R` makes them."""

import io
import json
import subprocess

import numpy as np
import pandas as pd
import pytest

import steelyard as sy
from conftest import DATA, ROOT, RSCRIPT, needs_r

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


MORE = json.loads((DATA / "r_more.json").read_text())


def weighted(name, data=DATA / "two_stage.csv", **changes):
    return sy.calibrate(data, tolerance=1e-12, **CASES[name]["calibrate"] | changes)


def figures(table):
    return table[["estimate", "se"]].squeeze().to_dict()


def test_a_subpopulation():
    found = sy.estimate(
        weighted("stages-raking"), mean="income", where="persons > 1 and head_age != '65+'"
    )
    assert figures(found.data) == pytest.approx(MORE["where"], rel=1e-8)


@pytest.mark.parametrize(
    ("answer", "case", "variance"),
    [
        ("difference", "stages-none", None),
        ("replicated_difference", "clusters-raking", "jackknife"),
    ],
)
def test_a_difference(answer, case, variance):
    table = sy.estimate(
        weighted(case), mean="income", difference="dwelling", variance=variance
    ).data
    assert figures(table[table.dwelling == "single - multi"]) == pytest.approx(
        MORE[answer], rel=1e-8
    )


@pytest.mark.parametrize("rule", ["certainty", "adjust", "average"])
def test_strata_of_one_unit(rule):
    data = pd.read_csv(DATA / "two_stage.csv")
    data["stratum"] = data.zone.where(data.zone.isin(data.zone.unique()[:2]), data.county)
    design = {"weight": "weight", "strata": "stratum", "cluster": "zone", "single_psu": rule}
    found = sy.estimate(data, total="income", **design)
    assert figures(found.data) == pytest.approx(MORE[rule], rel=1e-8)
    assert f"treated as {rule}" in found.warnings[0]
    if rule != "adjust":
        replicated = sy.estimate(data, total="income", variance="jackknife", **design)
        assert figures(replicated.data) == pytest.approx(MORE[rule], rel=1e-8)


@pytest.mark.parametrize("method", ["none", "chi2", "raking"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ACS", {"variance": "sdr"}),
        ("bootstrap", {"variance": "bootstrap"}),
        ("Fay", {"variance": "brr", "fay": 0.3}),
    ],
)
def test_supplied_replicate_weights_some_negative_are_calibrated_again(kind, options, method):
    data = pd.read_csv(DATA / "two_stage.csv")
    i, r = np.arange(1, len(data) + 1)[:, None], np.arange(1, 21)
    made = pd.DataFrame(
        data[["weight"]].to_numpy() * (1 + 1.01 * np.sin(i * i * r + r))
    ).add_prefix("rw")
    survey = weighted(f"plain-{method}", data.join(made), replicate_weights="rw*")
    assert (made < 0).any(axis=None)
    found = sy.estimate(survey, mean="income", **options)
    assert figures(found.data) == pytest.approx(MORE[f"{kind}-{method}"], rel=1e-8)


@needs_r
def test_the_page_for_users_of_r_gives_the_same_figures_in_both(monkeypatch):
    monkeypatch.chdir(ROOT)
    page, names = (ROOT / "docs/from-r-survey.md").read_text(encoding="utf-8"), {}
    in_r, in_python = (page.split(f"```{word}\n")[1].split("```")[0] for word in ("r", "python"))
    exec(in_python, names)
    code = in_r.replace("\n", " ; ") + "write.csv(incomes)"
    printed = subprocess.run([RSCRIPT, "-e", code], capture_output=True, text=True, check=True)
    theirs = pd.read_csv(io.StringIO(printed.stdout), index_col="head_age")
    ours = names["incomes"].set_index("head_age").loc[theirs.index]
    assert ours[["estimate", "se"]].to_numpy() == pytest.approx(theirs[["income", "se"]].to_numpy())
