"""The balancers' answers, against stored convex solves, fresh ones and enumeration."""

import itertools
import json

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse

import steelyard as sy
from conftest import DATA, ROOT, SHARED, needs_shared

GOLDEN = json.loads((DATA / "balancing/golden.json").read_text())
METHODS = [{"method": "ras"}, {"method": "least-squares"}, {"method": "aco", "ants": 2}]
FEWEST = {"method": "aco", "objective": "fewest-changes"}


def real(name):
    name = name.rpartition("/")[2]
    return next(p for p in (DATA / "balancing" / name, ROOT / "examples/data" / name) if p.exists())


def margins(table):
    return {"row": table.sum(axis=1), "column": table.sum(axis=0)}


def options_of(case):
    options = {}
    if "margins" in case:
        options["targets"] = {tuple(m["axes"]): m["totals"] for m in case["margins"]}
    elif "row_totals" in case:
        rows = [
            (side, k, total, case.get(f"{side}_total_variances", [0] * 9)[k] ** 0.5)
            for side in ("row", "column")
            for k, total in enumerate(case[f"{side}_totals"])
        ]
        options["targets"] = pd.DataFrame(rows, columns=["variable", "level", "total", "se"])
    if "fixed" in case:
        rows = [(*cell["cell"], cell["value"]) for cell in case["fixed"]]
        options["fixed"] = pd.DataFrame(rows, columns=["row", "column", "value"])
    if "blocks" in case:
        rows = [
            (k, i, j, block["total"])
            for k, block in enumerate(case["blocks"])
            for i, j in itertools.product(block["rows"], block["columns"])
        ]
        options["blocks"] = pd.DataFrame(rows, columns=["block", "row", "column", "total"])
    if "variances" in case:
        options |= {"method": "least-squares", "variance": np.array(case["variances"])}
    return options


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("case", GOLDEN["cases"], ids=lambda case: case["id"])
def test_golden(case, form):
    prior = np.array(case["prior"])
    given = prior if prior.ndim > 2 and form.__name__[0] == "c" else form(prior)
    if "infeasible" in case:
        with pytest.raises(sy.SteelyardError, match="rows 0 and 1 .* columns 0 and 1, .* of 14;"):
            sy.balance(given, **options_of(case))
        return
    found = sy.balance(given, **options_of(case)).data
    assert type(found) is type(given)
    expected = np.array(case["expected"])
    found = found.toarray() if sparse.issparse(found) else found
    assert np.abs(found - expected).max() < 1e-7 * np.abs(expected).max()


@pytest.mark.parametrize("case", GOLDEN["real_updates"], ids=lambda case: case["prior"][22:])
def test_real_updates(case):
    later = pd.read_csv(real(case["totals_from"]), index_col=0, dtype={0: str})
    result = sy.balance(real(case["prior"]), targets=margins(later))
    found = result.data
    assert result.diagnostics["fit"]["sweeps"].item() <= 40
    for axis in (0, 1):
        assert ((found - later).sum(axis=axis).abs() <= 1e-9 * found.abs().sum(axis=axis)).all()
    wape = 100 * np.abs(found - later).to_numpy().sum() / np.abs(later).to_numpy().sum()
    assert wape == pytest.approx(case["wape_percent"], abs=1e-4)
    for cell in case["cells"]:
        assert found.loc[cell["row"], cell["column"]] == pytest.approx(cell["value"], rel=1e-6)


def random_table(rng, shape, zeros=0.3, negatives=0.15, spread=1.0):
    signs = rng.choice([0, -1, 1], shape, p=[zeros, negatives, 1 - zeros - negatives])
    prior = signs * rng.lognormal(2, spread, shape)
    return prior, prior * rng.lognormal(0, 0.7, shape)


def convex(prior, constraints, variances=None, signs=True):
    x, filled, sign = cp.Variable(prior.shape), prior != 0, np.sign(prior)
    sizes = cp.multiply(sign, x)[filled]
    if variances is None:
        loss = cp.sum(cp.kl_div(sizes, np.abs(prior[filled])))
    else:
        loss = cp.sum_squares((x - prior)[filled] / np.sqrt(variances[filled]))
    rules = [*constraints(x), *[x[~filled] == 0] * int((~filled).any()), *[sizes >= 0] * signs]
    cp.Problem(cp.Minimize(loss), rules).solve(cp.CLARABEL)
    return x.value


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("variance", [None, "size", "equal", "size-squared"])
def test_signs_and_fixed_cells_as_in_a_convex_solve(seed, variance):
    prior, later = random_table(np.random.default_rng(seed), (6, 7))
    options = {"method": "least-squares", "variance": variance} if variance else {}
    fixed = pd.DataFrame({"row": [0], "column": [1], "value": [later[0, 1]]})
    found = sy.balance(prior, targets=margins(later), fixed=fixed, **options).data
    variances = variance and np.abs(prior) ** ["equal", "size", "size-squared"].index(variance)

    def constraints(x):
        return [*(cp.sum(x, k) == later.sum(k) for k in (0, 1)), x[0, 1] == later[0, 1]]

    assert found == pytest.approx(convex(prior, constraints, variances), abs=2e-4 * later.max())


def test_signs_flip_only_when_allowed():
    prior, targets = np.array([[1.0, 10], [10, 10]]), {"row": [3, 28], "column": [6, 25]}
    options = {"targets": targets, "method": "least-squares", "variance": "equal"}
    kept = sy.balance(prior, **options)
    assert kept.data == pytest.approx(np.array([[0, 3], [6, 22]]))
    assert "stop at zero" in kept.warnings[0]
    assert sy.balance(prior, flip_signs=True, **options).data[0, 0] == pytest.approx(-5.5)
    with pytest.raises(sy.SteelyardError, match="cannot use flip_signs"):
        sy.balance(prior, targets=targets, flip_signs=True)


def test_standard_errors_are_those_of_repeated_noise():
    rng = np.random.default_rng(0)
    truth, variances = rng.uniform(50, 90, (3, 4)), rng.uniform(1, 9, (3, 4))
    se = np.array([1.0, 0, 2, 0.5, 3, 1, 0])
    labels = {"variable": ["row"] * 3 + ["column"] * 4, "level": [0, 1, 2, 0, 1, 2, 3], "se": se}
    totals = np.concatenate(list(margins(truth).values()))

    def balanced(cell_noise, total_noise):
        targets = pd.DataFrame(labels | {"total": totals + total_noise})
        options = {"method": "least-squares", "variance": variances, "standard_errors": True}
        return sy.balance(truth + cell_noise, targets=targets, **options)

    # The answer is linear in the noise, so each source's effect can be added up exactly.
    effects = [balanced(np.sqrt(variances) * e.reshape(3, 4), 0).data for e in np.eye(12)]
    effects += [balanced(0, se * e).data for e in np.eye(7)]
    expected = np.sqrt(((np.array(effects) - truth) ** 2).sum(axis=0))
    assert balanced(0, 0).standard_errors == pytest.approx(expected, rel=1e-6)


def test_two_sources_for_one_total_are_pooled():
    rows = [("row", 0, 10, 1), ("row", 0, 20, 2), ("row", 1, 7, 0)]
    targets = pd.DataFrame(rows, columns=["variable", "level", "total", "se"])
    found = sy.balance(np.array([[2.0, 2], [3, 4]]), targets=targets, method="least-squares").data
    assert found[0].sum() == pytest.approx((4 / 4 + 10 / 1 + 20 / 4) / (1 / 4 + 1 + 1 / 4))
    with pytest.raises(sy.SteelyardError, match="an se, which ras cannot use"):
        sy.balance(np.ones((2, 2)), targets=targets)


def largest_cells(prior, rows, columns):
    """By one linear programme a cell: None if there is no table, or else how large each can be."""
    places = np.argwhere(prior)
    signs = np.sign(prior[prior != 0])
    matrix = np.vstack(
        [(places[:, k] == np.arange(n)[:, None]) * signs for k, n in enumerate(prior.shape)]
    )
    found = []
    for cost in -np.eye(len(places)):
        solved = optimize.linprog(cost, A_eq=matrix, b_eq=np.append(rows, columns), bounds=(0, 1e4))
        if solved.status:
            return None
        found.append(-solved.fun)
    return np.array(found)


@pytest.mark.parametrize("seed", range(40))
def test_refusals_and_forced_zeros_agree_with_linear_programming(seed):
    rng = np.random.default_rng(seed)
    prior = random_table(rng, (4, 4), zeros=0.45, negatives=0.08)[0]
    later = np.sign(prior) * rng.integers(0, 4, (4, 4)) + (seed % 3 == 0) * np.eye(4) * 2
    most = largest_cells(prior, *margins(later).values())
    # A block that only repeats a total makes it no network, so the other diagnosis is used.
    block = pd.DataFrame({"block": 1, "row": 0, "column": range(4), "total": later[0].sum()})
    for options in [*METHODS, FEWEST, {"blocks": block}]:
        if most is None:
            with pytest.raises(sy.SteelyardError, match="shortfall|must add up to"):
                sy.balance(prior, targets=margins(later), **options)
            continue
        result = sy.balance(prior, targets=margins(later), seed=1, **options)
        named = result.diagnostics["forced_zeros"][["row", "column"]].astype(int).to_numpy()
        assert named.tolist() == np.argwhere(prior)[most < 1e-7].tolist()
        assert result.data.sum(axis=0) == pytest.approx(later.sum(axis=0), abs=1e-6)


@pytest.mark.parametrize("gap", [0, 5])
def test_a_large_table_is_examined_when_scaling_stalls(gap):
    prior = np.random.default_rng(0).uniform(1, 2, (200, 200))
    prior[:2, 2:] = 0
    later = prior.copy()
    later[2:, :2] = 0
    targets = margins(later)
    targets["row"][[0, 9]] += gap, -gap
    if gap:
        with pytest.raises(sy.SteelyardError, match="rows 0 and 1 .* columns 0 and 1, .* of 5;"):
            sy.balance(prior, targets=targets)
    else:
        result = sy.balance(prior, targets=targets)
        assert result.data == pytest.approx(later)
        assert "force to zero 396 cells" in result.warnings[0]


@pytest.mark.parametrize("seed", range(12))
def test_wildly_scaled_tables_balance(seed):
    rng = np.random.default_rng(seed)
    prior, later = random_table(rng, (30, 30), zeros=0.7, negatives=0.03, spread=3)
    for options in [
        {},
        {"method": "least-squares", "variance": ["size", "equal", "size-squared"][seed % 3]},
    ]:
        for targets in (margins(later), None):
            found = sy.balance(prior, targets=targets, **options).data
            rows = found.sum(axis=0) if targets is None else targets["row"]
            assert np.all(
                np.abs(found.sum(axis=1) - rows)
                <= 3e-9 * (np.abs(found).sum(1) + np.abs(found).sum(0) * (targets is None))
            )
            assert np.all(found * prior >= 0) and not found[prior == 0].any()


@pytest.mark.parametrize("seed", range(5))
def test_sparse_rows_of_any_length_give_the_dense_answer(seed):
    rng = np.random.default_rng(seed)
    prior, later = (t * (rng.random((25, 1)) < 0.8) for t in [rng.uniform(1, 9, (25, 25))] * 2)
    prior = prior * (rng.random((25, 25)) < rng.random((25, 1)))
    for targets in (margins(prior * (1 + later)), None):
        found = sy.balance(sparse.csr_array(prior), targets=targets).data.toarray()
        assert found == pytest.approx(sy.balance(prior, targets=targets).data, rel=1e-6)


def test_many_totals_are_solved_without_factoring():
    rng = np.random.default_rng(0)
    prior = sparse.random_array((2600, 2500), density=0.006, random_state=rng, format="csr")
    later = prior.copy()
    later.data *= rng.uniform(0.9, 1.1, later.nnz)
    found = sy.balance(prior, targets=margins(later), method="least-squares").data
    ratios, (i, j) = found.data / prior.data - 1, prior.tocoo().coords
    sides = sparse.csr_array(
        (np.ones(2 * len(i)), (np.tile(np.arange(len(i)), 2), np.append(i, j + 2600)))
    )
    assert (
        sparse.linalg.lsqr(sides, ratios, atol=1e-12, btol=1e-12)[3] < 1e-7
    )  # row + column effects


@pytest.mark.parametrize("negatives", [0, 0.1])
def test_n_way_arrays_and_long_tables_agree(negatives):
    prior, later = random_table(np.random.default_rng(3), (3, 4, 5, 30), 0.1, negatives)
    targets = {(2, 0): later.sum((1, 3)).T, (1, 3): later.sum((0, 2)), 0: later.sum((1, 2, 3))}
    found = sy.balance(prior, targets=targets).data
    assert found.sum((1, 3)) == pytest.approx(later.sum((1, 3)))
    index = pd.MultiIndex.from_product(map(range, prior.shape), names=list("abcd"))
    long, truth = (pd.Series(t.ravel(), index, name="value") for t in (prior, later))
    named = {"c*a": truth.groupby(["c", "a"]).sum(), ("b", "d"): truth.groupby(["b", "d"]).sum()}
    shuffled = long.reset_index().sample(frac=1, random_state=0)
    result = sy.balance(shuffled, targets=named).data
    assert result["value"].sort_index().to_numpy() == pytest.approx(found.ravel(), rel=1e-6)


def test_margins_that_agree_in_pairs_but_fit_no_table():
    same, differ = np.array([[9.0, 1], [1, 9]]), np.array([[1.0, 9], [9, 1]])
    with pytest.raises(sy.SteelyardError, match="no table .* shortfall"):
        sy.balance(np.ones((2, 2, 2)), targets={(0, 1): same, (1, 2): same, (0, 2): differ})
    with pytest.raises(sy.SteelyardError, match="axis 1 1 adds up to 10 in .* but to 9"):
        sy.balance(np.ones((2, 2, 2)), targets={(0, 1): same, 1: [11, 9]})


@pytest.mark.parametrize("method", ["ras", "least-squares"])
def test_supply_and_use_as_in_a_convex_solve(method):
    rng = np.random.default_rng(1)
    products, industries = ["grain", "cloth", "trade"], ["farms", "mills"]
    use = pd.DataFrame(rng.uniform(5, 20, (4, 3)), [*products, "wages"], [*industries, "homes"])
    use.loc["wages", "homes"] = 0
    supply = pd.DataFrame(rng.uniform(5, 25, (3, 3)), products, [*industries, "imports"])
    targets = {"column": {"imports": 30}, "row": {"wages": 25}}
    result = sy.balance(use, supply=supply.iloc[::-1], targets=targets, method=method)

    def constraints(x):
        u, s = x[:4], x[4:]
        identities = cp.sum(u[:3], 1) == cp.sum(s, 1), cp.sum(u[:, :2], 0) == cp.sum(s[:, :2], 0)
        return [*identities, cp.sum(s[:, 2]) == 30, cp.sum(u[3]) == 25]

    prior = np.vstack([use, supply])
    expected = convex(prior, constraints, None if method == "ras" else prior)
    assert np.vstack([result.data, result.supply.loc[products]]) == pytest.approx(
        expected, abs=2e-3
    )
    with pytest.raises(sy.SteelyardError, match="transpose a make table"):
        sy.balance(use, supply=supply.T)


@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize("name", ["durer", "subirachs"])
def test_the_ants_do_the_work_on_the_squares_and_tie_least_squares(name, tune):
    square = pd.read_csv(real(f"magic_{name}.csv"), index_col=0).to_numpy()
    noisy = square + 0.5 * np.random.default_rng(0).standard_normal((30, 4, 4))
    moved = []
    for seed, table in enumerate(noisy):
        result = sy.balance(table, method="aco", variance="equal", tune=tune, seed=seed)
        assert result.diagnostics["fit"]["ants_share"].item() >= 0.99
        assert result.data.sum(axis=0) == pytest.approx(result.data.sum(axis=1), rel=1e-9)
        exact = sy.balance(table, method="least-squares", variance="equal").data
        moved.append([np.linalg.norm(found - table) for found in (result.data, exact)])
    ants, squares = np.mean(moved, axis=0)
    assert squares <= ants < squares * (2 if tune else 1.02)


def test_ants_that_stray_in_a_large_table_are_called_back():
    prior, later = (pd.read_csv(real(f"cz_io_{year}.csv"), index_col=0) for year in (2010, 2015))
    ants, squares = (
        sy.balance(prior, targets=margins(later), seed=1, **options) for options in METHODS[:0:-1]
    )
    distances = [np.sqrt(((r.data - prior) ** 2 / prior).sum().sum()) for r in (ants, squares)]
    assert distances[1] < distances[0] < 1.12 * distances[1]
    assert ants.facts["projection_share"] > 0.01


@pytest.mark.parametrize("seed", range(8))
def test_fewest_changes_against_enumeration(seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(20, 60, (5, 5)) * (rng.random((5, 5)) < 0.8)
    table = (table + table.T) + rng.integers(-2, 3, (5, 5)) * (table > 0)
    found = sy.balance(table, seed=1, **FEWEST).data
    cells = [(i, j) for i, j in np.argwhere(table) if i < j]
    gaps, unit = table.sum(axis=1) - table.sum(axis=0), np.eye(5)
    cells += [(i, j) for i, j in np.argwhere(table) if i > j and (j, i) not in cells]

    def can(chosen):
        ways = np.array([np.zeros(5), *(unit[i] - unit[j] for i, j in chosen)]).T
        return np.allclose(ways @ np.linalg.lstsq(ways, gaps)[0], gaps)

    least = next(k for k in range(5) if any(map(can, itertools.combinations(cells, k))))
    assert np.count_nonzero(found != table) == least
    assert np.array_equal(found.sum(axis=0), found.sum(axis=1)) and not np.any(found % 1)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_fewest_changes_balances_even_if_every_total_is_far_off(unit):
    prior, later = (unit * t for t in random_table(np.random.default_rng(0), (20, 20), spread=2))
    found = sy.balance(prior, targets=margins(later / 9), seed=1, ants=1, **FEWEST).data
    assert found.sum(axis=0) == pytest.approx(later.sum(axis=0) / 9, rel=1e-7)


def test_fewest_changes_finds_a_typing_error():
    table = pd.read_csv(real("us_use_summary_2017.csv"), index_col=0)
    typed = table.copy()
    typed.loc["324", "481"] *= 10
    typed.loc["22", "F010"] -= 900
    assert sy.balance(typed, targets=margins(table), seed=1, **FEWEST).data.equals(table * 1.0)


@needs_shared
def test_fewest_changes_on_the_philippines():
    table = pd.read_csv(SHARED / "data/balancing/philippines_sam_2018.csv", index_col=0)
    found = sy.balance(table, seed=1, **FEWEST).data
    assert np.count_nonzero(found != table) <= 49
    assert (found * table >= 0).all(axis=None) and not found[table == 0].any(axis=None)
    assert found.sum(axis=0).equals(found.sum(axis=1))


def pairs_of(table):
    return {(0, 1): table.sum(2), (1, 2): table.sum(0), (0, 2): table.sum(1)}


@pytest.mark.parametrize("seed", [15, 20, 33, 66, 91, 105])
@pytest.mark.parametrize("method", ["ras", "least-squares"])
def test_three_way_tables_whose_cells_span_ten_powers(method, seed):
    rng = np.random.default_rng(seed)
    shape, zeros, minus = rng.integers(2, 7, 3), rng.choice([0, 0.2, 0.4]), rng.choice([0, 0.1])
    signs = rng.choice([0, -1, 1], shape, p=[zeros, minus, 1 - zeros - minus])
    prior = signs * rng.lognormal(0, 5, shape)
    later = prior * rng.lognormal(0, 1, shape)
    found = sy.balance(prior, targets=pairs_of(later), method=method).data
    for axis in range(3):
        assert np.all(np.abs((found - later).sum(axis)) <= 2e-9 * np.abs(found).sum(axis))
    if method == "ras":  # the closest table in entropy is the one that is a product of factors
        places = np.argwhere(prior)
        pairs = [np.unique(np.delete(places, k, 1), axis=0, return_inverse=True) for k in range(3)]
        factors = np.hstack([np.eye(len(own))[ids.ravel()] for own, ids in pairs])
        logs = (signs * np.log(np.abs(found) + (prior == 0)))[prior != 0]
        logs -= (signs * np.log(np.abs(prior) + (prior == 0)))[prior != 0]
        assert factors @ np.linalg.lstsq(factors, logs)[0] == pytest.approx(logs, abs=1e-6)


def test_two_margins_in_conflict_are_named_in_a_table_of_any_size():
    prior = np.ones((50, 50, 50))
    targets = pairs_of(prior)
    prior[0, 0, 1:] = prior[1:, 0, 0] = 0
    targets[0, 1][:2, :2] += [[7, -7], [-7, 7]]
    with pytest.raises(sy.SteelyardError, match=r"0\*0 must add up to 57, .* shortfall of 7;"):
        sy.balance(prior, targets=targets)


@pytest.mark.parametrize("link", [1, 1e-5])
def test_least_squares_on_a_large_matrix_is_row_plus_column_effects(link):
    """Weakly linked regions defeat conjugate gradients, so the equations are factored."""
    rng = np.random.default_rng(0)
    apart = np.abs(np.arange(300)[:, None] - np.arange(280))
    prior = rng.lognormal(0, 1, apart.shape) * np.where(apart < 25 * link + 2, 1, link)
    later = prior * rng.uniform(0.99, 1.01, prior.shape)
    ratios = sy.balance(prior, targets=margins(later), method="least-squares").data / prior
    assert ratios == pytest.approx(ratios[:, :1] + ratios[0] - ratios[0, 0], abs=1e-9)


def test_a_total_of_zero_empties_its_only_cell_even_if_signs_may_flip():
    prior, later = np.array([[0, 3.5, 0], [12.4, 1.8, 1.6]]), np.array([[0, 1.2, 0], [25, 0.8, 0]])
    options = {"method": "least-squares", "variance": "size-squared", "flip_signs": True}
    result = sy.balance(prior, targets=margins(later), **options)
    assert result.data == pytest.approx(later) and result.facts["steps"] < 5 and not result.warnings
