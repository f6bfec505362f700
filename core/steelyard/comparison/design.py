"""The sampling, weighting and estimation of every combination, as a graph of shared work."""

from __future__ import annotations

from typing import Any

import attrs

from steelyard.comparison.plans import Recipe
from steelyard.comparison.stages import Choice, Key, Stages
from steelyard.context import Context
from steelyard.errors import UsageError
from steelyard.results import Result
from steelyard.steps.sample.step import design_columns, frame_of, refuse_predetermined
from steelyard.steps.survey import refuse_second_design
from steelyard.study import Step
from steelyard.tables.options import holds_values
from steelyard.tables.table import Table


@attrs.frozen(eq=False)
class Node:
    """One variant of a step, after one choice of those before it. It runs once in a replicate."""

    step: Step
    parent: int  # among the nodes; -1 for a sample
    plan: int  # among the plans, which nodes share
    follows: int | None = None  # the node of the sample that `avoid` or `previous` names


@attrs.define(eq=False)
class Designs:
    nodes: list[Node] = attrs.Factory(list)
    ends: list[list[int]] = attrs.Factory(list)  # each combination's estimate nodes
    recipes: list[Recipe] = attrs.Factory(list)
    frames: list[Table] = attrs.Factory(list)
    sources: list[Result | Table] = attrs.Factory(list)  # what each frame came from
    skipped: list[str] = attrs.Factory(list)  # steps that no estimate depends on

    @classmethod
    def of(cls, stages: Stages, compared: list[str]) -> Designs:
        last = [name for name, kind in stages.kinds.items() if kind.gives == "estimates"]
        needed = {own for name in last for own in (*stages.needs[name], name)}
        names = [n for n in stages.steps if n in needed and stages.kinds[n].trial is None]
        _check(stages, names, needed)
        for name in set(compared) - needed:
            raise UsageError(f"no estimate depends on {name}, so comparing it would change nothing")
        designs = cls(skipped=[name for name in stages.steps if name not in needed])
        known: dict[Any, int] = {}
        for choice in stages.choices():
            nodes = {
                name: designs._node(stages, name, choice, tuple(names), known) for name in names
            }
            designs.ends.append([nodes[name] for name in last])
        return designs

    def _node(
        self,
        stages: Stages,
        name: str,
        choice: Choice,
        drawn: tuple[str, ...],
        known: dict[Any, int],
    ) -> int:
        if (key := stages.key(name, choice)) in known:
            return known[key]
        chain = [name]
        while stages.kinds[chain[0]].takes == "survey":
            chain.insert(0, stages.parents[chain[0]] or "")
        first, fixed = chain[0], tuple(pair for pair in key if pair[0] not in drawn)
        upstream: Key = tuple(pair for pair in fixed if pair[0] in stages.needs[first])
        stages.enter(name, choice, skipping=drawn)
        if ("frame", first, upstream) not in known:
            known["frame", first, upstream] = len(self.sources)
            self._add_frame(stages, first)
        # Plans are prepared on the whole frame, so they do not depend on how it is sampled.
        before = tuple(stages.step(own, choice) for own in chain[:-1])
        recodes = repr([(step.options.derive, step.options.numeric) for step in before])
        if (plan := (name, choice[name], fixed, recodes)) not in known:
            known[plan], step = len(self.recipes), stages.step(name, choice)
            columns = design_columns(stages.steps[first])
            place = known["frame", first, upstream]
            self.recipes.append(Recipe(_resolved(step, stages.context), place, before, columns))
        parent = known[stages.key(chain[-2], choice)] if len(chain) > 1 else -1
        known[key] = len(self.nodes)
        earlier = _followed(stages.step(name, choice))
        follows = known[stages.key(earlier[1:], choice)] if earlier else None
        self.nodes.append(Node(self.recipes[known[plan]].step, parent, known[plan], follows))
        return known[key]

    def _add_frame(self, stages: Stages, name: str) -> None:
        self.sources.append(_source(stages, name))
        frame = frame_of(self.sources[-1], _without_recodes(stages.steps[name][0]))
        if any(_followed(step) for steps in stages.steps.values() for step in steps):
            origin = attrs.evolve(frame.origin, digest=frame.fingerprint())  # worked out once
            frame = attrs.evolve(frame, origin=origin)
        self.frames.append(frame)


def _followed(step: Step) -> Any:
    sources = (getattr(step.options, name, None) for name in ("avoid", "previous"))
    return next((source for source in sources if source is not None), None)


def _without_recodes(step: Step) -> Step:
    return attrs.evolve(step, options=attrs.evolve(step.options, derive={}, numeric=()))


def _source(stages: Stages, name: str) -> Result | Table:
    step, parent = stages.steps[name][0], stages.parents[name]
    if step.data is None and parent is None:
        raise UsageError(f"{name} needs data: the frame to draw from")
    return stages.context.resolve(f"@{parent}" if parent else step.data, "data")


def _resolved(step: Step, context: Context) -> Step:
    """With its tables read, so that a worker needs no file."""
    tables: dict[str, Any] = {}
    for name in ("targets", "frame"):
        source = getattr(step.options, name, None)
        if source is not None and not holds_values(source):
            tables[name] = context.table(source, name)
    return attrs.evolve(step, data=None, options=attrs.evolve(step.options, **tables))


def _check(stages: Stages, names: list[str], needed: set[str]) -> None:
    for name in needed - set(names):
        if used := [own for own in stages.needs[name] if own in names]:
            raise UsageError(
                f"{name} works on {used[-1]}, so compare cannot run it for each sample"
            )
    for name in names:
        parent = stages.parents[name]
        for step in stages.steps[name]:
            if step.kind.takes == "frame":
                earlier = _followed(step)
                samples = [f"@{own}" for own in names if stages.kinds[own].takes == "frame"]
                if earlier is not None and not (isinstance(earlier, str) and earlier in samples):
                    raise UsageError(
                        'compare draws every sample afresh; give avoid or previous as "@step", '
                        "naming a sample step of this study, or remove them"
                    )
                refuse_predetermined(step, "compare")
                continue
            if not parent or stages.kinds[parent].gives != "survey":
                raise UsageError(
                    f"in compare, {name} works on each sample drawn from a frame, whose values are "
                    "the truth; remove its data, and put a sample step before it"
                )
            refuse_second_design(step.options)
            if getattr(step.options, "export_replicates", False):
                raise UsageError("compare saves no weights; remove export_replicates")
