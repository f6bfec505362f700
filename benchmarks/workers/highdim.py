"""Ridge or pc with its tuning: highdim.py OPTIONS_JSON [FRAME.parquet SAMPLE.csv TARGETS.csv].

Without files, the data are 50,000 made-up rows of 1,000 columns, and memory is what matters.
"""

import json
import sys

import numpy as np
import pandas as pd
from timing import best_time, peak_megabytes, report

import steelyard as sy

options = json.loads(sys.argv[1])
if sys.argv[2:]:
    frame, data, targets = pd.read_parquet(sys.argv[2]), *map(pd.read_csv, sys.argv[3:])
    source = {"targets": targets, "population": len(frame)}
    if options.get("axes") == "population":
        source = {"on": "x*", "frame": frame}
    data = data.copy()  # one block, as from Parquet or numpy
    seconds, _ = best_time(
        lambda: sy.calibrate(data, weight="design_weight", **source, **options).weights, True
    )
    report(seconds=seconds)
else:
    rng = np.random.default_rng(0)
    sy.calibrate(pd.DataFrame({"x": rng.random(99)}), targets={"x": 50}, population=99, **options)
    before = peak_megabytes()
    x = rng.standard_normal((50_000, 20)) @ rng.standard_normal((20, 1000))
    for rows in np.split(x, 50):
        rows += 10 + rng.standard_normal(rows.shape)
    data = pd.DataFrame(x, columns=[f"x{j}" for j in range(1000)], copy=False)
    targets = dict.fromkeys(data, 500_000)
    seconds, _ = best_time(
        lambda: repr(sy.calibrate(data, targets=targets, population=50_000, **options))
    )
    report(seconds=seconds, copies=(peak_megabytes() - before) / (x.nbytes / 2**20))
