"""Targets for a simulated variable are met by its probabilities.

Its likeliest values overstate the commonest levels, so weighting them to true totals adds bias.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import attrs
import pandas as pd

from steelyard.auxiliaries.likely import (
    ALIVE,
    P_ALIVE,
    is_likeliest,
    is_simulated,
    living_name,
    may_vanish,
    probability_columns,
)
from steelyard.auxiliaries.variables import POPULATION, Variable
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
            # The answers of a household that is known to be gone must not count either.
            simulated = probability_columns if _has_gone(sample) else is_likeliest
            margins = [t for t in given if t.variable.labels and simulated(sample, t.variable.name)]
        return cls(margins, sample, weights, source, counts)

    def targets(
        self, rows: float | None, design_sum: float, warnings: list[str], faults: Faults
    ) -> list[Target]:
        """`rows` is what the other targets make the weights add up to, if they do."""
        table, weights = (
            (self.source, self.source_weights) if self.source else (self.sample, self.weights)
        )
        share = float(weights @ table.numbers(P_ALIVE) / weights.sum())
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
        warnings.append(
            f"the targets for {_named(self.margins)} are met by simulated probabilities times "
            f"{P_ALIVE}, so the weights also stand for households that have vanished; to meet "
            "them by the survey's answers, put those in the column and leave the vanished out by "
            "respondent"
        )
        return [
            own for t in margins[len(known) :] for own in _by_level(t, self.sample, living_name)
        ]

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


def _has_gone(sample: Table) -> bool:
    return bool(sample.find(ALIVE) and (sample.flags(ALIVE) == 0).any())


def _named(margins: list[Target]) -> str:
    return listing([target.variable.name for target in margins])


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
        attrs.evolve(
            target,
            variable=Variable(named(column), None, target.variable.per),
            totals=[target.totals[place]],
            ranges=target.ranges and [target.ranges[place]],
        )
        for column, place in zip(columns.values(), places, strict=True)
    ]
