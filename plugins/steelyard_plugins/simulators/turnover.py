"""Households that vanish and appear, at the start of a period."""

import numpy as np

import steelyard as sy
from steelyard_plugins.simulators.control import ROUGH, controlled
from steelyard_plugins.simulators.draws import Stream
from steelyard_plugins.simulators.nodes import Node
from steelyard_plugins.simulators.population import Population


def turn_over(now: Population, step: int, exits: Node | None, stream: Stream) -> None:
    """Listed changes come first. Then as many leave as `exits` expects, or more if the count
    demands it, and entrants make up what is short of the count.
    """
    lives, count = now.problem.lives, now.problem.periods[step].count
    assert lives
    alive, rng = now.spread(lives.born == step, False), stream.generator()
    if now.alive is not None:
        if now.alive.any() and len(new := np.flatnonzero(alive)):
            now.restart(new, now.donors(now.psu[new], now.alive, rng.random(len(new))))
        alive |= now.alive
    now.alive = alive = alive & now.spread(lives.gone > step, True)
    if not (exits or count):
        return
    agents = np.flatnonzero(alive & now.spread(lives.certain < step, True))
    chances = exits.chances(now.state, agents) if exits else np.full((len(agents), 2), 0.5)
    uniform = stream.uniform(0, len(now), 2)[agents]
    groups = count.groups[now.psu[agents]] if count else np.full(len(agents), -1)
    hazards, held = chances[:, 0] * bool(exits), groups >= 0
    alive[agents[~held]] = uniform[~held, 0] >= hazards[~held]
    if count:
        _meet(now, count, agents[held], chances[held], hazards[held], uniform[held], rng)


def _meet(
    now: Population,
    count: sy.Control,
    agents: sy.Integers,
    chances: sy.Floats,
    hazards: sy.Floats,
    uniform: sy.Floats,
    rng: np.random.Generator,
) -> None:
    """`agents` may leave. The sum of their `hazards` says how many do, and `chances` say which."""
    alive = now.alive
    assert alive is not None
    wanted, able = np.rint(count.stated[:, 0]).astype(np.int64), alive.copy()
    groups, sizes = count.groups[now.psu[agents]], count.by_group(now.sizes()).astype(np.int64)
    free = np.bincount(groups, None, len(wanted))
    natural = np.bincount(groups, hazards, len(wanted)) + rng.random(len(wanted))
    leaving = np.maximum(sizes - wanted, np.minimum(natural.astype(np.int64), free))
    totals, ones = np.column_stack([leaving, free - leaving]), np.ones(len(agents))
    stays = controlled(chances, uniform, ones, groups, totals, tolerance=ROUGH)
    alive[agents] = stays.levels == 1
    if len(groups := np.arange(len(wanted)).repeat(wanted - sizes + leaving)):
        psus = _homes(now, count, groups, able, rng.random(len(groups)))
        able = able if able.any() else ~able
        now.enter(psus, now.donors(psus, able, rng.random(len(psus))))


def _homes(
    now: Population, count: sy.Control, groups: sy.Integers, able: sy.Flags, uniform: sy.Floats
) -> sy.Integers:
    """A PSU of each of these groups, in proportion to size; any, if the group is empty."""
    psus = np.flatnonzero(count.groups >= 0)
    ends = (np.bincount(now.psu[able], minlength=len(count.groups))[psus] + 1e-6).cumsum()
    first, end = (np.searchsorted(count.groups[psus], groups, side) for side in ("left", "right"))
    low, high = np.append(0, ends)[first], ends[end - 1]
    found = np.clip(np.searchsorted(ends, low + uniform * (high - low)), first, end - 1)
    return np.sort(psus[found])
