"""One replicate: every period, who comes and goes, and then each node in turn for all agents."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import steelyard as sy
from steelyard_plugins.simulators.control import EXACT, ROUGH, controlled
from steelyard_plugins.simulators.draws import Lookup, Stream, add_rows, drawn
from steelyard_plugins.simulators.evidence import Evidence, Likelihoods
from steelyard_plugins.simulators.learning import Learned
from steelyard_plugins.simulators.nodes import Node
from steelyard_plugins.simulators.parameters import Parameters
from steelyard_plugins.simulators.population import Population
from steelyard_plugins.simulators.turnover import turn_over
from steelyard_plugins.simulators.unmet import MOST_REDRAWS, Unmet, may_redraw

_SPAN = 16_384  # agents worked on at a time, unless one group of a control is larger
# What a stream is for. A variable's number is added to the last two.
_SETUP, _PARAMETERS, _TURNOVER, _DRAW, _EVIDENCE = 0, 1, 2, 1 << 16, 2 << 16


@attrs.frozen(eq=False)
class Model:
    problem: sy.SimulationProblem
    key: tuple[int, int]
    order: Sequence[int]
    nodes: Sequence[Lookup | Learned]
    exits: Learned | None
    groups: NDArray[np.int32]  # as a population's
    visits: dict[int, NDArray[np.uint16]]
    blanks: list[int]  # the rows of `problem.values` that have any
    evidence: Sequence[Evidence | None]  # by period

    def replicate(self, r: int, sums: sy.Floats | None) -> Iterator[Population]:
        problem, count = self.problem, len(self.nodes)
        state = np.empty((len(problem.parents), len(problem)), dtype=np.uint8)
        state[:-count] = problem.values
        visits = {v: own.copy() for v, own in self.visits.items()}
        now = Population(problem, state, problem.psu, visits, self.groups)
        if self.blanks:
            now.fill_blanks(self.blanks, Stream(self.key, 0, r, _SETUP).generator())
        # Two replicates in a row have opposite normal draws, which then cancel in the mean.
        rng = Stream(self.key, 0, r // 2, _PARAMETERS).generator()
        parameters = Parameters(problem, [*self.nodes, self.exits], rng, (-1) ** r)
        for step in range(len(problem.periods)):
            now.state[-count:] = now.values
            now.tilts, now.moved, now.redrawn = {}, {}, set()
            if problem.lives:
                hazard = parameters.node(count, now, step) if self.exits else None
                turn_over(now, step, hazard, Stream(self.key, step, r, _TURNOVER))
            self._step(now, step, r, parameters, sums if step == len(problem.periods) - 1 else None)
            for v, visits_of in now.visits.items():
                moving = np.flatnonzero(now.spread(problem.start <= step, True))
                visits_of.ravel()[moving * visits_of.shape[1] + now.state[v].take(moving)] += 1
            yield now

    def _step(
        self, now: Population, step: int, r: int, parameters: Parameters, sums: sy.Floats | None
    ) -> None:
        """Where earlier draws leave a target out of reach, that place's agents draw again."""
        problem, again = self.problem, may_redraw(self.problem, step)
        nodes = [parameters.node(v, now, step) for v in range(len(self.nodes))]
        before = sums.copy() if again and sums is not None else None
        stream, rounds = Stream(self.key, step, r, _DRAW), 0
        while unmet := self._draw(now, nodes, stream, sums):
            if not again or rounds == MOST_REDRAWS:
                raise unmet.refusal(problem, step, rounds)
            if sums is not None:
                sums[:] = before
            places = np.isin(problem.periods[step].controls[unmet.v].groups, unmet.groups)
            redraws = places[now.psu].astype(np.uint8)
            if stream.redraws is not None:
                redraws += stream.redraws
            stream, rounds = attrs.evolve(stream, redraws=redraws), rounds + 1
            now.redrawn.add(unmet.v)

    def _draw(
        self, now: Population, nodes: Sequence[Node], draws: Stream, sums: sy.Floats | None
    ) -> Unmet | None:
        step, r = draws.step, draws.replicate
        problem, evidence = self.problem, self.evidence[step]
        fixed = [problem.fixed(step, v) for v in range(len(nodes))]
        for v, (households, values) in enumerate(fixed):
            now.state[v, now.agents(households)] = values
        likelihoods = evidence and Likelihoods.of(
            evidence, now.agents(evidence.households), nodes, now.state
        )
        for v in self.order:
            own = None if sums is None else sums[problem.offsets[v] : problem.offsets[v + 1]]
            stream, node, informed = attrs.evolve(draws, use=_DRAW + v), nodes[v], None
            if likelihoods and v in likelihoods.evidence.bearings:
                guesses = Stream(self.key, step, r, _EVIDENCE + v).generator()
                informed = likelihoods.given(v, now.state, guesses)
            plain = not (informed or problem.lives or v in problem.periods[step].controls)
            if plain and stream.redraws is None and isinstance(node, Lookup):
                node.draw(now.state, v, stream, own)
                now.state[v, fixed[v][0]] = fixed[v][1]
            elif unmet := _move(now, v, node, stream, now.agents(fixed[v][0]), informed, own):
                return unmet
        return None


def _move(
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


def _spans(now: Population, control: Any) -> Iterator[tuple[int, int, bool]]:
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
        self, now: Population, v: int, control: Any, stream: Stream, tolerance: float
    ) -> None:
        self.now, self.control, self.tolerance = now, control, tolerance
        self.totals = control.open(now.sizes(), stream.replicate)
        priorities = now.problem.priorities(stream.step, v)
        self.priorities = None if priorities is None else now.spread(priorities, priorities.min())
        self.tilts, self.moved = np.zeros(self.totals.shape), list[sy.Floats]()
        self.short: dict[int, int] = {}  # by group: a level whose total cannot be reached

    def draw(self, agents: sy.Integers, chances: sy.Floats, uniform: sy.Floats) -> tuple[Any, Any]:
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
