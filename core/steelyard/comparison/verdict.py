"""What the scores of estimates mean, in words."""

from __future__ import annotations

import numpy as np
import pandas as pd

from steelyard.comparison.grid import Grid
from steelyard.comparison.populations import Populations
from steelyard.comparison.result import Findings, ranked, winners
from steelyard.comparison.scores import Estimates, Scores
from steelyard.comparison.tally import Tally
from steelyard.errors import listing
from steelyard.report.display import number
from steelyard.steps.estimate.plan import EstimatePlan

_POOR_COVERAGE = 0.03  # below the stated level by this, beyond Monte Carlo error


def findings(
    grid: Grid,
    tally: Tally,
    plans: dict[str, EstimatePlan],
    populations: Populations,
    rate: float,
    seed: int,
) -> Findings:
    """`rate` is the share of the frame that would respond."""
    estimates, names = Estimates(plans), [" + ".join(row) for row in grid.labels]
    scores = Scores.of(grid, tally, estimates, len(populations.frames[0]), rate)
    level = next(iter(plans.values())).options.confidence
    table = ranked(scores.summary, scores.ranking).round({"equivalent_n": 0})
    heading = _heading(grid, populations, seed)
    if len(scores.truth) == 1 and not populations.simulated:
        named = estimates.named(np.ones(1, bool))
        heading += f" In the frame, {named} is {number(scores.truth[0])}."
    return Findings(
        data=scores.data,
        ranking=table,
        shown=_shown(table),
        loss="relative_mse",
        heading=heading,
        legend=f"relative_mse is against {names[scores.ranking.reference]}",
        verdict=_verdict(scores, estimates, names, tally),
        cautions=_cautions(tally, estimates, scores, names, level),
        confidence=level,
    )


def _heading(grid: Grid, populations: Populations, seed: int) -> str:
    options, frame = grid.options, populations.frames[0]
    heading = (
        f"compare: {options.replicates:,} samples from the {len(frame):,} rows of {frame.name}"
    )
    if populations.simulated:
        heading += f", as {populations.count:,} simulated populations"
    if options.response:
        heading += f", responding by {options.response}"
    return f"{heading}, with seed {seed}."


def _verdict(scores: Scores, estimates: Estimates, names: list[str], tally: Tally) -> str:
    if not (count := int(scores.scored.sum())):
        return "No combination has any sampling error here, so all tie."
    subject = f"For {estimates.named(scores.scored)}" if count == 1 else f"Over {count:,} estimates"
    return f"{subject}, {winners(names, scores.ranking, tally.failed)}{_gain(names, scores)}"


def _gain(names: list[str], scores: Scores) -> str:
    ranking = scores.ranking
    best, baseline = ranking.best, names[ranking.reference]
    if ranking.reference in best:
        return "."
    ends = dict.fromkeys(f"{ranking.relative[c]:.2f}" for c in (best[0], best[-1]))
    gain = f", with {' to '.join(ends)} times the mean squared error of {baseline}."
    if scores.biased:
        return (
            f"{gain} Much of the error of {baseline} is bias, which no larger sample would remove."
        )
    own, needed = scores.summary.loc[best[0], ["n", "equivalent_n"]]
    if np.isnan(needed):
        return f"{gain} Even with the whole frame, {baseline} would do worse."
    if not needed > 1.02 * own:
        return gain
    return (
        f"{gain} To do as well as {names[best[0]]} does with {own:,.0f} rows, {baseline} would "
        f"need about {float(f'{needed:.3g}'):,.0f}: a saving of {1 - own / needed:.0%} of the "
        "sample."
    )


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    unused = ["coverage_se", "equivalent_n", "seconds", *["n"] * (table["n"].round().nunique() < 2)]
    unused += ["negative_weights"] * (not table["negative_weights"].max() > 0)
    return table.assign(
        coverage=table["coverage"].map("{:.1%}".format, na_action="ignore"),
        negative_weights=table["negative_weights"].map("{:.2%}".format, na_action="ignore"),
    ).drop(columns=unused)


def _cautions(
    tally: Tally, estimates: Estimates, scores: Scores, names: list[str], level: float
) -> list[str]:
    cautions, scored, summary = [], scores.scored, scores.summary
    if (blank := (tally.count("seconds")[:, None] - tally.count("errors")).max(axis=0)).any():
        cautions.append(
            f"some samples (up to {blank.max():,}) had no rows for {estimates.named(blank > 0)}; "
            "compare.csv counts those under failures"
        )
    if not scored.all():
        cautions.append(
            f"the ranking leaves out {estimates.named(~scored)}, which no combination gets wrong"
        )
    floor = level - _POOR_COVERAGE - 2 * np.sqrt(level * (1 - level) / tally.replicates)
    if poor := [f"{names[c]} ({v:.0%})" for c, v in enumerate(summary["coverage"]) if v < floor]:
        cautions.append(f"the {level * 100:g}% intervals cover too seldom for {listing(poor)}")
    return cautions
