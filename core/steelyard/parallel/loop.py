"""The one loop over blocks of independent work: here, on local workers, or on a cluster."""

from __future__ import annotations

import contextlib
import functools
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextvars import ContextVar
from typing import Any, TypeVar

from steelyard.activity import working
from steelyard.errors import SteelyardError
from steelyard.parallel.shipping import Parcel, pack, unpack
from steelyard.parallel.workers import CHOSEN, submit

_Outcome = TypeVar("_Outcome")
_Work = Callable[[range], _Outcome]
_MOST_LOSSES = 3  # of workers, with no block finished in between
_INSIDE = ContextVar("inside a block", default=False)


def blocks(
    work: _Work[_Outcome], count: int, size: int, what: str, start: int = 0
) -> Iterator[_Outcome]:
    """Call `work` on each run of `size` numbers from `start` to `count`; yield outcomes in order.

    `work` may be sent to other processes. So that their number cannot change a result, `size` must
    not depend on it, and `work` must key its randomness by the numbers that it is given.
    """
    runs = [range(first, min(first + size, count)) for first in range(start, count, size)]
    if _INSIDE.get():
        yield from map(work, runs)
        return
    jobs, client = CHOSEN.get()
    here = len(runs) < 2 or (jobs == 1 and not client)
    outcomes = (alone(work, run) for run in runs) if here else _spread(work, runs, jobs, client)
    with contextlib.closing(outcomes), working(what, count - start) as activity:
        for run, outcome in zip(runs, outcomes, strict=True):
            activity.done += len(run)
            yield outcome


def block_size(numbers: int) -> int:
    """How many items of about so many numbers each make a block."""
    return min(max(250_000 // max(numbers, 1), 1), 50)


def alone(work: _Work[_Outcome], run: range) -> _Outcome:
    """Do one block on one thread, since the number of threads can change the last digits."""
    import scipy.linalg  # noqa: F401  # loaded now, so that its threads are limited too

    token = _INSIDE.set(True)
    try:
        with _libraries(len(sys.modules)).limit(limits=1):
            return work(run)
    finally:
        _INSIDE.reset(token)


@functools.lru_cache(1)
def _libraries(_modules: int) -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _remotely(parcel: Parcel, name: str, run: range) -> tuple[Any, SteelyardError | None]:
    """A refusal is sent back like an outcome, so that the first in order is the one raised."""
    try:
        with working("a worker's block", shown=False):
            return alone(unpack(parcel, name), run), None
    except SteelyardError as error:
        return None, error


def _received(parcel: Parcel, name: str, runs: Sequence[range], jobs: int, client: Any) -> Any:
    outcomes = submit(_remotely, [(parcel, name, run) for run in runs], jobs, client, parcel)
    try:
        for outcome, error in outcomes:
            if error:
                raise error
            yield outcome
    finally:
        with warnings.catch_warnings(action="ignore"):  # of blocks left unread
            outcomes.close()


def _spread(work: _Work[_Outcome], runs: Sequence[range], jobs: int, client: Any) -> Any:
    parcel, name = pack(work)
    done = losses = 0
    while done < len(runs):
        try:
            for outcome in _received(parcel, name, runs[done:], jobs, client):
                done, losses = done + 1, 0
                yield outcome
        except SteelyardError:
            raise
        except Exception as error:
            lost = isinstance(error, BrokenExecutor | CancelledError) or client
            if not lost:
                raise
            if (losses := losses + 1) > _MOST_LOSSES:
                raise SteelyardError(
                    f"the workers keep failing at number {runs[done].start + 1:,} and after "
                    f"({type(error).__name__}: {str(error).partition(chr(10))[0][:200]}); they may "
                    "lack memory, or Steelyard and its plugins, or a method may crash them: try "
                    "without jobs or scheduler"
                ) from error
