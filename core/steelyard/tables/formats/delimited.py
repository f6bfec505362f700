"""CSV files. Every cell stays text until a step gives its column a role."""

import csv
import io
import itertools
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from steelyard.errors import SteelyardError, counted
from steelyard.tables.formats.header import TOP, header_line, without_blanks
from steelyard.tables.options import FileOptions

_SEPARATORS = ",;\t|"


def read_csv(raw: bytes, file: FileOptions, notes: list[str]) -> tuple[pd.DataFrame, bool]:
    """The table, and whether it looks like one with decimal commas."""
    encoding = file.encoding or "utf-8"
    lines = io.TextIOWrapper(io.BytesIO(raw), encoding, newline="")
    top = [line.lstrip("\ufeff") for line in itertools.islice(lines, (file.skip or 0) + TOP)]
    if not "".join(top).strip():
        raise SteelyardError(f"{file.path} is empty")
    skip, separator = _find_header(top, file.skip)
    if file.skip is None and any(line.strip(_SEPARATORS + " \r\n") for line in top[:skip]):
        notes.append(f"{file.path}: left out {counted(skip, 'line')} above the header")
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(separator + " \t"):
            ragged.append(row)
            return "error"
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(raw),
            pyarrow.csv.ReadOptions(block_size=1 << 22, skip_rows=skip, encoding=encoding),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                # Only a quoted cell can hold one, and allowing for it slows reading by a half.
                newlines_in_values=bool(file.encoding) or b'"' in raw,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(default_column_type=pa.large_string()),
        )
    except pa.ArrowInvalid as error:
        if "UTF8" in str(error):
            raise UnicodeError from None
        if not ragged:
            raise
        row = ragged[0]
        raise SteelyardError(
            f"{file.path}: the header has {counted(row.expected_columns, 'field')} but this line "
            f"has {row.actual_columns}: {row.text[:80]!r}; mend or remove the line, or set skip "
            "if the header is further down"
        ) from None
    # An unclosed quote in the last column would swallow every later row without an error.
    last = table.columns[-1][-1].as_py() if table.num_rows else ""
    if len(last.splitlines()) > 1 and not raw[-99:].rstrip(b"\0\r\n ").endswith(b'"'):
        raise SteelyardError(
            f"{file.path}: row {table.num_rows:,} opens a quote that is never closed; close it"
        )
    commas = separator != "," and re.search(r"\d,\d", "".join(top[skip:]))
    return without_blanks(table).to_pandas(), separator == ";" or bool(commas)


def _find_header(lines: list[str], skip: int | None) -> tuple[int, str]:
    def fit(separator: str) -> tuple[bool, int, int]:
        rows = (next(csv.reader([line], delimiter=separator), []) for line in lines[skip:])
        filled = [sum(bool(cell.strip()) for cell in row) for row in rows] or [0]
        line, usual = header_line(filled, stated=skip is not None)
        return usual > 1, -line, filled[line]

    separator = max(_SEPARATORS, key=fit)
    return (skip or 0) - fit(separator)[1], separator


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Numbers keep every digit. Text is quoted only in a table where some of it needs to be."""
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(frame.columns)
    columns = [
        pa.array(series if series.dtype.kind in "fiu" else series.astype("str"), from_pandas=True)
        for _, series in frame.items()
    ]
    table = pa.table(columns, names=[str(k) for k in range(len(columns))])

    def write(quoting: str) -> None:
        with path.open("wb") as file:
            file.write(header.getvalue().encode())
            options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
            pyarrow.csv.write_csv(table, file, options)

    try:
        write("none")
    except pa.ArrowInvalid:
        write("needed")
