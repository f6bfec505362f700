import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import KNeighborsRegressor

import steelyard as sy


@pytest.fixture(scope="module")
def curved():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((4000, 2)), columns=["a", "b"])
    frame["y"] = (
        2 * np.sin(2 * np.pi * frame.a) + 12 * (frame.b - 0.5) ** 2 + rng.normal(0, 0.5, 4000)
    )
    return frame.assign(other=np.cos(9 * frame.b) + rng.normal(0, 0.1, 4000))


def compared(frame, entry, replicates, **estimate):
    study = {
        "seed": 1,
        "sample": {"data": frame, "n": 200},
        "calibrate": {"on": ["a", "b"]},
        "estimate": estimate,
        "compare": {
            "replicates": replicates,
            "calibrate": ["chi2", {"method": "amem", "outcome": "y"} | entry],
        },
    }
    return sy.compare(study).data.query("calibrate != 'chi2'").set_index("variable")


def test_amem_finds_the_curve_and_is_honest_about_other_variables(curved):
    scores = compared(curved, {}, 300, mean=["y", "other"])
    assert scores["relative_mse"]["y"] < 0.25
    assert scores["coverage"].between(0.92, 0.98).all()


def test_amem_equals_a_direct_computation(curved):
    drawn = sy.sample(curved, n=120, seed=4)
    x = (curved[["a", "b"]] - curved[["a", "b"]].mean()) / curved[["a", "b"]].std(ddof=0)
    hinges = [
        np.maximum(x[c] - knot, 0) for c in x for knot in x[c].quantile(np.arange(1, 11) / 11)
    ]
    basis = np.column_stack([np.ones(4000), x, *hinges])
    z, y = basis[drawn.weights.index], drawn.data.y.to_numpy()

    def smoother(penalty):
        return np.linalg.solve(z.T @ z + np.diag([0] * 3 + [penalty] * 20), z.T)

    def error(penalty):
        hat = z @ smoother(penalty)
        return (((y - hat @ y) / (1 - hat.diagonal())) ** 2).sum()

    predicted = basis @ smoother(min(10 ** np.arange(-3, 4.1, 0.5), key=error)) @ y
    wanted = sy.calibrate(
        drawn.data.assign(p=predicted[drawn.weights.index]),
        weight="design_weight",
        targets={"p": predicted.sum()},
        population=4000,
    )
    found = sy.calibrate(drawn, method="amem", on=["a", "b"], outcome="y")
    assert found.weights.tolist() == pytest.approx(wanted.weights.tolist(), rel=1e-6)


def test_a_learner_that_memorizes_is_cross_fitted(curved):
    learner = KNeighborsRegressor(1)
    scores = compared(curved, {"learner": learner}, 120, mean="y")
    assert scores["relative_mse"].item() < 0.5
    assert scores["coverage"].item() > 0.9
    assert not hasattr(learner, "n_samples_fit_")


def test_a_random_learner_follows_the_seed_and_blanks_are_predicted(curved):
    drawn = sy.sample(curved.assign(y=curved.y.where(curved.index % 5 > 0)), n=100, seed=1)
    options = {
        "method": "amem",
        "on": ["a", "b"],
        "outcome": "y",
        "learner": ExtraTreesRegressor(5),
    }
    first, again, other = (sy.calibrate(drawn, seed=seed, **options).weights for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_amem_refuses_other_targets_and_a_folder_cannot_hold_a_learner(curved, tmp_path):
    drawn, options = (
        sy.sample(curved, n=100, seed=1),
        {"method": "amem", "on": ["a", "b"], "outcome": "y"},
    )
    with pytest.raises(sy.SteelyardError, match="differ from its totals"):
        sy.calibrate(drawn, targets={"a": 2500}, **options)
    sy.calibrate(drawn, learner=KNeighborsRegressor(), **options).save(tmp_path)
    with pytest.raises(sy.SteelyardError, match="learner was an object given from Python"):
        sy.estimate(tmp_path, mean="y")


def test_amem_needs_a_frame(survey, targets):
    with pytest.raises(sy.SteelyardError, match="give on and a frame"):
        sy.calibrate(survey, method="amem", outcome="spend", targets=targets)


@pytest.mark.parametrize("distance", ["chi2", "raking", "logit"])
def test_instrument_weights_have_their_form_and_exact_standard_errors(survey, distance):
    data = survey.head(40).assign(z=lambda d: d.hours + d.spend / 4)
    options = {
        "targets": {"hours": 12_000},
        "population": 450,
        "instruments": "z",
        "distance": distance,
    }
    options |= {"method": "instrument", "weight": "w", "tolerance": 1e-12}
    options["bounds"] = (0.2, 3) if distance == "logit" else None
    found = sy.calibrate(data, **options)
    g = found.weights / data.w
    u = {"chi2": g, "raking": np.log(g), "logit": np.log((g - 0.2) / (3 - g))}[distance]
    assert abs(u.corr(data.z)) == pytest.approx(1)
    assert found.weights @ data.hours == pytest.approx(12_000)

    def total(weights):
        return sy.calibrate(data.assign(w=weights), **options).weights @ data.spend

    scores = [(total(data.w + h) - total(data.w - h)) / 2e-4 for h in 1e-4 * np.diag(data.w)]
    se = sy.estimate(found, total="spend").data["se"].item()
    assert se == pytest.approx(np.std(scores, ddof=1) * np.sqrt(40), rel=1e-5)


def test_instruments_may_be_categories_and_must_match_the_targets_in_number(survey, targets):
    options = {"targets": targets, "weight": "w"}
    own = sy.calibrate(survey, method="instrument", instruments=["age", "sex"], **options)
    assert own.weights.tolist() == pytest.approx(
        sy.calibrate(survey, method="chi2", **options).weights.tolist()
    )
    with pytest.raises(
        sy.SteelyardError, match="4 independent targets but 2 independent instruments"
    ):
        sy.calibrate(survey, method="instrument", instruments="spend", **options)
