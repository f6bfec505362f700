"""`report.json`: what was run, on what, and what came of it."""

import datetime
import json
import math
import os
import platform
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from steelyard.report.display import Summary
from steelyard.tables.levels import label_of
from steelyard.tables.matrix import is_array
from steelyard.tables.table import Table

FORMAT = 1
FROM_PYTHON = "from Python: "  # and then the type of an object, which JSON cannot hold
_PACKAGES = ("steelyard", "numpy", "scipy", "pandas", "numba", "pyarrow")
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def input_entry(table: Table) -> dict[str, Any]:
    return {"name": table.name, "rows": len(table), "sha256": table.fingerprint()}


def without_arrays(options: Any) -> Any:
    """Options as they are recorded: a table given as an array is only described."""
    if isinstance(options, Mapping):
        return {key: without_arrays(value) for key, value in options.items()}
    nested = isinstance(options, list) and options and not np.isscalar(options[0])
    if is_array(options) and (nested or not isinstance(options, list)):
        return f"an array of shape {np.shape(options)}"
    return options


def record(seed: int, inputs: Iterable[dict[str, Any]], **parts: Any) -> dict[str, Any]:
    from importlib.metadata import version

    return _plain(
        {
            "format": FORMAT,
            "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
            "seed": seed,
            "inputs": list({(e["name"], e["sha256"]): e for e in inputs}.values()),
            **parts,
        }
    )


def as_json(value: Any, indent: str = "\n") -> str:
    """A line for each key, and for each row of a table."""
    inner = indent + " "
    if value and isinstance(value, dict):
        lines = [f"{_encode(key)}: {as_json(item, inner)}" for key, item in value.items()]
        return "{" + inner + f",{inner}".join(lines) + indent + "}"
    if value and isinstance(value, list) and isinstance(value[0], dict):
        nested = any(isinstance(item, dict | list) for item in value[0].values())
        lines = [as_json(item, inner) if nested else _encode(item) for item in value]
        return "[" + inner + f",{inner}".join(lines) + indent + "]"
    return _encode(value)


def as_described(entry: Mapping[str, Any]) -> tuple[Summary, dict[str, pd.DataFrame]]:
    """A recorded step's summary and diagnostics."""
    tables = {name: pd.DataFrame(rows) for name, rows in entry["diagnostics"].items()}
    return [entry["summary"]], tables


def _rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    columns = [
        cells.tolist() if _is_plain(cells) else list(map(_plain, cells.tolist()))
        for _, cells in table.items()
    ]
    names = list(map(str, table.columns))
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _is_plain(cells: pd.Series) -> bool:
    if cells.hasnans:
        return False
    return cells.dtype == "str" or (cells.dtype.kind in "fiub" and np.isfinite(cells).all())


def _plain(value: Any, key: str = "") -> Any:
    """Strict JSON: a blank is null and infinity is text. Only diagnostics are written in full."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, pd.DataFrame):
        return f"a data frame of {len(value)} rows"  # the user's microdata stay out of the report
    if isinstance(value, Mapping):
        if key == "diagnostics":
            return {name: _rows(table) for name, table in value.items()}
        return {str(name): _plain(item, str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, datetime.date):
        return label_of(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return f"{FROM_PYTHON}{type(value).__name__}"
