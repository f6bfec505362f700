"""A survey: rows with their design and weights. Sampling and calibration give one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import attrs
import numpy as np
import pandas as pd

from steelyard.design.declared import declared_design
from steelyard.design.options import DesignOptions
from steelyard.design.weighting import Weighting
from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Floats
from steelyard.report.display import Summary
from steelyard.results import Diagnostics, Result, StepResult
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


@attrs.frozen(eq=False)
class Microdata:
    """What a step needs to know of a survey."""

    table: Table
    weighting: Weighting
    design_columns: tuple[str, ...]
    frame: Table | None = None  # the population that it was drawn from
    added: dict[str, tuple[str, Floats]] = attrs.Factory(dict)  # weight columns, by usual name

    def with_column(self, usual: str, weights: Floats, warnings: list[str]) -> Microdata:
        """Add a column of weights, under another name if the user has one named so."""
        name, suffix = usual, 1
        while name in self.table.columns:
            name = f"{usual}_{(suffix := suffix + 1)}"
        if name != usual:
            warnings.append(f"the data already has a {usual} column, so the new one is {name}")
        added = self.added | {usual: (name, weights)}
        return Microdata(self.table, self.weighting, self.design_columns, self.frame, added)


class Survey(StepResult):
    """The rows in `data` and their final `weights`, with the design that later steps need."""

    def __init__(
        self,
        step: Step,
        context: Context,
        source: Result | Table,
        microdata: Microdata,
        warnings: Sequence[str],
        describe: Callable[[], tuple[Summary, Diagnostics]],
    ) -> None:
        super().__init__(step, context, source, warnings, describe)
        self.microdata = microdata
        self._numbers = dict(microdata.table.parsed)

    @cached_property
    def weights(self) -> pd.Series:
        name, weights = list(self.microdata.added.values())[-1]
        return pd.Series(weights, index=self.microdata.table.frame.index, name=name, copy=True)

    @cached_property
    def data(self) -> pd.DataFrame:
        """The rows and their weights. A file's column is text unless it was used as a number."""
        data = self.output()
        for name, values in self._numbers.items():
            data[self.microdata.table.columns[name]] = values
        return data

    def output(self) -> pd.DataFrame:
        return self.microdata.table.frame.assign(**dict(self.microdata.added.values()))


def microdata_of(source: Result | Table, options: DesignOptions) -> Microdata:
    """An earlier survey as it stands, or a table under the design that the options declare."""
    if isinstance(source, Table):
        weighting = Weighting(declared_design(source, options))
        return Microdata(source, weighting, (*options.strata, *options.cluster))
    last = source.steps()[-1]
    if not isinstance(last, Survey):
        raise SteelyardError(f"the result of {last.name} is not a survey; give one, or a table")
    refuse_second_design(options)
    return last.microdata


def refuse_second_design(options: DesignOptions) -> None:
    if given := [name for name in attrs.fields_dict(DesignOptions) if getattr(options, name)]:
        raise SteelyardError(f"this survey already carries its design; remove {listing(given)}")


def weight_summary(columns: dict[str, Floats]) -> pd.DataFrame:
    """The spread of each set of weights, with Kish's effective sample size."""
    return pd.DataFrame(
        {
            "weights": name,
            "sum": weights.sum(),
            "minimum": weights.min(),
            "median": np.median(weights),
            "maximum": weights.max(),
            "negative": int((weights < 0).sum()),
            "effective_n": weights.sum() ** 2 / (weights @ weights),
        }
        for name, weights in columns.items()
    )
