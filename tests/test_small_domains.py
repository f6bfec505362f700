"""Many small domains take a route of their own, which must agree with a pass over all rows."""

import numpy as np
import pandas as pd
import pytest

import steelyard as sy
from steelyard.design.sparse import SparseVariance
from steelyard.steps.calibrate.target_table import long_form
from steelyard.steps.estimate import small_domains, variance

CLUSTERED = {"weight": "w", "strata": "stratum", "cluster": "psu"}
STATISTICS = {"total": "y", "mean": "y", "ratio": "y/x", "proportion": "kind", "quantile": "x"}


@pytest.fixture(scope="module")
def people():
    rng, count = np.random.default_rng(4), 2400
    home = np.arange(count) // 2
    return pd.DataFrame(
        {
            "home": home,
            "psu": home // 10,
            "stratum": home // 30,
            "lonely": np.minimum(home // 10, 6),
            "psus": 8,
            "rows": 50,
            "area": rng.integers(0, 90, count // 2)[home],
            "wave": rng.choice(["a", "b"], count // 2)[home],
            "kind": rng.choice(["p", "q", "r"], count),
            "answered": rng.random(count) < 0.8,
            "w": rng.lognormal(2, 0.5, count // 2)[home],
            "x": rng.gamma(3, 2, count),
            "y": np.where(rng.random(count) < 0.05, np.nan, rng.normal(50, 9, count)),
            "rent": rng.gamma(3, 2, count // 2)[home],
        }
    )


def assert_routes_agree(monkeypatch, survey, **options):
    options = {"by": "area"} | options
    expected, found, quick = sy.estimate(survey, **options).data, [], SparseVariance.__call__
    monkeypatch.setattr(small_domains, "_LEAST_WORK", 0)
    monkeypatch.setattr(variance, "_CHUNK", 5000)
    monkeypatch.setattr(
        SparseVariance, "__call__", lambda *given: found.append(quick(*given)) or found[-1]
    )
    pd.testing.assert_frame_equal(sy.estimate(survey, **options).data, expected, rtol=1e-8)
    assert np.isfinite(np.concatenate(found)).any()


@pytest.mark.parametrize(
    "design",
    [
        {"weight": "w"},
        CLUSTERED | {"difference": "wave", "where": "x > 1"},
        CLUSTERED | {"fpc": ["psus", "rows"]},
        CLUSTERED | {"strata": "lonely", "single_psu": "adjust"},
        CLUSTERED | {"strata": "lonely", "single_psu": "average"},
    ],
)
def test_declared_designs(monkeypatch, people, design):
    assert_routes_agree(monkeypatch, people, **STATISTICS, **design)


def test_households(monkeypatch, people):
    assert_routes_agree(monkeypatch, people, mean="rent", per="home", **CLUSTERED)


@pytest.mark.parametrize("method", ["pps", "systematic", "poisson"])
def test_drawn_designs_after_an_avoided_sample(monkeypatch, people, method):
    earlier = sy.sample(people, n=[10, 5], cluster="psu", seed=1)
    drawn = sy.sample(
        people, method=method, n=[70, 12], cluster="psu", size="x", avoid=earlier, seed=2
    )
    assert_routes_agree(monkeypatch, drawn, **STATISTICS)


def test_a_variance_far_below_its_terms_keeps_its_digits(monkeypatch, people):
    data = people.assign(y=people.x + np.where(people.stratum % 2, 1e7, 0))
    assert_routes_agree(monkeypatch, data, total="y", strata="stratum", by="stratum")


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "mean-one"},
        {"method": "chi2", "q": "rent"},
        {"by": "wave", "respondent": "answered"},
        {"same_within": "home"},
    ],
)
def test_calibrations(monkeypatch, people, options):
    targets = {"kind": {"p": 7000, "q": 6500, "r": 6600}, "x": 121_000}
    design = CLUSTERED | {"fpc": ["psus", "rows"]}
    weighted = sy.calibrate(people, targets=targets, **design, **options)
    assert_routes_agree(monkeypatch, weighted, difference="wave", **STATISTICS)


@pytest.mark.parametrize("by", [[], ["wave"]])
def test_nonresponse_and_then_totals_for_each_domain(monkeypatch, people, by):
    design = CLUSTERED | {"fpc": ["psus", "rows"]}
    adjusted = sy.calibrate(people, respondent="answered", on=["kind", "x"], by=by, **design)
    weighted = sy.calibrate(adjusted, targets={"area": dict.fromkeys(range(90), 220)})
    assert_routes_agree(monkeypatch, weighted, **STATISTICS)


@pytest.mark.parametrize("rows", [3, 4])
@pytest.mark.parametrize(
    "options", [{"scale": "mean-one"}, {"respondent": "answered"}, {"same_within": "home"}]
)
def test_percentages_with_no_population_size(monkeypatch, people, rows, options):
    margin = pd.DataFrame({"variable": "kind", "level": ["p", "q", "r"], "percent": [35, 32, 33]})
    targets = pd.concat([margin, pd.DataFrame({"variable": ["x"], "total": 60_000})])
    design = CLUSTERED | {"fpc": ["psus", "rows"]}
    weighted = sy.calibrate(people, targets=targets[:rows], by="wave", **design, **options)
    assert_routes_agree(monkeypatch, weighted, **STATISTICS)


@pytest.mark.parametrize("cluster", ["psu", "home", []])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "ridge"},
        {"respondent": "answered"},
        {"same_within": "home"},
        {"by": "wave"},
        {"on": ["rare"], "frame": True},
    ],
)
def test_leave_one_out_residuals(monkeypatch, people, options, cluster):
    people = people.assign(rare=np.where(people["home"] == 3, "one home", people["wave"]))
    targets = {"kind": {"p": 7000, "q": 6500, "r": 6600}, "x": 121_000}
    if options.get("frame"):
        options, targets = options | {"frame": pd.concat([people] * 8)}, None
    if "by" in options:
        targets = long_form(targets).merge(pd.DataFrame({"wave": ["a", "b"]}), how="cross")
    weighted = sy.calibrate(people, targets=targets, weight="w", cluster=cluster, **options)
    monkeypatch.setattr(variance.Linearized, "_variance", left_out_alone)
    monkeypatch.setattr(variance.Linearized, "_sparse_chains", left_out_chain)
    assert_routes_agree(monkeypatch, weighted, residuals="leave-one-out", **STATISTICS)


def left_out_alone(self, influence):
    """Without the floor of the plain residuals, which would hide half of any error."""
    return self.weighting.variance(influence, self.left_out)


def left_out_chain(self):
    return [[link.sparse() for link in self.left_out]]


def test_leave_one_out_after_two_calibrations(monkeypatch, people):
    adjusted = sy.calibrate(people, respondent="answered", on=["kind", "x"], **CLUSTERED)
    weighted = sy.calibrate(adjusted, targets={"wave": {"a": 9000, "b": 11_000}})
    assert_routes_agree(monkeypatch, weighted, residuals="leave-one-out", **STATISTICS)
