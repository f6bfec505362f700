"""The matrix of a goal's columns, with skipped blanks and targets that count households."""

import attrs
import numpy as np

from steelyard.auxiliaries.matrix import Auxiliaries, Coded, Shares
from steelyard.auxiliaries.variables import MISSING, POPULATION, encode
from steelyard.errors import Faults, SteelyardError, listing
from steelyard.numerics import Floats, varies_within
from steelyard.report.display import exact
from steelyard.steps.calibrate.targets import Goal
from steelyard.tables.matching import match
from steelyard.tables.table import Table


def household_shares(table: Table, per: str) -> Floats:
    """1 over the number of rows in each row's household, so that it counts once."""
    ids = table.ids(per, "household")
    return 1 / np.bincount(ids)[ids]


def matrix(table: Table, goal: Goal, skip: bool) -> Auxiliaries:
    variables = goal.variables
    if not (skip or any(variable.per for variable in variables)):
        return encode(table, variables)
    from scipy.sparse import csr_array, hstack

    if skip:
        variables = [
            attrs.evolve(v, labels=[*v.labels, MISSING]) if v.labels else v for v in variables
        ]
    x = encode(table, variables)
    pers = {per: _households(table, per, x, goal) for per in {v.per for v in variables} if per}
    numeric, parts = x.numeric.copy(), []
    for k, target in enumerate(goal.targets):
        shares = pers.get(target.variable.per or "", np.ones(len(table)))
        if k >= len(x.sizes):
            numeric[:, k - len(x.sizes)] *= shares
            continue
        part = csr_array(
            (shares, (np.arange(len(table)), x.codes[k])), shape=(len(table), x.sizes[k])
        )
        if skip:  # a blank that is spread like the targets leaves them to hold among the rest
            spread = np.array(target.totals) / sum(target.totals)
            part = part[:, :-1] + part[:, [-1]] @ csr_array(spread[None])
        parts.append(part)
    if not parts:
        return x.with_numeric(numeric)
    sizes = tuple(part.shape[1] for part in parts)
    return Shares(hstack(parts, format="csr"), sizes, numeric, has_constant=not variables[0].per)


def _households(table: Table, per: str, x: Coded, goal: Goal) -> Floats:
    ids = table.ids(per, "household")
    for variable, values in zip(goal.variables, [*x.codes, *x.numeric.T], strict=True):
        if variable.per == per and (differs := varies_within(ids, values)).any():
            raise SteelyardError(
                f"the targets for {variable.name} count each {per} once, but it differs within "
                f"one in {table.rows(differs)}; give every member the household's value"
            )
    return household_shares(table, per)


def stated_totals(x: Auxiliaries, weights: Floats) -> Floats:
    """Totals over the rows that state their level, without the skipped blanks spread over all."""
    totals = x.totals(weights)
    if x.blocks is None:
        shares = x.indicators().tocsc()
        for end, size in zip(np.cumsum(x.sizes), x.sizes, strict=True):
            margin = shares[:, end - size : end]
            totals[end - size : end] = (weights * ((margin != 0).sum(axis=1) == 1)) @ margin
    return totals


def absent_levels(table: Table, goal: Goal, faults: Faults) -> None:
    """Add the levels that have a target and no rows to faults that stop the calibration anyway."""
    for target in goal.targets:
        name, labels = target.variable.name, target.variable.labels
        if labels and name != POPULATION and not target.ranges:
            with faults:
                found = match(table, table.crossing(name), labels)
                present = {
                    found.places[code] for code in np.unique(found.levels.codes) if code >= 0
                }
                absent = [
                    (f"{name} {label!r}", total)
                    for k, (label, total) in enumerate(zip(labels, target.totals, strict=True))
                    if k not in present and total > 0 and label != MISSING
                ]
                if absent:
                    raise without_rows(absent)


def without_rows(levels: list[tuple[str, float]]) -> SteelyardError:
    named = [f"{name} (target {exact(total)})" for name, total in levels]
    return SteelyardError(
        f"no row of the sample can carry weight for {listing(named)}; "
        "merge such a level with another (merge_below does that), or remove its target"
    )
