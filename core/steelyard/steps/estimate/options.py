"""The options of an `estimate` step."""

from typing import Literal

import attrs

from steelyard.design.options import DesignOptions
from steelyard.options import Columns, option


@attrs.frozen(kw_only=True, slots=False)
class _Estimation:
    total: Columns = option((), "Columns to total.")
    mean: Columns = option((), "Columns to average.")
    proportion: Columns = option((), "Columns whose levels' proportions are wanted.")
    ratio: Columns = option((), "Ratios of two totals, each written y/x.")
    quantile: Columns = option((), "Columns whose quantiles are wanted.")
    at: tuple[float, ...] = option(
        (), "The quantiles' points. Absent: the median.", above=0, below=1
    )
    by: Columns = option((), "Domains. Each entry is a table of its own; wave*region crosses two.")
    confidence: float = option(0.95, "The intervals' confidence level.", above=0, below=1)
    variance: Literal["linearized", "jackknife"] | None = option(
        None, "Absent: linearized, or the jackknife after a calibrator that declares no residuals."
    )
    replicates: int | None = option(
        None,
        "About how many jackknife replicates. Absent: one a unit, or 500 above 10,000 units.",
        above=1,
    )

    residuals: Literal["plain", "leave-one-out"] | None = option(
        None, "Absent: leave-one-out after a tuned calibration or one with under ten rows a target."
    )

    def __attrs_post_init__(self) -> None:
        if self.residuals and self.variance not in (None, "linearized"):
            raise ValueError(f"residuals are for linearized standard errors, not {self.variance}")
        if not (self.total or self.mean or self.proportion or self.ratio or self.quantile):
            raise ValueError("say what to estimate: total, mean, proportion, ratio or quantile")
        if self.at and not self.quantile:
            raise ValueError("at gives the points of a quantile, but no quantile is asked for")


@attrs.frozen(kw_only=True, slots=False)
class EstimateOptions(DesignOptions, _Estimation):
    """Estimate from a survey, with standard errors that allow for its design and calibration."""
