"""The Monte Carlo replicate: draw each design's sample, and weight and estimate it in every way."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

from steelyard.comparison import verdict
from steelyard.comparison.design import Designs, Node
from steelyard.comparison.grid import Grid
from steelyard.comparison.plans import Recipe, Scored, prepared, with_shared_matrices
from steelyard.comparison.populations import Populations
from steelyard.comparison.response import Response
from steelyard.comparison.result import Findings
from steelyard.comparison.stages import Stages
from steelyard.comparison.tally import Block, Tally, batches_for
from steelyard.context import stream
from steelyard.design.replicates import STREAM
from steelyard.design.weighting import Weighting
from steelyard.errors import SteelyardError, UsageError, listing, reason
from steelyard.numerics import Floats
from steelyard.numerics.sharing import sharer
from steelyard.runner import new_context
from steelyard.steps.estimate.variance import choose
from steelyard.steps.sample.plan import SamplePlan
from steelyard.steps.sample.succession import Draw, draw_after

MOST_ESTIMATES = 2_000_000  # over all combinations
_TEAM, _QUICK = 16, 0.005  # replicates; seconds, in which nothing large can have been built


class _Replicate(NamedTuple):
    number: int
    share: Callable[..., Any]
    outputs: list[Any]
    draws: dict[int | None, Draw]


@attrs.define(eq=False)
class Experiment:
    nodes: list[Node]
    ends: list[list[int]]
    recipes: list[Recipe]
    populations: Populations
    response: Response | None
    seed: int
    warnings: list[str] = attrs.Factory(list)
    scored: list[Scored] = attrs.Factory(list)  # the baseline's estimate steps
    _followed: frozenset[int | None] = frozenset()  # the nodes that later samples follow
    _plans: tuple[int, list[Any]] = (-1, [])  # a population's number, and the plans for it

    @classmethod
    def of(cls, grid: Grid, stages: Stages) -> Experiment:
        designs, options = Designs.of(stages, grid.compared), grid.options
        populations = Populations.of(designs.sources, designs.frames, options)
        response = Response.of(options.response, designs) if options.response else None
        own = cls(
            designs.nodes, designs.ends, designs.recipes, populations, response, stages.context.seed
        )
        own._followed = frozenset(node.follows for node in own.nodes)
        plans = own._prepared(0, stages.context)
        ends = [[plans[own.nodes[n].plan] for n in end] for end in own.ends]
        own.scored = ends[0]
        if own.width > MOST_ESTIMATES:
            raise SteelyardError(
                f"{len(ends):,} combinations of {own.width // len(ends):,} estimates pass the "
                f"limit of {MOST_ESTIMATES:,}; ask for fewer"
            )
        own._require_same_estimates(plans)
        notes = [note for plan in plans for note in getattr(plan, "plan", plan).warnings]
        if designs.skipped:
            notes.append(f"compare leaves out {listing(designs.skipped)}, which no estimate needs")
        own.warnings = notes + [note for frame in designs.frames for note in frame.take_notes()]
        return own

    def _require_same_estimates(self, plans: list[Any]) -> None:
        for end in self.ends:
            for node, baseline in zip(end, self.ends[0], strict=True):
                mine, first = self.nodes[node].plan, self.nodes[baseline].plan
                one_frame = self.recipes[mine].frame == self.recipes[first].frame
                checked = one_frame or not self.populations.simulated
                if checked and not plans[mine].is_like(plans[first], one_frame):
                    raise UsageError(
                        "the combinations must all give the same estimates, with the same true "
                        "values; set where, per, by and derive in the step, not in its entries"
                    )

    def _prepared(self, population: int, context: Any = None) -> list[Any]:
        """Samplers are prepared once. The rest is prepared again for each population."""
        number, plans = self._plans
        if number != population:
            context = context or new_context(Path(), self.seed)
            frames, tables = self.populations.frames, self.populations.tables(population)
            if self.response:
                frames, tables = self.response.marked(frames, tables)
            share = sharer()
            plans = [
                plans[k]
                if plans and recipe.step.kind.takes == "frame"
                else share(prepared, recipe, frames[recipe.frame], tables[recipe.frame], context)
                for k, recipe in enumerate(self.recipes)
            ]
            self._plans = population, with_shared_matrices(plans)
        return plans

    @property
    def width(self) -> int:
        """How many estimates a replicate gives."""
        return len(self.ends) * sum(scored.truth.size for scored in self.scored)

    def batches(self, replicates: int) -> int:
        """Replicates that share a population are not independent, so they share a batch."""
        return (
            self.populations.count
            if self.populations.simulated
            else batches_for(replicates, self.width)
        )

    def __call__(self, run: range) -> Block:
        reasons, found, facts = dict[int, str](), list[Floats](), list[Any]()
        # Each estimate, the ends of its interval, the truth, and the least error that counts.
        nothing = np.full((5, self.width // len(self.ends)), np.nan)
        for outputs in self._replicates(run):
            for c, end in enumerate(self.ends):
                own = [outputs[n] for n in end]
                if failures := [output for output in own if isinstance(output, Exception)]:
                    if c not in reasons:  # a refusal may take long to explain
                        reasons[c] = reason(failures[0])
                    found.append(nothing)
                    facts.append((np.nan, np.nan, np.nan))
                    continue
                weights, times, parts = zip(*own, strict=True)
                found.append(parts[0] if len(parts) == 1 else np.hstack(parts))
                facts.append((max(times), np.count_nonzero(weights[-1] < 0), len(weights[-1])))
        shape = len(run), len(self.ends)
        estimates, lower, upper, truth, slack = np.moveaxis(
            np.reshape(found, (*shape, 5, -1)), 2, 0
        )
        seconds, negative, rows = np.moveaxis(np.reshape(facts, (*shape, 3)), 2, 0)
        errors = estimates - truth
        squares, missing = errors**2, 0 * errors
        batched = {
            "squares": squares,
            "paired": squares + missing[:, :1],
            "baseline": squares[:, :1] + missing,
            "covered": (np.maximum(lower - truth, truth - upper) <= slack) + missing,
            "seconds": seconds,
        }
        summed = {
            "errors": errors,
            "widths": np.maximum(upper - lower, 0),
            "truth": truth,
            "slack": slack,
        }
        return Block(run, batched, summed | {"negative": negative / rows, "rows": rows}, reasons)

    def _replicates(self, run: range) -> Iterator[list[Any]]:
        """By replicate and node: its failure, or else its output and the seconds that led to it.

        Quick replicates go through each step as a team, which keeps that step's code in the cache.
        """
        size = 1
        for population, own in itertools.groupby(run, self.populations.number):
            plans = self._prepared(population)
            while team := [_Replicate(r, sharer(), [], {}) for r in itertools.islice(own, size)]:
                started = time.perf_counter()
                for n, node in enumerate(self.nodes):
                    for member in team:
                        member.outputs.append(self._output(n, node, plans[node.plan], member))
                quick = time.perf_counter() - started < _QUICK * len(team)
                size = _TEAM if quick else 1
                yield from (member.outputs for member in team)

    def _output(self, n: int, node: Node, plan: Any, replicate: _Replicate) -> Any:
        r, share, outputs, draws = replicate
        earlier = node.parent if node.parent >= 0 else node.follows
        if earlier is not None and isinstance(outputs[earlier], Exception):
            return outputs[earlier]
        started, seconds = time.perf_counter(), 0.0
        try:
            if node.parent < 0:
                output, extra = self._draw(n, plan, r, draws)
            else:
                given, seconds, extra = outputs[node.parent]
                output, extra = share(self._run, node, plan, r, given, extra)
        except Exception as error:
            return error
        return output, seconds + time.perf_counter() - started, extra

    def _draw(
        self, n: int, plan: SamplePlan, r: int, draws: dict[int | None, Draw]
    ) -> tuple[Weighting, Any]:
        """A sample, and who responded. One that follows or is followed is prepared each time."""
        node = self.nodes[n]
        rng = stream(self.seed, node.step.name, r)
        if node.follows is None and n not in self._followed:
            drawn = plan.run(rng)
        else:
            past = draws[node.follows].legacy() if node.follows is not None else None
            draws[n] = draw = draw_after(node.step, plan.frame, plan.frame, past, lambda _: rng)
            drawn = plan.weighting(draw.drawn, draw.rows)
        assert drawn.rows is not None
        frame = self.recipes[node.plan].frame
        return drawn, self.response and self.response.drawn(frame, drawn.rows, self.seed, r)

    def _run(
        self, node: Node, plan: Any, r: int, weighting: Any, responded: Any
    ) -> tuple[Any, Any]:
        """`responded` goes along with a sample until a step has left out its nonrespondents."""
        streams: Callable[..., np.random.Generator] = partial(stream, self.seed, node.step.name, r)
        if not isinstance(plan, Scored):
            return plan.run(weighting, streams, responded)[0], None
        if responded is not None:
            weighting = Response.without_others(weighting, responded)
        method = choose(plan.plan.options, weighting, partial(stream, self.seed, STREAM, r))
        own = plan.plan.run(method)
        found = np.concatenate([own.estimate, own.lower, own.upper, plan.marks]).reshape(5, -1)
        if self.populations.simulated:
            found = self._aligned(found, plan, node)
        return weighting.weights, found

    def _aligned(self, found: Floats, plan: Scored, node: Node) -> Floats:
        """Populations may differ in their rare levels. Those of the first are the ones scored."""
        steps = [self.nodes[n].step.name for n in self.ends[0]]
        wanted = self.scored[steps.index(node.step.name)].names
        if plan.names == wanted:
            return found
        places = {name: k for k, name in enumerate(plan.names)}
        return np.column_stack([found, np.full(5, np.nan)])[:, [places.get(n, -1) for n in wanted]]

    def findings(self, grid: Grid, tally: Tally, seed: int) -> Findings:
        rate = float(self.response.chances[0].mean()) if self.response else 1.0
        plans = [scored.plan for scored in self.scored]
        names = [self.nodes[n].step.name for n in self.ends[0]]
        return verdict.findings(
            grid, tally, dict(zip(names, plans, strict=True)), self.populations, rate, seed
        )
