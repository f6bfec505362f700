"""What every step, study and comparison gives back."""

from __future__ import annotations

import abc
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from steelyard.errors import suggestion
from steelyard.report.display import Summary, as_html, as_text
from steelyard.report.folder import save_folder
from steelyard.report.record import record
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step

Diagnostics = dict[str, pd.DataFrame]


class Result(abc.ABC):
    """`data` is the main table, `diagnostics` are tables about it, `warnings` are sentences."""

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

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write each step's table and `report.json`, and return their paths."""
        steps = self.steps()
        names = [step.name for step in steps]
        tables = {  # a chain made in Python repeats a name; the last keeps it
            name if name not in names[k + 1 :] else f"{name}_{names[: k + 1].count(name)}": step
            for k, (name, step) in enumerate(zip(names, steps, strict=True))
        }
        inputs = list(dict.fromkeys(table for step in steps for table in step.inputs))
        report = record(
            seed=steps[0].seed,
            inputs=inputs,
            steps=[{"name": name, **step.entry()} for name, step in tables.items()],
        )
        files = {name: step.output() for name, step in tables.items()}
        return save_folder(Path(folder), files, report, inputs)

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
        source: Result | Table,
        warnings: Sequence[str],
        describe: Callable[[], tuple[Summary, Diagnostics]],
    ) -> None:
        self.name, self.seed = step.name, context.seed
        self._step, self._describe = step, describe
        self._earlier = source.steps() if isinstance(source, Result) else []
        self.inputs: list[Table] = list(context.inputs)
        tables = [*self.inputs, *(table for step in self._earlier for table in step.inputs)]
        mends = [note for table in tables for note in table.take_notes()]
        self.warnings = list(dict.fromkeys([*mends, *warnings]))

    @cached_property
    def _description(self) -> tuple[Summary, Diagnostics]:
        return self._describe()

    @property
    def diagnostics(self) -> Diagnostics:
        return self._description[1]

    def summary(self) -> Summary:
        return self._description[0]

    def steps(self) -> list[StepResult]:
        return [*self._earlier, self]

    def output(self) -> pd.DataFrame:
        """The table as it is saved."""
        return self.data

    def entry(self) -> dict[str, Any]:
        """This step's part of `report.json`."""
        return {
            "do": self._step.kind.name,
            "seed": self.seed,
            "options": self._step.settings(),
            "warnings": self.warnings,
            "diagnostics": self.diagnostics,
        }


class StudyResult(Result, Mapping[str, StepResult]):
    """Each step's result by name. `data` is the last step's."""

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
            for name, result in self.items()
            for key, table in result.diagnostics.items()
        }

    def summary(self) -> Summary:
        return [part for result in self.values() for part in result.summary()]

    def steps(self) -> list[StepResult]:
        return list(dict.fromkeys(step for result in self.values() for step in result.steps()))

    def __getitem__(self, name: str) -> StepResult:
        if name not in self._results:
            raise KeyError(f"the study has no step {name!r}; {suggestion(name, self._results)}")
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)
