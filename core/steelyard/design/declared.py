"""The design of a survey that was read from a file or a data frame."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from steelyard.design.design import Design, DesignStage
from steelyard.design.options import DesignOptions
from steelyard.errors import SteelyardError, counted
from steelyard.numerics import Floats, Integers, frozen
from steelyard.tables.table import Table

WEIGHT_COLUMNS = ("calibrated_weight", "design_weight")


def declared_design(table: Table, options: DesignOptions) -> Design:
    weights = _weights(table, options.weight)
    if options.fpc and options.weight is None:
        table.notes.append("no weight is given, so each row weighs 1; weights never come from fpc")
    if options.strata or options.cluster or options.fpc:
        stages = _stages(table, options)
        return Design(weights, lambda: stages)
    return Design(weights, lambda: _stages(table, options))


def _weights(table: Table, column: str | None) -> Floats:
    if column is None:
        for name in WEIGHT_COLUMNS:
            if name in table.columns:
                raise SteelyardError(
                    f"{table.name} has a {name} column, but no weight is given; "
                    f'say weight = "{name}", or remove the column to weight every row 1'
                )
        return frozen(np.ones(len(table)))
    weights = table.numbers(column)
    if not weights.min() > 0:
        table.require(column, ~np.isnan(weights), "every row needs its weight")
        if (weights < 0).any():
            raise SteelyardError(
                f"{table.name}: the weight {column} is negative in "
                f"{table.rows(weights < 0, weights)}; design weights must be zero or more"
            )
        if not weights.any():
            raise SteelyardError(f"{table.name}: the weight {column} is zero in every row")
    return weights


def _stages(table: Table, options: DesignOptions) -> tuple[DesignStage, ...]:
    clusters: list[str | None] = [*table.expand(options.cluster)]
    counts = table.expand(options.fpc)
    if not clusters or len(counts) == len(clusters) + 1:
        clusters.append(None)  # the rows themselves are the last stage
    if counts and len(counts) != len(clusters):
        raise SteelyardError(
            f"the design has {counted(len(clusters), 'stage')} but "
            f"{counted(len(counts), 'fpc column')}; give one for each stage, or none to treat "
            "first-stage units as drawn with replacement"
        )
    parents: Integers = np.zeros(len(table), dtype=np.int64)
    names = ["the sample"]
    if options.strata:
        strata = table.groups(table.select(options.strata), "stratum")
        parents, names = strata.codes, [f"stratum {label!r}" for label in strata.labels]
    name: Callable[[int], str] = names.__getitem__
    reach = np.ones(len(names))
    stages = []
    for k, column in enumerate(clusters):
        units, groups, unit_name = _units(table, column, parents)
        fractions = np.zeros(len(groups))
        if counts:
            fractions = _fractions(table, counts[k], parents, np.bincount(groups), name)[groups]
        # Drawn with replacement, the first stage carries all the variance.
        if k == 0 or counts:
            stages.append(DesignStage(units, groups, fractions, reach, name))
        parents, name, reach = units, unit_name, reach[groups] * fractions
    return tuple(stages)


def _units(
    table: Table, column: str | None, parents: Integers
) -> tuple[Integers, Integers, Callable[[int], str]]:
    """Each row's unit and each unit's parent. A label counts only within its parent."""
    if column is None:
        return np.arange(len(table)), parents, str
    levels = table.levels(column)
    table.require(column, levels.codes >= 0, "every row needs its cluster")
    units, joint = pd.factorize(parents * len(levels.labels) + levels.codes)
    groups, codes = np.divmod(joint, len(levels.labels))
    return units, groups, lambda unit: f"{column} {levels.labels[codes[unit]]!r}"


def _fractions(
    table: Table, column: str, parents: Integers, drawn: Integers, name: Callable[[int], str]
) -> Floats:
    values = table.complete_numbers(column, "population count")
    counts = np.zeros(len(drawn))
    counts[parents] = values
    if (varies := counts[parents] != values).any():
        raise SteelyardError(
            f"{table.name}: the fpc {column} varies within {name(parents[varies.argmax()])}; it "
            "must be the number of units there in the population (are strata or cluster missing?)"
        )
    if (short := counts < drawn).any():
        group = int(short.argmax())
        raise SteelyardError(
            f"{table.name}: the fpc {column} is {counts[group]:g} in {name(group)}, where "
            f"{counted(drawn[group], 'unit')} were drawn; it must be a population count, not a "
            "fraction"
        )
    return drawn / counts
