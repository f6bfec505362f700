"""Time one Python tool on one workload: calibrate.py TOOL METHOD COLUMN_TYPE FOLDER.

Each tool gets its own kind of data frame, built before the clock starts, and is timed from that
frame to its weights. Prints seconds and peak memory as JSON and leaves the weights in FOLDER.
"""

import json
import sys
from pathlib import Path

import numpy as np
from timing import best_time, report

tool, method, column_type, folder = *sys.argv[1:4], Path(sys.argv[4])
targets = json.loads((folder / "targets.json").read_text())
design = np.fromfile(folder / "design.f8")
codes = np.fromfile(folder / "codes.i4", dtype=np.int32).reshape(-1, len(design))
numerics = np.fromfile(folder / "numerics.f8").reshape(-1, len(design))
numbers = {"d": design} | {f"x{j}": column for j, column in enumerate(numerics)}
given = np.fromfile(folder / "replicates.f8").reshape(-1, len(design))
replicates = [f"r{r + 1}" for r in range(len(given))]
numbers |= dict(zip(replicates, given, strict=True))
totals = {f"x{j}": total for j, total in enumerate(targets["totals"])}
margins = {
    f"m{j}": {k if column_type == "integer" else f"L{k:03}": t for k, t in enumerate(margin)}
    for j, margin in enumerate(targets["margins"])
}
shares = {
    name: {level: total / sum(margin.values()) for level, total in margin.items()}
    for name, margin in margins.items()
}


def pandas_frame():
    import pandas as pd

    def column(code, levels):
        if column_type == "integer":
            return code.astype(np.int64)
        values = pd.Series(pd.Categorical.from_codes(code, levels))
        return values.astype("str") if column_type == "string" else values

    pairs = zip(margins.items(), codes, strict=True)
    return pd.DataFrame({name: column(code, list(m)) for (name, m), code in pairs} | numbers)


def polars_frame():
    import polars as pl

    def column(code, levels):
        values = pl.Series(levels).gather(code)
        return values.cast(pl.Enum(levels)) if column_type == "categorical" else values

    pairs = zip(margins.items(), codes, strict=True)
    return pl.DataFrame({name: column(code, list(m)) for (name, m), code in pairs} | numbers)


def steelyard():
    import pandas as pd

    import steelyard as sy

    frame = pandas_frame()
    rows = [(name, str(k), t) for name, margin in margins.items() for k, t in margin.items()]
    rows += [(name, "", total) for name, total in totals.items()]
    table = pd.DataFrame(rows, columns=["variable", "level", "total"])
    options = {"method": "mem", "prior": method}
    if method in ("linear", "raking", "logit"):
        options = {"method": method.replace("linear", "chi2")}
    if method in ("logit", "uniform", "two-point"):
        options["bounds"] = (0.3, 3.0)
    if method == "gamma":
        options["shape"] = 2.5
    if method == "discrete":
        options |= {"support": (0.3, 1, 3), "probabilities": (0.4, 0.46, 0.14)}

    def call():
        survey = sy.calibrate(
            frame, targets=table, weight="d", replicate_weights=replicates, **options
        )
        return [survey.weights, *([survey.replicate_weights("bootstrap")] if replicates else [])]

    return call


def svy():
    import svy

    more = (
        {"rep_wgts": svy.RepWeights(method="bootstrap", prefix="r", n_reps=len(given))}
        if replicates
        else {}
    )
    sample = svy.Sample(polars_frame(), svy.Design(wgt="d", **more))
    columns = ["w", *(f"w{r + 1}" for r in range(len(given)))]
    if method == "raking":
        return lambda: [
            sample.weighting.rake(controls=margins, tol=1e-8, wgt_name="w").data[columns]
        ]
    controls = {svy.Cat(name): margin for name, margin in margins.items()} | totals
    return lambda: [sample.weighting.calibrate(controls=controls, wgt_name="w").data[columns]]


def rimpy():
    import rimpy

    frame = polars_frame()
    return lambda: [rimpy.rake(frame, shares, convergence_threshold=1e-8)["weight"]]


def leafblower():
    import leafblower

    frame = pandas_frame()
    wanted = {name: {str(k): share for k, share in m.items()} for name, m in shares.items()}
    return lambda: [
        leafblower.harvest(
            frame,
            wanted,
            method={"raking": "oris", "linear": "greg", "logit": "logit"}[method],
            min_weight=0.01,
            max_weight=40,
            design_weights=design,
            convergence={"absolute": 1e-8 * min(min(m.values()) for m in shares.values())},
            attach_weights=False,
        )["weights"]
    ]


call = {f.__name__: f for f in (steelyard, svy, rimpy, leafblower)}[tool]()
seconds, weights = best_time(call, compiles=tool == "steelyard")
np.column_stack([np.asarray(part, dtype=float) for part in weights]).T.tofile(folder / "weights.f8")
report(seconds=seconds)
