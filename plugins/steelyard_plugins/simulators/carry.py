"""The baseline: a stale frame, with its table of PSUs by levels raked to any targets."""

import attrs
import numpy as np

import steelyard as sy
from steelyard_plugins.simulators.control import EXACT
from steelyard_plugins.simulators.nodes import level_counts
from steelyard_plugins.simulators.tilting import tilted

_SEED = 1e-9  # in every cell, so that a level that a whole area lacks can still get its target


@attrs.frozen
class CarryForward:
    """Keep each household's last value seen or known.

    With targets, each PSU's counts are raked to the latest of them. As little probability as
    possible then moves from its levels that shrink to those that grow.
    """

    def simulate(self, problem: sy.SimulationProblem, rng: np.random.Generator) -> list[sy.Floats]:
        return [_carried(problem, v) for v in range(len(problem.variables))]


def _carried(problem: sy.SimulationProblem, v: int) -> sy.Floats:
    size, count = problem.sizes[v], len(problem.area)
    values, levels = problem.values[v].copy(), np.eye(size)
    seen = values != problem.BLANK
    counts = level_counts(problem.psu[seen], values[seen], count, size).astype(float)
    counts += _SEED * counts.sum(axis=0) / len(values)
    usual = counts / counts.sum(axis=1, keepdims=True)
    unraked = np.where(seen[:, None], levels[np.minimum(values, size - 1)], usual[problem.psu])
    found = unraked.copy()
    for step, period in enumerate(problem.periods):
        households, known = problem.fixed(step, v)
        found[households] = unraked[households] = levels[known]
        if control := period.controls.get(v):
            listed = problem.listed(step)
            totals = control.open(np.bincount(problem.psu[listed], minlength=count))
            listed[households] = False
            rows = np.flatnonzero(listed & (control.groups >= 0)[problem.psu])
            found[rows] = _raked(unraked[rows], problem.psu[rows], control, totals)
    return found


def _raked(
    chances: sy.Floats, psu: sy.Integers, control: sy.Control, totals: sy.Integers
) -> sy.Floats:
    def by_psu(rows: sy.Floats) -> sy.Floats:
        return np.column_stack([np.bincount(psu, own, len(control.groups)) for own in rows.T])

    before = by_psu(chances)
    shares = (before + _SEED) / (before + _SEED).sum(axis=1, keepdims=True)
    starts = np.searchsorted(control.groups[psu], np.arange(len(totals) + 1))
    after = by_psu(tilted(shares[psu], np.ones(len(psu)), starts, totals.astype(float), EXACT)[0])
    kept = np.minimum(after / np.maximum(before, 1e-300), 1)
    growth = np.maximum(after - before, 0)
    growth /= np.maximum(growth.sum(axis=1, keepdims=True), 1e-300)
    staying = chances * kept[psu]
    return staying + (chances - staying).sum(axis=1, keepdims=True) * growth[psu]
