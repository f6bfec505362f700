"""Drawing one area's sample, stage by stage, and checking each of the sampler's answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import NDArray

from steelyard.errors import SteelyardError
from steelyard.interfaces import call
from steelyard.numerics import Floats, Integers, frozen, kernel
from steelyard.steps.sample.allocation import equal_chances
from steelyard.steps.sample.drawn import Columns
from steelyard.steps.sample.problem import Selected, Stage
from steelyard.steps.sample.units import Units

if TYPE_CHECKING:
    from steelyard.study import Step


@attrs.frozen(slots=False, eq=False)
class Area:
    first: Stage
    rows: Integers  # each element's row among those that can be drawn
    units: Integers  # each first-stage unit's number among those of all areas
    strata: Integers  # each group's number among the strata of all areas
    left: Floats | None  # each element's chance of having been left by the samples to avoid
    regressed: bool  # whether there are variables in `x`, and few enough to regress on

    @cached_property
    def totals(self) -> Floats:
        """Of `x`, over the part of the frame that the sample stands for."""
        reached = self.first.probabilities[self.first.unit] > 0
        return self.first.x.totals(reached / (1 if self.left is None else self.left))

    def draw(
        self, step: Step, units: Units, sizes: Integers, rng: np.random.Generator
    ) -> tuple[Columns, list[Selected]]:
        """The design of the rows that were drawn, and each stage's answer."""
        stage, answers = self.first, list[Selected]()
        elements: Integers | None = None
        found: Columns = {}
        for k, level in enumerate(units.stages):
            if elements is not None:
                takes = sizes[units.strata.codes[self.rows[elements]], k]
                ids = elements if level is None else level[self.rows[elements]]
                stage = self._next(found, k, elements, ids, takes, answers[-1].state)
            name = (lambda g: units.name(int(self.strata[g]))) if k == 0 else lambda g: "a cluster"
            given = call(step.method_name, step.method.select, stage, rng)
            answer, kept = _verified(given, stage, step, name)
            answers.append(answer)
            if stage.clustered:
                kept = np.flatnonzero(np.isin(stage.unit, kept, kind="table"))
            if not len(kept):
                raise SteelyardError("by chance no unit was drawn; raise n")
            elements = kept if elements is None else elements[kept]
            own = kept if level is None else stage.unit.take(kept)
            found = taken(found, kept)
            found[f"unit_{k}"], found[f"chance_{k}"] = own, stage.probabilities.take(own)
            if answer.variance in ("successive", "local"):
                found[f"partner_{k}"] = _partners(stage, answer, rng)[own]
        assert elements is not None
        return found | self._described(elements, units, answers), answers

    def _described(self, elements: Integers, units: Units, answers: list[Selected]) -> Columns:
        """The columns of `Drawn` that belong to no one stage."""
        # A look into a large frame misses the cache, so none is made where the answer is known.
        codes, one_stratum = units.strata.codes, len(units.strata.labels) == 1
        rows = elements if len(self.rows) == len(codes) else self.rows[elements]
        strata = np.zeros(len(rows), codes.dtype) if one_stratum else codes.take(rows)
        found: Columns = {"row": rows, "stratum": strata}
        if self.left is not None:
            found["left"] = self.left[elements]
        if self.regressed and all(a.variance not in ("hajek", "poisson") for a in answers):
            found["x"] = self.first.x.take(elements).dense()
        return found

    def _next(
        self,
        found: Columns,
        k: int,
        elements: Integers,
        ids: Integers,
        takes: Integers,
        state: object,
    ) -> Stage:
        """Equal chances for the units within those just drawn."""
        _, firsts, unit = np.unique(ids, return_index=True, return_inverse=True)
        if len(firsts) == len(ids):
            firsts = unit = np.arange(len(ids))
        _, heads, groups = np.unique(
            found[f"unit_{k - 1}"][firsts], return_index=True, return_inverse=True
        )
        chances = equal_chances(takes[firsts], groups)
        reach = np.prod([found[f"chance_{j}"][firsts[heads]] for j in range(k)], axis=0)
        variables = taken(self.first.variables, elements)
        x = self.first.x.take(elements)
        return Stage(
            frozen(chances), frozen(groups), x, frozen(unit), state, variables, frozen(reach)
        )


def taken(columns: Mapping[str, NDArray[Any]], rows: Integers) -> Columns:
    """These rows of each column, read-only."""
    return {name: frozen(values[rows]) for name, values in columns.items()}


def _verified(
    given: object, stage: Stage, step: Step, name: Callable[[int], str]
) -> tuple[Selected, Integers]:
    """The answer, and its units in order."""
    answer = given if isinstance(given, Selected) else Selected(np.asarray(given))
    chosen, random_size = np.asarray(answer.units), answer.variance == "poisson"
    if chosen.ndim != 1 or chosen.dtype.kind not in "iu" or not (len(chosen) or random_size):
        fault = "did not return a list of unit indices"
    else:
        rows, sizes = np.sort(chosen).astype(np.int64, copy=False), stage.sample_sizes
        drawn = np.zeros(len(sizes), dtype=np.int64)
        outside, twice = _count(rows, stage.groups, drawn)
        if outside or twice:
            fault = "chose a unit that is not in the frame" if outside else "chose a unit twice"
        elif not random_size and np.count_nonzero(drawn != sizes):
            k = int((drawn != sizes).argmax())
            fault = f"chose {drawn[k]:,} units in {name(k)}, not {sizes[k]:,}"
        elif stage.has_extremes and _misses_extremes(stage, rows):
            fault = "chose a unit of probability 0, or left out one of probability 1"
        else:
            ready = answer.units is chosen and chosen.dtype == np.int64
            return answer if ready else attrs.evolve(answer, units=chosen.astype(np.int64)), rows
    raise SteelyardError(f"sampler {step.method_name!r} {fault}; tell its author")


def _misses_extremes(stage: Stage, rows: Integers) -> bool:
    chances = stage.probabilities.take(rows)
    return bool(not chances.all() or np.count_nonzero(chances == 1) < len(stage.certain))


@kernel
def _count(rows: Integers, groups: Integers, drawn: Integers) -> tuple[bool, int]:
    """Add up sorted units by group. Say whether any is outside the frame, and how many repeat."""
    twice, outside = 0, len(rows) > 0 and (rows[0] < 0 or rows[-1] >= len(groups))
    for k in range(0 if outside else len(rows)):
        drawn[groups[rows[k]] if len(drawn) > 1 else 0] += 1
        twice += k > 0 and rows[k] == rows[k - 1]
    return outside, twice


def _partners(stage: Stage, answer: Selected, rng: np.random.Generator) -> Integers:
    """By unit: the drawn unit of its group that is most like it, or else itself."""
    chosen = answer.units[stage.probabilities[answer.units] < 1]
    chosen = chosen[np.argsort(stage.groups[chosen], kind="stable")]
    partners = np.arange(len(stage.groups))
    if answer.variance == "successive":
        alike = np.diff(stage.groups[chosen]) == 0
        before, after = chosen[:-1][alike], chosen[1:][alike]
        partners[after] = before
        partners[before] = after
    elif len(chosen):
        partners[chosen] = chosen[stage.nearest(chosen, rng)]
    return partners
