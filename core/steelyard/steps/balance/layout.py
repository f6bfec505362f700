"""A table to balance, as a flat array of cells that knows where each one stands."""

from __future__ import annotations

import abc
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.errors import SteelyardError, counted, listing
from steelyard.numerics import Floats, Integers
from steelyard.tables.levels import label_of, loose
from steelyard.tables.matching import loose_pairs

Coordinates = tuple[Integers, ...]


@attrs.frozen(eq=False)
class Axis:
    name: str
    labels: Sequence[Any]  # text, or the range of an array's positions
    names: Sequence[str] = ()  # what the labels stand for, if they are codes

    def __len__(self) -> int:
        return len(self.labels)

    def find(self, wanted: Sequence[Any], notes: list[str]) -> Integers:
        """Each label's place, or -1. An exact match wins; a loose one must be one to one.

        A line whose label is not wanted may be called by its name, if no other has that.
        """
        own, texts = list(map(label_of, self.labels)), list(map(label_of, wanted))
        places, asked = {label: k for k, label in enumerate(own)}, set(texts)
        if asked - places.keys():
            counts = Counter(self.names)
            for k, name in enumerate(self.names):
                if name and counts[name] == 1 and own[k] not in asked:
                    places.setdefault(name, k)
        if rest := asked - places.keys():
            taken = {places[text] for text in asked - rest}
            free = [label for label, k in places.items() if k not in taken]
            pairs = loose_pairs(sorted(rest, key=loose), free)
            places |= {theirs: places[ours] for theirs, ours in pairs}
            if matched := [f"{theirs!r} for {ours!r}" for theirs, ours in pairs]:
                notes.append(f"in {self.name}, took {listing(matched)}")
        return np.array([places.get(text, -1) for text in texts], dtype=np.int64)

    def named(self, places: Any) -> list[str]:
        return [label_of(self.labels[k]) for k in places]


@attrs.frozen(eq=False, kw_only=True)
class Layout(abc.ABC):
    name: str
    axes: tuple[Axis, ...]
    cells: Floats
    dress: Callable[[Any], Any]  # from `shaped` to the kind of table that the user gave

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    @abc.abstractmethod
    def coordinates(self, places: Integers) -> Coordinates: ...

    @abc.abstractmethod
    def shaped(self, cells: Floats) -> Any: ...

    def places(self, coordinates: Coordinates) -> Integers:
        """Where these cells are in `cells`, or -1 for those that are not stored."""
        own = pd.MultiIndex.from_arrays(self.coordinates(np.arange(len(self.cells))))
        return own.get_indexer(pd.MultiIndex.from_arrays(coordinates))

    def including(self, coordinates: Coordinates) -> Layout:
        """With room for these cells, if the kind of table can make it."""
        return self

    def labelled(self, places: Integers) -> dict[str, list[str]]:
        pairs = zip(self.axes, self.coordinates(places), strict=True)
        return {axis.name: axis.named(codes.tolist()) for axis, codes in pairs}

    def named(self, places: Integers, most: int = 5) -> str:
        """`2 cells ((Mining, Homes) and (Mining, State))`."""
        cells = zip(*self.labelled(places[:most]).values(), strict=True)
        names = [f"({', '.join(cell)})" for cell in cells]
        return f"{counted(len(places), 'cell')}, {listing(names, most, len(places))}"

    def aligned(self, other: Layout, notes: list[str]) -> Floats:
        """Another table's cells in this one's order, matched by label; 0 where it stores none."""
        if len(other.axes) != len(self.axes):
            raise SteelyardError(f"{other.name} must be shaped and labelled like {self.name}")
        names = [axis.name for axis in other.axes]
        order = [names.index(a.name) if a.name in names else k for k, a in enumerate(self.axes)]
        lookups = [self._lookup(own, other, theirs, notes) for own, theirs in enumerate(order)]
        own = self.coordinates(np.arange(len(self.cells)))
        wanted = dict(zip(order, map(np.take, lookups, own), strict=True))
        places = other.places(tuple(wanted[k] for k in range(len(order))))
        return np.where(places < 0, 0, other.cells[places])

    def _lookup(self, own: int, other: Layout, their: int, notes: list[str]) -> Integers:
        """Where the lines along one of our axes lie along one of another table's."""
        axis, theirs = self.axes[own], other.axes[their]
        if isinstance(axis.labels, range) or isinstance(theirs.labels, range):
            if len(axis) != len(theirs):
                raise SteelyardError(
                    f"{other.name} has the shape {other.shape}, but {self.name} {self.shape}"
                )
            return np.arange(len(axis))
        lookup = theirs.find(axis.labels, notes)
        absent = axis.named(np.flatnonzero(lookup < 0))
        extra = theirs.named(np.setdiff1d(np.arange(len(theirs)), lookup))
        if absent or extra:
            raise SteelyardError(
                f"{other.name} has {'no' if absent else 'the extra'} {axis.name} "
                f"{listing(absent or extra)}; label it like {self.name}"
            )
        return lookup


@attrs.frozen(eq=False, kw_only=True)
class Dense(Layout):
    order: Any  # "C" or "F": the cells stay as they lie in the user's memory

    @classmethod
    def of(cls, values: Floats, **fields: Any) -> Dense:
        order = "F" if values.flags.f_contiguous and not values.flags.c_contiguous else "C"
        return cls(cells=values.ravel(order), order=order, **fields)  # type: ignore[arg-type]

    def coordinates(self, places: Integers) -> Coordinates:
        # Several times quicker than `unravel_index`, which divides each place by itself.
        way, codes = 1 if self.order == "F" else -1, list[Integers]()
        for size in self.shape[::way][:-1]:
            rest = places // size
            places, codes = rest, [*codes, places - rest * size]
        return (*codes, places)[::way]

    def places(self, coordinates: Coordinates) -> Integers:
        return np.ravel_multi_index(coordinates, self.shape, order=self.order)

    def shaped(self, cells: Floats) -> Floats:
        return cells.reshape(self.shape, order=self.order)


@attrs.frozen(eq=False, kw_only=True)
class Sparse(Layout):
    indptr: Integers
    indices: Integers

    def coordinates(self, places: Integers) -> Coordinates:
        return np.searchsorted(self.indptr, places, "right") - 1, self.indices[places]

    def shaped(self, cells: Floats) -> Any:
        from scipy.sparse import csr_array

        return csr_array((cells, self.indices.copy(), self.indptr.copy()), self.shape)

    def including(self, coordinates: Coordinates) -> Layout:
        from scipy.sparse import coo_array

        own = self.coordinates(np.arange(len(self.cells)))
        cells = np.append(self.cells, np.zeros(len(coordinates[0])))
        both = coo_array((cells, tuple(map(np.append, own, coordinates))), self.shape).tocsr()
        return attrs.evolve(self, cells=both.data, indptr=both.indptr, indices=both.indices)


@attrs.frozen(eq=False, kw_only=True)
class Long(Layout):
    codes: Coordinates

    def coordinates(self, places: Integers) -> Coordinates:
        return tuple(codes[places] for codes in self.codes)

    def shaped(self, cells: Floats) -> Floats:
        return cells
