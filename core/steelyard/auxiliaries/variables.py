"""From a table's columns to an auxiliary matrix."""

import re
from collections.abc import Collection, Sequence
from itertools import compress

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.coded import MOST_LEVELS, Coded
from steelyard.auxiliaries.kernels import recode
from steelyard.auxiliaries.likely import P_ALIVE, living_factor, living_level
from steelyard.errors import Faults, SteelyardError, listing
from steelyard.tables.matching import Match, match
from steelyard.tables.table import Table

POPULATION = "(population size)"
MISSING = "(missing)"  # a variable with this level takes its blanks as that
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
    per: str | None = None  # the household column, if it counts households
    fill: float | None = None  # what a numeric variable's blanks are taken as


def is_numeric(
    table: Table, name: str, categorical: Collection[str], numeric: Collection[str]
) -> bool:
    """Whether a column holds amounts rather than labels. What could be either is refused."""
    if living_factor(table, name):
        return True
    columns = table.crossing(name)
    if len(columns) > 1 or columns[0] in categorical:
        return False
    if columns[0] in numeric:
        return True
    dtype = table.series(name).dtype
    if (
        isinstance(dtype, pd.CategoricalDtype)
        or dtype.kind in "bMm"
        or table.origin.derived.get(columns[0])
    ):
        return False
    if pairs := table.origin.codebook.values.get(columns[0]):
        if len(table.levels(name).labels) > len(pairs) + _COULD_BE_CODES:
            raise SteelyardError(
                f"{table.name}: {name} has value labels for only a few of its many values; list "
                "it under categorical or numeric, and codes for a blank under the file's missing"
            )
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
    fractions = (
        set() if head is None else {*compress(names, (head % 1).sum(axis=0))} - {*categorical}
    )
    found, faults = [], Faults()
    for name in names:
        with faults:
            amounts = name in fractions or is_numeric(table, name, categorical, numeric)
            found.append(
                Variable(name, None if amounts else table.crossed(table.crossing(name)).labels)
            )
    faults.refuse()
    return sorted(found, key=lambda variable: variable.labels is None)


def encode(table: Table, variables: Sequence[Variable]) -> Coded:
    """The matrix of these variables, margins first. All faults are reported together."""
    sizes = tuple(len(v.labels) for v in variables if v.labels is not None)
    amounts = [v.name for v in variables if v.labels is None]
    codes = np.empty((len(sizes), len(table)), dtype=np.uint16)
    together = table.plain_matrix(amounts) if len(amounts) > _FEW else None
    numeric = np.empty((len(amounts), len(table))) if together is None else together.T
    faults = Faults()
    for k, variable in enumerate(variables if together is None else variables[: len(sizes)]):
        with faults:
            if variable.name == POPULATION:
                codes[k] = 0
            elif variable.labels is not None:
                _encode_margin(table, variable.name, variable.labels, codes[k])
            elif column := living_factor(table, variable.name):
                alive, chances = (
                    table.complete_numbers(c, "probability") for c in (P_ALIVE, column)
                )
                numeric[k - len(sizes)] = alive * chances
            elif (living := living_level(table, variable.name)) is not None:
                numeric[k - len(sizes)] = living
            elif variable.fill is None:
                numeric[k - len(sizes)] = table.complete_numbers(
                    variable.name, "value, or set on_missing"
                )
            else:
                numeric[k - len(sizes)] = np.nan_to_num(
                    table.amounts_of(variable.name), nan=variable.fill
                )
    faults.refuse()
    return Coded(codes, sizes, numeric.T)


def _encode_margin(table: Table, name: str, labels: Sequence[str], out: np.ndarray) -> None:
    if len(labels) > MOST_LEVELS:
        raise SteelyardError(f"{name} has {len(labels):,} levels; the limit is {MOST_LEVELS:,}")
    found = match(table, table.crossing(name), labels)
    blank = labels.index(MISSING) if MISSING in labels else -1
    recode(found.levels.codes, np.array([blank, *found.places]).astype(np.uint16), out)
    if out.max() == _UNMATCHED:
        _refuse_unmatched(table, name, found, labels, blank >= 0)


def _refuse_unmatched(
    table: Table, name: str, found: Match, wanted: Sequence[str], blanks_count: bool
) -> None:
    codes, faults = found.levels.codes, Faults()
    if not blanks_count:
        with faults:
            table.require(name, codes >= 0, 'fill them in, or set on_missing to "level" or "skip"')
    if (unknown := np.array([*found.places, 0])[codes] < 0).any():
        strays = [repr(found.levels.labels[code]) for code in np.unique(codes[unknown])]
        faults.append(
            f"{table.name}: {name} has no target for {listing(strays)}, found in "
            f"{table.rows(unknown)}; add one, or recode to a level that has one "
            f"({listing([repr(label) for label in wanted if label != MISSING], 8)}), or make it "
            'a blank, as missing does in a file, and set on_missing to "skip"'
        )
    faults.refuse()
