"""One draw through `sy.sample`: sample.py METHOD N n [FRAME.csv, to write]"""

import sys

import numpy as np
import pandas as pd
from timing import best_time, report

import steelyard as sy
from steelyard_plugins.samplers.network import Network

method, rows, n = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
values = np.random.default_rng(1).lognormal(size=(rows, 10))
frame = pd.DataFrame(values, columns=[f"x{k}" for k in range(10)], copy=False)
if sys.argv[4:]:
    frame.to_csv(sys.argv[4], index=False)
options = {"method": method, "n": n} | ({"size": "x0"} if method == "pps" else {"on": list(frame)})
seconds = best_time(lambda: sy.sample(frame, seed=1, **options).weights, compiles=True)[0]
misses = []
for seed in range(5 if rows <= 100_000 else 1):
    drawn = sy.sample(frame, seed=seed, **options)
    misses.append(np.abs(drawn.weights @ drawn.data[list(frame)] / frame.sum() - 1).max())
columns = {name: frame[name].to_numpy() for name in frame}
learning = best_time(lambda: Network.learn(columns, 3, 2))[0] if method == "boa" else 0
report(seconds=seconds, learning=learning, imbalance=np.mean(misses))
