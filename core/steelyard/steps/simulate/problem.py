"""What a simulator is given, and what it may give back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Protocol

import attrs
import numpy as np
from numpy.typing import NDArray

from steelyard.errors import SteelyardError, suggestion
from steelyard.numerics import Flags, Floats, Integers
from steelyard.steps.simulate.totals import Control
from steelyard.tables.table import find_name

Codes = NDArray[np.uint8]
BLANK = 255
NOBODY: tuple[Integers, Codes] = np.empty(0, dtype=np.int64), np.empty(0, dtype=np.uint8)


@attrs.frozen(slots=False, eq=False)
class History:
    """The panel to learn from. Its rows are in order of household and then of wave."""

    values: Codes
    """The variables and then the static ones, by rows."""
    household: Integers
    wave: Integers
    alive: Flags
    """False in a row that says that its household is gone."""
    psu: Integers
    """-1 where it is not known. A PSU of the frame has the same number here."""
    groups: Sequence[Integers]
    """As the problem's `groups`."""

    @cached_property
    def pairs(self) -> Integers:
        """The rows that are followed by their household's row for the next wave."""
        same = self.household[1:] == self.household[:-1]
        return np.flatnonzero(same & (np.diff(self.wave) == 1) & self.alive[:-1])


@attrs.frozen(eq=False)
class Period:
    """One step. Besides the user's `periods`, there are waves missed and gaps filled."""

    label: str
    known: Mapping[int, tuple[Integers, Codes]] = attrs.Factory(dict)
    """By variable: the households whose value is known, in order, and those values."""
    controls: Mapping[int, Control] = attrs.Factory(dict)
    """By variable."""
    count: Control | None = None
    """The number of households, where unlisted ones may come and go."""


@attrs.frozen(eq=False)
class Lives:
    """By household, in steps: it exists from `born` to `certain`, and not from `gone` on."""

    born: Integers
    certain: Integers
    gone: Integers


@attrs.frozen(eq=False)
class Declared:
    """Probabilities that the user gave for one variable."""

    parents: Sequence[int]
    """As numbered by the problem's `parent`."""
    table: Floats
    """An axis for each parent and then the variable's. If only zeros were given, NaN elsewhere."""


@attrs.frozen(slots=False, eq=False)
class SimulationProblem:
    """Move every household through `periods`.

    Households are in order of area, PSU and id, whatever the order of the user's rows. Values are
    level codes, with `BLANK` for one never seen. Arrays are read-only.
    """

    BLANK = BLANK

    variables: Sequence[str]
    static: Sequence[str]
    labels: Sequence[Sequence[str]]
    """The levels of the variables and then of the static ones."""
    history: History
    values: Codes
    """The variables and then the static ones, by households: the last values seen."""
    seen: tuple[Integers, Codes]
    """Everything seen of these households before they move: each row's household, and values."""
    start: Integers
    """The step at which each household first moves."""
    psu: Integers
    """Each household's PSU; without any, its area."""
    area: Integers
    """Each PSU's area."""
    periods: Sequence[Period]
    lives: Lives | None = None
    """None if nothing says that households come or go."""
    priority: Floats | Literal["age"] | None = None
    """As the user gave it; `priorities` has the numbers for a step."""
    strict: bool = False
    """Whether those of lowest priority are to be moved alone, while that is enough."""
    groups: Sequence[Integers] = ()
    """By household, with -1 for a blank: each column or crossing that an option `reads`."""
    tables: Mapping[int, Declared] = attrs.Factory(dict)
    """By variable: what the method's option `tables` holds."""

    def __len__(self) -> int:
        return len(self.psu)

    @cached_property
    def sizes(self) -> list[int]:
        return [len(labels) for labels in self.labels]

    @cached_property
    def offsets(self) -> list[int]:
        """Where each variable's levels begin, and end, when all are laid end to end."""
        return np.cumsum([0, *self.sizes[: len(self.variables)]]).tolist()

    @cached_property
    def parents(self) -> list[str]:
        """What a variable may depend on: the variables, the static ones, the previous values."""
        return parent_names(self.variables, self.static)

    def variable(self, name: str, where: str) -> int:
        """The place of a variable that the option `where` names."""
        return variable_place(name, where, self.variables)

    def parent(self, name: str, child: str) -> int:
        """A name's place in `parents`. The child's own name means its previous value."""
        return parent_place(name, child, self.variables, self.static)

    def visits(self, variable: int) -> NDArray[np.uint16]:
        """Households by levels: how often each was seen there."""
        households, values = self.seen[0], self.seen[1][variable]
        size, seen = self.sizes[variable], values != BLANK
        found = np.bincount(households[seen] * size + values[seen], minlength=len(self) * size)
        return found.astype(np.uint16).reshape(-1, size)

    def fixed(self, step: int, variable: int) -> tuple[Integers, Codes]:
        """The households whose value at this step is known, or that have yet to start moving."""
        known = self.periods[step].known.get(variable, NOBODY)
        if step >= self._last_start:
            return known
        values = np.where(self.start > step, self.values[variable], np.uint8(BLANK))
        values[known[0]] = known[1]
        households = np.flatnonzero(values != BLANK)
        return households, values[households]

    def priorities(self, step: int, variable: int) -> Floats | None:
        """By household; a higher one is moved less by the control. None where all are equal."""
        if not isinstance(self.priority, str):
            return self.priority
        seen = self.start - 1
        for earlier, period in enumerate(self.periods[:step]):
            households = period.known.get(variable, NOBODY)[0]
            seen[households] = np.maximum(seen[households], earlier)
        return 1 / np.maximum(step - seen, 1)

    def listed(self, step: int) -> Flags:
        """The households that exist at this step, as far as the input says."""
        if self.lives is None:
            return np.ones(len(self), dtype=bool)
        return (self.lives.born <= step) & (step < self.lives.gone)

    def columns(self, psu: Integers, places: Integers | None) -> Integers:
        """Where each agent's probabilities are added up: unlisted entrants go by PSU, last."""
        if places is None:
            return np.arange(len(self))
        found = len(self) + psu.astype(np.int64)
        found[places] = np.arange(len(self))
        return found

    @cached_property
    def _last_start(self) -> int:
        return int(self.start.max())


def parent_names(variables: Sequence[str], static: Sequence[str]) -> list[str]:
    return [*variables, *static, *(f"previous_{name}" for name in variables)]


def variable_place(name: str, where: str, variables: Sequence[str]) -> int:
    if (found := _find(name, variables)) is None:
        raise SteelyardError(
            f"{where} has {name!r}, which is not under variables; {suggestion(name, variables)}"
        )
    return found


def parent_place(name: str, child: str, variables: Sequence[str], static: Sequence[str]) -> int:
    names = parent_names(variables, static)
    found = _find(name, names)
    if found is None:
        raise SteelyardError(
            f"{child} cannot depend on {name!r}, which is not under variables or static; "
            f"{suggestion(name, names)}"
        )
    return found + (len(variables) + len(static)) * (names[found] == child)


def _find(name: str, names: Sequence[str]) -> int | None:
    found = find_name(name, names)
    return None if found is None else names.index(found)


class Snapshot(Protocol):
    """One replicate after one step. The core is done with it before it asks for the next.

    It may also have `warnings`, each to follow the words "3 of 100 replicates".
    """

    @property
    def values(self) -> Codes:
        """Variables by agents, who are the problem's households and any unlisted entrants."""

    @property
    def alive(self) -> Flags | None:
        """None if all are."""

    @property
    def psu(self) -> Integers:
        """Each agent's, in rising order."""

    @property
    def places(self) -> Integers | None:
        """Each of the problem's households among the agents; None if there are no others."""

    @property
    def tilts(self) -> Mapping[int, Floats]:
        """By controlled variable, for the audit: groups by levels."""

    @property
    def moved(self) -> Mapping[int, Floats]:
        """By controlled variable, for the audit: the priority of each agent that was moved."""


@attrs.frozen(eq=False)
class Simulated:
    """A simulator's answer as futures to draw, from which the core also makes intervals."""

    replicate: Callable[[int, Floats | None], Iterator[Snapshot]]
    """Given a replicate's number, yields each step. At the last it adds each living agent's
    probabilities to the array, if there is one: all variables' levels by `problem.columns`. It
    must be picklable, and key its randomness by that number."""
    diagnostics: Mapping[str, Mapping[str, Any]] = attrs.Factory(dict)
    """Tables for the report, each as columns by name."""
    warnings: Sequence[str] = ()
