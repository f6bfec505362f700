"""Writing a table in any format, with its labels where the format has room for them."""

from pathlib import Path

import attrs
import pandas as pd
import pyarrow as pa

from steelyard.errors import SteelyardError
from steelyard.tables.arrow import with_index
from steelyard.tables.origin import Codebook


def write_table(frame: pd.DataFrame, codebook: Codebook, path: Path) -> None:
    frame = with_index(frame)
    if codebook.missing and path.suffix not in (".sav", ".parquet"):  # they would pass for values
        frame = frame.assign(
            **{
                name: codebook.masked(name, frame[name])
                for name in codebook.missing
                if name in frame
            }
        )
    try:
        if path.suffix == ".csv":
            from steelyard.tables.formats.delimited import write_csv

            write_csv(frame, path)
        elif path.suffix == ".xlsx":
            from steelyard.tables.formats.workbook import write_workbook

            write_workbook(frame, codebook, path)
        elif path.suffix == ".parquet":
            frame = frame.rename(columns=str)
            frame.attrs = {"codebook": attrs.asdict(codebook)} if codebook else {}
            frame.to_parquet(path, index=False)
        else:
            from steelyard.tables.formats.labelled import write_labelled

            write_labelled(frame, codebook, path)
    except (ValueError, pa.ArrowException) as error:
        raise SteelyardError(
            f"cannot write {path.name}: {error}; mend that, or use another format"
        ) from None
