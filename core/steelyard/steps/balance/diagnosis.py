"""Why a table cannot be balanced, or which cells balancing would force to zero."""

import itertools
from functools import partial
from typing import Any

import numpy as np

from steelyard.activity import working
from steelyard.errors import Faults, SteelyardError
from steelyard.numerics import Flags, Floats, Integers, sums_by
from steelyard.report.display import exact
from steelyard.steps.balance.network import Network
from steelyard.steps.balance.problem import BalancingProblem
from steelyard.steps.balance.system import System

MOST_PROGRAMMED = 100_000  # cells in a linear programme
_MOST_BY_SIMPLEX = 3_000
_ADVICE = "correct those totals, or give a cell there a value other than zero"


def emptied(problem: BalancingProblem, system: System) -> Integers:
    """Look at each total alone: refuse one out of reach, and give the cells that one empties."""
    start, totals, sure = problem.start, problem.totals, problem.se == 0
    rises, falls = start.added > 0, start.taken > 0
    if problem.flip_signs:
        rises = falls = rises | falls
    faults = Faults()
    for k in np.flatnonzero(sure & np.where(totals > 0, ~rises, (totals < 0) & ~falls))[:21]:
        sign = "positive" if totals[k] > 0 else "negative"
        kind = f"no {sign} cell" if start.gross[k] else "no cell other than zero"
        if totals[k] == system.totals[k]:
            need, suspects = exact(totals[k]), "its total"
        else:
            need = f"{exact(system.totals[k])}, which is {exact(totals[k])} beyond its fixed cells"
            suspects = "its total or those cells"
        faults.append(
            f"{system.named(np.array([k]))} must add up to {need}, but has {kind} that can "
            f"change; correct {suspects}, or give such a cell a value"
        )
    faults.refuse()
    zeros = np.flatnonzero(sure & (totals == 0) & (rises != falls))
    if not len(zeros):
        return zeros
    places = np.unique(problem.constraints[zeros].indices)
    return places[problem.cells[places] != 0]


def examine(problem: BalancingProblem, system: System) -> Integers:
    """Look at all totals together: refuse if no table meets them, or give the cells forced to 0."""
    with working("Looking for totals that conflict"):
        if problem.flip_signs:
            return _programmed(problem, system)
        if problem.network:
            return _examine_flow(problem, system, problem.network)
        forced = _examine_pairs(problem, system)
        return np.union1d(forced, _programmed(problem, system))


def _examine_pairs(problem: BalancingProblem, system: System) -> Integers:
    """Two kinds of totals, such as two margins, often make a flow where all together do not."""
    family_of = np.repeat(np.arange(len(system.families)), np.diff(system.firsts))
    forced = np.empty(0, dtype=np.int64)
    for pair in itertools.combinations(range(len(system.families)), 2):
        sure = np.isin(family_of, pair) & (problem.se == 0)
        if network := Network.of(system, problem.cells, problem.totals, sure):
            forced = np.union1d(forced, _examine_flow(problem, system, network))
    return forced


def _examine_flow(problem: BalancingProblem, system: System, network: Network) -> Integers:
    flows, left = network.maximum_flow()
    scales = problem.scales(np.minimum(problem.start.gross, np.abs(problem.totals)))
    scales = np.append(scales, np.abs(network.supplies).sum())
    tails, heads = network.tails, network.heads
    through = np.maximum(scales, sums_by(tails, flows, len(left)))
    used = flows > 1e-11 * np.minimum(through[tails], through[heads])
    ways = np.append(tails, heads[used]), np.append(heads, tails[used])
    stuck = np.abs(left) > 1e-3 * problem.tolerance * scales
    if stuck.any():
        _refuse_cuts(problem, system, network, ways, left * stuck, scales)
    # A cell can be given a share of the flow only if it lies on a cycle of what can still change.
    parts = _components(*ways, len(left), "strong")
    return network.places[
        (parts[tails] != parts[heads]) & ~(stuck & (np.abs(left) > 1e-3 * scales))[tails]
    ]


def _graph(tails: Integers, heads: Integers, count: int) -> Any:
    from scipy.sparse import coo_array

    return coo_array((np.ones(len(tails), dtype=bool), (tails, heads)), (count, count)).tocsr()


def _components(tails: Integers, heads: Integers, count: int, connection: str) -> Integers:
    from scipy.sparse.csgraph import connected_components

    return connected_components(_graph(tails, heads, count), connection=connection)[1]


def _reached(tails: Integers, heads: Integers, sources: Flags) -> Flags:
    from scipy.sparse.csgraph import dijkstra

    graph = _graph(tails, heads, len(sources))
    return np.isfinite(dijkstra(graph, indices=np.flatnonzero(sources), min_only=True))


def _refuse_cuts(
    problem: BalancingProblem,
    system: System,
    network: Network,
    ways: tuple[Integers, Integers],
    left: Floats,
    scales: Floats,
) -> None:
    """Totals that have too much to send have their match in totals that get too little."""
    outside, sides = len(left) - 1, []
    for turned, sign, (tails, heads) in ((False, 1, ways), (True, -1, ways[::-1])):
        inside = _reached(tails, heads, sign * left > 0)
        within = inside[tails] & inside[heads]
        parts = _components(tails[within], heads[within], len(left), "weak")
        gaps = sign * sums_by(parts, network.supplies * inside)
        real = np.flatnonzero(gaps > problem.tolerance / 4 * sums_by(parts, scales * inside))
        if cuts := [np.flatnonzero(parts == part) for part in real[:21]]:
            size = sum(len(left) + len(cut) if outside in cut else len(cut) for cut in cuts)
            sides.append((size, turned, cuts))
    if not sides:
        return
    _, turned, cuts = min(sides)  # the side that takes fewer totals to tell
    faults = Faults()
    for cut in cuts:
        gap = abs(network.supplies[cut].sum())
        faults.append(_cut_words(problem, system, cut[cut != outside], gap, turned))
    faults.refuse()


def _cut_words(
    problem: BalancingProblem, system: System, cut: Integers, gap: float, turned: bool
) -> str:
    parts = system.split(cut)
    if len(parts) != 2 or any(family.identity for family, _ in parts) or problem.se.any():
        return _conflict(system, cut, gap)
    needy, short = np.split(cut, [len(parts[0][1])])[:: -1 if turned else 1]
    sums = [exact(problem.totals[own].sum()) for own in (needy, short)]
    signed = problem.start.taken[cut].any()
    whole = np.array_equal(problem.totals[cut], system.totals[cut])
    return (
        f"{system.named(needy)} must add up to {sums[0]}{'' if whole else ' beyond fixed cells'}, "
        f"but the only {'positive ' * bool(signed)}cells there that can change are in "
        f"{system.named(short)}, which must add up to {sums[1]}: a shortfall of {exact(gap)}; "
        f"{_ADVICE}"
    )


def _conflict(system: System, ids: Integers, gap: float) -> str:
    return (
        f"no table with these zeros, signs and fixed cells can balance {system.named(ids)} "
        f"together: there is a shortfall of {gap:.7g}; {_ADVICE}"
    )


def _programmed(problem: BalancingProblem, system: System) -> Integers:
    """The same two questions as linear programmes, for totals that make no network."""
    from scipy import sparse
    from scipy.optimize import linprog

    places = np.flatnonzero(problem.cells)
    sure = np.flatnonzero((problem.se == 0) & (problem.start.gross > 0))
    if not (len(sure) and len(places) <= MOST_PROGRAMMED):
        return places[:0]
    solve = linprog
    if len(places) > _MOST_BY_SIMPLEX:  # interior points are far quicker, but may circle for ever
        solve = partial(linprog, method="highs-ipm", options={"maxiter": 500})
    # The unknowns are ratios to the given cells, and each total is in units of its own size.
    scales = problem.scales(problem.start.gross)[sure]
    matrix = problem.constraints[sure][:, places].multiply(problem.cells[places])
    matrix, totals = sparse.diags_array(1 / scales) @ matrix, problem.totals[sure] / scales
    unit, costs = sparse.eye_array(len(sure)), np.tile(scales / scales.mean(), 2)
    least = [-np.inf if problem.flip_signs else 0] * len(places) + [0] * len(costs)
    nearest = solve(
        np.append(np.zeros(len(places)), costs),
        A_eq=sparse.hstack([matrix, unit, -unit]),
        b_eq=totals,
        bounds=np.column_stack([least, np.full(len(least), np.inf)]),
    )
    if nearest.status:
        return places[:0]
    if nearest.x[len(places) :].max() > max(problem.tolerance, 1e-7):
        prices = np.zeros(len(problem.totals))
        prices[sure] = nearest.eqlin.marginals / costs[: len(sure)]
        _refuse_if_proved(problem, system, prices)
        return places[:0]
    if problem.flip_signs:
        return places[:0]
    # With the totals made a million times larger, every cell that can be above zero can reach 1.
    lifted = solve(
        np.repeat([-1.0, 0.0], len(places)),
        A_eq=sparse.hstack([matrix, matrix]),
        b_eq=1e6 * (matrix @ np.maximum(nearest.x[: len(places)], 0)),
        bounds=[(0, 1)] * len(places) + [(0, None)] * len(places),
    )
    return places[:0] if lifted.status else places[lifted.x[: len(places)] < 1e-3]


def _refuse_if_proved(problem: BalancingProblem, system: System, prices: Floats) -> None:
    """Totals conflict if, at some prices, they are worth something though no cell is (Farkas).

    The solver overlooks cells that are tiny beside their totals, so its word is not enough.
    """
    worth = np.sign(problem.cells) * (prices @ problem.constraints)
    most = np.abs(worth).max() if problem.flip_signs else worth.max()
    gap = float(prices @ problem.totals)
    noise = problem.tolerance * np.abs(prices * problem.totals).sum()
    if most < 1e-6 and gap > noise:
        raise SteelyardError(_conflict(system, np.flatnonzero(np.abs(prices) > 1e-6), gap))
