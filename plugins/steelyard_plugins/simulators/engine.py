"""One replicate: every period, who comes and goes, and then each node in turn for all agents."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

import steelyard as sy
from steelyard_plugins.simulators.draws import Lookup, Stream
from steelyard_plugins.simulators.evidence import Evidence, Likelihoods
from steelyard_plugins.simulators.learning import Learned
from steelyard_plugins.simulators.moving import move
from steelyard_plugins.simulators.nodes import Node
from steelyard_plugins.simulators.parameters import Parameters
from steelyard_plugins.simulators.population import Population
from steelyard_plugins.simulators.turnover import turn_over
from steelyard_plugins.simulators.unmet import MOST_REDRAWS, Unmet, may_redraw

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
            now.tilts, now.moved, now.warnings = {}, {}, set()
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
            now.warnings.add(unmet.warning(problem, step))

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
            elif unmet := move(now, v, node, stream, now.agents(fixed[v][0]), informed, own):
                return unmet
        return None
