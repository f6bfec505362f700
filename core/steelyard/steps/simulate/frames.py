"""The current frame as a table, and frames drawn from it."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.likely import ALIVE, P_ALIVE, known_name, names_of
from steelyard.context import stream
from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Integers
from steelyard.steps.simulate.counting import likeliest
from steelyard.steps.simulate.plan import Plan
from steelyard.steps.simulate.problem import BLANK, Simulated, SimulationProblem
from steelyard.steps.simulate.tally import Outcome, snapshots
from steelyard.tables.levels import label_of
from steelyard.tables.origin import Codebook
from steelyard.tables.table import Table

AS_OF = "as_of"


def refuse_clashes(plan: Plan) -> None:
    """No column of the user's is lost to one that the step adds."""
    problem, table = plan.problem, plan.households.sources[0].table
    names = [AS_OF, P_ALIVE, *names_of(problem.variables, problem.labels)]
    names += map(known_name, problem.variables)
    replaced = {table.find(name) for name in [plan.inputs.options.time, *problem.variables]}
    kept = [name for name in table.columns if name not in replaced]
    every = pd.Index([*kept, *problem.variables, *names])
    if every.has_duplicates:
        raise SteelyardError(
            f"simulate would write {listing(every[every.duplicated()].tolist())}, which is already "
            f"the name of a column; rename that column of {table.name}"
        )


@attrs.frozen(eq=False)
class Layout:
    """The output's rows: the frame's own in its order, and then the listed entrants."""

    table: Table  # with the columns that are not simulated
    places: Integers | slice  # of each row in the problem
    cells: list[Any]  # for each variable, a pandas array of its levels
    psus: pd.DataFrame  # the geography of each PSU


def layout_of(plan: Plan) -> Layout:
    households, inputs, problem = plan.households, plan.inputs, plan.problem
    first, stays = households.sources[0].table, problem.listed(len(problem.periods) - 1)
    dropped = {first.find(name) for name in (inputs.options.time, ALIVE, *problem.variables)}
    first = first.only(name for name in first.columns if name not in dropped)
    parts, members = [], []
    for source in households.sources:
        own = households.among(source.household)
        order = np.flatnonzero(stays[plan.places[own]])
        order = order[np.argsort(source.rows[order], kind="stable")]
        names = {name: source.table.find(name) for name in first.columns}
        columns = {first.columns[n]: source.table.columns[f] for n, f in names.items() if f}
        part = source.table.frame[list(columns.values())].set_axis(list(columns), axis=1)
        parts.append(part.take(source.rows[order]))
        members.append(own[order])
    rows = np.concatenate(members)
    frame = _stacked(parts)
    if inputs.frame is None:
        frame = frame.reset_index(drop=True)
    table = attrs.evolve(first, frame=frame)
    filled = {name: households.traits[name] for name in plan.geography.codings}
    for name, codes in zip(
        problem.static, households.values[len(problem.variables) :], strict=True
    ):
        filled[name] = np.where(codes == BLANK, -1, codes.astype(np.int16))
    for name, codes in filled.items():
        # A blank, or a second table's spelling, must not part a row from its fellows.
        if parts[1:] or not table.find(name) or (table.levels(name).codes < 0).any():
            cells = _cells(plan, name).take(codes[rows], allow_fill=True)
            table = _with(table, table.find(name) or name, cells)
    seen = _typed(inputs.calendar.labels, inputs.history.table, inputs.options.time)
    table = _with(table, AS_OF, seen.take(households.as_of[rows]))
    places = plan.places[rows]
    whole = len(places) == len(problem) and (places[1:] > places[:-1]).all()
    cells = [_cells(plan, name) for name in problem.variables]
    psus = geography_table(plan)
    return Layout(table, slice(None) if whole else places, cells, psus)


def geography_table(plan: Plan) -> pd.DataFrame:
    """By PSU: its area and its label, as the input has them."""
    columns = {name: _cells(plan, name).take(codes) for name, codes in plan.geography.codes.items()}
    return pd.DataFrame(columns, index=range(len(plan.geography.area)))


def _stacked(parts: list[pd.DataFrame]) -> pd.DataFrame:
    if len(parts) == 1:
        return parts[0]
    # Whole numbers stay so beside the blanks of a part that lacks their column.
    lacking = [name for name in parts[0] if any(name not in part for part in parts)]
    whole = {name: "Int64" for name in lacking if parts[0][name].dtype.kind in "iu"}
    frame = pd.concat([parts[0].astype(whole), *parts[1:]], ignore_index=True)
    mixed = [name for name in frame if frame[name].dtype == object != parts[0][name].dtype]
    return frame.astype(dict.fromkeys(mixed, "str"))


def _with(table: Table, name: str, cells: Any) -> Table:
    frame = table.frame.copy(deep=False)
    frame[table.columns.get(name, name)] = cells
    columns = table.columns | {name: table.columns.get(name, name)}
    origin = attrs.evolve(table.origin, codebook=_without(table.origin.codebook, [name]))
    return attrs.evolve(table, frame=frame, columns=columns, origin=origin)


def _without(book: Codebook, names: Collection[str]) -> Codebook:
    parts = attrs.astuple(book, recurse=False)
    return Codebook(*({k: v for k, v in part.items() if k not in names} for part in parts))


def _cells(plan: Plan, name: str) -> Any:
    tables = [plan.households.sources[0].table, plan.inputs.history.table]
    table = next((table for table in tables if table.find(name)), tables[0])
    return _typed(plan.inputs.codings[name].labels, table, name)


def _typed(labels: list[str], table: Table, name: str) -> Any:
    """Labels as cells of the kind that the table's column has. An empty one is a blank."""
    found = table.find(name)
    if found and found not in table.origin.codebook.values:
        dtype = table.cells(found).dtype
        if isinstance(dtype, pd.CategoricalDtype):
            cells = {label_of(category): category for category in dtype.categories}
            if {*labels} - {""} <= cells.keys():
                return pd.Categorical([cells.get(label) for label in labels], dtype=dtype)
        elif dtype.kind == "b" and {*labels} <= {"True", "False"}:
            return pd.array(np.array(labels) == "True", dtype=bool)
        elif dtype.kind in "fiu":
            with suppress(ValueError):
                if dtype.kind != "f" and "" in labels:
                    return pd.array([int(label) if label else None for label in labels], "Int64")
                numbers = np.array([label or "nan" for label in labels])
                return pd.Series(numbers.astype(float if dtype.kind == "f" else np.int64)).array
    return pd.array([label or None for label in labels], dtype="str")


def current_frame(plan: Plan, layout: Layout, outcome: Outcome) -> Table:
    problem, places, table = plan.problem, layout.places, layout.table
    chances, last = outcome.probabilities[:, places], len(problem.periods) - 1
    columns, flags = {}, {}
    for v, name in enumerate(problem.variables):
        own = chances[problem.offsets[v] : problem.offsets[v + 1]]
        columns[name] = layout.cells[v].take(likeliest(own))
        known = np.zeros(len(problem), dtype=np.int8)
        known[problem.fixed(last, v)[0]] = 1
        flags[known_name(name)] = known[places]
    alive = np.ones(len(table)) if outcome.alive is None else outcome.alive[places]
    numbers = {P_ALIVE: alive} | dict(
        zip(names_of(problem.variables, problem.labels), chances, strict=True)
    )
    added = columns | numbers | flags
    frame = pd.concat([table.frame, pd.DataFrame(added, table.frame.index, copy=False)], axis=1)
    # As our own columns, they are free of the file's decimal mark and codes for a blank.
    derived = table.origin.derived | dict.fromkeys(added, True) | dict.fromkeys(numbers, False)
    origin = attrs.evolve(
        table.origin,
        path=None,
        digest=None,
        derived=derived,
        codebook=_without(table.origin.codebook, added),
    )
    names = table.columns | {name: name for name in added}
    return attrs.evolve(
        table, frame=frame, name="the simulated frame", columns=names, origin=origin
    )


@attrs.frozen(eq=False)
class Frames:
    """Draws any replicate's frame again. It can be sent to another process."""

    method: str
    problem: SimulationProblem
    answer: Simulated | np.ndarray  # or the probabilities, to draw each value apart
    seed: int
    base: pd.DataFrame
    places: Integers | slice
    cells: list[Any]
    psus: pd.DataFrame

    def __call__(self, r: int, unlisted: bool = False) -> pd.DataFrame:
        if not isinstance(r, int | np.integer) or not 0 <= r < 1 << 32:
            raise SteelyardError(f"replicates are numbered 0, 1, 2 and so on, not {r!r}")
        problem = self.problem
        agents: Integers = np.arange(len(problem))[self.places]
        if not isinstance(self.answer, Simulated):
            return self.base.assign(**self._columns(self._apart(r), agents), **{ALIVE: 1})
        (now,) = deque(snapshots(self.method, problem, self.answer, int(r), None), 1)
        alive = np.ones(len(now.psu), dtype=bool) if now.alive is None else now.alive
        agents = agents if now.places is None else now.places[agents]
        frame = self.base.assign(**self._columns(now.values, agents), **{ALIVE: 1 * alive[agents]})
        if not unlisted or now.places is None:
            return frame
        extra = np.flatnonzero(alive & (problem.columns(now.psu, now.places) >= len(problem)))
        more = self.psus.take(now.psu[extra]).assign(
            **self._columns(now.values, extra), **{ALIVE: 1}
        )
        return _stacked([frame, more])

    def _columns(self, values: np.ndarray, agents: Integers) -> dict[str, Any]:
        own = zip(self.problem.variables, self.cells, values, strict=True)
        return {name: cells.take(codes[agents]) for name, cells, codes in own}

    def _apart(self, r: int) -> np.ndarray:
        assert not isinstance(self.answer, Simulated)
        rng = stream(self.seed, "replicate frame", r)
        sums = [own.cumsum(axis=0) for own in np.split(self.answer, self.problem.offsets[1:-1])]
        return np.array([(own <= own[-1] * rng.random(own.shape[1])).sum(axis=0) for own in sums])
