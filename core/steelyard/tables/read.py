"""Reading a file into a table. Every CSV cell stays text until a step gives its column a role."""

import csv
import gzip
import hashlib
import io
import itertools
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from steelyard.errors import SteelyardError, counted
from steelyard.tables.options import FileOptions
from steelyard.tables.table import Table

_SEPARATORS = ",;\t|"
_TOP = 30  # lines searched for the header
_NOT_READ = (".xlsx", ".xlsm", ".xls", ".ods", ".sav", ".dta", ".sas7bdat", ".xpt", ".zip")


def read_table(file: FileOptions, folder: Path) -> Table:
    path = folder / Path(file.path).expanduser()
    if path.suffix.lower() in _NOT_READ:
        raise SteelyardError(f"cannot read {path.suffix} files; save {path} as CSV or Parquet")
    notes: list[str] = []
    separator = ","
    try:
        raw = path.read_bytes()
        if path.suffix.lower() == ".parquet":
            frame = pd.read_parquet(io.BytesIO(raw))
        else:
            text = (gzip.decompress(raw) if path.suffix.lower() == ".gz" else raw).decode(
                file.encoding
            )
            frame, separator = _parse_csv(text.removeprefix("\ufeff"), file, notes)
    except UnicodeError:
        raise SteelyardError(
            f"{path} is not {file.encoding} text; save it as UTF-8, or state its encoding, as in "
            f'{{ path = "{path.name}", encoding = "cp1252" }} (Excel\'s "Unicode text" is "utf-16")'
        ) from None
    except (OSError, EOFError, LookupError, zlib.error, csv.Error, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise SteelyardError(f"cannot read {path}: {reason}") from None
    digest = hashlib.sha256(raw).hexdigest()
    return Table.of(frame, file.path, file, separator, path, digest, notes)


def _parse_csv(text: str, file: FileOptions, notes: list[str]) -> tuple[pd.DataFrame, str]:
    lines = io.StringIO(text[:10_000_000], newline="")
    top = list(itertools.islice(lines, (file.skip or 0) + _TOP))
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
            pa.BufferReader((text[sum(map(len, top[:skip])) :] + "\n").encode()),
            pyarrow.csv.ReadOptions(block_size=1 << 24, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(default_column_type=pa.large_string()),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise SteelyardError(
            f"{file.path}: the header has {counted(row.expected_columns, 'field')} but this line "
            f"has {row.actual_columns}: {row.text[:80]!r}; mend or remove the line, or set skip "
            "if the header is further down"
        ) from None
    # An unclosed quote in the last column would swallow every later row without an error.
    if table.num_rows and table.columns[-1][-1].as_py().endswith("\n"):
        raise SteelyardError(
            f"{file.path}: row {table.num_rows:,} opens a quote that is never closed; close it"
        )
    return _without_blanks(table).to_pandas(), separator


def _find_header(lines: list[str], skip: int | None) -> tuple[int, str]:
    """The header's line and separator: the first line about as full as the fullest below it."""
    first = skip or 0

    def filled(line: str, separator: str) -> int:
        return sum(bool(cell.strip()) for cell in next(csv.reader([line], delimiter=separator), []))

    def fit(separator: str) -> tuple[bool, int, int]:
        counts = [filled(line, separator) for line in lines[first:]]
        usual = sorted(filter(None, counts))[sum(map(bool, counts)) // 2] if any(counts) else 0
        needed = max(min(usual, 2), usual // 2 + 1) if skip is None else 1
        line = next((k for k, count in enumerate(counts) if count >= needed), 0)
        return usual > 1, -line, counts[line] if counts else 0

    separator = max(_SEPARATORS, key=fit)
    return first - fit(separator)[1], separator


def _without_blanks(table: pa.Table) -> pa.Table:
    """Drop the empty rows and the empty, unnamed columns that spreadsheets leave."""

    def blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.equal(pc.utf8_trim_whitespace(column), "")

    table = table.select(
        [
            k
            for k, name in enumerate(table.column_names)
            if name.strip() or not pc.all(blank(table.column(k))).as_py()
        ]
    )
    empty = pa.scalar(True)
    for column in table.columns:
        empty = pc.and_(empty, blank(column))
        if not pc.any(empty).as_py():
            return table
    return table.filter(pc.invert(empty)) if table.num_columns else table
