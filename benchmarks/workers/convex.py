"""`constrained`, or a plain cvxpy model of the same problem: convex.py TOOL DISTANCE FOLDER.

The first two margins are exact, the rest may be 1% off, and w / d lies between 0.5 and 2.
"""

import json
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse
from timing import best_time, report

import steelyard as sy

tool, distance, folder = *sys.argv[1:3], Path(sys.argv[3])
margins = list(map(np.array, json.loads((folder / "targets.json").read_text())["margins"]))
d = np.fromfile(folder / "design.f8")
codes = np.fromfile(folder / "codes.i4", dtype=np.int32).reshape(-1, len(d))
room = [0, 0, 0.01, 0.01, 0.01]
data = pd.DataFrame(codes.T).add_prefix("m").assign(d=d)
targets = pd.DataFrame(
    [
        (f"m{j}", k, *((None, t * (1 - r), t * (1 + r)) if r else (t, None, None)))
        for j, (margin, r) in enumerate(zip(margins, room, strict=True))
        for k, t in enumerate(margin)
    ],
    columns=["variable", "level", "total", "lower", "upper"],
)
matrices = [
    sparse.csr_array((d / m[c], (c, np.arange(len(d)))))
    for m, c in zip(margins, codes, strict=True)
]


def steelyard():
    options = {"method": "constrained", "distance": distance, "bounds": (0.5, 2)}
    return sy.calibrate(data, targets=targets, weight="d", **options).weights.to_numpy() / d


def cvxpy():
    g = cp.Variable(len(d))
    rules = [g >= 0.5, g <= 2]
    for matrix, r in zip(matrices, room, strict=True):
        rules += [matrix @ g >= 1 - r, matrix @ g <= 1 + r] if r else [matrix @ g == 1]
    loss = cp.square(g - 1) if distance == "chi2" else cp.abs(g - 1)
    cp.Problem(cp.Minimize(d / d.mean() @ loss), rules).solve(solver=cp.CLARABEL)
    return g.value


seconds, g = best_time({"steelyard": steelyard, "cvxpy": cvxpy}[tool], tool == "steelyard")
error = max(np.abs(matrix @ g - 1).max() - r for matrix, r in zip(matrices, room, strict=True))
report(
    seconds=seconds, error=error, objective=d @ np.abs(g - 1) ** (2 if distance == "chi2" else 1)
)
