"""The speed and memory of ridge, pc, constrained and the entropy priors."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import peers
import steelyard as sy
from calibration import TOLERANCE, measure, workload
from table import Row

METERS = peers.HERE.parent / "examples/data/meters.parquet"
TUNED = {
    "ridge": {"method": "ridge"},
    "ridge, positive rule": {"method": "ridge", "penalty": "positive"},
    "pc, sample axes": {"method": "pc", "axes": "sample"},
    "pc, population axes": {"method": "pc", "axes": "population"},
}
PRIORS = ["gaussian", "poisson", "exponential", "gamma", "uniform", "two-point", "discrete"]


def tuned(scratch: Path) -> Iterator[Row]:
    frame, files = pd.read_parquet(METERS), (scratch / "sample.csv", scratch / "targets.csv")
    sy.sample(frame, n=600, seed=1).data.to_csv(files[0], index=False)
    frame.filter(like="x").sum().rename_axis("variable").rename("total").to_csv(files[1])
    theirs = peers.work("survey", "highdim", *files)
    if theirs["error"] > TOLERANCE:
        sys.exit("R survey missed the targets.")
    for name, options in TUNED.items():
        ours = peers.work("steelyard", "highdim", json.dumps(options), METERS, *files)
        yield Row(
            f"600 x 336 {name}",
            ours["seconds"] * 1000,
            "survey, untuned",
            theirs["seconds"] * 1000,
            1,
        )
    for name, options in list(TUNED.items())[:3]:
        ours = peers.work("steelyard", "highdim", json.dumps(options))
        job = f"50,000 x 1,000 {name} ({ours['seconds']:.1f} s), memory with the input"
        yield Row(job, ours["copies"], "the limit", 3, 1, "copies")


def convex(scratch: Path) -> Iterator[Row]:
    for name in ("C1", "C2"):
        for distance in ("chi2", "absolute"):
            ours, theirs = (
                peers.work("steelyard", "convex", tool, distance, workload(name, scratch))
                for tool in ("steelyard", "cvxpy")
            )
            if (
                ours["error"] > 1.1 * TOLERANCE
                or abs(ours["objective"] / theirs["objective"] - 1) > 1e-5
            ):
                sys.exit(f"The answers differ: {ours} against {theirs}.")
            yield Row(
                f"{name} constrained, {distance}",
                ours["seconds"] * 1000,
                "plain cvxpy",
                theirs["seconds"] * 1000,
                5,
            )


def priors(scratch: Path) -> Iterator[Row]:
    folder = workload("W2", scratch)
    logit = measure("steelyard", "logit", "categorical", folder)["seconds"] * 1000
    for prior in PRIORS:
        ours = measure("steelyard", prior, "categorical", folder)["seconds"] * 1000
        yield Row(f"W2 mem, {prior}", ours, "our logit", logit, 1 / 3)
