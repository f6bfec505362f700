"""Running a simulator: checking each replicate, and adding them up in memory that does not grow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import attrs
import numpy as np

from steelyard.interfaces import call
from steelyard.numerics import Floats, Integers
from steelyard.parallel.loop import blocks
from steelyard.steps.simulate.counting import Moments, counts_by, run_starts
from steelyard.steps.simulate.problem import BLANK, Simulated, SimulationProblem, Snapshot
from steelyard.steps.simulate.verify import broken, check_probabilities, check_snapshot

_MOST_TIERS = 10


@attrs.define(eq=False)
class Tally:
    """Sums over replicates. Counts are of all variables' levels, and last of the households."""

    replicates: int
    sums: Floats  # levels by households, and with turnover by each PSU's unlisted entrants
    lived: Floats | None  # by the same
    psus: Moments  # PSUs by counts, in the last period
    trend: Moments  # steps by counts
    audit: dict[tuple[str, int, int], Floats] = attrs.Factory(dict)  # by name, step and variable
    warnings: Counter[str] = attrs.Factory(Counter)  # in how many replicates each was given

    @classmethod
    def empty(cls, problem: SimulationProblem) -> Tally:
        levels, width = problem.offsets[-1], len(problem) + len(problem.area) * bool(problem.lives)
        psus, steps = (len(problem.area), levels + 1), (len(problem.periods), levels + 1)
        lived = np.zeros(width) if problem.lives else None
        return cls(0, np.zeros((levels, width)), lived, Moments.empty(psus), Moments.empty(steps))

    def note(self, key: tuple[str, int, int], values: np.ndarray) -> None:
        self.audit[key] = self.audit.get(key, 0.0) + values

    def absorb(self, other: Tally) -> None:
        self.replicates += other.replicates
        self.sums += other.sums
        self.warnings += other.warnings
        if self.lived is not None and other.lived is not None:
            self.lived += other.lived
        self.psus, self.trend = self.psus.joined(other.psus), self.trend.joined(other.trend)
        for key, values in other.audit.items():
            self.note(key, values)


@attrs.frozen(eq=False)
class Outcome:
    probabilities: Floats  # levels by households, given that the household exists
    alive: Floats | None  # None: 1 for all
    simulated: Simulated | None = None
    tally: Tally | None = None

    def expected(self, problem: SimulationProblem) -> Floats:
        """PSUs by all levels and then the number of households."""
        starts = run_starts(problem.psu, len(problem.area))[:-1]
        alive = np.ones(len(problem)) if self.alive is None else self.alive
        rows = [row if self.alive is None else row * alive for row in self.probabilities]
        found = np.column_stack([np.add.reduceat(row, starts) for row in [*rows, alive]])
        if self.tally and self.tally.lived is not None:
            unlisted = [self.tally.sums[:, len(problem) :], self.tally.lived[len(problem) :]]
            found += np.vstack(unlisted).T / self.tally.replicates
        return found


def run(
    method: Any, name: str, problem: SimulationProblem, replicates: int, rng: np.random.Generator
) -> Outcome:
    answer = call(name, method.simulate, problem, rng)
    if not isinstance(answer, Simulated):
        shapes = [(len(problem), size) for size in problem.sizes[: len(problem.variables)]]
        if not isinstance(answer, list | tuple) or list(map(np.shape, answer)) != shapes:
            raise broken(name, "did not give households by levels for each variable")
        alive = problem.listed(len(problem.periods) - 1).astype(float) if problem.lives else None
        outcome = Outcome(np.ascontiguousarray(np.hstack(answer).T, dtype=float), alive)
        check_probabilities(name, problem, outcome.probabilities, outcome.expected, None)
        return outcome
    # A block's sums are as large as the result, so a large frame has long blocks.
    size, tally = max(10, len(problem) // 20_000), None
    work = partial(_block, name, problem, answer)
    for part in blocks(work, replicates, size, "Drawing replicates"):
        if tally is None:
            tally = part
        else:
            tally.absorb(part)
        del part
    assert tally
    outcome = Outcome(*_averaged(problem, tally), answer, tally)
    last = len(problem.periods) - 1
    met = {v: tally.audit["met", last, v] / replicates for v in problem.periods[-1].controls}
    check_probabilities(name, problem, outcome.probabilities, outcome.expected, met)
    return outcome


def _averaged(problem: SimulationProblem, tally: Tally) -> tuple[Floats, Floats | None]:
    sums = tally.sums[:, : len(problem)]
    lived = None if tally.lived is None else tally.lived[: len(problem)]
    if lived is not None or tally.replicates > 1:
        sums /= tally.replicates if lived is None else np.maximum(lived, 1)
    never = np.empty(0, dtype=int) if lived is None else np.flatnonzero(lived == 0)
    for v, first in enumerate(problem.offsets[:-1]):
        own, last = sums[first : problem.offsets[v + 1]], problem.values[v, never]
        own[:, never] = np.where(last == BLANK, 1 / len(own), np.arange(len(own))[:, None] == last)
        households, values = problem.fixed(len(problem.periods) - 1, v)
        own[:, households] = np.arange(len(own))[:, None] == values
    return sums, None if lived is None else lived / tally.replicates


def snapshots(
    name: str, problem: SimulationProblem, simulated: Simulated, r: int, sums: Floats | None
) -> Iterator[Snapshot]:
    """A replicate's steps, with any crash turned into a refusal."""
    steps = iter(call(name, simulated.replicate, r, sums))
    for _ in problem.periods:
        if (snapshot := call(name, next, steps, None)) is None:
            raise broken(name, "stopped before the last period")
        yield snapshot


def _block(name: str, problem: SimulationProblem, simulated: Simulated, numbers: range) -> Tally:
    tally, edges = Tally.empty(problem), tiers(problem)
    for r in numbers:
        trend, warnings = [], set[str]()
        for step, now in enumerate(snapshots(name, problem, simulated, r, tally.sums)):
            period = problem.periods[step]
            by_psu = period is problem.periods[-1] or bool(period.controls or period.count)
            counts = _counts(name, problem, now, by_psu)
            for v, met in check_snapshot(name, problem, step, r, now, counts).items():
                tally.note(("met", step, v), met)
            for v, tilt in now.tilts.items():
                tally.note(("tilt", step, v), tilt)
            for v, priorities in now.moved.items():
                tally.note(("moved", step, v), by_tier(edges, priorities))
            warnings.update(getattr(now, "warnings", ()))
            trend.append(counts.sum(axis=0))
        tally.replicates += 1
        tally.warnings.update(warnings)
        tally.psus = tally.psus.joined(Moments.of(counts))
        tally.trend = tally.trend.joined(Moments.of(np.array(trend)))
        if tally.lived is not None:
            columns = problem.columns(now.psu, now.places)
            tally.lived += np.bincount(columns, now.alive, len(tally.lived))
    return tally


def _counts(name: str, problem: SimulationProblem, now: Snapshot, by_psu: bool) -> Integers:
    count = len(problem.variables)
    if now.values.dtype != np.uint8 or now.values.shape != (count, len(now.psu)):
        raise broken(name, "did not give a byte for each variable and agent")
    starts = run_starts(now.psu, len(problem.area)) if by_psu else np.array([0, len(now.psu)])
    counts = counts_by(now.values, problem.offsets, starts, now.alive)
    if counts[:, :-1].sum() != count * counts[:, -1].sum():
        raise broken(name, "gave a level that does not exist")
    return counts


def by_tier(edges: Floats, priorities: Floats) -> Integers:
    """How many of these priorities are in each class of `tiers`."""
    own = np.maximum(np.searchsorted(edges, priorities, "right") - 1, 0)
    return np.bincount(own, minlength=len(edges))


def tiers(problem: SimulationProblem) -> Floats:
    """The lowest priority of each class that the audit shows."""
    if problem.priority is None:
        return np.ones(1)
    if isinstance(problem.priority, str):
        oldest = len(problem.periods) - int(problem.start.min())
        return 1 / np.array([*range(1, min(oldest, _MOST_TIERS)), max(oldest, 1)])[::-1]
    found = np.unique(problem.priority)
    if len(found) <= _MOST_TIERS:
        return found
    return np.unique(np.quantile(problem.priority, np.arange(_MOST_TIERS) / _MOST_TIERS))
