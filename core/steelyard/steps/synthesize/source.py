"""The real table and its weights, from a file, a data frame or an earlier step."""

from collections.abc import Iterator

import attrs

from steelyard.design.declared import WEIGHT_COLUMNS, declared_design
from steelyard.design.options import DesignOptions
from steelyard.errors import Faults, SteelyardError, counted, listing
from steelyard.numerics import Floats
from steelyard.results import Result
from steelyard.steps.survey import Survey
from steelyard.steps.synthesize.discretion import quoting_only
from steelyard.steps.synthesize.identifiers.names import SURVEY_WEIGHT, named
from steelyard.steps.synthesize.options import SynthesizeOptions
from steelyard.tables.expressions import derived
from steelyard.tables.strays import refuse_strays
from steelyard.tables.table import Table


@attrs.frozen(eq=False)
class Weighted:
    table: Table
    weights: Floats
    spent: list[str]  # the columns that only serve the weights
    clusters: list[str]

    def warnings(self, numbers: list[str]) -> Iterator[str]:
        """`numbers` are the columns that were taken as such without the user's word."""
        weights = self.weights
        if unused := int((weights == 0).sum()):
            yield f"nothing is learned from the {counted(unused, 'row')} of weight 0"
        if weights.max() > max(0.05 * weights.sum(), 5 * weights.mean()):
            yield (
                "one row has over a twentieth of all the weight, so many synthetic rows will "
                "resemble it; trim the weights"
            )
        if not self.spent and (likely := [n for n in numbers if named(SURVEY_WEIGHT, n)]):
            yield (
                f"the rows are taken unweighted, and {listing(likely)} synthesized like any "
                "amount; if it is a survey weight, give it as weight, or else list it under numeric"
            )


def weighted(source: Result | Table, options: SynthesizeOptions) -> Weighted:
    if isinstance(source, Table):
        return _from_table(source, options)
    last = source.steps()[-1]
    if isinstance(last, Survey):
        if options.weight:
            raise SteelyardError("this survey already carries its weights; remove weight")
        return _from_survey(last)
    if last.kind.gives not in ("frame", "microdata"):
        raise SteelyardError(f"the result of {last.name} is not microdata")
    return _from_table(source.as_table("data"), options)


def _from_survey(survey: Survey) -> Weighted:
    table, weights = survey.microdata.table, survey.microdata.weighting.weights
    if negative := int((weights < 0).sum()):
        raise SteelyardError(
            f"{counted(negative, 'row')} of {survey.name} weigh less than zero, "
            "which no number of synthetic rows can stand for; calibrate with bounds"
        )
    given = [step.entry()["options"] for step in survey.steps()]

    def listed(*keys: str) -> list[str]:
        found = [own[key] for own in given for key in keys if own.get(key)]
        return table.select(n for f in found for n in ([f] if isinstance(f, str) else f))

    spent = [*listed("weight", "replicate_weights", "fpc"), *WEIGHT_COLUMNS]
    return Weighted(table, weights, spent, listed("cluster", "same_within"))


def _from_table(table: Table, options: SynthesizeOptions) -> Weighted:
    faults = Faults()
    with quoting_only([*table.columns, options.weight or ""], options.expressions):
        if table.origin.path:
            refuse_strays(table)
        weighed = derived(table, options.derive) if options.weight in options.derive else table
        weights = declared_design(weighed, DesignOptions(weight=options.weight), faults).weights
        faults.refuse()
    spent = [weighed.column(options.weight), *WEIGHT_COLUMNS] if options.weight else []
    return Weighted(table, weights, spent, [])
