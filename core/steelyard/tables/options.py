"""How to read a file."""

from typing import Literal

import attrs

from steelyard.options import option

MissingCodes = tuple[str | float, ...]


@attrs.frozen(kw_only=True)
class FileOptions:
    path: str = option(help="A CSV file, which may be gzipped, or a Parquet file.")
    encoding: str = option("utf-8", "The file's text encoding, such as cp1252.")
    skip: int | None = option(None, "Lines above the header.", above=-1)
    decimal: Literal[".", ","] | None = option(None, "The decimal mark.")
    thousands: str | None = option(None, "The mark between thousands.")
    missing: MissingCodes | dict[str, MissingCodes] = option(
        (), "Codes that mean a blank, for all columns or by column."
    )
