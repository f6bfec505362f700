"""Maximum entropy sampling, which is Poisson sampling on condition that the size is right."""

import attrs
import numpy as np

import steelyard as sy

_BATCH = 200_000  # units to a compiled call, so that Ctrl-C is heard


@attrs.frozen
class MaximumEntropy:
    """Conditional Poisson sampling (Hájek, 1964) with exactly the stated probabilities."""

    def select(self, stage: sy.Stage, rng: np.random.Generator) -> sy.Integers:
        units = stage.open
        starts = np.flatnonzero(np.diff(stage.groups[units], prepend=-1, append=-1))
        chances, chosen = stage.probabilities[units], [stage.certain]
        step = 1 + len(starts) * _BATCH // max(len(units), 1)
        for first in range(0, len(starts) - 1, step):
            chosen.append(units[_draw(chances, starts[first : first + step + 1], rng)])
        return np.concatenate(chosen)


@sy.kernel
def _draw(chances: sy.Floats, starts: sy.Integers, rng: np.random.Generator) -> sy.Integers:
    """Poisson samples until one has the size. Each leaps from one drawn unit to the next."""
    chosen, done = np.empty(round(chances[starts[0] : starts[-1]].sum()), dtype=np.int64), 0
    for group in range(len(starts) - 1):
        own = chances[starts[group] : starts[group + 1]]
        n, count = round(own.sum()), -1
        hazard = np.log1p(working_odds(own, n)).cumsum()
        while count != n:
            count, unit = 0, np.searchsorted(hazard, rng.standard_exponential(), "right")
            while unit < len(own) and count <= n:
                if count < n:
                    chosen[done + count] = starts[group] + unit
                count += 1
                unit = np.searchsorted(hazard, hazard[unit] + rng.standard_exponential(), "right")
        done += n
    return chosen


@sy.kernel
def working_odds(chances: sy.Floats, n: int) -> sy.Floats:
    """The odds of the Poisson design whose samples of size n include units with these chances.

    Given the size, a unit's odds are its own times P(the others number n - 1) / P(they number n).
    Both come from the size's characteristic function, of which a few frequencies are enough.
    """
    wanted = chances / (1 - chances)
    odds, spread = wanted.copy(), (chances * (1 - chances)).sum()
    points = min(len(odds) + 1, int(16 * np.sqrt(spread)) + 40) | 1
    step = 1 / (1 + min(0.5, 1 / spread))
    for _ in range(200):
        p = odds / (1 + odds)
        with_it, without = np.full(len(p), 0.5), np.full(len(p), 0.5)
        for k in range(1, points // 2 + 1):
            angle = 2 * np.pi * k / points
            cosine, sine = np.cos(angle), np.sin(angle)
            whole = np.exp(-1j * angle * n)
            for i in range(len(p)):
                whole *= complex(1 + p[i] * (cosine - 1), p[i] * sine)
                if whole.real**2 + whole.imag**2 < 1e-36:
                    break
            if abs(whole) < 1e-18:
                break
            turned = whole * complex(cosine, sine)
            for i in range(len(p)):
                real, imaginary = 1 + p[i] * (cosine - 1), p[i] * sine
                inverse = 1 / (real**2 + imaginary**2)
                without[i] += (whole.real * real + whole.imag * imaginary) * inverse
                with_it[i] += (turned.real * real + turned.imag * imaginary) * inverse
        found = odds * with_it / without
        if np.abs(found / (1 + found) - chances).max() < 1e-11:
            return odds
        odds *= (wanted / found) ** step
    raise ArithmeticError("the working probabilities did not converge")
