"""What every step, study and comparison gives back."""

from __future__ import annotations

import abc
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import pandas as pd

from steelyard.activity import working
from steelyard.errors import UsageError, suggestion
from steelyard.report.contents import contents_of
from steelyard.report.display import Summary, as_html, as_text
from steelyard.report.folder import Contents, Output, save_folder
from steelyard.report.record import input_entry, without_arrays
from steelyard.tables.options import FORMATS
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step

__all__ = ["Diagnostics", "Output", "Result", "State", "StepResult", "StudyResult"]
Diagnostics = dict[str, pd.DataFrame]


@attrs.frozen(eq=False)
class State:
    """What a results folder needs, beyond a step's table and options, to restore the step."""

    facts: dict[str, Any]
    frame: Table | None = None
    tables: dict[str, pd.DataFrame] = attrs.Factory(dict)


class Result(abc.ABC):
    """What a run gives: its main table in `data`, more in `diagnostics`, and `warnings`."""

    seed: int
    warnings: list[str]

    @property
    @abc.abstractmethod
    def data(self) -> pd.DataFrame: ...

    @property
    @abc.abstractmethod
    def diagnostics(self) -> Diagnostics: ...

    @abc.abstractmethod
    def summary(self) -> Summary:
        """The sentences and tables that a terminal or a notebook shows."""

    @abc.abstractmethod
    def steps(self) -> list[StepResult]:
        """The steps that led here, in order."""

    def as_table(self, role: str) -> Table:
        """This result as a later step's data, frame or targets."""
        return Table.of(self.data, f"the {role}")

    def save(self, folder: str | os.PathLike[str], format: str = "csv") -> list[Path]:
        """Write the tables, `report.html` and `report.json`, and return their paths."""
        if format not in FORMATS:
            raise UsageError(f"there is no format {format!r}; {suggestion(format, FORMATS)}")
        with working("Saving"):
            contents = self._contents(format)
            for step in self.steps():
                step.check_folder(Path(folder), contents.files)
            return save_folder(Path(folder), contents)

    def _contents(self, format: str) -> Contents:
        return contents_of(self.steps(), format)

    def __repr__(self) -> str:
        return as_text(self.summary(), self.warnings)

    def _repr_html_(self) -> str:
        return as_html(self.summary(), self.warnings)


class StepResult(Result):
    """One step's result. Its tables are built on first use, so an unused one costs nothing."""

    def __init__(
        self,
        step: Step,
        context: Context,
        source: Result | Table | None,
        warnings: Sequence[str],
        describe: Callable[[], tuple[Summary, Diagnostics]],
    ) -> None:
        self.name, self.kind, self.seed = step.name, step.kind, context.seed
        self._step, self._describe = step, describe
        self.source = source.steps()[-1] if isinstance(source, Result) else None
        self.inputs: list[Table] = list(context.inputs)
        self._recorded: tuple[dict[str, Any], list[dict[str, Any]]] | None = None
        mends = [
            note for step in self.steps() for table in step.inputs for note in table.take_notes()
        ]
        self.warnings = list(dict.fromkeys([*mends, *warnings]))

    def restored(self, entry: dict[str, Any], inputs: list[dict[str, Any]]) -> None:
        """Keep the options, warnings and inputs of the run that this one repeats."""
        self._recorded, self.warnings = (entry, inputs), entry["warnings"]

    @cached_property
    def _description(self) -> tuple[Summary, Diagnostics]:
        with working(f"Describing {self.name}"):
            return self._describe()

    @property
    def diagnostics(self) -> Diagnostics:
        return self._description[1]

    def summary(self) -> Summary:
        return self._description[0]

    def steps(self) -> list[StepResult]:
        return [*self.source.steps(), self] if self.source else [self]

    def output(self, typed: bool) -> Output:
        """The table as it is saved; with `typed`, in a format that tells numbers from text."""
        return Output(self.data)

    def extras(self) -> dict[str, Output]:
        return {}

    def check_folder(self, folder: Path, files: Collection[str]) -> None:
        """Refuse a folder that must not hold this result. `files` are about to be written there."""

    def state(self) -> State | None:
        return None

    def input_entries(self) -> list[dict[str, Any]]:
        return (
            self._recorded[1]
            if self._recorded
            else [input_entry(t) for t in dict.fromkeys(self.inputs)]
        )

    def entry(self) -> dict[str, Any]:
        """This step's part of `report.json`."""
        return {
            "do": self.kind.name,
            "ran_as": self.name,
            "seed": self.seed,
            "summary": self.summary()[0],
            "options": self._recorded[0]["options"]
            if self._recorded
            else without_arrays(self._step.settings()),
            "warnings": self.warnings,
            "diagnostics": self.diagnostics,
        }


class StudyResult(Result):
    """Each step's result by name, as in `result["estimate"]`. `data` is the last step's."""

    def __init__(self, results: Sequence[StepResult]) -> None:
        self._results = {result.name: result for result in results}
        self.seed = results[0].seed
        self.warnings = [warning for result in results for warning in result.warnings]

    @property
    def data(self) -> pd.DataFrame:
        return self.steps()[-1].data

    @property
    def diagnostics(self) -> Diagnostics:
        return {
            f"{name}.{key}": table
            for name, result in self._results.items()
            for key, table in result.diagnostics.items()
        }

    def summary(self) -> Summary:
        return [part for result in self._results.values() for part in result.summary()]

    def steps(self) -> list[StepResult]:
        return list(
            dict.fromkeys(step for result in self._results.values() for step in result.steps())
        )

    def as_table(self, role: str) -> Table:
        return self.steps()[-1].as_table(role)

    def __getitem__(self, name: str) -> StepResult:
        if name not in self._results:
            raise KeyError(f"the study has no step {name!r}; {suggestion(name, self._results)}")
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)
