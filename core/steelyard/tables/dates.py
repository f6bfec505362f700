"""Dates written as text. Times are taken as on the local clock, without their UTC offsets."""

import itertools
import re
from collections.abc import Sequence

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

Times = NDArray[np.datetime64]  # NaT where there is none

LOOKS_LIKE = re.compile(
    r"(\d{1,4}-\d\d?-\d{1,4}|\d{1,4}/\d\d?/\d{1,4}|\d{1,4}\.\d\d?\.\d{1,4}|"
    r"\d\d?[- ]?[A-Za-z]{3,9}[- ]?\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4})([ T]\d\d?:\d\d.*)?|"
    r"\d{4}-[01]\d"
)
# Only one reading of these is possible, so pandas may find it by itself.
_UNMISTAKABLE = r"\d{4}(Q|[/-]\d\d?\b).*|\d\d?[/-]\d{4}|.*[A-Za-z]{3}.*\d{4}.*|\d{4}.*[A-Za-z]{3}.*"
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
_PLAIN_DAYS = [
    *(mark.join(("%Y", "%m", "%d")) for mark in "-/."),
    *(mark.join(("%d", month, "%Y")) for mark in (" ", "-", "") for month in ("%b", "%B")),
    "%b %d, %Y",
    "%B %d, %Y",
    "%Y-%m",
]
_CLOCKS = [" %I:%M %p", " %I:%M:%S %p"] + [
    f"{mark}%H:{clock}{zone}"
    for mark in " T"
    for clock in ("%M", "%M:%S", "%M:%S.%f")
    for zone in ("", "Z", "%z")
]


@attrs.frozen(eq=False)
class Reading:
    """The time of each text, the format that reads most of them, and which texts have it."""

    times: Times
    spelling: str | None
    usual: NDArray[np.bool_]

    @property
    def unread(self) -> int:
        return int(np.isnat(self.times).sum())


def readings(texts: Sequence[str], short_years: bool = False) -> list[Reading]:
    """The way to read most of the texts; or two, if the day could as well come first as second.

    Years of two digits are read only with `short_years`, since their century is a guess.
    """
    cells = pd.Series(texts, dtype="str")
    dated = cells[cells.str.fullmatch(LOOKS_LIKE.pattern)]
    examples = dated.groupby(dated.str.replace(r"\d", "0", regex=True).str[:11]).head(5)[:500]
    plain = _tried(cells, examples, _PLAIN_DAYS)
    years = ["%Y", "%y"] if short_years else ["%Y"]
    found = []
    for order in (("%d", "%m"), ("%m", "%d")):
        days = [mark.join((*order, year)) for year in years for mark in "/.-"]
        found.append(_combined(cells, plain | _tried(cells, examples, days)))
    best, other = sorted(found, key=lambda reading: reading.unread)
    settled = best.unread < other.unread or np.array_equal(best.times, other.times, equal_nan=True)
    return [best] if settled else [best, other]


def times_in(texts: Sequence[str] | pd.Series, spelling: str) -> Times:
    """The times of the texts that have this format."""
    cells, clock = pd.Series(texts, dtype="str"), spelling.removesuffix("%z")
    if clock != spelling:
        cells = cells.str.replace(_OFFSET, r"\1", regex=True)
    return pd.to_datetime(cells, format=clock, errors="coerce").to_numpy("datetime64[us]")


def _tried(cells: pd.Series, examples: pd.Series, days: Sequence[str]) -> dict[str, Times]:
    """The times under each format that has one of these days and reads some example."""
    parts = examples.str.extract(r"^(.*?)([ T]\d\d?:.*)?$")
    days = [day for day in days if not np.isnat(times_in(parts[0], day)).all()]
    clocks = [""] if parts[1].isna().all() else ["", *_CLOCKS]
    spellings = map("".join, itertools.product(days, clocks))
    return {s: times_in(cells, s) for s in spellings if not np.isnat(times_in(examples, s)).all()}


def _combined(cells: pd.Series, tried: dict[str, Times]) -> Reading:
    ranked = sorted(tried, key=lambda spelling: np.isnat(tried[spelling]).sum())
    times: Times = np.full(len(cells), "NaT", "datetime64[us]")
    usual = ~np.isnat(tried[ranked[0]] if ranked else times)
    for spelling in ranked:
        times = np.where(np.isnat(times), tried[spelling], times)
    rest = cells[np.isnat(times)]
    rest = rest[rest.str.fullmatch(_UNMISTAKABLE)]
    times[rest.index] = times_in(rest, "mixed%z")
    return Reading(times, ranked[0] if ranked else None, usual)
