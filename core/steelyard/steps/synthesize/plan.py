"""Everything that is settled before a method runs, and the check of its answer."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import compress
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.random import Generator

from steelyard.activity import progress
from steelyard.errors import Faults, SteelyardError, counted, listing
from steelyard.interfaces import call
from steelyard.numerics import Flags, Floats, Integers, frozen, sums_by
from steelyard.steps.synthesize.bands import band_ends
from steelyard.steps.synthesize.columns import Categories, Column
from steelyard.steps.synthesize.discretion import quoting_only
from steelyard.steps.synthesize.gaps import Gap, find_gaps
from steelyard.steps.synthesize.nesting import find_nests, kept_nested
from steelyard.steps.synthesize.options import SynthesizeOptions
from steelyard.steps.synthesize.problem import SynthesisProblem, Synthesized
from steelyard.steps.synthesize.protection import Protected, protect
from steelyard.steps.synthesize.real import Real
from steelyard.steps.synthesize.release import Gate, Released
from steelyard.steps.synthesize.rows import People, Rows, alone, keys_of
from steelyard.steps.synthesize.rules import Reader, Rule, read_rules
from steelyard.steps.synthesize.scores.tabulation import real_associations
from steelyard.steps.synthesize.variables import Variable

_FEWEST = 50
_FEWEST_ASIDE = 20


@attrs.frozen(eq=False)
class Plan:
    real: Real
    reader: Reader
    rules: list[Rule]
    protected: list[Protected]
    train: Rows
    people: People
    test: Rows | None
    problem: SynthesisProblem
    gate: Gate
    warnings: list[str]

    def run(self, name: str, method: Any, rng: Generator) -> tuple[Released, Synthesized]:
        answer = call(name, method.synthesize, self.problem, rng)
        answer = answer if isinstance(answer, Synthesized) else Synthesized(answer)
        codes = _verified(name, answer.codes, self.problem)
        return self.gate.release(codes, rng), answer


def set_aside(real: Real, share: float | None, rng: Generator) -> Flags:
    """Flag a random share of the people, with all the rows of each."""
    if share is None:
        return np.zeros(len(real.rows), bool)
    units = np.arange(len(real.rows)) if real.people.units is None else real.people.units
    units = pd.factorize(units)[0]
    return rng.permutation(units.max() + 1)[units] < round(share * (units.max() + 1))


def prepare(real: Real, options: SynthesizeOptions, aside: Flags, rng: Generator) -> Plan:
    used = real.rows.weights > 0
    learned = used & ~aside
    train, people = real.rows, real.people
    if not learned.all():
        train, people = train.take(learned), people.take(learned)
    test = real.rows.take(used & aside) if options.share_aside or aside.any() else real.holdout
    _refuse_small(real, people, test)
    warnings = list(real.warnings)
    reader = Reader(real.columns, real.formulas, real.table.origin.codebook)
    with quoting_only(_quotable(real), options.expressions):
        rules = read_rules(options.rules, real, reader, warnings)
    protected = _protected(real.columns, train, people, rules, rng)
    nests = find_nests(protected, train)
    protected = kept_nested(protected, nests, train, rng)
    gaps = find_gaps(real.columns, rules, train, people, protected, rng)
    seen = _seen(real, train, protected, gaps)
    variables = [own.variable for own in seen.protected]
    keys = keys_of(real.rows.values)
    unique = alone(keys, real.people)
    unique[learned] |= alone(keys[learned], people)
    problem = SynthesisProblem(
        codes=frozen(np.stack([own.codes for own in seen.protected], axis=1)),
        weights=frozen(people.weights / people.weights.mean()),
        n=options.n or (len(train) if options.share_aside is None else int(used.sum())),
        names=tuple(column.name for column in seen.columns),
        sizes=tuple(variable.size for variable in variables),
        ordered=tuple(not isinstance(column, Categories) for column in real.columns),
        groups=tuple(frozen(variable.groups) for variable in variables),
        forbidden=tuple(_forbidden(rules, gaps, variables, rng)),
        banned=frozen(_banned(seen.everyone, np.flatnonzero(unique), keys, variables)),
        associations=cache(partial(real_associations, seen.columns, seen.train)),
        nests=tuple(nests),
    )
    gate = Gate(variables, rules, pd.Index(pd.unique(keys[unique])), problem.codes, gaps)
    warnings += _told(
        [*real.columns, *(gap.column for gap in gaps)],
        [*protected, *(gap.protected for gap in gaps)],
        people,
    )
    return Plan(real, reader, rules, protected, train, people, test, problem, gate, warnings)


@attrs.frozen(eq=False)
class _Seen:
    """The real data as a method sees it, with each gap in its column's place."""

    columns: list[Column]
    protected: list[Protected]
    train: Rows
    everyone: list[Floats]  # the values of all rows, those set aside included


def _seen(real: Real, train: Rows, protected: Sequence[Protected], gaps: Sequence[Gap]) -> _Seen:
    learned = Rows(list(train.values), train.weights)
    seen = _Seen(list(real.columns), list(protected), learned, list(real.rows.values))
    for gap in gaps:
        seen.columns[gap.k], seen.protected[gap.k] = gap.column, gap.protected
        seen.train.values[gap.k] = gap.values
        seen.everyone[gap.k] = real.rows.values[gap.k] - real.rows.values[gap.base]
    return seen


def _forbidden(
    rules: Sequence[Rule], gaps: Sequence[Gap], variables: Sequence[Variable], rng: Generator
) -> Iterator[tuple[tuple[int, ...], Flags]]:
    for rule in rules:
        coded = not any(gap.k in rule.columns for gap in gaps)
        if coded and (cells := rule.forbidden(variables, rng)) is not None:
            yield rule.columns, frozen(cells)


def _quotable(real: Real) -> Iterator[str]:
    """The names of the columns, and the categories that enough people hold."""
    yield from real.table.columns
    for column, values in zip(real.columns, real.rows.values, strict=True):
        if isinstance(column, Categories):
            held = real.people.holders(np.nan_to_num(values + 1).astype(np.intp))[1:]
            for k in np.flatnonzero(held >= real.people.min_count):
                yield from (column.labels[k], column.codes[k])


def _refuse_small(real: Real, people: People, test: Rows | None) -> None:
    rows, least = len(people.weights), max(_FEWEST, 10 * people.min_count)
    if rows < least:
        split = len(real.rows) >= least and real.holdout is None and test is not None
        raise SteelyardError(
            f"{real.table.name} is too small to protect: it has {counted(rows, 'row')} to learn "
            f"from, and min_count = {people.min_count} needs at least {least:,}; give more rows"
            f"{', or set fewer aside' * split}"
        )
    if people.count < 4 * people.min_count:
        ids = real.identifiers
        raise SteelyardError(
            f"{real.table.name} is too small to protect: its rows have only "
            f"{counted(people.count, 'different id')}{f' (see {listing(ids)})' * bool(ids)}, and "
            f"min_count = {people.min_count} needs at least {4 * people.min_count:,}; give more, "
            "or list the column under categorical if it names no one"
        )
    if test is not None and len(test) < _FEWEST_ASIDE:
        raise SteelyardError(
            f"the holdout has {counted(len(test), 'row')}, and scores need at least "
            f"{_FEWEST_ASIDE}; keep more aside"
        )


def _protected(
    columns: Sequence[Column],
    train: Rows,
    people: People,
    rules: Sequence[Rule],
    rng: Generator,
) -> list[Protected]:
    thresholds = [pair for rule in rules for pair in rule.thresholds()]
    thresholds += band_ends(columns, train)
    found, faults = [], Faults()
    for k in progress(range(len(columns)), "Protecting columns"):
        with faults:
            own = [point for j, point in thresholds if j == k]
            found.append(protect(columns[k], train.values[k], people, own, rng))
    faults.refuse()
    return found


def _banned(
    rows: Sequence[Floats], unique: Integers, keys: Integers, variables: Sequence[Variable]
) -> Integers:
    """The rows of codes from which most draws would be unique real rows."""
    unique = unique[~pd.Series(keys[unique]).duplicated().to_numpy()]
    chances = np.ones(len(unique))
    for variable, values in zip(variables, rows, strict=True):
        chances *= variable.chances(values[unique])
        unique, chances = unique[chances > 1e-3], chances[chances > 1e-3]
    pairs = zip(variables, rows, strict=True)
    codes = np.stack([v.codes_of(values[unique]).astype(np.int16) for v, values in pairs], axis=1)
    _, first, places = np.unique(keys_of(codes.T), return_index=True, return_inverse=True)
    return codes[first[sums_by(places, chances) > 0.6]]


def _told(columns: Sequence[Column], protected: Sequence[Protected], people: People) -> list[str]:
    """What protection changed. It names columns, and never a value."""
    few = f"held by fewer than {people.min_count} people"
    sentences = {
        f"rare values ({few}) were replaced by common ones in {{}}": [
            own.rare > 0 and not own.blanked for own in protected
        ],
        f"rare values ({few}) were left blank in {{}}": [own.blanked for own in protected],
        "extreme values were capped, which takes a tenth or more off the standard deviation of {}; "
        "means and totals may be off too": [own.flattened for own in protected],
        "removing rare and extreme values moves the total of {} by over a tenth; do not use that "
        "total or mean": [own.shifted for own in protected],
    }
    told = [
        sentence.format(listing([column.name for column in compress(columns, concerned)], 12))
        for sentence, concerned in sentences.items()
        if any(concerned)
    ]
    if people.min_count < 3:
        told.append(f"min_count = {people.min_count} lets through what very few people hold")
    return told


def _verified(name: str, answer: Any, problem: SynthesisProblem) -> Integers:
    codes, shape = np.asarray(answer), (problem.n, len(problem.sizes))
    if codes.shape != shape or codes.dtype.kind not in "iu":
        raise SteelyardError(
            f"method {name!r} must give whole numbers in {shape[0]:,} rows by {shape[1]} "
            f"variables, but gave {codes.dtype} in shape {codes.shape}"
        )
    if (wrong := (codes.min(axis=0) < 0) | (codes.max(axis=0) >= problem.sizes)).any():
        names = [problem.names[k] for k in np.flatnonzero(wrong)]
        raise SteelyardError(f"method {name!r} gave codes that do not exist for {listing(names)}")
    return codes.astype(np.int16, copy=False)
