"""A prepared calibration, which runs on any sample of its table and on any replicate's weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import numpy as np

from steelyard.activity import progress
from steelyard.design.weighting import Adjustment, Linearization, Weighting
from steelyard.errors import Faults, SteelyardError
from steelyard.numerics import Flags, Floats, frozen
from steelyard.steps.calibrate.fit import Fit
from steelyard.steps.calibrate.groups import named
from steelyard.steps.calibrate.part import Part, Random
from steelyard.tables.table import Table

if TYPE_CHECKING:
    from steelyard.design.sparse import SparseRegression
    from steelyard.study import Step

_MOST_EXPLAINED = 20
_Item = TypeVar("_Item", Part, Fit)


@attrs.frozen(eq=False)
class CalibrationPlan:
    step: Step
    parts: list[Part]
    frame: Table | None
    warnings: list[str]

    def run(
        self, weighting: Weighting, rng: Random, responded: Flags | None = None
    ) -> tuple[Weighting, list[Fit]]:
        """`responded` stands for the `respondent` column of a simulated sample."""
        start, sample = weighting.weights, weighting.rows
        if weighting.adjustments and start.min() < 0:
            raise SteelyardError(
                "the weights to calibrate include negative ones; "
                "use raking or bounds in the calibration before this one"
            )

        def first_fit(part: Part) -> Fit:
            part = part if sample is None else part.take(sample, responded)
            own = _within(part, start)
            return part.anchored(own).fit(own, rng)

        def redo(weights: Floats) -> Floats:
            again = _each(fits, lambda fit: fit.part.fit(_within(fit.part, weights), rng, fit))
            return _gathered(again, [fit.weights for fit in again], len(weights))

        fits = _each(self.parts, first_fit)
        adjustment = Adjustment(
            _gathered(fits, [fit.weights for fit in fits], len(start)),
            redo,
            lambda: _joined(fits, [fit.plain() for fit in fits], len(start)),
            lambda clusters: _joined(
                fits, [fit.left_out(_within(fit.part, clusters)) for fit in fits], len(start)
            ),
            lambda: any(fit.overfitted for fit in fits),
            self.step.options.respondent is not None or responded is not None,
            lambda: _gathered(fits, [fit.included for fit in fits], len(start)) > 0,
        )
        return weighting.adjusted(adjustment), fits


def _within(part: Part, values: np.ndarray) -> np.ndarray:
    return values if part.places is None else values.take(part.places, axis=-1)


def _each(items: Sequence[_Item], work: Callable[[_Item], Fit]) -> list[Fit]:
    """Work on every group, and refuse for all that fail, by name."""
    if not items[0].group:
        return [work(items[0])]
    done, faults = [], Faults()
    for item in progress(items, "Weighting groups"):
        try:
            done.append(work(item))
        except SteelyardError as error:  # an explanation takes time, so only those shown get one
            cause = error if len(faults) < _MOST_EXPLAINED else "it cannot be calibrated either"
            faults.append(f"for {named(item.group)}: {cause}")
    faults.refuse()
    return done


def _gathered(fits: Sequence[Fit], values: Sequence[Floats], count: int) -> Floats:
    """The groups' values for their own rows, in their places among all rows."""
    if fits[0].part.places is None:
        return values[0]
    out = np.zeros(count)
    for fit, own in zip(fits, values, strict=True):
        out[fit.part.places] = own
    return frozen(out)


def _joined(
    fits: Sequence[Fit], links: Sequence[Linearization | None], count: int
) -> Linearization | None:
    """The groups' linearizations as one."""
    found = [link for link in links if link]
    if len(found) < len(links) or fits[0].part.places is None:
        return links[0] if len(found) == len(links) else None

    places: list[Any] = [fit.part.places for fit in fits]
    rows, starts = np.concatenate(places), np.cumsum([0, *map(len, places)])[:-1]

    def together(functions: Sequence[Callable[[Floats], Floats]]) -> Callable[[Floats], Floats]:
        def apply(values: Floats) -> Floats:
            out = np.zeros(values.shape)
            touched = np.logical_or.reduceat((values != 0).any(axis=0)[rows], starts)
            for g in np.flatnonzero(touched).tolist():  # a domain often lies in one group of many
                out[:, places[g]] = functions[g](values.take(places[g], axis=1))
            return out

        return apply

    def sparse() -> SparseRegression | None:
        parts = [part for link in found if (part := link.sparse())]
        return parts[0].joined(parts, places, count) if len(parts) == len(found) else None

    leverages = [link.leverage for link in found if link.leverage is not None]
    responses = [link.response for link in found if link.response]
    return Linearization(
        together([link.derivatives for link in found]),
        np.concatenate(leverages) if leverages else None,
        together(responses) if responses else None,
        sparse,
    )
