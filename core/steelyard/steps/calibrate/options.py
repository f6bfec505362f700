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
    by: Columns = option(
        (), "Weight each group of these columns apart, such as waves or countries."
    )
    respondent: str | None = option(
        None,
        "A yes-or-no column; other rows get weight 0. Without targets or frame, the totals are "
        "the full sample's.",
    )
    bounds: Literal["tightest"] | tuple[float | str, float | str] | None = option(
        None,
        "The lowest and highest ratio of calibrated to design weight, each a number or a column.",
        by_method=True,
    )
    weight_bounds: tuple[float, float] | None = option(
        None, "The lowest and highest weight.", by_method=True
    )
    scale: Literal["mean-one"] | None = option(
        None, "Make the weights average one; weight_bounds is then on that scale."
    )
    q: str | None = option(
        None,
        "A column of positive factors; rows with larger ones are adjusted more.",
        by_method=True,
    )
    same_within: str | None = option(
        None, "A column, such as a household id, whose rows share a weight."
    )
    on_missing: Literal["refuse", "level", "skip"] = option(
        "refuse", "A blank in a weighting variable can be a level of its own, or skip that target."
    )
    merge_below: int | None = option(
        None, "Merge each level with fewer rows into a neighbour.", above=0
    )
    tolerance: float = option(1e-8, "The largest relative miss of a target.", above=0, below=1)

    @property
    def of_sample(self) -> bool:
        """Whether respondents are calibrated to the full sample."""
        return bool(self.respondent) and self.targets is self.frame is self.population is None

    def __attrs_post_init__(self) -> None:
        for name, pair in (("bounds", self.bounds), ("weight_bounds", self.weight_bounds)):
            match pair:
                case (float(lower), float(upper)) if not lower < upper:
                    raise ValueError(f"{name} must be the lower and then the upper, not {pair}")


@attrs.frozen(kw_only=True, slots=False)
class CalibrateOptions(MicrodataOptions, DesignOptions, _Calibration):
    """Adjust a survey's weights to meet population totals."""
