"""Deciding one group's targets, from `targets`, `on`, `frame`, `population` and `respondent`."""

from __future__ import annotations

import math

import attrs
import numpy as np

from steelyard.auxiliaries.likely import living_factor, plain_name, with_probabilities
from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.auxiliaries.variables import MISSING, POPULATION, Variable, encode, variables_of
from steelyard.errors import Faults, SteelyardError, listing
from steelyard.numerics import Floats
from steelyard.report.display import exact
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
        of_sample = options.of_sample
        source, weights = (
            (self.sample, self.weights) if of_sample else (frame, np.ones(len(frame or ())))
        )
        stated = given
        given, size = self._chosen(given, source, weights), options.population
        self._check_kinds(given)
        living = Living.of(given, self.respondents, self.respondent_weights, source, weights)
        living = living.with_others([t for t in given if t in stated], self.weights.sum())
        given = [target for target in given if target not in living.margins]
        note_gone([t for t in given if t in stated], self.respondents, self.warnings)
        margins = [t for t in given if t.variable.labels is not None and not t.variable.per]
        others = [t for t in given if t not in margins]
        shares = bool(margins) and all(target.whole for target in margins)
        if size is None and source is not None and (options.on or shares or of_sample):
            size = float(weights.sum())
        if size is not None:
            margins.insert(0, population_target(size))
        elif options.on and not (margins or living.margins):
            raise SteelyardError(
                "on includes the population size, which is not known; give population"
            )
        others.sort(key=lambda target: target.variable.labels is None)
        targets = reconcile(
            [*margins, *others], float(self.weights.sum()), self.warnings, self.faults
        )
        whole = next((t for t in targets[: len(margins)] if not t.ranges), None)
        size = math.fsum(whole.totals) if whole else None
        if (
            size in (1, 100)
            and self.weights.sum() > 2 * size
            and not options.scale
            and not options.population
        ):
            self.warnings.append(
                f"the targets add up to {size:g}, and so will the weights; if they are shares, "
                "name their column share or percent"
            )
        if with_size and whole and size and whole.variable.name != POPULATION:
            targets.insert(0, population_target(size, whole.floats))
        if living.margins:
            targets += living.targets(size, self.weights.sum(), self.warnings, self.faults)
            self.frame_matrix = None
        elif (changed := on_probabilities(targets, self.respondents, self.warnings)) is not targets:
            targets, self.frame_matrix = changed, None
        if options.on_missing != "refuse":
            targets, self.frame_matrix = (
                [self._with_blanks(target, size) for target in targets],
                None,
            )
        return Goal(targets, of_sample)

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
            variables = [_allowing_blanks(variable, source, weights) for variable in variables]
        x = encode(source, variables)
        self.frame_matrix = None if given or options.of_sample else x.with_constant()
        return given + summed(x.totals(weights), variables)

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

    def _with_blanks(self, target: Target, size: float | None) -> Target:
        """Give a variable's blanks a level or a value, as `on_missing` asks."""
        variable, table, skip = target.variable, self.respondents, self.options.on_missing == "skip"
        if variable.name == POPULATION or plain_name(variable.name) != variable.name:
            return target
        if variable.labels is None:
            blank = np.isnan(table.numbers(variable.name))
            if blank.any() and not (skip and size and not variable.per):
                raise SteelyardError(
                    f"{variable.name} is numeric and is missing in {table.rows(blank)}; that needs "
                    'on_missing = "skip" and a population size'
                )
            fill = target.totals[0] / size if size else None
            new = attrs.evolve(target, variable=attrs.evolve(variable, fill=fill))
        else:
            blank = table.crossed(table.crossing(variable.name)).codes < 0
            new = self._with_level(target, blank, skip)
        if blank.any():
            how = "left out of that target" if skip else f"the level {MISSING}"
            self.warnings.append(
                f"{variable.name} is missing in {table.rows(blank)}, which are {how}"
            )
        return new

    def _with_level(self, target: Target, blank: np.ndarray, skip: bool) -> Target:
        totals = dict(zip(target.variable.labels or (), target.totals, strict=True))
        if (MISSING in totals and not skip) or (MISSING not in totals and not blank.any()):
            return target
        if target.ranges:
            raise SteelyardError(
                f"{target.variable.name} has ranges, so its blanks need a target of their own"
            )
        if target.errors and (not skip or MISSING in totals):
            raise SteelyardError(
                f'{target.variable.name} has an se, so its blanks need on_missing = "skip"'
            )
        size = math.fsum(totals.values())
        totals.pop(MISSING, None)
        share = (
            0.0 if skip else float(self.respondent_weights @ blank / self.respondent_weights.sum())
        )
        if share:
            self.warnings.append(
                f"{target.variable.name} has no target for {MISSING}, which keeps its share of "
                f"the design weights, {share:.1%}"
            )
        factor = (1 - share) * size / math.fsum(totals.values())
        totals = {label: total * factor for label, total in totals.items()} | (
            {} if skip else {MISSING: share * size}
        )
        variable = attrs.evolve(target.variable, labels=list(totals))
        return attrs.evolve(
            target, variable=variable, totals=list(totals.values()), estimated=share > 0
        )


def _allowing_blanks(variable: Variable, source: Table, weights: Floats) -> Variable:
    if living_factor(source, variable.name):
        return variable
    if variable.labels is None:
        values = source.numbers(variable.name)
        known = ~np.isnan(values)
        return attrs.evolve(
            variable, fill=float(weights[known] @ values[known] / weights[known].sum())
        )
    blanks = (source.crossed(source.crossing(variable.name)).codes < 0).any()
    return attrs.evolve(variable, labels=[*variable.labels, MISSING]) if blanks else variable
