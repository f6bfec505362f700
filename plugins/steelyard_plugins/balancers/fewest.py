"""Ants that look for the fewest cells to change.

Totals are nodes and cells are arcs. An ant takes an unbalanced node and pushes its whole gap
through one cell, until no gap is left. Each push that cancels two gaps saves a cell.
"""

from collections import defaultdict

import numpy as np

import steelyard as sy

_FADING, _FAINTEST = 0.95, 0.02
_CANCELS, _OPPOSES, _AGREES, _SETTLED, _EMPTIES = 1000.0, 30.0, 5.0, 0.05, 1e-6
_ROUNDS, _FIRST_ROUNDS, _MOST_LOOKS = 300, 5, 1_000_000_000
_Graph = tuple[sy.Integers, sy.Integers, sy.Integers, sy.Integers]


def fewest_changes(
    problem: sy.BalancingProblem, variances: sy.Floats, ants: int, rng: np.random.Generator
) -> sy.Balanced:
    network = problem.network
    if network is None:
        raise sy.SteelyardError(
            'objective = "fewest-changes" needs each cell to count towards at most two totals, as '
            "with rows and columns; remove the blocks or the further margins, or use closest"
        )
    sizes = np.abs(problem.cells[network.places])
    gaps, scales = network.left(sizes), problem.scales(problem.start.gross)
    noise = np.append(problem.tolerance / 8 * scales, problem.tolerance / 8 * scales.sum())
    if np.all(sizes % 1 == 0) and np.all(gaps % 1 == 0):
        noise = np.minimum(noise, 0.25)
    graph = *network.around, network.tails, network.heads
    spreads = np.sqrt(variances[network.places])
    changes, rounds = _search(graph, sizes, spreads, gaps, noise, ants, rng)
    note = f"{ants * rounds:,} walks"
    if changes is None:
        with sy.working("Finding the least absolute change"):
            changes = _least_absolute(problem, sizes, gaps)
        note = "the gaps are too large for single cells, so by the least absolute change"
    _pass_on(graph, changes, network.left(sizes + changes), noise)
    cells = problem.cells.copy()
    cells[network.places] = np.sign(cells[network.places]) * np.maximum(sizes + changes, 0)
    return sy.Balanced(cells, {"rounds": rounds}, note)


def _search(
    graph: _Graph,
    sizes: sy.Floats,
    spreads: sy.Floats,
    gaps: sy.Floats,
    noise: sy.Floats,
    ants: int,
    rng: np.random.Generator,
) -> tuple[sy.Floats | None, int]:
    """The best changes found, if any ant arrived, and how many rounds it took."""
    trails, best, least, looks = np.ones(len(sizes)), np.zeros(len(sizes)), np.inf, 0
    degrees = np.diff(graph[0])
    for turn in sy.progress(range(1, _ROUNDS + 1), "Sending out ants"):
        # Nodes with few cells go first, while they still have a choice.
        orders = np.argsort(degrees * (0.2 + rng.random((ants, len(gaps)))))
        leader = np.zeros(len(sizes))
        score, seen = _round(graph, sizes, spreads, trails, gaps, noise, orders, leader, rng)
        if score < least:
            best, least = leader, score
        trails *= _FADING
        trails[(best if turn % 2 else leader) != 0] += 1 - _FADING
        np.maximum(trails, _FAINTEST, out=trails)
        if (looks := looks + seen) > _MOST_LOOKS or (turn == _FIRST_ROUNDS and least == np.inf):
            break
    return best if least < np.inf else None, turn


def _least_absolute(problem: sy.BalancingProblem, sizes: sy.Floats, gaps: sy.Floats) -> sy.Floats:
    """A vertex of the linear programme, which changes few cells and keeps whole numbers whole."""
    from scipy import sparse
    from scipy.optimize import linprog

    assert problem.network
    # The solver's tolerance is absolute. A power of two as the unit changes no digit.
    unit = 2.0 ** np.round(np.log2(max(sizes.max(), np.abs(gaps).max())) - 20)
    sizes, gaps = sizes / unit, gaps / unit
    flow, count = problem.network.incidence[:-1], len(sizes)
    bounds = np.column_stack([np.zeros(2 * count), np.append(np.full(count, np.inf), sizes)])
    found = linprog(
        np.ones(2 * count),
        A_eq=sparse.hstack([flow, -flow]),
        b_eq=gaps[:-1],
        bounds=bounds,
        options={"presolve": False},  # it would take ten times as long as the solving
    )
    if found.status:
        raise sy.UnbalancedError("the ants found no way to balance the table")
    return unit * (found.x[:count] - found.x[count:])


def _pass_on(graph: _Graph, changes: sy.Floats, gaps: sy.Floats, noise: sy.Floats) -> None:
    """Move what rounding left over through the changed cells, to the largest totals."""
    *_, tails, heads = graph
    around = defaultdict(list)
    for arc in np.flatnonzero(changes).tolist():
        around[tails[arc]].append((heads[arc], arc))
        around[heads[arc]].append((tails[arc], arc))
    seen = set()
    for root in sorted(around, key=lambda node: -noise[node]):
        if root in seen:
            continue
        seen.add(root)
        tree = [(root, -1)]
        for node, _ in tree:  # which grows on the way
            branches = {other: arc for other, arc in around[node] if other not in seen}
            seen.update(branches)
            tree += branches.items()
        for leaf, arc in tree[:0:-1]:
            changes[arc] += gaps[leaf] if tails[arc] == leaf else -gaps[leaf]
            gaps[tails[arc] + heads[arc] - leaf] += gaps[leaf]


@sy.kernel
def _round(
    graph: _Graph,
    sizes: sy.Floats,
    spreads: sy.Floats,
    trails: sy.Floats,
    gaps: sy.Floats,
    noise: sy.Floats,
    orders: sy.Integers,
    leader: sy.Floats,
    rng: np.random.Generator,
) -> tuple[float, int]:
    """Put the best ant's changes in `leader`; give its score, and how many cells all looked at.

    Of two answers with equally few cells, the one whose changes are less surprising wins.
    """
    changes, weights = np.zeros(len(sizes)), np.zeros(len(sizes))
    path, least, looks = np.empty(4 * len(gaps), dtype=np.int64), np.inf, 0
    for order in orders:
        count, seen, arrived = _ant(
            graph, sizes, trails, gaps.copy(), noise.copy(), order, changes, path, weights, rng
        )
        strain, looks = 0.0, looks + seen
        for arc in path[:count]:
            strain += abs(changes[arc] / spreads[arc])
        score = count + 1 - 1 / (1 + np.log1p(strain))
        if arrived and score < least:
            least = score
            for arc in range(len(sizes)):  # a slice would take seconds to compile
                leader[arc] = changes[arc]
        for arc in path[:count]:
            changes[arc] = 0
    return least, looks


@sy.kernel
def _ant(
    graph: _Graph,
    sizes: sy.Floats,
    trails: sy.Floats,
    gaps: sy.Floats,
    noise: sy.Floats,
    order: sy.Integers,
    changes: sy.Floats,
    path: sy.Integers,
    weights: sy.Floats,
    rng: np.random.Generator,
) -> tuple[int, int, bool]:
    """Fill in `changes` and `path`; give the cells changed, those seen, and whether it arrived."""
    (starts, arcs, tails, heads), ranks = graph, np.empty(len(order), dtype=np.int64)
    for rank, node in enumerate(order):
        ranks[node] = rank
    first = looks = 0
    for count in range(len(path)):
        while first < len(order) and abs(gaps[order[first]]) <= noise[order[first]]:
            first += 1
        if first == len(order):
            return count, looks, True
        node = order[first]
        gap, own, total = gaps[node], arcs[starts[node] : starts[node + 1]], 0.0
        looks += len(own)
        for k, arc in enumerate(own):
            other = tails[arc] + heads[arc] - node
            if changes[arc]:
                appeal = 0.0
            elif sizes[arc] + (gap if tails[arc] == node else -gap) < -noise[node]:
                appeal = _EMPTIES * sizes[arc] / abs(gap)
            elif abs(gaps[other]) <= noise[other]:
                appeal = _SETTLED
            elif abs(gaps[other] + gap) <= max(noise[other], noise[node]):
                appeal = _CANCELS
            else:
                appeal = _OPPOSES if gaps[other] * gap < 0 else _AGREES
            weights[k] = total = total + appeal * trails[arc]
        if not total:
            return count, looks, False
        chosen, draw = 0, total * rng.random()
        while chosen < len(own) - 1 and weights[chosen] <= draw:
            chosen += 1
        arc = own[chosen]
        other, way = tails[arc] + heads[arc] - node, 1.0 if tails[arc] == node else -1.0
        changes[arc], path[count] = max(way * gap, -sizes[arc]), arc
        gaps[node] -= way * changes[arc]
        gaps[other] += way * changes[arc]
        noise[other], first = max(noise[other], noise[node]), min(first, ranks[other])
    return len(path), looks, False
