"""From a table's columns to an auxiliary matrix."""

import re
from collections.abc import Collection, Sequence
from itertools import compress

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.kernels import recode
from steelyard.auxiliaries.matrix import MOST_LEVELS, Auxiliaries, Coded
from steelyard.errors import SteelyardError, listing, refuse
from steelyard.numerics import Flags
from steelyard.tables.levels import Levels, loose
from steelyard.tables.table import Table

POPULATION = "(population size)"
_COULD_BE_CODES = 50
_FEW = 8  # more columns than this are read together
_UNMATCHED = np.iinfo(np.uint16).max
_NUMBER = re.compile(r"[+-]?[\d.,' \u00a0]*\d([eE][+-]?\d+)?")
_PADDED = re.compile(r"0\d+")


@attrs.frozen
class Variable:
    """A column or a crossing such as `sex*age`, with its levels, or with None if it is numeric."""

    name: str
    labels: Sequence[str] | None


def is_numeric(
    table: Table, name: str, categorical: Collection[str], numeric: Collection[str]
) -> bool:
    """Whether a column holds amounts rather than labels. What could be either is refused."""
    columns = table.crossing(name)
    if len(columns) > 1 or columns[0] in categorical:
        return False
    if columns[0] in numeric:
        return True
    dtype = table.series(name).dtype
    if isinstance(dtype, pd.CategoricalDtype) or dtype.kind in "bMm":
        return False
    if dtype.kind not in "fiu":
        labels = table.levels(name).labels
        if any(map(_PADDED.fullmatch, labels)):
            return False
        # Among many different numbers, a few words are faults to refuse and not more levels.
        numbers = sum(map(bool, map(_NUMBER.fullmatch, labels)))
        if numbers < len(labels) and numbers < max(0.9 * len(labels), _COULD_BE_CODES):
            return False
    values = table.numbers(name)
    if (
        len(set(values[:100].tolist()) - {0.0}) > _COULD_BE_CODES
        and not np.isnan(values[:100]).any()
    ):
        return True
    values = values[~np.isnan(values)]
    if (values == np.round(values)).all() and len(pd.unique(values)) <= _COULD_BE_CODES:
        raise SteelyardError(
            f"{table.name}: {name} holds only {len(pd.unique(values))} different whole numbers, "
            "which could be codes or amounts; list it under categorical or numeric"
        )
    return True


def variables_of(
    table: Table, names: Sequence[str], categorical: Collection[str], numeric: Collection[str]
) -> list[Variable]:
    """These columns with the levels that occur in the table, margins first."""
    head = (
        table.take(np.arange(min(len(table), 200))).plain_matrix(names)
        if len(names) > _FEW
        else None
    )
    evident = (
        set() if head is None else set(compress(names, (head % 1).sum(axis=0))) - {*categorical}
    )
    found = [
        Variable(name, None)
        if name in evident or is_numeric(table, name, categorical, numeric)
        else Variable(name, table.crossed(table.crossing(name)).labels)
        for name in names
    ]
    return sorted(found, key=lambda variable: variable.labels is None)


def encode(table: Table, variables: Sequence[Variable]) -> Auxiliaries:
    """The matrix of these variables, margins first. All faults are reported together."""
    margins = [(v.name, v.labels) for v in variables if v.labels is not None]
    amounts = [v.name for v in variables if v.labels is None]
    codes = np.empty((len(margins), len(table)), dtype=np.uint16)
    together = table.plain_matrix(amounts) if len(amounts) > _FEW else None
    numeric = np.empty((len(amounts), len(table))) if together is None else together.T
    faults = []
    for k, variable in enumerate(variables if together is None else variables[: len(margins)]):
        try:
            if variable.name == POPULATION:
                codes[k] = 0
            elif variable.labels is None:
                numeric[k - len(margins)] = table.complete_numbers(variable.name, "value")
            else:
                _encode_margin(table, variable.name, variable.labels, codes[k])
        except SteelyardError as error:
            faults.append(str(error))
    refuse(list(dict.fromkeys(faults)))
    return Coded(codes, tuple(len(labels) for _, labels in margins), numeric.T)


def _encode_margin(table: Table, name: str, labels: Sequence[str], out: np.ndarray) -> None:
    """Match by label: exactly, or else loosely where that is one to one."""
    if len(labels) > MOST_LEVELS:
        raise SteelyardError(f"{name} has {len(labels):,} levels; the limit is {MOST_LEVELS:,}")
    columns = table.crossing(name)
    levels = table.levels(name) if len(columns) == 1 else table.crossed(columns)
    position = {label: code for code, label in enumerate(labels)}

    def all_matched() -> bool:
        lookup = [_UNMATCHED, *(position.get(label, _UNMATCHED) for label in levels.labels)]
        recode(levels.codes, np.array(lookup, dtype=np.uint16), out)
        return out.max() != _UNMATCHED

    if all_matched():
        return
    levels = levels.compact()
    pairs = _loose_pairs(levels.labels, labels)
    position |= {found: position[wanted] for found, wanted in pairs.items()}
    if not all_matched():
        raise SteelyardError(_unmatched(table, name, levels, labels, out == _UNMATCHED))
    taken = listing([f"{found!r} for {wanted!r}" for found, wanted in pairs.items()])
    table.notes.append(f"{table.name}: in {name}, took {taken}")


def _loose_pairs(found: Sequence[str], wanted: Sequence[str]) -> dict[str, str]:
    def by_key(labels: Sequence[str], others: set[str]) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for label in labels:
            if label not in others:
                groups.setdefault(loose(label), []).append(label)
        return groups

    ours, theirs = by_key(found, set(wanted)), by_key(wanted, set(found))
    return {
        labels[0]: theirs[key][0]
        for key, labels in ours.items()
        if len(labels) == len(theirs.get(key, ())) == 1
    }


def _unmatched(table: Table, name: str, levels: Levels, wanted: Sequence[str], bad: Flags) -> str:
    blank = levels.codes < 0
    faults = []
    if blank.any():
        faults.append(f"is missing in {table.rows(blank)}; fill in or remove those rows")
    if (unknown := bad & ~blank).any():
        strays = [repr(levels.labels[code]) for code in np.unique(levels.codes[unknown])]
        faults.append(
            f"has no target for {listing(strays)}, found in {table.rows(unknown)}; add one, or "
            f"recode to a level that has one ({listing([repr(label) for label in wanted], 8)})"
        )
    return f"{table.name}: {name} " + ". It also ".join(faults)
