"""Drawing one variable for all agents, given any evidence and subject to any totals."""

from collections.abc import Iterator

import numpy as np

import steelyard as sy
from steelyard_plugins.simulators.control import EXACT, ROUGH, controlled
from steelyard_plugins.simulators.draws import Codes, Stream, add_rows, drawn
from steelyard_plugins.simulators.nodes import Node
from steelyard_plugins.simulators.population import Population
from steelyard_plugins.simulators.unmet import Unmet

_SPAN = 16_384  # agents worked on at a time, unless one group of a control is larger


def move(
    now: Population,
    v: int,
    node: Node,
    stream: Stream,
    fixed: sy.Integers,
    informed: tuple[sy.Integers, sy.Floats] | None,
    sums: sy.Floats | None,
) -> Unmet | None:
    """Draw one variable for the agents that are free to move."""
    problem, step = now.problem, stream.step
    free = np.ones(len(now), dtype=bool) if now.alive is None else now.alive.copy()
    free[fixed] = False
    control = problem.periods[step].controls.get(v)
    steering = control and _Steering(now, v, control, stream, EXACT if sums is not None else ROUGH)
    columns = None if sums is None or now.places is None else problem.columns(now.psu, now.places)
    for first, end, steered in _spans(now, control):
        if not len(agents := first + np.flatnonzero(free[first:end])):
            continue
        chances = node.chances(now.state, agents)
        if informed:
            _inform(chances, agents, *informed)
        uniform = stream.uniform(first, end, chances.shape[1] if steered else 1)
        if len(agents) < end - first:
            uniform = uniform.take(agents - first, axis=0)
        if steering and steered:
            now.state[v, agents], chances = steering.draw(agents, chances, uniform)
        else:
            now.state[v, agents] = drawn(chances, uniform.ravel())
            if stream.redraws is not None:  # the draws that are kept no longer follow the chances
                again = stream.redraws[agents] > 0
                chances[again] = np.eye(chances.shape[1])[now.state[v, agents[again]]]
        if sums is not None:
            add_rows(sums, agents if columns is None else columns[agents], chances)
    if steering:
        now.tilts[v], now.moved[v] = steering.tilts, np.concatenate([[], *steering.moved])
        if short := steering.short:
            return Unmet(v, list(short), next(iter(short.values())))
    return None


def _inform(chances: sy.Floats, agents: sy.Integers, told: sy.Integers, odds: sy.Floats) -> None:
    """Bayes' rule. Where the simulated past makes the known values impossible, it is skipped."""
    own = slice(*np.searchsorted(told, [agents[0], agents[-1] + 1]))
    rows = np.searchsorted(agents, told[own])
    joint = chances[rows] * odds[own]
    sums = joint.sum(axis=1)
    possible = (sums > 0) & (agents[rows] == told[own])
    chances[rows[possible]] = joint[possible] / sums[possible, None]


def _spans(now: Population, control: sy.Control | None) -> Iterator[tuple[int, int, bool]]:
    """Runs of agents, and whether they are controlled. No group of the control is split."""
    if control is None:
        yield from ((a, min(a + _SPAN, len(now)), False) for a in range(0, len(now), _SPAN))
        return
    firsts = np.flatnonzero(np.diff(control.groups, prepend=-2))
    starts, steered = now.starts()[firsts], control.groups[firsts] >= 0
    cuts = np.flatnonzero(np.diff(starts // _SPAN * 2 + steered, prepend=-1))
    ends = [*starts[cuts[1:]].tolist(), len(now)]
    yield from zip(starts[cuts].tolist(), ends, steered[cuts].tolist(), strict=True)


class _Steering:
    """One variable's control in one period, span by span."""

    def __init__(
        self, now: Population, v: int, control: sy.Control, stream: Stream, tolerance: float
    ) -> None:
        self.now, self.control, self.tolerance = now, control, tolerance
        self.totals = control.open(now.sizes(), stream.replicate)
        priorities = now.problem.priorities(stream.step, v)
        self.priorities = None if priorities is None else now.spread(priorities, priorities.min())
        self.tilts, self.moved = np.zeros(self.totals.shape), list[sy.Floats]()
        self.short: dict[int, int] = {}  # by group: a level whose total cannot be reached

    def draw(
        self, agents: sy.Integers, chances: sy.Floats, uniform: sy.Floats
    ) -> tuple[Codes, sy.Floats]:
        groups = self.control.groups.take(self.now.psu.take(agents))
        own = slice(groups[0], groups[-1] + 1)
        priorities = np.ones(len(agents)) if self.priorities is None else self.priorities[agents]
        totals, strict = self.totals[own], self.now.problem.strict
        found = controlled(
            chances, uniform, priorities, groups - own.start, totals, strict, self.tolerance
        )
        for group in np.flatnonzero(found.short >= 0):
            self.short[int(own.start + group)] = int(found.short[group])
        self.tilts[own] = found.tilts
        self.moved.append(priorities[found.moved])
        return found.levels, found.chances
