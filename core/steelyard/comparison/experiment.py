"""The Monte Carlo loop: draw each design's samples, and weight every one in every way."""

import itertools
import time
from functools import partial

import attrs
import numpy as np
from threadpoolctl import threadpool_limits

from steelyard.comparison.grid import Grid, make_grid
from steelyard.comparison.result import Comparison
from steelyard.comparison.scores import Tally
from steelyard.context import Context
from steelyard.design.design import Design
from steelyard.design.replicates import STREAM
from steelyard.design.weighting import Weighting
from steelyard.errors import Faults, SteelyardError, UsageError
from steelyard.report.progress import progress
from steelyard.runner import new_context
from steelyard.steps.calibrate import prepare as calibrate
from steelyard.steps.calibrate.plan import CalibrationPlan
from steelyard.steps.estimate import plan as estimate
from steelyard.steps.estimate.variance import choose
from steelyard.steps.sample import plan as sample
from steelyard.steps.sample.step import design_columns, frame_of, refuse_predetermined
from steelyard.steps.survey import Microdata, refuse_second_design
from steelyard.study import Study


@attrs.frozen(eq=False)
class Experiment:
    samplers: list[sample.SamplePlan]
    chains: list[tuple[CalibrationPlan, ...]]  # every way to weight a sample
    estimator: estimate.EstimatePlan

    def replicate(self, r: int, context: Context, tally: Tally) -> None:
        for s, sampler in enumerate(self.samplers):
            first = s * len(self.chains)
            started = time.perf_counter()
            try:
                drawn = sampler.run(context.streams(sampler.step.name)(r))
            except SteelyardError as error:
                for c in range(first, first + len(self.chains)):
                    tally.fail(c, error)
                continue
            drawing = time.perf_counter() - started
            for c, chain in enumerate(self.chains, first):
                started = time.perf_counter()
                try:
                    weighting = drawn
                    for plan in chain:
                        weighting, _ = plan.run(weighting, context.streams(plan.step.name, r))
                    streams = context.streams(STREAM, r)
                    found = self.estimator.run(choose(self.estimator.options, weighting, streams))
                except SteelyardError as error:
                    tally.fail(c, error)
                else:
                    seconds = drawing + time.perf_counter() - started
                    tally.add(r, c, found, weighting.weights, seconds)


def compare_study(study: Study) -> Comparison:
    grid = make_grid(study)
    context = new_context(study.folder, study.seed)
    experiment = _prepare(grid, context)
    combinations = len(experiment.samplers) * len(experiment.chains)
    tally = Tally(experiment.estimator.outcomes, grid.options.replicates, combinations)
    import scipy.linalg  # noqa: F401  # loaded now, so that its threads are limited too

    # The matrices are small, and the number of threads could change the last digits.
    with threadpool_limits(1):
        for r in progress(range(grid.options.replicates), "compare"):
            experiment.replicate(r, context, tally)
    if tally.failed.min() == grid.options.replicates:
        raise SteelyardError(f"every replicate of every combination failed: {tally.reasons[0]}")
    plans = [*experiment.samplers, *itertools.chain(*experiment.chains), experiment.estimator]
    warnings = [*grid.notes, *(note for table in context.inputs for note in table.take_notes())]
    warnings += [warning for plan in plans for warning in plan.warnings]  # type: ignore[attr-defined]
    return Comparison(grid, experiment.estimator, tally, context, list(dict.fromkeys(warnings)))


def _prepare(grid: Grid, context: Context) -> Experiment:
    steps = [[variant.step for variant in variants] for variants in grid.variants.values()]
    kinds = [variants[0].kind.name for variants in steps]
    if kinds != ["sample", *["calibrate"] * (len(kinds) - 2), "estimate"]:
        raise UsageError(
            "compare needs one sample step, any calibrate steps and one estimate step, in that "
            f"order, but the study has {', '.join(kinds)}"
        )
    for before, variants in itertools.pairwise(steps):
        for step in variants:
            refuse_second_design(step.options)
            if not (
                step.data is None
                or (isinstance(step.data, str) and step.data == f"@{before[0].name}")
            ):
                raise UsageError(
                    f"in compare, {step.name} works on each sample drawn; remove its data"
                )
    if steps[0][0].data is None:
        raise UsageError(f"{steps[0][0].name} needs data: the frame to draw from")
    if any(s.options.avoid is not None or s.options.previous is not None for s in steps[0]):
        raise UsageError("compare draws every sample afresh; remove avoid and previous")
    for step in steps[0]:
        refuse_predetermined(step, "compare")
    source = context.resolve(steps[0][0].data, "data")
    frames = [frame_of(source, step) for step in steps[0]]
    # Calibrations are prepared on the whole frame, and each run takes its sample's rows.
    strata = design_columns(steps[0])
    whole = Microdata(frames[0], Weighting(Design(np.ones(len(frames[0])), tuple)), strata)
    plans = []
    for variants in steps[1:-1]:
        own = [whole.recoded(step.options) for step in variants]
        surveys = [attrs.evolve(survey, frame=partial(getattr, survey, "table")) for survey in own]
        plans.append(
            [
                calibrate.prepare(*pair, context, Faults())
                for pair in zip(variants, surveys, strict=True)
            ]
        )
        whole = own[0]
    last = steps[-1][0]
    if last.options.export_replicates:
        raise UsageError("compare saves no weights; remove export_replicates")
    return Experiment(
        [sample.prepare(*pair) for pair in zip(steps[0], frames, strict=True)],
        list(itertools.product(*plans)),
        estimate.prepare(last, whole.recoded(last.options), Faults()),
    )
