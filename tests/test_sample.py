import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy.stats import chisquare

import steelyard as sy
from steelyard.steps.sample.allocation import proportional


def test_every_stratified_sample_is_equally_likely():
    frame = pd.DataFrame({"s": list("abaabbaba")})
    counts = Counter(
        tuple(sy.sample(frame, n=4, strata="s", seed=seed).weights.index) for seed in range(3000)
    )
    pairs = [itertools.combinations(frame.index[frame.s == s], 2) for s in "ab"]
    assert set(counts) == {tuple(sorted(a + b)) for a, b in itertools.product(*pairs)}
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_weights_add_up_to_each_stratum_and_rows_keep_their_order(frame):
    drawn = sy.sample(frame, n=777, strata=["tenure", "size"], seed=3).data
    keys = ["tenure", "size"]
    assert len(drawn) == 777
    assert drawn.index.is_monotonic_increasing
    assert drawn.drop(columns="design_weight").equals(frame.loc[drawn.index])
    sizes = frame.groupby(keys).size()
    assert drawn.groupby(keys)["design_weight"].sum().to_numpy() == pytest.approx(sizes.to_numpy())
    assert (drawn.groupby(keys).size() - 777 * sizes / len(frame)).abs().max() < 1


@given(st.lists(st.integers(1, 300), min_size=1, max_size=12), st.floats(0, 1))
def test_allocation_is_exact_and_within_its_limits(sizes, share):
    sizes = np.array(sizes)
    floors = np.minimum(sizes, 2)
    n = int(floors.sum() + share * (sizes.sum() - floors.sum()))
    allocation = proportional(n, sizes * 1.0, floors, sizes)
    assert allocation.sum() == n
    assert np.all((floors <= allocation) & (allocation <= sizes))


def test_the_seed_decides_the_sample_and_is_recorded(frame):
    first = sy.sample(frame, n=50)
    assert sy.sample(frame, n=50, seed=first.seed).data.equals(first.data)
    assert not sy.sample(frame, n=50, seed=first.seed + 1).data.equals(first.data)
    assert sy.run({"seed": first.seed, "sample": {"data": frame, "n": 50}}).data.equals(first.data)


def test_a_tiny_stratum_is_raised_so_that_it_has_a_standard_error(frame):
    drawn = sy.sample(frame, n=200, strata="tract", seed=1)
    assert drawn.diagnostics["allocation"]["n"].min() == 2
    assert "raised" in drawn.warnings[0]
    assert sy.estimate(drawn, mean="income").data["se"].item() > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 100_000}, "only 62,041 rows"),
        ({"n": 10, "strata": "tract"}, "each of 35 strata"),
        ({"n": 0}, "1 or more"),
        ({}, "needs n"),
        ({"n": 10, "on": "income"}, "cannot use on"),
    ],
)
def test_impossible_requests_are_refused(frame, options, message):
    with pytest.raises(sy.SteelyardError, match=message):
        sy.sample(frame, **options)
