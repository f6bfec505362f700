"""Allocation, probabilities, stages and avoidance, which the core does for every sampler."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import linprog

import steelyard as sy
from conftest import SHARED, needs_shared
from steelyard.steps.sample.allocation import inclusion, neyman, smallest


@needs_shared
def test_golden_probabilities_and_allocations():
    golden = json.loads((SHARED / "cases/sampling/golden.json").read_text())

    def chances(sizes, n):
        return inclusion(np.array(sizes, float), np.zeros(len(sizes), int), np.array([n]))

    for case in golden["inclusion"]:
        assert chances(case["size"], case["n"]) == pytest.approx(case["pi"], abs=1e-10)
    for case in golden["inclusion_frames"]:
        found = chances(pd.read_csv(SHARED.parent / case["file"])[case["size_column"]], case["n"])
        assert np.flatnonzero(found == 1).tolist() == case["certain_rows"]
        assert found[case["rows"]] == pytest.approx(case["pi_at_rows"], abs=1e-10)
    for case in golden["allocation"]:
        spreads = (np.array(case["N_h"], float) * case["S_h"]) ** 2
        found = neyman(case["n"], spreads, np.array(case["lower"]), np.array(case["upper"]))
        assert found.tolist() == case["bounded_integer"]


def allocations(upper):
    return np.array(list(itertools.product(*(range(1, top + 1) for top in upper))))


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 50)), min_size=1, max_size=4),
    st.floats(0, 1),
)
def test_neyman_is_the_best_of_all_whole_allocations(strata, share):
    upper, spreads = np.array(strata).T
    n, every = int(len(upper) + share * (upper.sum() - len(upper))), allocations(upper)
    found = neyman(n, spreads**2.0, np.ones_like(upper), upper)
    assert found.sum() == n
    assert (found <= upper).all()
    assert spreads**2 @ (1 / found) == pytest.approx(
        (1 / every[every.sum(1) == n] @ spreads**2).min()
    )


@given(st.integers(0, 10_000))
def test_the_smallest_allocation_is_the_smallest_of_all(seed):
    rng = np.random.default_rng(seed)
    upper, spreads = rng.integers(2, 25, 3), rng.lognormal(0, 2, (3, 3))
    spreads /= (spreads @ (1 / upper) * rng.uniform(1.01, 4, 3))[:, None]
    every = allocations(upper)
    found = smallest(spreads, np.ones_like(upper), upper)
    assert (spreads @ (1 / found) <= 1 + 1e-6).all()
    assert found.sum() == every[(1 / every @ spreads.T <= 1).all(axis=1)].sum(axis=1).min()


def test_cv_is_met_in_every_area(frame):
    wanted = {"income": 0.03, "persons": 0.02}
    drawn = sy.sample(frame, cv=wanted, area="tenure", strata="head_age", seed=1).data
    for tenure, part in frame.groupby("tenure"):
        strata, n = (
            part.groupby("head_age"),
            drawn[drawn.tenure == tenure].groupby("head_age").size(),
        )
        used = [
            np.sqrt((strata.size() * (strata.size() / n - 1) * strata[y].var()).sum())
            / part[y].sum()
            / cv
            for y, cv in wanted.items()
        ]
        assert 0.995 < max(used) <= 1


def test_each_allocation(frame):
    def sizes(**options):
        return sy.sample(frame, strata="head_age", **options).data.groupby("head_age").size()

    strata = frame.groupby("head_age")
    shares = strata.size() * strata.income.std()
    best = sizes(n=1000, allocation="neyman", allocate_on="income")
    assert (best - 1000 * shares / shares.sum()).abs().max() < 1
    assert set(sizes(n=402, allocation="equal")) == {100, 101}
    assert sizes(n=400, minimum=70, maximum=140).agg(["min", "max", "sum"]).tolist() == [
        70,
        140,
        400,
    ]
    given = dict(zip(shares.index, [5, 6, 7, 8], strict=True))
    assert sizes(n=given).to_dict() == given


def test_n_by_area_from_the_command_line(frame, cli):
    frame.to_csv("frame.csv", index=False)
    done = cli("sample frame.csv --area tenure --cluster zone --n Own=12,3 --n rent=8,2 --out out")
    assert done.exit_code == 0, done.output
    taken = pd.read_csv("out/sample.csv").groupby(["tenure", "zone"]).size().groupby("tenure")
    assert taken.agg(["size", "max"]).to_numpy().tolist() == [[12, 3], [8, 2]]


def test_three_stages_have_the_errors_of_the_same_design_declared(frame):
    frame = frame.assign(
        tracts=frame.tract.nunique(),
        zones=frame.groupby("tract").zone.transform("nunique"),
        homes=frame.groupby(["tract", "zone"]).id.transform("size"),
    )
    drawn = sy.sample(frame, n=[12, 4, 5], cluster=["tract", "zone"], seed=1)
    design = {
        "weight": "design_weight",
        "cluster": ["tract", "zone"],
        "fpc": ["tracts", "zones", "homes"],
    }
    pd.testing.assert_frame_equal(
        sy.estimate(drawn, total="income").data,
        sy.estimate(drawn.data, total="income", **design).data,
    )


def test_avoided_samples_share_nothing_and_stay_unbiased():
    frame = pd.DataFrame({"m": np.linspace(1, 6, 24)})
    sums = np.zeros((500, 24))
    for seed in range(500):
        first = sy.sample(frame, method="systematic", size="m", n=9, seed=seed)
        second = sy.sample(frame, n=5, avoid=first)
        third = sy.sample(frame, n=5, avoid=second).weights
        assert len({*first.weights.index, *second.weights.index, *third.index}) == 19
        sums[seed, third.index] = third
    assert np.abs((sums.mean(axis=0) - 1) / sums.std(axis=0) * 500**0.5).max() < 4


def test_avoid_in_a_study_and_from_a_folder(frame, tmp_path):
    own = {"do": "sample", "data": frame, "n": 20_000}
    study = sy.run({"labour": own, "health": own | {"avoid": "@labour"}})
    assert study["health"].weights.to_numpy() == pytest.approx(len(frame) / 20_000)
    study.save(tmp_path)
    third = sy.sample(frame, n=20_000, avoid=tmp_path)
    assert len({*study["labour"].data.id, *study["health"].data.id, *third.data.id}) == 60_000
    with pytest.raises(sy.SteelyardError, match="not drawn from"):
        sy.sample(frame[1:], n=5, avoid=tmp_path)
    certain = sy.sample(frame, method="systematic", n=40_000, size="persons")
    with pytest.raises(sy.SteelyardError, match="with certainty"):
        sy.sample(frame, n=5, avoid=certain)


FIRMS = pd.DataFrame({"s": list("aaabb"), "m": [1, 2, 0, 4, 5.0], "c": list("xxyzz")})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"n": 5, "size": "m"}, "only 4 rows of positive size"),
        ({"m": [1, -2, 3, 4, 5]}, {"n": 2, "size": "m"}, "negative in 1 row .index 1"),
        ({"m": [1, 2, None, 4, 5]}, {"n": 2, "size": "m"}, "missing in 1 row .index 2"),
        ({"m": [1, 2, 3, 0, 0]}, {"n": 2, "size": "m", "strata": "s"}, "throughout stratum 'b'"),
        ({}, {"n": {"a": 2, "b": 3}, "strata": "s"}, "stratum 'b' has only 2 rows"),
        ({}, {"n": {"a": 2, "c": 1}, "strata": "s"}, "no entry for 'b' and names 'c'"),
        ({}, {"n": 3, "area": "s"}, "area 'b' has only 2"),
        ({}, {"n": 3, "strata": "s", "minimum": 2}, "too few to draw 2 from each"),
        ({}, {"n": 3, "strata": "s", "maximum": 1}, "allows only 2"),
        ({}, {"cv": {"m": 0.01}, "strata": "s", "maximum": 2}, "cannot fall below"),
        ({}, {"n": [2, 1]}, "2 stages"),
        ({}, {"n": 4, "cluster": "c"}, "only 3 clusters"),
        ({}, {"n": 2, "allocation": "neyman", "strata": "s"}, "allocate_on"),
        ({}, {"n": 2, "size": "m", "method": "srs"}, "cannot use size"),
        ({}, {"n": 2, "method": "cube"}, "needs on"),
    ],
)
def test_impossible_designs_name_their_cause(change, options, message):
    with pytest.raises(sy.SteelyardError, match=message):
        sy.sample(FIRMS.assign(**change), **{"method": "pps"} | options)


@pytest.mark.parametrize(
    ("earlier", "own"),
    [
        ({"n": 20, "cluster": "c"}, {"n": 100}),
        ({"n": [20, 3], "cluster": "c"}, {"n": [20, 3], "cluster": "c"}),
        ({"n": 80, "method": "poisson"}, {"n": 100}),
        (None, {"n": [45, 1], "cluster": "c"}),
    ],
)
def test_errors_are_not_too_small_after_avoid_or_with_one_row_a_cluster(earlier, own):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"c": np.sort(rng.integers(0, 50, 300))})
    frame["y"] = 5 + rng.normal(size=50)[frame.c] + rng.normal(size=300)
    covered = []
    for seed in range(200):
        avoid = earlier and sy.sample(frame, seed=seed, **earlier)
        (row,) = sy.estimate(
            sy.sample(frame, avoid=avoid, seed=seed, **own), total="y"
        ).data.itertuples()
        covered.append(row.lower < frame.y.sum() < row.upper)
    assert np.mean(covered) > 0.92


def test_a_stratum_that_will_have_no_standard_error_is_named_before_fieldwork():
    frame = pd.DataFrame({"region": ["a"] * 4 + ["b"] * 4, "size": [50, 1, 2, 3, 4, 4, 5, 5]})
    drawn = sy.sample(frame, method="pps", n=4, strata="region", size="size", allocation="equal")
    assert ["only one is left to chance in stratum 'a'," in w for w in drawn.warnings] == [True]


def test_many_strata_need_no_more_units_than_the_linear_relaxation():
    rng = np.random.default_rng(0)
    lower, upper, spreads = np.full(3000, 2), np.full(3000, 500), rng.lognormal(0, 1, (2, 3000))
    spreads *= 12 / spreads.sum(axis=1, keepdims=True)
    found = smallest(spreads, lower, upper)
    assert (spreads @ (1 / found) <= 1 + 1e-6).all()
    strata, before = np.repeat(np.arange(3000), 6), (np.maximum(found - 3, 2)[:, None] + range(6))
    gains, needed = (
        spreads[:, strata] / (before * (before + 1)).ravel(),
        spreads @ (1 / before[:, 0]) - 1,
    )
    relaxed = linprog(np.ones(len(strata)), -gains * 1e5, -needed * 1e5, bounds=(0, 1))
    assert found.sum() == before[:, 0].sum() + np.ceil(relaxed.fun)
