"""What `compare` gives back, whatever was scored."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.comparison.grid import Grid
from steelyard.comparison.ranking import Ranking
from steelyard.comparison.tally import Tally
from steelyard.errors import listing
from steelyard.numerics import Integers
from steelyard.options import values_of
from steelyard.report.display import Summary
from steelyard.report.folder import Contents
from steelyard.report.record import input_entry, record, without_arrays
from steelyard.results import Diagnostics, Output, Result, StepResult
from steelyard.tables.table import Table

_WIDE_TIE = 1.05


@attrs.frozen(eq=False, kw_only=True)
class Findings:
    data: pd.DataFrame
    ranking: pd.DataFrame
    shown: pd.DataFrame  # the part of `ranking` for a terminal
    loss: str  # the column of `ranking` that decides, beside one that ends in _se
    heading: str
    legend: str
    verdict: str
    cautions: list[str]
    measures: pd.DataFrame | None = None  # a row for each, where several are scored
    confidence: float | None = None  # of the intervals, if their coverage is scored


def ranked(table: pd.DataFrame, ranking: Ranking) -> pd.DataFrame:
    """A table with a row per combination, best first."""
    ranks = pd.DataFrame({"rank": ranking.ranks})
    return pd.concat([ranks, table], axis=1).take(ranking.order).reset_index(drop=True)


def winners(names: Sequence[str], ranking: Ranking, failed: Integers) -> str:
    best = ranking.best
    if len(best) == len(names):
        return (
            f"{'both' if len(best) == 2 else f'all {len(best)}'} combinations tie: the replicates "
            "cannot tell them apart"
        )
    among = "among the combinations that never failed, " * bool(
        failed.any() and not failed[best].any()
    )
    return (
        f"{among}{listing([names[c] for c in best], 8)} "
        f"{'is best' if len(best) == 1 else 'tie for best'}"
    )


class Comparison(Result):
    """`data` has the scores, `diagnostics` the ranking, and `verdict` says which is best."""

    def __init__(
        self,
        grid: Grid,
        tally: Tally,
        findings: Findings,
        seed: int,
        inputs: list[Table],
        warnings: list[str],
        saved: Callable[[], None],
    ) -> None:
        self.seed, self._grid, self._findings = seed, grid, findings
        self._inputs, self._saved = inputs, saved
        names, failed = [" + ".join(row) for row in grid.labels], sorted(tally.reasons)
        self._failures = pd.DataFrame(
            [grid.labels[c] for c in failed], columns=grid.compared
        ).assign(failures=tally.failed[failed], first_reason=[tally.reasons[c] for c in failed])
        failures = [
            f"{names[c]} failed in {tally.failed[c]:,} of {tally.replicates:,} replicates"
            + ", so it is scored on the rest and ranked after those that never failed"
            * bool(tally.failed[c] < tally.replicates)
            + f". The first time: {tally.reasons[c]}"
            for c in failed
        ]
        self.warnings = list(dict.fromkeys([*warnings, *failures, *findings.cautions]))
        only = f"{names[0]} is the only combination; list more under [compare]."
        self.verdict = only if len(names) == 1 else findings.verdict
        tied = findings.ranking.query("rank == 1")[findings.loss]
        if tied.max() > _WIDE_TIE * tied.min():
            self.verdict += " More replicates may break the tie."

    @property
    def data(self) -> pd.DataFrame:
        return self._findings.data

    @property
    def diagnostics(self) -> Diagnostics:
        tables = {"ranking": self._findings.ranking, "failures": self._failures}
        measures = self._findings.measures
        return tables if measures is None else tables | {"measures": measures}

    def steps(self) -> list[StepResult]:
        return []

    def summary(self) -> Summary:
        findings = self._findings
        table, loss = findings.shown, findings.loss
        table = table.assign(
            rank=table["rank"].astype(str)
            + np.where(table["rank"].duplicated(keep=False), "=", " ")
        )
        table[loss] = [
            (f"{value:.3f}" if value == value else "") + (f" +-{se:.3f}" if se == se else "")
            for value, se in zip(table[loss], table[f"{loss}_se"], strict=True)
        ]
        table = table.drop(columns=[f"{loss}_se", *["failures"] * (not table["failures"].any())])
        legend = f"{findings.legend}, with its Monte Carlo standard error; = marks a tie."
        measures = [] if findings.measures is None else [findings.measures]
        return [findings.heading, table, legend, *measures, self.verdict]

    def save(self, folder: Any, format: str = "csv") -> list[Path]:
        paths = super().save(folder, format)
        self._saved()
        return paths

    def _contents(self, format: str) -> Contents:
        findings, grid = self._findings, self._grid
        compare = {
            "replicates": grid.options.replicates,
            "options": without_arrays(values_of(grid.options)),
            "compared": grid.compared,
            "steps": {
                name: [
                    {"label": v.label, "options": without_arrays(v.step.settings())}
                    for v in variants
                ]
                for name, variants in grid.variants.items()
            },
            "summary": findings.heading,
            "loss": findings.loss,
            "legend": findings.legend,
            "confidence": findings.confidence,
            "verdict": self.verdict,
            "warnings": self.warnings,
            "diagnostics": self.diagnostics | {"scores": self.data},
        }
        report = record(self.seed, map(input_entry, self._inputs), compare=compare)
        return Contents({f"compare.{format}": Output(self.data)}, report, self._inputs)
