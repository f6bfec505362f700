"""The options that describe microdata, and a survey's design."""

from typing import Literal

import attrs

from steelyard.options import Columns, Source, option


@attrs.frozen(kw_only=True, slots=False)
class MicrodataOptions:
    categorical: Columns = option((), "Columns whose numbers are codes.")
    numeric: Columns = option((), "Columns whose numbers are amounts.")
    derive: dict[str, str] = option(
        attrs.Factory(dict), "New columns, each from an expression (as a flag, old='age >= 65')."
    )


@attrs.frozen(kw_only=True, slots=False)
class DesignOptions:
    weight: str | None = option(None, "The column of design weights. Absent: 1 each.")
    strata: Columns = option((), "The column or columns that define strata.")
    cluster: Columns = option((), "The columns of sampling units, outermost stage first.")
    fpc: Columns = option(
        (), "The columns of population counts, one per stage. Absent: drawn with replacement."
    )
    replicate_weights: Columns = option(
        (), "The columns of replicate weights supplied in the file."
    )
    interviews: Source | None = option(
        None, "A table of answers to join to the sample; interviewed marks the rows that have one."
    )
    id: Columns = option((), "The column or columns that match interviews to the sample's rows.")


@attrs.frozen(kw_only=True, slots=False)
class VarianceOptions:
    variance: Literal["linearized", "jackknife", "bootstrap", "brr", "sdr"] | None = option(
        None, "Absent: linearized, or the jackknife after a calibrator that declares no residuals."
    )
    replicates: int | None = option(
        None,
        "How many. Absent: 500 for the bootstrap, and for the jackknife one a unit, up to 10,000.",
        above=1,
        below=100_001,
    )
    fay: float | None = option(None, "Fay's factor for brr, from 0 up to 1.", below=1)
    replicate_scales: tuple[float, ...] = option(
        (),
        "For supplied replicate weights: the factor of each squared deviation, or of all.",
        above=0,
    )
    single_psu: Literal["refuse", "certainty", "adjust", "average"] = option(
        "refuse",
        "A stratum with one unit adds no variance (certainty), that of its distance from the "
        "overall mean (adjust), or the other strata's average.",
    )

    def __attrs_post_init__(self) -> None:
        if (self.replicates or self.replicate_scales) and self.variance in (None, "linearized"):
            raise ValueError('replicates need a variance that uses them, such as "bootstrap"')
        if (self.fay or 0) < 0:
            raise ValueError("fay must be 0 or more")
        if self.fay is not None and self.variance != "brr":
            raise ValueError('fay belongs to variance = "brr"')
