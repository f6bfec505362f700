"""`report.html`: the report's data as one page that needs no network and no script.

The plots are bars and lines placed by the template. Loading a plotting library would take about
as long as weighting a usual survey and writing everything else.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import jinja2

from steelyard.report.display import exact, number

_Rows = list[dict[str, Any]]


def _cell(value: Any, write: Callable[[float], str] = number) -> str:
    if value is None or value == []:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return write(value)
    if isinstance(value, dict):
        cells = {key: _cell(item, write) for key, item in value.items()}
        return "; ".join(f"{key} = {cell}" for key, cell in cells.items() if cell)
    if isinstance(value, list):
        return ", ".join(_cell(item, write) for item in value)
    return str(value)


def _axis(values: Iterable[Any]) -> dict[str, Any]:
    """Round ticks that span these values, and a function that places a value along them."""
    known = [value for value in values if isinstance(value, int | float)] or [0]
    low, high = min(known), max(known)
    span = high - low if high - low > 1e-9 * abs(high) else abs(high) or 1
    unit = 10 ** math.floor(math.log10(span / 3))
    unit *= next(k for k in (1, 2, 5, 10) if span / (unit * k) <= 4)
    first, last = math.floor(low / unit), math.floor(high / unit - 1e-9) + 1
    last = max(last, first + 1)
    ticks = [float(f"{k * unit:.12g}") for k in range(first, last + 1)]
    return {
        "ticks": ticks,
        "at": lambda value: round(100 * (value / unit - first) / (last - first), 2),
    }


def _log_axis(values: Iterable[float]) -> dict[str, Any]:
    """The same for positive values that may differ by orders of magnitude."""
    logs = [math.log10(value) for value in values]
    low, high = min(logs), max(logs)
    steps = (1, 2, 5) if high - low < 2 else (1,)
    ticks = [
        k * 10.0**power for power in range(math.floor(low) - 1, math.ceil(high) + 2) for k in steps
    ]
    first = max(tick for tick in ticks if math.log10(tick) < low)
    last = min(tick for tick in ticks if math.log10(tick) > high)
    return {
        "ticks": [tick for tick in ticks if first <= tick <= last],
        "at": lambda value: round(100 * math.log(value / first) / math.log(last / first), 2),
    }


def _runs(rows: _Rows, keys: list[str]) -> list[tuple[dict[str, Any], _Rows]]:
    """The rows grouped by some columns, in their own order."""
    groups: dict[tuple[Any, ...], _Rows] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return [(dict(zip(keys, values, strict=True)), own) for values, own in groups.items()]


def _between(rows: _Rows, after: str | None, before: str) -> list[str]:
    """The columns that lie between two: those that name a group or a domain."""
    names = list(rows[0]) if rows else [after, before]
    return names[names.index(after) + 1 if after else 0 : names.index(before)]  # type: ignore[return-value]


def page(report: dict[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("steelyard.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        optimized=False,
    )
    environment.filters |= {
        "cell": _cell,
        "as_typed": partial(_cell, write=exact),
        "axis": _axis,
        "log_axis": _log_axis,
        "runs": _runs,
        "between": _between,
    }
    return environment.get_template("page.html").render(report=report)
