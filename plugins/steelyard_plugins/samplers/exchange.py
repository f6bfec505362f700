"""The search of `boa`: exchanging units between the samples of a deck."""

import numpy as np

import steelyard as sy

_CANDIDATES = 16


def exchange(
    hands: sy.Integers,
    groups: sy.Integers,
    features: sy.Floats,
    targets: sy.Floats,
    rounds: sy.Integers,
    old: sy.Flags,
    cost: float,
    rng: np.random.Generator,
) -> sy.Floats:
    """Bring each hand's sum of features nearer the targets, in place.

    `groups` is each position's group, in order. A round takes two hands and a few units of one
    group from each, and makes the best exchange if it helps; a unit in a hand that is not `old` to
    it adds `cost`. Gives the mean squared distance at the start and after each run of `rounds`.
    """
    holds = np.zeros((len(hands), len(features)), dtype=bool)
    np.put_along_axis(holds, hands, True, axis=1)
    misses = np.array([np.vstack([-targets, features[hand]]).sum(axis=0) for hand in hands])
    firsts, ends = np.searchsorted(groups, groups), np.searchsorted(groups, groups, "right")
    path = [(misses**2).sum()]
    for count in rounds.tolist():
        _rounds(count, hands, holds, misses, firsts, ends, features, old, cost, rng)
        path.append((misses**2).sum())
    return np.array(path) / len(hands)


@sy.kernel
def _rounds(
    count: int,
    hands: sy.Integers,
    holds: sy.Flags,
    misses: sy.Floats,
    firsts: sy.Integers,
    ends: sy.Integers,
    features: sy.Floats,
    old: sy.Flags,
    cost: float,
    rng: np.random.Generator,
) -> None:
    (deck, n), gap = hands.shape, np.empty(features.shape[1])
    places, units = np.empty((2, _CANDIDATES), np.int64), np.empty((2, _CANDIDATES), np.int64)
    pulls = np.empty((2, _CANDIDATES))
    for _ in range(count):
        a = int(rng.random() * deck)
        b = (a + 1 + int(rng.random() * (deck - 1))) % deck
        place = int(rng.random() * n)
        first, size = firsts[place], ends[place] - firsts[place]
        few = min(size, _CANDIDATES)
        for column in range(len(gap)):
            gap[column] = misses[a, column] - misses[b, column]
        for side, (own, other) in enumerate(((a, b), (b, a))):
            for k in range(few):
                places[side, k] = first + (k if few == size else int(rng.random() * size))
                units[side, k] = unit = hands[own, places[side, k]]
                pulls[side, k] = np.nan if holds[other, unit] else np.dot(features[unit], gap)
                pulls[side, k] += cost / 2 * (int(old[b, unit]) - int(old[a, unit]))
        here, there = _best_pair(units, pulls, few, features)
        if here < 0:
            continue
        i, j = units[0, here], units[1, there]
        hands[a, places[0, here]], hands[b, places[1, there]] = j, i
        holds[a, i], holds[a, j], holds[b, i], holds[b, j] = False, True, True, False
        for column in range(len(gap)):
            misses[a, column] += features[j, column] - features[i, column]
            misses[b, column] += features[i, column] - features[j, column]


@sy.kernel
def _best_pair(
    units: sy.Integers, pulls: sy.Floats, few: int, features: sy.Floats
) -> tuple[int, int]:
    """The candidate on each side whose exchange helps most, or -1 if none helps."""
    best, here, there = -1e-15, -1, -1
    for k in range(few):
        for m in range(few):
            change, i, j, column = pulls[1, m] - pulls[0, k], units[0, k], units[1, m], 0
            while change < best and column < features.shape[1]:  # most pairs fail early
                change += (features[i, column] - features[j, column]) ** 2
                column += 1
            if change < best:
                best, here, there = change, k, m
    return here, there
