"""Preparing estimates once, and computing them for any sample of the table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.likely import (
    existence,
    is_likeliest,
    is_probability,
    is_simulated,
    living_name,
    may_vanish,
)
from steelyard.errors import Faults, SteelyardError, listing
from steelyard.numerics import Flags, Floats, Integers, varies_within
from steelyard.numerics.sharing import shared
from steelyard.steps.estimate import kernels
from steelyard.steps.estimate.domains import domains_of
from steelyard.steps.estimate.options import EstimateOptions
from steelyard.steps.estimate.outcomes import Outcomes
from steelyard.steps.estimate.statistics import Estimates, estimates
from steelyard.steps.estimate.variance import Linearized, Replicated
from steelyard.steps.survey import Microdata
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.study import Step

MOST_ESTIMATES = 1_000_000
_STATISTICS = {
    "total": kernels.TOTAL,
    "mean": kernels.MEAN,
    "proportion": kernels.PROPORTION,
    "ratio": kernels.RATIO,
    "quantile": kernels.QUANTILE,
}


@attrs.frozen(eq=False)
class EstimatePlan:
    options: EstimateOptions
    outcomes: Outcomes
    measures: list[tuple[str, str, str | None]]  # statistic, variable and level
    domains: list[dict[str, str]]  # the first is the whole, and pairs come last
    warnings: list[str]

    def run(self, method: Linearized | Replicated) -> Estimates:
        rows = method.weighting.rows
        outcomes = self.outcomes if rows is None else shared(Outcomes.take, self.outcomes, rows)
        return estimates(outcomes, method, self.options.confidence)

    def named(self, which: Flags) -> str:
        """The flagged estimates in words."""
        names, cells = [], np.argwhere(which)
        for measure, domain in cells[:3]:
            statistic, variable, level = self.measures[measure]
            name = f"the {statistic} of {variable}"
            if level is not None:
                name += f" at {level}" if statistic == "quantile" else f" {level!r}"
            where = ", ".join(f"{by} {label!r}" for by, label in self.domains[domain].items())
            names.append(f"{name} in {where}" if where else name)
        return listing(names, 3, len(cells))

    def labelled(self, columns: dict[str, Floats | Integers]) -> pd.DataFrame:
        """A row per estimate: what it is, and then these arrays of measures by domains."""
        what = pd.DataFrame(self.measures, columns=["statistic", "variable", "level"], dtype="str")
        where = pd.DataFrame(self.domains, index=range(len(self.domains)), dtype="str")
        where.columns = [
            f"by_{c}" if c in what or c in columns or c == "before_calibration" else c
            for c in where.columns
        ]
        m, d = np.divmod(np.arange(len(what) * len(where)), len(where))
        labels = [what.take(m).reset_index(drop=True), where.take(d).reset_index(drop=True)]
        return pd.concat(labels, axis=1).assign(**{k: a.ravel() for k, a in columns.items()})


@attrs.define
class _Measures:
    """Collects the statistics asked for, and each column that they need just once."""

    table: Table
    options: EstimateOptions
    weighted: Flags
    vanishing: bool  # whether some rows of a simulated frame may not exist
    columns: dict[tuple[str, bool], Floats] = attrs.Factory(dict)  # by name, and whether as codes
    labels: list[tuple[str, str, str | None]] = attrs.Factory(list)
    specs: list[tuple[int, int, int]] = attrs.Factory(list)
    points: list[float] = attrs.Factory(list)
    living: list[str] = attrs.Factory(list)  # probabilities that count only if the row exists

    def add(self, statistic: str, name: str) -> None:
        levels: list[tuple[str | None, float]] = [(None, 0)]
        kernel = _STATISTICS[statistic]
        if statistic == "proportion":
            found = self.table.crossed(self.table.crossing(name))
            found = attrs.evolve(found, codes=np.where(self.weighted, found.codes, -1)).compact()
            y = x = self._place(name, np.where(found.codes < 0, np.nan, found.codes))
            levels = [(label, code) for code, label in enumerate(found.labels)]
        elif statistic == "ratio":
            y, x = map(self._counted, _ratio_columns(name, self.table))
        elif statistic == "mean" and self._is_conditional(name):
            kernel, y = kernels.RATIO, self._counted(name)
            x = self._kept((living_name(""), False), existence(self.table))
        else:
            y = x = self._place(name) if statistic == "quantile" else self._counted(name)
        if statistic == "quantile":
            levels = [(str(share), share) for share in dict.fromkeys(self.options.at or [0.5])]
        for label, point in levels:
            self.labels.append((statistic, name, label))
            self.specs.append((kernel, y, x))
            self.points.append(point)

    def _is_conditional(self, name: str) -> bool:
        return self.vanishing and is_probability(self.table, name)

    def _counted(self, name: str) -> int:
        """As `_place`, but a simulated probability counts only as far as its household exists."""
        if self._is_conditional(name):
            self.living.append(name)
            return self._kept(
                (living_name(name), False), existence(self.table) * self.table.amounts_of(name)
            )
        return self._place(name)

    def _kept(self, key: tuple[str, bool], values: Floats) -> int:
        per = self.options.per
        self.columns[key] = values if per is None else self._of_households(key[0], values)
        return list(self.columns).index(key)

    def _place(self, name: str, codes: Floats | None = None) -> int:
        table, key = self.table, (name, codes is not None)
        if key not in self.columns:
            if codes is None and table.column(name) in table.select(self.options.categorical):
                raise SteelyardError(
                    f"{name} is listed under categorical, so it has only proportions"
                )
            values = table.amounts_of(name) if codes is None else codes
            if np.isnan(values).all():
                raise SteelyardError(f"{table.name}: {name} is blank in every row")
            self._kept(key, values)
        return list(self.columns).index(key)

    def _of_households(self, name: str, values: Floats) -> Floats:
        """A household's value, which only some of its members' rows need hold."""
        per, known = self.options.per or "", ~np.isnan(values) & self.weighted
        ids = self.table.ids(per, "household")
        differs = np.zeros(len(ids), dtype=bool)
        differs[known] = varies_within(ids[known], values[known])
        if differs.any():
            raise SteelyardError(
                f"per counts each {per} once, but {name} differs within one in "
                f"{self.table.rows(differs)}; give the household's value, or estimate without per"
            )
        own = np.full(ids.max() + 1, np.nan)
        own[ids[known]] = values[known]
        return own[ids]


def prepare(step: Step, survey: Microdata, faults: Faults) -> EstimatePlan:
    options, table, weighted = step.options, survey.table, survey.weighting.included
    measures, warnings = _Measures(table, options, weighted, may_vanish(table)), list[str]()
    for statistic in _STATISTICS:
        for name in table.expand(getattr(options, statistic)):
            with faults:
                measures.add(statistic, name)
    with faults:
        domains, labels = domains_of(table, options, weighted, warnings)
    faults.refuse()
    if is_simulated(table):
        warnings += _of_simulated(measures)
    if len(measures.labels) * len(labels) > MOST_ESTIMATES:
        raise SteelyardError(
            f"{len(measures.labels):,} statistics in {len(labels):,} domains are more than the "
            f"limit of {MOST_ESTIMATES:,} estimates; is an id or an amount listed under by or "
            "proportion?"
        )
    values, specs = np.array(list(measures.columns.values())), np.array(measures.specs)
    outcomes = Outcomes(values, specs, np.array(measures.points, dtype=float), domains)
    return EstimatePlan(options, outcomes, measures.labels, labels, warnings)


def _of_simulated(measures: _Measures) -> Iterator[str]:
    """Warnings about the columns of a simulated frame."""
    table = measures.table
    used = [*(name for name, _ in measures.columns), *table.select(measures.options.by)]
    if likeliest := [name for name in dict.fromkeys(used) if is_likeliest(table, name)]:
        yield (
            f"{listing(likeliest)} holds simulated likeliest values, which overstate the commonest "
            f"levels; put the survey's answers there, or estimate the mean of p_{likeliest[0]}_*"
        )
    if measures.living:
        yield (
            f"in {listing(list(dict.fromkeys(measures.living)))}, each row counts by its chance of "
            "existing, so totals and means are those of the households that have not vanished"
        )


def _ratio_columns(name: str, table: Table) -> tuple[str, str]:
    """Split `y/x`, also where a column's own name has a slash."""
    cuts = [(name[:i].strip(), name[i + 1 :].strip()) for i, c in enumerate(name) if c == "/"]
    if not cuts:
        raise SteelyardError(f"ratio {name!r} must name two columns, as in income/persons")
    return next((cut for cut in cuts if all(map(table.find, cut))), cuts[0])
