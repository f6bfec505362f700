"""Targets for a simulated variable are met by its probabilities.

Its likeliest values overstate the commonest levels, so weighting them to true totals adds bias.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import attrs
import numpy as np
import pandas as pd

from steelyard.auxiliaries.likely import (
    ALIVE,
    P_ALIVE,
    existence,
    is_likeliest,
    is_simulated,
    living_level_name,
    living_name,
    may_vanish,
    probability_columns,
)
from steelyard.auxiliaries.variables import POPULATION, Variable, encode
from steelyard.errors import Faults, SteelyardError, listing
from steelyard.numerics import Floats
from steelyard.report.display import exact
from steelyard.steps.calibrate.targets import Target, population_target, reconcile
from steelyard.tables.matching import match
from steelyard.tables.table import Table
from steelyard.tables.targets import TOTAL_ROUNDING


def on_probabilities(targets: list[Target], sample: Table, warnings: list[str]) -> list[Target]:
    """The same list, unless a margin's column holds likeliest values."""
    if P_ALIVE not in sample.columns:
        return targets
    margins = [t for t in targets if t.variable.labels and is_likeliest(sample, t.variable.name)]
    if not margins:
        return targets
    warnings.append(
        f"the targets for {_named(margins)} are met by simulated probabilities; to meet them by "
        "the survey's answers, put those in the column"
    )
    kept = [target for target in targets if target not in margins]
    whole = next((t for t in margins if not (t.ranges or t.variable.per)), None)
    if whole and POPULATION not in [target.variable.name for target in kept]:
        kept.insert(0, population_target(sum(whole.totals), whole.floats))
    return kept + [own for target in margins for own in _by_level(target, sample)]


@attrs.frozen(eq=False)
class Living:
    """Where rows may have vanished, these margins count fewer households than the weights do."""

    margins: list[Target]
    sample: Table
    weights: Floats
    source: Table | None  # the frame, or the full sample, if its totals are known
    source_weights: Floats

    @classmethod
    def of(
        cls,
        given: list[Target],
        sample: Table,
        weights: Floats,
        source: Table | None,
        counts: Floats,
    ) -> Living:
        source = source if source and is_simulated(source) else None
        margins = []
        if is_simulated(sample) and may_vanish(source or sample):
            margins = [t for t in given if t.variable.labels and _is_simulated(sample, t)]
        return cls(margins, sample, weights, source, counts)

    def with_others(self, stated: list[Target], design_sum: float) -> Living:
        """Add the user's margins of other columns, but for totals that add up to all the rows."""
        if not is_simulated(self.sample) or (chances := existence(self.sample)).min() == 1:
            return self
        margins = [t for t in stated if t.variable.labels and t not in self.margins]
        if any(is_likeliest(self.sample, target.variable.name) for target in margins):
            return self  # those count all rows, and the others must agree with them
        rows = self.source_weights.sum() if self.source else None
        # The design weights only estimate the number of rows, so the nearer of the two is taken.
        midway = design_sum * (1 + np.average(chances, weights=self.weights)) / 2

        def of_living(target: Target) -> bool:
            if target.ranges or target.variable.per:
                return False
            total = math.fsum(target.totals)
            fewer = abs(total / rows - 1) > TOTAL_ROUNDING if rows else total < midway
            return bool(target.whole or fewer)

        return attrs.evolve(self, margins=[*self.margins, *filter(of_living, margins)])

    def targets(
        self, rows: float | None, design_sum: float, warnings: list[str], faults: Faults
    ) -> list[Target]:
        """`rows` is what the other targets make the weights add up to, if they do."""
        table, weights = (
            (self.source, self.source_weights) if self.source else (self.sample, self.weights)
        )
        share = float(np.average(table.numbers(P_ALIVE), weights=weights))
        if share == 1:  # only the survey has found any gone
            share = float(np.average(existence(self.sample), weights=self.weights))
        stated = [t for t in self.margins if not (t.whole or t.ranges or t.variable.per)]
        all_rows = bool(self.source) and (rows is None or math.isclose(rows, weights.sum()))
        if rows and stated and not all_rows:
            self._refuse_too_few(rows, math.fsum(stated[0].totals), share)
        size = rows or (weights.sum() if self.source else None)
        known = (
            [population_target(size * share)]
            if size and (not stated or (rows and all_rows))
            else []
        )
        margins = reconcile([*known, *self.margins], design_sum * share, warnings, faults)
        margins = margins[len(known) :]
        simulated = [t for t in margins if self._by_probabilities(t)]
        if simulated:
            warnings.append(
                f"the targets for {_named(simulated)} are met by simulated probabilities times "
                f"{P_ALIVE}, so the weights also stand for households that have vanished; to meet "
                "them by the survey's answers, put those in the column and leave the vanished out "
                "by respondent"
            )
        if others := [t for t in margins if t not in simulated]:
            warnings.append(
                f"the targets for {_named(others)} are taken to count the households that exist, "
                f"so each row counts by {ALIVE} or else {P_ALIVE}, and the weights also stand for "
                "the vanished; for totals of all the frame's rows, use on in their place"
            )
        found = [own for t in simulated for own in _by_level(t, self.sample, living_name)]
        return found + [own for t in others for own in _by_existence(t, self.sample)]

    def _by_probabilities(self, target: Target) -> bool:
        table = self.source or self.sample
        return may_vanish(table) and _is_simulated(self.sample, target)

    def _refuse_too_few(self, rows: float, living: float, share: float) -> None:
        if share < 1 - TOTAL_ROUNDING and rows - living < rows * (1 - share) / 2:
            raise SteelyardError(
                f"the targets for {_named(self.margins)} count {exact(living)} households that "
                f"exist, but population or the other targets give only {exact(rows)} for all rows, "
                f"of which {1 - share:.1%} have vanished by {P_ALIVE}; remove those, or take them "
                "from the frame with on"
            )


def note_gone(given: list[Target], sample: Table, warnings: list[str]) -> None:
    """`given` are the user's targets that are met by the rows as they stand."""
    if given and is_simulated(sample) and _has_gone(sample):
        warnings.append(
            f"rows whose {ALIVE} is 0 count towards the targets for {_named(given)}; if those are "
            "of the households that exist, totals will be too low, so use on in their place"
        )


def _is_simulated(sample: Table, target: Target) -> bool:
    # The answers of a household that is known to be gone must not count either.
    simulated = probability_columns if _has_gone(sample) else is_likeliest
    return bool(simulated(sample, target.variable.name))


def _has_gone(sample: Table) -> bool:
    return bool(sample.find(ALIVE) and (sample.flags(ALIVE) == 0).any())


def _named(margins: list[Target]) -> str:
    return listing([target.variable.name for target in margins])


def _by_existence(target: Target, sample: Table) -> list[Target]:
    """A numeric target for each level, to which each row counts as far as it exists."""
    name, labels = target.variable.name, target.variable.labels or ()
    levels = sample.crossed(sample.crossing(name))
    sample.require(name, levels.codes >= 0, "where households have vanished, fill them in")
    places, rows = np.unique(encode(sample, [target.variable]).codes[0], return_index=True)
    if empty := [repr(labels[k]) for k in np.setdiff1d(np.flatnonzero(target.totals), places)]:
        raise SteelyardError(
            f"{name} has a target but no respondents for {listing(empty)}; merge levels"
        )
    return [
        _part(target, living_level_name(name, levels.labels[code]), place)
        for code, place in zip(levels.codes[rows], places, strict=True)
    ]


def _by_level(target: Target, sample: Table, named: Callable[[str], str] = str) -> list[Target]:
    name, labels = target.variable.name, list(target.variable.labels or ())
    columns = probability_columns(sample, name)
    levels = Table.of(pd.DataFrame({name: list(columns)}), sample.name)
    found = match(attrs.evolve(levels, notes=sample.notes), [name], labels)
    places = [found.places[code] for code in found.levels.codes]
    if sorted(places) != list(range(len(labels))):
        raise SteelyardError(
            f"the targets for {name} have the levels {listing(labels, 12)}, but it was simulated "
            f"with {listing(list(columns), 12)}; give a total for each of those"
        )
    return [
        _part(target, named(column), place)
        for column, place in zip(columns.values(), places, strict=True)
    ]


def _part(target: Target, name: str, place: int) -> Target:
    """One level's target as that of a numeric variable."""
    return attrs.evolve(
        target,
        variable=Variable(name, None, target.variable.per),
        totals=[target.totals[place]],
        ranges=target.ranges and [target.ranges[place]],
        errors=target.errors and [target.errors[place]],
    )
