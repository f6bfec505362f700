"""Every time that the input names, in order, and each row's place among them."""

from collections.abc import Mapping

import attrs
import numpy as np

from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Floats, Integers
from steelyard.steps.simulate.options import SimulateOptions
from steelyard.steps.simulate.times import times_of
from steelyard.tables.levels import label_of
from steelyard.tables.table import Table

MOST_TIMES = 5000


@attrs.frozen(eq=False)
class Calendar:
    """Elsewhere a time is a place in `times`. The first is before everything."""

    times: Floats
    labels: list[str]  # one for each of those
    places: dict[str, int]  # of every spelling
    periods: list[int]
    dated: bool  # False for a frame that does not say when it was true


def read_calendar(
    options: SimulateOptions, tables: Mapping[str, Table], targets: Table | None
) -> tuple[Calendar, dict[str, Integers]]:
    """Also the time of each row of the history, the frame and the known values, by role."""
    clocks = {
        role: table.groups([options.time], "time")
        for role, table in tables.items()
        if role == "history" or table.find(options.time)
    }
    found = {label: tables[role].name for role, own in clocks.items() for label in own.labels}
    if targets and targets.find(options.time):
        found |= dict.fromkeys(targets.crossed([options.time]).labels, targets.name)
    calendar = _calendar(options, found, "frame" in clocks or "frame" not in tables)
    times = {
        role: np.array([calendar.places[label] for label in own.labels])[own.codes]
        for role, own in clocks.items()
    }
    first, last, waves = calendar.periods[0], calendar.periods[-1], times["history"]
    undated = {
        "frame": (waves[waves < first].max(initial=0), f"one step before {calendar.labels[first]}"),
        "known": (last, f"of {calendar.labels[last]}"),
    }
    for role, table in tables.items():
        if role not in clocks:
            time, when = undated[role]
            times[role] = np.full(len(table), time)
            table.notes.append(
                f"{table.name} has no column {options.time}, so it is taken to be {when}"
            )
    return calendar, times


def _calendar(options: SimulateOptions, found: dict[str, str], dated: bool) -> Calendar:
    """`found` has each label, with the table that it is in."""
    wanted = [label_of(period) for period in options.periods]
    if len(found) + len(wanted) > MOST_TIMES:
        raise SteelyardError(
            f"{options.time} and periods have over {MOST_TIMES:,} different times; give each row "
            "its wave, not its day"
        )
    clock = times_of(found | dict.fromkeys(wanted, "periods"))
    times = np.array([-np.inf, *sorted(set(clock.values()))])
    places = {label: int(np.searchsorted(times, time)) for label, time in clock.items()}
    spellings = {place: label for label, place in reversed(places.items())}
    periods = [places[label] for label in wanted]
    if (np.diff(periods) <= 0).any():
        raise SteelyardError(f"periods must rise, each given once, but are {listing(wanted, 12)}")
    labels = [spellings.get(place, "") for place in range(len(times))]
    return Calendar(times, labels, places, periods, dated)
