"""The totals that tables must meet, and which cells count towards each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from steelyard.errors import listing
from steelyard.numerics import Floats, Integers, frozen, vector_kernel
from steelyard.steps.balance.grid import Grid
from steelyard.steps.balance.layout import Axis, Layout, Long
from steelyard.steps.balance.sheet import Sheet

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@attrs.frozen(eq=False)
class Term:
    """The cells of one table count, times `sign`, towards the totals `ids` (-1: none).

    `ids` is indexed by the cells' coordinates on `axes`, or else lines up with `places`.
    """

    table: int
    axes: tuple[int, ...]
    ids: Integers
    sign: int = 1
    places: Integers | None = None


@attrs.frozen(eq=False)
class Family:
    """Totals of one kind, such as the rows'."""

    noun: str
    axes: tuple[Axis, ...]  # whose crossed labels name the totals
    terms: tuple[Term, ...]
    totals: Floats
    se: Floats | None = None
    identity: bool = False  # two sums must be equal, so each total is 0

    def labels(self, ids: Integers) -> list[str]:
        codes = np.unravel_index(ids, tuple(map(len, self.axes)))
        names = [axis.named(own.tolist()) for axis, own in zip(self.axes, codes, strict=True)]
        return list(map("*".join, zip(*names, strict=True)))


def margin(layout: Layout, axes: tuple[int, ...], totals: Floats, se: Floats | None) -> Family:
    own = tuple(layout.axes[k] for k in axes)
    shape = tuple(map(len, own))
    term = Term(0, axes, np.arange(math.prod(shape)).reshape(shape))
    return Family("*".join(axis.name for axis in own), own, (term,), totals, se)


@attrs.frozen(eq=False)
class Sums:
    """By total: what the cells add, and what they take away."""

    added: Floats
    taken: Floats
    all_positive: bool  # every cell is above zero

    @property
    def net(self) -> Floats:
        return self.added - self.taken

    @property
    def gross(self) -> Floats:
        return self.added + self.taken


class System:
    """The cells of all the tables in a row, and the totals of all the families likewise."""

    def __init__(self, layouts: Sequence[Layout], families: Sequence[Family], cells: Floats):
        self.layouts, self.families, self.cells = layouts, families, cells
        self.starts = np.cumsum([0, *(len(layout.cells) for layout in layouts)])
        self.firsts = np.cumsum([0, *(len(family.totals) for family in families)])
        self.totals = np.concatenate([family.totals for family in families])
        self.se = np.concatenate(
            [np.zeros(len(f.totals)) if f.se is None else f.se for f in families]
        )

    def _terms(self) -> list[tuple[Term, int]]:
        pairs = zip(self.families, self.firsts.tolist(), strict=False)
        return [(term, first) for family, first in pairs for term in family.terms]

    @cached_property
    def grid(self) -> Grid | None:
        terms, layout = self._terms(), self.layouts[0]
        if len(self.layouts) > 1 or isinstance(layout, Long):
            return None
        if any(term.places is not None or term.ids.min() < 0 for term, _ in terms):
            return None
        if len(layout.axes) == 2 and any(len(term.axes) > 1 for term, _ in terms):
            return None
        return Grid.of(layout, [(t.axes, t.ids + first, t.sign) for t, first in terms])

    @cached_property
    def matrix(self) -> csr_array:
        """Totals by cells, with entries only for the cells that are not zero."""
        from scipy.sparse import coo_array

        parts = []
        for k, layout in enumerate(self.layouts):
            own = self.cells[self.starts[k] : self.starts[k + 1]]
            filled: Integers = np.flatnonzero(own).astype(np.int32)
            coordinates = layout.coordinates(filled)
            for term, first in self._terms():
                if term.table != k:
                    continue
                if term.places is None:
                    places, ids = filled, term.ids[tuple(coordinates[a] for a in term.axes)]
                else:
                    places, ids = term.places, np.where(own[term.places] != 0, term.ids, -1)
                if ids.min(initial=0) < 0:
                    places, ids = places[ids >= 0], ids[ids >= 0]
                parts.append(
                    (term.sign, ids.astype(np.int32) + first, places + int(self.starts[k]))
                )
        signs, rows, columns = zip(*parts, strict=True)
        entries = np.repeat(np.array(signs, dtype=float), list(map(len, rows)))
        where = np.concatenate(rows, dtype=np.int32), np.concatenate(columns, dtype=np.int32)
        matrix = coo_array((entries, where), (len(self.totals), len(self.cells))).tocsr()
        matrix.eliminate_zeros()  # a cell on the diagonal is on both sides of its account
        return matrix

    def sums(self, cells: Floats) -> Sums:
        if self.grid:
            (added, taken), others = self.grid.sums(cells, len(self.totals))
            return Sums(added, taken, not others)
        matrix, (added, taken) = self.matrix, np.empty((2, len(self.totals)))
        _add_up(matrix.indptr, matrix.indices, matrix.data, frozen(cells), added, taken)
        return Sums(added, taken, bool(cells.min(initial=1) > 0))

    def split(self, ids: Integers) -> list[tuple[Family, Integers]]:
        """Sorted ids by family, as numbered within each."""
        cuts = np.searchsorted(ids, self.firsts)
        parts = zip(self.families, self.firsts, cuts, cuts[1:], strict=False)
        return [(family, ids[a:b] - first) for family, first, a, b in parts if a < b]

    def named(self, ids: Integers, most: int = 8) -> str:
        """`rows A and B, and column C`."""
        parts = []
        for family, own in self.split(np.sort(ids)):
            noun = family.noun
            if len(own) > 1 and noun in ("row", "column", "account", "product", "block"):
                noun += "s"
            parts.append(f"{noun} {listing(family.labels(own[:most]), most, len(own))}")
        return ", and ".join(parts)

    def by_table(self, places: Integers) -> list[tuple[Layout, Integers]]:
        """Cells by table, as numbered within each."""
        parts = zip(self.layouts, self.starts, self.starts[1:], strict=False)
        return [(layout, places[(a <= places) & (places < b)] - a) for layout, a, b in parts]

    def named_cells(self, places: Integers) -> str:
        return ", and ".join(
            layout.named(own) + f" of {layout.name}" * (len(self.layouts) > 1)
            for layout, own in self.by_table(places)
            if len(own)
        )

    def dressed(self, cells: Floats, totals: bool = True) -> list[Any]:
        """Each table with these cells, as the kind that the user gave, and perhaps blank totals."""
        tables = []
        for layout, own in zip(self.layouts, np.split(cells, self.starts[1:-1]), strict=True):
            dress = layout.dress
            if not totals and isinstance(dress, Sheet):
                dress = partial(dress, totals=False)
            tables.append(dress(layout.shaped(own)))
        return tables


@vector_kernel
def _add_up(
    indptr: Integers, indices: Integers, signs: Floats, cells: Floats, added: Floats, taken: Floats
) -> None:
    for i in range(len(added)):
        up = down = 0.0
        for k in range(indptr[i], indptr[i + 1]):
            entry = signs[k] * cells[indices[k]]
            up += 0.0 if entry < 0 else entry  # NaN stays NaN
            down -= entry if entry < 0 else 0.0
        added[i], taken[i] = up, down
