"""The errors of every combination's estimates, as tables."""

from __future__ import annotations

import attrs
import numpy as np
import pandas as pd

from steelyard.comparison.grid import Grid
from steelyard.comparison.ranking import Ranking, rank
from steelyard.comparison.tally import Tally, divide, mean, paired_ratio, standard_error
from steelyard.numerics import Flags, Floats
from steelyard.steps.estimate.plan import EstimatePlan

_MOSTLY_CHANCE = 0.2  # the most that bias may add to an error which more rows are said to cure


@attrs.frozen(eq=False)
class Estimates:
    """Those of all estimate steps, in a row."""

    plans: dict[str, EstimatePlan]

    def _parts(self, values: np.ndarray) -> list[np.ndarray]:
        sizes = [len(plan.measures) * len(plan.domains) for plan in self.plans.values()]
        return np.split(values, np.cumsum(sizes)[:-1])

    def named(self, which: Flags) -> str:
        pairs = zip(self.plans.values(), self._parts(which), strict=True)
        return "; ".join(p.named(own.reshape(len(p.measures), -1)) for p, own in pairs if own.any())

    def labelled(self, columns: dict[str, Floats]) -> pd.DataFrame:
        parts = {key: self._parts(values) for key, values in columns.items()}
        tables = [
            plan.labelled({key: own[k] for key, own in parts.items()})
            for k, plan in enumerate(self.plans.values())
        ]
        if len(tables) == 1:
            return tables[0]
        table = pd.concat(tables, keys=list(self.plans), names=["step", None]).reset_index(0)
        return table[[*(name for name in table if name not in columns), *columns]]


@attrs.frozen(eq=False)
class Scores:
    data: pd.DataFrame  # `compare.csv`
    summary: pd.DataFrame  # a row for each combination
    ranking: Ranking
    scored: Flags  # the estimates that some combination gets wrong
    truth: Floats
    biased: bool  # whether much of the reference's error is bias

    @classmethod
    def of(cls, grid: Grid, tally: Tally, estimates: Estimates, size: int, rate: float) -> Scores:
        """`size` is the frame's, and `rate` the share of it that would respond."""
        mse, failed = tally.mean("squares"), tally.failed
        varies = np.sqrt(mse) > tally.mean("slack")  # a calibrated total does not
        sound = np.flatnonzero(failed == failed.min())
        reference = int(next((c for c in sound if varies[c].any()), sound[0]))
        scored: Flags = np.logical_or.reduce(varies[sound])
        # Estimates are made comparable by their mean error over the combinations, not by any
        # one's, so that the order of the entries does not matter.
        unit = mean(mse[sound][:, scored])
        ranking = rank(mean((tally.by_batch("squares")[..., scored] / unit).T).T, failed, reference)
        columns, labels = (
            _columns(tally, varies[0]),
            pd.DataFrame(grid.labels, columns=grid.compared),
        )
        squared_bias = columns["bias"] ** 2 - mse / tally.count("squares").clip(1)
        of_bias, of_all = (mean(own[reference, scored] / unit) for own in (squared_bias, mse))
        biased, rows = bool(of_bias > _MOSTLY_CHANCE * of_all), tally.mean("rows")
        needed = _equivalent(ranking.relative, rate * rows[reference], size) / rate
        covered = mean(divide(tally.sums["covered"], tally.counts["covered"]).T).T
        summary = labels.assign(
            relative_mse=ranking.relative,
            relative_mse_se=ranking.relative_se,
            **{key: columns[key][:, 0] for key in ("bias", "rmse") if len(scored) == 1},
            coverage=mean(columns["coverage"].T),
            coverage_se=standard_error(covered),
            negative_weights=tally.mean("negative"),
            failures=failed,
            n=rows,
            equivalent_n=np.where(biased | (needed > 1.05 * size), np.nan, needed.clip(max=size)),
            seconds=tally.seconds,
        )
        data = _long(labels, estimates, columns)
        return cls(data, summary, ranking, scored, columns["truth"][reference], biased)


def _long(labels: pd.DataFrame, estimates: Estimates, columns: dict[str, Floats]) -> pd.DataFrame:
    """A row for each combination and estimate."""
    tables = [estimates.labelled({k: v[c] for k, v in columns.items()}) for c in labels.index]
    which = labels.take(labels.index.repeat(len(tables[0]))).reset_index(drop=True)
    return pd.concat([which, pd.concat(tables, ignore_index=True)], axis=1)


def _columns(tally: Tally, relative_to: Flags) -> dict[str, Floats]:
    """The columns of `compare.csv`, as combinations by estimates."""
    both = np.where(tally.counts["paired"] > 0, 1, np.nan)
    relative, se = paired_ratio(tally.sums["paired"] * both, tally.sums["baseline"])
    errors = tally.mean("errors")
    like, truth = np.ones(errors.shape), tally.mean("truth")
    return {
        "truth": np.where(np.isnan(truth), mean(truth), truth),
        "bias": errors,
        "rmse": np.sqrt(tally.mean("squares")),
        "relative_mse": np.where(relative_to, relative, np.nan),
        "relative_mse_se": np.where(relative_to, se, np.nan),
        "coverage": tally.mean("covered"),
        "interval_width": tally.mean("widths"),
        "negative_weights": like * tally.mean("negative")[:, None],
        "failures": tally.replicates - tally.count("errors"),
        "seconds": like * tally.seconds[:, None],
    }


def _equivalent(relative: Floats, n: float, size: int) -> Floats:
    """The answers that the baseline would need for these errors, if its own go as 1/n - 1/size."""
    return 1 / (relative * (1 / n - 1 / size) + 1 / size)
