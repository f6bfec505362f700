"""The simulate step: its inputs, promises and outputs, and the steps that follow it."""

import json
import pickle
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import attrs
import numpy as np
import pandas as pd
import pytest

import steelyard as sy
from conftest import ROOT

NAMES = {"id": "id", "time": "year", "variables": ["tenure", "work"]}
PLACES = {"area": "region", "psu": "zone"}


@pytest.fixture(scope="module")
def history():
    rng, count = np.random.default_rng(0), 400
    first = pd.DataFrame({"id": np.arange(count) + 1, "zone": np.arange(count) % 20})
    first["region"], first["kind"] = (
        np.where(first.zone < 8, "north", "south"),
        rng.choice(["flat", "house"], count),
    )
    levels, rows = {"tenure": ["own", "rent"], "work": ["full", "none", "part"]}, [first]
    for year in (2018, 2019, 2020):
        drawn = {name: rng.choice(own, count) for name, own in levels.items()}
        kept = {
            n: np.where(rng.random(count) < 0.7, rows[-1].get(n, v), v) for n, v in drawn.items()
        }
        rows.append(first.assign(year=year, **kept))
    return pd.concat(rows[1:], ignore_index=True)


@pytest.fixture
def totals():
    rows = [
        ("north", "own", 100),
        ("north", "rent", 60),
        ("south", "own", 90),
        ("south", "rent", 150),
    ]
    return pd.DataFrame(rows, columns=["region", "level", "total"]).assign(
        variable="tenure", year=2022
    )


@pytest.fixture
def known():
    return pd.DataFrame(
        {
            "id": [1, 2, 3],
            "year": [2022, 2022, 2021],
            "tenure": ["own", None, "rent"],
            "work": "part",
        }
    )


def simulate(data, **options):
    return sy.simulate(
        data, **NAMES | PLACES | {"periods": [2021, 2022], "replicates": 4, "seed": 1} | options
    )


def numbers(result):
    return result.data.set_index(result.data.id.astype(int)).filter(like="p_").sort_index()


@pytest.mark.parametrize("method", ["agents", "carry-forward"])
def test_targets_and_known_values_hold(history, totals, known, method):
    before = history.copy(), totals.copy(), known.copy()
    result = simulate(history, method=method, static="kind", targets=totals, known=known)
    data = result.data
    assert data.id.tolist() == list(range(1, 401))
    sums = data.groupby("region")[["p_tenure_own", "p_tenure_rent"]].sum()
    assert sums.to_numpy().ravel() == pytest.approx(totals.total, abs=1e-7)
    assert (
        data.loc[0, ["p_tenure_own", "p_work_part", "known_tenure", "known_work"]].tolist()
        == [1] * 4
    )
    assert data.loc[1:2, ["known_tenure", "known_work"]].to_numpy().tolist() == [[0, 1], [0, 0]]
    assert (data.work == data.filter(like="p_work_").idxmax(axis=1).str[7:]).all()
    assert not result.diagnostics["control"].gap.any()
    for given, kept in zip((history, totals, known), before, strict=True):
        pd.testing.assert_frame_equal(given, kept)


def test_replicate_frames_are_those_behind_the_psu_table(history, totals, known):
    result = simulate(history, targets=totals, known=known, replicates=20)
    frames = [
        pickle.loads(pickle.dumps(result.frames))(0),
        *map(result.replicate_frame, range(1, 20)),
    ]
    for frame in frames:
        assert frame.id.equals(result.data.id)
        assert frame.groupby(["region", "tenure"]).size().tolist() == totals.total.tolist()
        assert frame.work[:2].tolist() == ["part", "part"]
    counts = np.array([(frame.work == "full").groupby(frame.zone).sum() for frame in frames])
    table = result.diagnostics["psu"].query("level == 'full'")
    assert table.sd.to_numpy() == pytest.approx(counts.std(axis=0, ddof=1))
    assert table.expected.to_numpy() == pytest.approx(result.data.groupby("zone").p_work_full.sum())
    assert (table.lower < table.expected).all()


def test_an_uncontrolled_area_gets_no_interval(history, totals):
    table = simulate(history, psu=None, targets=totals, replicates=20).diagnostics["psu"]
    assert table.lower.isna().tolist() == (table.variable == "work").tolist()


def test_results_depend_on_neither_row_order_nor_file_nor_workers(history, totals, known, tmp_path):
    options = {"static": "kind", "replicates": 12, "priority": "age"}
    first = simulate(history, targets=totals, known=known, **options)
    tables = {"data": history, "targets": totals, "known": known}
    for name, table in tables.items():
        table.sample(frac=1, random_state=1).to_csv(tmp_path / f"{name}.csv", index=False, sep=";")
    files = {name: str(tmp_path / f"{name}.csv") for name in tables}
    assert numbers(simulate(**files, **options)).equals(numbers(first))
    assert numbers(simulate(**files, **options, jobs=2)).equals(numbers(first))
    assert not numbers(simulate(**files, **options, seed=2)).equals(numbers(first))


@pytest.mark.parametrize(
    "spelling",
    ["{}-03-31", "31.03.{}", "3/31/{}", "31 Mar {}", "{}Q1", "Q1 {}", "wave {}", "{}-03", "{}.0"],
)
def test_times_may_be_spelled_in_many_ways(history, spelling):
    dated = history.assign(year=history.year.map(spelling.format))
    result = simulate(dated, periods=[spelling.format(year) for year in (2021, 2022)])
    assert numbers(result).equals(numbers(simulate(history)))
    assert len(result.warnings) == 1


def test_labels_are_matched_apart_from_case_and_zeros_with_a_note(history, totals, known):
    clean = simulate(history, targets=totals, known=known)
    result = simulate(
        history,
        targets=totals.assign(level=totals.level.str.upper(), region=totals.region.str.title()),
        known=known.assign(id=["001", "002", "003"], work="Part "),
    )
    assert numbers(result).equals(numbers(clean))
    assert all(
        word in " ".join(result.warnings) for word in ("'OWN'", "'North'", "'Part'", "zeros")
    )


def test_spellings_of_a_level_are_no_change_and_odd_levels_are_named(history):
    shouted = history.tenure.mask(history.year == 2019, history.tenure.str.upper())
    result = simulate(history.assign(tenure=shouted))
    assert numbers(result).equals(numbers(simulate(history)))
    assert "took 'OWN' for 'own'" in result.warnings[0]
    result = simulate(history.assign(work=["NA", "NA", "ful", *history.work[3:]]))
    assert "'NA' as a category of work" in result.warnings[0]
    assert "'ful' in only one row" in result.warnings[1]


def test_a_household_starts_moving_after_it_was_last_seen():
    data = pd.DataFrame({"id": [1, 2, 3, 3], "year": [0, 1, 1, 2], "x": "0"})
    tables = {"x": {str(k): {str(min(k + 1, 9)): 1} for k in range(10)} | {"0": {"1": 1, "0": 0}}}
    options = {"id": "id", "time": "year", "variables": "x", "tables": tables, "replicates": 1}
    assert sy.simulate(data, periods=3, **options).data.x.tolist() == ["3", "2", "1"]
    later = sy.simulate(data, periods=[1, 2, 3], **options)
    assert later.data.x.tolist() == ["3", "2", "1"]
    assert (
        later.diagnostics["trends"].query("variable == 'households'").expected.tolist() == [3] * 4
    )
    late = sy.simulate(data, periods=6, **options)
    assert late.data.x.tolist() == ["6", "5", "4"]
    assert "2 to 6 takes 4 steps" in late.warnings[0]
    frame = data[:2].assign(year=[4, 2])
    assert sy.simulate(data, frame=frame, periods=[3, 4, 5], **options).data.x.tolist() == [
        "1",
        "3",
    ]
    undated = frame.drop(columns="year")
    assert sy.simulate(data, frame=undated, periods=6, **options).data.x.tolist() == ["1", "1"]


def test_the_frame_wins_over_the_history_with_a_note(history):
    frame = history[history.year == 2020].assign(tenure="own")
    result = simulate(history, frame=frame, method="carry-forward")
    assert (result.data.p_tenure_own == 1).all()
    renters = (history.tenure[frame.index] == "rent").sum()
    assert f"the frame differs from the data in {renters} values" in result.warnings[0]


def test_blanks_start_from_an_earlier_value_or_a_neighbours(history):
    data = history.copy()
    data.loc[(data.id == 1) & (data.year == 2020), "work"] = None
    data.loc[data.id == 2, ["work", "kind"]] = None
    data.loc[(data.zone == 1) & (data.id != 2), "work"] = "none"
    same = {"work": {level: {level: 1} for level in ("full", "none", "part")}}
    for options in ({"tables": same}, {"method": "carry-forward"}):
        result = simulate(data, static="kind", **options)
        assert result.data.work[:2].tolist() == [history.work[400], "none"]
        assert "earlier value: work (1)" in result.warnings[0]
        assert "neighbours': work (1) and kind (1)" in result.warnings[1]


def test_rounded_targets_and_shares_are_mended_and_errors_redrawn(history, totals):
    shares = totals.drop(columns="total").assign(percent=[33.3, 66.6, 50, 50])
    result = simulate(history, targets=shares)
    assert result.data.groupby("region").p_tenure_own.sum().tolist() == pytest.approx([53, 120])
    assert "scaled the shares" in result.warnings[0]
    result = simulate(
        history, targets=totals.assign(se=[8, 8, None, None]), periods=2022, replicates=60
    )
    owners = [
        result.replicate_frame(r).query("tenure == 'own'").region.value_counts() for r in range(60)
    ]
    owners = pd.DataFrame(owners)
    assert (owners.south == 90).all()
    assert owners.north.mean() == pytest.approx(100, abs=0.1)
    assert owners.north.std() == pytest.approx(8, rel=0.3)


@pytest.mark.parametrize("method", ["agents", "carry-forward"])
def test_listed_households_come_and_go(history, totals, method):
    known = pd.DataFrame(
        {
            "id": [1, 401],
            "year": [2021, 2022],
            "alive": [0, 1],
            "zone": [None, 3],
            "work": [None, "none"],
        }
    ).assign(region=[None, "north"])
    result = simulate(history, method=method, static="kind", known=known, targets=totals)
    data = result.data
    assert data.id.tolist() == list(range(2, 402))
    assert data.iloc[-1][["zone", "region", "p_work_none", "p_alive"]].tolist() == [
        3,
        "north",
        1,
        1,
    ]
    assert data.query("region == 'north'").p_tenure_own.sum() == pytest.approx(100)


def test_counts_add_and_remove_unlisted_households(history, totals, known):
    counts = pd.DataFrame({"region": ["north", "south"], "total": [200, 210]})
    targets = pd.concat(
        [totals.assign(total=[120, 80, 90, 120]), counts.assign(variable="households", year=2022)]
    )
    result = simulate(history, targets=targets, known=known, static="kind")
    assert result.data.groupby("region").p_alive.sum().tolist() == [160, 210]
    table = result.diagnostics["psu"].query("variable != 'work'")
    sums = table.groupby(["region", "level"]).expected.sum()
    assert sums.tolist() == pytest.approx([200, 120, 80, 210, 90, 120])
    frame = result.replicate_frame(1, unlisted=True)
    assert frame.id.isna().sum() == 40
    assert frame[frame.alive == 1].groupby(["region", "tenure"]).size().tolist() == [
        120,
        80,
        90,
        120,
    ]
    assert "40 new, which have no row and cannot be sampled, and 30 gone" in result.summary()[0]
    stale = simulate(history, targets=targets, method="carry-forward")
    assert stale.data.query("region == 'north'").p_tenure_own.sum() == pytest.approx(96)


def test_exits_are_learned_and_replaced_up_to_the_count(history, totals):
    last = history.year == 2020
    leaves = last & (history.kind == "flat") & (history.id % 2 == 0)
    data = history.assign(alive=np.where(leaves, "no", "yes"))
    free = simulate(data, static="kind", periods=2021, replicates=20)
    assert len(free.data) == 400 - leaves.sum()
    alive = free.data.groupby("kind").p_alive.mean()
    assert alive["flat"] < 0.85 < 0.95 < alive["house"]
    held = simulate(data, static="kind", targets=totals)
    assert held.diagnostics["trends"].expected.iloc[-1] == pytest.approx(400)
    assert held.data.p_alive.sum() < len(held.data)


def refusals(history, totals, known):
    table = {"own": {"own": 1, "rent": 0}, "rent": {"own": 0, "rent": 1}}
    owners = history.query("year == 2020 and region == 'north'").assign(year=2022, tenure="rent")
    count = pd.DataFrame({"variable": ["households"], "region": "north", "year": 2022, "total": 10})
    zone = totals[:2].assign(zone=1, total=10)
    return {
        "cycle, (tenure -> work -> tenure|work -> tenure -> work)": {
            "network": {"tenure": "work", "work": "tenure"}
        },
        "depend on 'wrk'.*did you mean 'work'": {"network": {"tenure": "wrk"}},
        "network has 'kind'": {"network": {"kind": "work"}},
        "duplicate rows for id '8' at year '2018'": {"data": pd.concat([history, history[7:8]])},
        "duplicate rows for id '1' at year '2022'": {"known": pd.concat([known, known[:1]])},
        "work has the unknown category 'retired'": {"known": known.assign(work="retired")},
        "frame: tenure has the unknown category 'lease'": {
            "frame": history[-5:].assign(tenure="lease")
        },
        "tenure has the unknown category 'let'": {"targets": totals.replace("rent", "let")},
        "tenure has the unknown category 'rent'": {"tables": {"tenure": {"own": {"own": 1}}}},
        "previous_tenure 'own' add up to 0.9": {
            "tables": {"tenure": table | {"own": {"own": 0.9}}}
        },
        "must name its levels": {"tables": {"tenure": [[1, 0], [0, 1]]}},
        "tenure 'rent' in region 'north' in 2022 is 60, but known values already put 160": {
            "targets": totals,
            "known": owners,
        },
        "tenure '(own|rent)' in region 'north' in 2022 cannot be met": {
            "targets": totals,
            "tables": {"tenure": table},
        },
        "add up to 320, but there are 160 households": {
            "targets": totals.assign(total=totals.total * 2)
        },
        "allow 10 households in region 'north' in 2022, but known values show 160": {
            "targets": count,
            "known": owners,
        },
        "region 'west', where the frame has no household": {
            "targets": totals.replace("south", "west")
        },
        "one level of geography": {"targets": pd.concat([totals, zone])},
        "over 10 times the frame's 400": {"targets": {"households": 4e9}},
        "only for 2030": {"targets": totals.assign(year=2030)},
        "only for kind, which is not among variables": {
            "targets": {"kind": {"flat": 200, "house": 200}}
        },
        "list it under area or psu": {"targets": totals, "area": None},
        "zone is missing for id '999', which is not in the frame": {
            "known": known.assign(id=[1, 2, 999], region="north")
        },
        "ids are never reused": {
            "known": known.assign(id=1, year=[2022, 2023, 2021], alive=[1, 1, 0])
        },
        "year 2019, which is not among periods": {"known": known.assign(year=2019)},
        "periods must rise": {"periods": [2022, 2021]},
        "times to move to, not their number": {"periods": 3},
        "cannot place 'next' in periods": {"periods": "next"},
        "day or its month first": {
            "data": history.assign(year=history.year.map("01/02/{}".format)),
            "periods": "2021-02-01",
        },
        "nothing shows how it changes": {"data": history[history.year == 2020]},
        "limit is 254": {"data": history.assign(work=history.id)},
        "p_alive, which is already": {"data": history.assign(p_alive=1)},
        "priority must be above zero": {"data": history.assign(q=0), "priority": "q"},
        "work changes, so it cannot define a group": {"messages": "kind*work"},
        "is itself simulated": {"frame": simulate(history).data},
    }


def test_bad_input_is_refused_by_name(history, totals, known):
    for message, options in refusals(history, totals, known).items():
        with pytest.raises(sy.SteelyardError, match=message):
            simulate(**{"data": history} | options)


@attrs.frozen
class Even:
    def simulate(self, problem, rng):
        return [np.full((len(problem), size), 1 / size) for size in problem.sizes]


@attrs.frozen
class Still:
    """Futures in which nothing happens."""

    def simulate(self, problem, rng):
        def replicate(r, sums):
            now = {"values": problem.values, "psu": problem.psu, "tilts": {}, "moved": {}}
            return [SimpleNamespace(**now, alive=None, places=None)] * len(problem.periods)

        return sy.Simulated(replicate)


def test_a_broken_promise_is_an_error(history, totals, known):
    assert (simulate(history, method=Even()).data.p_tenure_own == 0.5).all()
    for method, options, message in [
        (Even(), {"targets": totals}, "missed the target for tenure 'own' in region 'north'"),
        (Even(), {"known": known}, "changed a known value"),
        (Still(), {"targets": totals}, "missed the target"),
        (Still(), {"known": known}, "changed a known value"),
        (Still(), {}, "not probabilities"),
    ]:
        with pytest.raises(sy.SteelyardError, match=message):
            simulate(history, method=method, **options)


def test_memory_does_not_grow_with_the_replicates(history):
    peaks = []
    for replicates in (30, 30, 120):
        tracemalloc.start()
        simulate(history, psu="id", periods=2021, replicates=replicates, messages=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_later_steps_work_on_the_probabilities(history, totals):
    frame = simulate(history, targets=totals)
    drawn = sy.sample(frame, method="cube", n=80, on=["tenure", "kind"], seed=1)
    assert {*drawn.diagnostics["balance"].variable} == {"p_tenure_own", "p_tenure_rent", "kind"}
    columns = ["p_work_full", "p_work_none", "p_work_part"]
    weighted = sy.calibrate(drawn, on="work")
    assert (weighted.weights @ drawn.data[columns]).tolist() == pytest.approx(
        frame.data[columns].sum()
    )
    given = {"work": {"part": 120, "full": 150, "none": 130}}
    weighted = sy.calibrate(drawn, targets=given)
    assert (weighted.weights @ drawn.data[columns]).tolist() == pytest.approx([150, 130, 120])
    answers = drawn.data.assign(work=frame.replicate_frame(0).work)
    weighted = sy.calibrate(answers, targets=given, weight="design_weight")
    assert weighted.weights.groupby(answers.work).sum().tolist() == pytest.approx([150, 130, 120])


def test_folders_serve_later_runs(history, totals, cli):
    history.assign(rate="1,5").to_csv("history.csv", index=False, sep=";")
    totals.to_csv("totals.csv", index=False)
    line = (
        "simulate history.csv --decimal , --id id --time year --psu zone --area region --variables "
        "tenure,work --periods 2021,2022 --targets totals.csv --replicates 20 --frames 2 --seed 1"
    )
    assert "moved 400 households to 2022" in cli(f"{line} --out frame").stdout
    assert len(pd.read_csv("frame/simulate_frame_2.csv")) == 400
    page = Path("frame/report.html").read_text()
    assert page.count("<polyline") == 5
    assert page.count("url(#arrow)") == 5
    frame = simulate({"path": "history.csv", "decimal": ","}, targets="totals.csv", replicates=20)
    design = {"method": "cube", "n": [6, 8], "cluster": "zone", "on": "tenure", "seed": 2}
    drawn = sy.sample(frame, **design)
    for saved in ("frame", "frame/simulate.csv"):
        assert sy.sample(saved, **design).data.id.equals(drawn.data.id)
    assert not {*sy.sample("frame", n=50, avoid=drawn).data.id} & {*drawn.data.id}
    sy.calibrate(drawn, on="tenure").save("all")
    again = sy.calibrate("all", on="work")
    assert again.weights @ again.data.p_work_full == pytest.approx(frame.data.p_work_full.sum())
    assert sy.estimate(again, mean="rate").data.estimate[0] == pytest.approx(1.5)
    again.save("more")
    assert len(sy.sample("more", n=10).data) == 10
    Path("all/simulate.csv").write_text("changed")
    with pytest.raises(sy.SteelyardError, match="no totals are known"):
        sy.calibrate("all", on="work")


def test_a_study_with_several_samples_must_say_which_to_avoid(history):
    frame = history[history.year == 2020]
    study = sy.run({"sample": {"data": frame, "n": 20}, "other": {"do": "sample", "n": 30}})
    with pytest.raises(sy.SteelyardError, match=r"several samples \(sample and other\)"):
        sy.sample(frame, n=10, avoid=study)
    assert len(sy.sample(frame, n=370, avoid=study["other"]).data) == 370


def test_the_backtest_scores_the_held_out_waves(history):
    step = NAMES | PLACES | {"data": history, "periods": [2020], "replicates": 20}
    config = {
        "seed": 1,
        "simulate": step,
        "compare": {"simulate": ["carry-forward", "agents"], "replicates": 2},
    }
    table = sy.compare(config).data.set_index("simulate")
    before, after = (history[history.year == year].reset_index() for year in (2019, 2020))
    changed = (before[NAMES["variables"]] != after[NAMES["variables"]]).mean(axis=None)
    assert table.brier["carry-forward"] == pytest.approx(2 * changed)
    squares = [
        ((pd.crosstab(after.zone, after[n]) - pd.crosstab(after.zone, before[n])) ** 2).mean(
            axis=None
        )
        for n in NAMES["variables"]
    ]
    assert table.psu_rmse["carry-forward"] == pytest.approx(100 * np.mean(squares) ** 0.5 / 20)
    assert table.brier["agents"] < table.brier["carry-forward"]
    future = sy.compare(config, {"simulate.periods": 2021})
    assert future.data.set_index("simulate").brier.equals(table.brier)


def test_the_backtest_example_finds_agents_best():
    changes = {"compare.replicates": 1, "simulate.replicates": 20}
    table = sy.compare(ROOT / "examples/backtest.toml", changes).data.set_index("simulate")
    assert table.brier["agents"] < table.brier["last values only"] < table.brier["carry-forward"]


def test_the_redesign_example_runs_and_its_folder_serves_the_next_year(cli):
    assert cli("example redesign here").exit_code == 0
    quick = "--set simulate.replicates=2 --set simulate_2014.replicates=2"
    quick += " --set sample.parents=0 --set sample_2014.parents=0"
    assert "Kept" in cli(f"run here/redesign.toml --out out {quick}").stdout
    truth = pd.read_csv("here/data/redesign_frame.csv.gz").income_2014.mean()
    estimate = pd.read_csv("out/estimate_2014.csv").iloc[0]
    assert abs(estimate.estimate - truth) < 3 * estimate.se
    steps = json.loads(Path("out/report.json").read_text())["steps"]
    assert [step["source"] for step in steps[4:6]] == [None, "simulate_2014"]
    design = {"method": "boa", "n": [40, 10], "cluster": "zone", "size": "p_alive", "parents": 0}
    kept = sy.sample("out", previous="out", change_cost=float("inf"), on="tenure", **design)
    assert "Kept 40 of the previous 40" in kept.summary()[0]


def test_known_values_without_a_time_are_of_the_last_period(history, known):
    dated, undated = (
        simulate(history, known=own) for own in (known[:2], known[:2].drop(columns="year"))
    )
    assert undated.data.equals(dated.data)
    assert "has no column year, so it is taken to be of 2022" in " ".join(undated.warnings)


def test_a_frame_that_was_numbered_apart_from_the_history_is_noticed(history):
    frame = history[history.year == 2020].assign(year=2019, tenure=None, work=None)[:300]
    same = simulate(history, frame=frame, static="kind")
    assert "The history has 300 of them" in " ".join(repr(same).split())
    assert "numbered apart" not in " ".join(same.warnings)
    apart = simulate(history, frame=frame.assign(id=frame.id + 7), static="kind")
    assert "300 of the 300 ids that the frame" in " ".join(apart.warnings)


def test_totals_that_fit_nowhere_are_one_fault(history, totals):
    with pytest.raises(sy.SteelyardError, match=r"^the targets .* do not fit in 1 more place;"):
        simulate(history, targets=totals.assign(total=totals.total * 2))


def test_a_backtest_takes_only_the_places_from_the_frame(history, totals):
    step = NAMES | PLACES | {"periods": 2022, "replicates": 2, "targets": totals}
    compare = {"replicates": 1, "true_totals": True, "simulate": ["carry-forward", "agents"]}
    bare = {
        "data": history.drop(columns=["region", "zone"]),
        "frame": history[history.year == 2020],
    }
    whole, placed = (
        sy.compare({"seed": 1, "simulate": step | own, "compare": compare}).data
        for own in ({"data": history}, bare)
    )
    assert placed.psu_rmse.tolist() == pytest.approx(whole.psu_rmse.tolist())


def test_shares_of_one_region_do_not_pass_for_the_whole_frame(history):
    shares = pd.DataFrame({"variable": "tenure", "level": ["own", "rent"], "share": [0.9, 0.1]})
    with pytest.raises(sy.SteelyardError, match="region 'north', which is only part of the frame"):
        simulate(history, targets=shares.assign(region="north"), area=None)
    for label in ("all", ""):
        whole = simulate(history, targets=shares.assign(region=label), area=None)
        assert whole.data.p_tenure_own.mean() == pytest.approx(0.9)


def test_a_column_under_another_name_is_given_as_the_cause(history, totals):
    with pytest.raises(sy.SteelyardError, match=r"column province.*\(year, region and zone\)"):
        simulate(history, targets=totals.rename(columns={"region": "province"}))
    frame = history[history.year == 2020].rename(columns={"work": "job"})
    result = simulate(history[history.id < 200], frame=frame)
    assert "the frame has no column work; check its spelling" in result.warnings


def test_a_household_listed_three_times_is_named_once(history, known):
    with pytest.raises(sy.SteelyardError, match=r"rows for id '1' at year '2022'; keep"):
        simulate(history, known=known.iloc[[0, 0, 0, 1]])
