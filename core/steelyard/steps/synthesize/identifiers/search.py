"""Reading the real columns, and putting together the signs that some are identifiers."""

from collections.abc import Collection, Mapping, Sequence

import attrs
import numpy as np
import pandas as pd

from steelyard.activity import progress
from steelyard.errors import Faults
from steelyard.numerics import Floats
from steelyard.steps.synthesize.columns import FEW, Column, Dates, Numbers, read_column
from steelyard.steps.synthesize.identifiers import names
from steelyard.steps.synthesize.identifiers.names import named
from steelyard.steps.synthesize.identifiers.structure import structural_ids
from steelyard.steps.synthesize.identifiers.values import is_identifier
from steelyard.tables.table import Table

_MOST_OTHERS, _MOST_OTHER_CELLS = 300, 20_000_000


@attrs.frozen(eq=False)
class Searched:
    columns: dict[str, Column]
    values: dict[str, Floats]
    keys: dict[str, bool]  # the identifiers, and whether equal values are surely one unit's
    markers: list[str]  # the amounts that stay, but mark people or households as an id would


def search(
    table: Table,
    chosen: Sequence[str],
    others: Sequence[str],
    declared: Mapping[str, str],
    ids: Collection[str],
) -> Searched:
    """Read the chosen columns and some `others`, which may say whose each row is.

    `declared` are the user's kinds, which overrule every sign. `ids` are known to be identifiers.
    """
    columns, values, keys, faults = {}, {}, {}, Faults()
    likely = [name for name in table.columns if named(names.LIKELY_ID, name)]
    room = min(_MOST_OTHERS, max(_MOST_OTHER_CELLS // len(table), 2))
    unchosen = attrs.evolve(table, notes=[]), Faults()  # nothing is said of these
    for name in progress(dict.fromkeys([*chosen, *ids, *likely, *others[:room]]), "Reading"):
        source, gathered = (table, faults) if name in chosen else unchosen
        with gathered:
            if name in declared:
                columns[name], values[name] = read_column(source, name, declared[name])
                continue
            columns[name], values[name], sure = _examined(source, name, name in ids)
            if sure is not None:
                keys[name] = sure
    faults.refuse()
    return _with_structure(columns, values, keys, declared)


def _examined(table: Table, name: str, is_id: bool) -> tuple[Column, Floats, bool | None]:
    """A column, its values, and its entry in `Searched.keys` if it is an identifier."""
    series = table.series(name)
    if is_id or named(names.SURELY_ID, name):
        return *read_column(table, name, "categorical"), True
    likely = named(names.LIKELY_ID, name)
    if names.holds_contacts(series):
        personal = series.nunique() > FEW  # and not a few offices
        return *read_column(table, name, "categorical"), likely or personal
    if names.holds_personal_details(name, series):
        return *read_column(table, name, "categorical"), likely
    column, values = read_column(table, name, "categorical" if named(names.CODES, name) else None)
    if isinstance(column, Numbers) and named(names.CLASSIFICATION, name) and _many_whole(values):
        column, values = read_column(table, name, "categorical")
    return column, values, likely if is_identifier(column, values) else None


def _many_whole(values: Floats) -> bool:
    distinct = pd.unique(values[~np.isnan(values)])
    return len(distinct) > FEW and not (distinct % 1).any()


def _with_structure(
    columns: dict[str, Column],
    values: dict[str, Floats],
    keys: dict[str, bool],
    declared: Collection[str],
) -> Searched:
    dates = [name for name, column in columns.items() if isinstance(column, Dates)]
    markers = []
    for name, groups in structural_ids(values, keys, dates).items():
        if name in declared:
            continue
        amount = isinstance(columns[name], Numbers) and (
            named(names.AMOUNT, name) or np.nansum(values[name] % 1) > 0
        )
        if name in keys or not amount:
            keys[name] = True
        elif groups.waves or groups.are_households:
            markers.append(name)
    return Searched(columns, values, keys, markers)
