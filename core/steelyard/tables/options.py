"""How to read a file."""

import os
from collections.abc import Mapping
from typing import Any, Literal, TypeGuard

import attrs

from steelyard.options import option

MissingCodes = tuple[str | float, ...]
FORMATS = ("csv", "parquet", "xlsx", "sav", "dta")


@attrs.frozen(kw_only=True)
class FileOptions:
    path: str = option(help="A CSV, Excel, Parquet, SPSS, Stata or SAS file, or a results folder.")
    encoding: str | None = option(None, "The file's text encoding, such as cp1252. Absent: UTF-8.")
    sheet: str | int | None = option(
        None, "A workbook's sheet, by name or counting from 1.", above=0
    )
    range: str | None = option(None, "The cells to read from a sheet, such as B3:F120.")
    skip: int | None = option(None, "Lines above the header.", above=-1)
    decimal: Literal[".", ","] | None = option(None, "The decimal mark.")
    thousands: str | None = option(None, "The mark between thousands.")
    missing: MissingCodes | dict[str, MissingCodes] = option(
        (), "Codes that mean a blank: a list for all columns, or by column (as a flag, income=-9)."
    )

    @property
    def name(self) -> str:
        """What messages call the table."""
        return self.path if self.sheet is None else f"{self.path} (sheet {self.sheet})"

    def __attrs_post_init__(self) -> None:
        if (
            self.thousands not in (None, ",", ".", " ", "'", "_")
            or (self.thousands or 0) == self.decimal
        ):
            raise ValueError(
                "thousands must be one of , . ' _ or a space, and not the decimal mark"
            )


def holds_values(source: object) -> TypeGuard[Mapping[Any, Any]]:
    """Whether a source is a table typed in as a dict, and not a file with its settings."""
    return isinstance(source, Mapping) and not isinstance(source.get("path"), str | os.PathLike)
