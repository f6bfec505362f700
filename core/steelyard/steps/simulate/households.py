"""The households to move: what was last seen of each, where it is, and what is known later."""

from __future__ import annotations

import attrs
import numpy as np

from steelyard.errors import SteelyardError, counted, listing
from steelyard.numerics import Flags, Integers
from steelyard.steps.simulate.inputs import Inputs
from steelyard.steps.simulate.problem import BLANK, Codes
from steelyard.steps.simulate.records import Records, last_of, merged


@attrs.frozen(eq=False)
class Households:
    """In order of id."""

    ids: Integers
    sources: list[Records]  # a row for each: the old households', and then the entrants'
    values: Codes
    seen: Records
    as_of: Integers  # the time last seen; for an entrant, its first
    entrant: Flags
    traits: dict[str, Integers]
    known: Records

    def among(self, ids: Integers) -> Integers:
        """The places of some of these households."""
        if ids is self.ids:
            return np.arange(len(ids))
        return np.searchsorted(self.ids, ids)


def households_of(inputs: Inputs, warnings: list[str]) -> Households:
    _refuse_returns([r for r in (inputs.history, inputs.frame, inputs.known) if r], inputs)
    own, seen = _framed(inputs, inputs.frame, warnings) if inputs.frame else _unframed(inputs)
    if (gone := ~seen.latest().alive).any():
        if gone.all():
            raise SteelyardError(f"{own.table.name}: no household is alive in its latest row")
        warnings.append(f"left out {counted(int(gone.sum()), 'household')} already gone")
        own = own.take(~gone)
        seen = seen.take(np.isin(seen.household, own.household))
    known, entrants = _known(inputs, own.household, warnings)
    ids, everything, count = own.household, seen, len(inputs.variables)
    if entrants:
        everything = merged([seen, *entrants])
        ids = everything.latest().household
    entrant = np.isin(ids, own.household, invert=True) if entrants else np.zeros(len(ids), bool)
    places = np.searchsorted(ids, everything.household) if len(ids) < len(everything.rows) else None
    values = np.array([last_of(row, BLANK, places) for row in everything.values])
    told = (everything.values[:count] != BLANK).any(axis=0)
    as_of = last_of(np.where(told, everything.time, -1), -1, places)
    traits = {name: last_of(codes, -1, places) for name, codes in everything.traits.items()}
    if inputs.frame:  # the frame says where a household is, even if the panel saw it later
        for name, codes in own.traits.items():
            traits[name][np.flatnonzero(~entrant)[codes >= 0]] = codes[codes >= 0]
    if (untold := entrant | (as_of < 0)).any():
        as_of = np.where(untold, everything.latest().time, as_of)
        values[:count, entrant] = BLANK
    _note_blanks(inputs, values, seen, entrant, warnings)
    return Households(ids, [own, *entrants], values, seen, as_of, entrant, traits, known)


def _unframed(inputs: Inputs) -> tuple[Records, Records]:
    """Each household's latest row before it moves, and all its rows until then."""
    history, first = inputs.history, inputs.periods[0]
    if not (earlier := history.time < first).any():
        raise SteelyardError(
            f"{history.table.name} has no row before {inputs.calendar.labels[first]}, the first "
            "of periods; periods are the times to move to, not their number"
        )
    if not earlier.all():
        # One that the panel first saw during the periods is not new; it waits until then.
        firsts = (np.diff(history.household, prepend=-1) != 0) & history.alive
        earlier |= firsts & (history.time <= inputs.periods[-1])
    seen = history.take(earlier)
    return seen.latest(), seen


def _framed(inputs: Inputs, frame: Records, warnings: list[str]) -> tuple[Records, Records]:
    """Each household's latest row of the frame, and all its rows of the frame and the history."""
    history, own, name = inputs.history, frame.latest(), frame.table.name
    if extra := len(frame.rows) - len(own.rows):
        warnings.append(
            f"{name} has {counted(extra, 'more row')} than households; each starts from its latest"
        )
    if (late := own.time > inputs.periods[-1]).any():
        raise SteelyardError(
            f"{name} has rows from after the last of periods, for "
            f"{own.named(late, inputs.options.id, inputs.options.time)}; add periods"
        )
    shared = history.take(
        (history.time < inputs.periods[0]) & np.isin(history.household, own.household)
    )
    if len(shared.rows):
        _note_strangers(inputs, shared.latest(), own, warnings)
    return own, merged([shared, frame])


def _note_strangers(inputs: Inputs, panel: Records, frame: Records, warnings: list[str]) -> None:
    """A panel and a frame that were numbered apart share ids, but not their households."""
    own, count = frame.take(np.isin(frame.household, panel.household)), len(inputs.variables)
    static = zip(inputs.static, panel.values[count:], own.values[count:], strict=True)
    differ = {name: (a != b) & (a != BLANK) & (b != BLANK) for name, a, b in static}
    for name, codes in own.traits.items():
        differ[name] = (codes != panel.traits[name]) & (np.minimum(codes, panel.traits[name]) >= 0)
    odd = int(np.any([np.zeros(len(own.rows)), *differ.values()], axis=0).sum())
    if odd > len(own.rows) / 3:
        names = [name for name, flags in differ.items() if flags.any()]
        warnings.append(
            f"{odd:,} of the {counted(len(own.rows), 'id')} that {own.table.name} shares with "
            f"{panel.table.name} differ in {listing(names)}; the same id is taken for the same "
            "household, so if the two were numbered apart, give the history ids of its own"
        )


def _refuse_returns(parts: list[Records], inputs: Inputs) -> None:
    if all(part.alive.all() for part in parts):
        return
    ended = np.full(max(part.household.max() for part in parts) + 1, len(inputs.calendar.times))
    for part in parts:
        np.minimum.at(ended, part.household[~part.alive], part.time[~part.alive])
    for part in parts:
        if (back := part.alive & (part.time >= ended[part.household])).any():
            raise SteelyardError(
                f"{part.table.name} has a row for {part.named(back, inputs.options.id)} after it "
                "is gone; ids are never reused, so give the new household one of its own"
            )


def _known(inputs: Inputs, ids: Integers, warnings: list[str]) -> tuple[Records, list[Records]]:
    """The rows in the periods, and each table's first rows of households that are new."""
    history, options = inputs.history, inputs.options
    parts, entrants = [], []
    later = history.take(history.time >= inputs.periods[0])
    for part in filter(None, [later, inputs.known]):
        name, of_history = part.table.name, part is later
        part = _in_periods(inputs, part, warnings)
        if not len(part.rows):
            parts.append(part)
            continue
        new = np.isin(part.household, ids, invert=True)
        first = np.diff(part.household, prepend=-1) != 0
        outside = np.isin(part.household, part.household[new & first & ~part.alive])
        if inputs.frame:
            outside |= new & np.isin(part.household, history.household)
        if of_history:
            warnings.append(f"{name} has rows in the periods, which are taken as known values")
        elif outside.any():
            warnings.append(
                f"{name}: left out {part.named(outside & first, options.id)}, not in the frame"
            )
        if (entering := new & first & ~outside).any():
            warnings.append(
                f"{name}: took {counted(int(entering.sum()), 'household')} that the frame lacks as "
                f"new ({part.named(entering, options.id)})"
            )
            entrants.append(part.take(entering))
            ids = np.union1d(ids, part.household[entering])
        parts.append(part.take(~outside))
    return merged(parts), entrants


def _in_periods(inputs: Inputs, part: Records, warnings: list[str]) -> Records:
    if (late := part.time > inputs.periods[-1]).any():
        warnings.append(
            f"{part.table.name}: left out {counted(int(late.sum()), 'row')} from after the last "
            "period"
        )
        part = part.take(~late)
    if (odd := np.isin(part.time, inputs.periods, invert=True)).any():
        times = [inputs.calendar.labels[time] for time in np.unique(part.time[odd])]
        raise SteelyardError(
            f"{part.table.name} has rows at {inputs.options.time} {listing(times)}, which is not "
            "among periods; add it there, or put rows from before the periods in the history"
        )
    return part


def _note_blanks(
    inputs: Inputs, values: Codes, seen: Records, entrant: Flags, warnings: list[str]
) -> None:
    never, older, absent = [], [], []
    latest = seen.latest().values
    for row, name in enumerate([*inputs.variables, *inputs.static]):
        if not (blank := np.count_nonzero(latest[row] == BLANK)):
            continue
        unseen = np.count_nonzero(values[row][~entrant] == BLANK)
        if unseen == latest.shape[1]:
            raise SteelyardError(
                f"no household of the frame has a value of {name}, in it or in the history; add "
                f"that column, or check that {inputs.options.id} is written alike in both"
            )
        never += [f"{name} ({unseen:,})"] * bool(unseen)
        if unseen and inputs.frame and not inputs.frame.table.find(name):
            absent.append(f"{inputs.frame.table.name} has no column {name}; check its spelling")
        older += [f"{name} ({blank - unseen:,})"] * bool(blank - unseen)
    warnings += absent
    if older:
        warnings.append(
            f"households with a blank in their latest row start from an earlier value: "
            f"{listing(older, 12)}"
        )
    if never:
        warnings.append(
            f"households that never had a value start from their neighbours': {listing(never, 12)}"
        )
