"""Excel workbooks."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import python_calamine as calamine

from steelyard.activity import progress
from steelyard.errors import SteelyardError, counted, listing, suggestion
from steelyard.numerics import spans
from steelyard.tables.formats.header import TOP, header_line, without_blanks
from steelyard.tables.levels import label_of
from steelyard.tables.options import FileOptions
from steelyard.tables.origin import Codebook

_LABELS = "value labels"  # the sheet on which a codebook is kept
_MOST_UNPACKED = 2 << 30
_MOST_ROWS, _MOST_COLUMNS, _MOST_TEXT = 1_048_575, 16_384, 32_767


def read_workbook(raw: bytes, file: FileOptions, notes: list[str]) -> tuple[pd.DataFrame, Codebook]:
    if zipfile.is_zipfile(io.BytesIO(raw)):
        size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist())
        if size > _MOST_UNPACKED:
            raise SteelyardError(f"{file.path} unpacks to over 2 GB; save it as CSV or Parquet")
    try:
        book = calamine.load_workbook(io.BytesIO(raw))
        rows: list[Any] = _sheet(book, file).to_python(skip_empty_area=False, preserve_errors=True)
        labels = (
            book.get_sheet_by_name(_LABELS, load_merged_cells=False).to_python()
            if _LABELS in book.sheet_names
            else []
        )
    except calamine.CalamineError as error:
        raise SteelyardError(f"cannot read {file.path} as a workbook: {error}") from None
    if file.range:
        down, across = _cells(file.range)
        rows = [row[across] for row in rows[down]]
    rows = rows[file.skip :]
    filled = [sum(cell != "" for cell in row) for row in rows[:TOP]]
    line, _ = header_line(filled, stated=file.skip is not None or bool(file.range))
    if any(filled[:line]):
        notes.append(f"{file.name}: left out {counted(line, 'row')} above the header")
    if not any(filled):
        raise SteelyardError(f"{file.name} has no cells there; check sheet, range and skip")
    columns = list(zip(*rows[line:], strict=True))
    table = pa.table(
        [_column(cells[1:]) for cells in columns], [_text(cells[0]) for cells in columns]
    )
    codebook = Codebook()
    for column, code, label in labels[1:] if labels[:1] == [["variable", "code", "label"]] else ():
        if code == "":
            codebook.titles[str(column)] = str(label)
        else:
            codebook.values.setdefault(str(column), []).append((code, str(label)))
    return without_blanks(table).to_pandas(), codebook


def _sheet(book: calamine.CalamineWorkbook, file: FileOptions) -> calamine.CalamineSheet:
    names = book.sheet_names
    if file.sheet is None:
        shown = [
            s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible
        ]
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False)
            for name in shown
            if name != _LABELS
        ]
        used = [sheet for sheet in sheets if sheet.start is not None]
        if len(used) != 1:
            found = listing([repr(sheet.name) for sheet in used], 8) or "none with cells"
            raise SteelyardError(
                f"{file.path} has these sheets: {found}; set sheet to the one to read"
            )
        return used[0]
    known = {str(k): name for k, name in enumerate(names, 1)} | {
        name.casefold(): name for name in names
    }
    if (wanted := str(file.sheet)).casefold() not in known:
        raise SteelyardError(f"{file.path} has no sheet {wanted!r}; {suggestion(wanted, names)}")
    return book.get_sheet_by_name(known[wanted.casefold()], load_merged_cells=False)


def _cells(text: str) -> tuple[slice, slice]:
    match = re.fullmatch(
        r"([A-Z]{1,3})([1-9]\d*)?:([A-Z]{1,3})([1-9]\d*)?", text.upper().replace("$", "")
    )
    if not match:
        raise SteelyardError(f"range must look like B3:F120, not {text!r}")
    first, last = (
        sum((ord(letter) - 64) * 26**k for k, letter in enumerate(reversed(letters)))
        for letters in (match[1], match[3])
    )
    return slice(int(match[2] or 1) - 1, int(match[4]) if match[4] else None), slice(
        first - 1, last
    )


def _column(cells: tuple[Any, ...]) -> pa.Array:
    """Typed if the filled cells are of one kind. An error such as #DIV/0! is text, not a blank."""
    kinds, filled = (
        {type(cell) for cell in cells if cell != ""},
        [None if cell == "" else cell for cell in cells],
    )
    if kinds <= {float, int}:
        return pa.array(filled, pa.float64())
    if kinds <= {datetime.date, datetime.datetime}:
        return pa.array(pd.to_datetime(filled))
    return pa.array(filled) if kinds == {bool} else pa.array(map(_text, cells), pa.large_string())


def _text(cell: Any) -> str:
    return cell if isinstance(cell, str) else label_of(cell)


def write_workbook(frame: pd.DataFrame, codebook: Codebook, path: Path) -> None:
    """Text is written as text, whatever it looks like."""
    import xlsxwriter

    if len(frame) > _MOST_ROWS or frame.shape[1] > _MOST_COLUMNS:
        raise ValueError(f"a sheet holds at most {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns")
    labels = [(name, "", title) for name, title in codebook.titles.items()]
    labels += [(name, *pair) for name, pairs in codebook.values.items() for pair in pairs]
    sheets = {"data": frame}
    if labels:
        sheets[_LABELS] = pd.DataFrame(labels, columns=["variable", "code", "label"])
    packed = io.BytesIO()
    with xlsxwriter.Workbook(
        packed, {"constant_memory": True, "nan_inf_to_errors": True, "use_zip64": True}
    ) as book:
        dates = [book.add_format({"num_format": f"yyyy-mm-dd{time}"}) for time in ("", " hh:mm:ss")]
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            for r, row in enumerate(_rows(table)):
                for c, cell in enumerate(row):
                    _write_cell(sheet, r, c, cell, dates)
    path.write_bytes(packed.getvalue())


def _rows(table: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    yield tuple(table.columns)
    for span in progress(spans(len(table), table.shape[1], 100_000), "Writing rows"):
        part = table.iloc[span]
        yield from part.astype(object).where(part.notna(), "").itertuples(index=False, name=None)


def _write_cell(sheet: Any, row: int, column: int, cell: Any, dates: list[Any]) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < 1e15):
        sheet.write_number(row, column, cell)
    elif isinstance(cell, datetime.date) and cell.year > 1900 and not getattr(cell, "tzinfo", None):
        sheet.write_datetime(row, column, cell, dates[len(label_of(cell)) > 10])
    elif len(text := _text(cell)) > _MOST_TEXT:
        raise ValueError(f"a cell holds at most {_MOST_TEXT:,} characters")
    elif text:
        sheet.write_string(row, column, text)
