"""Turning a results folder back into a survey, with its design and calibrations, or a frame."""

from pathlib import Path

from steelyard.activity import working
from steelyard.errors import SteelyardError
from steelyard.report.folder import read_report
from steelyard.restore.saved import Saved
from steelyard.restore.surveys import restore_survey
from steelyard.results import Result, StudyResult


def restore(folder: Path) -> Result:
    """The last survey that the folder's report describes, and its last simulated frame."""
    saved = Saved(folder, read_report(folder))
    frames = _frames(saved)
    surveys = {name: entry for name, entry in saved.entries.items() if "state" in entry}
    if frames and not surveys:
        return list(frames.values())[-1]
    if not surveys:
        raise SteelyardError(
            f"{folder} holds no survey: its last run neither sampled nor calibrated"
        )
    chain = [list(surveys.values())[-1]]
    while (source := chain[0]["source"]) in surveys:
        chain.insert(0, surveys[source])
    notes = []
    if source in frames and not saved.is_unchanged(file := saved.entries[source]["file"]):
        notes.append(f"{folder / file} has changed since it was sampled, so it is not used")
        del frames[source]
    try:
        with working(f"Restoring {folder.name}"):
            survey = restore_survey(saved, chain, frames.get(source), notes)
    except SteelyardError as error:
        raise SteelyardError(f"cannot restore the survey in {folder}: {error}") from error
    if not frames or list(frames)[-1] == source:
        return survey
    return StudyResult([*frames.popitem()[1].steps(), survey])


def _frames(saved: Saved) -> dict[str, Result]:
    simulated = {name: entry for name, entry in saved.entries.items() if entry["do"] == "simulate"}
    if not simulated:
        return {}
    from steelyard.restore.frames import restore_frame  # it loads the whole simulate step

    return {name: restore_frame(saved, entry) for name, entry in simulated.items()}
