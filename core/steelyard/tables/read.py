"""Reading any file into a table."""

import csv
import gzip
import hashlib
import io
import zlib
from pathlib import Path

import attrs
import pandas as pd
import pyarrow as pa

from steelyard.activity import working
from steelyard.errors import SteelyardError, listing
from steelyard.options import values_of
from steelyard.tables.arrow import to_pandas
from steelyard.tables.options import FileOptions
from steelyard.tables.origin import Codebook, Origin
from steelyard.tables.table import Table

MOST_BYTES = 8 << 30
_KINDS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "a workbook"),
    **dict.fromkeys((".sav", ".zsav", ".dta", ".sas7bdat", ".xpt"), "a labelled file"),
    **dict.fromkeys((".parquet", ".pq"), "a Parquet file"),
}
_UNUSABLE = {
    "a text file": ("sheet", "range"),
    "a workbook": ("encoding",),
    "a labelled file": ("sheet", "range", "skip"),
    "a Parquet file": ("sheet", "range", "skip", "encoding"),
}


def read_table(file: FileOptions, folder: Path) -> Table:
    path = folder / Path(file.path).expanduser()
    kind, given = _KINDS.get(path.suffix.lower(), "a text file"), values_of(file)
    if unusable := [name for name in _UNUSABLE[kind] if given[name] is not None]:
        raise SteelyardError(f"{file.path} is {kind}, so it cannot use {listing(unusable)}")
    notes: list[str] = []
    try:
        with working(f"Reading {path.name}"):
            raw = _bytes(path)
            frame, origin = _parsed(
                kind, raw, Origin(file, path, hashlib.sha256(raw).hexdigest()), notes
            )
    except UnicodeError:
        raise SteelyardError(
            f"{path} is not {file.encoding or 'UTF-8'} text; save it as UTF-8, or state its "
            f'encoding, as in {{ path = "{path.name}", encoding = "cp1252" }} '
            '(Excel\'s "Unicode text" is "utf-16")'
        ) from None
    except (OSError, EOFError, LookupError, zlib.error, csv.Error, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or error
        raise SteelyardError(f"cannot read {path}: {reason}") from None
    table = Table.of(frame, file.name, origin)
    table.notes += notes
    return table


def _parsed(kind: str, raw: bytes, origin: Origin, notes: list[str]) -> tuple[pd.DataFrame, Origin]:
    """Each format's library is imported only for a file that needs it."""
    assert origin.file and origin.path
    if kind == "a text file":
        from steelyard.tables.formats.delimited import read_csv

        frame, commas = read_csv(raw, origin.file, notes)
        return frame, attrs.evolve(origin, commas=commas)
    if kind == "a workbook":
        from steelyard.tables.formats.workbook import read_workbook

        frame, codebook = read_workbook(raw, origin.file, notes)
    elif kind == "a labelled file":
        from steelyard.tables.formats.labelled import read_labelled

        frame, codebook = read_labelled(origin.path, origin.file)
    else:
        from pyarrow import parquet

        frame = to_pandas(parquet.read_table(pa.BufferReader(raw)))
        codebook, frame.attrs = Codebook(**frame.attrs.get("codebook", {})), {}
    return frame, attrs.evolve(origin, codebook=codebook)


def _bytes(path: Path) -> bytes:
    """The contents, unpacked if they are gzipped."""
    raw = b""
    if path.stat().st_size <= MOST_BYTES:
        raw = path.read_bytes()
        if path.suffix.lower() != ".gz":
            return raw
        with gzip.GzipFile(fileobj=io.BytesIO(raw)) as packed:
            unpacked = io.BytesIO()
            while (chunk := packed.read(1 << 24)) and unpacked.tell() <= MOST_BYTES:
                unpacked.write(chunk)
        if unpacked.tell() <= MOST_BYTES:
            return unpacked.getvalue()
    raise SteelyardError(f"{path} holds over {MOST_BYTES >> 30} GB; keep only the columns you need")
