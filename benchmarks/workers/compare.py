"""The same loop through `sy.compare`: compare.py FRAME REPLICATES. Reading is not timed."""

import sys

import pandas as pd
from timing import best_time, report

import steelyard as sy

replicates = int(sys.argv[2])
study = {
    "seed": 1,
    "sample": {"data": pd.read_csv(sys.argv[1]), "n": 1000},
    "calibrate": {"on": ["workers", "tenure", "vehicles"]},
    "estimate": {"mean": "income"},
    "compare": {"replicates": replicates, "calibrate": ["none", "chi2", "raking"]},
}
seconds, result = best_time(lambda: sy.compare(study), compiles=True)
report(seconds=seconds / replicates, rmse=result.data["rmse"].tolist())
