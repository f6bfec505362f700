"""The genetic search's parts against plain arithmetic, and the scorecard against other scorers."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import association
from sklearn.metrics import roc_auc_score

import steelyard as sy
from conftest import ROOT, SHARED, needs_shared
from steelyard.steps.synthesize.columns import read_column
from steelyard.steps.synthesize.rows import Rows
from steelyard.steps.synthesize.scores.scorecard import score
from steelyard.tables.table import Table
from steelyard_plugins.synthesizers import search
from steelyard_plugins.synthesizers.genetic import cross, rank_selection
from steelyard_plugins.synthesizers.model import fit_model
from steelyard_plugins.synthesizers.objectives import Tables
from test_synthesize import RULES, people

PILOT = pd.read_csv(ROOT / "examples/data/adult_pilot.csv.gz")


def v_error(made, real):
    pairs = list(itertools.combinations(real, 2))
    found = [
        [association(pd.crosstab(f[a].array, f[b].array)) for a, b in pairs] for f in (made, real)
    ]
    return np.abs(np.subtract(*found)).mean()


def distance(made, real, order):
    shares = (
        [f.value_counts(list(columns), normalize=True, dropna=False) for f in (made, real)]
        for columns in itertools.combinations(real, order)
    )
    return np.mean([a.sub(b, fill_value=0).abs().sum() / 2 for a, b in shares])


def test_the_pilot_meets_cramers_v_with_tables_that_are_wrong():
    made = sy.synthesize(PILOT, objective="cramers-v", seed=1).data
    assert v_error(made, PILOT) < 0.001
    assert distance(made, PILOT, 2) > 10 * distance(sy.synthesize(PILOT, seed=1).data, PILOT, 2)


@pytest.mark.parametrize("objective", ["cramers-v", "tables"])
@pytest.mark.parametrize(
    "options",
    [
        {"mutation": 0, "crossover": "matrix"},
        {"mutation": 0, "crossover": "column"},
        {"mutation": 0.002, "crossover": "none"},
        {"mutation": "adaptive"},
        {"mutation": 0.002, "population": 1},
        {"crossover": "column", "population": 3, "start": "margins"},
    ],
)
def test_each_operator_improves_and_never_loses_the_best(objective, options):
    options = {"population": 30, "generations": 25} | options
    result = sy.synthesize(PILOT, objective=objective, seed=1, **options)
    curve = result.diagnostics["convergence"].loss
    assert len(curve) == 26
    assert curve.is_monotonic_decreasing
    assert curve.iloc[-1] < curve[0]
    if objective == "cramers-v":
        assert curve.iloc[-1] == pytest.approx(v_error(result.data, PILOT))


@pytest.mark.parametrize("kind", ["matrix", "column"])
def test_crossover_swaps_a_rectangle(kind):
    for seed in range(20):
        first, second = np.zeros((9, 5), int), np.ones((9, 5), int)
        cross(first, second, kind, np.random.default_rng(seed))
        assert (first + second == 1).all()
        assert (first == np.outer(first.any(axis=1), first.any(axis=0))).all()
        assert kind == "matrix" or (first == first[0]).all()


def test_parents_are_chosen_by_rank():
    rng, losses = np.random.default_rng(1), np.array([1e9, 0.1, 0.2])
    chosen = np.concatenate([rank_selection(losses, rng) for _ in range(3000)])
    assert np.bincount(chosen) / len(chosen) == pytest.approx([1 / 6, 3 / 6, 2 / 6], abs=0.02)


def test_tables_kept_up_by_each_move_equal_a_fresh_count():
    class Probe:
        def synthesize(self, problem, rng):
            barriers = search.barriers_of(problem, nested=True)
            model = fit_model(problem, barriers, rng)
            tables, rows = Tables(problem, barriers, model, rng), model.rows[: problem.n].copy()
            losses = [tables.loss(rows)]
            for _ in range(12):
                tables.improve(rows, rng)
                losses.append(tables.loss(rows))
            fresh = search.counts(tables.layout, rows)
            assert np.allclose(tables.cells[:, 0], fresh - tables.wanted, atol=0.01)
            assert fresh[: problem.sizes[0]].tolist() == np.bincount(rows[:, 0]).tolist()
            assert losses == sorted(losses, reverse=True)
            assert not any(cells[tuple(rows[:, own].T)].any() for own, cells in problem.forbidden)
            return sy.Synthesized(rows, {"rules": {"kept": [len(problem.forbidden)]}})

    result = sy.synthesize(people(), method=Probe(), rules=RULES, seed=1)
    assert result.diagnostics["method_rules"].kept[0] == 2


def test_a_three_way_relation_is_found_in_a_wide_file():
    real = pd.DataFrame(np.random.default_rng(1).integers(0, 2, (1500, 30))).add_prefix("x")
    real["x20"] = real.x3 ^ real.x11  # no pair shows it
    made = sy.synthesize(real, seed=1).data
    assert (made.x20 == made.x3 ^ made.x11).mean() > 0.95


def test_nested_areas_stay_nested():
    real = people(3000).assign(town=np.random.default_rng(1).integers(0, 90, 3000))
    real = real.assign(
        town="t" + real.town.astype("str"), county="c" + (real.town % 9).astype("str")
    )
    made = sy.synthesize(real, seed=1).data
    assert len(made.merge(real[["town", "county"]].drop_duplicates())) > 0.99 * len(made)


@pytest.mark.parametrize(("method", "kept"), [("ga", True), ("cart", True), ("independent", False)])
def test_relations_are_kept_by_all_but_independent(method, kept):
    real = people(3000)
    made = sy.synthesize(real, method=method, seed=1).data
    assert made.age.corr(made.pay) == pytest.approx(kept * real.age.corr(real.pay), abs=0.06)


def scores_of(train, test, made):
    tables = [Table.of(frame, "a file") for frame in (train, test, made)]
    columns = [read_column(tables[0], name, None)[0] for name in train]
    files = [Rows([column.read(t) for column in columns], np.ones(len(t))) for t in tables]
    return score(columns, *files, np.random.default_rng(1)).scores


def test_the_scorecard_agrees_with_its_definitions_in_pandas():
    train, test = people(300, 1), people(300, 2)
    train.loc[:2, "marital"] = "widowed"
    made = pd.concat([train.head(100), people(150, 3)])
    found = scores_of(train, test, made)
    cuts = {
        name: np.unique(np.nanquantile(train[name], np.arange(1, 10) / 10, method="inverted_cdf"))
        for name in ("age", "pay")
    }
    a, b, s = (
        f.assign(**{k: pd.cut(f[k], [-np.inf, *v, np.inf]).cat.codes for k, v in cuts.items()})
        for f in (train, test, made)
    )
    nearest = [(s.to_numpy()[:, None] != f.to_numpy()).sum(axis=2).min(axis=1) for f in (a, b)]
    judged, evidence = pd.concat([a, b[1::2]]), 0
    for own in map(list, itertools.combinations(a, 3)):
        cells = pd.MultiIndex.from_frame(judged[own])
        ours, theirs = (
            f.value_counts(own, normalize=True).reindex(cells, fill_value=0) for f in (s, b[::2])
        )
        evidence += np.log((ours + 1 / 300) / (theirs + 1 / 300)).to_numpy()
    ends = [train[k].dropna().sort_values().iloc[[4, -5]] for k in cuts]
    extremes = sum(
        made[k][made[k].isin(train[k].dropna()) & ~made[k].between(*own)].nunique()
        for k, own in zip(cuts, ends, strict=True)
    )
    expected = {
        "cramer_v": v_error(s, a),
        "tv2_train": distance(s, a, 2),
        "tv3_test": distance(s, b, 3),
        "uniques_train": len(made.merge(train.drop_duplicates(keep=False))) / 250,
        "nearer_train": np.mean((nearest[0] < nearest[1]) + (nearest[0] == nearest[1]) / 2),
        "member3_auc": roc_auc_score(np.arange(450) < 300, evidence),
        "rare_values_copied": 1 + extremes,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-4)


@needs_shared
def test_the_scorecard_gives_the_reference_scores_of_a_synthpop_file():
    paths = [ROOT / f"examples/data/acs_people{part}.csv.gz" for part in ("", "_holdout")]
    paths.append(SHARED / "cases/synthesis/acs_ma_synthpop.csv.gz")
    found = scores_of(*map(pd.read_csv, paths))
    expected = json.loads((SHARED / "cases/synthesis/acs_ma_synthpop_scores.json").read_text())
    for name, value in expected.items():
        fitted = name in ("model_auc", "propensity_auc")
        assert found[name] == pytest.approx(value, abs=0.02 if fitted else 1e-5), name


@pytest.mark.parametrize("method", ["ga", "cart"])
@pytest.mark.parametrize("order", [1, -1])
def test_hundreds_of_towns_stay_in_their_counties_and_regions(method, order):
    rng = np.random.default_rng(1)
    town = np.append(rng.integers(0, 300, 3900), 300 + np.arange(100))  # the last are rare
    places = {"town": town, "county": town % 60, "region": town % 6}
    places = pd.DataFrame(places).astype("str").radd("p").iloc[:, ::order]
    real = people(4000).assign(rooms=town % 6 + rng.integers(0, 3, 4000)).join(places)
    made = sy.synthesize(real, method=method, seed=1).data
    assert len(made.merge(places.drop_duplicates())) > 0.998 * len(made)
    means = [file.groupby("region").rooms.mean() for file in (made, real)]
    assert abs(means[0] - means[1]).max() < 0.25


def test_a_file_with_too_many_pairs_keeps_the_ones_that_are_tied():
    rng = np.random.default_rng(1)
    first = rng.random((300, 80)) < 0.5
    real = pd.DataFrame(np.hstack([first, first ^ (rng.random(first.shape) < 0.1)])).add_prefix("x")
    made = sy.synthesize(real, generations=3, seed=1).data.to_numpy()
    assert (made[:, :80] == made[:, 80:]).mean(axis=0) == pytest.approx([0.9] * 80, abs=0.06)


def test_cramers_v_of_thousands_of_levels_equals_scipys():
    rng = np.random.default_rng(1)
    train, made = (
        pd.DataFrame({k: rng.integers(0, k, 3000) for k in (3, 2500, 40)}).astype("str").radd("p")
        for _ in range(2)
    )
    train.columns = made.columns = list("abc")
    errors = [
        np.ptp([association(pd.crosstab(file[a], file[b]).to_numpy()) for file in (train, made)])
        for a, b in ("ab", "ac", "bc")
    ]
    assert scores_of(train, made, made)["cramer_v"] == pytest.approx(np.mean(errors))
