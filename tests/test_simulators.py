"""The simulators' mathematics, against enumeration, pgmpy, linear programmes and known truths."""

import itertools
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import optimize, sparse, special, stats

import steelyard as sy
from conftest import SHARED, needs_shared
from steelyard.numerics.rounding import apportioned
from steelyard.steps.simulate.counting import Moments
from steelyard_plugins.simulators import evidence, logit
from steelyard_plugins.simulators.assigning import assigned
from steelyard_plugins.simulators.control import controlled
from steelyard_plugins.simulators.draws import Stream, philox


def long(table, parents, name):
    cells = np.indices(table.shape).reshape(table.ndim, -1)
    columns = dict(zip([*parents, name], cells, strict=True))
    return pd.DataFrame(columns | {"probability": table.ravel()})


def households(values, names):
    return pd.DataFrame(values, columns=names).assign(id=lambda d: d.index, t=0)


def simulate(data, names, **options):
    options = {"periods": 1, "seed": 1} | options
    return sy.simulate(data, id="id", time="t", variables=names, **options)


def chances(result, name):
    return result.data.filter(regex=f"^p_{name}_").to_numpy()


def chain():
    """The speed model, whose answers are in the shared cases."""
    case = json.loads((SHARED / "cases/simulation/chain.json").read_text())
    names = [f"v{v}" for v in range(6)]
    neighbours = ["previous_v5", *names[:-1]]
    tables = {
        name: long(np.array(table), [f"previous_{name}", neighbour], name)
        for name, neighbour, table in zip(names, neighbours, case["tables"], strict=True)
    }
    return case, names, tables


def test_philox_gives_its_published_words_and_a_stream_can_be_entered_anywhere():
    out = np.empty(4, dtype=np.uint32)
    philox(Stream((0, 0), 0, 0, 0).words, 0, out)
    assert out.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    top = 2**32 - 1
    philox(Stream((top, top), top, top, top).words, top, out)
    assert out.tolist() == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    stream = Stream((1, 2), 3, 4, 5)
    assert (stream.uniform(0, 50, 3)[7:19] == stream.uniform(7, 19, 3)).all()


@needs_shared
def test_the_chain_has_its_exact_shares():
    case, names, tables = chain()
    sizes = np.array(case["categories"])
    start = np.arange(100_000)[:, None] // np.cumprod([1, *sizes[:-1]]) % sizes
    result = simulate(
        households(start, names), names, tables=tables, periods=range(1, 11), replicates=1
    )
    trends = result.diagnostics["trends"].dropna()
    for step, shares in case["shares_by_step"].items():
        exact, found = np.concatenate(shares), trends.share[trends.period == step]
        assert (np.abs(found - exact) < 4 * np.sqrt(exact * (1 - exact) / 1e5)).all()


@needs_shared
def test_the_chain_has_its_exact_posteriors():
    case, names, tables = chain()
    data = households(np.repeat([own["previous"] for own in case["evidence"]], 2000, 0), names)
    told = [{f"v{v}": k for v, k in own["known"].items()} for own in case["evidence"]]
    known = pd.DataFrame(told).loc[data.id // 2000].assign(id=data.id.to_numpy(), t=1)
    result = simulate(data, names, tables=tables, known=known, replicates=10)
    for v, name in enumerate(names):
        found = chances(result, name).reshape(len(told), 2000, -1).mean(axis=1)
        assert found == pytest.approx(
            np.array([e["posterior"][v] for e in case["evidence"]]), abs=0.012
        )


@needs_shared
def test_control_gives_the_reference_answers():
    for case in json.loads((SHARED / "cases/simulation/control.json").read_text()):
        p, uniform = np.array(case["p"]), np.exp(-np.exp(-np.array(case["gumbel"])))
        totals, groups = np.array([case["totals"]]), np.zeros(len(p), dtype=int)
        found = controlled(p, uniform, np.array(case["priority"], dtype=float), groups, totals)
        assert found.levels.tolist() == case["assignment"]
        assert found.chances == pytest.approx(np.array(case["tilted"]), abs=1e-6)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.3]), st.sampled_from([0, 1, 5]))
def test_control_solves_the_linear_programme(seed, zeros, spread):
    rng = np.random.default_rng(seed)
    n, size = rng.integers(1, 40), rng.integers(2, 7)
    p = rng.dirichlet(np.full(size, 0.4), n) + 1e-9
    p[(rng.random(p.shape) < zeros) & (p < p.max(axis=1, keepdims=True))] = 0
    p /= p.sum(axis=1, keepdims=True)
    q, uniform = np.exp(spread * rng.uniform(-1, 1, n)), rng.random(p.shape)
    totals = rng.multinomial(n, rng.dirichlet(np.ones(size)))
    found = controlled(p, uniform, q, np.zeros(n, dtype=int), totals[None])
    scores = q[:, None] * (np.log(np.where(p > 0, p, 1)) - np.log(-np.log(uniform)))
    sums = sparse.vstack(
        [sparse.kron(sparse.eye(n), np.ones(size)), sparse.kron(np.ones(n), sparse.eye(size))]
    )
    bounds = np.column_stack([np.zeros(p.size), p.ravel() > 0])
    best = optimize.linprog(-scores.ravel(), A_eq=sums, b_eq=[*[1] * n, *totals], bounds=bounds)
    assert (found.short[0] < 0) == best.success
    if best.success:
        assert np.bincount(found.levels, minlength=size).tolist() == totals.tolist()
        assert scores[np.arange(n), found.levels].sum() == pytest.approx(-best.fun, rel=1e-9)
        assert found.chances.sum(axis=0) == pytest.approx(totals, abs=1e-7)
        assert not found.chances[p == 0].any()
        logs = np.where(
            totals > 0, np.log(np.where(p > 0, p, 1)) + found.tilts / q[:, None], -np.inf
        )
        tilted = special.softmax(np.where(p > 0, logs, -np.inf), axis=1)
        assert found.chances == pytest.approx(tilted, abs=1e-7)


@pytest.mark.parametrize("reach", [0.01, 3, 30])
def test_leaving_out_far_moves_changes_no_assignment(reach):
    rng = np.random.default_rng(0)
    scores, starts = 3 * rng.gumbel(size=(4000, 5)), np.arange(0, 4001, 200)
    totals = rng.multinomial(200, np.full(5, 0.2), 20)
    whole, near = (
        assigned(scores, starts, totals, np.zeros((20, 5)), own) for own in (np.inf, reach)
    )
    assert (near[0] == whole[0]).all()
    assert (near[1] == -1).all()


@pytest.mark.parametrize(("wanted", "moved"), [(180, [1]), (230, [1, 2]), (300, [1, 2, 3])])
def test_strict_priority_frees_tiers_from_the_lowest(wanted, moved):
    data = households(np.zeros((300, 1), dtype=int), ["x"]).assign(q=lambda d: 1 + d.id % 3)
    options = {"tables": {"x": long(np.full((2, 2), 0.5), ["previous_x"], "x")}, "replicates": 4}
    targets = {"x": {0: 300 - wanted, 1: wanted}}
    result = simulate(data, ["x"], targets=targets, priority=["q", "strict"], **options)
    changed = result.data.q[np.abs(result.data.p_x_1 - 0.5) > 1e-9]
    assert sorted(set(changed)) == moved
    audit = result.diagnostics["moved"]
    assert audit.priority[audit.moved > 0].tolist() == moved
    assert result.data.p_x_1.sum() == pytest.approx(wanted)


def test_age_moves_those_seen_longest_ago_most():
    data = households(np.zeros((200, 1), dtype=int), ["x"]).assign(t=lambda d: d.id % 2 * 2)
    tables = {"x": long(np.full((2, 2), 0.5), ["previous_x"], "x")}
    targets = {"x": {0: 50, 1: 150}}
    options = {"tables": tables, "targets": targets, "priority": "age", "replicates": 1}
    result = simulate(data.assign(t=0), ["x"], frame=data, periods=[1, 2, 3], **options)
    stale, fresh = special.logit(result.data.p_x_1[:2])
    assert stale == pytest.approx(3 * fresh)


@pytest.fixture(scope="module")
def network():
    """Five nodes, each a child of some of those before it, and its posteriors by pgmpy."""
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    with warnings.catch_warnings(action="ignore"):  # it imports a deprecated module of its own
        from pgmpy.inference import VariableElimination

    rng, names = np.random.default_rng(3), list("abcde")
    parents = {"a": [], "b": [], "c": ["a"], "d": ["b", "c"], "e": ["b", "d"]}
    model, tables = DiscreteBayesianNetwork([(p, n) for n in names for p in parents[n]]), {}
    for name, own in parents.items():
        table = rng.dirichlet(np.full(3, 0.7), (3,) * len(own))
        tables[name] = long(table, own, name)
        columns = table.reshape(-1, 3).T
        model.add_cpds(TabularCPD(name, 3, columns, own or None, [3] * len(own) or None))
    return names, tables, VariableElimination(model)


@pytest.mark.parametrize("combinations", [4096, 1])
def test_evidence_gives_the_posterior_of_every_pattern(network, monkeypatch, combinations):
    monkeypatch.setattr(evidence, "MOST_COMBINATIONS", combinations)
    names, tables, inference = network
    told = [dict.fromkeys(own, 1) for k in (1, 2) for own in itertools.combinations(names, k)]
    data = households(np.zeros((len(told) * 1000, 5), dtype=int), names)
    known = pd.DataFrame(told).loc[data.id // 1000].assign(id=data.id.to_numpy(), t=1)
    result = simulate(data, names, tables=tables, known=known, replicates=6)
    if combinations > 1:  # the first node drawn has no error of simulation
        first = [inference.query(["a"], values).values for values in told if "a" not in values]
        own = chances(result, "a")[result.data.known_a == 0][::1000]
        assert own == pytest.approx(np.array(first), abs=1e-12)
    for name in names:
        found = chances(result, name).reshape(len(told), 1000, 3).mean(axis=1)
        for own, values in zip(found, told, strict=True):
            exact = [0, 1, 0] if name in values else inference.query([name], values).values
            assert own == pytest.approx(exact, abs=0.025)


def test_logit_finds_the_mode_and_curvature_of_the_posterior():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(80, 2)), rng.integers(3, size=80)
    offsets = np.where((np.arange(3) == 2) & (y[:, None] == 0), -np.inf, 0)

    def loss(flat):
        logs = special.log_softmax(x @ flat.reshape(3, 2).T + offsets, axis=1)
        return flat @ flat / 2 - logs[np.arange(80), y].sum()

    posterior, _ = logit.fit(sparse.csr_array(x), y, offsets)
    mode = optimize.minimize(loss, np.zeros(6)).x
    assert posterior.mean.T.ravel() == pytest.approx(mode, abs=1e-4)
    steps = np.eye(6) * 1e-3
    curve = [
        [
            loss(mode + a + b) - loss(mode + a - b) - loss(mode - a + b) + loss(mode - a - b)
            for a in steps
        ]
        for b in steps
    ]
    assert posterior.roots[0] @ posterior.roots[0].T == pytest.approx(
        np.linalg.inv(np.array(curve) / 4e-6), abs=1e-4
    )


def test_each_levels_own_covariance_is_exact_for_the_odds_in_a_table(monkeypatch):
    monkeypatch.setattr(logit, "MOST_JOINT", 0)
    counts = np.array([[9000, 600, 400], [500, 3000, 1500]])
    rows, y = np.divmod(np.arange(6).repeat(counts.ravel()), 3)
    posterior, _ = logit.fit(sparse.csr_array(np.eye(2)[rows]), y, np.zeros((len(y), 3)))
    noise = np.random.default_rng(0).standard_normal((4000, 6))
    odds = np.array([posterior.draw(own) @ [1, -1, 0] for own in noise])
    assert odds.mean(axis=0) == pytest.approx(np.log(counts[:, 0] / counts[:, 1]), abs=0.01)
    assert odds.var(axis=0) == pytest.approx((1 / counts[:, :2]).sum(axis=1), rel=0.07)


def panel(step, count=3000, waves=4, seed=0):
    """`step(rng, rows)` gives the next wave's columns."""
    rng = np.random.default_rng(seed)
    first = pd.DataFrame({"id": range(count), "t": 0, "psu": np.arange(count) // 50})
    rows = [first.assign(**{name: rng.integers(2, size=count) for name in "xys"})]
    for t in range(1, waves):
        rows.append(rows[-1].assign(t=t, **step(rng, rows[-1])))
    return pd.concat(rows, ignore_index=True)


def flips(rng, odds):
    return 1 * (rng.random(len(odds)) < special.expit(np.asarray(odds)))


def chained(rng, rows):
    x = flips(rng, 2 * rows.x - 2 + 2 * rows.s)
    return {"x": x, "y": flips(rng, 2 * rows.y - 2 + 2 * x)}


@pytest.mark.parametrize(
    "options", [{}, {"network": "learn"}, {"nodes": "table"}, {"network": {"x": "s", "y": "x"}}]
)
def test_the_true_probabilities_are_learned(options):
    data = panel(chained)
    result = simulate(data, ["x", "y"], static="s", periods=4, replicates=20, **options)
    last = data[data.t == 3].reset_index()
    x = special.expit(2 * last.x - 2 + 2 * last.s)
    y = x * special.expit(2 * last.y) + (1 - x) * special.expit(2 * last.y - 2)
    assert np.abs(result.data.p_x_1 - x).mean() < 0.02
    assert np.abs(result.data.p_y_1 - y).mean() < 0.04
    if "network" in options:
        arcs = {tuple(row) for row in result.diagnostics["network"].to_numpy()}
        own = {("x", "previous", "x"), ("y", "previous", "y")}
        assert arcs == own | {("s", "static", "x"), ("x", "current", "y")}


def test_those_at_a_rare_level_among_many_stay_as_often_as_they_truly_do():
    shares = 1 / np.arange(1, 41) / (1 / np.arange(1, 41)).sum()

    def step(rng, rows):
        stays = (rng.random(len(rows)) < 0.9) & (rows.t > 0)
        return {"x": np.where(stays, rows.x, rng.choice(40, len(rows), p=shares))}

    data = panel(step, 2000).query("t > 0")
    result = simulate(data, ["x"], psu="psu", periods=4, replicates=10)
    last = data.x[data.t == 3].to_numpy()
    kept = chances(result, "x")[np.arange(2000), last]
    assert kept.mean() == pytest.approx(0.9 + 0.1 * shares @ shares, abs=0.02)
    assert kept[last >= 20].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("nodes", ["logit", "table"])
def test_evidence_on_learned_nodes_is_the_share_among_free_draws(nodes):
    def step(rng, rows):
        own = chained(rng, rows)
        return own | {"z": own["x"] * flips(rng, 3 * own["y"] - 1.5) + flips(rng, rows.s - 1.0)}

    data = panel(step, 4000, 3).query("t > 0")
    frame = data[data.t == 2].assign(id=lambda d: d.id + 4000, x=0, y=1, z=0, s=1)
    zeros = pd.DataFrame({"x": [0], "z": 2, "probability": 0})
    options = {"frame": frame, "static": "s", "periods": 3, "replicates": 1, "messages": False}
    options |= {"nodes": nodes, "tables": {"z": zeros}}
    options["network"] = {"x": "s", "y": "x", "z": ["x", "y", "s"]}
    drawn = simulate(data, list("xyz"), **options).replicate_frame(0)
    for z in range(3):
        told = simulate(data, list("xyz"), known=frame[["id"]].assign(t=3, z=z), **options)
        expected = drawn.loc[drawn.z == z, ["x", "y"]].mean()
        assert told.data[["p_x_1", "p_y_1"]].mean().tolist() == pytest.approx(
            expected.tolist(), abs=0.05
        )


def test_a_joint_table_is_shrunk_towards_the_own_transitions():
    before = pd.DataFrame({"id": range(40), "t": 0, "x": 0, "s": [0] * 36 + [1] * 4})
    data = pd.concat([before, before.assign(t=1, x=[0] * 27 + [1] * 13)])
    options = {"nodes": "table", "history": False, "messages": False, "static": "s"}
    result = simulate(data, ["x"], frame=before[-1:], periods=1, replicates=1, **options)
    counts = result.frames.answer.replicate.__self__.nodes[0].counts
    own = np.array([27.5, 13.5]) / 41
    assert counts[:2] == pytest.approx(np.array([[27, 9], [0, 4]]) + 5 * own)


def test_a_households_own_past_counts():
    data = panel(lambda rng, rows: {"x": flips(rng, 3 * rows.s - 1.5)}, waves=7)
    options = {"periods": 7, "replicates": 4}
    truth = special.expit(3 * data.s[data.t == 0] - 1.5)
    errors = [
        np.abs(simulate(data, ["x"], history=history, **options).data.p_x_1 - truth).mean()
        for history in (True, False)
    ]
    assert errors[0] < 0.75 * errors[1]


def test_messages_carry_the_other_members_shares():
    def step(rng, rows):
        rows = rows.assign(group=rows.id // 4)
        others = rows.groupby("group").x.transform("sum") - rows.x
        return {"x": flips(rng, 5 * ((others + 0.5) / 4 - 0.5)), "y": others}

    data = panel(step, 8000).assign(family=lambda d: d.id // 4)
    options = {"periods": 4, "replicates": 4, "history": False}
    result = simulate(data, ["x"], messages="family", **options)
    last = data[data.t == 3].reset_index()
    others = last.groupby("family").x.transform("sum") - last.x
    truth = special.expit(5 * ((others + 0.5) / 4 - 0.5))
    assert np.abs(result.data.p_x_1 - truth).mean() < 0.02
    assert np.abs(simulate(data, ["x"], **options).data.p_x_1 - truth).mean() > 0.15


def test_shocks_are_estimated_and_make_intervals_cover():
    shocks = np.random.default_rng(5).normal(0, 0.3, (200, 2)) @ [-1, 1]
    data = panel(lambda rng, rows: {"x": flips(rng, shocks[rows.psu])}, 10_000, 3)
    truth = data[data.t == 2]
    options = {"psu": "psu", "periods": 2, "messages": False, "history": False, "replicates": 40}
    result = simulate(data[data.t < 2], ["x"], targets={"x": truth.x.value_counts()}, **options)
    assert result.diagnostics["nodes"].psu_shock[0] == pytest.approx(0.3, abs=0.05)
    table = result.diagnostics["psu"].query("level == '1'")
    counts = truth.groupby("psu").x.sum().to_numpy()
    assert 0.85 < ((table.lower <= counts) & (counts <= table.upper)).mean() < 0.95


def test_declared_zeros_stay_zero_while_the_rest_is_learned():
    data = panel(lambda rng, rows: {"x": rows.x | flips(rng, rows.s - 2.0)}, 1000)
    data.loc[data.id[(data.t == 0) & (data.x == 1)].iloc[0] + 1000, "x"] = 0
    for nodes in ("logit", "table"):
        options = {"static": "s", "periods": [4, 5], "replicates": 4, "nodes": nodes}
        result = simulate(data, ["x"], tables={"x": {1: {0: 0}}}, **options)
        had = (data.x[data.t == 3] == 1).to_numpy()
        assert (result.data.p_x_0[had] == 0).all()
        assert result.data.p_x_0[~had].mean() == pytest.approx(0.68, abs=0.06)
        assert any("1 move of x that its table rules out" in w for w in result.warnings)


def test_an_uncontrolled_variable_follows_a_controlled_one_whatever_their_order():
    data, options = panel(chained, 1000), {"static": "s", "periods": 4, "replicates": 4}
    low, high = (
        simulate(data, ["y", "x"], targets={"x": {0: 1000 - n, 1: n}}, **options).data.p_y_1.mean()
        for n in (100, 900)
    )
    assert high - low > 0.2


def test_carry_forward_rakes_the_table_of_psus():
    rng = np.random.default_rng(1)
    data = households(rng.integers(3, size=(200, 1)), ["x"]).assign(psu=rng.integers(5, size=200))
    stale = simulate(data, ["x"], method="carry-forward", psu="psu")
    assert (chances(stale, "x") == np.eye(3)[data.x]).all()
    totals = np.array([30, 70, 100])
    raked = simulate(
        data, ["x"], method="carry-forward", psu="psu", targets={"x": dict(enumerate(totals))}
    )
    table = before = pd.crosstab(data.psu, data.x).to_numpy()
    for _ in range(200):
        table = table * totals / table.sum(axis=0)
        table = table * (before.sum(axis=1) / table.sum(axis=1))[:, None]
    found = raked.data.filter(like="p_x_").groupby(data.psu).sum().to_numpy()
    assert found == pytest.approx(table, abs=1e-6)
    kept = chances(raked, "x")[np.arange(200), data.x].sum()
    assert kept == pytest.approx(np.minimum(table, before).sum())


@given(
    st.lists(st.floats(0, 100), min_size=1, max_size=6).filter(lambda a: sum(a) > 1),
    st.integers(0, 500),
)
def test_largest_remainder_is_the_nearest_rounding(amounts, size):
    exact = np.array(amounts) / sum(amounts) * size
    (found,) = apportioned(np.array([amounts]), np.array([float(size)]))
    assert found.sum() == size
    assert np.ptp(found - exact) <= 1 + 1e-6


def test_moments_fold_to_those_of_all_replicates():
    counts = np.random.default_rng(0).binomial(60, [[0.1, 0.5]], (2000, 1, 2))
    halves = [Moments.empty((1, 2))] * 2
    for r, own in enumerate(counts):
        halves[r > 700] = halves[r > 700].joined(Moments.of(own))
    whole = halves[0].joined(halves[1])
    assert whole.sd == pytest.approx(counts.std(axis=0, ddof=1))
    assert whole.third / 2000 == pytest.approx(stats.moment(counts, 3))
    spread = counts + np.random.default_rng(1).uniform(-0.5, 0.5, counts.shape)
    assert np.array(whole.interval(whole.mean)) == pytest.approx(
        np.quantile(spread, [0.05, 0.95], 0), abs=0.3
    )
