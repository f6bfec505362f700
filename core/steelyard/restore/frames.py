"""Restoring a simulated frame."""

from functools import partial

import attrs

from steelyard.kinds import KINDS
from steelyard.report.record import as_described
from steelyard.restore.saved import Entry, Saved, as_first_read, context_of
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

    step = Step(entry["name"], KINDS["simulate"], None, None)
    frame = CurrentFrame(
        step, context_of(entry), None, [], partial(as_described, entry), table, None
    )
    frame.restored(entry, saved.report["inputs"])
    return frame
