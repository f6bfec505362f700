"""What a results folder holds for a chain of steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from steelyard.errors import UsageError
from steelyard.report.folder import Contents, Output
from steelyard.report.record import record

if TYPE_CHECKING:
    from steelyard.results import State, StepResult


def contents_of(steps: Sequence[StepResult], format: str) -> Contents:
    last = {step.name: step for step in steps}  # a chain made in Python may repeat a name
    names = {
        step: step.name if step is last[step.name] else f"{step.name}_{k}"
        for k, step in enumerate(steps, 1)
    }
    files: list[tuple[str, Output]] = []
    entries = []
    for step, name in names.items():
        file = f"{name}.{format}"
        files.append((file, step.output(typed=format != "csv")))
        files += [(f"{name}_{key}.{format}", table) for key, table in step.extras().items()]
        entry = {"name": name, "file": file, "source": step.source and names[step.source]}
        if state := step.state():
            entry["state"] = _stored(state, name, files)
        entries.append(step.entry() | entry)
    if len(dict(files)) < len(files):
        raise UsageError("two steps would write files of the same name; rename one")
    inputs = [entry for step in steps for entry in step.input_entries()]
    return Contents(
        dict(files),
        record(steps[-1].seed, inputs, steps=entries),
        [table for step in steps for table in step.inputs],
    )


def _stored(state: State, name: str, files: list[tuple[str, Output]]) -> Any:
    """A state's facts. Its tables are added to `files`."""
    files += [(f"{name}_{key}.parquet", Output(table)) for key, table in state.tables.items()]
    if not state.frame:
        return state.facts
    frame, file = state.frame.frame, f"{name}_frame.parquet"
    files.append((file, Output(frame)))
    return state.facts | {"frame": {"file": file, "origin": state.frame.origin.stored(frame)}}
