"""The small language of `where`, `derive` and `rules`. It is interpreted here, never run as code.

Numbers and conditions are float arrays, a condition holding 1 or 0. NaN is a blank, and stays one
unless the answer would be the same whatever it held.
"""

import ast
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError
from steelyard.numerics import Flags, Floats
from steelyard.tables.expressions.interpreter import Interpreter
from steelyard.tables.expressions.operands import Column
from steelyard.tables.table import Table


def derived(table: Table, expressions: Mapping[str, str]) -> Table:
    """The table with new columns. Each may use those before it."""
    for name, text in expressions.items():
        if table.find(name):
            raise SteelyardError(
                f"{table.name} already has a column {name!r}; derive it under another name"
            )
        reader = Interpreter(table, text)
        values, condition = reader.run()
        if isinstance(values, Column):
            labelled = values.name in table.origin.codebook.values
            padded = any(re.match(r"0\d", label) for label in table.levels(values.name).labels)
            values = (
                reader.words(values)
                if labelled or padded or reader.is_text(values)
                else reader.number(values)
            )
        if (values := np.broadcast_to(values, len(table))).dtype.kind != "f":
            values = pd.array(values, dtype="str")
        table = table.with_column(name, values, category=condition or values.dtype.kind != "f")
    return table


def selected(table: Table, text: str) -> Flags:
    """The rows where a condition holds."""
    values = truth(table, text)
    if np.isnan(values).any():
        table.notes.append(
            f"{text!r} is blank for {table.rows(np.isnan(values))}, which are left out"
        )
    if not (values == 1).any():
        raise SteelyardError(f"{text!r} holds in no row of {table.name}")
    return values == 1


def truth(table: Table, text: str) -> Floats:
    """A condition in each row: 1, 0, or NaN where it is blank."""
    reader = Interpreter(table, text)
    return np.broadcast_to(reader.condition(reader.run()[0]), len(table))


def computed(table: Table, text: str, part: ast.expr) -> Floats:
    """The numbers that one part of `parsed(text)` gives."""
    reader = Interpreter(table, text)
    return np.broadcast_to(reader.number(reader.run(part)[0]), len(table))
