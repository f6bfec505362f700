"""Deciding which targets a step has, from `targets`, `on`, `frame` and `population`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from steelyard.auxiliaries.variables import encode, variables_of
from steelyard.errors import SteelyardError, listing
from steelyard.steps.calibrate.options import CalibrateOptions
from steelyard.steps.calibrate.problem import Frame
from steelyard.steps.calibrate.targets import (
    Goal,
    Target,
    frame_targets,
    long_form,
    population_target,
    read_targets,
    reconcile,
)
from steelyard.steps.survey import Microdata

if TYPE_CHECKING:
    from steelyard.context import Context


def gather(
    options: CalibrateOptions,
    survey: Microdata,
    context: Context,
    with_size: bool,
    warnings: list[str],
) -> tuple[Goal, Frame | None]:
    """The targets in the order of the matrix: population size, margins, numeric totals.

    `with_size` makes the population size a target of its own wherever the margins imply it.
    """
    encoded = None  # the frame's matrix, if every target comes from it
    table = survey.table
    frame = survey.frame if options.frame is None else context.table(options.frame, "frame")
    given = _given(options, context)
    categorical, numeric = table.select(options.categorical), table.select(options.numeric)
    if options.on:
        wanted = {frozenset(table.crossing(name)): name for name in table.expand(options.on)}
        keys = [_columns(target, survey) for target in given]
        if unused := [
            t.variable.name for t, key in zip(given, keys, strict=True) if key not in wanted
        ]:
            warnings.append(f"the targets for {listing(unused)} are not used: they are not in on")
        given = [target for target, key in zip(given, keys, strict=True) if key in wanted]
        if rest := [name for key, name in wanted.items() if key not in keys]:
            if frame is None:
                raise SteelyardError(
                    f"no totals are known for {listing(rest)}; give targets or a frame"
                )
            codes = [*categorical, *set(table.select(survey.design_columns)) - set(numeric)]
            kinds = [[frame.find(name) or name for name in kind] for kind in (codes, numeric)]
            variables = variables_of(frame, rest, *kinds)
            x = encode(frame, variables)
            encoded = None if given else x
            given += frame_targets(x.totals(np.ones(len(frame))), variables)
    elif options.frame is not None and not (given and with_size):
        raise SteelyardError("frame is given, but not on: the variables to take its totals of")
    for target in given:
        stated = categorical if target.variable.labels is None else numeric
        if stated and table.find(target.variable.name) in stated:
            raise SteelyardError(
                f"{target.variable.name} is listed under categorical or numeric, but its targets "
                "say the opposite: a numeric variable has one total, with an empty level"
            )
    margins = [target for target in given if target.variable.labels is not None]
    amounts = [target for target in given if target.variable.labels is None]
    size = options.population
    if size is None and frame is not None and (options.on or _only_shares(margins)):
        size = len(frame)
    if size is not None:
        margins.insert(0, population_target(size))
    elif options.on and not margins:
        raise SteelyardError("on includes the population size, which is not known; give population")
    targets = reconcile([*margins, *amounts], survey.weighting.weights, warnings)
    whole = next((t for t in targets if t.variable.labels and not t.ranges), None)
    if with_size and size is None and whole:
        targets.insert(0, population_target(math.fsum(whole.totals)))
    goal = Goal.of(targets)
    if frame is None:
        return goal, None
    return goal, Frame(
        lambda: encoded.with_constant() if encoded else encode(frame, goal.variables)
    )


def _given(options: CalibrateOptions, context: Context) -> list[Target]:
    source: object = options.targets
    if source is None:
        return []
    if isinstance(source, Mapping) and "path" not in source:
        source = long_form(source)
    return read_targets(context.table(source, "targets"))


def _columns(target: Target, survey: Microdata) -> frozenset[str | None]:
    name = target.variable.name
    parts = [name] if survey.table.find(name) else name.split("*")
    return frozenset(map(survey.table.find, parts))


def _only_shares(margins: list[Target]) -> bool:
    return bool(margins) and all(target.whole for target in margins)
