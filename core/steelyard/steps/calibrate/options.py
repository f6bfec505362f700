"""The options of a `calibrate` step."""

from typing import Literal

import attrs

from steelyard.design.options import DesignOptions, MicrodataOptions
from steelyard.options import Columns, Source, option


@attrs.frozen(kw_only=True, slots=False)
class _Calibration:
    targets: Source | None = option(None, "A table of targets: variable, level, total.")
    on: Columns = option(
        (),
        "The variables to calibrate on, with the population size. Those without targets take "
        "their totals from the frame.",
    )
    frame: Source | None = option(
        None, "The population's rows. Absent: the frame that was sampled."
    )
    population: float | None = option(None, "The population size.", above=0, below=float("inf"))
    bounds: Literal["tightest"] | tuple[float | str, float | str] | None = option(
        None,
        "The lowest and highest ratio of calibrated to design weight, each a number or a column.",
        by_method=True,
    )
    weight_bounds: tuple[float, float] | None = option(
        None, "The lowest and highest weight.", by_method=True
    )
    q: str | None = option(
        None,
        "A column of positive factors; rows with larger ones are adjusted more.",
        by_method=True,
    )
    same_within: str | None = option(
        None, "A column, such as a household id, whose rows share a weight."
    )
    tolerance: float = option(1e-8, "The largest relative miss of a target.", above=0, below=1)

    def __attrs_post_init__(self) -> None:
        for name, pair in (("bounds", self.bounds), ("weight_bounds", self.weight_bounds)):
            match pair:
                case (float(lower), float(upper)) if not lower < upper:
                    raise ValueError(f"{name} must be the lower and then the upper, not {pair}")


@attrs.frozen(kw_only=True, slots=False)
class CalibrateOptions(MicrodataOptions, DesignOptions, _Calibration):
    """Adjust a survey's weights to meet population totals."""
