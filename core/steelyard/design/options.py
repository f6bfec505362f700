"""The options that describe microdata, and a survey's design."""

import attrs

from steelyard.options import Columns, option


@attrs.frozen(kw_only=True, slots=False)
class MicrodataOptions:
    categorical: Columns = option((), "Columns whose numbers are codes.")
    numeric: Columns = option((), "Columns whose numbers are amounts.")


@attrs.frozen(kw_only=True, slots=False)
class DesignOptions:
    weight: str | None = option(None, "The column of design weights. Absent: 1 each.")
    strata: Columns = option((), "The column or columns that define strata.")
    cluster: Columns = option((), "The columns of sampling units, outermost stage first.")
    fpc: Columns = option(
        (), "The columns of population counts, one per stage. Absent: drawn with replacement."
    )
