"""Turning a results folder back into a survey, with its design and every calibration, or a frame.

The calibrations are run again on the saved rows, and must give the saved weights.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.context import Context
from steelyard.errors import SteelyardError
from steelyard.kinds import KINDS
from steelyard.options import build
from steelyard.report.display import Summary
from steelyard.report.folder import is_unchanged, read_report
from steelyard.report.record import FROM_PYTHON
from steelyard.results import Diagnostics, Result, StudyResult
from steelyard.steps.calibrate import step as calibrate
from steelyard.steps.calibrate.prepare import SettledGoals
from steelyard.steps.calibrate.targets import Goal, Target
from steelyard.steps.sample import step as sample
from steelyard.steps.simulate.step import CurrentFrame
from steelyard.steps.survey import Survey
from steelyard.study import Step, make_step
from steelyard.tables.levels import label_of
from steelyard.tables.options import FileOptions
from steelyard.tables.origin import Origin
from steelyard.tables.read import read_table
from steelyard.tables.table import Table

_Entry = dict[str, Any]
# These are already in what was saved.
_SETTLED = ("data", "targets", "on", "frame", "population", "derive", "avoid", "previous")


def restore(folder: Path) -> Result:
    """The last survey that the folder's report describes, and its last simulated frame."""
    report = read_report(folder)
    entries = {entry["name"]: entry for entry in report.get("steps", ()) if "state" in entry}
    frames = {
        entry["name"]: _simulated(folder, entry, report)
        for entry in report.get("steps", ())
        if entry["do"] == "simulate"
    }
    if frames and not entries:
        return list(frames.values())[-1]
    if not entries:
        raise SteelyardError(
            f"{folder} holds no survey: its last run neither sampled nor calibrated"
        )
    chain = [list(entries.values())[-1]]
    while chain[0]["source"] in entries:
        chain.insert(0, entries[chain[0]["source"]])
    made_by, notes = frames.get(chain[0]["source"]), []
    if made_by and not _unchanged(folder, file := _entry(report, made_by.name)["file"], report):
        notes.append(f"{folder / file} has changed since it was sampled, so it is not used")
        del frames[made_by.name]
        made_by = None
    try:
        survey = _replay(folder, chain, report, made_by, notes)
    except SteelyardError as error:
        raise SteelyardError(f"cannot restore the survey in {folder}: {error}") from error
    latest = list(frames.values())[-1:]
    return survey if latest in ([], [made_by]) else StudyResult([*latest, survey])


def _entry(report: dict[str, Any], name: str) -> _Entry:
    return next(entry for entry in report["steps"] if entry["name"] == name)


def _unchanged(folder: Path, file: str, report: dict[str, Any]) -> bool:
    return is_unchanged(folder / file, report["files"][file])


def _simulated(folder: Path, entry: _Entry, report: dict[str, Any]) -> CurrentFrame:
    """Its file is read only if it is used."""

    def table() -> Table:
        saved = read_table(FileOptions(path=str(folder / entry["file"])), Path())
        saved = _as_stored(saved, entry["frame"]["origin"])
        amounts = {name for name, category in saved.origin.derived.items() if not category}
        saved = attrs.evolve(saved, frame=saved.typed(amounts))
        if saved.origin.digest != report["files"][entry["file"]]:
            return saved
        origin = attrs.evolve(saved.origin, digest=entry["frame"]["digest"])
        return attrs.evolve(saved, origin=origin)

    def told() -> tuple[Summary, Diagnostics]:
        tables = {name: pd.DataFrame(rows) for name, rows in entry["diagnostics"].items()}
        return [entry["summary"]], tables

    step = Step(entry["name"], KINDS["simulate"], None, None)
    context = Context(Path(), entry["seed"], restore)
    frame = CurrentFrame(step, context, None, [], told, table, None)
    frame.restored(entry, report["inputs"])
    return frame


def _replay(
    folder: Path,
    chain: list[_Entry],
    report: dict[str, Any],
    made_by: CurrentFrame | None,
    notes: list[str],
) -> Survey:
    last = chain[-1]
    saved = read_table(FileOptions(path=str(folder / last["file"])), Path())
    columns = last["state"]["columns"]
    weights = saved.numbers(list(columns.values())[-1])
    table = _as_stored(
        saved.only(c for c in saved.columns if c not in columns.values()), last["state"]["origin"]
    )
    source: Result | Table = table
    for entry in chain:
        context = Context(Path(), entry["seed"], restore)
        context.inputs.append(table)
        options = {
            k: _numbers(v) for k, v in entry["options"].items() if k not in _SETTLED and v != []
        }
        for key in (key for key, value in options.items() if str(value).startswith(FROM_PYTHON)):
            raise SteelyardError(
                f"its {key} was an object given from Python, which a folder cannot hold; pass on "
                f"the result itself, or read {last['file']} with weight, which treats the weights "
                "as fixed"
            )
        if entry["do"] == "sample":
            layout = {k: options.get(k) for k in ("area", "strata", "cluster")}
            step = make_step(entry["name"], {"do": "sample", "n": 1} | layout)
            step = attrs.evolve(step, method_name=options["method"])
            survey = sample.restore(
                step,
                made_by,
                table,
                partial(made_by.as_table, "frame") if made_by else _frame(entry, table, notes),
                entry,
                partial(_stored, folder, entry["name"]),
                context,
            )
        else:
            state = entry["state"]
            goals = [
                Goal([Target.stored(t) for t in g["targets"]], g["of_sample"])
                for g in state["goals"]
            ]
            options |= {"do": "calibrate", "targets": SettledGoals(goals)}
            if "frame" in state:
                frame = read_table(FileOptions(path=str(folder / state["frame"]["file"])), Path())
                options["frame"] = _as_stored(frame, state["frame"]["origin"])
            # Its random stream is keyed by the name that it ran under.
            survey = calibrate.execute(make_step(entry["ran_as"], options), source, context)
        survey.restored(entry, report["inputs"])
        survey.microdata = attrs.evolve(
            survey.microdata, recodes=survey.microdata.recodes | entry["options"]["derive"]
        )
        source = survey
    if not np.allclose(survey.weights, weights, rtol=1e-6, atol=1e-9 * np.abs(weights).max()):
        raise SteelyardError(
            f"{last['file']} has been changed, and no longer gives its own weights"
        )
    return survey


def _stored(folder: Path, step: str, key: str) -> pd.DataFrame:
    return read_table(FileOptions(path=str(folder / f"{step}_{key}.parquet")), Path()).frame


def _as_stored(table: Table, origin: dict[str, Any]) -> Table:
    for name, order in origin["orders"].items():  # most formats forget the order of categories
        levels, labels = table.levels(name, as_codes=True), [label_of(value) for value in order]
        cells = pd.Categorical.from_codes(levels.codes, levels.labels)
        table.frame[table.columns[table.column(name)]] = cells.set_categories(
            list(dict.fromkeys(labels + levels.labels))
        )
    return attrs.evolve(
        table, origin=attrs.evolve(Origin.restored(origin, table.name), digest=table.origin.digest)
    )


def _numbers(value: Any) -> Any:
    """JSON holds infinity as text."""
    if isinstance(value, list):
        return [_numbers(item) for item in value]
    return float(value) if value in ("inf", "-inf") else value


def _frame(entry: _Entry, table: Table, notes: list[str]) -> Callable[[], Table | None]:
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
