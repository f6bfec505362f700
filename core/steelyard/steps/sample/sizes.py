"""From `n` or `cv` to each stratum's sample size at each stage."""

from collections.abc import Sequence

import numpy as np

from steelyard.errors import SteelyardError, counted, listing
from steelyard.numerics import Floats, Integers, sums_by
from steelyard.steps.sample import allocation
from steelyard.steps.sample.options import SampleOptions
from steelyard.steps.sample.units import Units
from steelyard.tables.levels import loose
from steelyard.tables.table import Table


def sample_sizes(
    frame: Table, units: Units, options: SampleOptions, warnings: list[str]
) -> Integers:
    """Strata by stages. After the first stage, a size is the most to take in each drawn unit."""
    if isinstance(options.n, dict):
        sizes, by_stratum = _looked_up(options.n, units)
        if by_stratum:
            return _given(sizes, units, options)
    else:
        sizes = np.tile(options.n or 0, (len(units.counts), 1))
    if options.stages == 1 and len(sizes) == 1 and not options.cv:
        _refuse_excess(sizes[0, 0], units.counts[0], frame.name, units)
        if not options.strata:
            return sizes
    totals, spreads = _moments(frame, units, list(options.cv) or frame.select(options.allocate_on))
    shares = (
        units.counts.astype(float) if units.sizes is None else sums_by(units.groups, units.sizes)
    )
    for area, label in enumerate(units.areas.labels):
        own = np.flatnonzero(units.areas.codes == area)
        place, counts = f"area {label!r}" if label else frame.name, units.counts[own]
        upper = np.minimum(counts, options.maximum or counts)
        lower = np.minimum(options.minimum or 2, upper)
        if options.cv:
            sizes[own, 0] = _precise(
                totals[:, own], spreads[:, own], counts, lower, upper, options, place
            )
            continue
        _refuse_excess(n := int(sizes[own[0], 0]), counts.sum(), place, units)
        lower = _floors(n, lower, upper, options, place, warnings)
        if options.allocation == "neyman":
            scale = totals[:, own].sum(axis=1) ** 2 if len(totals) > 1 else np.ones(1)
            pooled = (1 / np.where(scale > 0, scale, np.inf)) @ spreads[:, own]
            sizes[own, 0] = allocation.neyman(n, pooled, lower, upper)
            continue
        share = np.ones(len(own)) if options.allocation == "equal" else shares[own]
        sizes[own, 0] = allocation.proportional(n, share, lower, upper)
        if not options.minimum and len(raised := own[n * share < (lower - 0.5) * share.sum()]):
            warnings.append(
                f"strata too small for a proportional share of {lower.max()} were raised to it: "
                + listing([repr(units.strata.labels[k]) for k in raised])
            )
    return sizes


def _looked_up(table: dict[str, tuple[int, ...]], units: Units) -> tuple[Integers, bool]:
    """Each stratum's entry, and whether the keys name strata rather than areas."""
    entries = {loose(key): value for key, value in table.items()}
    if len(entries) < len(table):
        raise SteelyardError("n names an area or stratum twice; keep one entry")
    readings = [
        ([units.areas.labels[k] for k in units.areas.codes], False),
        ([units.within.labels[k] for k in units.within.codes], True),
        (units.strata.labels, True),
    ]
    readings = [reading for reading in readings if reading[0][0]]
    if not readings:
        raise SteelyardError("a table for n needs the strata or area that its names belong to")
    labels, by_stratum = min(readings, key=lambda r: len(set(map(loose, r[0])) ^ entries.keys()))
    known = set(map(loose, labels))
    faults = [
        text.format(listing([repr(name) for name in dict.fromkeys(names)]))
        for text, names in (
            ("has no entry for {}", [name for name in labels if loose(name) not in entries]),
            ("names {}, which the frame lacks", [key for key in table if loose(key) not in known]),
        )
        if names
    ]
    if faults:
        raise SteelyardError(f"n {' and '.join(faults)}; give one entry for each area or stratum")
    return np.array([entries[loose(label)] for label in labels]), by_stratum


def _given(sizes: Integers, units: Units, options: SampleOptions) -> Integers:
    if options.allocation or options.minimum or options.maximum:
        raise SteelyardError("n gives each stratum's size; remove allocation, minimum and maximum")
    for k in np.flatnonzero(sizes[:, 0] > units.counts).tolist():
        _refuse_excess(sizes[k, 0], units.counts[k], units.name(k), units)
    return sizes


def _refuse_excess(n: int, count: int, place: str, units: Units) -> None:
    if n > count:
        raise SteelyardError(
            f"n is {n:,}, but {place} has only {counted(count, units.noun)}"
            f"{' of positive size' * (units.sizes is not None)}; lower n"
        )


def _floors(
    n: int,
    lower: Integers,
    upper: Integers,
    options: SampleOptions,
    place: str,
    warnings: list[str],
) -> Integers:
    """A stratum needs one unit for unbiased estimates, and two for standard errors."""
    if n > upper.sum():
        raise SteelyardError(
            f"n is {n:,}, but a maximum of {options.maximum:,} a stratum allows only "
            f"{upper.sum():,} in {place}; lower n or raise maximum"
        )
    if n >= lower.sum():
        return lower
    if options.minimum or n < len(lower):
        raise SteelyardError(
            f"n is {n:,}, too few to draw {options.minimum or 1:,} from each of {len(lower):,} "
            f"strata of {place}; raise n or use fewer strata"
        )
    warnings.append(f"standard errors need two units a stratum, which takes n = {lower.sum():,}")
    return np.ones_like(lower)


def _moments(frame: Table, units: Units, columns: Sequence[str]) -> tuple[Floats, Floats]:
    """Columns by strata: the totals, and N²S², the variance of an estimate from one unit."""
    totals, spreads = np.zeros((2, len(columns), len(units.counts)))
    for k, column in enumerate(columns):
        sizes = np.ones(len(units.groups)) if units.sizes is None else units.sizes
        values = units.totals(frame.complete_numbers(column, "value to allocate on"))[sizes > 0]
        groups, sizes = units.groups[sizes > 0], sizes[sizes > 0]
        chances = sizes / sums_by(groups, sizes)[groups]
        totals[k] = sums_by(groups, values)
        spreads[k] = sums_by(groups, chances * (values / chances - totals[k, groups]) ** 2)
    return totals, spreads * units.counts / np.maximum(units.counts - 1, 1)


def _precise(
    totals: Floats,
    spreads: Floats,
    counts: Integers,
    lower: Integers,
    upper: Integers,
    options: SampleOptions,
    place: str,
) -> Integers:
    squares, wanted = totals.sum(axis=1) ** 2, np.array(list(options.cv.values()))
    for k, column in enumerate(options.cv):
        if not squares[k]:
            raise SteelyardError(f"{column} adds up to zero in {place}, so it has no cv; remove it")
        if (best := np.sqrt(spreads[k] @ (1 / upper - 1 / counts) / squares[k])) > wanted[k]:
            raise SteelyardError(
                f"with a maximum of {options.maximum:,} a stratum, the cv of {column} in {place} "
                f"cannot fall below {best:.3g}; raise maximum or its cv"
            )
    allowed = wanted**2 * squares + spreads @ (1 / counts)
    return allocation.smallest(spreads / allowed[:, None], lower, upper)
