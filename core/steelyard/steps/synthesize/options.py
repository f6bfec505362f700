"""The options of the `synthesize` step, and of comparing its methods."""

import contextlib
from typing import Any

import attrs

from steelyard.design.options import MicrodataOptions
from steelyard.options import Columns, Source, option


@attrs.frozen(kw_only=True)
class SynthesizeOptions(MicrodataOptions):
    """Make synthetic microdata that resembles real microdata."""

    n: int | None = option(None, "How many rows to make. Absent: as many as it is given.", above=0)
    columns: Columns = option((), "The columns to synthesize. Absent: all but identifiers.")
    id: Columns = option(
        (), "Columns that name a person or a household, to leave out beside those that are found."
    )
    weight: str | None = option(None, "The column of survey weights; the output is self-weighting.")
    rules: tuple[dict[str, str] | str, ...] = option(
        (), 'What every row must obey, each as { when = "age < 16", require = "missing(job)" }.'
    )
    min_count: int = option(
        5, "A category or a number that fewer people hold is never passed on.", above=0
    )
    holdout: float | Source | None = option(
        None,
        "Real rows kept aside for scoring: a table of them, or the share of the data to set aside.",
        above=0,
        below=1,
    )

    def __attrs_post_init__(self) -> None:
        for rule in self.rules:
            if isinstance(rule, dict) and rule.keys() - {"when"} != {"require"}:
                raise ValueError(f"a rule has require, and may have when; this one is {rule}")
        percent = isinstance(self.holdout, str) and self.holdout.endswith("%")
        if percent or ((share := self.share_aside) is not None and not 0 < share < 1):
            raise ValueError("holdout must be a table, or a share between 0 and 1 such as 0.2")

    @property
    def expressions(self) -> list[str]:
        """Every text in `derive` and `rules`, and the names derived."""
        rules = ([rule] if isinstance(rule, str) else rule.values() for rule in self.rules)
        return [*self.derive, *self.derive.values(), *(text for own in rules for text in own)]

    @property
    def share_aside(self) -> float | None:
        """`holdout` if it is a number, which a flag gives as text."""
        given: Any = self.holdout
        with contextlib.suppress(ValueError):
            return float(given) if isinstance(given, float | str) else None
        return None


@attrs.frozen(kw_only=True)
class SynthesizeTrialOptions:
    replicates: int = option(5, "How many times to run each method.", above=0)
