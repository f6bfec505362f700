"""Install the peers, time them beside Steelyard, and print the ratios.

uv run benchmarks/run.py [SUITE ...]
"""

import sys
import tempfile
from pathlib import Path

import calibration
import peers
from table import HEADER

SUITES = {suite.__name__: suite for suite in (calibration.calibrate, calibration.compare)}


def main() -> None:
    names = sys.argv[1:] or list(SUITES)
    if set(names) - set(SUITES):
        sys.exit(f"The suites are {', '.join(SUITES)}.")
    peers.install()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for name in names for row in SUITES[name](Path(scratch))]
    print(f"\nAgainst {peers.versions()}; one thread.\n", HEADER, *rows, sep="\n")
    sys.exit(0 if all(row.met for row in rows) else 1)


if __name__ == "__main__":
    main()
