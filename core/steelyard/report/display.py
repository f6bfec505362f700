"""Showing a summary as text or as HTML."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd

Summary = list[str | pd.DataFrame]
_MOST_ROWS = 60
_WIDTH = 100


def number(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits, with an exponent only for a very small number."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if abs(value - round(value)) <= 1e-8 * abs(value) < 1e7:
        return f"{value + 0:,.0f}"
    if not 1e-5 < abs(value) < 1e15:
        return f"{value:.2g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def exact(value: float) -> str:
    """A total as a user would have typed it."""
    return f"{value:.10g}"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return number(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if pd.isna(value) else _printable(str(value))


def _printable(text: str) -> str:
    """A label must not move the cursor or break the line."""
    return "".join(c if c.isprintable() else " " for c in text)


def _shown(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    rest = len(table) - _MOST_ROWS
    cells = table.head(_MOST_ROWS).astype(object).map(_cell)
    return cells, f"... and {rest:,} more rows" if rest > 0 else ""


def _table_text(table: pd.DataFrame) -> str:
    cells, rest = _shown(table)
    columns = []
    for (name, column), dtype in zip(cells.items(), table.dtypes, strict=True):
        texts = [_printable(str(name)), *column]
        numeric = dtype.kind in "fiu" or all(text[:1] in "+-0123456789" for text in texts[1:])
        pad = str.rjust if numeric else str.ljust
        columns.append([pad(text, max(map(len, texts))) for text in texts])
    lines = ["  ".join(row) for row in zip(*columns, strict=True)] + [rest]
    return "\n".join(f"  {line}".rstrip() for line in lines).rstrip()


def as_text(summary: Summary, warnings: Sequence[str]) -> str:
    def wrapped(text: str, indent: str = "") -> str:
        return textwrap.fill(
            _printable(text),
            _WIDTH,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )

    parts = [wrapped(part) if isinstance(part, str) else _table_text(part) for part in summary]
    notes = "\n".join(wrapped(f"Warning: {warning}", "  ") for warning in warnings)
    return "\n\n".join(filter(None, [*parts, notes]))


def as_html(summary: Summary, warnings: Sequence[str]) -> str:
    parts = []
    for part in [*summary, *(f"Warning: {warning}" for warning in warnings)]:
        if isinstance(part, str):
            parts.append(f"<p>{html.escape(part)}</p>")
        else:
            cells, rest = _shown(part)
            parts.append(cells.to_html(index=False, border=0) + rest)
    return "\n".join(parts)
