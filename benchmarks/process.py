"""Whole processes, from CSV files to a CSV file; and how long a refusal takes to explain."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import peers
import steelyard as sy
import workloads
from calibration import TOLERANCE, workload
from table import Row


def elapsed(command: list, folder: Path, output: Path) -> float:
    """The best wall time in milliseconds, if the weights written meet the targets."""
    times = []
    while len(times) < 5 and sum(times) < 15:
        start = time.perf_counter()
        peers.call(*command)
        times.append(time.perf_counter() - start)
    pd.read_csv(output)["calibrated_weight"].to_numpy().tofile(folder / "weights.f8")
    if workloads.error(folder, normalized=False) > TOLERANCE:
        sys.exit(f"{command} missed the targets.")
    return 1000 * min(times)


def files(scratch: Path) -> Iterator[Row]:
    for name, goals in (("W1", {"survey": 1 / 1.5}), ("W2", {"survey": 5, "svy": 2})):
        folder = workload(name, scratch)
        workloads.write_csv(folder)
        data, targets, out = folder / "survey.csv", folder / "targets.csv", folder / "theirs.csv"
        command = [sys.executable, "-m", "steelyard", "calibrate", data, "--targets", targets]
        ours = elapsed(
            [*command, "--weight", "d", "--out", folder / "ours"],
            folder,
            folder / "ours/calibrate.csv",
        )
        scripts = {
            "survey": [peers.rscript(), peers.HERE / "workers/script.R"],
            "svy": [peers.PYTHON, peers.HERE / "workers/script.py"],
        }
        for tool, goal in goals.items():
            theirs = elapsed([*scripts[tool], data, targets, out], folder, out)
            yield Row(f"{name} whole process, with our report", ours, tool, theirs, goal)


def diagnosis(scratch: Path) -> Iterator[Row]:
    """On W2, bounds that one level breaks, and bounds that only many targets together do."""
    folder = workload("W2", scratch)
    workloads.write_csv(folder)
    data, targets = (pd.read_csv(folder / name) for name in ("survey.csv", "targets.csv"))
    for bounds in ((0.8, 1.2), (0.62, 1.62)):
        start, message = time.perf_counter(), "solved"
        try:
            sy.calibrate(data, targets=targets, weight="d", method="logit", bounds=bounds)
        except sy.SteelyardError as error:
            message = str(error)
        print(message, file=sys.stderr)
        yield Row(
            f"W2 refusal, bounds {bounds}", time.perf_counter() - start, "ten seconds", 10, 1, "s"
        )
