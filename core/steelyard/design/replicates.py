"""Replicate design weights: jackknife, bootstrap, balanced half samples, or the file's own."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from steelyard.design.cells import Cells, Deletions, varied_units
from steelyard.design.design import Design
from steelyard.design.options import VarianceOptions
from steelyard.errors import SteelyardError
from steelyard.numerics import Floats, Integers, frozen

Streams = Callable[[int], np.random.Generator]
STREAM = "(replicates)"  # whatever the step is called, so that exported weights are those it used
_MOST_SINGLE = 10_000  # with more units than this, the jackknife leaves out random batches
_USUAL_COUNT = 500
_MOST_TOGETHER = 128


@attrs.frozen(eq=False)
class Replicates:
    """The variance is the sum of `scales` times the replicates' squared deviations."""

    kind: str
    scales: Floats
    cells: Cells
    factors: Callable[[int], Floats]  # of a replicate, by cell
    degrees: int | None = None  # where the replicates have fewer than the design
    mse: bool = False  # deviations are from the full sample's estimate, not the replicates' mean
    note: str = ""
    name: Callable[[int], str] = lambda r: ""
    local: Deletions | None = None  # where each replicate changes only a few cells

    def together(self, run: range) -> tuple[Integers, Floats]:
        """A cell for each row, and these replicates' factors by cell."""
        if self.local:
            return self.local.together(run)
        return self.cells.of_row, np.array([self.factors(r) for r in run])

    def most_together(self, room: int, beside: int) -> int:
        """How many replicates have about `room` factors, with `beside` more numbers for each."""
        size = min(max(room // (self.cells.count + beside), 1), _MOST_TOGETHER)
        if not self.local:
            return size
        return max(size, min(math.isqrt(room // self.local.widest), room // beside))

    def weights(self, r: int) -> Floats:
        return self.cells.weights * self.factors(r)[self.cells.of_row]


def replicates_of(design: Design, options: VarianceOptions, streams: Streams) -> Replicates:
    kind = options.variance or "jackknife"
    if design.supplied is not None:
        return _supplied(design, design.supplied, kind, options)
    if kind == "sdr" or options.replicate_scales:
        raise SteelyardError(
            f"{'sdr is' if kind == 'sdr' else 'replicate_scales are'} for replicate weights in the "
            "file; name their columns as replicate_weights"
        )
    if design.stages[0].single == "adjust" and len(design.stages[0].lonely):
        raise SteelyardError(
            'single_psu = "adjust" needs linearized standard errors; use "average"'
        )
    if kind != "bootstrap" and any(stage.independent for stage in design.stages):
        raise SteelyardError(
            f"{kind} replicates would leave out the variance of a random sample size; "
            'set variance = "bootstrap"'
        )
    if kind == "jackknife":
        return _jackknife(design, options.replicates, streams)
    if kind == "bootstrap":
        return _bootstrap(design, options.replicates or _USUAL_COUNT, streams)
    return _half_samples(design, options.replicates, options.fay or 0.0)


def _jackknife(design: Design, most: int | None, streams: Streams) -> Replicates:
    """Leave out a unit, or a random batch, and give its weight to the rest of its stratum."""
    groups, cells = [], Cells.of(design)
    for stage in design.stages:
        units = varied_units(stage)
        parts = np.split(units, np.flatnonzero(np.diff(stage.groups[units])) + 1)
        groups += [(stage, part) for part in parts if len(part)]
    total = sum(len(units) for _, units in groups)
    most = most or (total if total <= _MOST_SINGLE else _USUAL_COUNT)
    shuffle = streams(0).permutation if most < total else np.asarray
    plans, scales = [], []
    for stage, units in groups:
        count = len(units)
        batches = np.array_split(shuffle(units), min(count, max(2, round(most * count / total))))
        plans += [(stage, units, batch) for batch in batches]
        scales += [
            stage.shares[b].mean() * (count - len(b)) / (len(b) * len(batches)) for b in batches
        ]

    def name(r: int) -> str:
        stage, units, _ = plans[r]
        return f", which leaves out part of {stage.name(stage.groups[units[0]])},"

    local = Deletions(plans, cells)
    found = Replicates("jackknife", np.array(scales), cells, local.factors, name=name, local=local)
    if len(plans) == total:
        return found
    note = "each leaving out a random batch of units"
    return attrs.evolve(found, degrees=len(plans) - len(groups), note=note)


def _bootstrap(design: Design, count: int, streams: Streams) -> Replicates:
    """Rao and Wu (1988): n - 1 of a stratum's n units with replacement, rescaled for any fpc."""
    plans, spread, cells = [], np.ones(len(design.stages[0].reach)), Cells.of(design)
    for stage in design.stages:
        units = varied_units(stage)
        groups = stage.groups[units]
        sizes, firsts = stage.counts[groups], np.searchsorted(groups, groups)
        draws = np.flatnonzero(np.arange(len(units)) > firsts)  # one fewer than each group has
        # A parent's factor has already widened its units' spread, so theirs is that much less.
        variances = np.zeros(len(stage.groups))
        variances[units] = stage.shares[units] / spread[groups]
        spread = spread[stage.groups] * (1 + variances)
        if len(units):
            plans.append(
                (stage, units, sizes, firsts[draws], sizes[draws], np.sqrt(variances[units]))
            )

    def factors(r: int) -> Floats:
        rng, found = streams(r), np.ones(cells.count)
        for stage, units, sizes, firsts, among, size in plans:
            own = np.ones(len(stage.groups))
            if stage.independent:
                own[units] = rng.gamma(1 / size**2, size**2)
            else:
                picks = firsts + (rng.random(len(among)) * among).astype(int)
                times = np.bincount(picks, minlength=len(units))
                own[units] = 1 + size * (times * sizes / (sizes - 1) - 1)
            found *= own[cells.units[stage]]
        return found

    return Replicates("bootstrap", np.full(count, 1 / (count - 1)), cells, factors, count - 1)


def _half_samples(design: Design, count: int | None, fay: float) -> Replicates:
    """One unit of each stratum's two, by the signs of Sylvester's Hadamard matrix."""
    stage, units = design.stages[0], varied_units(design.stages[0])
    groups = np.unique(stage.groups[units])
    if len(odd := groups[stage.counts[groups] != 2]):
        raise SteelyardError(
            "brr needs two first-stage units in every stratum, but there are more in "
            f"{stage.named(odd)}; use the jackknife or the bootstrap"
        )
    if any(len(varied_units(later)) for later in design.stages[1:]):
        raise SteelyardError(
            "brr would omit the later stages' variance; use the jackknife or the bootstrap"
        )
    least = max(1 << len(groups).bit_length(), 2)
    if (count := count or least) < least or count & (count - 1):
        raise SteelyardError(
            f"brr needs {least}, {2 * least}, {4 * least}, ... replicates here, not {count}"
        )
    steps = np.tile([1, -1], len(groups)) * (1 - fay) * np.sqrt(stage.shares[units])

    def factors(r: int) -> Floats:
        signs = np.where(np.bitwise_count(r & np.arange(1, len(groups) + 1)) & 1, -1, 1)
        own = np.ones(len(stage.groups))
        own[units] += steps * signs.repeat(2)
        return own

    scales = np.full(count, 1 / (count * (1 - fay) ** 2))
    note = f"Fay's factor {fay:g}" if fay else ""
    return Replicates("brr", scales, Cells.of(design), factors, note=note)


def _supplied(design: Design, supplied: Floats, kind: str, options: VarianceOptions) -> Replicates:
    count = len(supplied)
    stated = len(options.replicate_scales)
    if options.replicates not in (None, count) or stated not in (0, 1, count):
        raise SteelyardError(
            f"the file has {count} replicate weights; replicates and replicate_scales must agree"
        )
    rows = np.flatnonzero(design.weights)[:: max(len(design.weights) // 2000, 1)]
    ratios = supplied[:, rows] / design.weights[rows]
    if not options.replicate_scales:
        if kind == "jackknife" and np.median(np.median(ratios, axis=1)) < 1 + 0.5 / (count - 1):
            raise SteelyardError(
                "most weights are unchanged in each replicate, as in a stratified jackknife, whose "
                "factors (n - 1) / n depend on the strata; give them as replicate_scales"
            )
        if kind == "brr" and options.fay is None and (ratios == 0).mean() < 0.25:
            raise SteelyardError(
                "these half samples drop no rows, so they have a Fay factor; give fay"
            )
    usual = {
        "jackknife": (count - 1) / count,
        "bootstrap": 1 / (count - 1),
        "brr": 1 / (count * (1 - (options.fay or 0)) ** 2),
        "sdr": 4 / count,
    }
    scales = np.ones(count) * (options.replicate_scales or usual[kind])
    note = "from the file" + (f", each scaled by {scales[0]:.6g}" if np.ptp(scales) == 0 else "")
    size = len(design.weights)
    cells = Cells(np.arange(size), frozen(np.ones(size)), {}, size)
    return Replicates(kind, scales, cells, supplied.__getitem__, None, kind == "sdr", note)
