"""The `synthesize` step, from real microdata to synthetic."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, listing
from steelyard.report.folder import read_report
from steelyard.results import Output, Result, StepResult
from steelyard.steps.synthesize.columns import Numbers
from steelyard.steps.synthesize.describe import cautions, describe
from steelyard.steps.synthesize.discretion import discreet
from steelyard.steps.synthesize.plan import Plan, prepare, set_aside
from steelyard.steps.synthesize.real import read_real
from steelyard.steps.synthesize.release import Released
from steelyard.tables.levels import label_of
from steelyard.tables.origin import Codebook
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step

_PREPARE, _RUN, _SCORE = range(3)  # apart, so that scoring or not cannot change the rows
_WITHOUT_REAL_ROWS = ("synthesize", "estimate", "balance", "compare")


def execute(step: Step, source: Result | Table, context: Context) -> Synthesis:
    return Synthesis(step, source, context)


class Synthesis(StepResult):
    """The synthetic rows in `data`. Saving it saves none of the steps that led to it."""

    def __init__(self, step: Step, source: Result | Table, context: Context) -> None:
        options, streams = step.options, context.streams(step.name)
        real, rng = read_real(source, options, context), streams(_PREPARE)
        aside = set_aside(real, options.share_aside, rng)
        plan = prepare(real, options, aside, rng)
        released, answer = plan.run(step.method_name, step.method, streams(_RUN))
        self._data = _written(plan, released)
        self._codebook = _codebook(plan, self._data)
        told = partial(describe, step, plan, released, answer, context.seed)
        warnings = [*plan.warnings, *cautions(released), *_beside_real_rows(step, context)]
        super().__init__(step, context, real.table, warnings, lambda: told(streams(_SCORE)))
        self.warnings = discreet([*self.warnings, *real.table.take_notes()])
        if isinstance(source, Result):
            self.inputs += [table for earlier in source.steps() for table in earlier.inputs]

    @property
    def data(self) -> pd.DataFrame:
        return self._data

    def output(self, typed: bool) -> Output:
        return Output(self._data, self._codebook)

    def check_folder(self, folder: Path, files: Collection[str]) -> None:
        report = {}
        with suppress(SteelyardError):  # it is no results folder
            report = read_report(folder)
        steps = report.get("steps", [])
        left = [step["file"] for step in steps if step["do"] not in _WITHOUT_REAL_ROWS]
        # Of runs before the last, only the files' names are known.
        harmless = (*_WITHOUT_REAL_ROWS, self.name)
        left += [file for file in report.get("earlier_files", ()) if not file.startswith(harmless)]
        if real := [file for file in left if file not in files and (folder / file).exists()]:
            raise SteelyardError(
                f"{folder} holds real rows from an earlier run ({listing(real)}), which could be "
                "passed on with the synthetic ones; choose another folder"
            )


def _beside_real_rows(step: Step, context: Context) -> list[str]:
    real = [name for name, result in context.results.items() if not isinstance(result, Synthesis)]
    if not real:
        return []
    return [
        f"this study also saves and reports the real data of {listing(real)}. Only the table of "
        f"{step.name} is synthetic; for a folder with no real rows, run synthesize alone with this "
        "study's results folder as its data"
    ]


def _written(plan: Plan, released: Released) -> pd.DataFrame:
    real = plan.real
    pairs = zip(real.columns, released.values, strict=True)
    cells = {column.name: column.written(values) for column, values in pairs}
    if real.formulas:
        table = plan.reader.table(dict(enumerate(released.values)))
        cells |= {name: table.frame[name].array for name in real.formulas}
    # A Series keeps text that is held as objects, which a bare array would not.
    columns = {
        real.table.columns[name]: pd.Series(cells[name], dtype=cells[name].dtype, copy=False)
        for name in real.order
    }
    return pd.DataFrame(columns, copy=False)


def _codebook(plan: Plan, data: pd.DataFrame) -> Codebook:
    """Labels only for the columns kept, and for the codes that are common enough to release."""
    book, values = plan.real.table.origin.codebook, {}
    for column, own in zip(plan.real.columns, plan.protected, strict=True):
        if pairs := book.values.get(column.name):
            common = own.variable.values
            if own.variable.reach is not None:
                common = common[own.variable.reach == 0]
            common = common[~np.isnan(common)]
            held = common if isinstance(column, Numbers) else column.typed(common)
            codes = set(map(label_of, held.tolist()))
            values[column.name] = [pair for pair in pairs if label_of(pair[0]) in codes]
    return Codebook(
        {name: pairs for name, pairs in values.items() if pairs},
        {name: title for name, title in book.titles.items() if name in data},
        spss={
            key: {name: look for name, look in own.items() if name in data}
            for key, own in book.spss.items()
        },
    )
