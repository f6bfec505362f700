"""The `balance` step, from a table to a table that meets its totals."""

from __future__ import annotations

import hashlib
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steelyard.activity import working
from steelyard.errors import SteelyardError
from steelyard.numerics import Floats
from steelyard.results import Output, Result, StepResult
from steelyard.steps.balance.describe import cautions, describe
from steelyard.steps.balance.layout import Layout, Sparse
from steelyard.steps.balance.plan import BalancePlan, Outcome
from steelyard.steps.balance.prepare import prepare, resolved
from steelyard.steps.balance.sheet import SIDES, Sheet
from steelyard.tables.matrix import is_array
from steelyard.tables.origin import Codebook
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.context import Context
    from steelyard.study import Step


def execute(step: Step, source: Any, context: Context) -> BalancedTable:
    table = resolved(source, "data", context) if isinstance(source, Result) else source
    with working("Matching the table to its totals"):
        plan = prepare(step, table, context)
    outcome = plan.run(plan.system.cells, context.streams(step.name)())
    return BalancedTable(step, context, source, plan, outcome)


class BalancedTable(StepResult):
    """`data` is the balanced table, of the kind that was given; `supply` is the supply table."""

    def __init__(
        self, step: Step, context: Context, source: Any, plan: BalancePlan, outcome: Outcome
    ) -> None:
        warnings = [*plan.warnings, *cautions(plan, outcome)]
        super().__init__(
            step, context, source, warnings, partial(describe, step.name, plan, outcome)
        )
        self._plan, self._answer, self._array = plan, outcome.answer, is_array(source)
        self.facts = dict(outcome.answer.facts)

    @cached_property
    def _tables(self) -> list[Any]:
        return self._plan.system.dressed(self._answer.cells)

    @property
    def data(self) -> Any:
        return self._tables[0]

    @property
    def supply(self) -> Any:
        return self._tables[1] if len(self._tables) > 1 else None

    @property
    def standard_errors(self) -> Any:
        """Shaped like `data`, if the method gave any; a pair for use and supply."""
        if self._answer.standard_errors is None:
            return None
        tables = self._plan.system.dressed(self._answer.standard_errors, totals=False)
        return tables[0] if len(tables) == 1 else tuple(tables)

    def as_table(self, role: str) -> Table:
        """As targets, each cell is the total of a crossing of the table's dimensions."""
        layout = self._plan.system.layouts[0]
        if role != "targets":
            return Table.of(self.output(typed=True).frame, f"the {role}")
        if isinstance(layout.axes[0].labels, range):
            raise SteelyardError("an array has no labels to be targets by; balance a data frame")
        labels = layout.labelled(np.arange(len(layout.cells)))
        names = layout.dress.dimensions if isinstance(layout.dress, Sheet) else labels
        frame = pd.DataFrame(
            {
                "variable": "*".join(names),
                "level": list(map("*".join, zip(*labels.values(), strict=True))),
                "total": self._answer.cells[: len(layout.cells)],
            }
        )
        frame.attrs["dimensions"] = [
            (name, list(axis.labels)) for name, axis in zip(names, layout.axes, strict=True)
        ]
        return Table.of(frame, f"the table of {self.name}")

    def _outputs(self, cells: Floats, totals: bool = True) -> list[Output]:
        system = self._plan.system
        parts = zip(system.layouts, np.split(cells, system.starts[1:-1]), strict=True)
        tables = system.dressed(cells, totals)
        return [
            Output(_frame(layout, own, table), _codebook(layout))
            for (layout, own), table in zip(parts, tables, strict=True)
        ]

    def output(self, typed: bool) -> Output:
        return self._outputs(self._answer.cells)[0]

    def extras(self) -> dict[str, Output]:
        files, errors = {}, self._answer.standard_errors
        if self.supply is not None:
            files["supply"] = self._outputs(self._answer.cells)[1]
        if errors is not None:
            files |= zip(("se", "supply_se"), self._outputs(errors, totals=False), strict=False)
        return files

    def input_entries(self) -> list[dict[str, Any]]:
        layout = self._plan.system.layouts[0]
        own = {"name": layout.name, "rows": layout.shape[0]}
        arrays = [own | {"sha256": hashlib.sha256(layout.cells.data).hexdigest()}] * self._array
        return arrays + super().input_entries()


def _codebook(layout: Layout) -> Codebook:
    """The columns' names, for the formats that have room for them."""
    if not isinstance(layout.dress, Sheet):
        return Codebook()
    columns = layout.dress.headings.columns
    pairs = zip(columns.labels, columns.names, strict=True)
    return Codebook(titles={label: name for label, name in pairs if name})


def _frame(layout: Layout, cells: Floats, table: Any) -> pd.DataFrame:
    """A matrix with its labels in the first column, or else a long table."""
    if isinstance(table, np.ndarray) and table.ndim == 2:
        return pd.DataFrame(table, copy=False).rename_axis(SIDES[0])
    if isinstance(table, np.ndarray) or isinstance(layout, Sparse):
        codes = layout.coordinates(np.arange(len(cells)))
        names = [axis.name for axis in layout.axes]
        return pd.DataFrame(dict(zip(names, codes, strict=True)) | {"value": cells})
    if isinstance(layout.dress, Sheet) and not layout.dress.headings.labelled_by_column:
        names = [name or f"label{k or ''}" for k, name in enumerate(table.index.names)]
        return table.reset_index(names=names, allow_duplicates=True)
    return table
