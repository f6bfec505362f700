"""The checks. Each raises `BrokenError` with what it found, or may return a remark."""

from __future__ import annotations

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import attrs
import cloudpickle
import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.stats import binom

from steelyard import api
from steelyard.context import stream
from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Floats
from steelyard.options import options_of
from steelyard.parallel.loop import blocks
from steelyard.steps.sample.plan import SamplePlan, prepare
from steelyard.tables.table import Table
from steelyard.testing.cases import Case, population
from steelyard.testing.subject import Run, Subject

_DRAWS, _FALSE_ALARM = 1500, 1e-4


class BrokenError(AssertionError):
    """A method does not keep the contract."""


Check = Callable[[Subject], str | None]


def declares_its_options(subject: Subject) -> None:
    method, kind = subject.method, subject.kind
    if getattr(method, "__dict__", None) and not attrs.has(type(method)):
        raise BrokenError("it has settings that are no attrs fields, so no config could give them")
    known = {*options_of(kind.options), "ranges", "se"}  # the last two are columns of targets
    for attribute in ("uses", "refuses", "requires"):
        listed = getattr(method, attribute, ())
        if isinstance(listed, str):
            raise BrokenError(f"{attribute} must be a tuple of names, as in ({listed!r},)")
        if strays := [
            name for entry in listed for name in entry.split(" or ") if name not in known
        ]:
            raise BrokenError(
                f"{attribute} lists {listing(strays)}, which {kind.name} does not have"
            )


def gives_answers_that_hold(subject: Subject) -> str | None:
    """The core verifies every answer, so a refusal is safe; but a crash is a fault."""
    refused = [run for run in subject.runs if run.error]
    for run in refused:
        if run.crashed or run.case.uses or not subject.passed:
            raise BrokenError(f"with {run.case.title}: {run.error}")
    for run in (subject.run(own.case, seed) for own in subject.passed[:1] for seed in range(2, 12)):
        if run.crashed:
            raise BrokenError(f"with {run.case.title}, under some seeds: {run.error}")
    return f"it is refused with {listing([run.case.title for run in refused])}" if refused else None


def leaves_its_input_alone(subject: Subject) -> None:
    for run in subject.runs:
        if run.changed:
            raise BrokenError(
                f"it changed {listing(sorted(set(run.changed)))} of its input; work on a copy"
            )
        if run.crashed and any(word in str(run.error) for word in ("read-only", "readonly")):
            raise BrokenError(
                "it writes to an array of its input, which is read-only; work on a copy"
            )


def repeats_with_the_same_seed(subject: Subject) -> None:
    for run in subject.passed:
        for seed in (1, 2):
            with _global_seed(seed):
                again = subject.run(run.case)
            if not _alike(run, again):
                raise BrokenError(
                    f"with {run.case.title}, the same seed gave another answer; take all "
                    "randomness from the generator that it is given, and keep nothing between "
                    "calls"
                )


def varies_with_the_seed(subject: Subject) -> None:
    """Only a method that draws is asked to."""
    for run in subject.passed[-1:]:
        if all(_alike(run, subject.run(run.case, seed)) for seed in range(2, 8)):
            raise BrokenError(
                "it ignores the seed: seven seeds gave the same answer; draw from the generator "
                "that it is given"
            )


def survives_pickling(subject: Subject) -> None:
    """Which is how it reaches a worker."""
    try:
        copied = pickle.loads(cloudpickle.dumps(subject.method))
    except Exception as error:
        raise BrokenError(f"it cannot be sent to a worker: {error}") from error
    for run in subject.passed[:1]:
        if not _alike(run, subject.run(run.case, method=copied)) and _alike(
            run, subject.run(run.case)
        ):
            raise BrokenError("a copy of it gave another answer")


def keeps_its_inclusion_probabilities(subject: Subject) -> None:
    """Each row's count in many draws is binomial, if the design weights are right."""
    for run in subject.passed:
        plan = prepare(subject.step(run.case), Table.of(run.case.data, "the frame"))
        stated, draws = plan.probabilities(), _DRAWS
        counts = np.sum(list(blocks(partial(_counts, plan), draws, 50, run.case.title)), axis=0)
        tails = np.minimum(binom.cdf(counts, draws, stated), binom.sf(counts - 1, draws, stated))
        if tails.min() < _FALSE_ALARM / (2 * len(stated) * len(subject.passed)):
            worst = int(tails.argmin())
            raise BrokenError(
                f"with {run.case.title}, a row whose inclusion probability is {stated[worst]:.3f} "
                f"was drawn in {counts[worst] / draws:.3f} of {draws:,} samples, so the design "
                "weights are wrong; draw each unit with its stage.probabilities"
            )


def _counts(plan: SamplePlan, draws: range) -> Floats:
    counts = np.zeros(len(plan.frame))
    for r in draws:
        try:
            counts[plan.run(stream(0, "check", r)).rows] += 1
        except SteelyardError as error:
            if "by chance" not in str(error):  # an empty sample is a draw like any other
                raise
    return counts


def states_its_variance_honestly(subject: Subject) -> None:
    """The variance rule that a sampler names must not promise more than it delivers."""
    on = {"on": ["x", "z"]} if "on" in getattr(subject.method, "uses", ()) else {}
    step = subject.step(Case("", population(600).sort_values("y"), {"n": 60} | on))
    options = {
        key: value
        for key, value in attrs.asdict(step.options).items()
        if key in ("n", "on", "size") and value
    }
    study = {
        "seed": 1,
        "sample": options | {"data": step.data, "method": subject.method},
        "estimate": {"mean": "y"},
        "compare": {"replicates": 300},
    }
    if (coverage := api.compare(study).data["coverage"].item()) < 0.85:
        raise BrokenError(
            f"its 95% intervals cover in {coverage:.0%} of samples; name a variance rule that "
            "suits it"
        )


def declares_honest_residuals(subject: Subject) -> None:
    """Its linearized errors must agree with the jackknife, which needs no theory."""
    for run in subject.passed:
        if run.case.uses or getattr(run.answers[0], "residuals", None) is None:
            continue
        declared, jackknife = (
            api.estimate(run.result, total="y", variance=variance).data["se"].item()
            for variance in (None, "jackknife")
        )
        if not 0.7 * jackknife <= declared <= 3 * jackknife:
            raise BrokenError(
                f"with {run.case.title}, its residuals give a standard error of {declared:.4g}, "
                f"but the jackknife {jackknife:.4g}; return bare weights, or the right residuals"
            )


def resembles_the_real_rows(subject: Subject) -> None:
    for run in subject.passed[:1]:
        assert run.result
        real, made = (
            t["region"].value_counts(normalize=True) for t in (run.case.data, run.result.data)
        )
        if (distance := real.sub(made, fill_value=0).abs().sum() / 2) > 0.1:
            raise BrokenError(f"the shares of a single column are off by {distance:.0%}")


UNCONDITIONAL: list[Check] = [declares_its_options, gives_answers_that_hold, leaves_its_input_alone]
_COMMON = [*UNCONDITIONAL, repeats_with_the_same_seed, survives_pickling]
CHECKS: dict[str, list[Check]] = {
    "sampler": [
        *_COMMON,
        varies_with_the_seed,
        keeps_its_inclusion_probabilities,
        states_its_variance_honestly,
    ],
    "calibrator": [*_COMMON, declares_honest_residuals],
    "balancer": _COMMON,
    "synthesizer": [*_COMMON, varies_with_the_seed, resembles_the_real_rows],
    "simulator": _COMMON,
}


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    states: tuple[Any, Any] = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _alike(one: Run, other: Run) -> bool:
    if not (one.result and other.result):
        return False
    first, second = (run.result.data for run in (one, other))  # type: ignore[union-attr]
    if isinstance(first, pd.DataFrame):
        return bool(first.equals(second))
    return bool(np.array_equal(*(t.toarray() if issparse(t) else t for t in (first, second))))
