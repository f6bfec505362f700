"""Every sampler keeps its stated probabilities, and each has the property that it is chosen for."""

import itertools
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy.optimize import fsolve
from scipy.stats import chisquare

import steelyard as sy
from conftest import ROOT
from steelyard.steps.sample.plan import prepare
from steelyard.study import make_step
from steelyard.tables.table import Table
from steelyard_plugins.samplers.entropy import working_odds

ON = {"on": ["x", "kind"]}
METHODS = {
    "srs": {},
    "systematic": ON,
    "poisson": {},
    "pps": {},
    "cube": ON,
    "pivotal": ON,
    "boa": ON | {"rounds": 10, "deck": 4},
}
DESIGNS = {
    "strata": {"n": 14, "strata": "region"},
    "stages": {"n": [3, 2], "area": "region", "cluster": "block"},
}


@pytest.fixture(scope="module")
def small():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame({"block": rng.integers(0, 14, 70), "x": rng.lognormal(0, 1, 70)})
    frame["region"] = np.where(frame.block < 8, "north", "south")
    frame["kind"] = rng.choice(["a", "b", "c"], 70)
    frame["y"] = 3 * frame.x + rng.normal(size=70)
    return frame.assign(m=frame.x.where(frame.index != 3, 0))


def options_for(method, design):
    return {"method": method, **METHODS[method], **DESIGNS[design]} | (
        {} if method == "srs" else {"size": "m"}
    )


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("method", METHODS)
def test_units_are_drawn_as_often_as_their_weights_say(small, method, design):
    plan = prepare(make_step("sample", options_for(method, design)), Table.of(small, "frame"))
    draws, rng = 300 if method == "boa" else 1200, np.random.default_rng(1)
    counts, stated = np.zeros(len(small)), plan.probabilities()
    for _ in range(draws):
        try:
            drawn = plan.run(rng)
        except sy.SteelyardError:
            assert method == "poisson"  # a sample of nothing
            continue
        counts[drawn.rows] += 1
        assert np.allclose(drawn.weights * stated[drawn.rows], 1)
    spread = np.sqrt(draws * stated * (1 - stated))
    assert np.all(
        np.abs(counts - draws * stated) <= 4.5 * spread + 1e-6 + 3 * (method == "poisson")
    )


@pytest.mark.parametrize("format", ["csv", "xlsx"])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("method", METHODS)
def test_a_saved_sample_keeps_its_design(small, method, design, format, tmp_path):
    drawn = sy.sample(small, seed=2, **options_for(method, design))
    drawn.save(tmp_path / "a", format)
    ask = {"total": "y", "single_psu": "certainty"}
    direct = sy.estimate(drawn, **ask).data
    again = sy.estimate(tmp_path / "a", **ask)
    again.save(tmp_path / "b")
    for found in (again, sy.estimate(tmp_path / "b", **ask)):
        pd.testing.assert_frame_equal(found.data, direct)


def test_a_saved_sample_may_be_sorted_and_extended_but_not_cut(frame, tmp_path):
    design = {"n": [30, 5], "cluster": "zone", "on": ["income", "tenure"], "size": "persons"}
    drawn = sy.sample(frame, method="cube", seed=1, **design)
    drawn.save(tmp_path)
    saved = pd.read_csv(tmp_path / "sample.csv").sort_values("income")
    saved.assign(answer=saved.persons).to_csv(tmp_path / "sample.csv", index=False)
    found, expected = sy.estimate(tmp_path, total="answer"), sy.estimate(drawn, total="persons")
    assert found.data["se"].item() == pytest.approx(expected.data["se"].item())
    saved[1:].to_csv(tmp_path / "sample.csv", index=False)
    with pytest.raises(sy.SteelyardError, match="149 rows, and 150 were drawn"):
        sy.estimate(tmp_path, total="persons")


def conditional_poisson(odds, n):
    samples = list(itertools.combinations(range(len(odds)), n))
    chances = np.array([np.prod(odds[list(sample)]) for sample in samples])
    members = np.array([np.isin(range(len(odds)), sample) for sample in samples])
    return samples, chances / chances.sum(), chances @ members / chances.sum()


@given(st.lists(st.floats(-6, 6), min_size=2, max_size=9), st.floats(0, 0.99))
def test_working_odds_give_the_probabilities_by_enumeration(logits, share):
    n = 1 + int(share * (len(logits) - 1))
    wanted = conditional_poisson(np.exp(logits), n)[2]
    assert conditional_poisson(working_odds(wanted, n), n)[2] == pytest.approx(wanted, abs=1e-9)


def test_pps_draws_whole_samples_with_maximum_entropy():
    frame = pd.DataFrame({"m": [7.0, 17, 41, 61, 83, 91]})
    logits = fsolve(
        lambda t: conditional_poisson(np.exp([0, *t]), 3)[2][1:] - frame.m[1:] / 100, np.zeros(5)
    )
    samples, chances, _ = conditional_poisson(np.exp([0, *logits]), 3)
    plan = prepare(
        make_step("sample", {"method": "pps", "n": 3, "size": "m"}), Table.of(frame, "f")
    )
    rng = np.random.default_rng(1)
    counts = Counter(tuple(plan.run(rng).rows) for _ in range(8000))
    assert chisquare([counts[sample] for sample in samples], 8000 * chances).pvalue > 0.001


@pytest.mark.parametrize(
    ("method", "design", "most"),
    [
        ("cube", {"n": 1000}, 0.005),
        ("cube", {"n": 2000, "strata": "zone"}, 0.02),
        ("boa", {"n": 1000}, 0.002),
        ("boa", {"n": [60, 8], "cluster": "zone", "size": "persons"}, 0.01),
    ],
)
def test_balanced_samples_reproduce_the_totals(frame, method, design, most):
    on = {"on": ["income", "persons", "tenure"], "numeric": "persons"}
    drawn = sy.sample(frame, method=method, seed=1, **on, **design)
    for column in ("income", "persons"):
        total = drawn.data[column] @ drawn.weights
        assert total == pytest.approx(frame[column].sum(), rel=most)
    assert drawn.diagnostics["balance"].set_index("variable")["sample"]["persons"] == pytest.approx(
        total
    )


def test_boa_finds_the_network_and_lowers_its_criterion():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["a", "b", "apart"])
    frame["b"] += 2 * frame.a
    found = sy.sample(frame, method="boa", n=200, on=list(frame), seed=1).diagnostics
    parents = found["network"].set_index("node")["parents"]
    assert parents.to_dict() in ({"a": "b", "b": "", "apart": ""}, {"a": "", "b": "a", "apart": ""})
    path = found["criterion"]["deck_mean"]
    assert path.is_monotonic_decreasing
    assert path.iloc[0] == pytest.approx(1, abs=0.5)
    assert path.iloc[-1] < 0.02


def test_pivotal_spreads_a_sample_over_the_plane():
    frame = pd.DataFrame(np.random.default_rng(1).random((4000, 2)), columns=["east", "north"])

    def unevenness(**options):
        data = sy.sample(frame, n=400, seed=1, **options).data
        return np.histogram2d(data.east, data.north, 5, [[0, 1], [0, 1]])[0].var()

    assert unevenness(method="pivotal", on=["east", "north"]) < 0.4 * unevenness()


def test_systematic_takes_every_kth_unit_in_the_order_asked_for():
    frame = pd.DataFrame({"rank": np.random.default_rng(1).permutation(100)})
    plain = sy.sample(frame, method="systematic", n=10, seed=1).data
    ranked = sy.sample(frame, method="systematic", n=10, on="rank", seed=1).data
    assert set(np.diff(plain.index)) == set(np.diff(np.sort(ranked["rank"]))) == {10}


def test_permanent_numbers_coordinate_poisson_samples(frame):
    frame = frame.assign(u=np.random.default_rng(1).random(len(frame)))
    first, larger, apart = (
        set(sy.sample(frame, method="poisson", prn="u", n=n, start=start).data.index)
        for n, start in ((500, 0), (800, 0), (500, 0.5))
    )
    assert first == set(frame.index[frame.u < 500 / len(frame)])
    assert first < larger
    assert not first & apart


def test_poisson_errors_allow_for_the_random_size(frame):
    drawn = sy.sample(frame, method="poisson", n=600, size="persons", seed=1)
    w, y = drawn.weights, drawn.data.income
    exact = np.sqrt((w * (w - 1) * y**2).sum())
    assert sy.estimate(drawn, total="income").data["se"].item() == pytest.approx(exact)
    again = sy.estimate(drawn, total="income", variance="bootstrap")
    assert again.data["se"].item() == pytest.approx(exact, rel=0.1)
    with pytest.raises(sy.SteelyardError, match="random sample size"):
        sy.estimate(drawn, total="income", variance="jackknife")


@pytest.mark.parametrize("method", ["systematic", "pps", "cube", "pivotal"])
def test_intervals_cover_and_take_credit_for_the_design(method):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.uniform(1, 3, 1500)})
    frame["y"] = frame.x**2 + rng.normal(0, 0.5, 1500)
    entry = {"method": method, "size": "x"} if method == "pps" else {"method": method, "on": "x"}
    study = {"sample": {"data": frame, "n": 100}, "estimate": {"total": "y"}, "seed": 1}
    srs, own = sy.compare(
        study | {"compare": {"sample": ["srs", entry], "replicates": 1500}}
    ).data.itertuples()
    assert 0.92 <= own.coverage <= 0.985
    assert own.interval_width < 0.6 * srs.interval_width


def test_the_certainty_pitfall(cli):
    folder = Path(__file__).parent / "data" / "certainty"
    expected = json.loads((folder / "case.json").read_text())["expect"]["values"]
    done = cli(f"sample {folder / 'data.csv'} --method systematic --size staff --n 5 --out out")
    assert "3 rows had to be certain" in " ".join(done.output.split())
    drawn = pd.read_csv("out/sample.csv", index_col="id")
    chances = pd.Series(expected["inclusion_probabilities"], pd.read_csv(folder / "data.csv").id)
    assert len(drawn) == expected["distinct_units"]
    assert set(expected["always_selected"]) < set(drawn.index)
    assert (drawn.design_weight * chances[drawn.index]).tolist() == pytest.approx([1] * 5)


def test_last_years_clusters_are_kept_unless_a_change_pays(frame, tmp_path):
    design = {"method": "boa", "n": [40, 5], "cluster": "zone", "size": "persons"}
    first = sy.sample(frame, on=["income", "tenure"], seed=1, **design)
    first.save(tmp_path)
    kept, criteria = [], []
    for cost in (10, 0.005, 1e-9):
        on = ["dwelling", "head_age"]
        again = sy.sample(frame, on=on, previous=tmp_path, change_cost=cost, seed=2, **design)
        kept.append(len(set(first.data.zone) & set(again.data.zone)))
        criteria.append(again.diagnostics["criterion"].query("stage == 1")["deck_mean"].iloc[-1])
        assert f"Kept {kept[-1]} of the previous 40" in again.summary()[0]
    assert 40 == kept[0] > kept[1] > kept[2]
    assert criteria[0] > criteria[1] > criteria[2]


def test_probabilities_stay_exact_over_years_in_which_the_frame_changes():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"id": range(30), "m": rng.lognormal(0, 0.8, 30), "x": rng.random(30)})
    years = [
        frame.assign(m=frame.m * rng.lognormal(0, 0.3, 30), s=frame.id < cut)[rows]
        for cut, rows in ((15, slice(27)), (15, slice(2, 30)), (13, slice(2, 30)))
    ]
    design = {"method": "boa", "cluster": "id", "strata": "s", "size": "m", "on": "x"}
    sums, kept, by_chance = np.zeros((400, 30)), 0, 0
    for seed in range(len(sums)):
        drawn = None
        for own, n in zip(years, (9, 9, 8), strict=True):
            before = drawn
            drawn = sy.sample(own, n=n, previous=before, rounds=5, deck=4, seed=seed, **design)
        sums[seed, drawn.weights.index] = drawn.weights
        kept += len(drawn.weights.index.intersection(before.weights.index))
        fresh = sy.sample(own, n=n, rounds=5, deck=4, seed=9000 + seed, **design)
        by_chance += len(fresh.weights.index.intersection(before.weights.index))
    sums = sums[:, 2:]
    assert np.all(np.abs(sums.mean(axis=0) - 1) <= 4 * sums.std(axis=0) / len(sums) ** 0.5)
    assert kept > 1.2 * by_chance


def test_boas_sample_does_not_depend_on_how_text_hashes():
    code = (
        "import steelyard as sy; on = ['tenure', 'head_age', 'dwelling', 'income_band', 'income']\n"
        "drawn = sy.sample('examples/data/acs_frame.csv.gz', method='boa', n=50, on=on, seed=1)\n"
        "print(drawn.diagnostics['network'], drawn.data.id.tolist())"
    )
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", code],
            cwd=ROOT,
            env=os.environ | {"PYTHONHASHSEED": seed},
            stdout=subprocess.PIPE,
        )
        for seed in "123"
    ]
    (printed,) = {run.communicate()[0] for run in runs}
    assert b"tenure" in printed


def test_the_two_stage_example(cli):
    done = cli(["compare", str(ROOT / "examples/clusters.toml"), "--set", "compare.replicates=4"])
    assert done.exit_code == 0
    assert all(name in done.output for name in ("srs", "cube", "boa"))


@pytest.mark.parametrize("on", [[], ["tenure"]])
def test_sorting_a_saved_systematic_sample_changes_no_standard_error(frame, on, tmp_path):
    frame = frame.assign(m=frame.income.abs() / 7 + 1e4, big=frame.persons > 2)
    drawn = sy.sample(frame, method="systematic", n=900, size="m", strata="big", on=on, seed=1)
    drawn.save(tmp_path / "csv")
    drawn.save(tmp_path / "sav", "sav")
    saved = pd.read_csv(path := tmp_path / "csv/sample.csv")
    saved.sort_values("income").to_csv(path, index=False, float_format="%.8g")
    for source in ("csv", "sav"):
        found, expected = (sy.estimate(s, mean="income").data for s in (tmp_path / source, drawn))
        pd.testing.assert_frame_equal(found, expected)
    saved.assign(big=True).to_csv(path, index=False)
    with pytest.raises(sy.SteelyardError, match="in big, its rows differ"):
        sy.estimate(path.parent, mean="income")


def test_permanent_numbers_are_refused_where_they_would_mislead(frame):
    frame = frame.assign(u=np.random.default_rng(1).random(len(frame)))
    own = {"method": "poisson", "permanent": "u", "n": 100}
    with pytest.raises(sy.SteelyardError, match="avoid needs a fresh random draw"):
        sy.sample(frame, avoid=sy.sample(frame, **own), **own)
    with pytest.raises(sy.SteelyardError, match="compare needs a fresh random draw"):
        sy.compare({"sample": own | {"data": frame}, "estimate": {"mean": "u"}, "compare": {}})
    with pytest.raises(sy.SteelyardError, match="must be uniform"):
        sy.sample(frame.assign(u=frame.u**2), **own)


def test_cube_keeps_the_sizes_of_many_strata_when_it_balances_many_levels():
    rng, rows = np.random.default_rng(0), 30_000
    frame = pd.DataFrame({"stratum": np.arange(rows) // 30, "x": rng.lognormal(0, 1.5, rows)})
    for name, levels in (("a", 100), ("b", 60)):
        frame[name] = pd.Categorical((rng.random(rows) ** 2 * levels).astype(int))
    for seed in range(2):
        design = {"n": 3000, "strata": "stratum", "on": ["a", "b", "x"], "seed": seed}
        assert (sy.sample(frame, method="cube", **design).data.stratum.value_counts() == 3).all()
