"""The domains to estimate in, from `by`, `where`, `difference` and `per`."""

import itertools
from collections.abc import Sequence

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError
from steelyard.numerics import Flags, Floats, Integers
from steelyard.steps.estimate.options import EstimateOptions
from steelyard.tables.expressions import selected
from steelyard.tables.levels import Levels, cross
from steelyard.tables.table import Table

_MOST_COMPARED = 200


@attrs.frozen(eq=False)
class Domains:
    codes: Integers  # a row for each table: each unit's domain, or -1
    tables: Integers  # each domain's table
    shares: Floats  # like `codes`, how much of its household a unit stands for; empty without `per`
    pairs: Integers  # two rows: the domains whose differences are wanted, later less earlier

    def take(self, rows: Integers) -> "Domains":
        shares = self.shares.take(rows, axis=1) if self.shares.size else self.shares
        return Domains(self.codes.take(rows, axis=1), self.tables, shares, self.pairs)


def domains_of(
    table: Table, options: EstimateOptions, weighted: Flags, warnings: list[str]
) -> tuple[Domains, list[dict[str, str]]]:
    """The domains, and the labels of each and then of each pair. The first is the whole."""
    inside = weighted if options.where is None else weighted & selected(table, options.where)
    compared = options.difference and table.column(options.difference)
    entries = _entries(table, options.by, compared)
    codes = np.empty((len(entries), len(table)), dtype=np.int32)
    codes[0] = np.where(inside, 0, -1)
    tables, labels, pairs = [0], [dict[str, str]()], []
    for t, names in enumerate(entries[1:], 1):
        parts = [_inside(table.crossed([name]), inside) for name in names]
        levels, members = cross(parts)
        if (blank := (levels.codes < 0) & inside).any():
            warnings.append(
                f"{'*'.join(names)} is blank in {table.rows(blank)}, which count only overall"
            )
        codes[t] = np.where(levels.codes < 0, -1, levels.codes + len(labels))
        own = [
            {name: part.labels[code] for name, part, code in zip(names, parts, cell, strict=True)}
            for cell in zip(*members, strict=True)
        ]
        if compared and compared in names:
            pairs += _pairs(own, compared, len(labels))
        tables += [t] * len(own)
        labels += own
    if compared and not pairs:
        raise SteelyardError(
            f"{compared} has only one level here, so there is no difference to estimate"
        )
    labels += [
        labels[a] | {compared: _less(labels[a][compared], labels[b][compared])}
        for a, b in pairs
        if compared
    ]
    shares = np.empty((0, 0))
    if options.per is not None:
        shares = _shares(table.ids(options.per, "household"), codes)
    sides = np.array(pairs, dtype=int).reshape(-1, 2).T
    return Domains(codes, np.array(tables), shares, sides), labels


def _entries(table: Table, by: Sequence[str], compared: str | None) -> list[tuple[str, ...]]:
    """Each table's columns, once in whatever order they were named. The first has none."""
    entries = [(), *map(table.crossing, table.expand(by))]
    if compared:
        entries += [(*names, compared) for names in entries if compared not in names]
    distinct: dict[frozenset[str], tuple[str, ...]] = {}
    for names in entries:
        distinct.setdefault(frozenset(names), names)
    return list(distinct.values())


def _less(*labels: str) -> str:
    return " - ".join(f"({label})" if " - " in label else label for label in labels)


def _inside(levels: Levels, inside: Flags) -> Levels:
    return attrs.evolve(levels, codes=np.where(inside, levels.codes, -1)).compact()


def _pairs(labels: list[dict[str, str]], compared: str, first: int) -> list[tuple[int, int]]:
    alike: dict[tuple[str, ...], list[int]] = {}
    for k, own in enumerate(labels, first):
        alike.setdefault(
            tuple(label for name, label in own.items() if name != compared), []
        ).append(k)
    if max(map(len, alike.values()), default=0) > _MOST_COMPARED:
        raise SteelyardError(
            f"{compared} has over {_MOST_COMPARED} levels to compare; choose some with where"
        )
    return [(b, a) for domains in alike.values() for a, b in itertools.combinations(domains, 2)]


def _shares(households: Integers, codes: Integers) -> Floats:
    """A household counts once in each domain where it has a member."""
    keys = (pd.factorize(households * (domains.max() + 2) + domains + 1)[0] for domains in codes)
    return np.array([1 / np.bincount(key)[key] for key in keys])
