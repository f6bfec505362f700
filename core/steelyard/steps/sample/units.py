"""A frame's areas, strata and sampling units."""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, counted, listing
from steelyard.numerics import Floats, Integers, sums_by, varies_within
from steelyard.steps.sample.options import SampleOptions
from steelyard.tables.levels import Levels, cross
from steelyard.tables.table import Table


@attrs.frozen(slots=False, eq=False)
class Units:
    """Strata are numbered through all areas, and so are the units of each stage."""

    strata: Levels  # by row; the labels name the area too
    areas: Levels  # by stratum
    within: Levels  # by stratum: its label within its area
    stages: list[Integers | None]  # each row's unit, or None where the rows are the units
    sizes: Floats | None  # by first-stage unit
    noun: str  # what a first-stage unit is called

    @cached_property
    def groups(self) -> Integers:
        """Each first-stage unit's stratum."""
        return self.per_unit(self.strata.codes)

    @cached_property
    def counts(self) -> Integers:
        """Each stratum's number of first-stage units that can be drawn."""
        groups = self.groups if self.sizes is None else self.groups[self.sizes > 0]
        return np.bincount(groups, minlength=len(self.strata.labels))

    def per_unit(self, values: np.ndarray) -> np.ndarray:
        """From values by row that are the same throughout each first-stage unit."""
        if (first := self.stages[0]) is None:
            return values
        found = np.empty(first.max() + 1, dtype=values.dtype)
        found[first] = values
        return found

    def totals(self, values: Floats) -> Floats:
        return values if self.stages[0] is None else sums_by(self.stages[0], values)

    def name(self, stratum: int) -> str:
        return stratum_name(self.strata.labels, stratum)


def stratum_name(labels: list[str], stratum: int) -> str:
    return f"stratum {labels[stratum]!r}" if labels[stratum] else "the sample"


def units_of(frame: Table, options: SampleOptions, warnings: list[str]) -> Units:
    area, stratum = (
        frame.groups(columns, role)
        if (columns := frame.select(names))
        else Levels(np.zeros(len(frame), dtype=np.int64), [""])
        for names, role in ((options.area, "area"), (options.strata, "stratum"))
    )
    if options.area and options.strata:
        strata, (of_area, of_stratum) = cross([area, stratum])
    else:
        strata = area if options.area else stratum
        of_area, of_stratum = (
            np.arange(len(strata.labels)) % len(x.labels) for x in (area, stratum)
        )
    clusters = frame.expand(options.cluster)
    if options.cv and clusters[1:]:
        raise SteelyardError("cv plans one stage only; name one cluster column, or give n")
    if options.stages not in (len(clusters), len(clusters) + 1):
        raise SteelyardError(
            f"n is for {counted(options.stages, 'stage')}, but there "
            f"{'is' if len(clusters) == 1 else 'are'} {counted(len(clusters), 'cluster column')}; "
            "give a number for each of those, and one more to draw rows within the last (sizes "
            "by stratum go in a dict)"
        )
    stages: list[Integers | None] = []
    parents = strata.codes
    for column in clusters:
        ids = frame.ids(column, "cluster")
        if varies_within(ids, parents).any():
            warnings.append(
                f"some labels of {column} recur in different strata, areas or outer clusters, and "
                "count as a different cluster in each"
            )
        stages.append(parents := pd.factorize(parents * (ids.max() + 1) + ids)[0])
    stages += [None] * (options.stages - len(clusters))
    units = Units(
        strata,
        Levels(of_area, area.labels),
        Levels(of_stratum, stratum.labels),
        stages,
        None,
        "cluster" if clusters else "row",
    )
    if options.size is None:
        return units
    return attrs.evolve(units, sizes=_sizes(frame, options.size, units, warnings))


def _sizes(frame: Table, column: str, units: Units, warnings: list[str]) -> Floats:
    values = frame.complete_numbers(column, "size")
    if (values < 0).any():
        raise SteelyardError(
            f"{frame.name}: the size {column} is negative in {frame.rows(values < 0, values)}; "
            "mend it"
        )
    first, sizes = units.stages[0], units.totals(values)
    repeated = first is not None and not varies_within(first, values).any()
    if repeated and len(sizes) < len(values) and np.ptp(values):
        warnings.append(f"{column} is the same throughout each cluster, so it counts once")
        sizes = units.per_unit(values)
    if not sizes.all():
        unreached = (sizes if first is None else sizes[first]) == 0
        warnings.append(
            f"{column} is zero in {frame.rows(unreached)}, which can never be drawn, so estimates "
            "leave that part of the frame out"
        )
    if len(empty := np.flatnonzero(sums_by(units.groups, sizes) == 0).tolist()):
        raise SteelyardError(
            f"{column} is zero throughout {listing([units.name(k) for k in empty])}, so nothing "
            "can be drawn there; remove those rows or give them a size"
        )
    return sizes
