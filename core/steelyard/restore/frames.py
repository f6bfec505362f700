"""Restoring a simulated frame."""

import attrs
import pandas as pd

from steelyard.kinds import KINDS
from steelyard.report.display import Summary
from steelyard.restore.saved import Entry, Saved, as_first_read, context_of
from steelyard.results import Diagnostics
from steelyard.steps.simulate.step import CurrentFrame
from steelyard.study import Step
from steelyard.tables.table import Table


def restore_frame(saved: Saved, entry: Entry) -> CurrentFrame:
    """Its file is read only if it is used."""

    def table() -> Table:
        found = as_first_read(saved.table(entry["file"]), entry["frame"]["origin"])
        amounts = {name for name, category in found.origin.derived.items() if not category}
        found = attrs.evolve(found, frame=found.typed(amounts))
        if found.origin.digest != saved.report["files"][entry["file"]]:
            return found
        origin = attrs.evolve(found.origin, digest=entry["frame"]["digest"])
        return attrs.evolve(found, origin=origin)

    def told() -> tuple[Summary, Diagnostics]:
        tables = {name: pd.DataFrame(rows) for name, rows in entry["diagnostics"].items()}
        return [entry["summary"]], tables

    step = Step(entry["name"], KINDS["simulate"], None, None)
    frame = CurrentFrame(step, context_of(entry), None, [], told, table, None)
    frame.restored(entry, saved.report["inputs"])
    return frame
