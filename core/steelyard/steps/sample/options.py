"""The options of a `sample` step."""

import attrs

from steelyard.design.options import MicrodataOptions
from steelyard.options import Columns, option


@attrs.frozen(kw_only=True)
class SampleOptions(MicrodataOptions):
    """Draw a probability sample from a frame."""

    n: int = option(help="The sample size, in total over the strata.", above=0)
    strata: Columns = option(
        (), "The column or columns that define strata; n is shared out in proportion to their size."
    )
    on: Columns = option((), "Variables to balance or spread the sample on.", by_method=True)
