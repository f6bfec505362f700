"""The search of `boa`: exchanging units between the samples of a deck."""

import numpy as np

import steelyard as sy

_CANDIDATES = 16


@sy.kernel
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
    deck, n = hands.shape
    holds = np.zeros((deck, len(features)), dtype=np.bool_)
    misses = np.zeros((deck, len(targets))) - targets
    for hand in range(deck):
        for unit in hands[hand]:
            holds[hand, unit] = True
            misses[hand] += features[unit]
    firsts, ends = np.searchsorted(groups, groups), np.searchsorted(groups, groups, "right")
    places, pulls = np.empty((2, _CANDIDATES), dtype=np.int64), np.empty((2, _CANDIDATES))
    path = [(misses**2).sum() / deck]
    for count in rounds:
        for _ in range(count):
            a = int(rng.random() * deck)
            b = (a + 1 + int(rng.random() * (deck - 1))) % deck
            place, gap = int(rng.random() * n), misses[a] - misses[b]
            first, size = firsts[place], ends[place] - firsts[place]
            few = min(size, _CANDIDATES)
            for side, (own, other) in enumerate(((a, b), (b, a))):
                for k in range(few):
                    places[side, k] = first + (k if few == size else int(rng.random() * size))
                    unit = hands[own, places[side, k]]
                    pulls[side, k] = np.nan if holds[other, unit] else np.dot(features[unit], gap)
                    pulls[side, k] += cost / 2 * (int(old[b, unit]) - int(old[a, unit]))
            best, here, there = -1e-15, -1, -1
            for k in range(few):
                for m in range(few):
                    change = pulls[1, m] - pulls[0, k]
                    i, j = hands[a, places[0, k]], hands[b, places[1, m]]
                    column = 0
                    while change < best and column < len(targets):  # most pairs fail early
                        change += (features[i, column] - features[j, column]) ** 2
                        column += 1
                    if change < best:
                        best, here, there = change, places[0, k], places[1, m]
            if here >= 0:
                i, j = hands[a, here], hands[b, there]
                hands[a, here], hands[b, there] = j, i
                holds[a, i], holds[a, j], holds[b, i], holds[b, j] = False, True, True, False
                misses[a] += features[j] - features[i]
                misses[b] += features[i] - features[j]
        path.append((misses**2).sum() / deck)
    return np.array(path)
