"""Carrying a deck of samples over to a changed frame, with the new probabilities kept exactly.

Nothing here looks at which sample of the deck was drawn.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

import steelyard as sy


@attrs.frozen(eq=False)
class Copies:
    """The copies of each unit to deal on average, and bounds that would hold for any old deck."""

    mean: sy.Floats
    least: sy.Floats
    most: sy.Floats

    @classmethod
    def fresh(cls, stage: sy.Stage, deck: int) -> Copies:
        mean = deck * stage.probabilities
        return cls(mean, mean, mean)


def remembered(
    stage: sy.Stage, copies: Copies, hands: sy.Integers, drawn: int, token: int
) -> dict[str, Any]:
    """What the next draw needs, by unit. The deck is turned so that the drawn sample is first."""
    holds = np.zeros((len(hands), len(stage.groups)), dtype=bool)
    holds[:, stage.certain] = True
    np.put_along_axis(holds, np.roll(hands, -drawn, axis=0), True, axis=1)
    least, most = np.floor(copies.least + 1e-9), np.ceil(copies.most - 1e-9)
    spare = len(hands) * stage.sample_sizes - np.bincount(stage.groups, least)
    return {
        "probability": stage.probabilities,
        "group": token + stage.groups,
        "least": least,
        "most": most,
        "spare": spare[stage.groups],
        "room": np.bincount(stage.groups, most - least)[stage.groups],
    } | {f"hand_{k}": row for k, row in enumerate(holds)}


def old_deck(previous: Mapping[str, sy.Floats], deck: int, drawn: int) -> sy.Flags:
    """Samples by units, with last time's sample at `drawn`."""
    if (count := sum(name.startswith("hand_") for name in previous)) != deck:
        raise sy.SteelyardError(f"the previous sample had a deck of {count}; set deck to that")
    return np.roll([previous[f"hand_{k}"] == 1 for k in range(deck)], drawn, axis=0)


def carried(stage: sy.Stage, holds: sy.Flags) -> Copies:
    """Keyfitz's (1951) rule for every copy: it stays with the chance new / old probability, and
    the copies that leave go to the units whose probabilities rose.

    A unit that some old deck would have given more copies than there are samples is dealt afresh.
    """
    assert stage.previous is not None
    old = {name: np.nan_to_num(values) for name, values in stage.previous.items()}
    deck, groups, fresh = len(holds), stage.groups, Copies.fresh(stage, len(holds)).mean
    origins = pd.factorize(old["group"])[0]
    _, heads, parts = np.unique(
        groups * len(groups) + origins, return_index=True, return_inverse=True
    )  # the pieces into which old and new strata cut each other

    def by_group(values: Any) -> sy.Floats:
        return np.bincount(groups, values).astype(float)[groups]

    def over_parts(values: sy.Floats) -> sy.Floats:
        return np.bincount(groups[heads], values).astype(float)[groups]

    inside = (fresh > 0) & (fresh < deck)
    while True:
        budget, slack = by_group(fresh * inside), (old["most"] - old["least"]) * inside
        fullest = by_group(old["least"] * inside)
        fullest += over_parts(np.minimum(old["spare"][heads], np.bincount(parts, slack)))
        stay = np.minimum(_ratio(fresh, deck * old["probability"]), _ratio(budget, fullest))
        stay = np.minimum(stay, 1) * inside
        gains = (fresh - deck * old["probability"] * stay) * inside
        shares = _ratio(gains * (gains > 1e-12), by_group(gains * (gains > 1e-12)))
        lost = old["room"][heads] - np.bincount(parts, slack * stay)
        staying = by_group(old["least"] * stay) + over_parts(
            np.maximum(old["spare"][heads] - lost, 0)
        )
        most = old["most"] * stay + (budget - staying) * shares
        if not (risky := most > deck + 1e-9).any():
            break
        inside &= ~risky
    kept = holds.sum(axis=0) * stay
    mean = kept + (budget - by_group(kept)) * shares
    return Copies(*(np.where(inside, own, fresh) for own in (mean, old["least"] * stay, most)))


def _ratio(above: sy.Floats, below: sy.Floats) -> sy.Floats:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > 0)


def redealt(
    hands: sy.Integers, groups: sy.Integers, old: sy.Flags, rng: np.random.Generator
) -> None:
    """Rearrange a deck in place so that its units are, as far as may be, where they were."""
    owed = np.bincount(hands.ravel())
    for part in np.hsplit(hands, np.flatnonzero(np.diff(groups)) + 1):
        deck, size = part.shape
        units, own = rng.permutation(np.unique(part)), [list[int]() for _ in range(deck)]
        turns = rng.permuted(np.tile(np.arange(deck), (len(units), 1)), axis=1)
        places, turn = np.nonzero(old[turns, units[:, None]])
        for unit, hand in zip(units[places].tolist(), turns[places, turn].tolist(), strict=True):
            if owed[unit] and len(own[hand]) < size:
                own[hand].append(unit)
                owed[unit] -= 1
        for unit in units.repeat(owed[units]).tolist():
            _give(unit, own, size, rng)
        part[:] = own


def _give(unit: int, hands: list[list[int]], size: int, rng: np.random.Generator) -> None:
    """Put a copy in the emptiest hand that has none."""
    by_room = sorted((hands[k] for k in rng.permutation(len(hands)).tolist()), key=len)
    hand = next(hand for hand in by_room if unit not in hand)
    if len(hand) < size:
        hand.append(unit)
        return
    free = min(hands, key=len)  # every hand with room has it, so the full one passes a unit on
    place = next(k for k, other in enumerate(hand) if other not in free)
    free.append(hand[place])
    hand[place] = unit
