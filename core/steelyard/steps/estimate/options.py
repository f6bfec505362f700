"""The options of an `estimate` step."""

from typing import Literal

import attrs

from steelyard.design.options import DesignOptions, MicrodataOptions, VarianceOptions
from steelyard.options import Columns, option


@attrs.frozen(kw_only=True, slots=False)
class _Statistics:
    total: Columns = option((), "Columns to total.")
    mean: Columns = option((), "Columns to average.")
    proportion: Columns = option((), "Columns whose levels' proportions are wanted.")
    ratio: Columns = option((), "Ratios of two totals, each written y/x.")
    quantile: Columns = option((), "Columns whose quantiles are wanted.")
    at: tuple[float, ...] = option(
        (), "The quantiles' points. Absent: the median.", above=0, below=1
    )
    by: Columns = option((), "Domains. Each entry is a table of its own; wave*region crosses two.")
    where: str | None = option(None, "A subpopulation, such as age >= 18. The design stays whole.")
    per: str | None = option(None, "A household column; each household then counts once.")
    difference: str | None = option(None, "A column whose levels are compared, pair by pair.")
    confidence: float = option(0.95, "The intervals' confidence level.", above=0, below=1)
    residuals: Literal["plain", "leave-one-out"] | None = option(
        None, "Absent: leave-one-out after a tuned calibration or one with under ten rows a target."
    )
    export_replicates: bool = option(False, "Also save the replicate weights and their scales.")


@attrs.frozen(kw_only=True, slots=False)
class EstimateOptions(MicrodataOptions, DesignOptions, VarianceOptions, _Statistics):
    """Estimate from a survey, with standard errors that allow for its design and calibration."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        replicated = self.variance not in (None, "linearized")
        if not (self.total or self.mean or self.proportion or self.ratio or self.quantile):
            raise ValueError("say what to estimate: total, mean, proportion, ratio or quantile")
        if self.at and not self.quantile:
            raise ValueError("at gives the points of a quantile, but no quantile is asked for")
        if self.residuals and replicated:
            raise ValueError(f"residuals are for linearized standard errors, not {self.variance}")
        if self.export_replicates and not replicated:
            raise ValueError(
                'export_replicates needs a variance that uses them, such as "bootstrap"'
            )
        if self.replicate_weights and self.variance == "linearized":
            raise ValueError("linearized standard errors do not use replicate_weights; remove one")
