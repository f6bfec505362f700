"""Finding the rows of a sheet that are sums of other rows, and so no accounts."""

import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from math import isclose

import attrs
import numpy as np

from steelyard.numerics import Flags, Floats, Integers
from steelyard.steps.balance.headings import Side
from steelyard.tables.targets import TOTAL_ROUNDING

_WORDS = r"(grand |sub-? ?)?(totals?|totale?s|totaal|totale|sum|summe|gesamt|insgesamt|celkem)"
_WHOLES = r"outputs?|inputs?|uses?|supply|demand|receipts|payments|expenditures?"
_NAMED = re.compile(rf"(^|[\W_]){_WORDS}($|[\W_])|^(all|margin)$", re.IGNORECASE)
_BARE = re.compile(rf"((row|col|column)[ _])?{_WORDS}:?|all", re.IGNORECASE)
_GRAND = re.compile(
    rf"total[ _]((industry|commodity|product|gross)[ _])?({_WHOLES})", re.IGNORECASE
)
_MOST_SEARCHED = 600  # lines among which a subtotal is looked for without a name to go by
_STALE = 0.05  # how far a named total may be from its sum, as when cells were edited since
_BY_CHANCE = 1e-3


@attrs.frozen(eq=False)
class Lines:
    """What each row of a sheet is, or each column."""

    side: Side
    totals: dict[int, Integers]  # each total, and the lines that it adds up
    remarks: list[int]  # headings, footnotes, and lines that only number those across them
    doubtful: list[int]  # accounts that look like totals

    @functools.cached_property
    def accounts(self) -> Integers:
        return np.delete(np.arange(len(self.side.labels)), [*self.totals, *self.remarks])

    @property
    def grand(self) -> int | None:
        """The last total of all the accounts."""
        whole = [k for k, own in self.totals.items() if np.isin(self.accounts, own).all()]
        return max(whole, default=None)


def find_lines(
    values: Floats,
    sides: tuple[Side, Side],
    aims: Sequence[Mapping[str, float]],
    remarks: list[int],
    from_file: bool,
) -> tuple[Lines, Lines]:
    """The rows and the columns. `aims` are their targets by label, and `remarks` known rows."""
    searches = []
    for view, side, across, own, known in zip(
        (values, values.T), sides, sides[::-1], aims, (remarks, []), strict=True
    ):
        spacers = [k for k, label in enumerate(side.labels) if not (label or view[k].any())]
        numbers = from_file and side.labels[0] not in {*own, *across.labels} and _counts(view[0])
        idle = sorted({*known, *spacers, *([0] if numbers else [])})
        searches.append(functools.partial(_Search, view, side, across, idle))
    found = [search(sure=()).run() for search in searches]
    needed = _totals_are_needed(found, aims)
    rows, columns = (
        _reconsidered(lines, search, _sure_accounts(lines, other, own, needed))
        for lines, other, search, own in zip(found, found[::-1], searches, aims, strict=True)
    )
    return rows, columns


def _counts(line: Floats) -> bool:
    """Whether it runs 1, 2, 3 and so on."""
    return bool(np.count_nonzero(line) > 4 and (np.diff(line[line != 0]) == 1).all())


def _totals_are_needed(found: Sequence[Lines], aims: Sequence[Mapping[str, float]]) -> bool:
    """Whether the rows' and the columns' targets agree only with those of the supposed totals."""
    sums = [sum(own.values()) for own in aims]
    left = [
        total - sum(own.get(lines.side.labels[k], 0) for k in lines.totals)
        for total, own, lines in zip(sums, aims, found, strict=True)
    ]
    agree = functools.partial(isclose, rel_tol=TOTAL_ROUNDING)
    return all(aims) and agree(*sums) and not agree(*left)


def _sure_accounts(lines: Lines, other: Lines, aims: Mapping[str, float], needed: bool) -> set[str]:
    """Those that the other side has too, and those whose target is `needed` or is no total's."""
    labels, sure = lines.side.labels, {other.side.labels[k] for k in other.accounts}
    for line, members in lines.totals.items():
        aim, *parts = (aims.get(labels[k], np.nan) for k in (line, *members))
        if abs(aim - sum(parts)) > TOTAL_ROUNDING * abs(aim) or (needed and not np.isnan(aim)):
            sure.add(labels[line])
    return sure


def _reconsidered(lines: Lines, search: Callable[..., "_Search"], sure: set[str]) -> Lines:
    """A line that only its numbers mark as a total is none, if it is `sure` to be an account."""
    if sure.isdisjoint(lines.side.labels[k] for k in lines.totals):
        return lines
    again = search(sure=sure).run()
    doubtful = {*again.doubtful, *lines.totals} - again.totals.keys()
    return attrs.evolve(again, doubtful=sorted(doubtful))


def named_totals(side: Side) -> Flags:
    """The lines whose label or name sounds like a total's. Totals often have no label."""
    pairs = zip(side.labels, side.names, strict=True)
    return np.array([not label or _is_named(label) or _is_named(name) for label, name in pairs])


@functools.lru_cache(1 << 15)
def _is_named(text: str) -> bool:
    return bool(_NAMED.search(text))


def is_grand_total(side: Side, line: int) -> bool:
    """Whether a line is called the total of all, and not of some part."""
    texts = side.labels[line], side.names[line]
    return any(is_bare_total(text) or _GRAND.fullmatch(text) for text in texts)


def is_bare_total(label: str) -> bool:
    return bool(_BARE.fullmatch(label))


def unit_of(values: Floats) -> float:
    """What the numbers were rounded to, or 0."""
    some = values.ravel("K")[:: values.size // 5000 + 1]
    scaled = (some * 10**digits for digits in range(4))
    return next(
        (10.0**-k for k, own in enumerate(scaled) if np.allclose(own, own.round(), 1e-13, 1e-9)),
        0.0,
    )


@attrs.define(eq=False)
class _Search:
    """A line is a total if it is the sum, within rounding, of the accounts just before or after it.

    One that is not named like a total must fit too well for chance. One that is may be stale.
    """

    values: Floats
    side: Side
    across: Side
    remarks: list[int]
    sure: Collection[str]  # labels that are known to be accounts, unless named like totals
    _totals: dict[int, Integers] = attrs.field(init=False, factory=dict)
    _doubtful: list[int] = attrs.field(init=False, factory=list)
    _named: Flags = attrs.field(init=False)
    _crossing: Flags = attrs.field(init=False)
    _sums: Floats = attrs.field(init=False)
    _unit: float = attrs.field(init=False)

    def run(self) -> Lines:
        self._named, self._crossing = named_totals(self.side), ~named_totals(self.across)
        self._named[self.remarks] = False
        # Lines that add up also do so in any projection, which sifts the candidates cheaply.
        weights = self._crossing * np.random.default_rng(0).uniform(0.5, 1.5, len(self._crossing))
        self._sums, self._unit = self.values @ weights, unit_of(self.values)
        named = np.flatnonzero(self._named).tolist()
        self._find_exact(named)
        addends = {int(k) for members in self._totals.values() for k in members}
        loose = [k for k in named if k not in addends]
        for way in (1, -1):
            self._sweep(loose[::way], way, stale=True)
        for line in loose:
            if line not in self._totals and is_grand_total(self.side, line):
                self._take_if_outermost(line)
        doubtful = sorted({*named, *self._doubtful} - self._totals.keys())
        return Lines(self.side, dict(sorted(self._totals.items())), self.remarks, doubtful)

    def _find_exact(self, named: list[int]) -> None:
        """Totals follow their parts, but a named or a first one may lead them."""
        lines = np.delete(np.arange(len(self._named)), self.remarks).tolist()
        if len(lines) > _MOST_SEARCHED:
            lines = sorted({lines[0], *named, lines[-1]})
        tried = [k for k in lines if self._named[k] or self.side.labels[k] not in self.sure]
        self._sweep(tried, 1, stale=False)
        leading = [k for k in tried if self._named[k] or k == 0]
        if self._sweep(leading[::-1], -1, stale=False):
            self._sweep(tried, 1, stale=False)

    def _take_if_outermost(self, line: int) -> None:
        """A grand total may hold the sums that the table should have, and not those that it has."""
        others = self._accounts(line)
        others = others[[not is_bare_total(self.side.labels[k]) for k in others]]
        if len(others) and not others[0] < line < others[-1]:
            self._totals[line] = others

    def _accounts(self, but: int) -> Integers:
        kept = np.ones(len(self._named), dtype=bool)
        kept[[but, *self._totals, *self.remarks]] = False
        return np.flatnonzero(kept)

    def _sweep(self, lines: Sequence[int], way: int, stale: bool) -> bool:
        """Try each line against the accounts before it, or after it; say whether any is a total."""
        before = len(self._totals)
        for line in lines:
            if line not in self._totals:
                accounts = self._accounts(line)
                nearest = accounts[(line - accounts) * way > 0][::-way]
                if len(nearest) and (members := self._members(line, nearest, stale)) is not None:
                    self._totals[line] = np.sort(members)
        return len(self._totals) > before

    def _members(self, line: int, nearest: Integers, stale: bool) -> Integers | None:
        own, named = self.values[line], self._named[line]
        used, sums, aim = self._crossing, self._sums[nearest], self._sums[line]
        if named:  # sheets often leave part of a total blank
            used = used & (own != 0)
            sums, aim = (self.values @ used)[nearest], own @ used
        gaps = np.abs(np.cumsum(sums) - aim)[::-1]
        run = nearest[: len(nearest) - int(gaps.argmin())]  # of equally good runs, the longest
        slack = self._unit * (0.5 + np.sqrt(len(run)))
        if not own[used].any() or (
            not stale and gaps.min() > 1.5 * slack * np.count_nonzero(own) + 1e-3 * abs(aim)
        ):
            return None
        parts, own = self.values[run][:, used], own[used]
        misses = np.abs(parts.sum(axis=0) - own)
        if stale:
            return run if len(run) > 1 and misses.sum() < _STALE * np.abs(own).sum() else None
        if (misses > slack + 1e-4 * np.abs(own)).any():
            return None
        if named:
            return run
        return run if self._is_no_chance(line, parts, own, misses, slack, len(nearest)) else None

    def _is_no_chance(
        self, line: int, parts: Floats, own: Floats, misses: Floats, slack: float, tries: int
    ) -> bool:
        # A line like one of its parts, or parts that are all in proportion, show nothing.
        if np.linalg.matrix_rank(parts, slack + 1e-9 * np.abs(own).max()) < 2:
            return False
        sizes = np.abs(own[own != 0])
        chance = np.prod(np.minimum((2 * misses[own != 0] + self._unit + 1e-9 * sizes) / sizes, 1))
        if not misses.any() and line == len(self._named) - 1:
            self._doubtful.append(line)
        return bool(chance * tries < _BY_CHANCE)
