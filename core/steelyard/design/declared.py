"""The design of a survey that was read from a file or a data frame."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from steelyard.design.design import Design, DesignStage
from steelyard.design.options import DesignOptions
from steelyard.errors import Faults, SteelyardError, counted
from steelyard.numerics import Floats, Integers, frozen
from steelyard.tables.table import Table

WEIGHT_COLUMNS = ("calibrated_weight", "design_weight")


def declared_design(table: Table, options: DesignOptions, faults: Faults) -> Design:
    """Where `faults` gains any, the design is a stand-in that lets other checks go on."""
    weights = stages = supplied = None
    with faults:
        weights = _weights(table, options.weight)
    if weights is None:
        weights = frozen(np.ones(len(table)))
    with faults:
        if options.strata or options.cluster or options.fpc:
            stages = _stages(table, options)
        if options.fpc and options.weight is None:
            table.notes.append(
                "no weight is given, so each row weighs 1; weights never come from fpc"
            )
    with faults:
        if options.replicate_weights:
            supplied = _supplied(table, options, weights)
    return Design(weights, lambda: stages or _stages(table, options), supplied)


def refuse_weighted(frame: Table) -> None:
    """A frame has a row for every unit of the population, so it has no weights."""
    for name in WEIGHT_COLUMNS:
        if name in frame.columns:
            raise SteelyardError(
                f"{frame.name} has a {name} column, so it is a sample and not the whole "
                "population; give the population's rows, or rename that column"
            )


def _supplied(table: Table, options: DesignOptions, weights: Floats) -> Floats:
    names = [
        name
        for name in table.select(options.replicate_weights)
        if name != table.find(options.weight or "")
    ]
    if options.weight is None or len(names) < 2:
        raise SteelyardError("replicate_weights needs two columns or more, and weight as well")
    supplied = table.plain_matrix(names)
    if supplied is None:
        supplied = np.array([table.complete_numbers(name, "replicate weight") for name in names]).T
    if not 0.4 < np.median(supplied.sum(axis=0)) / weights.sum() < 2.5:
        raise SteelyardError(
            f"the replicate weights do not add up to about what {options.weight} does; if they "
            "are factors, multiply them by it"
        )
    return frozen(supplied.T)


def _weights(table: Table, column: str | None) -> Floats | None:
    if column is None:
        for name in WEIGHT_COLUMNS:
            if name in table.columns:
                name = max(key for key in table.columns if re.fullmatch(rf"{name}(_\d+)?", key))
                raise SteelyardError(
                    f"{table.name} has a {name} column, but no weight is given; give its results "
                    f'folder in place of the file, or say weight = "{name}"'
                )
        return None
    weights = table.amounts_of(column)
    if not weights.min() > 0:
        faults = Faults()
        with faults:
            table.require(column, ~np.isnan(weights), "every row needs its weight")
        if (weights < 0).any():
            faults.append(
                f"{table.name}: the weight {column} is negative in "
                f"{table.rows(weights < 0, weights)}; design weights must be zero or more"
            )
        faults.refuse()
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
