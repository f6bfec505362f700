"""The local pivotal method."""

import attrs
import numpy as np

import steelyard as sy

_SETTLED = 1e-9


@attrs.frozen
class LocalPivotal:
    """Near units compete for their joint probability, so that they are seldom drawn together.

    Grafström, Lundström and Schelin (2012). Neighbours are found for all open units at once, and
    found again after every round of contests.
    """

    uses = requires = ("on",)

    def select(self, stage: sy.Stage, rng: np.random.Generator) -> sy.Selected:
        chances, units = stage.probabilities.copy(), stage.open
        while len(units):
            rivals, order = units[stage.nearest(units, rng)], rng.permutation(len(units))
            _compete(chances, units[order], rivals[order], rng.random(len(units)))
            units = units[np.abs(chances[units] - 0.5) < 0.5 - _SETTLED]
        return sy.Selected(np.flatnonzero(chances > 0.5), "local")


@sy.kernel
def _compete(chances: sy.Floats, units: sy.Integers, rivals: sy.Integers, luck: sy.Floats) -> None:
    for k in range(len(units)):
        i, j = units[k], rivals[k]
        if i == j:  # only rounding error leaves a unit alone in its group
            chances[i] = luck[k] < chances[i]
        elif max(abs(chances[i] - 0.5), abs(chances[j] - 0.5)) < 0.5 - _SETTLED:
            high = min(chances[i] + chances[j], 1.0)
            low = chances[i] + chances[j] - high
            wins = luck[k] * (high - low) < chances[i] - low
            chances[i], chances[j] = (high, low) if wins else (low, high)
