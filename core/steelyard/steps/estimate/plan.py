"""Preparing estimates once, and computing them for any sample of the table."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import attrs
import numpy as np
import pandas as pd

from steelyard.design.jackknife import Replicate
from steelyard.design.weighting import Weighting
from steelyard.errors import SteelyardError, listing, refuse
from steelyard.numerics import Flags, Floats, Integers
from steelyard.steps.estimate import kernels
from steelyard.steps.estimate.options import EstimateOptions
from steelyard.steps.estimate.statistics import Estimates, Outcomes, estimates
from steelyard.steps.estimate.variance import Linearized
from steelyard.tables.levels import cross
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
    domains: list[dict[str, str]]  # the first is the whole population
    warnings: list[str]

    def run(
        self,
        weighting: Weighting,
        method: Linearized | list[Replicate],
        progress: Callable[[range], Iterable[int]] = iter,
    ) -> Estimates:
        outcomes = self.outcomes if weighting.rows is None else self.outcomes.take(weighting.rows)
        return estimates(outcomes, weighting, self.options.confidence, method, progress)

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
        where.columns = [f"by_{c}" if c in what or c in columns else c for c in where.columns]
        m, d = np.divmod(np.arange(len(what) * len(where)), len(where))
        labels = [what.take(m).reset_index(drop=True), where.take(d).reset_index(drop=True)]
        return pd.concat(labels, axis=1).assign(**{k: a.ravel() for k, a in columns.items()})


def prepare(step: Step, table: Table) -> EstimatePlan:
    options = step.options
    columns: dict[tuple[str, bool], Floats] = {}  # by name, and whether as level codes
    labels: list[tuple[str, str, str | None]] = []
    measures: list[tuple[int, int, int]] = []
    points: list[float] = []
    faults = []

    def place(name: str, codes: Floats | None = None) -> int:
        key = name, codes is not None
        columns[key] = table.numbers(name) if codes is None else codes
        if np.isnan(columns[key]).all():
            raise SteelyardError(f"{table.name}: {name} is blank in every row")
        return list(columns).index(key)

    for statistic, kind in _STATISTICS.items():
        for name in table.expand(getattr(options, statistic)):
            levels: list[tuple[str | None, float]] = [(None, 0)]
            try:
                if statistic == "proportion":
                    found = table.crossed(table.crossing(name))
                    y = x = place(name, np.where(found.codes < 0, np.nan, found.codes))
                    levels = [(label, code) for code, label in enumerate(found.labels)]
                elif statistic == "ratio":
                    y, x = map(place, _ratio_columns(name, table))
                else:
                    y = x = place(name)
            except SteelyardError as error:
                faults.append(str(error))
                continue
            if statistic == "quantile":
                levels = [(str(share), share) for share in dict.fromkeys(options.at or [0.5])]
            for label, point in levels:
                labels.append((statistic, name, label))
                measures.append((kind, y, x))
                points.append(point)
    refuse(list(dict.fromkeys(faults)))
    warnings: list[str] = []
    codes, tables, domains = _domains(table, options, warnings)
    if len(labels) * len(domains) > MOST_ESTIMATES:
        raise SteelyardError(
            f"{len(labels):,} statistics in {len(domains):,} domains are more than the limit of "
            f"{MOST_ESTIMATES:,} estimates; is an id or an amount listed under by or proportion?"
        )
    values = np.array(list(columns.values()))
    outcomes = Outcomes(values, np.array(measures), np.array(points, dtype=float), codes, tables)
    return EstimatePlan(options, outcomes, labels, domains, warnings)


def _ratio_columns(name: str, table: Table) -> tuple[str, str]:
    """Split `y/x`, also where a column's own name has a slash."""
    cuts = [(name[:i].strip(), name[i + 1 :].strip()) for i, c in enumerate(name) if c == "/"]
    if not cuts:
        raise SteelyardError(f"ratio {name!r} must name two columns, as in income/persons")
    return next((cut for cut in cuts if all(map(table.find, cut))), cuts[0])


def _domains(
    table: Table, options: EstimateOptions, warnings: list[str]
) -> tuple[Integers, Integers, list[dict[str, str]]]:
    entries = table.expand(options.by)
    codes = np.zeros((1 + len(entries), len(table)), dtype=np.int32)
    tables, domains = [0], [dict[str, str]()]
    for t, entry in enumerate(entries, 1):
        names = table.crossing(entry)
        parts = [table.levels(name).compact() for name in names]
        levels, members = cross(parts)
        blank = levels.codes < 0
        if blank.any():
            warnings.append(f"{entry} is blank in {table.rows(blank)}, which count only overall")
        codes[t] = np.where(blank, -1, levels.codes + len(domains))
        tables += [t] * len(levels.labels)
        domains += [
            {name: part.labels[code] for name, part, code in zip(names, parts, cell, strict=True)}
            for cell in zip(*members, strict=True)
        ]
    return codes, np.array(tables), domains
