"""From a calibration's options and tables to its arrays. All faults of input are found here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from steelyard.activity import progress
from steelyard.auxiliaries.likely import P_ALIVE, plain_name
from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.auxiliaries.variables import encode, variables_of
from steelyard.design.declared import refuse_weighted
from steelyard.errors import Faults, SteelyardError, listing
from steelyard.numerics import Flags, Floats, Integers
from steelyard.options import Option, options_of
from steelyard.steps.calibrate.bounds import OPEN, Limits
from steelyard.steps.calibrate.columns import absent_levels, matrices
from steelyard.steps.calibrate.dimensions import in_terms_of
from steelyard.steps.calibrate.gather import Gathering
from steelyard.steps.calibrate.groups import Group, by_group, groups_of
from steelyard.steps.calibrate.options import CalibrateOptions
from steelyard.steps.calibrate.part import Part, Rows
from steelyard.steps.calibrate.plan import CalibrationPlan
from steelyard.steps.calibrate.problem import Frame
from steelyard.steps.calibrate.target_table import TargetTable, targets_of
from steelyard.steps.calibrate.targets import Goal
from steelyard.steps.survey import Microdata
from steelyard.tables.expressions import derived
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step

_SMALL = 5_000  # rows


@attrs.frozen
class SettledGoals:
    """Stands for `targets` when a results folder is restored: each group's, as they were met."""

    goals: list[Goal]


def prepare(step: Step, survey: Microdata, context: Context, faults: Faults) -> CalibrationPlan:
    options, table, weights = step.options, survey.table, survey.weighting.weights
    parts, notes, refusals = [], [], []
    with faults:
        _check_tightest(step)
        by = table.select(options.by)
        settled = options.targets.goals if isinstance(options.targets, SettledGoals) else None
        given = None if settled else _given(options, table, by, context)
        frame = in_use = _frame(step, survey, context)
        weighable = None if weights.all() else weights != 0
        if by or options.respondent or weighable is not None:  # then rows get copied
            names = [*by, *_names_read(step, given, settled or ())]
            table, in_use = _narrowed(table, names), frame and _narrowed(frame, names)
        groups = groups_of(table, by, weighable, given, in_use)
        for g, group in enumerate(progress(groups, "Reading groups") if by else groups):
            found, own = Faults(), list[str]()
            with found:
                source = settled[g] if settled else given
                parts.append(_part(step, survey, group, source, own, found))
            refusals.append((group.labels, found))
            notes.append((group.labels, own))
    faults += by_group(refusals)
    faults.refuse()
    warnings = by_group(notes)
    if by and len({frozenset(map(plain_name, part.goal.columns)) for part in parts}) > 1:
        warnings.append("the groups do not all have targets for the same variables")
    if by and frame and options.on and not all(map(frame.find, by)):
        warnings.append(f"{frame.name} lacks {listing(by)}, so each group stands for all of it")
    return CalibrationPlan(step, parts, frame, warnings)


def _check_tightest(step: Step) -> None:
    exact = not getattr(step.method, "approximates", False)
    if step.options.bounds == "tightest" and not getattr(step.method, "reaches_tightest", exact):
        raise SteelyardError(
            f"{step.method_name} cannot work to the tightest bounds; give two numbers"
        )


def _names_read(step: Step, given: TargetTable | None, goals: Sequence[Goal]) -> set[str]:
    """Every name, pattern or crossing by which the step may read a column."""
    options = step.options
    names = [*options.on, options.respondent, options.q, options.same_within]
    names += options.bounds if isinstance(options.bounds, tuple) else ()
    names += [name for _, own in _method_columns(step) for name in own]
    names += [name for goal in goals for v in goal.variables for name in (v.name, v.per)]
    names += given.names if given else ()
    return {name for name in names if isinstance(name, str)}


def _narrowed(table: Table, names: Iterable[str]) -> Table:
    """With cells only in these columns, since a questionnaire has hundreds of others."""
    if P_ALIVE in table.columns:  # a simulated variable stands for further columns
        return table
    parts = (part.strip() for name in table.expand(names) for part in (name, *name.split("*")))
    kept = [table.columns[name] for name in set(map(table.find, parts)) if name]
    return attrs.evolve(table, frame=table.frame[kept])


def _given(
    options: CalibrateOptions, table: Table, by: list[str], context: Context
) -> TargetTable | None:
    if options.targets is None:
        return None
    return TargetTable(in_terms_of(table, targets_of(options.targets, context)), table, by)


def _frame(step: Step, survey: Microdata, context: Context) -> Table | None:
    options = step.options
    if options.frame is None:
        frame = None if options.of_sample else survey.frame()
    elif not (options.on or options.targets is not None):
        raise SteelyardError("frame is given, but not on: the variables to take its totals of")
    else:
        refuse_weighted(frame := context.table(options.frame, "frame"))
    if frame is None:
        return None
    for name, text in survey.recodes.items():
        with Faults():  # a recode of the survey's own answers has no place in the frame
            frame = frame if frame.find(name) else derived(frame, {name: text})
    return frame


def _part(
    step: Step,
    survey: Microdata,
    group: Group,
    source: TargetTable | Goal | None,
    warnings: list[str],
    faults: Faults,
) -> Part:
    options, method = step.options, step.method
    sample, weights = group.sample, survey.weighting.weights
    weights = weights if group.rows is None else weights[group.rows]
    responded = _responded(options, sample)
    own = None if responded is None else np.flatnonzero(responded)
    respondents, own_weights = sample.take(own), weights if own is None else weights[own]
    gathering = Gathering(
        options, sample, weights, respondents, own_weights, survey.design_columns, warnings, faults
    )
    if isinstance(source, Goal):
        goal = source
    else:
        given = source.targets(group.target_rows, options.on_missing, faults) if source else []
        goal = gathering.goal(given, group.frame, getattr(method, "approximates", False))
    _check_method(step, goal, faults)
    skip, population = options.on_missing == "skip", group.frame
    frame = None
    if population is not None:
        frame = Frame(lambda: gathering.frame_matrix or matrices(population, goal, skip)[0])
    encoded = sample if goal.of_sample else respondents
    x, stated = Auxiliaries.of(np.empty((len(encoded), 0))), None
    with faults:
        shared = frame and gathering.frame_matrix and encoded is population
        x, stated = (
            (frame.x, None)
            if frame and shared
            else matrices(encoded, goal, skip, len(survey.table) <= _SMALL)
        )
    rows = _rows(step, respondents, x, stated, survey.table, faults)
    if faults and not options.merge_below:
        absent_levels(respondents, goal, faults)
    faults.refuse()
    if responded is not None:  # a nonrespondent borrows a respondent's values, which go unused
        rows = rows.take(np.maximum(responded.cumsum() - 1, 0))
        rows = attrs.evolve(rows, x=x, stated=stated) if goal.of_sample else rows
    return Part(step, group.labels, group.rows, goal, rows, responded, frame, float(weights.sum()))


def _check_method(step: Step, goal: Goal, faults: Faults) -> None:
    if not (goal.targets or faults) and getattr(step.method, "meets_targets", True):
        faults.append(f"{step.name} has nothing to calibrate to; give targets, or on with a frame")
    if goal.ranges and "ranges" not in getattr(step.method, "uses", ()):
        faults.append(
            f"the targets have lower or upper limits, which {step.method_name} cannot use; "
            "choose a method that can, or remove those columns"
        )
    if goal.errors is not None and "se" not in getattr(step.method, "uses", ()):
        faults.append(
            f"the targets have an se, which {step.method_name} cannot use; choose a method that "
            "can, or remove that column"
        )


def _responded(options: CalibrateOptions, table: Table) -> Flags | None:
    if options.respondent is None:
        return None
    flags = table.flags(options.respondent)
    table.require(options.respondent, flags == flags, "every row must say whether it responded")
    if not flags.any():
        raise SteelyardError(f"{table.name}: no row is a respondent by {options.respondent}")
    return flags == 1


def _rows(
    step: Step,
    table: Table,
    x: Auxiliaries,
    stated: Auxiliaries | None,
    whole: Table,
    faults: Faults,
) -> Rows:
    options: CalibrateOptions = step.options
    ratio: Any = OPEN
    q: Floats | None = None
    households: Integers | None = None
    data: dict[str, Auxiliaries] = {}
    with faults:
        if isinstance(options.bounds, tuple):
            ratio = tuple(
                table.complete_numbers(end, "bound") if isinstance(end, str) else end
                for end in options.bounds
            )
    with faults:
        q = None if options.q is None else _positive(table, options.q)
    with faults:
        if options.same_within is not None:
            households = table.ids(options.same_within, "group for same_within")
    with faults:
        data = _data(step, table, whole)
    return Rows(x, stated, Limits(ratio, options.weight_bounds or OPEN), q, households, data)


def _positive(table: Table, column: str) -> Floats:
    q = table.complete_numbers(column, "q")
    if not q.min() > 0:
        raise SteelyardError(
            f"{table.name}: q must be positive, but {column} is not in {table.rows(q <= 0, q)}"
        )
    return q


def _method_columns(step: Step) -> Iterator[tuple[Option, Sequence[str]]]:
    """The method's own options that name columns, with their names or patterns."""
    for option in options_of(type(step.method)).values():  # type: ignore[arg-type]
        if given := option.reads and getattr(step.method, option.name):
            yield option, [given] if isinstance(given, str) else given


def _data(step: Step, table: Table, whole: Table) -> dict[str, Auxiliaries]:
    data: dict[str, Auxiliaries] = {}
    for option, given in _method_columns(step):
        names = table.expand(given)
        if option.reads == "numbers":
            columns = np.array([table.amounts_of(name) for name in names])
            data[option.name] = Auxiliaries.of(columns.T)
            continue
        # Which are numeric is settled on the whole survey, so that the groups agree.
        kinds = table.select(step.options.categorical), table.select(step.options.numeric)
        numeric = table.select(v.name for v in variables_of(whole, names, *kinds) if not v.labels)
        codes = [name for name in table.select(names) if name not in numeric]
        for name in [*codes, *numeric]:
            filled = (
                table.levels(name).codes >= 0 if name in codes else ~np.isnan(table.numbers(name))
            )
            table.require(name, filled, f"{option.name} may have no blanks")
        data[option.name] = encode(table, variables_of(table, names, codes, numeric))
    return data
