"""A simulated frame's columns of probabilities, which stand for its variables in `on`.

They hold given that the household exists, so where some may have vanished each is times `p_alive`.
"""

from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from steelyard.errors import SteelyardError
from steelyard.numerics import Floats
from steelyard.tables.matching import match
from steelyard.tables.table import Table

ALIVE = "alive"
P_ALIVE = "p_alive"
_LIVING = f"{P_ALIVE}*"
_AT = " = "


def probability_name(variable: str, level: str) -> str:
    return f"p_{variable}_{level}"


def known_name(variable: str) -> str:
    return f"known_{variable}"


def is_simulated(table: Table) -> bool:
    return P_ALIVE in table.columns and any(name.startswith("known_") for name in table.columns)


def may_vanish(table: Table) -> bool:
    return is_simulated(table) and bool((table.numbers(P_ALIVE) < 1).any())


def existence(table: Table) -> Floats:
    """Each row's chance of existing: `alive` where a survey has found out, or else `p_alive`."""
    chances = table.complete_numbers(P_ALIVE, "probability")
    found = table.flags(ALIVE) if table.find(ALIVE) else chances
    return np.where(np.isnan(found), chances, found)


def is_probability(table: Table, name: str) -> bool:
    variables = (c.removeprefix("known_") for c in table.columns if c.startswith("known_"))
    return (table.find(name) or "").startswith(tuple(probability_name(v, "") for v in variables))


def living_name(column: str) -> str:
    """The name of a column of probabilities times `p_alive`, which no table holds."""
    return _LIVING + column


def living_level_name(column: str, level: str) -> str:
    """The name of a row's `existence` where an ordinary column has this level, and else 0."""
    return living_name(f"{column}{_AT}{level}")


def plain_name(name: str) -> str:
    return name.removeprefix(_LIVING).partition(_AT)[0] if name.startswith(_LIVING) else name


def living_level(table: Table, name: str) -> Floats | None:
    """The values of a `living_level_name`; None for any other name."""
    column, at, level = name.removeprefix(_LIVING).partition(_AT)
    if not (at and name.startswith(_LIVING)) or living_factor(table, name):
        return None
    levels = table.crossed(table.crossing(column))
    return (
        existence(table) * np.array([*(own == level for own in levels.labels), False])[levels.codes]
    )


def living_factor(table: Table, name: str) -> str | None:
    """The column that a `living_name` was made from; None for any other name."""
    column = name.removeprefix(_LIVING)
    return column if column != name and is_probability(table, column) else None


def probability_columns(table: Table, name: str) -> dict[str, str]:
    """By level; none unless this variable was simulated."""
    variable = table.find(name) or name
    if P_ALIVE not in table.columns or known_name(variable) not in table.columns:
        return {}
    prefix = probability_name(variable, "")
    others = tuple(
        probability_name(other, "")
        for other in (column.removeprefix("known_") for column in table.columns)
        if other.startswith(f"{variable}_") and known_name(other) in table.columns
    )
    found = {
        column.removeprefix(prefix): column
        for column in table.columns
        if column.startswith(prefix) and not column.startswith(others)
    }
    sums = sum(table.complete_numbers(column, "probability") for column in found.values())
    if found and np.abs(sums - 1).max() > 1e-3:
        raise SteelyardError(
            f"{table.name}: the columns {prefix}* no longer add up to 1 in "
            f"{table.rows(np.abs(sums - 1) > 1e-3)}; keep them all as simulate wrote them"
        )
    return found


def with_probabilities(
    table: Table, names: Iterable[str], warnings: list[str]
) -> tuple[list[str], list[str]]:
    """These names with each simulated variable replaced by its columns; and all such columns."""
    names = list(names)
    if not is_simulated(table):
        return names, []
    found: list[str] = []
    named = living_name if may_vanish(table) else str
    for name in names:
        found += list(map(named, probability_columns(table, name).values())) or [name]
        parts = [] if table.find(name) else name.split("*")
        if any(probability_columns(table, part.strip()) for part in parts):
            warnings.append(f"the crossing {name} uses likeliest values, not probabilities")
    found = list(dict.fromkeys(found))
    return found, [name for name in found if name.startswith("p_") and name in table.columns]


def is_likeliest(table: Table, name: str) -> bool:
    """Whether a column holds the likeliest values that simulate put there, and not answers."""
    if not (table.find(name) and (columns := probability_columns(table, name))):
        return False
    found = match(attrs.evolve(table, notes=[]), [name], list(columns))
    levels = np.array([*found.places, -1])[found.levels.codes]
    chances = np.array([table.numbers(column) for column in columns.values()])
    own = chances[levels, np.arange(len(table))]
    return bool((levels >= 0).all() and (own >= chances.max(axis=0) - 1e-4).all())


def names_of(variables: Sequence[str], labels: Sequence[Sequence[str]]) -> list[str]:
    """The probability columns of all these variables, in order."""
    pairs = zip(variables, labels, strict=False)
    return [probability_name(name, level) for name, own in pairs for level in own]
