"""A results folder as it was saved: its report, and its tables read as they were first read."""

from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from steelyard.context import Context
from steelyard.report.folder import is_unchanged
from steelyard.tables.levels import label_of
from steelyard.tables.options import FileOptions
from steelyard.tables.origin import Origin
from steelyard.tables.read import read_table
from steelyard.tables.table import Table

Entry = dict[str, Any]  # one step's part of the report


@attrs.frozen(eq=False)
class Saved:
    folder: Path
    report: dict[str, Any]

    @property
    def entries(self) -> dict[str, Entry]:
        return {entry["name"]: entry for entry in self.report.get("steps", ())}

    def table(self, file: str) -> Table:
        return read_table(FileOptions(path=str(self.folder / file)), Path())

    def is_unchanged(self, file: str) -> bool:
        return is_unchanged(self.folder / file, self.report["files"][file])


def context_of(entry: Entry) -> Context:
    return Context(Path(), entry["seed"])


def as_first_read(table: Table, origin: dict[str, Any]) -> Table:
    for name, order in origin["orders"].items():  # most formats forget the order of categories
        levels, labels = table.levels(name, as_codes=True), [label_of(value) for value in order]
        cells = pd.Categorical.from_codes(levels.codes, levels.labels)
        table.frame[table.columns[table.column(name)]] = cells.set_categories(
            list(dict.fromkeys(labels + levels.labels))
        )
    return attrs.evolve(
        table, origin=attrs.evolve(Origin.restored(origin, table.name), digest=table.origin.digest)
    )
