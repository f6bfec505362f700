"""The scorecard: how useful a synthetic file is, beside how much it gives away."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.random import Generator

from steelyard.activity import progress
from steelyard.numerics import Floats, Integers, kernel, spans
from steelyard.steps.synthesize.columns import Column
from steelyard.steps.synthesize.rows import Rows, alone, among, keys_of
from steelyard.steps.synthesize.scores.models import auc, model_auc, propensity_auc
from steelyard.steps.synthesize.scores.tabulation import Coded, is_numeric

MEASURES = {
    "cramer_v": ("utility", "low", "the mean error in Cramér's V over pairs of columns"),
    "tv2_train": ("utility", "low", "the distance of two-way tables from the real ones"),
    "tv2_train_offgrid": ("utility", "low", "the same with numbers cut at sevenths"),
    "tv3_train": ("utility", "low", "the same for three-way tables"),
    "tv2_test": ("utility", "as real", "the distance of two-way tables from the holdout's"),
    "tv3_test": ("utility", "as real", "the same for three-way tables"),
    "model_auc": ("utility", "as real", "how well a model fitted to it predicts the last column"),
    "propensity_auc": ("utility", "0.5", "how well a model tells it from the real rows"),
    "uniques_train": ("risk", "0", "the share of rows equal to a unique real row"),
    "uniques_test": ("risk", "any", "the same for the holdout, which is by chance"),
    "rare_values_copied": ("risk", "0", "how many rare or extreme real values it holds"),
    "nearer_train": ("risk", "0.5", "the share of rows nearer the training rows than the holdout"),
    "attribute_gap": ("risk", "0", "how much more it reveals of those learned from"),
    "member2_auc": ("risk", "0.5", "how well two-way tables tell who was learned from"),
    "member3_auc": ("risk", "0.5", "the same for three-way tables"),
}
"""Each score's kind, ideal and meaning."""

ALARMS = {
    "nearer_train": (0.58, "stays close to the rows that it learned from"),
    "member3_auc": (0.6, "gives away who was in the data"),
}
"""The scores above which a file is spoken of, and what is said."""

_RARE = 5
_MOST_NEAREST, _MOST_SEARCHED = 5000, 100_000


@attrs.frozen(eq=False)
class Scorecard:
    scores: dict[str, float]
    real: dict[str, float]  # what the real rows themselves score against the holdout
    associations: tuple[Floats, Floats]  # real and synthetic


def score(
    columns: Sequence[Column],
    train: Rows,
    test: Rows | None,
    synthetic: Rows,
    rng: Generator,
) -> Scorecard:
    """Without `test`, only the scores that need none."""
    files = [train, synthetic, *([test] if test else [])]
    numeric = [is_numeric(*pair) for pair in zip(columns, train.values, strict=True)]
    scores, real = {}, {}
    offgrid = Coded.of(columns, files[:2], cuts=7)
    scores["tv2_train_offgrid"] = _by_tables(offgrid, 2, rng)["train"]
    del offgrid
    coded = Coded.of(columns, files)
    associations = coded.associations(0), coded.associations(1)
    errors = abs(associations[0] - associations[1])
    scores["cramer_v"] = errors.sum() / max(errors.size - len(errors), 1)
    for order in (2, 3):
        found = _by_tables(coded, order, rng)
        scores[f"tv{order}_train"] = found["train"]
        if test:
            scores[f"tv{order}_test"], real[f"tv{order}_test"] = found["test"], found["real"]
            scores[f"member{order}_auc"] = found["member"]
    scores["propensity_auc"] = propensity_auc(train, synthetic, numeric, rng)
    scores["uniques_train"] = _uniques(synthetic, train)
    scores["rare_values_copied"] = sum(map(_rare, train.values, synthetic.values, numeric))
    if test:
        last, parts = coded.codes[-1], coded.parts
        target = last == np.bincount(last[parts[0]]).argmax()
        for into, file in ((scores, 1), (real, 0)):
            into["model_auc"] = model_auc(
                files[file], target[parts[file]], test, target[parts[2]], numeric, rng
            )
        scores["uniques_test"] = _uniques(synthetic, test)
        scores["nearer_train"] = _nearer(coded, rng)
        scores["attribute_gap"] = _attribute_gap(coded)
    return Scorecard({k: float(scores[k]) for k in MEASURES if k in scores}, real, associations)


def _by_tables(coded: Coded, order: int, rng: Generator) -> dict[str, float]:
    """Mean total variation distances, and with a holdout the attack on membership."""
    tables, parts = coded.tables(order, rng), coded.parts
    distances, evidence = np.zeros(3), [np.zeros(len(shares)) for shares in coded.shares[::2]]
    # The attack knows every other row of the holdout, and is tried on the rest.
    known = coded.shares[-1] * (np.arange(len(coded.shares[-1])) % 2 == 0)
    known /= known.sum()
    floor = 1 / len(coded.shares[0])
    for table in coded.crossings(progress(tables, f"Scoring {order}-way tables")):
        real, synthetic, *held = map(table.counted, parts, coded.shares)
        distances[0] += abs(synthetic - real).sum()
        if held:
            distances[1:] += abs(synthetic - held[0]).sum(), abs(real - held[0]).sum()
            ratios = np.log((synthetic + floor) / (table.counted(parts[2], known) + floor))
            for rows, sums in zip(parts[::2], evidence, strict=True):
                table.add(ratios, rows, sums)
    found = dict(zip(("train", "test", "real"), distances / (2 * len(tables)), strict=True))
    if len(parts) > 2:
        found["member"] = auc(evidence[0], evidence[1][1::2])
    return found


def _uniques(synthetic: Rows, real: Rows) -> float:
    keys = keys_of(real.values)
    return float(among(keys_of(synthetic.values), pd.Index(keys[alone(keys)])).mean())


def _rare(real: Floats, synthetic: Floats, numeric: bool) -> int:
    used = pd.unique(synthetic)
    if numeric:
        ranked = np.sort(real[~np.isnan(real)])
        beyond = (used < ranked[_RARE - 1]) | (used > ranked[-_RARE])
        return int(np.isin(used[beyond], ranked).sum())
    counts = pd.Series(real).value_counts(dropna=False)
    return int(counts.index[counts < _RARE].isin(used).sum())


def _nearer(coded: Coded, rng: Generator) -> float:
    """The larger real file is cut to the size of the other, or it would be nearer by chance."""

    def some(file: int, most: int) -> Any:
        rows = np.arange(coded.parts[file].start, coded.parts[file].stop)
        rows = rng.choice(rows, most, replace=False) if len(rows) > most else rows
        return np.ascontiguousarray(coded.codes[:, rows], np.int16)

    equal = min(len(coded.shares[0]), len(coded.shares[2]), _MOST_SEARCHED)
    rows, train, test = some(1, _MOST_NEAREST).T.copy(), some(0, equal), some(2, equal)
    nearer = 0.0
    for part in progress(spans(len(rows), train.size, 1 << 30), "Finding the nearest rows"):
        lead = _most_alike(rows[part], train) - _most_alike(rows[part], test)
        nearer += (1 + np.sign(lead)).sum() / 2
    return nearer / len(rows)


@kernel
def _most_alike(rows: Integers, others: Integers) -> Integers:
    """For each row, the most codes that it shares with any of `others`, held column by column."""
    most, same = np.zeros(len(rows), np.int64), np.empty(others.shape[1], np.int16)
    for i in range(len(rows)):
        same[:] = 0
        for j in range(len(others)):
            column, code = others[j], rows[i, j]
            for k in range(len(same)):
                same[k] += np.int16(column[k] == code)
        best = np.int16(0)
        for k in range(len(same)):
            best = max(best, same[k])
        most[i] = best
    return most


def _attribute_gap(coded: Coded) -> float:
    count, (train, synthetic, test) = len(coded.codes), coded.parts
    gaps = []
    for k, codes in enumerate(coded.codes if count > 1 else ()):
        cells, size = coded.cells([(k + j) % count for j in range(1, min(7, count))])
        target = codes.astype(np.int32)
        low, high = np.full(size, coded.sizes[k], np.int32), np.full(size, -1, np.int32)
        np.minimum.at(low, cells[synthetic], target[synthetic])
        np.maximum.at(high, cells[synthetic], target[synthetic])
        disclosed = (low[cells] == target) & (high[cells] == target)
        gaps.append(disclosed[train].mean() - disclosed[test].mean())
    return float(np.mean(gaps or 0))
