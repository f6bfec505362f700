"""Long work shows what it is doing in a terminal, nothing in a log, and stops at Ctrl-C."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import steelyard as sy
from steelyard import activity

PLUGIN = """
import pathlib, time
import attrs, steelyard as sy

def forever(x):
    while x > 0:
        x = 4 * x * (1 - x) + 1e-9 if x < 0.999 else 0.3
    return x

@attrs.frozen
class Slow:
    stuck: bool = False

    def calibrate(self, problem):
        if self.stuck:
            compiled = sy.kernel(forever)
            compiled(0.0)
            print("entering", flush=True)
            compiled(0.3)
        for _ in sy.progress(range(15), "Pondering"):
            time.sleep(0.1)
        return problem.weights * problem.totals[0] / problem.weights.sum()

@sy.hookimpl
def steelyard_methods():
    return [sy.Method("calibrator", "slow", Slow)]
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal and signals")


@pytest.fixture
def command(cli):
    Path("slow.py").write_text(PLUGIN)
    Path("a.csv").write_text("y\n1\n2\n")
    line = "calibrate a.csv --population 10 --method slow --plugin slow.py --out out"
    return [sys.executable, "-m", "steelyard", *line.split()]


@posix
def test_a_terminal_shows_the_step_and_its_loop(command):
    terminal, device = os.openpty()
    subprocess.run(command, stderr=device, stdout=subprocess.DEVNULL, check=True)
    shown = os.read(terminal, 1 << 16).decode()
    os.close(terminal), os.close(device)
    assert "calibrate: Pondering" in shown and "/15" in shown


def test_a_log_gets_no_progress(command):
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""


@posix
def test_ctrl_c_stops_a_compiled_loop(command):
    with subprocess.Popen(
        [*command, "--stuck"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as running:
        try:
            assert running.stdout.readline() == "entering\n"
            with pytest.raises(subprocess.TimeoutExpired):
                running.wait(0.3)
            running.send_signal(signal.SIGINT)
            assert running.communicate(timeout=60)[1].strip() == "Interrupted."
        finally:
            running.kill()
    assert running.returncode == 1 and not Path("out").exists()


def test_a_loop_that_fails_leaves_no_activity_behind():
    with pytest.raises(ZeroDivisionError), sy.working("outer"):
        for k in (unfinished := sy.progress(range(3), "inner")):
            _ = 1 / (1 - k)
    assert not activity._HERE.activities
    unfinished.close()
