"""A comparison's tables, and its verdict in words."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from steelyard.comparison.grid import Grid
from steelyard.comparison.scores import Tally, rank
from steelyard.context import Context
from steelyard.errors import counted, listing
from steelyard.report.display import Summary, number
from steelyard.report.record import input_entry, record
from steelyard.results import Diagnostics, Output, Result, StepResult
from steelyard.steps.estimate.plan import EstimatePlan
from steelyard.tables.table import Table

_POOR_COVERAGE = 0.03  # below the stated level by this, beyond Monte Carlo error


class Comparison(Result):
    """`data` has a row per combination and estimate, and `verdict` says which is best."""

    def __init__(
        self, grid: Grid, plan: EstimatePlan, tally: Tally, context: Context, warnings: list[str]
    ) -> None:
        self.seed = context.seed
        self._grid, self._plan, self._tally, self._inputs = grid, plan, tally, context.inputs
        labels = [[variant.label for variant in grid.variants[name]] for name in grid.compared]
        self._labels = pd.DataFrame(itertools.product(*labels), columns=grid.compared)
        self._names = [" + ".join(row) for row in self._labels.itertuples(index=False)]
        self._scores = [tally.scores(c) for c in range(len(self._names))]
        self._ranking = rank(tally)
        tables = [plan.labelled(scores) for scores in self._scores]
        which = self._labels.take(np.arange(len(tables)).repeat(tally.truth.size))
        self._data = pd.concat(
            [which.reset_index(drop=True), pd.concat(tables, ignore_index=True)], axis=1
        )
        self._diagnostics = {"ranking": self._ranked(), "failures": self._failures()}
        self.warnings = [*warnings, *self._cautions()]
        self.verdict = self._verdict()

    @property
    def data(self) -> pd.DataFrame:
        return self._data

    @property
    def diagnostics(self) -> Diagnostics:
        return self._diagnostics

    def steps(self) -> list[StepResult]:
        return []

    def _averaged(self, column: str) -> list[float]:
        return [pd.Series(scores[column].ravel()).mean() for scores in self._scores]

    def _ranked(self) -> pd.DataFrame:
        ranking = self._ranking
        table = self._labels.assign(
            relative_mse=ranking.relative_mse,
            relative_mse_se=ranking.relative_mse_se,
            **{key: self._averaged(key) for key in ("bias", "rmse") if self._tally.truth.size == 1},
            coverage=self._averaged("coverage"),
            negative_weights=self._averaged("negative_weights"),
            failures=self._tally.failed,
        )
        table.insert(0, "rank", ranking.ranks)
        return table.take(ranking.order).reset_index(drop=True)

    def _failures(self) -> pd.DataFrame:
        failed = sorted(self._tally.reasons)
        reasons = [self._tally.reasons[c] for c in failed]
        table = self._labels.take(failed).reset_index(drop=True)
        return table.assign(failures=self._tally.failed[failed], first_reason=reasons)

    def _cautions(self) -> list[str]:
        tally, replicates = self._tally, self._grid.options.replicates
        cautions = [
            f"{self._names[c]} failed in {tally.failed[c]:,} of {replicates:,} replicates, so it "
            "is scored on the rest and ranked after those that never failed. The first time: "
            f"{reason}"
            for c, reason in sorted(tally.reasons.items())
        ]
        blank = np.max(
            [s["failures"] - tally.failed[c] for c, s in enumerate(self._scores)], axis=0
        )
        if blank.any():
            cautions.append(
                f"some samples (up to {blank.max():,}) had no rows for "
                f"{self._plan.named(blank > 0)}; compare.csv counts those under failures"
            )
        if not self._ranking.scored.all():
            cautions.append(
                f"the ranking leaves out {self._plan.named(~self._ranking.scored)}, which no "
                "combination gets wrong"
            )
        level = self._plan.options.confidence
        floor = level - _POOR_COVERAGE - 2 * np.sqrt(level * (1 - level) / replicates)
        coverage = self._averaged("coverage")
        if poor := [f"{self._names[c]} ({v:.0%})" for c, v in enumerate(coverage) if v < floor]:
            cautions.append(f"the {level * 100:g}% intervals cover too seldom for {listing(poor)}")
        return cautions

    def _verdict(self) -> str:
        ranking = self._ranking
        if len(self._names) == 1:
            return f"{self._names[0]} is the only combination; list more under [compare]."
        if not ranking.scored.any():
            return "No combination has any sampling error here, so all tie."
        best = [c for c in ranking.order if ranking.ranks[c] == 1]
        subject = (
            f"For {self._plan.named(ranking.scored)}"
            if ranking.scored.sum() == 1
            else f"Over {counted(int(ranking.scored.sum()), 'estimate')}"
        )
        if self._tally.failed.any() and not self._tally.failed[best].any():
            subject += ", among the combinations that never failed"
        if len(best) == len(self._names):
            return (
                f"{subject}, all {len(best)} combinations tie: the replicates cannot tell them "
                "apart."
            )
        names = listing([self._names[c] for c in best], 8)
        verdict = f"{subject}, {names} {'is best' if len(best) == 1 else 'tie for best'}"
        if ranking.reference not in best:
            ends = dict.fromkeys(f"{ranking.relative_mse[c]:.2f}" for c in (best[0], best[-1]))
            baseline = self._names[ranking.reference]
            verdict += f", with {' to '.join(ends)} times the mean squared error of {baseline}"
        return verdict + "."

    def summary(self) -> Summary:
        table, tally = self._diagnostics["ranking"], self._tally
        tied = table["rank"].duplicated(keep=False)

        def shown(column: str, form: str) -> pd.Series:
            return table[column].map(form.format, na_action="ignore")

        table = table.assign(
            rank=table["rank"].astype(str) + np.where(tied, "=", " "),
            relative_mse=shown("relative_mse", "{:.3f}")
            + shown("relative_mse_se", " +-{:.3f}").fillna(""),
            coverage=shown("coverage", "{:.1%}"),
            negative_weights=shown("negative_weights", "{:.2%}"),
        ).drop(columns="relative_mse_se")
        if not tally.negative.any():
            table = table.drop(columns="negative_weights")
        heading = (
            f"compare: {self._grid.options.replicates:,} samples from the {len(self._inputs[0]):,} "
            f"rows of {self._inputs[0].name}, with seed {self.seed}."
        )
        if tally.truth.size == 1:
            heading += (
                f" In the frame, {self._plan.named(tally.truth == tally.truth)} is "
                f"{number(tally.truth.item())}."
            )
        legend = (
            f"relative_mse is against {self._names[self._ranking.reference]}, with its Monte Carlo "
            "standard error; = marks a tie."
        )
        return [heading, table, legend, self.verdict]

    def _contents(self, format: str) -> tuple[dict[str, Output], dict[str, Any], list[Table]]:
        steps = {
            name: [{"label": v.label, "options": v.step.settings()} for v in variants]
            for name, variants in self._grid.variants.items()
        }
        compare = {
            "replicates": self._grid.options.replicates,
            "steps": steps,
            "summary": self.summary()[0],
            "verdict": self.verdict,
            "warnings": self.warnings,
            "diagnostics": self.diagnostics | {"scores": self.data},
        }
        report = record(self.seed, [input_entry(table) for table in self._inputs], compare=compare)
        return {f"compare.{format}": Output(self.data)}, report, self._inputs
