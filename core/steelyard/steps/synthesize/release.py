"""From any method's codes to safe rows: none real and unique, none against a rule."""

from collections.abc import Sequence

import attrs
import numpy as np
import pandas as pd
from numpy.random import Generator

from steelyard.activity import progress
from steelyard.errors import SteelyardError
from steelyard.numerics import Flags, Floats, Integers, spans
from steelyard.steps.synthesize.gaps import Gap
from steelyard.steps.synthesize.rows import among, keys_of
from steelyard.steps.synthesize.rules import Rule
from steelyard.steps.synthesize.variables import Variable

_REDRAWS, _CHANGES = 16, 32  # rounds of each kind of mend
_CANDIDATES = 16
_CLOSE = 0.15


@attrs.frozen
class Mended:
    """How many rows needed each kind of mend."""

    copies: int
    redrawn: int
    changed: int
    replaced: int


@attrs.frozen(eq=False)
class Released:
    values: list[Floats]
    mended: Mended
    close: bool  # many more rows resemble one real row than new people would


@attrs.frozen(eq=False)
class Gate:
    variables: Sequence[Variable]
    rules: Sequence[Rule]
    uniques: pd.Index  # the keys of the real rows that are one person's alone
    real_codes: Integers
    gaps: Sequence[Gap]

    def release(self, codes: Integers, rng: Generator) -> Released:
        """Mend each faulty row as little as will do: its numbers, then a cell, then all of it."""
        codes = codes[rng.permutation(len(codes))]  # an order could be the real file's
        copies, excess = self._copies(codes)
        for column in codes.T:
            moved = copies[rng.random(len(copies)) < 0.5]
            column[moved] = column[rng.permutation(moved)]
        values = self._drawn(codes, rng)
        faults = self._faults(values)
        bad = np.flatnonzero(faults.any(axis=0))
        faults, faulty, stubborn = faults[:, bad], len(bad), 0
        for turn in progress(range(_REDRAWS + _CHANGES), "Checking rows"):
            if not len(bad):
                break
            tried = codes[bad]
            if turn == _REDRAWS:
                stubborn = len(bad)
            if turn >= _REDRAWS:
                self._change_a_cell(tried, faults, codes, rng)
            drawn = self._drawn(tried, rng)
            found = self._faults(drawn)
            better = found.sum(axis=0) < faults.sum(axis=0)
            codes[bad[better]], faults[:, better] = tried[better], found[:, better]
            for column, new in zip(values, drawn, strict=True):
                column[bad[better]] = new[better]
            bad, faults = bad[faults.any(axis=0)], faults[:, faults.any(axis=0)]
        if len(bad):
            self._replace(bad, faults, codes, values, rng)
        mended = Mended(len(copies), faulty - stubborn, stubborn - len(bad), len(bad))
        return Released(values, mended, excess > _CLOSE)

    def _copies(self, codes: Integers) -> tuple[Integers, float]:
        """The rows to mix as copies, and the share that match a lone real row by more than chance.

        By Good and Turing, a new person has a lone row's codes with chance 2 x pairs / rows. A
        method is taken to copy if it is most of the way from there to what the real rows score.
        """
        keys, counts = np.unique(keys_of(self.real_codes.T), return_counts=True)
        matches = among(keys_of(codes.T), pd.Index(keys[counts == 1]))
        lone, chance = ((counts == k).sum() * k / len(self.real_codes) for k in (1, 2))
        excess = matches.mean() - chance - 1 / np.sqrt(min(len(codes), len(self.real_codes)))
        copying = excess > max(_CLOSE, 0.7 * (lone - chance))
        return np.flatnonzero(matches & copying), float(excess)

    def _drawn(self, codes: Integers, rng: Generator) -> list[Floats]:
        values = [v.draw(own, rng) for v, own in zip(self.variables, codes.T, strict=True)]
        for gap in self.gaps:
            gap.close(values, rng)
        equations = [rule for rule in self.rules if rule.equation()]
        for rule in equations * min(len(equations), 3):  # one may read what another works out
            rule.solve(values, self.variables)
        return values

    def _faults(self, values: list[Floats]) -> Flags:
        """For each rule, and last for being a unique real row: the rows at fault."""
        broken = [rule.breaks(values) for rule in self.rules]
        return np.array([*broken, among(keys_of(values), self.uniques)])

    def _change_a_cell(
        self, rows: Integers, faults: Flags, codes: Integers, rng: Generator
    ) -> None:
        """Take a cell that a fault involves from a similar row that differs there."""
        involved = np.zeros((len(faults), rows.shape[1]), bool)
        involved[-1] = True
        for own, rule in zip(involved, self.rules, strict=False):
            own[list(rule.columns)] = True
        columns = ((faults.T @ involved) * rng.random(rows.shape, np.float32)).argmax(axis=1)
        pool = codes if len(codes) > 100 else self.real_codes
        rows[np.arange(len(rows)), columns] = pool[_similar(rows, pool, rng, columns), columns]

    def _replace(
        self, bad: Integers, faults: Flags, codes: Integers, values: list[Floats], rng: Generator
    ) -> None:
        good = np.setdiff1d(np.arange(len(codes)), bad)
        if len(good) < len(bad):
            worst = int(faults.sum(axis=1).argmax())
            cause = (
                f"obey the rule {self.rules[worst]}; check it against the other rules and the real "
                "data, whose rare and extreme values cannot be used"
                if worst < len(self.rules)
                else "differ from the real rows that are unique; synthesize a larger file"
            )
            raise SteelyardError(f"most synthetic rows cannot be made to {cause}")
        donors = good[_similar(codes[bad], codes[good], rng)]
        for column in values:
            column[bad] = column[donors]


def _similar(
    rows: Integers, pool: Integers, rng: Generator, apart: Integers | None = None
) -> Integers:
    """For each row, the likest of a few rows of the pool; if possible, unlike in column `apart`."""
    chosen = np.empty(len(rows), np.intp)
    for part in spans(len(rows), _CANDIDATES * rows.shape[1]):
        each = np.arange(part.stop - part.start)
        candidates = rng.integers(len(pool), size=(len(each), _CANDIDATES))
        same = pool[candidates] == rows[part, None]
        likeness = same.sum(axis=2)
        if apart is not None:
            likeness[same[each, :, apart[part]]] = -1
        chosen[part] = candidates[each, likeness.argmax(axis=1)]
    return chosen
