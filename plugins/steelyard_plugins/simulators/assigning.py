"""Giving each agent a level so that totals are exact and the sum of scores is highest.

This is a transportation problem with few sinks. Every agent starts at its best level under some
prices, and successive shortest paths over the levels then carry off the excess one agent at a time.
The cheapest agent to move from one level to another is the top of a heap. Most agents are too
far from any other level to matter, so a first try leaves their moves out.
"""

from typing import Any, NamedTuple

import numpy as np

import steelyard as sy
from steelyard_plugins.simulators.draws import Codes

_REACH = 30  # of a first try, in units of score, times the share of agents who must move


class _Heaps(NamedTuple):
    """One for each move from a level to another, laid end to end in `costs` and `agents`."""

    firsts: Any
    lengths: Any
    costs: sy.Floats
    agents: Any


class _Paths(NamedTuple):
    """By level: the cheapest way to it from a level that has too many."""

    distances: sy.Floats
    parents: Any
    movers: Any  # the agent who would come from the parent
    done: sy.Flags


def assigned(
    scores: sy.Floats, starts: Any, totals: Any, prices: sy.Floats, reach: float = _REACH
) -> tuple[Codes, sy.Integers]:
    """For runs of rows: the levels; and for each run -1, or a level whose total it cannot meet.

    A score of minus infinity rules a level out. `prices` only save time.
    """
    size, sizes, found = totals.shape[1], np.diff(starts), np.where(totals > 0, prices, -np.inf)
    levels, counts, short = best_levels(scores, starts, found)
    short = np.where(totals.min(axis=1) < 0, totals.argmax(axis=1), short)
    moves = np.maximum(counts - totals, 0).sum(axis=1) * (short < 0)
    # A path adds at most one agent to each level.
    room = (size - 1) * (sizes + size * moves).max(initial=0)
    firsts, lengths = np.empty((2, size, size), np.int64)
    parents, movers = np.empty((2, size), np.int64)
    heaps = _Heaps(firsts, lengths, np.empty(room), np.empty(room, np.int32))
    paths = _Paths(np.empty(size), parents, movers, np.empty(size, bool))
    limits = reach * (moves + 3) / np.maximum(sizes, 1)
    _settle(scores, starts, totals, found, counts, moves, limits, heaps, paths, levels, short)
    # The moves that were left out can pay only if the prices have parted by their limit.
    rises = np.where(totals > 0, found - prices, 0).max(axis=1)
    again = (moves > 0) & (limits < np.inf) & ((short >= 0) | (rises >= limits))
    if again.any():
        rows, firsts = again.repeat(sizes), np.append(0, sizes[again].cumsum())
        levels[rows], short[again] = assigned(
            scores[rows], firsts, totals[again], prices[again], np.inf
        )
    return levels, short


def best_levels(
    scores: sy.Floats, starts: Any, prices: sy.Floats
) -> tuple[Codes, sy.Integers, sy.Integers]:
    """Each row's best level at its run's prices, and each run's counts of them.

    Also for each run -1, or the best level of a row to which all are closed at those prices.
    """
    levels, counts = np.empty(len(scores), np.uint8), np.zeros(prices.shape, np.int64)
    stuck = np.full(len(prices), -1)
    _choose(scores, starts, prices, levels, counts, stuck)
    stuck[stuck >= 0] = scores[stuck[stuck >= 0]].argmax(axis=1)
    return levels, counts, stuck


@sy.kernel
def _choose(
    scores: sy.Floats, starts: Any, prices: sy.Floats, levels: Codes, counts: Any, stuck: Any
) -> None:
    for run in range(len(prices)):
        for i in range(starts[run], starts[run + 1]):
            row, best, level = np.uint64(i), -np.inf, 0
            for k in range(prices.shape[1]):
                score = scores[row, k] + prices[run, k]
                level = k if score > best else level
                best = max(best, score)
            levels[row] = level
            counts[run, level] += 1
            if best == -np.inf:
                stuck[run] = i


@sy.kernel
def _settle(
    scores: sy.Floats,
    starts: Any,
    totals: Any,
    prices: sy.Floats,
    counts: Any,
    moves: Any,
    limits: sy.Floats,
    heaps: _Heaps,
    paths: _Paths,
    levels: Codes,
    short: Any,
) -> None:
    size = totals.shape[1]
    for run in range(len(totals)):
        if not moves[run]:
            continue
        room = 0
        for a in range(size):
            for b in range(size):
                heaps.firsts[a, b], heaps.lengths[a, b] = room, 0
                room += (counts[run, a] + moves[run]) * (a != b)
        _enter(heaps, scores, levels, prices[run], limits[run], starts[run], starts[run + 1])
        for _ in range(moves[run]):
            level = _nearest(heaps, levels, counts[run], totals[run], prices[run], paths)
            if not paths.distances[level] < np.inf:
                short[run] = level
                break
            counts[run, level] += 1
            while paths.parents[level] >= 0:
                mover = paths.movers[level]
                levels[mover] = level
                _enter(heaps, scores, levels, prices[run], np.inf, mover, mover + 1)
                level = paths.parents[level]
            counts[run, level] -= 1


@sy.kernel
def _nearest(
    heaps: _Heaps, levels: Codes, counts: Any, totals: Any, prices: sy.Floats, paths: _Paths
) -> int:
    """The nearest level that has too few, or the one that lacks most if none can be reached.

    This is Dijkstra's search, on costs that the prices make positive, and it keeps them so.
    """
    firsts, lengths, costs, agents = heaps
    distances, parents, movers, done = paths
    size, neediest = len(totals), 0
    for k in range(size):
        distances[k], parents[k], done[k] = 0 if counts[k] > totals[k] else np.inf, -1, False
        neediest = k if totals[k] - counts[k] > totals[neediest] - counts[neediest] else neediest
    while True:
        a, nearest = -1, np.inf
        for k in range(size):
            if not done[k] and distances[k] < nearest:
                a, nearest = k, distances[k]
        if a < 0:
            return neediest
        if counts[a] < totals[a]:
            break
        done[a] = True
        for b in range(size):
            if done[b] or not totals[b]:
                continue
            top = firsts[a, b]
            while lengths[a, b] and levels[agents[top]] != a:  # it has moved on
                lengths[a, b] -= 1
                _pop(costs, agents, top, lengths[a, b])
            if lengths[a, b]:
                distance = nearest + max(costs[top] + prices[a] - prices[b], 0.0)
                if distance < distances[b]:
                    distances[b], parents[b], movers[b] = distance, a, agents[top]
    for k in range(size):
        prices[k] += min(distances[k], nearest)
    return a


@sy.kernel
def _enter(
    heaps: _Heaps,
    scores: sy.Floats,
    levels: Codes,
    prices: sy.Floats,
    limit: float,
    start: int,
    end: int,
) -> None:
    """Put each of these agents into the heap of each move that would cost less than the limit."""
    firsts, lengths, costs, agents = heaps
    for agent in range(start, end):
        row = np.uint64(agent)
        a = np.uint64(levels[row])
        for other in range(len(firsts) - 1):
            b = np.uint64(other + (other >= levels[row]))
            cost = scores[row, a] - scores[row, b]
            if cost + prices[a] - prices[b] < limit:
                first, place = firsts[a, b], lengths[a, b]
                lengths[a, b] += 1
                while place > 0 and costs[first + (place - 1) // 2] > cost:
                    above = (place - 1) // 2
                    costs[first + place] = costs[first + above]
                    agents[first + place] = agents[first + above]
                    place = above
                costs[first + place], agents[first + place] = cost, agent


@sy.kernel
def _pop(costs: sy.Floats, agents: Any, first: int, length: int) -> None:
    """Drop a heap's top; `length` is what remains."""
    cost, agent, place = costs[first + length], agents[first + length], 0
    while 2 * place + 1 < length:
        below = 2 * place + 1
        below += below + 1 < length and costs[first + below + 1] < costs[first + below]
        if costs[first + below] >= cost:
            break
        costs[first + place], agents[first + place] = costs[first + below], agents[first + below]
        place = below
    costs[first + place], agents[first + place] = cost, agent
