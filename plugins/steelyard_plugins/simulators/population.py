"""One replicate's agents, as rows of arrays; and how they come and go."""

from __future__ import annotations

import attrs
import numpy as np
from numpy.typing import NDArray

import steelyard as sy
from steelyard_plugins.simulators.draws import Codes


@attrs.define(eq=False)
class Population:
    problem: sy.SimulationProblem
    state: Codes  # `problem.parents` by agents
    psu: sy.Integers
    visits: dict[int, NDArray[np.uint16]]  # by variable whose history is used
    groups: NDArray[np.int32]  # by agent: its groups for messages and last its PSU, numbered on
    alive: sy.Flags | None = None
    places: sy.Integers | None = None
    tilts: dict[int, sy.Floats] = attrs.Factory(dict)
    moved: dict[int, sy.Floats] = attrs.Factory(dict)
    warnings: set[str] = attrs.Factory(set)

    @property
    def values(self) -> Codes:
        return self.state[: len(self.problem.variables)]

    def __len__(self) -> int:
        return len(self.psu)

    def agents(self, households: sy.Integers) -> sy.Integers:
        return households if self.places is None else self.places[households]

    def spread(self, values: np.ndarray, unlisted: float) -> np.ndarray:
        """From values by household to values by agent."""
        if self.places is None:
            return values
        found = np.full(len(self), unlisted, dtype=values.dtype)
        found[self.places] = values
        return found

    def starts(self) -> sy.Integers:
        """Where each PSU's agents begin, and the last end."""
        return np.searchsorted(
            self.psu, np.arange(len(self.problem.area) + 1, dtype=self.psu.dtype)
        )

    def sizes(self) -> sy.Integers:
        """The living agents of each PSU."""
        starts = self.starts()
        return np.diff(starts if self.alive is None else np.append(0, self.alive.cumsum())[starts])

    def fill_blanks(self, rows: list[int], rng: np.random.Generator) -> None:
        """What was never seen is copied from a donor: the same one, as far as it has values."""
        blank = self.state[rows] == self.problem.BLANK
        needy = np.flatnonzero(blank.any(axis=0))
        uniform, whole = rng.random(len(needy)), ~blank.any(axis=0)
        for row, own in zip(rows, blank, strict=True):
            agents, able = needy[own[needy]], whole if whole.mean() > 0.5 else ~own
            donors = self.donors(self.psu[agents], able, uniform[own[needy]])
            self.state[row, agents] = self.state[row, donors]
            if row in self.visits:
                self.visits[row][agents, self.state[row, agents]] = 1

    def donors(self, psus: sy.Integers, able: sy.Flags, uniform: sy.Floats) -> sy.Integers:
        """A random able agent from each of these PSUs, or else its area, or else anywhere."""
        pool, area = np.flatnonzero(able), self.problem.area
        first, end = np.zeros(len(psus), dtype=np.int64), np.full(len(psus), len(pool))
        for among, own in ((area[self.psu[pool]], area[psus]), (self.psu[pool], psus)):
            low, high = np.searchsorted(among, own), np.searchsorted(among, own, "right")
            first, end = np.where(high > low, low, first), np.where(high > low, high, end)
        return pool[first + (uniform * (end - first)).astype(np.int64)]

    def enter(self, psus: sy.Integers, donors: sy.Integers) -> None:
        """Add unlisted agents to these PSUs, which rise: copies of donors, without their past."""
        assert self.alive is not None
        at = np.searchsorted(self.psu, psus, "right")
        order, new = np.insert(np.arange(len(self)), at, donors), at + np.arange(len(at))
        places = np.arange(len(self)) if self.places is None else self.places
        self.places = places + np.searchsorted(at, places, "right")
        self.state = self.state.take(order, axis=1)
        if len(self.groups):
            self.groups = self.groups.take(order, axis=1)
            self.groups[-1, new] += psus - self.psu[donors]
        self.psu, self.alive = np.insert(self.psu, at, psus), np.insert(self.alive, at, True)
        self.visits = {v: visits.take(order, axis=0) for v, visits in self.visits.items()}
        self.restart(new, new)

    def restart(self, agents: sy.Integers, donors: sy.Integers) -> None:
        """Let these agents move on from their donors' values, with no past before those."""
        count = len(self.values)
        self.state[:count, agents] = self.state[-count:, agents] = self.state[:count, donors]
        for v, visits in self.visits.items():
            visits[agents] = 0
            visits[agents, self.state[v, agents]] = 1
