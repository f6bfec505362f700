"""One job from Python, with data frames in memory: breadth.py WARM_UP.pickle JOB.pickle [DIR]

With DIR, the step that comes before the job is saved there, for the commands to start from.
"""

import pickle
import sys
import time
from pathlib import Path

import pandas as pd
from timing import report

import steelyard as sy


def call(step, options, earlier=None):
    given = {k: pd.read_parquet(v) if isinstance(v, Path) else v for k, v in options.items()}
    data = earlier or given.pop("data")
    return lambda: getattr(sy, step)(data, seed=1, **given)


def seconds(path):
    job, after = pickle.loads(Path(path).read_bytes())
    earlier = after and call(*after)()
    run, started = call(*job, earlier), time.process_time()
    result = run()
    assert len(result.data) and repr(result)
    return time.process_time() - started, earlier


seconds(sys.argv[1])
taken, earlier = seconds(sys.argv[2])
report(seconds=taken)
if earlier and sys.argv[3:]:
    earlier.save(sys.argv[3])
