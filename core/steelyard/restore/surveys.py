"""Restoring a survey. Its calibrations are run again, and must give the saved weights."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from steelyard.context import Context
from steelyard.errors import SteelyardError
from steelyard.options import build
from steelyard.report.record import FROM_PYTHON
from steelyard.restore.saved import Entry, Saved, as_first_read, context_of
from steelyard.results import Result
from steelyard.steps.calibrate import step as calibrate
from steelyard.steps.calibrate.prepare import SettledGoals
from steelyard.steps.calibrate.targets import Goal, Target
from steelyard.steps.survey import Survey
from steelyard.study import make_step
from steelyard.tables.options import FileOptions
from steelyard.tables.origin import with_infinities
from steelyard.tables.read import read_table
from steelyard.tables.table import Table

# These are already in what was saved.
_SETTLED = {"data", "targets", "on", "frame", "population", "derive", "avoid", "previous"}
_SETTLED |= {"interviews", "id"}


def restore_survey(
    saved: Saved, chain: list[Entry], made_by: Result | None, notes: list[str]
) -> Survey:
    """`chain` is the steps that led to it, `made_by` gave their frame, and `notes` concern that."""
    file, state = chain[-1]["file"], chain[-1]["state"]
    stored, added = saved.table(file), list(state["columns"].values())
    weights = stored.numbers(added[-1])
    table = as_first_read(stored.only(c for c in stored.columns if c not in added), state["origin"])
    source: Result | Table = table
    for entry in chain:
        context, options = context_of(entry), _options(entry, file)
        context.inputs.append(table)
        if entry["do"] == "sample":
            survey = _sampled(saved, entry, options, table, made_by, notes, context)
        else:
            survey = _calibrated(saved, entry, options, source, context)
        survey.restored(entry, saved.report["inputs"])
        recodes = survey.microdata.recodes | entry["options"]["derive"]
        survey.microdata = attrs.evolve(survey.microdata, recodes=recodes)
        source = survey
    if not np.allclose(survey.weights, weights, rtol=1e-6, atol=1e-9 * np.abs(weights).max()):
        raise SteelyardError(f"{file} has been changed, and no longer gives its own weights")
    return survey


def _options(entry: Entry, file: str) -> dict[str, Any]:
    options = {k: v for k, v in entry["options"].items() if k not in _SETTLED and v != []}
    for key, value in options.items():
        if str(value).startswith(FROM_PYTHON):
            raise SteelyardError(
                f"its {key} was an object given from Python, which a folder cannot hold; pass on "
                f"the result itself, or read {file} with weight, which treats the weights as fixed"
            )
    return {key: with_infinities(value) for key, value in options.items()}


def _sampled(
    saved: Saved,
    entry: Entry,
    options: dict[str, Any],
    table: Table,
    made_by: Result | None,
    notes: list[str],
    context: Context,
) -> Survey:
    from steelyard.steps.sample.step import restore

    layout = {key: options.get(key) for key in ("area", "strata", "cluster")}
    step = make_step(entry["name"], {"do": "sample", "n": 1} | layout)
    return restore(
        attrs.evolve(step, method_name=options["method"]),
        made_by,
        table,
        partial(made_by.as_table, "frame") if made_by else _frame(entry, table, notes),
        entry,
        lambda key: saved.table(f"{entry['name']}_{key}.parquet").frame,
        context,
    )


def _calibrated(
    saved: Saved, entry: Entry, options: dict[str, Any], source: Result | Table, context: Context
) -> Survey:
    state = entry["state"]
    goals = [Goal(list(map(Target.stored, g["targets"])), g["of_sample"]) for g in state["goals"]]
    options = options | {"do": "calibrate", "targets": SettledGoals(goals)}
    if frame := state.get("frame"):
        options["frame"] = as_first_read(saved.table(frame["file"]), frame["origin"])
    # Its random stream is keyed by the name that it ran under.
    return calibrate.execute(make_step(entry["ran_as"], options), source, context)


def _frame(entry: Entry, table: Table, notes: list[str]) -> Callable[[], Table | None]:
    """The frame that was sampled, if it was a file and is still there unchanged."""

    @cache
    def load() -> Table | None:
        place, given = entry["state"]["frame"], entry["options"]["data"]
        table.notes += notes
        if not (place and Path(place["path"]).is_file()):
            return None
        settings = (given if isinstance(given, dict) else {}) | {"path": place["path"]}
        frame = read_table(build(FileOptions, settings, "the frame"), Path())
        if frame.origin.digest == place["sha256"]:
            return frame
        table.notes.append(f"{place['path']} has changed since it was sampled, so it is not used")
        return None

    return load
