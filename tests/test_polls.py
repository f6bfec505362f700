"""A pollster's input: percentages in a workbook, blanks, waves and estimated targets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import steelyard as sy

SHARES = {"sex": {"F": 52, "M": 48}, "age": {"young": 30, "middle": 45, "old": 25}}
PERCENTS = pd.DataFrame(
    [(name, *pair) for name, own in SHARES.items() for pair in own.items()],
    columns=["variable", "level", "percent"],
)


def poll(rows):
    rng = np.random.default_rng(1)
    columns = {name: rng.choice(list(own), rows) for name, own in SHARES.items()}
    return pd.DataFrame(columns | {"wave": np.arange(rows) % 3, "y": rng.normal(5, 1, rows)})


def test_a_variable_may_be_named_in_a_heading_above_its_levels():
    headed = []
    for name, own in SHARES.items():
        headed += [(name, "", None), *(("", *pair) for pair in own.items()), ("", "Total", 100)]
    targets = pd.DataFrame(headed, columns=PERCENTS.columns)
    found, plain = (sy.calibrate(poll(200), targets=t).weights for t in (targets, PERCENTS))
    assert_allclose(found, plain)


def test_percentages_are_shown_as_percentages():
    lines = repr(sy.calibrate(poll(200), targets=PERCENTS)).splitlines()
    assert any(line.endswith("target %  after %") for line in lines)
    assert [line.split()[-2:] for line in lines if " young " in line] == [["30", "30"]]


def test_a_misspelt_level_is_not_told_to_merge():
    with pytest.raises(sy.SteelyardError, match="'Male'.*spell each level") as refusal:
        sy.calibrate(poll(200), targets=PERCENTS.replace("M", "Male"))
    assert "merge" not in str(refusal.value)


def test_levels_under_another_heading_are_asked_for():
    with pytest.raises(sy.SteelyardError, match="name their column level"):
        sy.calibrate(poll(200), targets=PERCENTS.rename(columns={"level": "category"}))


def test_a_warning_for_every_group_is_given_once():
    found = sy.calibrate(poll(300), targets=PERCENTS.replace(52, 52.1), by="wave")
    assert len(found.warnings) == 1
    assert "scaled to agree" in found.warnings[0]


def test_skipped_blanks_are_weighted_alike_in_small_and_large_surveys():
    small = poll(600)
    small.loc[::7, "age"], small.loc[::11, "sex"] = None, None
    large = pd.concat([small] * 10, ignore_index=True)
    options = {"targets": PERCENTS, "on_missing": "skip", "weight_bounds": (0.5, 1.4)}
    one, ten = (sy.calibrate(rows, **options) for rows in (small, large))
    assert_allclose(ten.weights[:600], one.weights, rtol=1e-6)
    shares = ten.weights.groupby(large["age"]).sum()
    assert_allclose(100 * shares[list(SHARES["age"])] / shares.sum(), [30, 45, 25], rtol=1e-7)
    se = [sy.estimate(own, mean="y").data["se"][0] for own in (one, ten)]
    assert_allclose(se[0] ** 2 * 599, se[1] ** 2 * 5999, rtol=1e-6)


@pytest.mark.parametrize("distance", ["chi2", "raking"])
def test_ridge_weighs_an_estimated_share_and_the_samples_by_their_precision(distance, tmp_path):
    rows = poll(1000)
    targets = PERCENTS[:2].assign(se=1.5)
    found = sy.calibrate(rows, targets=targets, method="ridge", distance=distance, population=5e4)
    own = (rows["sex"] == "F").mean()
    precisions = [1000 / (own * (1 - own)), 0.015**-2]
    wanted = np.average([own, 0.52], weights=precisions)
    assert_allclose(found.weights[rows["sex"] == "F"].sum() / 5e4, wanted, atol=1e-4)
    found.save(tmp_path)
    assert any("leave out the targets'" in w for w in sy.estimate(tmp_path, mean="y").warnings)


def test_targets_without_an_se_stay_exact_and_other_methods_refuse_one():
    rows, targets = poll(400), PERCENTS.assign(se=[None, None, 2, 2, 2])
    found = sy.calibrate(rows, targets=targets, method="ridge")
    assert_allclose(found.weights[rows["sex"] == "F"].sum(), 208)
    assert found.diagnostics["targets"]["soft"].sum() == 3
    for options, message in [
        ({}, "raking cannot use"),
        ({"method": "ridge", "penalty": 1}, "remove penalty"),
        ({"method": "ridge", "targets": PERCENTS.assign(se=[1, None, 2, 2, 2])}, "every level"),
    ]:
        with pytest.raises(sy.SteelyardError, match=message):
            sy.calibrate(rows, **{"targets": targets} | options)


def test_the_ridge_path_on_many_levels_passes_through_the_chosen_weights():
    rows = poll(3000).assign(town=np.arange(3000) % 600)
    totals = dict(enumerate(np.random.default_rng(2).uniform(3, 7, 600)))
    found = sy.calibrate(rows, targets={"town": totals}, method="ridge", distance="chi2")
    spread = found.weights.std(ddof=0) / found.weights.mean()
    assert_allclose(found.diagnostics["path"]["spread"][6], spread)


def test_cells_formatted_as_percentages_are_read_as_they_are_shown():
    found = sy.calibrate(poll(200), targets=PERCENTS.assign(percent=PERCENTS.percent / 100))
    assert found.weights[found.data.age == "young"].sum() == pytest.approx(60)
    assert sum("as fractions" in warning for warning in found.warnings) == 1


def test_a_level_that_the_census_lacks_can_be_skipped_as_the_refusal_says(tmp_path):
    rows, path = poll(200), tmp_path / "poll.csv"
    rows.loc[:4, "sex"] = "Other"
    rows.to_csv(path, index=False)
    with pytest.raises(sy.SteelyardError, match="as missing does"):
        sy.calibrate(path, targets=PERCENTS)
    file = {"path": path, "missing": {"sex": ["Other"]}}
    sums = sy.calibrate(file, targets=PERCENTS, on_missing="skip").weights.groupby(rows.sex).sum()
    assert sums["F"] / sums["M"] == pytest.approx(52 / 48)
