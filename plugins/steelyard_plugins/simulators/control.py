"""Drawing one variable subject to exact totals in groups of agents."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.simulators.assigning import assigned, best_levels
from steelyard_plugins.simulators.draws import Codes
from steelyard_plugins.simulators.tilting import tilted

EXACT, ROUGH = 1e-9, 0.05  # in households; only the last period's probabilities are kept


@attrs.frozen(eq=False)
class Controlled:
    levels: Codes
    chances: sy.Floats
    tilts: sy.Floats  # by group
    moved: sy.Flags  # away from what it would have drawn freely
    short: sy.Integers  # by group: -1, or a level whose total cannot be reached


def controlled(
    chances: sy.Floats,
    uniform: sy.Floats,
    priorities: sy.Floats,
    groups: sy.Integers,
    totals: sy.Integers,
    strict: bool = False,
    tolerance: float = EXACT,
) -> Controlled:
    """Maximize the sum of priority x (log chance + Gumbel noise). `groups` rise."""
    with np.errstate(divide="ignore"):
        scores = np.log(uniform)
        np.log(np.divide(chances, np.negative(scores, out=scores), out=scores), out=scores)
    if priorities.min(initial=1) != priorities.max(initial=1):
        scores *= priorities[:, None]
    starts = np.searchsorted(groups, np.arange(len(totals) + 1))
    free = best_levels(scores, starts, np.zeros(totals.shape))[0]
    if strict:
        return _strictly(chances, scores, free, priorities, groups, totals, tolerance)
    chances, tilts, met = tilted(chances, priorities, starts, totals.astype(float), tolerance)
    levels, short = assigned(scores, starts, totals, np.where(met[:, None], tilts, 0))
    return Controlled(levels, chances, tilts, levels != free, short)


def _strictly(
    chances: sy.Floats,
    scores: sy.Floats,
    free: Codes,
    priorities: sy.Floats,
    groups: sy.Integers,
    totals: sy.Integers,
    tolerance: float,
) -> Controlled:
    """The higher tiers keep their free draws, and their probabilities, where the lower suffice."""
    levels, out, tilts = free.copy(), chances.copy(), np.zeros(totals.shape)
    short = np.full(len(totals), -1)

    def by_tiers(held: sy.Floats, attempt: Callable[[Any, Any, Any, Any], sy.Flags]) -> None:
        pending = np.ones(len(totals), dtype=bool)
        for tier in np.unique(priorities):
            low, own = priorities <= tier, pending[groups]
            rest = totals.astype(float)
            np.subtract.at(rest, groups[own & ~low], held[own & ~low])
            rows, runs = np.flatnonzero(own & low), np.flatnonzero(pending)
            starts = np.searchsorted(groups[rows], np.append(runs, len(totals)))
            pending[runs[attempt(rows, runs, starts, rest[runs])]] = False
            if not pending.any():
                break

    def tilt(rows: Any, runs: Any, starts: Any, rest: Any) -> sy.Flags:
        out[rows], tilts[runs], met = tilted(
            chances[rows], priorities[rows], starts, rest, tolerance
        )
        return met

    def assign(rows: Any, runs: Any, starts: Any, rest: Any) -> sy.Flags:
        whole = np.rint(rest).astype(np.int64)
        levels[rows], short[runs] = assigned(scores[rows], starts, whole, np.zeros(rest.shape))
        return short[runs] < 0

    by_tiers(chances, tilt)
    by_tiers(np.eye(totals.shape[1])[free], assign)
    return Controlled(levels, out, tilts, levels != free, short)
