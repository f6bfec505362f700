"""Deciding one group's targets, from `targets`, `on`, `frame`, `population` and `respondent`."""

from __future__ import annotations

import math

import attrs
import numpy as np

from steelyard.auxiliaries.likely import with_probabilities
from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.auxiliaries.variables import POPULATION, encode, variables_of
from steelyard.errors import Faults, SteelyardError, listing
from steelyard.numerics import Floats
from steelyard.report.display import exact
from steelyard.steps.calibrate.blanks import Blanks, allowing_blanks
from steelyard.steps.calibrate.options import CalibrateOptions
from steelyard.steps.calibrate.simulated import Living, note_gone, on_probabilities
from steelyard.steps.calibrate.targets import Goal, Target, population_target, reconcile, summed
from steelyard.tables.table import Table


@attrs.define(eq=False)
class Gathering:
    options: CalibrateOptions
    sample: Table  # with the nonrespondents
    weights: Floats
    respondents: Table
    respondent_weights: Floats
    design_columns: tuple[str, ...]
    warnings: list[str]
    faults: Faults
    frame_matrix: Auxiliaries | None = None  # if every target came from the frame as it stands

    def goal(self, given: list[Target], frame: Table | None, with_size: bool) -> Goal:
        """In the order of the matrix: population size, margins of rows, of households, numerics.

        `with_size` makes the population size a target of its own wherever the margins imply it.
        """
        options = self.options
        source = self.sample if options.of_sample else frame
        weights = self.weights if options.of_sample else np.ones(len(frame or ()))
        chosen = self._chosen(given, source, weights)
        self._check_kinds(chosen)
        living = Living.of(chosen, self.respondents, self.respondent_weights, source, weights)
        living = living.with_others([t for t in chosen if t in given], self.weights.sum())
        chosen = [target for target in chosen if target not in living.margins]
        note_gone([t for t in chosen if t in given], self.respondents, self.warnings)
        targets, whole = self._agreed(chosen, None if source is None else float(weights.sum()))
        if options.on and not (living.margins or any(map(_counts_rows, [*chosen, *targets]))):
            raise SteelyardError(
                "on includes the population size, which is not known; give population"
            )
        size = math.fsum(whole.totals) if whole else None
        self._note_shares(size)
        if with_size and whole and size and whole.variable.name != POPULATION:
            targets.insert(0, population_target(size, whole.floats))
        if living.margins:
            final = targets + living.targets(size, self.weights.sum(), self.warnings, self.faults)
        else:
            final = on_probabilities(targets, self.respondents, self.warnings)
        if options.on_missing != "refuse":
            skip = options.on_missing == "skip"
            blanks = Blanks(self.respondents, self.respondent_weights, skip, size, self.warnings)
            final = list(map(blanks.allowed, final))
        if final is not targets:
            self.frame_matrix = None
        return Goal(final, options.of_sample)

    def _agreed(
        self, chosen: list[Target], source_size: float | None
    ) -> tuple[list[Target], Target | None]:
        """The targets in order and on one population size, and the first that fixes that size."""
        options, size = self.options, self.options.population
        margins = list(filter(_counts_rows, chosen))
        others = [target for target in chosen if not _counts_rows(target)]
        others.sort(key=lambda target: target.variable.labels is None)
        shares = bool(margins) and all(target.whole for target in margins)
        if size is None and (options.on or shares or options.of_sample):
            size = source_size
        if size is not None:
            margins.insert(0, population_target(size))
        design_sum = float(self.weights.sum())
        targets = reconcile([*margins, *others], design_sum, self.warnings, self.faults)
        return targets, next((t for t in targets if _counts_rows(t) and not t.ranges), None)

    def _note_shares(self, size: float | None) -> None:
        meant = self.options.scale or self.options.population
        if size in (1, 100) and self.weights.sum() > 2 * size and not meant:
            self.warnings.append(
                f"the targets add up to {size:g}, and so will the weights; if they are shares, "
                "name their column share or percent"
            )

    def _chosen(self, given: list[Target], source: Table | None, weights: Floats) -> list[Target]:
        """With `on`: its variables that have targets, and the rest summed over `source`."""
        options, table = self.options, self.sample
        if not options.on:
            return given
        wanted = {}
        for name in table.expand(options.on):
            with self.faults:
                wanted[frozenset(table.crossing(name))] = name
        keys = {target: frozenset(table.crossing(target.variable.name)) for target in given}
        if unused := [target.variable.name for target in given if keys[target] not in wanted]:
            self.warnings.append(
                f"the targets for {listing(unused)} are not used: they are not in on"
            )
        given = [target for target in given if keys[target] in wanted]
        if not (rest := [name for key, name in wanted.items() if key not in keys.values()]):
            return given
        if source is None:
            self.faults.append(f"no totals are known for {listing(rest)}; give targets or a frame")
            return given
        return given + self._summed(rest, source, weights, alone=not given)

    def _summed(self, rest: list[str], source: Table, weights: Floats, alone: bool) -> list[Target]:
        options, table = self.options, self.sample
        if options.population and abs(options.population / weights.sum() - 1) > 0.001:
            raise SteelyardError(
                f"population is {exact(options.population)}, but {source.name} has "
                f"{len(source):,} rows; remove one"
            )
        rest, chances = with_probabilities(source, rest, self.warnings)
        numeric = [*table.select(options.numeric), *chances]
        codes = [
            *table.select(options.categorical),
            *{*table.select(self.design_columns)} - {*numeric},
        ]
        kinds = [[source.find(name) or name for name in kind] for kind in (codes, numeric)]
        variables = variables_of(source, rest, *kinds)
        if options.on_missing != "refuse":
            variables = [allowing_blanks(variable, source, weights) for variable in variables]
        x = encode(source, variables)
        self.frame_matrix = x.with_constant() if alone and not options.of_sample else None
        return summed(x.totals(weights), variables)

    def _check_kinds(self, given: list[Target]) -> None:
        categorical, numeric = map(
            self.sample.select, (self.options.categorical, self.options.numeric)
        )
        for target in given if categorical or numeric else ():
            if target.variable.name in (categorical if target.variable.labels is None else numeric):
                self.faults.append(
                    f"{target.variable.name} is listed under categorical or numeric, but its "
                    "targets say the opposite: a numeric variable has one total, with an empty "
                    "level"
                )


def _counts_rows(target: Target) -> bool:
    """Whether it is a margin whose levels add up to the population size."""
    return target.variable.labels is not None and not target.variable.per
