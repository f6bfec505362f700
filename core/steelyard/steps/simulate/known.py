"""What is wrong with known values: columns that go unused, and values that the tables rule out."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from steelyard.auxiliaries.likely import ALIVE
from steelyard.errors import SteelyardError, counted, listing
from steelyard.numerics import Flags, Integers
from steelyard.steps.simulate.households import Households
from steelyard.steps.simulate.inputs import Inputs
from steelyard.steps.simulate.problem import BLANK, Codes, SimulationProblem


def check_columns(inputs: Inputs, households: Households, warnings: list[str]) -> None:
    if inputs.known is None:
        return
    table, options, wanted = inputs.known.table, inputs.options, [*inputs.variables, ALIVE]
    used = [options.id, options.time, ALIVE, *inputs.codings]
    if enters := any(source.table is table for source in households.sources[1:]):
        used += households.sources[0].table.columns  # a new household's row takes these
    found = set(map(table.find, used))
    recodes = " ".join(text for name, text in options.derive.items() if table.find(name) in found)
    unused = [
        name
        for name in table.columns
        if name not in found and not re.search(rf"(?<!\w){re.escape(name)}(?!\w)", recodes)
    ]
    if not (enters or any(map(table.find, wanted))):
        raise SteelyardError(
            f"{table.name} has no column for any of {listing(wanted, 12)}, and no new household; "
            + (f"rename {listing(unused, 12)} to match, or " if unused else "add one, or ")
            + "leave known out"
        )
    if unused:
        warnings.append(
            f"{table.name}: did not use {listing(unused, 12)}, which "
            f"{'are' if unused[1:] else 'is'} not among {listing(wanted, 12)}"
        )


def note_changed_traits(inputs: Inputs, households: Households, warnings: list[str]) -> None:
    known, count = households.known, len(inputs.variables)
    own = households.among(known.household)
    static = known.values[count:]
    changed = ((static != BLANK) & (static != households.values[count:, own])).any(axis=1)
    names = [name for name, differs in zip(inputs.static, changed, strict=True) if differs]
    names += [
        n for n, c in known.traits.items() if ((c >= 0) & (c != households.traits[n][own])).any()
    ]
    if names:
        warnings.append(
            f"known values of {listing(list(dict.fromkeys(names)))} were not used: a household "
            "keeps those that it starts with"
        )


def note_impossible(
    inputs: Inputs,
    households: Households,
    places: Integers,
    problem: SimulationProblem,
    warnings: list[str],
) -> None:
    """Follow the levels that each household with known values could have, step by step."""
    zeros = {v: own.table == 0 for v, own in problem.tables.items() if (own.table == 0).any()}
    told = [own[0] for period in problem.periods for own in period.known.values()]
    if not (zeros and told):
        return
    who, count = np.unique(np.concatenate(told)), len(problem.variables)
    first = list(map(_levels, problem.values[:, who], problem.sizes))
    before, static = first[:count], first[count:]
    for step, period in enumerate(problem.periods):
        values = np.full((count, len(problem)), BLANK, dtype=np.uint8)
        for v in range(count):
            fixed, codes = problem.fixed(step, v)
            values[v, fixed] = codes
        given = list(map(_levels, values[:, who], problem.sizes))
        moves = (problem.start[who] <= step) & problem.listed(step)[who]
        possible = [own[moves] for own in (*given, *static, *before)]
        odd = np.zeros(len(who), dtype=bool)
        odd[moves], blamed = _narrow(problem, zeros, possible)
        for own, narrowed in zip(given, possible, strict=False):
            own[moves & ~odd] = narrowed[~odd[moves]]
        before = given
        if odd.any():
            flags = np.isin(places, who[odd])
            names = [
                source.named(own, inputs.options.id)
                for source in households.sources
                if (own := flags[households.among(source.household)]).any()
            ]
            warnings.append(
                f"the zeros in the table for {listing(blamed)} rule out what is known in "
                f"{period.label} of {counted(int(odd.sum()), 'household')} ({'; '.join(names)}); "
                "the known values were kept, so check them and the table"
            )


def _levels(codes: Codes, size: int) -> Flags:
    """Households by levels: the one that each has, or all for a blank."""
    return (codes[:, None] == np.arange(size)) | (codes == BLANK)[:, None]


def _narrow(
    problem: SimulationProblem, zeros: dict[int, Flags], possible: Sequence[Flags]
) -> tuple[Flags, list[str]]:
    """Strike out levels until every table allows the rest. Who has none left, and by which."""
    odd, blamed, left = np.zeros(len(possible[0]), dtype=bool), dict[str, None](), -1
    while left != (left := sum(map(np.count_nonzero, possible))):
        for v, ruled_out in zeros.items():
            family, rows = [*problem.tables[v].parents, v], np.flatnonzero(~odd)
            cuts = np.cumsum(ruled_out.shape)[:-1]
            kinds, kind = np.unique(
                np.hstack([possible[p][rows] for p in family]), axis=0, return_inverse=True
            )
            for own in kinds:
                axes = np.split(own, cuts)  # views, so that `kinds` is narrowed
                cells = ~ruled_out[np.ix_(*axes)]
                for k, axis in enumerate(axes):
                    axis[axis.copy()] = cells.any(tuple({*range(len(axes))} - {k}))
            for p, own in zip(family, np.split(kinds, cuts, axis=1), strict=True):
                possible[p][rows] = own[kind]
            if (none := kinds.sum(axis=1)[kind] == 0).any():
                odd[rows[none]], blamed[problem.variables[v]] = True, None
    return odd, list(blamed)
