"""Time every method and statistic from Python, as a command and from a config file.

uv run benchmarks/breadth [WORD ...] [--sizes small large tenfold first] [--inputs DIR]

Only the jobs whose names hold one of the WORDs are run. Times are processor seconds on one thread.
"""

import argparse
import json
import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from inputs import SIZES, Inputs
from jobs import JOBS, Job

WORKER = Path(__file__).parents[1] / "workers/breadth.py"
COMMAND = [sys.executable, "-m", "steelyard"]
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}
COLUMNS = {
    "first": ["first run"],
    "small": ["small: Python", "command", "config"],
    "large": ["large: Python", "command", "config", "MB"],
    "tenfold": ["tenfold: Python", "MB"],
}


class Bench:
    def __init__(self, inputs: Path, scratch: Path, limit: int) -> None:
        self.folder, self.scratch, self.limit = inputs, scratch, limit
        inputs.mkdir(parents=True, exist_ok=True)
        self.inputs = {name: Inputs(size) for name, size in SIZES.items()}

    def options(self, job: Job, size: str, suffix: str) -> dict[str, Any]:
        """The job's options, with a file for each input."""
        return {
            key: self._input(value[1:], size, suffix) if str(value).startswith("<") else value
            for key, value in job.options.items()
            if value is not None
        }

    def _input(self, name: str, size: str, suffix: str) -> Path | int:
        if name == "a fifth":
            return SIZES[size].rows // 5
        if not (path := self.folder / f"{size}_{name}.{suffix}").exists():
            table = getattr(self.inputs[size], name)
            getattr(table, f"to_{suffix}")(path, index=table.index.name is not None)
        return path

    def process(self, *command: Any, **environment: str) -> tuple[str, str]:
        """A whole process's seconds, and what it printed."""
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(
            list(map(str, command)),
            env=os.environ | ENVIRONMENT | environment,
            preexec_fn=lambda: resource.setrlimit(
                resource.RLIMIT_CPU, (self.limit, self.limit + 9)
            ),
            capture_output=True,
            text=True,
        )
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        taken = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        if done.returncode:
            print(done.stderr[-600:], file=sys.stderr)
            return f"over {self.limit}" if done.returncode == -signal.SIGXCPU else "failed", ""
        return figure(taken), done.stdout

    def python(self, job: Job, size: str, *saved: Path) -> list[str]:
        """Seconds and peak megabytes, after a warm-up on the small input."""
        files = [self.scratch / "warm.pickle", self.scratch / "job.pickle"]
        for file, own in zip(files, ("small", size), strict=True):
            parts = [p and (p.step, self.options(p, own, "parquet")) for p in (job, job.after)]
            file.write_bytes(pickle.dumps(parts))
        outcome, printed = self.process(sys.executable, WORKER, *files, *saved)
        if not printed:
            return [outcome, ""]
        figures = json.loads(printed)
        return [figure(figures["seconds"]), f"{figures['megabytes']:,.0f}"]

    def cells(self, job: Job, size: str) -> list[str]:
        if size == "tenfold":
            return self.python(job, size)
        first, size = size == "first", size.replace("first", "small")
        work = Path(tempfile.mkdtemp(dir=self.scratch))
        seconds, megabytes = self.python(job, size, work / "earlier")
        if not megabytes:
            return [seconds] * (1 if first else 3) + [""] * (size == "large")
        options = {"data": work / "earlier"} | self.options(job, size, "csv")
        lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in options.items()]
        (work / "study.toml").write_text("\n".join([f"[{job.step}]", *lines]))
        command = [*COMMAND, job.step, options.pop("data"), "--seed", 1]
        command += map(flag, options, options.values())
        if first:
            return [self.process(*command, "--out", work / "a", NUMBA_CACHE_DIR=str(work))[0]]
        config = [*COMMAND, "run", work / "study.toml", "--seed", 1]
        whole = [self.process(*c, "--out", work / c[3])[0] for c in (command, config)]
        return [seconds, *whole] + [megabytes] * (size == "large")


def flag(key: str, value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else value
    return f"--{key.replace('_', '-')}" + ("" if value is True else f"={text}")


def figure(seconds: float) -> str:
    return f"{seconds:.2g}" if seconds < 10 else f"{seconds:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--sizes", nargs="+", choices=COLUMNS, default=list(COLUMNS))
    parser.add_argument("--inputs", type=Path, help="A folder that keeps the inputs between runs.")
    parser.add_argument("--limit", type=int, default=300, help="The seconds allowed a process.")
    given = parser.parse_args()
    heading = [name for size in given.sizes for name in COLUMNS[size]]
    print("| job |", " | ".join(heading), "|\n|---|" + "--:|" * len(heading))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((given.inputs or Path(scratch)).resolve(), Path(scratch), given.limit)
        for name, job in JOBS.items():
            if any(word in name for word in given.words):
                cells = [cell for size in given.sizes for cell in bench.cells(job, size)]
                print(f"| {name} |", " | ".join(cells), "|", flush=True)


main()
