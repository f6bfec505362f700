"""Ridge, principal components and entropy priors against answers solved in 40-digit arithmetic."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad

import steelyard as sy
from conftest import DATA, ROOT
from steelyard_plugins.calibrators.priors import langevin

GOLDEN = json.loads((DATA / "highdim.json").read_text())
CASES = {case["id"]: case for case in GOLDEN["cases"]}


def table(rows):
    return pd.DataFrame(rows).add_prefix("x")


def calibrated(case, **changes):
    given, method = case["params"], case["method"]
    data = GOLDEN["data"][given["data"]]
    x = table(data["x"])
    options = {"targets": dict(zip(x, data.get("totals", x.sum()), strict=True))}
    survey = (x.iloc[data["sample"]] if "sample" in data else x).assign(
        d=data["d"], y=data.get("y")
    )
    if method == "mem":
        options |= {key: given.get(key) for key in ("prior", "shape", "support", "probabilities")}
        options["q"] = "d" if given["q"] == "d" else None
        options["bounds"] = (given["lower"], given["upper"]) if "lower" in given else None
    else:
        options["exact"] = [f"x{j}" for j in given["exact"]]
    if method == "pc":
        options |= {"targets": None, "on": "x*", "numeric": "x*", "frame": x}
        options |= {"components": given["r"], "axes": given["axes"]}
    if method == "ridge":
        options["population"] = data.get("N", len(x)) if given["intercept"] else None
        options |= {"penalty": given.get("lam"), "standardize": given["standardise"]}
        options["distance"] = given.get("distance", "chi2")
    return sy.calibrate(survey, method=method, weight="d", tolerance=1e-12, **options | changes)


@pytest.mark.parametrize("name", CASES)
def test_golden_weights(name):
    case = CASES[name]
    found = calibrated(case)
    assert found.weights.tolist() == pytest.approx(case["weights"], rel=1e-9)
    if "eigenvalues" in case:
        variances = found.diagnostics["components"]["variance"].tolist()
        assert variances == pytest.approx(case["eigenvalues"], rel=1e-9)
    if "lam" in case:
        assert found.diagnostics["tuning"]["penalty"].item() == pytest.approx(case["lam"], rel=1e-9)


def test_golden_leave_one_out_residuals_and_their_standard_error():
    case, data = CASES["ridge-intercept"], GOLDEN["data"]["frame"]
    x, d = (
        sy.Auxiliaries.of(np.array(data["x"])[data["sample"]]).with_constant(),
        np.array(data["d"]),
    )
    left_out = sy.Regression(x, d, np.array([0] + [25.0] * 5)).left_out(np.arange(9))
    assert left_out.leverage == pytest.approx(case["leverage"], rel=1e-9)
    assert left_out.residuals(np.array(data["y"])) == pytest.approx(case["loo_residuals"], rel=1e-9)
    result = sy.estimate(calibrated(case), total="y")
    scores = d * 24 / d.sum() * case["loo_residuals"]
    assert result.data["se"].item() == pytest.approx(3 * scores.std(ddof=1), rel=1e-9)
    assert result.diagnostics["variance"]["residuals"].item() == "leave-one-out"


@pytest.mark.parametrize("want", GOLDEN["langevin"], ids=lambda want: str(want["z"]))
def test_golden_langevin_function(want):
    for sign in (1, -1):
        value, slope = langevin(np.array([sign * want["z"]], dtype=float))
        assert (value[0], slope[0]) == pytest.approx(
            (sign * want["langevin"], want["derivative"]), rel=1e-9, abs=0
        )
    integral = quad(lambda z: langevin(np.array([z]))[0][0], 0, want["z"], epsabs=0, epsrel=1e-11)[
        0
    ]
    assert integral == pytest.approx(want["log_sinhc"], rel=1e-9, abs=0)


@pytest.fixture(scope="module")
def meters():
    return pd.read_parquet(ROOT / "examples/data/meters.parquet")


@pytest.mark.parametrize("n", [150, 600])
def test_the_positive_rules_stop_just_before_a_negative_weight(meters, n):
    drawn = sy.sample(meters, n=n, seed=3)
    for axes in ("population", "sample"):
        found = sy.calibrate(drawn, method="pc", on="x*", axes=axes)
        count, path = found.diagnostics["tuning"]["components"].item(), found.diagnostics["path"]
        more = sy.calibrate(drawn, method="pc", on="x*", axes=axes, components=count + 1)
        assert more.weights.min() < 0 < found.weights.min()
        assert (path["share_positive"][: count + 2] == 1).tolist() == [True] * (count + 1) + [False]
        assert path["spread"][count] == pytest.approx(
            found.weights.std(ddof=0) / found.weights.mean()
        )
    found = sy.calibrate(drawn, method="ridge", on="x*", penalty="positive")
    penalty = found.diagnostics["tuning"]["penalty"].item()
    less = sy.calibrate(drawn, method="ridge", on="x*", penalty=0.99 * penalty, distance="chi2")
    assert less.weights.min() < 0 < found.weights.min()
    assert found.diagnostics["path"]["imbalance"].is_monotonic_decreasing


def test_all_components_or_no_penalty_is_full_calibration(frame):
    drawn = sy.sample(frame, n=300, seed=1)
    on = {"on": ["tenure", "size", "income", "persons"], "numeric": "persons"}
    full = sy.calibrate(drawn, method="chi2", **on).weights.tolist()
    pc = sy.calibrate(drawn, method="pc", components=5, exact="income", **on)
    ridge = sy.calibrate(drawn, method="ridge", penalty=1e-5, distance="chi2", **on)
    assert pc.weights.tolist() == pytest.approx(full, rel=1e-5)
    assert ridge.weights.tolist() == pytest.approx(full, rel=1e-5)


@pytest.mark.parametrize("method", ["ridge", "pc"])
def test_exact_variables_are_met_and_the_misses_of_the_rest_are_shown(meters, method):
    drawn = sy.sample(meters, n=200, seed=1)
    found = sy.calibrate(
        drawn,
        method=method,
        on=["x*", "week"],
        categorical="week",
        exact=["week", "x00[12]"],
        bounds=(0.1, 3),
    )
    targets = found.diagnostics["targets"]
    assert targets["variable"][~targets["soft"]].nunique() == 4
    assert targets["relative_miss"][~targets["soft"]].max() < 1e-8 < targets["relative_miss"].max()
    assert (found.weights / drawn.weights).between(0.1 - 1e-9, 3 + 1e-9).all()
    assert "largest miss" in " ".join(repr(found).split())


def test_a_margin_implies_the_population_size_which_ridge_meets(survey, targets):
    found = sy.calibrate(survey, method="ridge", targets=targets | {"hours": 30_000})
    assert found.weights.sum() == pytest.approx(1000)
    assert found.weights @ survey.hours != pytest.approx(30_000)


def test_ridge_errors_follow_bounds_and_not_the_scale_of_weights_or_q(meters):
    data = sy.sample(meters, n=300, seed=1).data

    def se(data, **options):
        found = sy.calibrate(
            data, method="ridge", on="x00*", frame=meters, weight="design_weight", **options
        )
        return sy.estimate(found, mean="y_mon").data["se"].item()

    plain = sy.estimate(data, mean="y_mon", weight="design_weight").data["se"].item()
    assert se(data) < 0.85 * plain < se(data, bounds=(0.999, 1.001))
    assert se(data.assign(design_weight=1)) == pytest.approx(se(data), rel=0.05)
    assert se(data.assign(q=1e-3), q="q") == pytest.approx(se(data))


def test_pc_takes_fewer_components_within_bounds_and_keeps_its_count_in_replicates(meters):
    drawn = sy.sample(meters, n=150, seed=1)
    free, bounded = (
        sy.calibrate(drawn, method="pc", on="x*", bounds=b) for b in (None, (0.8, 1.2))
    )
    counts = [found.diagnostics["tuning"]["components"].item() for found in (free, bounded)]
    assert counts[1] < counts[0]
    fixed = sy.calibrate(drawn, method="pc", on="x*", components=counts[0])
    assert free.replicate_weights("jackknife", 10).equals(fixed.replicate_weights("jackknife", 10))


def test_pc_on_respondents_has_linearized_errors_near_the_jackknifes(meters):
    drawn = sy.sample(meters.assign(told=meters.index % 2), n=400, seed=1).data
    found = sy.calibrate(
        drawn, method="pc", on="x0[0-4]*", components=3, respondent="told", weight="design_weight"
    )
    one, other = (
        sy.estimate(found, mean="y_mon", variance=v).data["se"].item()
        for v in ("linearized", "jackknife")
    )
    assert one == pytest.approx(other, rel=0.1)


def test_a_soft_target_that_is_far_off_is_pointed_out(survey, targets):
    found = sy.calibrate(survey, method="pc", targets=targets | {"hours": 2.6e7}, weight="w")
    assert "miss hours by over 30%" in found.warnings[0]


def test_gogas_table():
    changes = {"compare.replicates": 60, "compare.calibrate": ["chi2", "ridge", "pc"]}
    table = sy.compare(ROOT / "examples/meters.toml", changes).data
    scores = table.groupby("calibrate")[["relative_mse", "coverage", "negative_weights"]].mean()
    assert scores.loc[["ridge", "pc"], "relative_mse"].max() < 0.65
    assert scores["negative_weights"].tolist() == pytest.approx([0.23, 0, 0], abs=0.02)
    assert scores["coverage"].min() > 0.88


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("ridge-partial", {"exact": "x9"}, "not among the targets"),
        ("ridge-partial", {"penalty": "positive", "distance": "raking"}, "for the chi2 distance"),
        ("ridge-partial", {"bounds": "tightest"}, "cannot work to the tightest"),
        ("ridge-partial", {"bounds": (0.99, 1.01)}, "cannot be met within bounds"),
        ("pc-r1", {"components": 6}, "only 5 components"),
        ("pc-r1", {"frame": None, "on": None, "numeric": None, "population": 24}, "need a frame"),
        ("mem-poisson", {"shape": 2}, "belongs to the gamma"),
        ("mem-poisson", {"prior": "uniform"}, "give bounds"),
        ("mem-discrete", {"support": [1.1, 2, 3]}, "both sides of 1"),
        ("mem-discrete", {"probabilities": [0.5, 0.5]}, "one probability for each"),
    ],
)
def test_refusals(name, changes, message):
    with pytest.raises(sy.SteelyardError, match=message):
        calibrated(CASES[name], **changes)
