"""A table that a user gave: its columns by name, as numbers or as levels, with clear refusals."""

import fnmatch
import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa

from steelyard.errors import SteelyardError, counted, listing, suggestion
from steelyard.numerics import Flags, Floats, Integers, frozen
from steelyard.numerics.sharing import kept
from steelyard.tables.levels import Levels, cross, label_of, levels_of, loose
from steelyard.tables.numbers import Notation, UnreadableError, parse_numbers
from steelyard.tables.origin import NOWHERE, Origin

_ANSWERS = {"1": 1.0, "yes": 1.0, "y": 1.0, "0": 0.0, "no": 0.0, "n": 0.0}


@attrs.define(eq=False)
class Table:
    frame: pd.DataFrame
    name: str
    columns: dict[str, Any]  # each tidied name, and the frame's own
    origin: Origin = NOWHERE
    # Tables made from this one share these two.
    notes: list[str] = attrs.Factory(list)  # mends not yet reported
    amounts: set[str] = attrs.Factory(set)  # the text columns used as numbers
    _parsed: dict[str, Floats] = attrs.field(factory=dict, init=False)

    @classmethod
    def of(cls, frame: pd.DataFrame, name: str, origin: Origin = NOWHERE) -> "Table":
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
        return cls(frame.copy(deep=False), name, columns, origin)

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: Integers | None) -> "Table":
        return self if rows is None else attrs.evolve(self, frame=self.frame.take(rows))

    def only(self, names: Iterable[str]) -> "Table":
        columns = {name: self.columns[name] for name in names}
        return attrs.evolve(self, frame=self.frame[list(columns.values())], columns=columns)

    def with_column(self, name: str, values: Any, category: bool) -> "Table":
        origin = attrs.evolve(self.origin, derived=self.origin.derived | {name: category})
        frame = self.frame.assign(**{name: values})
        return attrs.evolve(self, frame=frame, columns=self.columns | {name: name}, origin=origin)

    def take_notes(self) -> list[str]:
        notes, self.notes[:] = list(self.notes), []
        return notes

    def fingerprint(self) -> str:
        """The SHA-256 of the file, or of a data frame's values."""
        if self.origin.digest:
            return self.origin.digest
        text = dict.fromkeys(self.frame.columns[self.frame.dtypes == object], "str")  # noqa: E721
        rows = pd.util.hash_pandas_object(self.frame.astype(text), index=False).to_numpy()
        return hashlib.sha256(repr(list(self.columns)).encode() + rows.tobytes()).hexdigest()

    def find(self, name: str) -> str | None:
        """The column that a name stands for, if any."""
        return find_name(name, self.columns)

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
        """A column, blank wherever the codebook says that its value is missing."""
        name = self.column(name)
        return self.origin.codebook.masked(name, self.frame[self.columns[name]])

    def cells(self, name: str) -> Any:
        """The array inside `series`, to read and not to keep.

        Building the Series would take a quarter of the time of weighting a usual poll.
        """
        name = self.column(name)
        if name in self.origin.codebook.missing or not hasattr(self.frame, "_get_column_array"):
            return self.series(name).array
        return self.frame._get_column_array(self.frame.columns.get_loc(self.columns[name]))

    def levels(self, name: str, as_codes: bool = False) -> Levels:
        """A column as categories, named by their value labels if it has them."""
        name = self.column(name)
        try:
            levels = kept(
                (self, name), lambda: levels_of(self.cells(name), self.missing_codes(name))
            )
        except (TypeError, pa.ArrowException):
            raise SteelyardError(
                f"{self.name}: {name} holds lists or the like, not labels"
            ) from None
        if not (pairs := self.origin.codebook.values.get(name)):
            return levels
        levels = levels.compact()
        return (
            levels
            if as_codes
            else levels.relabelled({label_of(code): label_of(text) for code, text in pairs})
        )

    def crossed(self, names: Sequence[str], as_codes: Sequence[bool] = ()) -> Levels:
        """The combinations of these columns that occur, in a natural order."""
        coded = as_codes or [False] * len(names)
        parts = [self.levels(*pair).compact() for pair in zip(names, coded, strict=True)]
        for name, part in zip(names, parts, strict=True):
            if len({label.casefold() for label in part.labels}) < len(part.labels):
                self.notes.append(
                    f"{self.name}: {name} has levels that differ only in letter case, which are "
                    "kept apart"
                )
        return parts[0] if len(parts) == 1 else cross(parts)[0]

    def groups(self, names: Sequence[str], role: str) -> Levels:
        """As `crossed`, for columns that every row must fill."""
        levels = self.crossed(names)
        self.require("*".join(names), levels.codes >= 0, f"every row needs its {role}")
        return levels

    def ids(self, name: str, role: str) -> Integers:
        """A code for each value of a column or crossing that every row must fill, in no order."""
        parts = [self.levels(column, as_codes=True) for column in self.crossing(name)]
        codes = parts[0].codes if len(parts) == 1 else cross(parts)[0].codes
        self.require(name, codes >= 0, f"every row needs its {role}")
        return codes.astype(np.int64)

    def flags(self, name: str) -> Floats:
        """A yes-or-no column as 1 or 0, with NaN for a blank."""
        for as_codes in (False, True):
            levels = self.levels(name, as_codes).compact()
            answers = [_ANSWERS.get(loose(label)) for label in levels.labels]
            if None not in answers:
                return np.array([*answers, np.nan])[levels.codes]
        raise SteelyardError(
            f"{self.name}: {name} must hold 1 or 0, true or false, or yes or no, but has "
            f"{listing([repr(label) for label in levels.labels])}; derive a column that does"
        )

    def numbers(self, name: str) -> Floats:
        """A column's numbers, read-only, with NaN for a blank."""
        cells, missing = self.cells(name), self.missing_codes(name)
        if cells.dtype.kind in "fiub" and not missing:
            plain = isinstance(cells, np.ndarray)
            values = np.ascontiguousarray(
                cells if plain else cells.to_numpy(float, na_value=np.nan), dtype=float
            )
            if np.isinf(values).any():
                raise SteelyardError(
                    f"{self.name}: {name} is infinite in {self.rows(np.isinf(values))}; mend it"
                )
            return frozen(values)
        key = self.column(name)
        if key not in self._parsed:
            self._parsed[key] = frozen(self._parse(key, self.series(name), missing))
        return self._parsed[key]

    def plain_matrix(self, names: Sequence[str]) -> Floats | None:
        """Many columns in one call, uncopied where pandas can, if all hold only finite numbers."""
        origin = self.origin
        if (
            not self.columns.keys() >= set(names)
            or origin.codebook
            or (origin.file and origin.file.missing)
        ):
            return None
        part = self.frame[[self.columns[name] for name in names]]
        if any(not isinstance(d, np.dtype) or d.kind not in "fiu" for d in set(part.dtypes)):
            return None
        values = part.to_numpy(float)
        if not (values.flags.c_contiguous or values.flags.f_contiguous):
            values = np.asfortranarray(values)
        return values if np.isfinite(values.sum()) else None

    def complete_numbers(self, name: str, role: str) -> Floats:
        values = self.amounts_of(name)
        self.require(name, values == values, f"every row needs its {role}")
        return values

    def amounts_of(self, name: str) -> Floats:
        """As `numbers`, for a column whose role is to hold amounts."""
        values, key = self.numbers(name), self.column(name)
        if key in self._parsed:
            self.amounts.add(key)
        if pairs := self.origin.codebook.values.get(key):
            used = [f"{label_of(code)} {text!r}" for code, text in pairs if (values == code).any()]
            if used:
                self.notes.append(
                    f"{self.name}: the labelled codes of {name} count as numbers "
                    f"({listing(used, 3)}); if any means a blank, list it under the file's missing"
                )
        return values

    def typed(self, names: set[str]) -> pd.DataFrame:
        """The frame with numbers in these text columns."""
        frame = self.frame.copy(deep=False)
        for name in names & self.columns.keys():
            with suppress(SteelyardError):  # only some of its rows were used
                frame[self.columns[name]] = self.numbers(name)
        return frame

    def require(self, name: str, filled: Flags, advice: str) -> None:
        if not filled.all():
            raise SteelyardError(
                f"{self.name}: {name} is missing in {self.rows(~filled)}; {advice}"
            )

    def rows(self, which: Flags, values: Any = None) -> str:
        """Name the flagged rows, by number in a file and by index in a data frame."""
        found = np.flatnonzero(which)
        shown = found[:4]
        numbered = self.origin.file is not None and self.frame.index.dtype.kind == "i"
        names = [
            f"row {label + 1:,}" if numbered else f"index {label!r}"
            for label in self.frame.index[shown].tolist()
        ]
        if values is not None:
            cells = np.asarray(values.take(shown)).tolist()
            names = [f"{name}: {cell!r}" for name, cell in zip(names, cells, strict=True)]
        return f"{counted(len(found), 'row')} ({listing(names, 4, len(found))})"

    def missing_codes(self, name: str) -> list[str]:
        codes = self.origin.file.missing if self.origin.file else ()
        if not codes or self.column(name) in self.origin.derived:
            return []
        if isinstance(codes, dict):
            codes = {self.column(key): value for key, value in codes.items()}.get(
                self.column(name), ()
            )
        wanted = [label_of(code) for code in codes]
        pairs = self.origin.codebook.values.get(self.column(name), ())
        return wanted + [label_of(code) for code, text in pairs if text in wanted]

    def _parse(self, name: str, series: pd.Series, missing: list[str]) -> Floats:
        file, notation = self.origin.file, Notation()
        if file and series.dtype.kind not in "fiu" and name not in self.origin.derived:
            notation = Notation(file.decimal, file.thousands, self.origin.commas)
        text = pa.array(series.astype("str").array)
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
        codes = pd.to_numeric(pd.Series(missing, dtype=object), errors="coerce") if missing else ()
        return np.where(np.isin(values, codes), np.nan, values) if missing else values


def find_name(name: str, names: Collection[str]) -> str | None:
    """This name if it is there, or else the only one that differs in case or spacing."""
    if name in names:
        return name
    alike = [key for key in names if _squeezed(key) == _squeezed(label_of(name))]
    return alike[0] if len(alike) == 1 else None


def _squeezed(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())
