"""The matrix of a goal's columns, with skipped blanks and targets that count households."""

import attrs
import numpy as np

from steelyard.auxiliaries.coded import Coded, Spread
from steelyard.auxiliaries.matrix import Auxiliaries, Shares
from steelyard.auxiliaries.variables import MISSING, POPULATION, encode
from steelyard.errors import Faults, SteelyardError, listing
from steelyard.numerics import Floats, varies_within
from steelyard.report.display import exact
from steelyard.steps.calibrate.targets import Goal, Target
from steelyard.tables.matching import match
from steelyard.tables.table import Table

_MERGE = "merge such a level with another (merge_below does that), or remove its target"


def matrices(
    table: Table, goal: Goal, skip: bool, small: bool = False
) -> tuple[Auxiliaries, Auxiliaries | None]:
    """The matrix to calibrate on; and, where that differs, the one with only what rows state.

    A row that is spread over a margin's levels like its targets leaves them to hold among the
    rest. That is how a blank is skipped, and how shares of households hold whatever their number.
    A `small` survey gets sparse matrices for that, which its first run need not wait to compile.
    """
    variables = [
        attrs.evolve(v, labels=[*v.labels, MISSING])
        if skip and v.labels and MISSING not in v.labels
        else v
        for v in goal.variables
    ]
    x = encode(table, variables)
    if any(variable.per for variable in variables):
        return _sparse(table, x, goal)
    if not skip:
        return x, None
    margins = goal.targets[: len(x.sizes)]
    sizes = np.array([len(target.totals) for target in margins], dtype=int)
    blank = x.codes.max(axis=1) == sizes
    x = Coded(x.codes, tuple((sizes + blank).tolist()), x.numeric)
    if not blank.any():
        return x, None
    if small:
        return _sparse(table, x, goal)
    shares = np.zeros((len(margins), sizes.sum()))
    for own, target, end in zip(shares, margins, sizes.cumsum(), strict=True):
        own[end - len(target.totals) : end] = np.divide(target.totals, sum(target.totals))
    columns = np.cumsum(x.sizes)[blank] - 1
    return Spread(x, columns, shares[blank], True), Spread(x, columns, 0 * shares[blank], False)


def _sparse(table: Table, x: Coded, goal: Goal) -> tuple[Auxiliaries, Auxiliaries | None]:
    """In the columns of a target with `per`, each member has its share of the household."""
    from scipy.sparse import csr_array, hstack

    pers = {per: _households(table, per, x, goal) for per in {v.per for v in goal.variables} if per}
    numeric, stated, spread = x.numeric.copy(), [], []
    for k, target in enumerate(goal.targets):
        shares = pers.get(target.variable.per or "", np.ones(len(table)))
        if k >= len(x.sizes):
            numeric[:, k - len(x.sizes)] *= shares
            continue
        own = csr_array((shares, (np.arange(len(table)), x.codes[k])), (len(table), x.sizes[k]))
        stated.append(own := own[:, : len(target.totals)])
        rest = csr_array(((1 if target.free else shares) - own.sum(axis=1))[:, None])
        spread.append(own + rest @ csr_array(np.array([target.totals]) / sum(target.totals)))
    sizes, first = tuple(len(t.totals) for t in goal.targets[: len(stated)]), goal.targets[0]
    if not stated:
        return x.with_numeric(numeric), None
    whole = first.free or not first.variable.per
    return (
        Shares(hstack(spread, "csr"), sizes, numeric, whole),
        Shares(hstack(stated, "csr"), sizes, numeric, False),
    )


def _households(table: Table, per: str, x: Coded, goal: Goal) -> Floats:
    ids = table.ids(per, "household")
    for variable, values in zip(goal.variables, [*x.codes, *x.numeric.T], strict=True):
        if variable.per == per and (differs := varies_within(ids, values)).any():
            raise SteelyardError(
                f"the targets for {variable.name} count each {per} once, but it differs within "
                f"one in {table.rows(differs)}; give every member the household's value"
            )
    return 1 / np.bincount(ids)[ids]


def absent_levels(table: Table, goal: Goal, faults: Faults) -> None:
    """Add the levels that have a target and no rows to faults that stop the calibration anyway."""
    for target in goal.targets:
        if target.variable.labels and target.variable.name != POPULATION and not target.ranges:
            with faults:
                _require_levels(table, target)


def _require_levels(table: Table, target: Target) -> None:
    name, labels = target.variable.name, target.variable.labels or ()
    found = match(table, table.crossing(name), labels)
    present = {found.places[code] for code in np.unique(found.levels.codes) if code >= 0}
    absent = [
        (f"{name} {label!r}", total)
        for k, (label, total) in enumerate(zip(labels, target.totals, strict=True))
        if k not in present and total > 0 and label != MISSING
    ]
    if absent and -1 in present:  # most likely the same level under two spellings
        raise without_rows(absent, f"spell each level as {table.name} does, or remove its target")
    if absent:
        raise without_rows(absent)


def without_rows(levels: list[tuple[str, float]], advice: str = _MERGE) -> SteelyardError:
    named = [f"{name} (target {exact(total)})" for name, total in levels]
    return SteelyardError(f"no row of the sample can carry weight for {listing(named)}; {advice}")
