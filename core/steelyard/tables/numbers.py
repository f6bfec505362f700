"""Turning a column of text into numbers, without guessing where two readings are possible."""

import contextlib
from collections.abc import Collection

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steelyard.numerics import Flags, Floats

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


@attrs.frozen
class Notation:
    decimal: str | None = None
    thousands: str | None = None
    commas: bool = False  # the file looks like one with decimal commas


class UnreadableError(ValueError):
    def __init__(self, rows: Flags, advice: str) -> None:
        self.rows, self.advice = rows, advice


def parse_numbers(
    text: pa.Array, notation: Notation, missing: Collection[str]
) -> tuple[Floats, bool]:
    """The numbers, with NaN for a blank, and whether a decimal comma was inferred."""
    if not missing and notation == Notation():
        with contextlib.suppress(UnreadableError):  # the usual case needs no tidying
            numbers = _cast(text, explain=False)
            if not _may_be_thousands(text, numbers):
                return numbers, False
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "\N{MINUS SIGN}", "-")
    text = pc.if_else(pc.is_in(text, pa.array(["", *missing], text.type)), None, text)
    decimal, thousands = notation.decimal, notation.thousands
    if decimal is None and thousands:
        decimal = "," if thousands == "." else "."
    if decimal is not None:
        return _cast(_plain(text, decimal, thousands)), False
    try:
        numbers = _cast(text)
    except UnreadableError:
        truth = pc.index_in(pc.utf8_lower(text), pa.array(["false", "true"], text.type))
        if truth.null_count == text.null_count:
            return np.asarray(truth, dtype=float), False
        commas = _matches(text, ",")
        if not commas.any() or _matches(text, r"\.").any():
            raise
        numbers = _cast(_plain(text, ",", None))
        _require_one_reading(text, ",")
        return numbers, True
    if notation.commas or _may_be_thousands(text, numbers):
        _require_one_reading(text, ".")
    return numbers, False


def _may_be_thousands(text: pa.Array, numbers: Floats) -> bool:
    """Whoever writes 1.200 for 1.2 would not write a bare 950 beside it."""
    head, sizes = text[:10_000], np.abs(numbers[:10_000])
    whole = (sizes < 1000) & (sizes == np.floor(sizes))  # filters are far quicker than patterns
    return bool(
        whole.any()
        and _matches(head.filter(whole), r"^-?[1-9]\d{0,2}$").any()
        and _matches(head.filter(pc.ends_with(head, "0")), r"^-?[1-9]\d{0,2}\.\d\d0$").any()
    )


def _matches(text: pa.Array, pattern: str) -> Flags:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def _require_one_reading(text: pa.Array, mark: str) -> None:
    marked = _matches(text, f"[{mark}]")
    if marked.any() and (marked == _matches(text, rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$")).all():
        raise UnreadableError(
            marked, f'"{mark}" may mark decimals or thousands: set the file\'s decimal or thousands'
        )


def _plain(text: pa.Array, decimal: str, thousands: str | None) -> pa.Array:
    """Rewrite in the plain notation. A mark in the wrong place is left to be refused."""
    if thousands:
        marks = " \u00a0\u202f" if thousands.isspace() else thousands
        grouped = _matches(
            text, rf"^[+-]?\d{{1,3}}([{marks}]\d{{2,3}})*[{marks}]\d{{3}}([{decimal}]\d*)?$"
        )
        text = pc.if_else(grouped, pc.replace_substring_regex(text, f"[{marks}]", ""), text)
    if decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    return text


def _cast(text: pa.Array, explain: bool = True) -> Floats:
    try:
        numbers = pc.cast(text, pa.float64())
        bad = np.asarray(pc.invert(pc.is_finite(numbers)).fill_null(False))
    except pa.ArrowInvalid:
        bad = np.asarray(text.is_valid()) & ~(_matches(text, NUMBER) if explain else np.False_)
    else:
        if not bad.any():
            return np.asarray(numbers, dtype=float)
    raise UnreadableError(
        bad, "mend the cells, or set the file's missing (codes for a blank), decimal or thousands"
    )
