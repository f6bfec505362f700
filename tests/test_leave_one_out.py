"""Leave-one-out residuals against refitting, and when they are the default."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import steelyard as sy
from steelyard.auxiliaries.coded import Coded


@given(st.integers(0, 1000), st.sampled_from([1, 3, 30]), st.sampled_from([3, 70]), st.booleans())
def test_they_equal_refitting_without_the_cluster(seed, size, levels, penalized):
    rng = np.random.default_rng(seed)
    n = 420
    codes = (np.arange(n) % levels).astype(np.uint16)[None]
    x = Coded(codes, (levels,), rng.normal(5, 2, (n, 4)))
    clusters = np.sort(rng.integers(0, n // size, n)) if size == 3 else np.arange(n) // size
    d, y = rng.uniform(1, 4, n), rng.normal(size=n)
    penalty = np.append(np.zeros(levels), rng.uniform(0, 500, 4)) * penalized
    found, dense = sy.Regression(x, d, penalty).left_out(clusters).residuals(y), x.dense()
    for cluster in rng.choice(clusters, 4):
        own = clusters == cluster
        rest = dense[~own].T * d[~own]
        refit = np.linalg.solve(rest @ dense[~own] + np.diag(penalty), rest @ y[~own])
        assert found[own] == pytest.approx(y[own] - dense[own] @ refit)


def test_the_only_row_of_a_level_is_predicted_as_an_average_one():
    codes = np.array([[0] * 20 + [1] * 20 + [2]], dtype=np.uint16)
    y = np.array([1.0, 3] * 10 + [5.0, 7] * 10 + [100])
    found = sy.Regression(Coded(codes, (3,), np.empty((41, 0))), np.ones(41)).left_out(
        np.arange(41)
    )
    assert np.flatnonzero(found.alone).tolist() == [40]
    assert found.residuals(y)[[0, 40]] == pytest.approx([-20 / 19, 96], rel=1e-4)


def used(survey, **options):
    result = sy.estimate(survey, mean="income", **options)
    return result.diagnostics["variance"]["residuals"].item(), result.data["se"].item()


def test_the_default_changes_above_one_target_for_ten_rows(frame):
    on = ["tenure", "size", "workers", "head_age"]  # 11 independent targets
    roomy, crowded = (sy.calibrate(sy.sample(frame, n=n, seed=2), on=on) for n in (110, 109))
    assert (used(roomy)[0], used(crowded)[0]) == ("plain", "leave-one-out")
    assert used(crowded, residuals="plain")[1] < used(crowded)[1]
    assert used(roomy, residuals="leave-one-out")[1] > used(roomy)[1]


def test_they_never_give_less_than_plain_residuals_when_the_weights_are_uneven(frame):
    biased = frame.sample(100, weights=np.where(frame.tenure == "own", 1, 12), random_state=1)
    weighted = sy.calibrate(
        biased, on=["tenure", "size", "workers", "head_age"], frame=frame, method="chi2"
    )
    assert used(weighted)[0] == "leave-one-out"
    assert used(weighted)[1] == pytest.approx(used(weighted, residuals="plain")[1])


def test_a_leverage_of_one_gives_a_finite_error_and_a_warning(survey):
    survey["group"] = ["alone", *np.arange(119) // 7]
    targets = {"group": dict.fromkeys(survey.group, 50)}
    result = sy.estimate(sy.calibrate(survey, targets=targets), total="spend", by="group")
    assert 0 < result.data["se"].min() < result.data["se"].max() < 10_000
    assert any("1 row almost exactly" in warning for warning in result.warnings)


def test_a_tuned_method_without_them_gets_the_jackknife(survey):
    class Tuned:
        def calibrate(self, problem):
            return sy.Calibrated(
                problem.weights * 600 / problem.weights.sum(), lambda v: v, tuned=True
            )

    weighted = sy.calibrate(survey, method=Tuned(), population=600)
    assert (
        sy.estimate(weighted, total="spend").diagnostics["variance"]["variance"].item()
        == "jackknife"
    )
