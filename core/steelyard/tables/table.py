"""A table that a user gave: its columns by name, as numbers or as levels, with clear refusals."""

import fnmatch
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa

from steelyard.errors import SteelyardError, counted, listing, suggestion
from steelyard.numerics import Flags, Floats, Integers, frozen
from steelyard.tables.levels import Levels, cross, label_of, levels_of
from steelyard.tables.numbers import Notation, UnreadableError, parse_numbers
from steelyard.tables.options import FileOptions


@attrs.define(eq=False)
class Table:
    frame: pd.DataFrame
    name: str
    columns: dict[str, Any]  # each tidied name, and the frame's own
    file: FileOptions | None = None
    separator: str = ","
    path: Path | None = None
    digest: str | None = None
    notes: list[str] = attrs.Factory(list)  # mends not yet reported
    parsed: dict[str, Floats] = attrs.Factory(dict)  # the text columns read as numbers so far

    @classmethod
    def of(cls, frame: pd.DataFrame, name: str, *source: Any) -> "Table":
        names = frame.columns.tolist()
        columns = {label_of(column): column for column in names}
        if len(columns) < len(names):
            twice = [key for key, count in Counter(map(label_of, names)).items() if count > 1]
            raise SteelyardError(
                f"{name} has more than one column named {listing([repr(key) for key in twice])}; "
                "rename them, or set skip if the header is further down"
            )
        if not len(frame):
            raise SteelyardError(f"{name} has no rows")
        # With copy-on-write this costs nothing, and the user's later edits cannot reach us.
        return cls(frame.copy(deep=False), name, columns, *source)

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: Integers) -> "Table":
        return attrs.evolve(self, frame=self.frame.take(rows), parsed={})

    def take_notes(self) -> list[str]:
        notes, self.notes[:] = list(self.notes), []
        return notes

    def fingerprint(self) -> str:
        """The SHA-256 of the file, or of a data frame's values."""
        if self.digest:
            return self.digest
        rows = pd.util.hash_pandas_object(self.frame, index=False)
        return hashlib.sha256(
            repr(list(self.columns)).encode() + rows.to_numpy().tobytes()
        ).hexdigest()

    def find(self, name: str) -> str | None:
        """The column with this name, or else the only one that differs from it in letter case."""
        if name in self.columns:
            return name
        alike = [key for key in self.columns if key.casefold() == label_of(name).casefold()]
        return alike[0] if len(alike) == 1 else None

    def column(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            hint = suggestion(name, self.columns)
            raise SteelyardError(f"{self.name} has no column {name!r}; {hint}")
        if found != name:
            self.notes.append(f"{self.name}: took column {found!r} for {name!r}")
        return found

    def crossing(self, name: str) -> tuple[str, ...]:
        """The columns that a name such as `sex*age` stands for."""
        parts = [name] if self.find(name) else [part.strip() for part in name.split("*")]
        return tuple(map(self.column, parts if all(parts) else [name]))

    def expand(self, names: Iterable[str]) -> list[str]:
        """Replace each pattern, such as `x_*`, by the columns that it matches."""
        found = []
        for name in names:
            plain = self.find(name) or all(self.find(part) for part in name.split("*"))
            found += ([] if plain else fnmatch.filter(self.columns, name)) or [name]
        return list(dict.fromkeys(found))

    def select(self, names: Iterable[str]) -> list[str]:
        """The columns that these names, patterns and crossings stand for."""
        return [column for name in self.expand(names) for column in self.crossing(name)]

    def series(self, name: str) -> pd.Series:
        return self.frame[self.columns[self.column(name)]]

    def levels(self, name: str) -> Levels:
        try:
            return levels_of(self.series(name), self._missing(name))
        except (TypeError, pa.ArrowException):
            raise SteelyardError(
                f"{self.name}: {name} holds lists or the like, not labels"
            ) from None

    def crossed(self, names: Sequence[str]) -> Levels:
        """The combinations of these columns that occur, in a natural order."""
        parts = [self.levels(name).compact() for name in names]
        return parts[0] if len(parts) == 1 else cross(parts)[0]

    def groups(self, names: Sequence[str], role: str) -> Levels:
        """As `crossed`, for columns that every row must fill."""
        levels = self.crossed(names)
        self.require("*".join(names), levels.codes >= 0, f"every row needs its {role}")
        return levels

    def numbers(self, name: str) -> Floats:
        """A column's numbers, read-only, with NaN for a blank."""
        series, missing = self.series(name), self._missing(name)
        if series.dtype.kind in "fiub" and not missing:
            plain = isinstance(series.dtype, np.dtype)
            values = series.to_numpy() if plain else series.to_numpy(float, na_value=np.nan)
            values = np.ascontiguousarray(values, dtype=float)
            if np.isinf(values).any():
                raise SteelyardError(
                    f"{self.name}: {name} is infinite in {self.rows(np.isinf(values))}; mend it"
                )
            return frozen(values)
        key = self.column(name)
        if key not in self.parsed:
            self.parsed[key] = frozen(self._parse(name, series, missing))
        return self.parsed[key]

    def plain_matrix(self, names: Sequence[str]) -> Floats | None:
        """Many columns in one call, uncopied where pandas can, if all hold only finite numbers."""
        if not self.columns.keys() >= set(names) or (self.file and self.file.missing):
            return None
        part = self.frame[[self.columns[name] for name in names]]
        if any(not isinstance(d, np.dtype) or d.kind not in "fiu" for d in set(part.dtypes)):
            return None
        values = part.to_numpy(float)
        if not (values.flags.c_contiguous or values.flags.f_contiguous):
            values = np.asfortranarray(values)
        return values if np.isfinite(values.sum()) else None

    def complete_numbers(self, name: str, role: str) -> Floats:
        values = self.numbers(name)
        self.require(name, values == values, f"every row needs its {role}")
        return values

    def require(self, name: str, filled: Flags, advice: str) -> None:
        if not filled.all():
            raise SteelyardError(
                f"{self.name}: {name} is missing in {self.rows(~filled)}; {advice}"
            )

    def rows(self, which: Flags, values: Any = None) -> str:
        """Name the flagged rows, by number in a file and by index in a data frame."""
        found = np.flatnonzero(which)
        shown = found[:4]
        numbered = self.path is not None and self.frame.index.dtype.kind == "i"
        names = [
            f"row {label + 1:,}" if numbered else f"index {label!r}"
            for label in self.frame.index[shown].tolist()
        ]
        if values is not None:
            cells = np.asarray(values.take(shown)).tolist()
            names = [f"{name}: {cell!r}" for name, cell in zip(names, cells, strict=True)]
        return f"{counted(len(found), 'row')} ({listing(names, 4, len(found))})"

    def _missing(self, name: str) -> list[str]:
        codes = self.file.missing if self.file else ()
        if isinstance(codes, dict):
            codes = {self.column(key): value for key, value in codes.items()}.get(
                self.column(name), ()
            )
        return [label_of(code) for code in codes]

    def _parse(self, name: str, series: pd.Series, missing: list[str]) -> Floats:
        file = self.file or FileOptions(path="")
        text = pa.array(series.astype("str").array)
        notation = Notation(file.decimal, file.thousands, self.separator)
        try:
            values, comma = parse_numbers(text, notation, missing)
        except UnreadableError as error:
            raise SteelyardError(
                f"{self.name}: {name} must hold numbers, but cannot be read as one in "
                f"{self.rows(error.rows, text)}; {error.advice}"
            ) from None
        if comma:
            self.notes.append(f"{self.name}: read the commas in {name} as decimal marks")
        # -9 means a blank however it is spelled, as in -9.0.
        codes = pd.to_numeric(pd.Series(missing, dtype=object), errors="coerce")
        return np.where(np.isin(values, codes), np.nan, values) if missing else values
