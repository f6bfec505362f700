"""Putting the labels of waves and periods in order, on one scale."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from steelyard.errors import SteelyardError, listing
from steelyard.tables.dates import readings

_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_SPAN = re.compile(r"(\d{4})[/\N{EN DASH}-](\d{2}|\d{4})")
_QUARTER = re.compile(r"(\d{4})[ ./-]?q([1-4])|q([1-4])[ ./-]?(\d{4})", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D*)(\d+)(\D*)")
_YEAR = np.timedelta64(round(365.25 * 86_400), "s")


def times_of(labels: Mapping[str, str]) -> dict[str, float]:
    """Each label's place in time; dates count in years. `labels` say where each was found."""
    texts = list(labels)
    readers: list[Callable[[Sequence[str]], list[float | None]]]
    readers = [_numbers, _spans, _quarters, _dates, _numbered]
    tries = []
    for reader in readers:
        tries.append(found := reader(texts))
        if None not in found:
            return {text: time or 0.0 for text, time in zip(texts, found, strict=True)}
    best = min(tries, key=lambda found: found.count(None))
    odd = [f"{t!r} in {labels[t]}" for t, time in zip(texts, best, strict=True) if time is None]
    raise SteelyardError(
        f"cannot place {listing(odd, 3)} in time; write all waves and periods in one way: as "
        "numbers, as dates such as 2024-03-31, or as quarters such as 2024Q1"
    )


def _numbers(texts: Sequence[str]) -> list[float | None]:
    return [float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None for text in texts]


def _spans(texts: Sequence[str]) -> list[float | None]:
    """Years such as 2019/20."""
    found = map(_SPAN.fullmatch, texts)
    return [float(m[1]) if m and (int(m[2]) - int(m[1])) % 100 == 1 else None for m in found]


def _quarters(texts: Sequence[str]) -> list[float | None]:
    found = map(_QUARTER.fullmatch, texts)
    return [int(m[1] or m[4]) + int(m[2] or m[3]) / 4 if m else None for m in found]


def _numbered(texts: Sequence[str]) -> list[float | None]:
    """One number in the same words, as in wave 1, wave 2."""
    found = [_NUMBERED.fullmatch(text.casefold()) for text in texts]
    words = next((m.group(1, 3) for m in found if m), None)
    return [float(m[2]) if m and m.group(1, 3) == words else None for m in found]


def _dates(texts: Sequence[str]) -> list[float | None]:
    found = readings(texts, short_years=True)
    # Another table may spell the same days in a way that settles whether the day comes first.
    best, *others = sorted((reading.times for reading in found), key=lambda t: len(np.unique(t)))
    if others and not found[0].unread and len(np.unique(best)) == len(np.unique(others[0])):
        text = texts[np.flatnonzero(best != others[0])[0]]
        raise SteelyardError(
            f"the date {text!r} could have its day or its month first; write dates as 2024-03-31"
        )
    years = (best - np.datetime64(0, "s")) / _YEAR
    return [None if np.isnan(year) else float(year) for year in years]
