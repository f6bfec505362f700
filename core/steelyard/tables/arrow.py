"""From an Arrow table to pandas, losing nothing."""

import pandas as pd
import pyarrow as pa


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """A stored index that has a name becomes a column, and whole numbers with blanks stay whole."""
    frame = with_index(table.to_pandas())
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count and name in frame:
            nullable = (
                pd.Int64Dtype() if pa.types.is_signed_integer(column.type) else pd.UInt64Dtype()
            )
            frame[name] = column.to_pandas(types_mapper={column.type: nullable}.get).array
    return frame


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """With a named index as the first columns. An unnamed one is only row numbers."""
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)
