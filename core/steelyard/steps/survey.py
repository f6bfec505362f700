"""A survey: rows with their design and weights. Sampling and calibration give one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
import pandas as pd

from steelyard.context import Context, stream
from steelyard.design.declared import declared_design
from steelyard.design.options import DesignOptions, MicrodataOptions, VarianceOptions
from steelyard.design.replicates import STREAM, Replicates, replicates_of
from steelyard.design.weighting import Weighting
from steelyard.errors import Faults, SteelyardError, UsageError, listing
from steelyard.numerics import Floats
from steelyard.options import build
from steelyard.parallel.loop import block_size, blocks
from steelyard.parallel.workers import workers
from steelyard.report.display import Summary
from steelyard.results import Diagnostics, Output, Result, State, StepResult
from steelyard.steps.interviews import refuse_unexplained, unused_name, with_interviews
from steelyard.tables.expressions import derived
from steelyard.tables.strays import refuse_strays
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.study import Step

MOST_REPLICATE_CELLS = 500_000_000
_FIELDWORK = ("interviews", "id")


def _no_frame() -> None:
    return None


@attrs.frozen(eq=False)
class Microdata:
    """What a step needs to know of a survey."""

    table: Table
    weighting: Weighting
    design_columns: tuple[str, ...]
    frame: Callable[[], Table | None] = _no_frame  # the population that it was drawn from
    recodes: dict[str, str] = attrs.Factory(dict)  # each `derive` so far, to repeat on a frame
    added: dict[str, tuple[str, Floats]] = attrs.Factory(dict)  # weight columns, by usual name
    cautions: tuple[str, ...] = ()  # about standard errors

    def reweighted(
        self, usual: str, weighting: Weighting, warnings: list[str], cautions: Sequence[str] = ()
    ) -> Microdata:
        """With new weights, whose column takes another name if the user has one named so."""
        name = unused_name(usual, self.table.columns.__contains__)
        if name != usual:
            warnings.append(f"the data already has a {usual} column, so the new one is {name}")
        added = self.added | {usual: (name, weighting.weights)}
        cautions = (*self.cautions, *cautions)
        return attrs.evolve(self, weighting=weighting, added=added, cautions=cautions)

    def by_household(self, column: str | None, warnings: list[str]) -> Microdata:
        """Members of a household are not drawn apart, unless the design says that they were."""
        with Faults():  # the step itself reports a fault of the column
            if column and (
                design := self.weighting.design.clustered(self.table.ids(column, "household"))
            ):
                warnings.append(
                    f"no cluster is given, so standard errors take each {column} as one"
                )
                return attrs.evolve(self, weighting=attrs.evolve(self.weighting, design=design))
        return self

    def recoded(self, options: MicrodataOptions) -> Microdata:
        if not (options.derive or options.numeric):
            return self
        return attrs.evolve(
            self, table=recoded(self.table, options), recodes=self.recodes | options.derive
        )


def recoded(table: Table, options: MicrodataOptions) -> Table:
    table = derived(table, options.derive)
    for name in table.select(options.numeric):
        if table.series(name).dtype.kind not in "fiu":
            table.amounts_of(name)
    return table


class Survey(StepResult):
    """The rows in `data` and their final `weights`, with the design that later steps need."""

    def __init__(
        self,
        step: Step,
        context: Context,
        source: Result | Table,
        microdata: Microdata,
        warnings: Sequence[str],
        describe: Callable[[], tuple[Summary, Diagnostics]],
        state: Callable[[], State],
    ) -> None:
        super().__init__(step, context, source, warnings, describe)
        self.microdata, self._state = microdata, state
        self._amounts = set(microdata.table.amounts)

    @cached_property
    def weights(self) -> pd.Series:
        name, weights = list(self.microdata.added.values())[-1]
        return pd.Series(weights, index=self.microdata.table.frame.index, name=name, copy=True)

    @cached_property
    def data(self) -> pd.DataFrame:
        """The rows and their weights. A CSV column is text unless it was used as a number."""
        return self._with_weights(self.microdata.table.typed(self._amounts))

    def replicate_weights(
        self, variance: str, replicates: int | None = None, **options: Any
    ) -> pd.DataFrame:
        """Rows by replicates, each taken through every calibration.

        `options` are `estimate`'s `fay`, `single_psu` and `replicate_scales`, `seed`, `jobs` and
        `scheduler`. The table's `attrs` hold the `scales` of the squared deviations, and whether
        those are from the full sample's estimate (`mse`) or else from the replicates' mean.
        """
        seed = options.pop("seed", self.seed)
        where = {key: options.pop(key, None) for key in ("jobs", "scheduler")}
        chosen = build(
            VarianceOptions,
            {"variance": variance, "replicates": replicates, **options},
            "replicate_weights",
        )
        if chosen.variance in (None, "linearized"):
            raise SteelyardError("replicate weights need a variance that uses replicates")
        weighting = self.microdata.weighting.treated(chosen.single_psu)
        found = replicates_of(weighting.design, chosen, partial(stream, seed, STREAM))
        with workers(**where):
            return replicate_table(self.microdata.table, weighting, found)

    def _with_weights(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**dict(self.microdata.added.values()))

    def output(self, typed: bool) -> Output:
        table = self.microdata.table
        return Output(
            self._with_weights(table.typed(table.amounts) if typed else table.frame),
            table.origin.codebook,
        )

    def state(self) -> State:
        own, microdata = self._state(), self.microdata
        columns = {usual: name for usual, (name, _) in microdata.added.items()}
        return State(
            own.facts
            | {"columns": columns, "origin": microdata.table.origin.stored(microdata.table.frame)},
            own.frame,
            own.tables,
        )


def replicate_table(table: Table, weighting: Weighting, replicates: Replicates) -> pd.DataFrame:
    count = len(replicates.scales)
    if count * len(table) > MOST_REPLICATE_CELLS:
        raise SteelyardError(
            f"{count:,} replicates of {len(table):,} rows pass the limit of "
            f"{MOST_REPLICATE_CELLS:,} weights; ask for fewer"
        )
    weights = np.empty((count, len(table)))

    def replicated(run: range) -> list[Floats]:
        return [weighting.replicate(replicates, r) for r in run]

    parts = blocks(replicated, count, block_size(len(table)), replicates.kind)
    for r, own in enumerate(itertools.chain.from_iterable(parts)):
        weights[r] = own
    names = [f"replicate_{r + 1}" for r in range(count)]
    found = pd.DataFrame(weights.T, index=table.frame.index, columns=names, copy=False)
    found.attrs = {
        "variance": replicates.kind,
        "scales": replicates.scales.tolist(),
        "mse": replicates.mse,
        "degrees_of_freedom": weighting.degrees(replicates),
    }
    return found


def microdata_of(
    source: Result | Table, options: Any, context: Context, faults: Faults
) -> Microdata:
    """An earlier survey as it stands, or a table under the design that the options declare.

    Faults of the design are added to `faults`, so that the step can look for more.
    """
    if isinstance(source, Result) and source.steps()[-1].kind.gives == "microdata":
        source = source.as_table("data")
    if isinstance(source, Table):
        if source.origin.path:
            refuse_strays(source)
        table = _after_fieldwork(source, options, context)
        weighting = Weighting(declared_design(table, options, faults))
        return Microdata(
            table, weighting, (*options.strata, *options.cluster), recodes=options.derive
        )
    last = source.steps()[-1]
    if not isinstance(last, Survey):
        raise SteelyardError(f"the result of {last.name} is not a survey; give one, or a table")
    refuse_second_design(options, _FIELDWORK)
    survey = last.microdata
    table = _after_fieldwork(survey.table, options, context, survey)
    return attrs.evolve(survey, table=table, recodes=survey.recodes | options.derive)


def _after_fieldwork(
    table: Table, options: Any, context: Context, survey: Microdata | None = None
) -> Table:
    """The table with any interviews joined to it, and then recoded."""
    if (options.interviews is None) == bool(options.id):
        raise UsageError(
            "interviews and id, the column that matches them to the sample, go together"
        )
    if options.interviews is None:
        return recoded(table, options)
    interviews = context.table(options.interviews, "interviews")
    weighted = np.ones(len(table), dtype=bool)
    if survey:  # the list that the field was given may have come back with its weights
        weights = {name for name, _ in survey.added.values()}
        interviews = interviews.only(name for name in interviews.columns if name not in weights)
        weighted = survey.weighting.included
    table, marker = with_interviews(table, interviews, "*".join(options.id))
    table = recoded(table, options)
    refuse_unexplained(table, marker, getattr(options, "respondent", None), weighted)
    return table


def refuse_second_design(options: DesignOptions, allowed: Sequence[str] = ()) -> None:
    values = {k: getattr(options, k) for k in attrs.fields_dict(DesignOptions) if k not in allowed}
    if given := [k for k, value in values.items() if isinstance(value, pd.DataFrame) or value]:
        raise SteelyardError(f"this survey already carries its design; remove {listing(given)}")
