"""The reference cases: R survey's answers on data that cannot be shipped."""

import json

import numpy as np
import pandas as pd
import pytest

import steelyard as sy
from conftest import SHARED, needs_shared

GOLDEN = SHARED / "cases/calibration/golden.json"
CASES = json.loads(GOLDEN.read_text()) if GOLDEN.exists() else [{"id": "absent", "options": {}}]
CASES = [case for case in CASES if "trim" not in case["options"]]
METHODS = {"linear": "chi2", "poststratify": "chi2", "truncated": "chi2"}


def joined(value):
    return "*".join(value) if isinstance(value, list) else value


def calibrated(case):
    data = pd.read_csv(SHARED.parent / case["data"])
    design, given = case["design"], case["options"]
    options = {"bounds": given.get("bounds"), "same_within": given.get("equal_within")}
    if "q_is_inverse_of" in given:
        data["q"], options["q"] = 1 / data[given["q_is_inverse_of"]], "q"
    method = METHODS.get(case["method"], case["method"])
    if "instruments" in given:
        options |= {"instruments": given["instruments"][1:], "numeric": "ell", "distance": method}
        method = "instrument"
    rows = [(joined(t["variable"]), joined(t["level"]), t["value"]) for t in case["targets"]]
    if named := [row for row in rows if row[0]]:
        options["targets"] = pd.DataFrame(named, columns=["variable", "level", "total"])
    return data, sy.calibrate(
        data,
        method=method,
        population=next((total for name, _, total in rows if not name), None),
        weight=design["weight"],
        strata=design["strata"],
        cluster=design["clusters"],
        fpc=design["fpc"],
        tolerance=1e-11,
        **options,
    )


@needs_shared
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_golden_case(case):
    expected = case["expected"]
    if "error" in expected:
        with pytest.raises(sy.SteelyardError, match="bounds"):
            calibrated(case)
        tightest = calibrated(case | {"options": {"bounds": "tightest"}})[1].diagnostics["bounds"]
        least = expected["smallest_feasible_max_abs_ratio_minus_one"]
        assert least < tightest["upper"].item() - 1 < 1.002 * least
        return
    data, survey = calibrated(case)
    weights = survey.weights.to_numpy()
    ratios = weights / data[case["design"]["weight"]]
    lower, upper = case["options"].get("bounds", [0, 0])
    found = {
        "n": len(weights),
        "sum": weights.sum(),
        "min": weights.min(),
        "max": weights.max(),
        "first5": weights[:5],
        "sum_of_squares": weights @ weights,
        "ratio_min": ratios.min(),
        "ratio_max": ratios.max(),
        "n_negative": (weights < 0).sum(),
        "n_at_lower": np.isclose(ratios, lower, rtol=1e-9).sum(),
        "n_at_upper": np.isclose(ratios, upper, rtol=1e-9).sum(),
    }
    for key, value in expected["weights"].items():
        np.testing.assert_allclose(found[key], value, rtol=case["rtol"], err_msg=key)
    for want in expected["estimates"]:
        variable = "/".join(filter(None, [want["variable"], want.get("denominator")]))
        table = sy.estimate(
            survey,
            **{want["statistic"]: variable},
            at=want.get("p"),
            by=want.get("by"),
            variance="jackknife" if str(case["variance"]).startswith("JK") else None,
        ).data
        if "level" in want:
            table = table[table["level"] == want["level"]]
        if "by" in want:
            table = table[table[want["by"]] == want["domain"]]
        (row,) = table.itertuples()
        assert row.estimate == pytest.approx(want["value"], rel=case["rtol"]), want
        if case["variance"]:
            assert row.se == pytest.approx(want["se"], rel=case["rtol"]), want
        if "ci95" in want:
            np.testing.assert_allclose([row.lower, row.upper], want["ci95"], rtol=case["rtol"])
