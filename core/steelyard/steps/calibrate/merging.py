"""Merging levels that have too few rows."""

from collections.abc import Sequence

import attrs
import numpy as np

from steelyard.errors import SteelyardError, listing
from steelyard.numerics import Floats, Integers
from steelyard.steps.calibrate.targets import Goal


def merge_thin(goal: Goal, counts: Floats, least: int) -> tuple[Goal, Integers, list[str]]:
    """The merged goal, each old level's new column, and what was merged in words.

    The thinnest level joins its thinner neighbour in the targets' order, until none is thin. In a
    crossing it prefers a neighbour that differs only in the last variable. A zero target stays.
    """
    targets, into, notes = [], list[int](), []
    for target in goal.targets:
        labels = target.variable.labels
        if labels is None:
            targets.append(target)
            continue
        own = counts[len(into) : len(into) + len(labels)]
        joins = [total > 0 for total in target.totals]
        joins[-1] &= not target.estimated
        runs = _runs([[k] for k, may in enumerate(joins) if may], own, labels, least)
        runs = sorted(runs + [[k] for k, may in enumerate(joins) if not may])
        first = max(into, default=-1) + 1
        places = {k: first + new for new, run in enumerate(runs) for k in run}
        into += [places[k] for k in range(len(labels))]
        if len(runs) < len(labels):
            if target.ranges or target.errors:
                raise SteelyardError(
                    f"{target.variable.name} has ranges or an se, so merge its thin levels yourself"
                )
            merged = [" + ".join(labels[k] for k in run) for run in runs]
            joined = [repr(label) for label, run in zip(merged, runs, strict=True) if run[1:]]
            notes.append(
                f"merged {target.variable.name} into {listing(joined, 12)}, to have {least} rows "
                "or more"
            )
            totals = [sum(target.totals[k] for k in run) for run in runs]
            target = attrs.evolve(
                target, variable=attrs.evolve(target.variable, labels=merged), totals=totals
            )
        targets.append(target)
    return Goal(targets, goal.of_sample), np.array(into), notes


def _runs(
    runs: list[list[int]], counts: Floats, labels: Sequence[str], least: int
) -> list[list[int]]:
    parts = [label.split("*")[:-1] for label in labels]
    sizes = [counts[run[0]] for run in runs]
    while len(runs) > 1 and min(sizes) < least - 1e-9:
        k = sizes.index(min(sizes))
        near = [j for j in (k - 1, k + 1) if 0 <= j < len(runs)]
        j = min(near, key=lambda j: (parts[runs[j][0]] != parts[runs[k][0]], sizes[j]))
        a, b = sorted((j, k))
        runs[a] += runs.pop(b)
        sizes[a] += sizes.pop(b)
    return runs
