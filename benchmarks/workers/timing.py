"""How every Python worker measures and reports."""

import json
import re
import time
from pathlib import Path


def best_time(call, compiles=False):
    """Processor seconds of the best run, and its value. A slow peer runs only once."""
    times = []
    while not times or (len(times) < 200 and sum(times[1:]) < 2 and (compiles or times[0] < 3)):
        start = time.process_time()
        value = call()
        times.append(time.process_time() - start)
    return min(times), value


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def report(**figures):
    print(json.dumps(figures | {"megabytes": peak_megabytes()}))
