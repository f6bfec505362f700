"""Preparing a frame for sampling once, and drawing from it as often as needed."""

from __future__ import annotations

from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard.auxiliaries.likely import living_factor, with_probabilities
from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.auxiliaries.variables import Variable, encode, variables_of
from steelyard.design.weighting import Weighting
from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Floats, Integers, frozen, varies_within
from steelyard.options import options_of
from steelyard.parallel.loop import blocks
from steelyard.steps.sample.allocation import equal_chances, inclusion
from steelyard.steps.sample.draw import Area, taken
from steelyard.steps.sample.drawn import Columns, Drawn
from steelyard.steps.sample.problem import Selected, Stage
from steelyard.steps.sample.sizes import sample_sizes
from steelyard.steps.sample.units import Units, units_of
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.study import Step

_MOST_REGRESSORS, _MOST_BLOCKS = 1001, 64


@attrs.frozen(eq=False)
class SamplePlan:
    step: Step
    frame: Table
    units: Units
    sizes: Integers  # strata by stages
    chances: Floats  # by first-stage unit
    variables: list[Variable]
    areas: list[Area]
    warnings: list[str]
    labels: NDArray[Any] | None  # by first-stage cluster, if a later sample may keep some

    def draw(self, rng: np.random.Generator) -> tuple[Drawn, list[list[Selected]]]:
        """The sample in the frame's order, and the sampler's answers by area and stage."""
        if len(self.areas) == 1:
            found = [self.areas[0].draw(self.step, self.units, self.sizes, rng)]
        else:
            seeds = cast(np.random.SeedSequence, rng.bit_generator.seed_seq).spawn(len(self.areas))
            work = partial(_draw_areas, self.step, self.units, self.sizes, self.areas, seeds)
            size = -(-len(self.areas) // _MOST_BLOCKS)
            found = list(chain.from_iterable(blocks(work, len(self.areas), size, "areas")))
        parts, answers = zip(*found, strict=True)
        rules = {tuple(answer.variance for answer in own) for own in answers}
        if len(rules) > 1:
            raise SteelyardError(
                f"sampler {self.step.method_name!r} changed its variance rule; tell its author"
            )
        columns = parts[0]
        if len(parts) > 1:
            columns = {key: np.concatenate([part[key] for part in parts]) for key in columns}
            order = np.argsort(columns["row"])
            columns = taken(columns, order)
            columns["area"] = self.units.areas.codes[columns["stratum"]]
        totals = [area.totals for area in self.areas] if "x" in columns else []
        return Drawn(columns, list(rules.pop()), self.units.strata.labels, totals), list(answers)

    def run(self, rng: np.random.Generator) -> Weighting:
        drawn = self.draw(rng)[0]
        return self.weighting(drawn, drawn.columns["row"])

    def weighting(self, drawn: Drawn, rows: Integers) -> Weighting:
        """For a sample of these rows of the frame."""
        name = partial(cluster_name, self.frame, self.step)
        return Weighting(drawn.design(lambda stage, row: name(stage, rows[row])), rows)

    def probabilities(self) -> Floats:
        """Each row's probability of being drawn, through all stages."""
        stages = [np.arange(len(self.frame)) if s is None else s for s in self.units.stages]
        found = self.chances[stages[0]]
        for k in range(1, len(stages)):
            _, firsts, units = np.unique(stages[k], return_index=True, return_inverse=True)
            takes = self.sizes[self.units.strata.codes[firsts], k]
            found = found * equal_chances(takes, stages[k - 1][firsts])[units]
        return found


def _draw_areas(
    step: Step,
    units: Units,
    sizes: Integers,
    areas: list[Area],
    seeds: list[np.random.SeedSequence],
    run: range,
) -> list[tuple[Columns, list[Selected]]]:
    return [areas[k].draw(step, units, sizes, np.random.default_rng(seeds[k])) for k in run]


def cluster_name(table: Table, step: Step, stage: int, row: int) -> str:
    column = table.expand(step.options.cluster)[stage]
    return f"{column} {table.take(np.array([row])).crossed(table.crossing(column)).labels[0]!r}"


def prepare(
    step: Step, frame: Table, left: Floats | None = None, previous: pd.DataFrame | None = None
) -> SamplePlan:
    """`left` is each row's chance of having been left by the samples to avoid."""
    warnings: list[str] = []
    units = units_of(frame, step.options, warnings)
    sizes = sample_sizes(frame, units, step.options, warnings)
    chances = _first_chances(units, sizes[:, 0], warnings)
    variables, x, values = _variables(frame, step, warnings)
    remembers = step.options.cluster and "previous" in getattr(step.method, "uses", ())
    labels = _labels(frame, step, units) if remembers else None
    rows = np.arange(len(frame))
    first = rows if units.stages[0] is None else units.stages[0]
    whole = Stage(
        frozen(chances),
        frozen(units.groups),
        x,
        frozen(first),
        variables=values,
        data=_data(frame, step, units),
        previous=None if previous is None or labels is None else _aligned(previous, labels),
    )
    regressed = 1 < x.shape[1] <= _MOST_REGRESSORS
    if len(units.areas.labels) == 1:
        areas = [Area(whole, rows, np.arange(len(chances)), np.arange(len(sizes)), left, regressed)]
    else:
        codes = units.areas.codes[units.strata.codes]
        parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        areas = [_area(whole, part, left, regressed) for part in parts]
    return SamplePlan(step, frame, units, sizes, chances, variables, areas, warnings, labels)


def _first_chances(units: Units, n: Integers, warnings: list[str]) -> Floats:
    if units.sizes is None:
        return (n / units.counts)[units.groups]
    chances = inclusion(units.sizes, units.groups, n)
    certain = np.bincount(units.groups[chances == 1], minlength=len(n))
    if len(lonely := np.flatnonzero((certain > 0) & (n - certain == 1))):
        names = listing([units.name(k) for k in lonely[:5]], 5, len(lonely))
        warnings.append(
            f"beside its certain {units.noun}s, only one is left to chance in {names}, which gives "
            "no standard error; draw more there, or estimate with single_psu"
        )
    return chances


def _labels(frame: Table, step: Step, units: Units) -> NDArray[Any]:
    """What each first-stage cluster is known by: its label, with its stratum's if it recurs."""
    levels = frame.crossed(frame.crossing(frame.expand(step.options.cluster)[0]))
    labels = np.array(levels.labels, dtype=object)[units.per_unit(levels.codes)]
    strata = np.array(units.strata.labels, dtype=object)[units.groups]
    return np.where(pd.Index(labels).duplicated(keep=False), strata + "*" + labels, labels)


def _aligned(previous: pd.DataFrame, labels: NDArray[Any]) -> dict[str, Floats]:
    own = previous.set_index("label").filter(regex="^own_").astype(float).reindex(labels)
    if own.isna().all(axis=None):
        raise SteelyardError(
            f"no cluster of the previous sample's frame (such as {previous['label'].iloc[0]!r}) is "
            f"in this one (such as {labels[0]!r}); label them alike, or remove previous"
        )
    return {name.removeprefix("own_"): frozen(own[name].to_numpy()) for name in own}


def _area(whole: Stage, rows: Integers, left: Floats | None, regressed: bool) -> Area:
    own, unit = np.unique(whole.unit[rows], return_inverse=True)
    strata, groups = np.unique(whole.groups[own], return_inverse=True)
    stage = Stage(
        frozen(whole.probabilities[own]),
        frozen(groups),
        whole.x.take(rows),
        frozen(unit),
        variables=taken(whole.variables, rows),
        data=taken(whole.data, own),
        previous=whole.previous and taken(whole.previous, own),
    )
    return Area(stage, rows, own, strata, None if left is None else left[rows], regressed)


def _variables(
    frame: Table, step: Step, warnings: list[str]
) -> tuple[list[Variable], Auxiliaries, dict[str, NDArray[Any]]]:
    options = step.options
    names, chances = with_probabilities(frame, frame.expand(options.on), warnings)
    categorical = frame.select([*options.categorical, *options.strata, *options.area])
    variables = variables_of(frame, names, categorical, [*frame.select(options.numeric), *chances])
    try:
        x = encode(frame, variables)
    except SteelyardError:
        _refuse_blanks(frame, variables)
        raise
    values = dict(zip((v.name for v in variables), [*x.codes, *x.numeric.T], strict=True))
    return variables, x.with_constant(), {name: values[name] for name in names}


def _refuse_blanks(frame: Table, variables: list[Variable]) -> None:
    """In a sampler's words: `encode` would advise the options of a calibration."""
    for v in variables:
        if v.labels is None:
            frame.complete_numbers(living_factor(frame, v.name) or v.name, "value to sample on")
        else:
            frame.groups(frame.crossing(v.name), "value to sample on")


def _data(frame: Table, step: Step, units: Units) -> dict[str, Floats]:
    found = {}
    for option in options_of(step.method.__class__).values():
        if option.reads and (column := getattr(step.method, option.name)):
            if not isinstance(column, str):
                raise SteelyardError(f"{option.name} must name one column, not {listing(column)}")
            values = frame.complete_numbers(column, option.name)
            if (first := units.stages[0]) is not None and (
                odd := varies_within(first, values)
            ).any():
                raise SteelyardError(
                    f"{frame.name}: {column} must be the same throughout a cluster, but differs in "
                    f"{frame.rows(odd, values)}"
                )
            found[option.name] = frozen(units.per_unit(values))
    return found
