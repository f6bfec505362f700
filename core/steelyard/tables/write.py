"""Writing a table as CSV."""

import csv
import io
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv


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
