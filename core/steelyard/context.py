"""What the steps of one run share: its folder, its seed, its inputs and its results so far."""

import os
import secrets
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from steelyard.errors import SteelyardError, suggestion
from steelyard.options import build
from steelyard.results import Result
from steelyard.tables.arrow import to_pandas
from steelyard.tables.options import FileOptions
from steelyard.tables.read import read_table
from steelyard.tables.table import Table


def stream(seed: int, step: str, replicate: int = 0, *more: int) -> np.random.Generator:
    """A random stream of its own for each step and replicate, whatever else the study holds."""
    key = (zlib.crc32(step.encode()), replicate, *more)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


class Context:
    """`restore` opens a results folder. It is handed in, because it needs the steps."""

    def __init__(
        self, folder: Path, seed: int | None, restore: Callable[[Path], Result] | None = None
    ) -> None:
        self.folder, self._restore = folder, restore
        self._seed = seed
        self.results: dict[str, Result] = {}
        self.inputs: list[Table] = []

    @property
    def seed(self) -> int:
        """The one given, or else an earlier result's, or else a new one."""
        if self._seed is None:
            self._seed = secrets.randbits(32)
        return self._seed

    def streams(self, step: str, *replicate: int) -> Callable[..., np.random.Generator]:
        """`stream` for a step. It holds no reference to this run, whose results may keep it."""
        return partial(stream, self.seed, step, *replicate)

    def resolve(self, source: Any, role: str) -> Result | Table:
        """The earlier result or the table that an option names."""
        found = self._find(source, role)
        if isinstance(found, Table):
            self.inputs.append(found)
        elif self._seed is None:
            self._seed = found.seed
        return found

    def _find(self, source: Any, role: str) -> Result | Table:
        if isinstance(source, pd.DataFrame):
            return Table.of(source, f"the {role}")
        if isinstance(source, Result | Table):
            return source
        if isinstance(source, str) and source.startswith("@"):
            if source[1:] not in self.results:
                hint = suggestion(source[1:], self.results)
                raise SteelyardError(f"{source} is not an earlier step; {hint}")
            return self.results[source[1:]]
        if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
            return Table.of(to_pandas(pa.table(source)), f"the {role}")
        if not isinstance(source, str | os.PathLike | Mapping):
            raise SteelyardError(
                f"the {role} must be a path, a data frame or an earlier result, not "
                f"{type(source).__name__}"
            )
        values = dict(source) if isinstance(source, Mapping) else {"path": source}
        if isinstance(values.get("path"), os.PathLike):
            values["path"] = os.fspath(values["path"])
        file = build(FileOptions, values, f"the {role} file")
        path = self.folder / Path(file.path).expanduser()
        if not (self._restore and path.is_dir()):
            return read_table(file, self.folder)
        if file != FileOptions(path=file.path):
            raise SteelyardError(f"{path} is a results folder, which remembers how to read itself")
        return self._restore(path)

    def table(self, source: Any, role: str) -> Table:
        found = self.resolve(source, role)
        return found if isinstance(found, Table) else found.as_table(role)
