"""Running steps in order."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from steelyard.activity import working
from steelyard.context import Context
from steelyard.errors import SteelyardError
from steelyard.results import Result, StepResult, StudyResult
from steelyard.steps.survey import Survey
from steelyard.study import Step
from steelyard.tables.matrix import is_array


def new_context(folder: Path, seed: int | None) -> Context:
    return Context(folder, seed, _restore)


def _restore(folder: Path) -> Result:
    from steelyard.restore import restore  # it imports every step

    return restore(folder)


def run_steps(steps: Sequence[Step], folder: Path, seed: int | None) -> StudyResult:
    context = new_context(folder, seed)
    return StudyResult([run_step(step, context) for step in steps])


def run_step(step: Step, context: Context) -> StepResult:
    with working(step.name):
        result = import_module(step.kind.module).execute(step, _data_for(step, context), context)
    context.results[step.name] = result
    return result


def _data_for(step: Step, context: Context) -> Any:
    """What the step names, or else the latest output of the kind that it takes."""
    if step.kind.takes == "table" and is_array(step.data):
        return step.data
    if step.data is not None:
        return context.resolve(step.data, "data")
    takes = step.kind.takes
    for result in reversed(context.results.values()):
        if step.kind.accepts(result.steps()[-1].kind):
            return result
        if takes == "frame" and isinstance(result, Survey) and (frame := result.microdata.frame()):
            return frame
    raise SteelyardError(f"{step.name} needs data: no step before it gives a {step.kind.takes}")
