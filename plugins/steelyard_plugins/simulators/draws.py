"""Counter-based random numbers (Salmon and others, 2011), and drawing levels with them."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

import steelyard as sy

Codes = NDArray[np.uint8]
Words = NDArray[np.uint32]
_CHUNK = 2048
_GUIDE_CELLS = 1 << 18
_UNSURE = 255


@attrs.frozen
class Stream:
    """Number i is word i % 4 of Philox4x32-10 at the counter (i // 4, step, replicate, use)."""

    key: tuple[int, int]
    step: int
    replicate: int
    use: int
    redraws: NDArray[np.uint8] | None = None  # by agent; each gives it other numbers

    @property
    def words(self) -> Words:
        return np.array([*self.key, self.step, self.replicate, self.use], dtype=np.uint32)

    def uniform(self, first: int, end: int, width: int = 1) -> sy.Floats:
        """`width` numbers strictly between 0 and 1 for each of these agents."""
        if self.redraws is not None:
            own, found = self.redraws[first:end], np.empty((end - first, width))
            for k in np.unique(own).tolist():
                fresh = attrs.evolve(self, use=self.use + (k << 24), redraws=None)
                found[own == k] = fresh.uniform(first, end, width)[own == k]
            return found
        count, skipped = (end - first) * width, first * width % 4
        out = np.empty(count + 8, dtype=np.uint32)
        philox(self.words, first * width // 4, out)
        return ((out[skipped : skipped + count] + 0.5) * 2.0**-32).reshape(-1, width)

    def generator(self) -> np.random.Generator:
        """For the few draws that belong to no one agent."""
        return np.random.default_rng(self.words)


@sy.kernel
def philox(stream: Words, first: int, out: Words) -> None:
    low, half = np.uint64(0xFFFFFFFF), np.uint64(32)
    key0, key1 = np.uint64(stream[0]), np.uint64(stream[1])
    step, replicate, use = np.uint64(stream[2]), np.uint64(stream[3]), np.uint64(stream[4])
    for block in range(len(out) // 4):
        a, b, c, d = np.uint64(first + block) & low, step, replicate, use
        k0, k1 = key0, key1
        for _ in range(10):
            x, y = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
            a, b, c, d = ((y >> half) ^ b ^ k0) & low, y, ((x >> half) ^ d ^ k1) & low, x
            k0, k1 = k0 + np.uint64(0x9E3779B9), k1 + np.uint64(0xBB67AE85)
        out[4 * block], out[4 * block + 1] = np.uint32(a), np.uint32(b)
        out[4 * block + 2], out[4 * block + 3] = np.uint32(c), np.uint32(d)


@attrs.frozen(eq=False)
class Factors:
    """A node's chances are in proportion to its base times one row of each of its tables."""

    terms: sy.Integers  # by parent: its row of the state, its stride, and its table's first row
    table: sy.Floats  # all of them, end to end; a table's earlier parents have -1 as first row
    base: sy.Floats  # agents by levels


@attrs.frozen(eq=False)
class Lookup:
    """A table of probabilities, made ready to draw from by Chen and Asau's guide table."""

    sources: sy.Integers  # the rows of the state that choose a row of the table
    strides: sy.Integers
    table: sy.Floats
    limits: sy.Integers
    guide: Codes  # by row and the random word's first bits: the level, if those settle it
    bits: int

    @classmethod
    def of(cls, sources: list[int], table: sy.Floats) -> "Lookup":
        strides = np.cumprod([1, *table.shape[-2:0:-1]])[::-1][: len(sources)]
        table = table.reshape(-1, table.shape[-1]).copy()
        sums = table.cumsum(axis=1)
        limits = np.rint(sums / sums[:, -1:] * 2.0**32).astype(np.int64)
        bits = int(np.clip(np.log2(_GUIDE_CELLS / len(table)), 0, 10))
        buckets, width = np.arange(1 << bits) << (32 - bits), (1 << (32 - bits)) - 1
        low, high = (
            sum((own[:, None] <= words).view(np.uint8) for own in limits.T)
            for words in (buckets, buckets + width)
        )
        guide = np.where(low == high, low, _UNSURE).astype(np.uint8)
        own = np.array(sources, dtype=np.int64), strides.astype(np.int64)
        return cls(*own, table, limits, guide.ravel(), bits)

    def chances(self, state: Codes, agents: sy.Integers) -> sy.Floats:
        rows = np.zeros(len(agents), dtype=np.int64)
        for source, stride in zip(self.sources, self.strides, strict=True):
            rows += state[source].take(agents) * stride
        return self.table.take(rows, axis=0)

    def factors(self, state: Codes, agents: sy.Integers) -> Factors:
        terms = [(*own, -1) for own in zip(self.sources, self.strides, strict=True)]
        base = np.ones((len(agents), self.table.shape[1]))
        return Factors(np.array([*terms, (0, 0, 0)]), self.table, base)

    def draw(self, state: Codes, row: int, stream: Stream, sums: sy.Floats | None) -> None:
        """Draw a row of the state for every agent, and add the probabilities to any `sums`."""
        own = self.sources, self.strides, self.table, self.limits, self.guide, self.bits
        _draw_table(state, row, *own, stream.words, np.empty((0, 0)) if sums is None else sums)


@sy.kernel
def _draw_table(
    state: Codes,
    row: int,
    sources: Any,
    strides: Any,
    table: sy.Floats,
    limits: Any,
    guide: Codes,
    bits: int,
    stream: Words,
    sums: sy.Floats,
) -> None:
    words, cells = np.empty(_CHUNK, dtype=np.uint32), np.empty(_CHUNK, dtype=np.uint32)
    places, up, down = np.empty(_CHUNK, dtype=np.uint32), np.uint64(bits), np.uint64(32 - bits)
    for first in range(0, state.shape[1], _CHUNK):
        out = state[row, first : first + _CHUNK]
        philox(stream, first // 4, words)
        cells[:] = 0
        for j in range(len(sources)):
            parent, stride = state[sources[j], first : first + _CHUNK], np.uint32(strides[j])
            for i in range(len(out)):
                cells[i] += np.uint32(parent[i] * stride)
        for i in range(len(out)):
            places[i] = (np.uint64(cells[i]) << up) + (np.uint64(words[i]) >> down)
        for i in range(len(out)):
            level = guide[places[i]]
            if level == _UNSURE:
                level = np.uint8(0)
                while words[i] >= limits[cells[i], level]:
                    level = np.uint8(level + 1)
            out[i] = level
        for k in range(len(sums)):
            own = sums[k, first : first + _CHUNK]
            for i in range(len(out)):
                own[i] += table[cells[i], k]


@sy.kernel
def drawn(chances: sy.Floats, uniform: sy.Floats) -> Codes:
    """A level for each row; never one of probability zero."""
    found = np.empty(len(chances), dtype=np.uint8)
    for i in range(len(chances)):
        total, level = 0.0, 0
        for k in range(chances.shape[1] - 1):
            total += chances[i, k]
            level += total <= uniform[i]
        while level and chances[i, level] == 0:
            level -= 1
        found[i] = level
    return found


@sy.kernel
def add_rows(sums: sy.Floats, columns: Any, chances: sy.Floats) -> None:
    for k in range(len(sums)):
        for i in range(len(columns)):
            sums[k, columns[i]] += chances[i, k]
