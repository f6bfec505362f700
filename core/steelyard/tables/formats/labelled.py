"""SPSS, Stata and SAS files. Cells keep their codes, and the labels go in a codebook."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from steelyard.errors import SteelyardError, listing
from steelyard.tables.options import FileOptions
from steelyard.tables.origin import Codebook

_FAULTS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError)
_NAMES = {
    ".dta": (
        r"[^\W\d]\w{0,31}",
        "Stata's names are up to 32 letters, digits and _, no digit first",
    ),
    ".sav": (r"[^\W\d_][\w.@#$]{0,63}", "SPSS's names are a letter, then letters, digits, _ and ."),
}


def read_labelled(path: Path, file: FileOptions) -> tuple[pd.DataFrame, Codebook]:
    settings: dict[str, Any] = {"encoding": file.encoding}
    suffix = path.suffix.lower()
    if suffix in (".sav", ".zsav"):
        settings["user_missing"] = True  # they stay in the data, and count as blanks
    if suffix == ".sas7bdat" and (catalog := path.with_suffix(".sas7bcat")).exists():
        labels = pyreadstat.read_sas7bcat(catalog, encoding=file.encoding)[1].value_labels
    else:
        labels = {}
    read = {
        ".dta": pyreadstat.read_dta,
        ".sas7bdat": pyreadstat.read_sas7bdat,
        ".xpt": pyreadstat.read_xport,
    }
    try:
        frame, meta = read.get(suffix, pyreadstat.read_sav)(path, **settings)
    except _FAULTS as error:
        raise SteelyardError(f"cannot read {file.path}: {error}") from None
    values = {name: labels[f] for name, f in meta.variable_to_label.items() if f in labels}
    values |= meta.variable_value_labels
    for name in frame.columns[frame.dtypes == object]:  # noqa: E721
        frame[name] = frame[name].infer_objects()  # Stata's whole numbers with blanks
    return frame, Codebook(
        {  # a label of Stata's .a has no code left to go with
            name: [
                pair
                for pair in pairs.items()
                if frame[name].dtype.kind not in "fiu" or not isinstance(pair[0], str)
            ]
            for name, pairs in values.items()
        },
        {name: title for name, title in meta.column_names_to_labels.items() if title},
        {
            name: [(r["lo"], r["hi"]) for r in ranges]
            for name, ranges in meta.missing_ranges.items()
        },
        {"variable_format": meta.original_variable_types, "variable_measure": meta.variable_measure}
        if "user_missing" in settings
        else {},
    )


def write_labelled(frame: pd.DataFrame, codebook: Codebook, path: Path) -> None:
    frame = frame.rename(columns=str).apply(_plain)
    labels = {name: dict(pairs) for name, pairs in codebook.values.items() if name in frame}
    titles = {name: title for name, title in codebook.titles.items() if name in frame}
    try:
        if path.suffix == ".sav":
            more = _for_spss(frame, codebook)
            pyreadstat.write_sav(frame, path, "", titles, variable_value_labels=labels, **more)
        else:
            pyreadstat.write_dta(frame, path, "", titles, variable_value_labels=_whole(labels))
    except _FAULTS as error:
        pattern, rule = _NAMES[path.suffix]
        unfit = [repr(name) for name in frame if not re.fullmatch(pattern, name)]
        raise ValueError(f"{rule}, unlike {listing(unfit)}" if unfit else str(error)) from None


def _for_spss(frame: pd.DataFrame, codebook: Codebook) -> dict[str, Any]:
    missing = {
        name: [low if low == high else {"lo": low, "hi": high} for low, high in ranges]
        for name, ranges in codebook.missing.items()
        if name in frame
    }
    # A column that was saved as text in between no longer fits a number's format.
    fits = [name for name in frame if frame[name].dtype != "str"]
    return {"missing_ranges": missing} | {
        key: {name: own[name] for name in fits if name in own} for key, own in codebook.spss.items()
    }


def _whole(labels: dict[str, dict[Any, str]]) -> dict[str, Any]:
    """Stata labels only whole numbers."""
    return {
        name: {int(code): label for code, label in pairs.items()}
        for name, pairs in labels.items()
        if all(not isinstance(code, str) and code % 1 == 0 for code in pairs)
    }


def _plain(column: pd.Series) -> pd.Series:
    """Floats, dates or text: what both formats hold exactly."""
    if column.dtype.kind in "iu" and (column.abs() >= 2**53).any():
        return column.astype("str")
    if column.dtype.kind in "fiub":
        return column.astype(float)
    dated = column.dtype.kind == "M" or pd.api.types.infer_dtype(column) in ("date", "time")
    return column if dated else column.astype("str").fillna("")
