"""What a balancer is given, and what it may give back."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from steelyard.numerics import Floats
from steelyard.steps.balance.grid import Grid
from steelyard.steps.balance.network import Network
from steelyard.steps.balance.system import Sums, System

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@attrs.frozen(eq=False)
class BalancingProblem:
    """Change `cells` so that `constraints @ cells` is `totals`, within relative `tolerance`.

    Zeros must stay zero, and no cell may change sign unless `flip_signs`. Fixed cells are zeros
    here, and are already taken off the totals.
    """

    cells: Floats
    totals: Floats
    tolerance: float
    se: Floats  # each total's standard error; 0 for one that must be met
    flip_signs: bool
    data: Mapping[str, Floats]  # the tables that the method's options name, cell by cell
    start: Sums  # of `cells`
    examined: bool  # the core has looked for a reason why there is no answer, and found none
    _system: System
    _held: Floats  # the absolute sum of each total's fixed cells

    @property
    def constraints(self) -> csr_array:
        """Totals by cells, with entries of 1 and -1."""
        return self._system.matrix

    @property
    def grid(self) -> Grid | None:
        """The same without a matrix, if the totals are margins of one array."""
        return self._system.grid

    @cached_property
    def network(self) -> Network | None:
        """The same as a flow between totals, if no cell counts towards more than two."""
        return Network.of(self._system, self.cells, self.totals, self.se == 0)

    def sums(self, cells: Floats) -> Sums:
        return self._system.sums(cells)

    def scales(self, gross: Floats) -> Floats:
        """What each total's miss is measured against, given the absolute sum of its cells."""
        return np.maximum(np.maximum(gross, np.abs(self.totals)) + self._held, 1e-300)

    def misses(self, sums: Sums) -> Floats:
        """Each sure total's relative miss."""
        return np.abs(sums.net - self.totals) / self.scales(sums.gross) * (self.se == 0)


@attrs.frozen(eq=False)
class Balanced:
    """An answer that says more than its cells."""

    cells: Floats
    facts: Mapping[str, Any] = attrs.Factory(dict)  # numbers about the search, for the report
    note: str = ""  # a few words for the summary
    standard_errors: Floats | None = None  # of each cell
    warnings: tuple[str, ...] = ()
