"""The steps to take: the periods, the waves that households missed, and any that gaps need."""

from __future__ import annotations

import attrs
import numpy as np

from steelyard.errors import SteelyardError, counted, listing
from steelyard.numerics import Floats, Integers
from steelyard.report.display import exact, number
from steelyard.steps.simulate.calendar import MOST_TIMES
from steelyard.steps.simulate.inputs import Inputs
from steelyard.steps.simulate.problem import History

_ALIKE = 1.3  # steps whose lengths differ by less than this factor pass for the same
_DOUBLE = 1.75  # a gap of this many usual steps is more than one


@attrs.frozen(eq=False)
class Timeline:
    labels: list[str]
    times: list[int]  # each step's place among the input's times, or -1
    after: Integers  # for each of the input's times: the first step that is later


def timeline_of(
    inputs: Inputs, waves: Integers, history: History, as_of: Integers, warnings: list[str]
) -> Timeline:
    """`as_of` are the times at which the households were last seen."""
    clock, names = inputs.calendar.times, inputs.calendar.labels
    seen = np.flatnonzero(np.bincount(as_of)).tolist()
    if seen[0] >= inputs.periods[-1]:
        raise SteelyardError(
            f"every household was last seen in {names[seen[0]]}, so periods must go on from there"
        )
    missed = waves[(waves > seen[0]) & (waves < inputs.periods[0])]
    given = [*missed.tolist(), *inputs.periods]
    usual = _usual(inputs, clock[waves], history, warnings)
    lengths = np.diff(clock[[seen[0], *given]])
    if not (inputs.calendar.dated and seen[0] < given[0]):
        lengths[0] = np.nan
    if usual is None:  # declared tables do not say how long their step is
        known = lengths[np.isfinite(lengths)]
        ratios = lengths / (known.min() if len(known) > 1 else 1)
        counts = np.ones(len(given))
    else:
        counts = np.where(lengths / usual >= _DOUBLE, np.rint(lengths / usual), 1)
        ratios = lengths / usual / counts
    if counts.sum() > MOST_TIMES:
        raise SteelyardError(
            f"reaching {names[given[-1]]} would take {counts.sum():,.0f} of the history's steps, "
            f"and the limit is {MOST_TIMES:,}; check periods and {inputs.options.time}"
        )
    moves = list(zip([seen[0], *given], given, counts.astype(int).tolist(), strict=False))
    labels, times, moments = [], list[int](), []
    for a, b, count in moves:
        for k in range(1, count):
            moments.append(moment := clock[a] + (clock[b] - clock[a]) * k / count)
            plain = names[a] == exact(clock[a])
            labels.append(exact(round(moment, 2)) if plain else f"{names[a]} +{k}")
        labels.append(names[b])
        moments.append(clock[b])
        times += [-1] * (count - 1) + [b]
    warnings += _notes([(f"{names[a]} to {names[b]}", n) for a, b, n in moves], ratios, usual)
    return Timeline(labels, times, np.searchsorted(moments, clock, "right").astype(np.int16))


def _notes(moves: list[tuple[str, int]], ratios: Floats, usual: float | None) -> list[str]:
    """On the gaps that were cut, and on steps of an unusual length."""
    apart = f"the history's waves are {number(usual or 1, 2)} apart"
    cut = [f"{name} takes {count} steps" for name, count in moves if count > 1]
    unusual = np.abs(np.log(ratios)) > np.log(_ALIKE)
    odd = [name for (name, count), flag in zip(moves, unusual, strict=True) if flag and count == 1]
    found = [f"{listing(cut)}, since {apart}"] if cut else []
    if odd:
        found.append(
            f"{listing(odd)} {'each count' if odd[1:] else 'counts'} as one step"
            + (f", though {apart}" if usual else " of the tables; list one of periods for each")
        )
    return found


def _usual(inputs: Inputs, waves: Floats, history: History, warnings: list[str]) -> float | None:
    """The length of the steps that show how households change."""
    pairs = history.pairs
    apart = int((history.household[1:] == history.household[:-1]).sum()) - len(pairs)
    if apart > len(pairs):
        warnings.append(
            f"{inputs.history.table.name}: {counted(apart, 'row')} skip a wave since their "
            f"household's last, and only {len(pairs):,} do not; only those show how households "
            "change"
        )
    return float(np.diff(waves)[history.wave[pairs]].mean()) if len(pairs) else None
