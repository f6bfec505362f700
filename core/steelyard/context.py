"""What the steps of one run share: its folder, its seed, its inputs and its results so far."""

import os
import secrets
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, suggestion
from steelyard.options import build
from steelyard.results import Result
from steelyard.tables.options import FileOptions
from steelyard.tables.read import read_table
from steelyard.tables.table import Table

Progress = Callable[[range, str], Iterable[int]]


class Context:
    def __init__(self, folder: Path, seed: int | None, progress: Progress) -> None:
        self.folder = folder
        self.seed = secrets.randbits(32) if seed is None else seed
        self.progress = progress
        self.results: dict[str, Result] = {}
        self.inputs: list[Table] = []

    def rng(self, step: str, replicate: int = 0) -> np.random.Generator:
        """A stream of its own for each step and replicate, whatever else the study holds."""
        key = (zlib.crc32(step.encode()), replicate)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def resolve(self, source: Any, role: str) -> Result | Table:
        """The earlier result or the table that an option names."""
        if isinstance(source, Result | Table):
            return source
        if isinstance(source, str) and source.startswith("@"):
            if source[1:] not in self.results:
                hint = suggestion(source[1:], self.results)
                raise SteelyardError(f"{source} is not an earlier step; {hint}")
            return self.results[source[1:]]
        if isinstance(source, pd.DataFrame):
            table = Table.of(source, f"the {role}")
        elif isinstance(source, str | os.PathLike | Mapping):
            values = dict(source) if isinstance(source, Mapping) else {"path": source}
            if isinstance(values.get("path"), os.PathLike):
                values["path"] = os.fspath(values["path"])
            table = read_table(build(FileOptions, values, f"the {role} file"), self.folder)
        else:
            raise SteelyardError(
                f"the {role} must be a path, a data frame or an earlier result, "
                f"not {type(source).__name__}"
            )
        self.inputs.append(table)
        return table

    def table(self, source: Any, role: str) -> Table:
        found = self.resolve(source, role)
        return found if isinstance(found, Table) else Table.of(found.data, f"the {role}")
