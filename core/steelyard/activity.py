"""What is being worked on, and the line that shows it once the work has taken a moment.

Code only says what it does. A thread draws the line, so it moves during compiled loops too.
"""

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

import attrs

_Item = TypeVar("_Item")
_PATIENCE = 0.7  # seconds before anything is shown
_TICK = 0.15


@attrs.define(eq=False)
class Activity:
    what: str
    total: int | None = None
    done: int = 0
    started: float = attrs.Factory(time.monotonic)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.activities: list[Activity] = []  # outermost first


_HERE = _Thread()


@contextlib.contextmanager
def working(what: str, total: int | None = None, *, shown: bool = True) -> Iterator[Activity]:
    """Name a stretch of work, for a terminal or a notebook to show if it lasts. A log gets nothing.

    With a `total`, add to the activity's `done` as the work goes.
    """
    activities, activity = _HERE.activities, Activity(what, total)
    outermost = not activities
    activities.append(activity)
    try:
        if outermost and shown and _watched():
            with _drawing(activities):
                yield activity
        else:
            yield activity
    finally:
        if activity in activities:  # with it go the loops inside that an error left unfinished
            del activities[activities.index(activity) :]


def progress(items: Iterable[_Item], what: str) -> Iterator[_Item]:
    """The items again, counted on the progress line."""
    with working(what, len(items) if isinstance(items, Sized) else None) as activity:
        for item in items:
            yield item
            activity.done += 1


def _watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


@contextlib.contextmanager
def _drawing(activities: list[Activity]) -> Iterator[None]:
    over = threading.Event()

    def draw() -> None:
        if over.wait(_PATIENCE):
            return
        from tqdm import tqdm

        show = tqdm.status_printer(sys.stderr)
        while not over.is_set():
            show(_line(list(activities)))
            over.wait(_TICK)
        show("")
        sys.stderr.write("\r")

    thread = threading.Thread(target=draw, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def _line(activities: list[Activity]) -> str:
    """The activities that have lasted, down to the first that counts its items."""
    from tqdm import tqdm

    now, width = time.monotonic(), shutil.get_terminal_size().columns - 1
    words = []
    for activity in activities:
        if (taken := now - activity.started) < 2 * _TICK:
            break
        words.append(activity.what)
        if (activity.total or activity.done) > 1:
            name = ": ".join(words)
            return tqdm.format_meter(activity.done, activity.total, taken, width, name, unit="")
    taken = now - activities[0].started if activities else 0
    return f"{': '.join(words)} [{tqdm.format_interval(taken)}]"[-width:]
