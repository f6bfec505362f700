"""What balancing changed, for the terminal and the report."""

from typing import Any

import numpy as np
import pandas as pd

from steelyard.errors import counted
from steelyard.numerics import Floats, Integers, spans, sums_by
from steelyard.report.display import Summary, number
from steelyard.results import Diagnostics
from steelyard.steps.balance.layout import Axis, Layout
from steelyard.steps.balance.plan import BalancePlan, Outcome
from steelyard.steps.balance.sheet import SIDES
from steelyard.steps.balance.system import System

_MOST_LISTED, _LARGEST, _MOST_BANDS = 2000, 25, 110
_IN_CACHE = 1 << 16  # cells


def cautions(plan: BalancePlan, outcome: Outcome) -> list[str]:
    found, system = list(outcome.answer.warnings), plan.system
    if len(outcome.forced):
        found.append(f"the totals force to zero {system.named_cells(outcome.forced)}")
    if system.se.any():
        errors = np.abs(system.sums(outcome.answer.cells).net - system.totals)
        if len(far := np.flatnonzero((system.se > 0) & (errors > 3 * system.se))):
            found.append(f"the balanced table is over 3 se from the total of {system.named(far)}")
    return found


def describe(name: str, plan: BalancePlan, outcome: Outcome) -> tuple[Summary, Diagnostics]:
    system, before, after = plan.system, plan.before, outcome.answer.cells
    fit = _fit(plan, outcome)
    changes = _cells(system, _largest_changes(before, after), before, after)
    diagnostics = {
        "fit": pd.DataFrame([fit]),
        "largest_changes": changes,
        "forced_zeros": _cells(system, outcome.forced[:_MOST_LISTED], before, after),
        "totals": _totals(system, before, after),
        "heat_map": _heat_map(system.layouts[0], before, after, fit["growth"]),
    }
    summary: Summary = [f"{name}: {_verdict(plan, outcome.answer.note, fit)}"]
    if fit["changed"]:
        names = [f"{side}_name" for side in SIDES]  # too wide for a terminal
        summary += ["The largest changes:", changes.head(8).drop(columns=names, errors="ignore")]
    return summary, diagnostics


def _fit(plan: BalancePlan, outcome: Outcome) -> dict[str, Any]:
    tallies = np.zeros(6)
    for span in spans(len(plan.before), 1, _IN_CACHE):
        old, new = plan.before[span], outcome.answer.cells[span]
        counts = map(np.count_nonzero, (new != old, old * new < 0, (new == 0) & (old != 0)))
        tallies += [*counts, *(np.abs(values).sum() for values in (new - old, old, new))]
    changed, flipped, emptied, moved, old_size, new_size = tallies.tolist()
    growth = new_size / (old_size or 1)
    return {
        "cells": len(plan.before),
        "changed": int(changed),
        "fixed": len(plan.fixed),
        "emptied": int(emptied),
        "sign_changes": int(flipped),
        "change_percent": 100 * moved / (old_size or 1),
        "growth": growth if abs(growth - 1) > 0.01 and growth else 1.0,
        "largest_miss": outcome.largest_miss,
        **outcome.answer.facts,
    }


def _verdict(plan: BalancePlan, note: str, fit: dict[str, Any]) -> str:
    system = plan.system
    sizes = " and ".join(
        f"{layout.name} ({' x '.join(f'{size:,}' for size in layout.shape)})"
        for layout in system.layouts
    )
    soft = int(np.count_nonzero(system.se))
    met = counted(len(system.totals) - soft, "total") + f", with {soft:,} uncertain" * bool(soft)
    if len(system.families) == 1 and system.families[0].identity:
        met = f"equal row and column sums for {counted(len(system.totals), 'account')}"
    signs = f", and the signs of {fit['sign_changes']:,}" if fit["sign_changes"] else ""
    percent = number(fit["change_percent"], 3)
    return (
        f"{plan.method_name} balanced {sizes} to {met}{f' ({note})' if note else ''}. It changed "
        f"{counted(fit['changed'], 'cell')}, by {percent}% of the table's absolute sum{signs}."
    )


def _largest_changes(before: Floats, after: Floats) -> Integers:
    largest, least = np.empty(0, dtype=np.int64), 0.0
    for span in spans(len(before), 1, _IN_CACHE):
        larger = np.flatnonzero(np.abs(after[span] - before[span]) > least) + span.start
        largest = np.append(largest, larger)
        largest = largest[np.argsort(-np.abs(after[largest] - before[largest]), kind="stable")]
        largest = largest[:_LARGEST]
        if len(largest) == _LARGEST:
            least = abs(after[largest[-1]] - before[largest[-1]])
    return largest


def _cells(system: System, places: Integers, before: Floats, after: Floats) -> pd.DataFrame:
    parts = []
    for role, start, (layout, own) in zip(
        ("use", "supply"), system.starts, system.by_table(places), strict=False
    ):
        old, new = before[own + start], after[own + start]
        amounts = {
            "before": old,
            "after": new,
            "change": new - old,
            "percent": 100 * (new - old) / np.where(old != 0, np.abs(old), np.nan),
        }
        labels = {f"{k} level" if k in amounts else k: v for k, v in layout.labelled(own).items()}
        for axis, codes in zip(layout.axes, layout.coordinates(own), strict=True):
            if axis.names:
                labels[f"{axis.name}_name"] = [axis.names[k] for k in codes]
        table = {"table": role} if len(system.layouts) > 1 else {}
        parts.append(pd.DataFrame(table | labels | amounts, index=own + start))
    return pd.concat(parts).loc[places].reset_index(drop=True)


def _totals(system: System, before: Floats, after: Floats) -> pd.DataFrame:
    """The totals that were furthest off, in their own order. An identity's sum is a difference."""
    start, end = system.sums(before), system.sums(after)
    gaps = np.abs(start.net - system.totals) / np.maximum(start.gross + end.gross, 1e-300)
    ids = np.sort(np.argsort(-gaps, kind="stable")[:_MOST_LISTED])
    parts = system.split(ids)
    table = pd.DataFrame(
        {
            "variable": [family.noun for family, own in parts for _ in own],
            "level": [label for family, own in parts for label in family.labels(own)],
            "before": start.net[ids],
            "target": system.totals[ids],
            "after": np.where(np.abs(end.net) < 1e-8 * end.gross, 0, end.net)[ids],
        }
    )
    return table.assign(se=system.se[ids]) if system.se.any() else table


def _heat_map(layout: Layout, before: Floats, after: Floats, growth: float) -> pd.DataFrame:
    """The first two dimensions, in bands of lines if there are many."""
    axes = (*layout.axes, Axis("", [""]))[:2]
    widths = [-(-len(axis) // _MOST_BANDS) for axis in axes]
    rows, columns = (_bands(axis, width) for axis, width in zip(axes, widths, strict=True))
    sums = np.zeros((2, len(rows) * len(columns)))
    for span in spans(len(layout.cells), 1, _IN_CACHE):
        down, *others = layout.coordinates(np.arange(span.start, span.stop))
        band = down // widths[0] * len(columns) + (others[0] // widths[1] if others else 0)
        sums += [sums_by(band, np.abs(cells[span]), sums.shape[1]) for cells in (before, after)]
    percent = 100 * (sums[1] / np.where(sums[0] > 0, sums[0] * growth, np.nan) - 1)
    table = pd.DataFrame(percent.round(2).reshape(len(rows), -1), columns=columns)
    table.insert(0, " ", rows)  # no label is a bare space
    return table


def _bands(axis: Axis, width: int) -> list[str]:
    if width == 1 and axis.names:
        return [
            f"{label} {name}".strip() for label, name in zip(axis.labels, axis.names, strict=True)
        ]
    firsts = np.arange(0, len(axis), width)
    lasts = np.minimum(firsts + width, len(axis)) - 1
    pairs = zip(axis.named(firsts), axis.named(lasts), strict=True)
    return [first if first == last else f"{first} to {last}" for first, last in pairs]
